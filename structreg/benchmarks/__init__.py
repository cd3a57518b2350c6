"""Economic models that can serve as ``benchmark=``.

Each has ``fit(data)``, which returns its parameters with ``predict(data)``. Each names its
``outcome`` column, and the ``columns`` in which a missing value drops a row.
"""

from structreg.benchmarks.auction import AuctionFit, FirstPriceAuction
from structreg.benchmarks.ces import CESDemand, CESDemandFit
from structreg.benchmarks.entry_exit import EntryExit, EntryExitFit
from structreg.benchmarks.monopoly import MonopolyFit, MonopolyPricing
from structreg.benchmarks.nonlinear import CESProduction, Nonlinear, NonlinearFit

__all__ = [
    "AuctionFit",
    "CESDemand",
    "CESDemandFit",
    "CESProduction",
    "EntryExit",
    "EntryExitFit",
    "FirstPriceAuction",
    "MonopolyFit",
    "MonopolyPricing",
    "Nonlinear",
    "NonlinearFit",
]

"""The covariance of a sum of scores: classical, robust, clustered or HAC."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from structreg.core.linalg import ALL, Array, Rows, blocks

Scores = Callable[[Rows], Array]

KINDS = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


@dataclass(frozen=True)
class Covariance:
    """How the errors of the rows may differ and move together.

    Attributes
    ----------
    kind : str
        One of `KINDS`.
    groups : ndarray, optional
        Cluster codes, from 0 with none skipped.
    clock : ndarray, optional
        The rows' integer times, for HAC.
    maxlags : int
        Reach of the Bartlett kernel.
    corrected : bool
        Whether to apply the degrees-of-freedom correction.
    """

    kind: str
    groups: Array | None = None
    clock: Array | None = None
    maxlags: int = 0
    corrected: bool = False

    def take(self, rows: Rows) -> "Covariance":
        """Restrict to some rows."""
        if isinstance(rows, slice):
            return self
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]
        return replace(self, groups=groups, clock=None if self.clock is None else self.clock[rows])

    def units(self, nobs: int) -> float:
        """Count the independent pieces of information about the covariance."""
        return nobs / (self.maxlags + 1) if self.groups is None else self.groups.max() + 1

    def correction(self, nobs: int, df: float) -> float:
        """Return the small-sample factor for a fit with `df` parameters."""
        if not self.corrected:
            return 1.0
        left = max(nobs - df, 0.5)
        if self.groups is None:
            return nobs / left
        count = self.units(nobs)
        return count / max(count - 1, 1) * (nobs - 1) / left

    def meat(self, scores: Scores, nobs: int) -> Array:
        """Estimate the covariance of the scores' sum, without a small-sample factor."""
        if self.kind == "HAC":
            return self._bartlett(scores(ALL))
        width = scores(slice(0, 1)).shape[1]
        if self.groups is None:
            return sum(part.T @ part for part in map(scores, blocks(nobs, width)))
        sums = np.zeros((int(self.units(nobs)), width))
        for rows in blocks(nobs, width // 8):
            present, codes = np.unique(self.groups[rows], return_inverse=True)
            member = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
            sums[present] += member @ scores(rows)
        return sums.T @ sums

    def _bartlett(self, scores: Array) -> Array:
        """Newey-West, as the mean square of moving sums; gaps hold zero scores."""
        span = self.maxlags + 1
        assert self.clock is not None
        order, times = np.argsort(self.clock, kind="stable"), np.empty(len(scores), dtype=np.int64)
        times[order] = span + np.r_[0, np.cumsum(np.minimum(np.diff(self.clock[order]), span))]
        totals = np.zeros((times.max() + span, scores.shape[1]), order="F")
        totals[times] = scores
        np.cumsum(totals, axis=0, out=totals)
        parts = (totals[span:][rows] - totals[rows] for rows in blocks(len(totals) - span, scores.shape[1]))
        return sum(part.T @ part for part in parts) / span

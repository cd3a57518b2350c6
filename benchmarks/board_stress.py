"""Designs chosen to hurt the default in domain, beside OLS on the same formula."""

import numpy as np
import pandas as pd
from problems import problem
from report import publish

from structreg.simulation import estimators, monte_carlo


def wiggle(rows, reach):
    name = f"A wiggle, {rows:,} rows, a range {reach // 4} times the data's"
    return problem(name, lambda d: d.x + 0.5 * np.sin(2 * d.x), "y ~ poly(x, 6)", "y ~ x", rows, 1, (0, 4), (0, reach))


def lone_cubic(size):
    """A departure along the third Legendre polynomial alone, of `size` standard errors."""
    cubic = size * np.sqrt(7 / 300) * np.polynomial.Legendre.basis(3, [0, 4])
    name = f"A lone cubic term of {size} standard errors"
    return problem(name, lambda d: d.x + cubic(d.x), "y ~ poly(x, 3)", "y ~ x", 300, 1, (0, 4), (0, 6))


def run(options):
    scenarios = [*(wiggle(rows, reach) for rows in (300, 3000) for reach in (8, 20, 100)), *map(lone_cubic, (2, 3, 6))]
    rivals, rows = {"default": estimators.default, "OLS": estimators.unpenalised}, {}
    for scenario in scenarios:
        table = monte_carlo(scenario, rivals, options.replications, n_jobs=options.jobs).table().xs("in", level=1)
        rows[scenario.name] = {
            "MSE / OLS": table.mse["default"] / table.mse["OLS"],
            "coverage": table.coverage["default"],
            "OLS coverage": table.coverage["OLS"],
        }
    publish("stress", pd.DataFrame(rows).T.rename_axis("in domain"))

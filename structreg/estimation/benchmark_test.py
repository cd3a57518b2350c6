"""Do the data reject the theory?"""

from dataclasses import replace

import numpy as np

from structreg.core.covariance import Covariance
from structreg.core.linalg import Array, complement, pinv, root, thin_svd
from structreg.core.losses import Index
from structreg.core.solver import refit
from structreg.estimation.records import FirstStage, Problem
from structreg.theory.base import Theory
from structreg.theory.formula import FormulaTheory

NEGLIGIBLE = 0.1  # an error of the benchmark, in standard errors of the moments, that is not projected out


class _Through:
    """A curve moved so that it passes through the benchmark's predictions at `theta`."""

    def __init__(self, index: Index, theta: Array, predictions: Array) -> None:
        self.index, self.shift = index, predictions - index.value(theta)

    def value(self, theta: Array) -> Array:
        return self.index.value(theta) + self.shift

    def jacobian(self, theta: Array) -> Array:
        return self.index.jacobian(theta)


def score_test(
    problem: Problem, theory: Theory, first: FirstStage, theta: Array, covariance: Covariance
) -> tuple[float, int]:
    """Return a chi-square statistic for the flexible terms in the benchmark's residuals, and its degrees of freedom.

    The directions in which the benchmark's estimated parameters move the moments are
    projected out (Neyman's C(alpha) test), so any consistent estimator will do.
    """

    points, loss, effects = problem.points, problem.loss, problem.group_effects()
    loss = replace(loss, index=_Through(loss.index, theta, first.predict(points)))  # type: ignore[arg-type]
    if effects.size:  # clusters say nothing of their own dummies, so these are not tested
        theta = refit(loss, theta, effects).theta
    quadratic = loss.local(theta)
    plain = Covariance("HC0") if covariance.kind.startswith("HC") else replace(covariance, corrected=False)
    seen = quadratic.svd[0]
    noise = seen.T @ quadratic.noise(theta, plain, 0) @ seen
    if isinstance(theory, FormulaTheory) and theory.linear:
        moved = thin_svd(seen.T @ quadratic.project(theory.loss.index.jacobian(theta)), 1e-8)[0]
    else:
        u, sizes, _ = thin_svd(seen.T @ quadratic.project(first.errors(points)))
        moved = u[:, sizes > NEGLIGIBLE * np.sqrt(np.trace(noise) / len(noise))]
    moved = thin_svd(np.hstack([moved, thin_svd(seen.T @ quadratic.a @ effects, 1e-8)[0]]), 1e-6)[0]
    tested = complement(moved)
    if 2 * tested.shape[1] > (units := covariance.units(loss.nobs)):
        raise ValueError(
            f"{units:.0f} independent rows, "
            f"clusters or spans of time are too few to test {tested.shape[1]} restrictions. "
            "Add the controls to the benchmark, or use fewer terms."
        )
    whiten = pinv(root(tested.T @ noise @ tested), 1e-6) @ tested.T @ seen.T
    moments, df = whiten @ (quadratic.b - quadratic.a @ theta), len(thin_svd(whiten)[1])
    statistic = float(moments @ moments)
    if covariance.kind == "cluster" and df:
        sums = covariance.group_sums(quadratic.scores(theta, plain), loss.nobs, len(quadratic.b))
        statistic = _widened(statistic, df, np.sum((sums @ whiten.T) ** 2, axis=1)) * (units - 1) / units
    return statistic, df


def _widened(statistic: float, df: int, leverages: Array) -> float:
    """Give a clustered statistic a chi-square's variance.

    Under random signs of the clusters' scores, its own is only ``2 (df - sum of squared leverages)``.
    """
    factor = df / max(df - leverages @ leverages, df / 4)
    return float(statistic + max(statistic - df, 0) * (np.sqrt(factor) - 1))

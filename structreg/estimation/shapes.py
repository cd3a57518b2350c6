"""The shapes and sizes in which a fit may depart from its anchor."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from structreg.core.linalg import Array, Rows, root, thin_svd
from structreg.core.posterior import Block
from structreg.design.parts import Part
from structreg.design.table import Table
from structreg.estimation.anchor import Anchor
from structreg.estimation.records import Problem

THEORY_IS_RIGHT = 0.25  # prior probability of no departure, for each family
SIZES = 14
MOST_FAMILIES = 30
LENGTH_SCALES = {0.1: 0.5, 0.4: 1.0, 2.0: 1.0}  # as shares of the range, with their prior weights
BENT_THEORY = 3.0  # weight of a departure that is a smooth function of the benchmark's own value
ANY_CURVE = 0.2  # weight of one that favours no shape
RESCALINGS = {0.0: 0.5, 1.0: 0.5}  # standard deviations of the benchmark's factor, with their probabilities
TERM_RESCALINGS = {0.0: 0.39, 0.1: 0.2, 0.3: 0.2, 1.0: 0.2, 30.0: 0.01}  # no family can overrule a benchmark() term


@dataclass(frozen=True)
class Family:
    """Shapes of departure in some directions, each with unit variance over the synthetic points."""

    basis: Array
    shapes: Array
    weights: Array

    def block(self, noise: float, spread: float, linked: bool) -> Block:
        """Cross the shapes with sizes, from below the `noise` of a mean to far above the outcome's `spread`.

        On a `linked` scale, such as log odds, a departure far above one is implausible whatever the spread.
        """
        sizes = np.exp(np.linspace(np.log(noise / 2), np.log(300 * spread), SIZES))
        density = (sizes / spread) ** 0.4 / (1 + sizes / spread) / (1 + linked * sizes**2)
        weights = np.outer(self.weights / self.weights.sum(), density / density.sum()).ravel()
        roots = (self.shapes[:, None] * sizes[:, None, None]).reshape(-1, *self.shapes.shape[1:])
        chances = np.r_[THEORY_IS_RIGHT, (1 - THEORY_IS_RIGHT) * weights]
        return Block(self.basis, np.concatenate([0 * roots[:1], roots]), np.log(chances))


def families(anchor: Anchor, curved: list[Part], linear: list[Part]) -> list[Family]:
    """Return one family for each curved part, and one for each linear variable with its lags.

    With one size for all, many idle variables would drag a real effect to zero. They share one
    only when they are too many to weigh separately.
    """
    lags, by_source = anchor.problem.domain.sample.lags, defaultdict(list)
    for part in linear:
        by_source[frozenset(source for name in part.modifiers for source in lags.sources(name))].append(part)
    groups = list(by_source.values()) if len(by_source) <= MOST_FAMILIES else [linear]
    found = [_curved(anchor, part) for part in curved] + [_linear(anchor, group) for group in groups]
    return [family for family in found if family.basis.size]


def rescaling(anchor: Anchor) -> Block:
    """Let the benchmark have the right shape and the wrong size."""
    sizes, chances = np.array(list((RESCALINGS if anchor.problem.term is None else TERM_RESCALINGS).items())).T
    return Block(anchor.shape[:, None], sizes[:, None, None], np.log(chances))


def next_terms(problem: Problem, rows: Rows) -> Array:
    """Return, for each curve in one variable, the two Chebyshev polynomials that would follow its columns."""
    columns, sample = [], problem.domain.sample
    for part in problem.domain.parts:
        if len(part.axes) == 1 and not part.modifiers:
            x = 2 * _unit_range(np.asarray(part.axes[0](sample.table))[problem.in_sample(rows)]) - 1
            lower, upper = np.ones(len(x)), x
            for _ in range(len(part.columns) + 1):
                lower, upper = upper, 2 * x * upper - lower
            columns += [lower, upper]
    return np.array(columns).T


def _standardised(anchor: Anchor, columns: list[int]) -> tuple[Array, Array]:
    """Return coefficients that scale some columns to unit variance, and those curves."""
    x = anchor.x[:, columns]
    if anchor.problem.curve.intercept is not None:
        x = x - x.mean(axis=0)
    scale = np.maximum(np.sqrt(np.mean(x**2, axis=0)), 1e-100)
    return np.eye(anchor.x.shape[1])[:, columns] / scale, x / scale


def _orthonormal(anchor: Anchor, columns: list[int]) -> tuple[Array, Array]:
    """Return coefficients on some columns, and the uncorrelated curves of unit variance that they draw."""
    basis, curves = _standardised(anchor, columns)
    u, s, v = thin_svd(curves / np.sqrt(len(curves)))
    return basis @ (v / s), u * np.sqrt(len(curves))


def _curved(anchor: Anchor, part: Part) -> Family:
    """Project Gaussian kernels onto a part's columns, so that neither units nor the basis matter."""
    table, limit = anchor.points.table, max(200, 4 * len(part.support))
    rows = slice(None, None, 1 if len(table) <= 2 * limit or anchor.problem.domain.dynamic else len(table) // limit)

    def project(squared: Array) -> Array:
        return curves[rows].T @ (np.exp(squared / -2) * modifier) @ curves[rows]

    def smooth() -> list[Array]:
        squared = np.sum([_squared_distances(np.asarray(axis(table))[rows]) for axis in part.axes], axis=0)
        return [project(squared / length**2) for length in LENGTH_SCALES]

    basis, curves = anchor.once(("curves", *part.columns), lambda: _orthonormal(anchor, part.support))
    modifier = _modifier(table.select(part.modifiers).take(rows), part.modifiers)
    covariances = anchor.once(("kernels", *part.columns), smooth)
    theory = anchor.x[rows, part.support] @ anchor.shape[part.support]
    bent = (
        project(_squared_distances(theory)) if np.ptp(theory) > 1e-9 * np.abs(anchor.values).max() else covariances[-1]
    )
    stack = np.array([*covariances, bent, np.eye(basis.shape[1])])
    stack /= np.maximum(np.trace(stack, axis1=1, axis2=2), 1e-300)[:, None, None]
    return Family(basis, root(stack), np.array([*LENGTH_SCALES.values(), BENT_THEORY, ANY_CURVE]))


def _linear(anchor: Anchor, parts: list[Part]) -> Family:
    """Two shapes: each variable departs on its own, or, unless they are many, every curve that they draw alike."""
    single = [part.columns[0] for part in parts if len(part.columns) == 1]
    groups = [
        _standardised(anchor, single),
        *(_orthonormal(anchor, part.columns) for part in parts if len(part.columns) > 1),
    ]
    basis, stacked = map(np.hstack, zip(*groups, strict=True))
    shapes = [np.eye(stacked.shape[1])]
    if len(parts) > 1 and 1 < stacked.shape[1] <= 100:
        _, s, v = thin_svd(stacked / np.sqrt(len(stacked)), 1e-6)
        shapes.append((v / s) @ v.T)
    return Family(basis, np.array(shapes) / np.sqrt(max(stacked.shape[1], 1)), np.array([1.0, 0.25][: len(shapes)]))


def _modifier(table: Table, names: list[str]) -> Array | float:
    """The kernel of the variables that multiply a curve."""
    kernel: Array | float = 1.0
    for name in names:
        if table.is_numeric(name):
            values = table[name] - table[name].mean()
            kernel = kernel * np.outer(values, values) / (values.var() or 1.0)
        else:
            codes = pd.factorize(table[name])[0]
            kernel = kernel * (codes[:, None] == codes)
    return kernel


def _squared_distances(values: Array) -> Array:
    values = _unit_range(values)
    return (values[:, None] - values) ** 2


def _unit_range(values: Array) -> Array:
    return (values - values.min()) / (np.ptp(values) or 1.0)

"""Directions to leave free, so that shrinking the controls does not bias what theory speaks of."""

from functools import partial

import numpy as np

from structreg.core.linalg import Array, thin_svd
from structreg.core.solver import partial_out
from structreg.design.parts import Part
from structreg.estimation.anchor import Anchor

CONFOUNDS = 0.1  # squared correlation, times the number of controls, above which shrinkage could cause a visible bias


def confounding(anchor: Anchor, a: Array, linear: list[Part], free: Array) -> Array:
    """Return the combinations of the omitted `linear` parts that best predict the other columns.

    With these `free` as well, the other columns' coefficients are those of the unpenalised fit
    (Frisch and Waugh). For fixed effects this is Mundlak's estimator.
    """
    size, omitted = a.shape[1], [j for part in _omitted(anchor, linear) for j in part.columns]
    if not omitted:
        return np.zeros((size, 0))
    cleared = a @ partial_out(a, free, np.eye(size))[1]
    cleared[:, np.linalg.norm(cleared, axis=0) < 1e-9 * np.linalg.norm(a, axis=0)] = 0.0
    u, s, v = thin_svd(cleared[:, omitted], 1e-9)
    others = thin_svd(np.delete(cleared, omitted, axis=1), 1e-9)[0]
    pairs, correlations, _ = np.linalg.svd(u.T @ others, full_matrices=False)
    chosen = (correlations**2 * len(s) > CONFOUNDS) & (correlations < 1 - 1e-9)  # at 1, only theory tells them apart
    directions = np.eye(size)[:, omitted] @ (v / s) @ pairs[:, chosen]
    return directions / np.linalg.norm(directions, axis=0)


def _omitted(anchor: Anchor, linear: list[Part]) -> list[Part]:
    """Return the parts that use no variable of the benchmark. In a dynamic model only categories count."""
    domain, read = anchor.problem.domain, set(anchor.theory.columns)
    if domain.dynamic:
        numeric = domain.sample.table.is_numeric
        linear = [part for part in linear if all(name in part.labels or not numeric(name) for name in part.modifiers)]
    if anchor.theory.opaque:  # it reads what the anchor draws, beyond chance
        chance = (1 - anchor.fit + 1e-12) * np.var(anchor.values)
        drawn = [part for part in linear if np.var(anchor.x[:, part.columns] @ anchor.shape[part.columns]) > chance]
        read = {name for part in drawn for name in part.modifiers} if anchor.problem.term is None else set()
    linear = [part for part in linear if read.isdisjoint(part.modifiers)]
    for name in sorted(read) if linear and not domain.dynamic else ():
        if name in domain.excerpt:
            read = read | set(anchor.once(("derived", name), partial(domain.derived, name)))
    return [part for part in linear if read.isdisjoint(part.modifiers)]

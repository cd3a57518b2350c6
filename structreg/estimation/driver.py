"""The one two-stage driver."""

from dataclasses import replace
from functools import partial

import numpy as np

from structreg.core.linalg import ALL, Array, Rows, merge_roots, root, thin_svd
from structreg.core.losses import Loss, SeparationError
from structreg.core.parallel import run_each
from structreg.core.posterior import normalise
from structreg.core.solver import Distance, refit, solve, solve_path
from structreg.design.domain import refuse_collinear
from structreg.estimation.anchor import Anchor
from structreg.estimation.averaging import average
from structreg.estimation.first_stage import fit_first_stage, out_of_fold, stage_pairs
from structreg.estimation.penalties import column_spread, curve_distance
from structreg.estimation.records import Fit, Problem
from structreg.estimation.sampling import sampling_root
from structreg.estimation.settings import Settings
from structreg.estimation.tuning import cross_validate, match_radius
from structreg.splitting import Layout, Pairs, resample
from structreg.theory.formula import explain_separation


def estimate(problem: Problem, settings: Settings) -> Fit:
    """Fit the benchmarks, project them onto the curve, and shrink the curve toward them."""
    if len(problem.theories) > 1 and (problem.term is not None or not (settings.averaged or settings.lam == 0)):
        raise ValueError(
            "Rival benchmarks are weighed only under lam='average', and without a benchmark() term. Pass one of them."
        )
    rng = np.random.default_rng(settings.seed)
    pairs = stage_pairs(problem, settings, rng)
    stages = {name: fit_first_stage(problem, theory, pairs, settings, rng) for name, theory in problem.theories.items()}
    column = None if problem.term is None else out_of_fold(problem, next(iter(stages.values())), pairs)
    filled = problem if column is None else problem.with_term(column)
    anchors = {name: Anchor(filled, problem.theories[name], stage) for name, stage in stages.items()}
    anchor = next(iter(anchors.values()))
    try:
        if settings.averaged:
            rows = _pooled(pairs, problem.loss.nobs)
            loss = filled.loss.take(rows)
            distance = None if settings.coefficient_penalty is None else _distance(anchor, loss, settings)
            fit = average(loss, rows, anchors, distance, settings.covariance.take(rows), strict=problem.origin is None)
        else:
            fit = _penalise(anchor, pairs, settings, rng)
    except SeparationError as error:
        raise explain_separation(error, problem.curve.names, "formula") from None
    if problem.origin is not None:
        return fit
    return replace(
        fit,
        root=_bootstrap(problem, settings) if settings.draws else fit.root,
        stages=stages,
        anchor_fit=anchors[max(fit.weights, key=fit.weights.__getitem__)].fit if fit.weights else anchor.fit,
        unidentified=len(fit.theta) - filled.loss.local(fit.theta).rank,
        absorbed=None if column is None else anchor.errors,
        column=column,
    )


def _pooled(pairs: Pairs, nobs: int) -> Rows:
    """Return the rows that serve any second stage."""
    used = np.zeros(nobs, dtype=bool)
    for _, second in pairs:
        used[second] = True
    return ALL if used.all() else np.flatnonzero(used)


def _distance(anchor: Anchor, loss: Loss, settings: Settings) -> Distance:
    curve, penalty = anchor.problem.curve, settings.coefficient_penalty
    if penalty is None:
        return curve_distance(anchor.x, curve.intercept)
    return penalty.distance(curve, column_spread(loss.index.jacobian(anchor.theta), loss.weights, curve))


def _penalise(anchor: Anchor, pairs: Pairs, settings: Settings, rng: np.random.Generator) -> Fit:
    """The paper's second stage: one strength for each split, and the mean of the splits' solutions."""
    problem, covariance = anchor.problem, settings.covariance
    solutions, chosen, doubts, spent = [], [], [], []
    lams = scores = effects = np.zeros(0)
    holds_out = settings.lam == "cv" or len(pairs[0][1]) < problem.loss.nobs and settings.lam != np.inf
    if holds_out and problem.layout.ticks is None:
        effects = problem.group_effects()
    for (_, rows), centre in zip(pairs, anchor.by_split, strict=True):
        loss = problem.loss.take(ALL if len(rows) == problem.loss.nobs else rows)
        distance, lam = _distance(anchor, loss, settings), settings.lam
        if effects.size:
            distance = replace(distance, free=thin_svd(np.hstack([distance.free, effects]), 1e-9)[0])
        if settings.radius is not None:
            lam = match_radius(loss, centre, distance, settings.radius)
        elif lam == "cv":
            lams, scores = cross_validate(problem, rows, loss, centre, distance, settings.cv, rng)
            lam = lams[len(lams) - 1 - np.argmin(scores[::-1] > scores.min() * (1 + 1e-12 * np.sign(scores.min())))]
        solution = solve(loss, centre, distance, lam, problem.start if lam == 0 else None)
        if settings.lam == 0 and problem.origin is None:
            remedy = "Remove one of them, add instruments, or let theory identify them with a positive lam."
            refuse_collinear(solution.quadratic.a, problem.curve.names, "At lam=0 the formula", remedy)
        if settings.lam == "cv" and problem.origin is None:  # strengths that validate nearly as well might have won
            noise = solution.quadratic.noise(solution.theta, covariance.take(rows), solution.df)
            weights = normalise(-(scores - scores.min()) * len(rows) / (2 * np.trace(noise) / len(noise) + 1e-300))[0]
            near = weights > 1e-6
            others = np.nan_to_num(solve_path(loss, centre, distance, lams[near]) - solution.theta)
            doubts.append(others.T * np.sqrt(weights[near] / len(pairs)))
        free = distance.free.shape[1]
        spent.append(solution.df - len(thin_svd(solution.quadratic.a @ distance.free, 1e-10)[1]))
        solutions.append(solution)
        chosen.append(float(lam))
    theta = np.mean([solution.theta for solution in solutions], axis=0)
    df = free + float(np.mean(spent))
    if effects.size:
        refitted = refit(problem.loss, theta, effects)
        theta = refitted.theta
    if problem.origin is not None or settings.draws:
        spread = np.zeros((len(theta), 0))
    elif settings.lam == 0:
        df, spread = len(theta), solution.gain @ root(solution.quadratic.noise(theta, covariance, len(theta)))
    else:
        spread = merge_roots(sampling_root(anchor, pairs, solutions, theta, df, covariance), *doubts)
        if effects.size:
            spread = spread - refitted.gain @ (refitted.quadratic.a @ spread)
    share = (
        0.0
        if settings.lam == 0 or len(theta) == free
        else float(np.clip(1 - np.mean(spent) / (len(theta) - free), 0, 1))
    )
    return Fit(theta, spread, anchor.theta, float(np.median(chosen)), df, share, lams, scores)


def _bootstrap(problem: Problem, settings: Settings) -> Array:
    """Return a root of the covariance over repeats of the whole procedure."""
    if isinstance(settings.split, list | tuple) or isinstance(settings.cv, list):
        raise ValueError("cov_type='bootstrap' draws new rows, so it cannot follow listed positions in split= or cv=.")
    seeds = np.random.SeedSequence(settings.seed).generate_state(settings.draws).tolist()
    draw = partial(_bootstrap_draw, problem, replace(settings, draws=0, n_jobs=1, progress=False))
    thetas = np.array(run_each(draw, seeds, settings.n_jobs, settings.progress, "bootstrap"))
    return merge_roots((thetas - thetas.mean(axis=0)).T / np.sqrt(len(thetas) - 1))


def _bootstrap_draw(problem: Problem, settings: Settings, seed: int) -> Array:
    covariance, layout = settings.covariance, problem.layout
    rows, draws = resample(
        Layout(layout.rank, covariance.groups, layout.ticks), settings.block, np.random.default_rng(seed)
    )
    covariance = replace(
        covariance,
        groups=None if covariance.groups is None else draws,
        clock=None if covariance.clock is None else np.arange(len(rows)),
    )
    # The layout keeps the original ranks, groups and periods, so copies of a row share a fold.
    drawn = replace(problem, loss=problem.loss.take(rows), layout=layout.take(rows), origin=rows)
    return estimate(drawn, replace(settings, covariance=covariance, seed=seed)).theta

"""Likelihoods, learners and rival theories."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from board_inference import repeat
from problems import problem
from report import publish
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import structreg as sr
from structreg.simulation import Scenario, estimators, monte_carlo

DOMAINS = {"in": pd.DataFrame({"x": np.linspace(0.5, 4, 36)}), "out": pd.DataFrame({"x": np.linspace(4.1, 6, 20)})}
LEARNERS = {
    "forest": RandomForestRegressor(40, min_samples_leaf=10, random_state=0),
    "network": MLPRegressor(
        hidden_layer_sizes=[24], activation="tanh", solver="lbfgs", alpha=0.1, max_iter=150, random_state=0
    ),
}


def likelihood(name, family, mean, draw):
    def sample(rng):
        data = pd.DataFrame({"x": rng.uniform(0.5, 4, 1000)})
        return data.assign(y=draw(rng, mean(data)))

    return Scenario(
        name,
        sample,
        mean,
        "y ~ poly(x, 4)",
        "y ~ x",
        DOMAINS,
        {"x": (0.5, 6)},
        sr.SRE_GLM.from_formula,
        {"family": family},
    )


def regularized(learner, case):
    with warnings.catch_warnings(action="ignore"):
        return sr.SRE_Learner.from_formula("y ~ x + z", case.data, case.benchmark, case.target, learner=learner).fit()


def plain(learner, case):
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), learner), transformer=StandardScaler())
    with warnings.catch_warnings(action="ignore"):
        model.fit(case.data[["x", "z"]], case.data.y)
    return lambda points: model.predict(points[["x", "z"]])


def scores(scenario, rivals, options, replications):
    table = monte_carlo(scenario, rivals, replications, n_jobs=options.jobs).table()
    assert not table.failed.any(), table
    return (1e4 * table.mse.unstack("estimator")[list(rivals)]).assign(coverage=table.coverage[next(iter(rivals))])


def run(options):
    parents = {
        "default": estimators.default,
        "unpenalised": estimators.unpenalised,
        "benchmark": estimators.benchmark_alone,
    }
    scenarios = [
        likelihood(
            "Logit, nearly linear",
            sm.families.Binomial(),
            lambda d: expit(2.5 * np.sqrt(d.x) - 3.6),
            lambda rng, mean: rng.binomial(1, mean),
        ),
        likelihood(
            "Logit, hump",
            sm.families.Binomial(),
            lambda d: expit(1.4 * d.x - 0.22 * d.x**2 - 1.5),
            lambda rng, mean: rng.binomial(1, mean),
        ),
        likelihood("Poisson", sm.families.Poisson(), lambda d: 2 * d.x**0.6, lambda rng, mean: rng.poisson(mean)),
    ]
    publish(
        "likelihoods",
        pd.concat({s.name: scores(s, parents, options, options.replications) for s in scenarios}, names=["problem"]),
    )

    scenario = problem(
        "",
        lambda d: 2 * np.sqrt(d.x) + 0.5 * d.z + 0.25 * np.sin(3 * d.z),
        "y ~ x + z",
        "y ~ np.log(x) + z",
        600,
        0.4,
        (1, 4),
        (1, 8),
        second=True,
    )
    rivals = {
        name: {
            "regularized": partial(regularized, learner),
            "plain": partial(plain, learner),
            "benchmark": estimators.benchmark_alone,
        }
        for name, learner in LEARNERS.items()
    }
    publish(
        "learners",
        pd.concat(
            {name: scores(scenario, group, options, options.replications // 2) for name, group in rivals.items()},
            names=["learner"],
        ),
    )

    theories, rows = {"log (right)": "y ~ np.log(x)", "root": "y ~ np.sqrt(x)", "line": "y ~ x"}, {}
    for size in (100, 1000, 10_000, 100_000):
        scenario = problem("", lambda d: np.log(d.x), "y ~ poly(x, 5)", theories, size, 0.3, (1, 4), (1, 5))
        rows[f"{size:,}"] = repeat(
            scenario, lambda case: case.model().fit().benchmark_weights, options.replications // 4, options.jobs
        )
    publish("rival-theories", pd.DataFrame(rows).T.rename_axis("rows"))

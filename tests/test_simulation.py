"""The laboratory."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import close
from scipy import stats

from structreg import simulation
from structreg.simulation import estimators


@pytest.mark.parametrize(
    "scenario", [simulation.ces_demand(40_000), *(simulation.auction(k, 6000) for k in (1, 2, 3))], ids=lambda s: s.name
)
def test_scenarios_know_their_truth(scenario):
    data = scenario.sample(np.random.default_rng(0))
    resid = data[scenario.formula.split()[0]] - scenario.truth(data)
    assert smf.ols(f"resid ~ {data.columns[0]}", data.assign(resid=resid)).fit().f_test(np.eye(2)).pvalue > 0.01


def test_monte_carlo_matches_least_squares_theory():
    x = np.linspace(0, 1, 50)
    scenario = simulation.Scenario(
        "line",
        lambda rng: pd.DataFrame({"x": x, "y": x + rng.normal(size=50)}),
        lambda d: d.x,
        "y ~ x",
        "y ~ 1",
        {"in": pd.DataFrame({"x": x})},
    )
    result = simulation.monte_carlo(scenario, {"ols": estimators.unpenalised, "flat": estimators.benchmark_alone}, 300)
    ols, flat = (result.table().loc[name, "in"] for name in ("ols", "flat"))
    assert abs(ols.mse - 2 / 50) < 3 * ols.mse_mcse and abs(ols.coverage - 0.94) < 3 * ols.coverage_mcse
    close([flat.bias, ols.reported_se], [x.std(), ols.true_se], 0.08)
    close(flat.mse, flat.bias**2 + flat.variance)
    assert np.isnan(flat.coverage) and len(result.plot().get_yticks()) == 2


def test_failures_are_reported():
    def fragile(case):
        return estimators.unpenalised(case) if case.data.bidders.iloc[0] % 2 else 1 / 0

    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        result = simulation.monte_carlo(simulation.auction(1), {"fragile": fragile}, 10)
    assert result.table().failed.iloc[0] == len(result.failures) == 10 - len(result.draws["fragile", "in"]) > 0


def test_the_default_beats_the_rivals_out_of_domain():
    names = [
        "default",
        "paper_recipe",
        "aic_polynomial",
        "benchmark_alone",
        "benchmark_plus_constant",
        "benchmark_rescaled",
        "gaussian_process",
    ]
    mse = (
        simulation.monte_carlo(simulation.auction(3), {name: getattr(estimators, name) for name in names}, 12)
        .table()
        .mse.xs("out", level=1)
    )
    assert (
        mse["default"]
        < mse[["paper_recipe", "aic_polynomial", "benchmark_alone", "benchmark_plus_constant", "gaussian_process"]]
    ).all()
    assert mse["benchmark_rescaled"] < mse["benchmark_alone"]


def test_excess_risk_matches_closed_forms():
    rng = np.random.default_rng(0)
    means = 0.5 + 0.2 + 0.3 * rng.normal(size=(4000, 1))  # the best in class is 0.5, and the truth 0
    for loss in (simulation.quadratic_loss([0.0]), simulation.gmm_loss(lambda a: a / 2, [[4.0]])):
        close(simulation.excess_risk(loss, means, [0.5])[:3], [0.25, 0.24, 0.09], 0.06)
    draws = stats.norm.ppf((np.arange(500) + 0.5) / 500)
    parts = simulation.excess_risk(
        simulation.relative_entropy_loss(stats.norm.pdf(draws)),
        stats.norm.pdf(draws, means),
        stats.norm.pdf(draws, 0.5),
    )
    mixture = (np.log(1.09) + 1.49 / 1.09 - 1) / 2
    close(parts[:4], [0.125, mixture - 0.125, 0.29 - mixture, 0.29], 0.06)


def test_rademacher_bounds_the_generalization_gap():
    close(simulation.rademacher(np.ones((1, 400)), 4000), np.sqrt(2 / np.pi / 400), 0.05)
    actions, rng = np.linspace(-1, 1, 21)[:, None], np.random.default_rng(0)
    gaps = pd.DataFrame(
        simulation.generalization_gap((rng.normal(size=30) - actions) ** 2, 1 + actions[:, 0] ** 2) for _ in range(200)
    ).mean()
    assert 0 < gaps.gap < gaps.uniform_gap < gaps.bound


def test_model_selection(data):
    formulas = ["y ~ x", "y ~ x + w", "y ~ x + w + size + firm"]
    for criterion in ("aic", "bic", "cv"):
        table = simulation.select_model(formulas, data, criterion)
        assert table.index[0] == "y ~ x + w"
    close(table.aic[formulas], [smf.ols(formula, data).fit().aic for formula in formulas])

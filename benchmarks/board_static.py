"""Cross-sections: the paper's experiments, our own problems, and real data."""

import pandas as pd
from held_out import HELD_OUT
from joblib import Memory
from problems import DESIGN
from real_data import extrapolation_suite
from report import geometric_mean, publish

from structreg.simulation import auction, ces_demand, estimators, monte_carlo

PAPER = [ces_demand(), auction(1), auction(2), auction(3)]
SETS = {"paper": PAPER, "design": DESIGN, "held out": HELD_OUT}
RIVALS = {
    "GP": estimators.gaussian_process,
    "recipe": estimators.paper_recipe,
    "OLS": estimators.unpenalised,
    "AIC": estimators.aic_polynomial,
    "benchmark": estimators.benchmark_alone,
    "+ constant": estimators.benchmark_plus_constant,
    "rescaled": estimators.benchmark_rescaled,
}


def rivals(name, replications, jobs):
    scenario = next(scenario for group in SETS.values() for scenario in group if scenario.name == name)
    return monte_carlo(scenario, RIVALS, replications, n_jobs=jobs).table()


def simulated(options):
    cached, tables = Memory(options.cache, verbose=0).cache(rivals, ignore=["jobs"]), {}
    for group, scenarios in SETS.items():
        for scenario in scenarios:
            ours = monte_carlo(scenario, {"default": estimators.default}, options.replications, n_jobs=options.jobs)
            tables[group, scenario.name] = pd.concat(
                [ours.table(), cached(scenario.name, options.replications, options.jobs)]
            )
    table = pd.concat(tables, names=["set", "problem"])
    assert not table.failed.any(), table[table.failed > 0]

    def pick(column, domain):
        part = table[column].xs(domain, level="domain")
        return part.unstack("estimator").reindex(list(tables))[["default", *RIVALS]]

    inside, outside = pick("mse", "in"), pick("mse", "out")
    publish("mse-in", 1e4 * inside)
    publish("mse-out", 1e4 * outside)
    intervals = pd.DataFrame(
        {
            "coverage in": pick("coverage", "in")["default"],
            "coverage out": pick("coverage", "out")["default"],
            "OLS coverage in": pick("coverage", "in")["OLS"],
            "width / OLS, in": pick("width", "in")["default"] / pick("width", "in")["OLS"],
            "reported / true s.e., in": pick("reported_se", "in")["default"] / pick("true_se", "in")["default"],
        }
    )
    publish("coverage", intervals)
    summary = {}
    for group in [*SETS, "all"]:
        rows = slice(None) if group == "all" else group
        near, far, covered = inside.loc[rows], outside.loc[rows], intervals.loc[rows]
        summary[group] = {
            "MSE / GP in domain, geometric mean": geometric_mean(near["default"] / near["GP"]),
            "MSE / GP out of domain, geometric mean": geometric_mean(far["default"] / far["GP"]),
            "MSE / paper's recipe out of domain, worst": (far["default"] / far["recipe"]).max(),
            "MSE / OLS in domain, worst": (near["default"] / near["OLS"]).max(),
            "Coverage in domain, worst": covered["coverage in"].min(),
            "Coverage out of domain, mean": covered["coverage out"].mean(),
            "Interval width / OLS in domain, mean": covered["width / OLS, in"].mean(),
        }
    publish("headline", pd.DataFrame(summary).rename_axis("The default's"))


def real(options):
    cases = extrapolation_suite()
    groups = cases.groupby(["data", "direction"], sort=False)
    statistics = {"geometric mean": geometric_mean, "worst": "max"}
    columns = {f"{name}, {label}": (name, how) for name in ("default", "OLS") for label, how in statistics.items()}
    total = cases.assign(data="All 48", direction="both").groupby(["data", "direction"])
    publish("real", pd.concat([groups.agg(**columns), total.agg(**columns)]))

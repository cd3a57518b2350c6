import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import settings
from matplotlib import pyplot

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=15)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def data():
    return cross_section()


def cross_section():
    """A cross-section that every model can use: y is linear, d binary, n a count, and p endogenous."""
    rng, size = np.random.default_rng(0), 240
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 4, size),
            "w": rng.normal(size=size),
            "z1": rng.normal(size=size),
            "z2": rng.normal(size=size),
            "kind": rng.choice(["a", "b", "c"], size),
            "firm": rng.integers(0, 30, size),
            "size": rng.uniform(0.5, 2, size),
        }
    )
    shock = rng.normal(size=size)
    frame["p"] = 5 + 0.6 * frame.z1 + 0.4 * frame.z2 + 0.4 * shock + 0.3 * rng.normal(size=size)
    frame["y"] = 2 + 2 * np.sqrt(frame.x) + 0.5 * frame.w + 0.4 * (frame.kind == "b") + 0.1 * frame.x * shock
    frame["q"] = np.exp(3 - 1.2 * np.log(frame.p) + 0.1 * frame.w + 0.1 * shock)
    frame["d"] = rng.binomial(1, 1 / (1 + np.exp(2.5 - frame.x - 0.5 * frame.w)))
    frame["n"] = rng.poisson(np.exp(0.5 * frame.x + 0.2 * frame.w))
    return frame


@pytest.fixture
def macro():
    frame = sm.datasets.macrodata.load_pandas().data.iloc[1:]
    return frame.set_axis(pd.period_range("1959Q2", periods=len(frame), freq="Q"))

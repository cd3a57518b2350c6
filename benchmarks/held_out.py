"""Problems written after the default's design was fixed. One that guides a change must move to `problems.py`."""

import numpy as np
from problems import QUINTIC, problem, weights

CUBIC, QUARTIC = "y ~ poly(x, 3)", "y ~ poly(x, 4)"
LINE, LOG = "y ~ x", "y ~ np.log(x)"
TEN, TEN_TERMS = weights(10, 0.4)
FORTY, FORTY_TERMS = weights(40, 0.1)


def spline(df):
    return f"y ~ cr(x, df={df}, constraints='center')"


def hill(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2))


def mincer(d):
    return 0.08 * d.x - 0.0025 * d.x**2 + 0.000025 * d.x**3


def ces(d):
    return (0.4 * d.x**-0.6 + 0.6 * d.z**-0.6) ** (-1 / 0.6)


def skewed(rng, n):
    return rng.beta(1.5, 4, n)


def bell(rng, n):
    return rng.beta(3, 3, n)


HELD_OUT = [
    # The benchmark is right.
    problem("Right line", lambda d: 1 + 0.7 * d.x, QUARTIC, LINE, 150, 0.6, (0, 5), (0, 9)),
    problem("Right average cost", lambda d: 2 + 6 / d.x, QUINTIC, "y ~ I(1 / x)", 400, 0.4, (2, 8), (2, 14)),
    problem("Right decay", lambda d: 5 * 0.7**d.x, QUARTIC, lambda d: 5 * 0.7**d.x, 80, 0.4, (0, 4), (0, 7)),
    # It is wrong.
    problem("Experience profile", mincer, QUARTIC, "y ~ poly(x, 2)", 3000, 0.4, (0, 28), (0, 42)),
    problem("Choke price", lambda d: 8 * np.exp(-d.x / 3), QUINTIC, "y ~ I(1 / x)", 250, 0.35, (2, 6), (1.5, 9)),
    problem("Wrong exponent", lambda d: 3 * d.x**0.3, QUINTIC, lambda d: 2 * d.x**0.6, 180, 0.3, (1, 6), (1, 10)),
    problem("Diffusion", lambda d: 1 / (1 + np.exp(3 - d.x)), QUINTIC, LINE, 300, 0.1, (0, 5), (0, 7)),
    problem("Laffer curve", lambda d: d.x * (1 - d.x**2), QUARTIC, LINE, 120, 0.04, (0.1, 0.55), (0.1, 0.8)),
    problem("Kink", lambda d: d.x - 0.4 * np.maximum(d.x - 3, 0), spline(6), LINE, 500, 0.3, (0, 6), (0, 9)),
    problem("Convex cost, downward", lambda d: d.x**1.4, QUARTIC, LINE, 200, 0.8, (3, 8), (0.5, 8)),
    # It is useless.
    problem("U against a line", lambda d: 0.3 * (d.x - 3) ** 2, QUINTIC, LINE, 200, 0.5, (0, 6), (0, 8)),
    problem("Flat against a power", lambda d: 2 + 0 * d.x, QUARTIC, lambda d: d.x**1.5, 100, 0.5, (1, 4), (1, 6)),
    problem("Cycle", lambda d: np.cos(d.x), "y ~ poly(x, 6)", LOG, 600, 0.5, (1, 7), (1, 8)),
    # It fails locally.
    problem("Bunching", lambda d: np.sqrt(d.x) + 0.4 * hill(d.x, 4, 0.7), spline(10), LOG, 800, 0.3, (1, 8), (1, 11)),
    problem("Early dip", lambda d: d.x - 0.7 * hill(d.x, 1.5, 0.9), "y ~ poly(x, 8)", LINE, 350, 0.4, (0, 6), (0, 7)),
    # Several variables.
    problem("CES surface", ces, f"{CUBIC} * poly(z, 3)", "y ~ I((x * z)**0.5)", 400, 0.2, (1, 5), (1, 7), second=True),
    problem(
        "One right curve of two",
        lambda d: np.log(d.x) + np.sin(d.z),
        f"{QUARTIC} + poly(z, 4)",
        f"{LOG} + z",
        250,
        0.35,
        (1, 5),
        (1, 8),
        second=True,
    ),
    problem(
        "10 controls, 90 rows",
        lambda d: 3 * d.x / (2 + d.x) + TEN(d),
        f"{CUBIC} + {TEN_TERMS}",
        f"{LOG} + {TEN_TERMS}",
        90,
        0.3,
        (1, 6),
        (1, 9),
        controls=10,
    ),
    problem(
        "40 controls",
        lambda d: 0.5 * d.x + np.log(d.x) + FORTY(d),
        f"{QUINTIC} + {FORTY_TERMS}",
        f"{LINE} + {FORTY_TERMS}",
        700,
        0.4,
        (1, 5),
        (1, 7),
        controls=40,
    ),
    # Awkward errors and samples.
    problem("Falling variance", lambda d: d.x**-0.5, QUINTIC, LOG, 300, 0.25, (1, 6), (1, 9), spread=lambda x: 1 / x),
    problem(
        "30 clusters", lambda d: np.arcsinh(d.x), QUARTIC, "y ~ np.sqrt(x)", 600, 0.25, (0, 5), (0, 8), clusters=30
    ),
    problem(
        "80 clusters, rising variance",
        lambda d: d.x + 0.1 * d.x**2,
        QUARTIC,
        LINE,
        480,
        0.25,
        (1, 5),
        (1, 7),
        clusters=80,
        spread=np.sqrt,
    ),
    problem("50 rows, bell", lambda d: np.sqrt(1 + d.x**2), CUBIC, LINE, 50, 0.25, (0, 5), (0, 7), draw=bell),
    problem("5,000 rows, skewed", lambda d: d.x**0.25, QUINTIC, LOG, 5000, 0.2, (1, 12), (1, 15), draw=skewed),
]

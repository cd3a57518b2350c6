"""The scoreboard's problems that guided the default's design, and how a problem is built."""

import numpy as np
import pandas as pd

from structreg.simulation import Scenario


def problem(
    name,
    truth,
    formula,
    benchmark,
    n,
    noise,
    source,
    reach,
    controls=0,
    clusters=0,
    spread=None,
    draw=None,
    second=False,
):
    """Return a scenario in x, and in z if `second`, with controls w0, w1, ...

    x is uniform on `source` unless `draw` says otherwise, and is needed over `reach`.
    `spread(x)` scales the noise. Clusters share part of their x and half of their noise's variance.
    """
    low, high = source

    def others(rng, size):
        columns = {f"w{j}": rng.normal(size=size) for j in range(controls)}
        return columns | ({"z": rng.uniform(low, high, size)} if second else {})

    def sample(rng):
        share, errors, extra = rng.uniform(size=n) if draw is None else draw(rng, n), rng.normal(size=n), {}
        if clusters:
            extra["g"] = group = np.arange(n) % clusters
            share = 0.3 * share + 0.7 * rng.permutation(np.linspace(0, 1, clusters))[group]
            errors = (errors + rng.normal(size=clusters)[group]) / np.sqrt(2)
        data = pd.DataFrame({"x": low + (high - low) * share, **others(rng, n), **extra})
        return data.assign(y=truth(data) + noise * errors * (1 if spread is None else spread(data["x"])))

    grid, rng = np.linspace(*reach, 241), np.random.default_rng(0)
    inside = np.linspace(low, high, 60) if draw is None else low + (high - low) * np.sort(draw(rng, 6000))[50::100]
    points = {"in": inside, "out": grid[(grid < low) | (grid > high)][::2]}
    domains = {key: pd.DataFrame({"x": x, **others(rng, len(x))}) for key, x in points.items()}
    return Scenario(
        name, sample, truth, formula, benchmark, domains, {"x": reach}, options={"groups": "g"} if clusters else {}
    )


def weights(count, size):
    """Return the controls' part of an outcome, and their terms."""
    coefficients = size * np.cos(np.arange(count))
    return lambda d: sum(c * d[f"w{j}"] for j, c in enumerate(coefficients)), " + ".join(f"w{j}" for j in range(count))


def bump(d):
    return d.x + 0.8 * np.exp(-(((d.x - 2) / 0.5) ** 2))


QUINTIC = "y ~ poly(x, 5)"
CONTROLS, TERMS = weights(15, 0.3)
MANY, MANY_TERMS = weights(25, 0.15)

DESIGN = [
    problem("Right benchmark", lambda d: 2 * np.log(d.x), QUINTIC, "y ~ np.log(x)", 200, 0.5, (1, 4), (1, 7)),
    problem("Wrong benchmark", lambda d: 4 * d.x / (1 + d.x), QUINTIC, "y ~ np.log(x)", 300, 0.15, (0.5, 4), (0.5, 7)),
    problem("Useless benchmark", lambda d: np.sin(1.2 * d.x), QUINTIC, lambda d: 0.5 * d.x, 200, 0.4, (0, 4), (0, 5)),
    problem("Local bump, spline", bump, "y ~ cr(x, df=11, constraints='center')", "y ~ x", 300, 0.4, (0, 4), (0, 6)),
    problem("Local bump, degree 12", bump, "y ~ poly(x, 12)", "y ~ x", 300, 0.4, (0, 4), (0, 5)),
    problem(
        "Two curves",
        lambda d: np.sqrt(d.x) + 0.15 * (d.z - 2) ** 2,
        "y ~ poly(x, 4) + poly(z, 4)",
        "y ~ np.log(x) + z",
        300,
        0.3,
        (1, 4),
        (1, 6),
        second=True,
    ),
    problem(
        "Many controls",
        lambda d: 2 * np.sqrt(d.x) + CONTROLS(d),
        f"{QUINTIC} + {TERMS}",
        f"y ~ x + {TERMS}",
        300,
        0.3,
        (0.5, 4),
        (0.5, 6),
        controls=15,
    ),
    problem(
        "Heteroskedastic",
        lambda d: d.x - 0.08 * d.x**2,
        QUINTIC,
        "y ~ x",
        300,
        0.12,
        (0, 4),
        (0, 6),
        spread=lambda x: 0.5 + x,
    ),
    problem("Clustered", lambda d: d.x - 0.12 * d.x**2, QUINTIC, "y ~ x", 400, 0.4, (0, 4), (0, 6), clusters=40),
    problem("50 rows", lambda d: 3 * (1 - np.exp(-d.x / 2)), QUINTIC, lambda d: np.log1p(d.x), 50, 0.3, (0, 4), (0, 7)),
    problem(
        "Cubic truth, far target",
        lambda d: d.x + 0.06 * (d.x - 2) ** 3,
        "y ~ poly(x, 3)",
        "y ~ poly(x, 2)",
        300,
        0.3,
        (0, 4),
        (0, 8),
    ),
    problem("Bump beyond the basis", bump, "y ~ poly(x, 4)", "y ~ x", 300, 0.2, (0, 4), (0, 6)),
    problem("2,000 rows", lambda d: d.x**0.7, QUINTIC, "y ~ np.sqrt(x)", 2000, 0.2, (0.5, 4), (0.5, 7)),
    problem("Right function", lambda d: 10 / (1 + d.x), QUINTIC, lambda d: 10 / (1 + d.x), 120, 0.5, (1, 5), (0.5, 8)),
    problem(
        "Half-size theory",
        lambda d: 1 + 2 * np.log(d.x),
        "y ~ poly(x, 4)",
        lambda d: np.log(d.x),
        150,
        0.4,
        (1, 5),
        (1, 10),
    ),
    problem(
        "Wrong sign", lambda d: 3 - 0.5 * d.x + 0.03 * d.x**2, QUINTIC, lambda d: np.sqrt(d.x), 200, 0.3, (1, 5), (1, 7)
    ),
    problem(
        "Saturation", lambda d: 4 * np.tanh(d.x / 3), "y ~ poly(x, 6)", "y ~ poly(x, 2)", 250, 0.25, (0, 5), (0, 8)
    ),
    problem(
        "Local dip",
        lambda d: np.log(d.x) - 0.5 * np.exp(-(((d.x - 3.5) / 0.6) ** 2)),
        "y ~ bs(x, df=10)",
        "y ~ np.log(x)",
        400,
        0.25,
        (1, 6),
        (1, 7),
    ),
    problem(
        "Interacting curves",
        lambda d: d.x**0.4 * d.z**0.5,
        "y ~ poly(x, 3) * poly(z, 3)",
        "y ~ x + z",
        300,
        0.15,
        (1, 4),
        (1, 6),
        second=True,
    ),
    problem(
        "25 omitted controls",
        lambda d: np.log1p(d.x) + MANY(d),
        f"y ~ poly(x, 4) + {MANY_TERMS}",
        "y ~ np.sqrt(x)",
        250,
        0.4,
        (0, 4),
        (0, 7),
        controls=25,
    ),
    problem(
        "Skewed, heteroskedastic",
        lambda d: d.x**0.6,
        QUINTIC,
        "y ~ x",
        200,
        0.1,
        (1, 8),
        (1, 11),
        spread=lambda x: x,
        draw=lambda rng, n: rng.beta(1.2, 2.5, n),
    ),
    problem(
        "25 clusters, downward",
        lambda d: 2 * np.sqrt(d.x),
        "y ~ poly(x, 4)",
        "y ~ np.log(x)",
        250,
        0.3,
        (3, 8),
        (1, 8),
        clusters=25,
    ),
    problem("60 rows", lambda d: np.exp(0.3 * d.x), "y ~ poly(x, 4)", "y ~ x", 60, 0.25, (0, 4), (0, 6)),
    problem("5,000 rows", lambda d: np.log(d.x) + 0.05 * d.x, QUINTIC, "y ~ np.log(x)", 5000, 0.5, (1, 5), (1, 8)),
]

"""Shared by the scoreboard and the timings: write a table where the manual includes it."""

from pathlib import Path

import numpy as np

FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def publish(name, table):
    """Print a data frame, and save it as Markdown with three significant digits."""
    cells = table.map(lambda value: value if isinstance(value, str) else "" if np.isnan(value) else figure(value))
    cells = cells.reset_index() if any(table.index.names) else cells
    text = cells.to_markdown(index=False, disable_numparse=True)
    FIGURES.mkdir(exist_ok=True)
    (FIGURES / f"{name}.md").write_text(text + "\n")
    print(f"\n{name}\n{text}", flush=True)


def figure(value):
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def geometric_mean(values):
    return np.exp(np.log(values).mean())

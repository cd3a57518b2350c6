"""Figures over time: forecasts and backtests."""

from typing import Any

import pandas as pd

from structreg.results import style


def forecast(past: pd.Series, frame: pd.DataFrame, outcome: str, alpha: float, ax: Any) -> Any:
    """Draw recent data, and forecasts with their interval."""
    ax = style.axes(ax, past.index.name or "", outcome)
    dates = _times(past.index[-1:]).append(_times(frame.index))
    mean, low, high = ([past.iloc[-1], *frame[name]] for name in ("mean", "mean_ci_lower", "mean_ci_upper"))
    ax.plot(_times(past.index), past.to_numpy(), **style.LINES["actual"])
    ax.plot(dates, mean, **style.LINES["sre"] | {"label": "forecast"})
    style.band(ax, dates, low, high, alpha)
    return style.finish(ax)


def backtest(series: pd.DataFrame, label: str, ax: Any) -> Any:
    """Draw one line for each method."""
    ax = style.axes(ax, series.index.name or "", label)
    for name in series.columns:
        ax.plot(
            _times(series.index),
            series[name].to_numpy(),
            **style.LINES[name] | ({"linewidth": 1.4} if name == "sre" else {}),
        )
    return style.finish(ax)


def _times(index: pd.Index) -> pd.Index:
    return index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index

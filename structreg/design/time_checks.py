"""Catch rows whose order is taken for time while their dates say otherwise."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from structreg.core.linalg import Array
from structreg.design.timeline import Calendar, split_clock, time_labels

_NUMBERED = ("date", "time", "period", "year", "yr")
_WRITTEN = re.compile(r"date|time|period|quarter|month|week|day|^(t|ym|qtr)$")


def check_time_columns(frame: pd.DataFrame, clock: Array) -> None:
    """Refuse row numbers as time where a column of dates tells another story. `frame` is in the clock's order."""
    if frame.index.nlevels > 1 or frame.index.name is not None or frame.index.dtype.kind not in "iu":
        return
    units = split_clock(clock)[0] if (found := dict(_time_columns(frame))) else clock
    within, problems = np.diff(units) == 0, []
    for name, dates in found.items():
        if dates.dtype.kind in "iu" and pd.MultiIndex.from_arrays([units, dates]).has_duplicates:
            continue  # such as a cohort's year
        if np.array_equal(np.diff(Calendar(dates).ticks(dates))[within], np.diff(clock)[within]):
            return
        problems.append(name)
    if problems:
        raise ValueError(
            f"Lags follow the index, but the column {problems[0]!r} has another order, gaps or repeats. "
            f"Index the data by time, as with data.set_index({problems[0]!r}) or, if the rows are "
            "consecutive periods as they stand, name the index with data.rename_axis('t')."
        )


def check_row_order(frame: pd.DataFrame, groups: Array | None) -> None:
    """Refuse the rows' order as time where there are dates, and none of them run one way within each group."""
    levels = {name or "date": frame.index.get_level_values(k) for k, name in enumerate(frame.index.names)}
    if frame.index.nlevels == 1 and frame.index.name is None and frame.index.dtype.kind != "O":
        levels = {}
    frame = frame.reset_index(drop=True).assign(**{str(k): v for k, v in levels.items() if k not in frame.columns})
    groups, problems = np.zeros(len(frame)) if groups is None else groups, []
    for name, dates in _time_columns(frame):
        steps = pd.Series(pd.factorize(dates, sort=True)[0]).groupby(groups).diff()
        if min((steps > 0).mean(), (steps < 0).mean()) == 0:
            return
        problems.append(name)
    if problems:
        raise ValueError(
            f"These errors follow the order of the rows, but {problems[0]!r} has another order. Index the data by "
            "time, with pandas.to_datetime or pandas.PeriodIndex, or sort them. For a panel, pass groups=."
        )


def _time_columns(frame: pd.DataFrame) -> Iterator[tuple[Any, pd.Index]]:
    """Yield the columns that hold time, by their type, form or name. A year takes in its quarter or month."""
    names = {str(name).lower(): name for name in frame.columns}
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        key = str(name).lower()
        if dtype.kind in "biuf" and key not in _NUMBERED and not _WRITTEN.search(key):
            continue
        column = frame.iloc[:, position]
        if _is_dated(time_labels(pd.Index(column.iloc[:1]))) and _is_dated(dates := time_labels(pd.Index(column))):
            column = dates
        elif key in _NUMBERED and (numbers := pd.to_numeric(column, errors="coerce").astype(float)).notna().all():
            for part, count in (("quarter", 4), ("month", 12)):
                if key in ("year", "yr") and part in names:
                    numbers = numbers * count + pd.to_numeric(frame[names[part]], errors="coerce").astype(float)
                    break
            column = numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers * np.nan
        elif dtype.kind == "O" and _WRITTEN.search(key) and re.search(r"\d\D+\d|\D\d{4}", str(column.iloc[0])):
            column = pd.to_datetime(column.astype(str), errors="coerce", format="mixed")
        else:
            continue
        if not column.hasnans and column.nunique() > 1:
            yield name, pd.Index(column)


def _is_dated(labels: pd.Index) -> bool:
    return isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex)

"""Time: reading an index as whole periods, and lags that cross neither a gap nor a unit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from structreg.core.linalg import Array
from structreg.design.expression import Expression
from structreg.design.factors import finite
from structreg.design.table import Table, take_or_missing

UNIT_STRIDE = 2**40  # periods between the clocks of two panel units


class Calendar:
    """Converts between the labels of an index and whole numbers of periods.

    The period is the index's frequency or, without one, the longest step that fits
    all its dates: months, business days or a fixed length of time.
    """

    def __init__(self, index: pd.Index) -> None:
        index = index.get_level_values(-1)
        self.example, self.kind = index[:1], "count"
        if index.hasnans:
            raise ValueError("The index has a missing date. Remove that row.")
        if isinstance(index, pd.DatetimeIndex):
            self.kind = _date_kind(index.unique())
        elif isinstance(index, pd.PeriodIndex):
            self.kind = "period"
        elif index.dtype.kind not in "iu" and not (index.dtype.kind == "f" and (index == index.round()).all()):
            raise ValueError(
                f"Lags need an index of dates, periods or whole numbers, but it holds {index[0]!r}. "
                "Convert it, for example with pandas.to_datetime or pandas.PeriodIndex."
            )
        counts = self._counts(index)
        self.origin = int(counts[0])
        self.step = int(np.gcd.reduce(counts - self.origin)) or 1

    def ticks(self, labels: pd.Index, argument: str = "data") -> Array:
        """Count periods."""
        labels = labels.get_level_values(-1)
        dated = isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex)
        try:
            if dated != (self.kind != "count") and labels.dtype.kind != "O":
                raise TypeError
            if self.kind == "period":
                labels = pd.PeriodIndex(labels, freq=self.example.freq)
            elif self.kind != "count":
                labels = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else pd.DatetimeIndex(labels)
            ticks, remainder = np.divmod(self._counts(labels) - self.origin, self.step)
        except (TypeError, ValueError):
            raise ValueError(
                f"{argument} must be indexed by dates like {self.example[0]}, not {labels[0]!r}."
            ) from None
        if remainder.any():
            raise ValueError(f"{argument}: {labels[np.argmax(remainder)]} falls between two of the data's periods.")
        return ticks

    def tick(self, label: Any, argument: str) -> int:
        """Count periods up to one date. Text such as ``"1985Q1"`` means the first period in it."""
        if isinstance(label, str | pd.Period) and self.kind not in ("count", "period"):
            start = pd.DatetimeIndex([pd.Period(label).start_time]).tz_localize(self.example.tz)
            return int(-((self.origin - self._counts(start)[0]) // self.step))
        return int(self.ticks(pd.Index([label]), argument)[0])

    def labels(self, ticks: Array) -> pd.Index:
        """Name periods."""
        first, steps = self.example[0], ticks * self.step
        if self.kind == "count":
            return pd.Index(self.origin + steps, name=self.example.name)
        if self.kind == "period":
            return pd.PeriodIndex.from_ordinals(self.origin + steps, freq=self.example.freq, name=self.example.name)
        offsets = {
            "month end": pd.offsets.MonthEnd,
            "business month end": pd.offsets.BMonthEnd,
            "business month start": pd.offsets.BMonthBegin,
            "month": lambda k: pd.DateOffset(months=k),
            "business day": pd.offsets.BDay,
            "day": lambda k: pd.DateOffset(days=k),
            "instant": lambda k: pd.Timedelta(microseconds=k),
        }
        return pd.DatetimeIndex([first + offsets[self.kind](int(k)) for k in steps], name=self.example.name)

    def _counts(self, index: Any) -> Array:
        if self.kind == "count":
            return np.asarray(index, dtype=np.int64)
        if self.kind == "period":
            return index.asi8
        if self.kind == "instant":
            return index.as_unit("us").asi8
        days = index.tz_localize(None).to_numpy().astype("datetime64[D]")
        if self.kind == "business day":
            return np.busday_count("1970-01-01", days)
        return days.astype("datetime64[M]" if "month" in self.kind else days.dtype).astype(np.int64)


def _date_kind(dates: pd.DatetimeIndex) -> str:
    local = dates.tz_localize(None)
    if (local - local.normalize()).nunique() > 1:
        return "instant"
    if local.is_month_end.all():
        return "month end"
    if local.day.nunique() == 1:
        return "month"
    if local.to_period("M").is_unique and local.weekday.nunique() > 1:
        return "business month start" if local.day.max() <= 4 else "business month end"
    return "business day" if local.weekday.max() < 5 and local.weekday.nunique() == 5 else "day"


def read_clock(index: pd.Index, units: Array | None) -> tuple[Calendar, Array]:
    """Give each row an integer time, so that no two panel units share one."""
    calendar = Calendar(index)
    clock = calendar.ticks(index)
    if np.abs(clock).max() > UNIT_STRIDE // 4:
        raise ValueError("The index is not regularly spaced. Resample the data, or number the periods.")
    if units is not None:
        if calendar.kind == "count" and index.nlevels == 1 and index.is_unique:
            if np.count_nonzero(np.diff(units[np.argsort(clock)])) >= len(np.unique(units)):
                raise ValueError(
                    "The index does not say which period each row of the panel is. Use data.set_index(time)."
                )
        clock = clock + units.astype(np.int64) * UNIT_STRIDE
    ordered = np.sort(clock)
    if len(repeated := ordered[1:][np.diff(ordered) == 0]):
        date = index.get_level_values(-1)[int(np.argmax(clock == repeated[0]))]
        raise ValueError(f"The date {date} is repeated. Remove duplicates, or pass groups= if the data are a panel.")
    return calendar, clock


def check_time_columns(frame: pd.DataFrame, clock: Array) -> None:
    """Refuse row numbers as time where a column of dates tells another story. `frame` is in the clock's order."""
    if frame.index.nlevels > 1 or frame.index.name is not None or frame.index.dtype.kind not in "iu":
        return
    units, problems = split_clock(clock)[0], []
    for name, column in frame.items():
        dated = column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)
        if not dated and str(name).lower() in ("date", "time", "period", "year", "yr"):
            if column.dtype.kind not in "iuf":
                column = pd.to_datetime(column.astype(str), errors="coerce", format="mixed")
            elif (
                pd.MultiIndex.from_arrays([units, column]).has_duplicates or (column % 1).any()
            ):  # years beside quarters
                column = column if (np.diff(column)[np.diff(units) == 0] < 0).any() else column.iloc[:0]
        elif not dated:
            continue
        if len(column) and not column.hasnans and column.nunique() > 1:
            index = pd.Index(column.round() if column.dtype.kind == "f" else column)
            steps = np.diff(Calendar(index).ticks(index))
            if np.array_equal(*(part[np.diff(units) == 0] for part in (steps, np.diff(clock)))):
                return
            problems.append(name)
    if problems:
        raise ValueError(
            f"Lags follow the index, but the column {problems[0]!r} has another order, gaps or repeats. Use "
            f"data.set_index({problems[0]!r}) or, if the rows are consecutive periods as they stand, "
            "data.rename_axis('t')."
        )


def split_clock(clock: Array) -> tuple[Array, Array]:
    """Return the units and the periods of some clock times."""
    units = (clock + UNIT_STRIDE // 2) // UNIT_STRIDE
    return units, clock - units * UNIT_STRIDE


def locate(clock: Array, wanted: Array) -> Array:
    """Find times in an increasing clock; -1 where they are absent."""
    if clock[-1] - clock[0] == len(clock) - 1:
        return np.where((wanted >= clock[0]) & (wanted <= clock[-1]), wanted - clock[0], -1)
    found = np.minimum(np.searchsorted(clock, wanted), len(clock) - 1)
    return np.where(clock[found] == wanted, found, -1)


@dataclass(frozen=True)
class Lags:
    """The lag columns of a model: for each name, the expression and the distance."""

    columns: Mapping[str, tuple[Expression, int]]
    outcome: Expression

    @property
    def reach(self) -> int:
        """How many periods back the lags can look."""
        depth: dict[str, int] = {}
        for name, (expression, distance) in self.columns.items():
            depth[name] = distance + max((depth.get(source, 0) for source in expression.variables), default=0)
        return max(depth.values(), default=0)

    def sources(self, name: str) -> set[str]:
        """Return the data's columns from which a column is made."""
        if name not in self.columns:
            return {name}
        return set().union(*map(self.sources, self.columns[name][0].variables))

    def add(self, table: Table, clock: Array, learn: bool = False) -> Table:
        """Add the lag columns to rows that are in the order of `clock`."""
        evaluated: dict[str, tuple[Any, Array]] = {}
        for name, (expression, distance) in self.columns.items():
            if expression.code not in evaluated:
                evaluated[expression.code] = _evaluate(expression, self.outcome, table, clock, learn)
            values, times = evaluated[expression.code]
            rows = locate(times, clock - distance) if len(times) else np.full(len(clock), -1)
            table = table.assign({name: take_or_missing(values, rows)})
        return table


def _evaluate(
    expression: Expression, outcome: Expression, table: Table, clock: Array, learn: bool
) -> tuple[Any, Array]:
    """Return an expression's values and their times, at the rows that have its inputs."""
    if expression.column is not None:
        return table[expression.column], clock
    if expression.text == outcome.text and outcome.code in table:  # its future values are forecasts
        return table[outcome.code], clock
    present = np.flatnonzero(~table.missing(expression.variables))
    part = table.select(expression.variables).take(present)
    if not len(part):
        return np.zeros(1), clock[present]
    return finite(expression.learn(part) if learn else expression(part), expression, part), clock[present]

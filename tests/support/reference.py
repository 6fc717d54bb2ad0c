"""Every report column, calculated from scratch with plain pandas. It shares no code with the product."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from itertools import pairwise
from statistics import median
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from support.data import RICH

SECONDS = {"15min": 900, "30min": 1800, "hour": 3600}
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
KEYS = ["model", "series", "horizon", "hour", "day", "week", "month", "weekday"]
JOINT = "\x1f"  # keeps the keys ("a/b", "c") and ("a", "b/c") apart


def report(forecasts, actuals, monitor, by=None, *, start=None, end=None, now=None):
    """What `report` should give for these two tables and one monitor's settings, as a frame."""
    return summarise(pairs(forecasts, actuals, monitor, now=now), monitor, by, start=start, end=end)


def assert_agrees(rows, expected, keys=None):
    """Compares one monitor's report, as a list of dicts, with the reference: each row and column, to 1e-9."""
    assert len(rows) == len(expected), f"{len(rows)} rows, where the reference has {len(expected)}"
    if not rows:
        return
    found = pd.DataFrame(rows)
    assert set(expected) <= set(found), f"the report lacks {set(expected) - set(found)}"
    keys = keys or [key for key in KEYS if key in expected]
    found, expected = (frame.sort_values(keys, ignore_index=True) for frame in (found, expected))
    labels = [
        [tuple(None if pd.isna(key) else key for key in row) for row in f[keys].values] for f in (found, expected)
    ]
    for got, wanted in zip(*labels, strict=True):
        assert got == wanted, f"a row for {got}, where the reference has {wanted}"
    faults = []
    for column in expected.columns.drop(keys):
        got, wanted = found[column].to_numpy(float), expected[column].to_numpy(float)
        wrong = np.flatnonzero(~np.isclose(got, wanted, rtol=1e-9, atol=1e-9, equal_nan=True))
        faults += [f"{column} of {labels[0][i]} is {got[i]}, not {wanted[i]} ({len(wrong)} differ)" for i in wrong[:1]]
    assert not faults, "\n".join(faults)


class Clock:
    """Numbers a monitor's periods consecutively."""

    def __init__(self, monitor):
        self.frequency = monitor["frequency"]
        self.step = SECONDS.get(self.frequency)
        self.zone = ZoneInfo(monitor.get("timezone", "UTC"))
        self.week_start = WEEKDAYS.index(monitor.get("week_starts", "monday"))
        self.shift = timedelta(microseconds=1 if monitor.get("stamped") == "end" else 0)

    def read(self, column, date_format=None):
        """For each value: its instant, period, local day and hour, and the period's first day. NaN where unusable."""
        codes, values = pd.factorize(column, use_na_sentinel=False)
        rows = [self._describe(self._instant(value, date_format)) for value in values]
        described = pd.DataFrame(rows, columns=["instant", "period", "local_day", "hour", "first_day"], dtype=float)
        return described.iloc[codes].set_axis(column.index)

    def period(self, instant):
        local = instant.astimezone(self.zone)
        if self.step:
            # Some zones are half an hour off UTC, and their hours begin by the local clock.
            return (instant.timestamp() + local.utcoffset().total_seconds() % self.step) // self.step
        return self.period_of_day(local.date())

    def period_of_day(self, day):
        if self.frequency == "month":
            return day.year * 12 + day.month
        return (day.toordinal() - 1 - self.week_start) // 7 if self.frequency == "week" else day.toordinal()

    def week_of(self, day):
        return day - timedelta((day.weekday() - self.week_start) % 7)

    def _instant(self, value, date_format):
        if pd.isna(value) or not isinstance(value, str | date):
            return None
        try:
            text = str(value).strip()
            time = datetime.strptime(text, date_format) if date_format else datetime.fromisoformat(text)
        except ValueError:
            return None
        if not 1900 < time.year < 2200:
            return None
        if not time.tzinfo:
            time = time.replace(tzinfo=self.zone)
            if self.step and time.utcoffset() != time.replace(fold=1).utcoffset():
                return None  # a clock change skipped this time, or repeated it
        return time.astimezone(UTC) - self.shift

    def _describe(self, instant):
        if instant is None:
            return [np.nan] * 5
        local = instant.astimezone(self.zone)
        day = local.date()
        first = {"week": self.week_of(day), "month": day.replace(day=1)}.get(self.frequency, day)
        hour = local.hour if self.step else 0
        return [instant.timestamp(), self.period(instant), day.toordinal(), hour, first.toordinal()]


def pairs(forecasts, actuals, monitor, *, now=None):
    """One row per pair, with its MASE scale and naive forecast. `summarise` can group it many ways."""
    clock = Clock(monitor)
    known = _actuals(actuals, monitor["actuals"], clock, now or datetime.now(UTC))
    return paired(_forecasts(forecasts, monitor["forecasts"], clock), known, monitor)


def sides(forecasts, actuals, monitor):
    """The usable forecasts, and the actuals that can be scored."""
    clock = Clock(monitor)
    known = _actuals(actuals, monitor["actuals"], clock, datetime.now(UTC))
    return _forecasts(forecasts, monitor["forecasts"], clock), known


def within_horizons(rows, monitor):
    limits = {"min": 0, "max": None} | monitor.get("horizons", {})
    if limits["min"] is not None:
        rows = rows[~(rows.horizon < limits["min"])]
    return rows if limits["max"] is None else rows[~(rows.horizon > limits["max"])]


def paired(made, known, monitor):
    clock = Clock(monitor)
    rows = within_horizons(made, monitor).merge(known, on=["series", "period"])
    season = monitor.get("season") or (86_400 // clock.step if clock.step else 7 if clock.frequency == "day" else 1)
    unseen = (rows.horizon + monitor["forecasts"].get("data_lag", 0)).fillna(1)
    rows = rows.assign(seen=rows.period - unseen, naive_period=rows.period - season * np.ceil(unseen.clip(1) / season))
    rows = rows.merge(known.rename(columns={"period": "naive_period", "y": "naive"}), how="left")

    steps = known.merge(known.assign(period=known.period + season), on=["series", "period"]).sort_values("period")
    sizes = (steps.y_x - steps.y_y).abs().groupby(steps.series)
    scales = pd.DataFrame(
        {"series": steps.series, "seen": steps.period, "scale": sizes.cumsum() / (sizes.cumcount() + 1)}
    )
    return pd.merge_asof(rows.sort_values("seen"), scales, on="seen", by="series")


def summarise(pairs, monitor, by=None, *, start=None, end=None):
    """A period belongs to the day, week, month and range of dates that holds its first day."""
    clock, by = Clock(monitor), by.split(",") if by else []
    first, last = (date.fromisoformat(str(day)).toordinal() for day in (start or date.min, end or date.max))
    rows = pairs[pairs.first_day.between(first, last)]
    labels = {
        "day": str,
        "week": lambda day: str(clock.week_of(day)),
        "month": lambda day: str(day)[:7],
        "weekday": lambda day: WEEKDAYS[day.weekday()].title(),
    }
    for key in set(by) & set(labels):
        rows[key] = rows.first_day.map({day: labels[key](date.fromordinal(int(day))) for day in set(rows.first_day)})
    grouped = rows.groupby(["model", *by], dropna=False)
    group = grouped.ngroup()

    def total(values):
        return values.groupby(group).sum()

    def mean(values):
        return values.astype(float).groupby(group).mean()

    def ratio(top, bottom):
        return top / bottom.where(bottom > 0)

    f, y = rows.f, rows.y
    e = f - y
    by_series = (e**2).groupby([group, rows.series])
    ratio_sum = (by_series.size() * by_series.mean() ** 0.5).groupby(level=0).sum()
    if {"horizon", "hour", "origin"} & set(by):
        ratio_sum = ratio_sum.where(rows.series.groupby(group).nunique() == 1)
    cumulative = e.groupby([group, rows.series, rows.period]).mean().groupby(level=0).sum()
    spread = total((y - y.groupby(group).transform("mean")) ** 2).where(y.groupby(group).nunique() > 1)
    columns = {
        "pairs": e.groupby(group).size(),
        "too_high": total(e > 0),
        "too_low": total(e < 0),
        "bias": mean(e),
        "mae": mean(e.abs()),
        "mse": mean(e**2),
        "rmse": mean(e**2) ** 0.5,
        "rmse_mae_ratio": ratio(ratio_sum, total(e.abs())),
        "cumulative_error": np.nan if "horizon" in by else cumulative,
        "largest_miss": e.abs().groupby(group).max(),
        "mape": mean(ratio(e.abs(), y.abs())),
        "zero_actuals": total(y == 0),
        "smape": mean(ratio(2 * e.abs(), y.abs() + f.abs()).fillna(0)),
        "wape": ratio(total(e.abs()), total(y.abs())),
        "relative_bias": ratio(total(e), total(y.abs())),
        "r2": 1 - ratio(total(e**2), spread),
        "mase": mean(ratio(e.abs(), rows.scale)),
        "skill": 1 - ratio(total(e.abs().where(rows.naive.notna())), total((rows.naive - y).abs())),
    }
    if cost := monitor.get("cost"):
        columns["cost"] = mean(cost.get("too_low", 1) * (-e).clip(0) + cost.get("too_high", 1) * e.clip(0))

    levels = [name.removeprefix("lower_") for name in rows if name.startswith("lower_")]
    weighted = e.abs() / 2
    for level in levels:
        lower, upper, alpha = rows[f"lower_{level}"], rows[f"upper_{level}"], 1 - float(level) / 100
        good = lower <= upper
        losses = [
            np.maximum(q * (y - at), (q - 1) * (y - at)) for q, at in ((alpha / 2, lower), (1 - alpha / 2, upper))
        ]
        columns[f"coverage_{level}"] = mean(y.between(lower, upper).astype(float).where(good))
        columns[f"interval_width_{level}"] = mean((upper - lower).where(good))
        columns[f"pinball_{level}"] = mean((sum(losses) / 2).where(good))
        score = upper - lower + 2 / alpha * ((lower - y).clip(0) + (y - upper).clip(0))
        weighted = weighted + alpha / 2 * score.where(good)
    if levels:
        columns["wis"] = mean(weighted / (len(levels) + 0.5))

    names = grouped.size().index.to_frame(index=False)
    if "series" in by:
        names["series"] = names.series.str.replace(JOINT, "/")
    return names.join(pd.DataFrame(columns))


def without_strays(days):
    """Day numbers, ascending, less the few that come long before all the others."""
    days = sorted(days)
    gaps = [later - earlier for earlier, later in pairwise(days)]
    few = min(max(3, len(days) // 50), len(days) // 2)
    strays = [n for n in range(1, few + 1) if gaps[n - 1] > max(365.25 / 4, 20 * median(gaps[n:] or [1]))]
    return days[max(strays, default=0) :]


def last_whole_day(rows):
    """The days after it wait. `rows` has the number of rows of each day that has any."""
    days = sorted(rows)
    shortfall = variance = 0
    while len(days) > 1:
        *before, day = days
        same_weekday = [own for own in before if (day - own) % 7 == 0]
        usual = min(([rows[own] for own in some] for some in (before[-56:], same_weekday[-8:]) if some), key=median)
        if rows[day] >= 0.75 * median(usual):
            break
        # The empty days before it fall short too, as far as days usually have rows.
        due = max(1, (day - before[-1]) * len(before) / (before[-1] - before[0] + 1))
        shortfall += due * median(usual) - rows[day]
        variance += due * (1.4826 * median(abs(count - median(usual)) for count in usual)) ** 2
        days = before
    return days[-1] if shortfall > max(1, 3 * variance**0.5) else max(rows)


def _actuals(table, side, clock, now):
    """Series, period and y, for the actuals that can be scored."""
    table, rows = _common(table, side, clock)
    rows["y"] = _numbers(table[side["value"]])
    ignored = rows.loc[_meeting(table, side["ignore"]) if side.get("ignore") else []]
    rows.loc[ignored.index, "y"] = 0  # they have arrived, whatever they hold
    rows = rows.dropna(subset="period")
    usable = rows.dropna(subset="y")
    if side.get("combine"):
        known = usable.groupby(["series", "period"], as_index=False).y.agg(side["combine"])
    else:
        known = _without_repeats(usable, ["series", "period"], ["y"])[["series", "period", "y"]]

    open_from = clock.period(now - _duration(side.get("settle", 0)))
    if clock.frequency == "day" and len(usable):
        counts = (usable if side.get("combine") else known).period.astype(int).value_counts().to_dict()
        days = without_strays([day for day in counts if day <= clock.period(now)])
        rows = rows[rows.period >= min(days, default=0)]
        if days and (side.get("combine") or side.get("missing") == "zero"):
            open_from = min(open_from, last_whole_day({day: counts[day] for day in days}) + 1)
    if side.get("combine") and clock.frequency in ("week", "month") and len(usable):
        open_from = min(open_from, clock.period_of_day(date.fromordinal(int(usable.local_day.max()) + 1)))
    if side.get("missing") == "zero" and len(usable):
        stop = min(int(usable.period.max()) + 1, open_from)
        zeros = [
            (series, period, 0.0)
            for series, periods in rows.groupby("series").period
            for period in set(range(int(periods.min()), stop)) - set(periods)
        ]
        known = pd.concat([known, pd.DataFrame(zeros, columns=known.columns).astype(known.dtypes)], ignore_index=True)
    is_ignored = known.set_index(["series", "period"]).index.isin(ignored.set_index(["series", "period"]).index)
    return known[(known.period < open_from) & ~is_ignored]


def _forecasts(table, side, clock):
    """One row per forecast, with f and the bounds of each interval."""
    table, rows = _common(table, side, clock)
    if side.get("origin"):
        origin = clock.read(table[side["origin"]], side.get("date_format"))
        rows = rows.assign(made=origin.instant, horizon=rows.period - origin.period)
    elif side.get("horizon"):
        rows["made"] = rows["horizon"] = _numbers(table[side["horizon"]])
    else:
        rows = rows.assign(made=0, horizon=np.nan)

    def of_model(model, column):
        bounds = {
            f"{end}_{float(level):g}": _numbers(table[name.replace("{model}", model)])
            for level, names in side.get("intervals", {}).items()
            for end, name in zip(("lower", "upper"), names, strict=True)
        }
        for level, name in side.get("quantiles", {}).items():
            bounds[f"quantile_{100 * level:g}"] = _numbers(table[name.replace("{model}", model)])
        name = _names(table[side["model"]]) if side.get("model") else model
        return rows.assign(model=name, f=_numbers(table[column]), **bounds)

    models = side["value"] if isinstance(side["value"], dict) else {"default": side["value"]}
    rows = pd.concat([of_model(*item) for item in models.items()], ignore_index=True)
    values = ["f", *rows.filter(regex="^(lower|upper|quantile)_")]
    return _without_repeats(rows.dropna(subset=["period", "made", "f"]), ["model", "series", "made", "period"], values)


def _common(table, side, clock):
    """The rows that meet `where`, and what both sides read from them."""
    table = table.reset_index(drop=True)
    if side.get("where"):
        table = table.loc[_meeting(table, side["where"])]
    keys = side.get("series") or []
    names = [_names(table[key]) for key in ([keys] if isinstance(keys, str) else keys)]
    rows = clock.read(table[side["time"]], side.get("date_format"))
    rows["series"] = reduce(lambda left, right: left + JOINT + right, names) if names else "all"
    rows["changed"] = table[side["changed"]].rank(method="dense").fillna(0) if side.get("changed") else 0
    return table, rows.astype({"series": str})


def _meeting(table, condition):
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("t", database, index_label="row_label")
        return [row for (row,) in database.execute(f"SELECT row_label FROM t WHERE {condition}")]


def _without_repeats(rows, key, values):
    newest = rows[rows.changed == rows.groupby(key).changed.transform("max")]
    return newest.drop_duplicates(key + values).drop_duplicates(key, keep=False)


def _names(column):
    def name(value):
        # pandas turns a column of integers into floats when one is NULL.
        return "(null)" if pd.isna(value) else str(int(value) if isinstance(value, float) and value % 1 == 0 else value)

    return column.astype(object).map(name).astype(str)


def _numbers(column):
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def _duration(value):
    count, unit = re.fullmatch(r"([\d.]+) *([a-z]*)", str(value)).groups()
    units = {"ms": "milliseconds", "m": "minutes", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
    return timedelta(**{units.get(unit, "seconds"): float(count)})


def assert_scores(project, forecasts, actuals, /, settings=RICH, by=("series", "horizon,month"), **changes):
    monitor = project.watch(forecasts, actuals, settings, **changes)
    project.tick()
    found = pairs(forecasts, actuals, monitor)
    assert len(found)
    for grouping in by:
        assert_agrees(project.report(grouping), summarise(found, monitor, grouping))

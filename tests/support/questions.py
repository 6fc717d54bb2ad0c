"""The answers of `report` and `compare` to any question, in plain pandas. It shares no code with the product."""

from datetime import date, datetime, timedelta
from itertools import pairwise

import holidays
import numpy as np
import pandas as pd

from support import reference

TARGET = ["series", "period", "horizon"]
AMOUNTS = "^(f|y|scale|naive|previous|baseline_.*|(lower|upper|quantile)_.*)$"
SERIES = "series_name"
ONLY_IF_NAMED = ("churn", "unforecast_share", "pinball_q", "below_q")


class Reference:
    """Its options are those of the Python API, with a list wherever that takes one value or several."""

    def __init__(self, forecasts, actuals, monitor, masters=()):
        """`masters` are the tables of `attributes`, with their keys named like the series columns."""
        self.monitor, self.clock = monitor, reference.Clock(monitor)
        made, known = reference.sides(forecasts, actuals, monitor)
        made = made.sort_values("made")
        made["previous"] = made.groupby(["model", "series", "period"]).f.shift()
        made["origin"] = made.made.map({instant: self._origin(instant) for instant in set(made.made)})

        names, keys = sorted({*made.series, *known.series}), monitor["forecasts"]["series"]
        series = pd.DataFrame([name.split(reference.JOINT) for name in names], columns=keys)
        for master in masters:
            series = series.merge(master.drop_duplicates(), how="left", validate="many_to_one")
        self.dimensions = list(series)
        series = series.assign(series=names, **{SERIES: [name.replace(reference.JOINT, "/") for name in names]})

        times = made.drop_duplicates("period")[["period", "first_day", "hour"]]
        times = times.join(pd.DataFrame([self._dates(day) for day in times.first_day], times.index))
        self.actuals = self._with_events(known.merge(times).merge(series))
        self.forecasts = reference.within_horizons(made, monitor)

        pairs = reference.paired(made, known, monitor).merge(self.actuals.drop(columns=["y", "first_day", "hour"]))
        if baseline := monitor.get("baseline"):
            own = pairs[pairs.model == baseline].eval("baseline_error = f - y").eval("baseline_miss = abs(f - y)")
            pairs = pairs.merge(own.groupby(TARGET)[["baseline_error", "baseline_miss"]].mean().reset_index(), "left")
        self.pairs = pairs

    def report(self, *, by=(), model=(), level=None, shared=False, **filters):
        """Every column, and every row."""
        rows = self._chosen(self.pairs, model=model, **filters)
        if shared:
            rows = _shared(rows, model or set(rows.model))
        rows = rows if level is None else self._totals(rows, level, by)
        if rows.empty:
            return pd.DataFrame(columns=["model", *by])
        keys = ["model", *by]
        answer = reference.summarise(rows, self.monitor, ",".join(by))
        group = rows.groupby(keys, dropna=False).ngroup()

        def share(top, bottom):
            bottom = bottom.groupby(group).sum()
            return top.groupby(group).sum() / bottom.where(bottom > 0)

        f, y = rows.f, rows.y
        for name, values in {"actual_sum": y, "forecast_sum": f, "abs_error_sum": (f - y).abs()}.items():
            answer[name] = values.groupby(group).sum()
        answer["churn"] = share((f - rows.previous).abs(), y.abs().where(rows.previous.notna()))
        if "baseline_miss" in rows:
            answer["value_added"] = 1 - share((f - y).abs().where(rows.baseline_miss.notna()), rows.baseline_miss)
        for column in rows.filter(regex="^(lower|upper|quantile)_"):
            kind, size = column.split("_")
            percent = {"lower": 50 - float(size) / 2, "upper": 50 + float(size) / 2, "quantile": float(size)}[kind]
            at, q = rows[column], percent / 100
            answer[f"pinball_q{percent:g}"] = np.maximum(q * (y - at), (1 - q) * (at - y)).groupby(group).mean()
            answer[f"below_q{percent:g}"] = (y <= at).astype(float).where(at.notna()).groupby(group).mean()
        unforecast = self._unforecast(keys, model=model, **filters)
        return _as_objects(answer, keys).merge(_as_objects(unforecast, keys), "left", keys)

    def compare(self, challenger=None, champion=None, **options):
        """Without the interval, and what follows from it."""
        if challenger:
            return self._contest(challenger, champion, **options)
        contests = pairwise(["naive", *self.monitor["steps"]])
        rows = [self._contest(own, against, **options).assign(step=own, against=against) for against, own in contests]
        return pd.concat(rows, ignore_index=True)

    def _contest(self, challenger, champion, *, metric="mae", by=(), level=None, **filters):
        models = {challenger, champion} - {"naive"}
        rows = _shared(self._chosen(self.pairs, model=models, **filters), models)
        rows = rows if level is None else self._totals(rows, level, by)
        ours, theirs = rows[rows.model == challenger], rows[rows.model == champion]
        if champion == "naive":
            theirs = ours.assign(**dict.fromkeys(ours.filter(regex="^(f$|lower_|upper_)"), ours.naive))

        def losses(rows):
            """A model that forecast a target from several origins in one period is judged by their mean."""
            rows = rows.assign(loss=self._loss(rows, metric), miss=(rows.f - rows.y).abs()).dropna(subset="loss")
            keys = list(dict.fromkeys([*TARGET, *by]))
            return rows.groupby(keys, dropna=False)[["f", "loss", "miss"]].mean().reset_index(), keys

        (ours, keys), (theirs, _) = losses(ours), losses(theirs)
        both = _as_objects(ours, by).merge(_as_objects(theirs, by), on=keys, suffixes=("", "_theirs"))
        both["touched"] = both.f != both.f_theirs
        both["won"] = (both.miss < both.miss_theirs).astype(float).where(both.touched)
        answer = both.assign(everything=0).groupby(["everything", *by], dropna=False)
        answer = answer.agg(
            pairs=("loss", "size"),
            challenger=("loss", "mean"),
            champion=("loss_theirs", "mean"),
            touched=("touched", "mean"),
            win_rate=("won", "mean"),
        ).reset_index()
        if "series" in by:
            answer["series"] = answer.series.astype(str).str.replace(reference.JOINT, "/")
        return answer.drop(columns="everything").assign(
            difference=answer.challenger - answer.champion,
            value_added=1 - answer.challenger / answer.champion.where(answer.champion > 0),
        )

    def _loss(self, rows, metric):
        error = rows.f - rows.y
        if metric == "cost":
            cost = self.monitor["cost"]
            return cost["too_high"] * error.clip(0) + cost["too_low"] * (-error).clip(0)
        if metric != "wis":
            return error.abs() if metric == "mae" else error**2
        levels, total = self.monitor["forecasts"]["intervals"], error.abs() / 2
        for level in levels:
            lower, upper, alpha = rows[f"lower_{level}"], rows[f"upper_{level}"], 1 - level / 100
            score = upper - lower + 2 / alpha * ((lower - rows.y).clip(0) + (rows.y - upper).clip(0))
            total = total + alpha / 2 * score.where(lower <= upper)
        return total / (len(levels) + 0.5)

    def _chosen(self, rows, *, model=(), horizon=(), where=None, start=None, end=None, weight=None):
        rows = rows[rows.first_day.between((start or date.min).toordinal(), (end or date.max).toordinal())]
        for name, values in (("model", model), ("horizon", horizon)):
            rows = rows[rows[name].isin(values)] if values else rows
        for name, values in (where or {}).items():
            if name == "event":
                rows = rows[np.array([not own.isdisjoint(values) for own in rows.events], bool)]
            else:
                rows = rows[_has(rows, name, values)]
        if weight:
            prices = rows[self.monitor["weight"]["column"] if weight is True else weight].astype(float)
            rows = rows.assign(**rows.filter(regex=AMOUNTS).mul(prices, axis=0))[prices >= 0]
        return rows

    def _totals(self, rows, level, by):
        kept = [name for name in dict.fromkeys([*level, *by]) if name in (*self.dimensions, "series")]
        rows = rows.assign(part=rows.groupby(kept, dropna=False).ngroup() if kept else 0)
        keys = dict.fromkeys(["model", "part", "made", "period", "horizon", "first_day", *by])
        grouped = rows.groupby(list(keys), dropna=False)
        amounts = [name for name in ("f", "y", "naive", "previous", "baseline_error") if name in rows]
        totals = grouped[amounts].sum(skipna=False).reset_index()
        if "baseline_error" in totals:
            totals["baseline_miss"] = totals.baseline_error.abs()
        if "series" not in by:
            totals["series"] = totals.part
        return totals.assign(**dict.fromkeys(rows.filter(regex="^(scale|lower_|upper_|quantile_)"), np.nan))

    def _unforecast(self, keys, *, model=(), horizon=(), **filters):
        """By horizon or origin, it is about the forecasts of that horizon or origin."""
        runs = [key for key in keys if key in ("model", "horizon", "origin")]
        made = self._chosen(self.forecasts, model=model, horizon=horizon)[[*runs, "period", "series"]].drop_duplicates()
        rows = made[[*runs, "period"]].drop_duplicates().merge(self._chosen(self.actuals, **filters))
        rows = rows.merge(made, "left", indicator=True)
        rows = rows.assign(series=rows[SERIES], whole=rows.y.abs(), left=rows.y.abs() * (rows._merge == "left_only"))
        sums = rows.groupby(keys, dropna=False)[["left", "whole"]].sum()
        return (sums.left / sums.whole.where(sums.whole > 0)).rename("unforecast_share").reset_index()

    def _origin(self, instant):
        local = datetime.fromtimestamp(instant, self.clock.zone)
        return str(local) if self.clock.step else f"{local:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")

    def _dates(self, ordinal):
        day = date.fromordinal(int(ordinal))
        return {
            "day": str(day),
            "week": str(self.clock.week_of(day)),
            "month": f"{day:%Y-%m}",
            "quarter": f"{day.year}-Q{pd.Timestamp(day).quarter}",
            "year": str(day.year),
            "weekday": reference.WEEKDAYS[day.weekday()].title(),
        }

    def _with_events(self, rows):
        """`events` are the names that touch a row's period, and `event` is their group."""
        spans = {}
        for ordinal in set(rows.first_day):
            first = date.fromordinal(int(ordinal))
            length = {"week": 7, "month": pd.Timestamp(first).days_in_month}.get(self.clock.frequency, 1)
            spans[ordinal] = [first + timedelta(later) for later in range(length)]
        country, _, part = self.monitor.get("holidays", "").partition("-")
        calendar = holidays.country_holidays(country, part or None) if country else holidays.HolidayBase()
        feasts = {first: {name for day in days for name in calendar.get_list(day)} for first, days in spans.items()}
        names = [set(feasts[first]) for first in rows.first_day]
        for event in self.monitor.get("events", ()):
            last = event.get("to", event["from"])
            hit = rows.first_day.isin(
                [own for own, days in spans.items() if days[0] <= last and event["from"] <= days[-1]]
            )
            for name, values in event.get("where", {}).items():
                hit &= _has(rows, name, values)
            for place in np.flatnonzero(hit):
                names[place].add(event["name"])
        return rows.assign(events=names, event=[" + ".join(sorted(own)) or None for own in names])


def assert_answers(found, expected, keys, *, metrics=None, sort=None, top=None):
    """Compares a frame with `Reference.report`. Rows that tie may come in any order."""
    if expected.empty:
        assert found.empty, f"{len(found)} rows, where the reference has none"
        return
    sort = sort or ("abs_error_sum" if top else None)
    columns = metrics or [name for name in expected.columns.drop(keys) if not name.startswith(ONLY_IF_NAMED)]
    assert set(found) - {"monitor"} == {*keys, *columns, sort} - {None}, set(found) ^ {*keys, *columns}
    found, expected = _as_objects(found, keys), _as_objects(expected, keys)
    if sort:
        values = found[sort].astype(float).fillna(-np.inf)
        assert values.is_monotonic_decreasing, f"not sorted by {sort}"
    if top:
        for model, rows in expected.groupby("model"):
            largest = rows[sort].astype(float).sort_values(ascending=False)[:top]
            np.testing.assert_allclose(found[sort][found.model == model].astype(float), largest, 1e-9, 1e-9)
        expected = expected.merge(found[keys])
    assert_same(found, expected[[name for name in found if name != "monitor"]], keys)


def assert_same(found, expected, keys):
    """In each row and column of the reference."""
    assert len(found) == len(expected), f"{len(found)} rows, where the reference has {len(expected)}"
    if expected.empty:
        return
    found, expected = (_as_objects(frame, keys).assign(row=0) for frame in (found, expected))
    reference.assert_agrees(found.to_dict("records"), expected, ["row", *keys])


def _shared(rows, models):
    return rows[rows.groupby(TARGET).model.transform("nunique") == len(models)]


def _has(rows, name, values):
    return rows[SERIES if name == "series" else name].fillna("(null)").isin(values)


def _as_objects(frame, keys):
    """So that keys can be joined, whatever their types, and also where all are NULL."""
    return frame.assign(**{key: frame[key].astype(object).where(frame[key].notna(), None) for key in keys})

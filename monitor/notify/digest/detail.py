"""What the page adds to the digest."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from monitor.notify.digest import charts, sentences
from monitor.notify.digest.document import Chart, Line, Link, Part, Section, Table
from monitor.notify.digest.section import MODELS_IN_WORDS, MonitorView
from monitor.notify.digest.summary import Trace
from monitor.periods import Ints
from monitor.store.alerts import Alert
from monitor.store.outbox import Channel
from monitor.text import figure, percent
from monitor.words import counted

ALERTS_PER_PAGE = 100


def series_finder(view: MonitorView, text: str, most: int) -> Part:
    summary = view.summary
    items, wanted = summary.by_series["item"].astype(np.int64), text.strip().casefold()
    places = np.arange(len(items))
    if wanted:
        fit = np.array([(wanted in name) + (wanted == name) for name in map(str.casefold, summary.series)])
        places = np.argsort(-fit[items], kind="stable")[: np.count_nonzero(fit[items])]
        fit[items] = 0
        idle = [Line("has no recent pairs.", view.link("series", item)) for item in np.flatnonzero(fit)[:10].tolist()]
    found = f"{len(np.unique(items[places])):,} series{f' with “{text}” in the name' if wanted else ''}"
    span = sentences.span(summary.calendar, summary.long_first, summary.last)
    lines = [Line(f"{found} in the {span}{', those with most error first' * (len(places) > 1)}.")]
    table = _series_table(view, places[:most], with_model=len(summary.long) > 1)
    return Part("Find a series", lines + (idle if wanted else []), table, search={"monitor": view.name, "q": text})


def horizon_chart(view: MonitorView, model: int) -> list[Chart]:
    summary = view.summary
    cells = summary.by_horizon.take(summary.by_horizon["model"] == model)
    if len(cells) < 2:
        return []
    values, name = summary.measures.of(cells), summary.models[model]
    draw = partial(charts.by_horizon, summary.calendar, cells.ints("item"), values["mae"], values["bias"])
    return [Chart(name, {"monitor": view.name, "model": name, "by": "horizon"}, draw)]


def series_section(view: MonitorView, series: int, traces: dict[int, Trace]) -> Section:
    summary, name = view.summary, view.summary.series[series]
    models = [model for model in dict.fromkeys([*summary.ranked(), *traces]) if model in traces][:MODELS_IN_WORDS]
    places = np.flatnonzero(summary.by_series["item"] == series)
    span = sentences.span(summary.calendar, summary.long_first, summary.last)
    parts = [
        Part(f"Accuracy, in the {span}", table=_series_table(view, places, with_model=True)),
        Part(
            "Bias",
            [Line(text, view.link("model", m)) for m in models if (text := sentences.bias(summary, traces[m]))],
        ),
        Part("Charts", charts=[view.chart(model, traces[model], name) for model in models]),
        history([alert for alert in view.alerts if alert.series == name], name_monitors=False),
    ]
    return Section(view.name, "" if traces else "This series has no recent pairs.", parts)


def history(alerts: Sequence[Alert], *, name_monitors: bool, skip: int = 0, most: int = ALERTS_PER_PAGE) -> Part:
    """Newest first."""
    lines = []
    for alert in alerts[::-1][skip : skip + most]:
        answer = f", acknowledged{f': {alert.note}' if alert.note else ''}" * alert.acknowledged
        where = f" in {alert.monitor}" * name_monitors
        dates = f"{alert.raised} to {alert.resolved}." if alert.resolved else f"{alert.raised}, open."
        lines.append(Line(alert.message, dates, f"Alert {alert.id}{where}{answer}"))
    return Part("History of alerts", lines)


def health(problems: dict[str, str], channels: Sequence[Channel]) -> Part:
    lines = [Line(f"cannot be read, so its figures stand still. {problem}", name) for name, problem in problems.items()]
    lines += [
        Line(f"is not delivering, with {counted(channel.waiting, 'message')} waiting. {channel.error}", channel.name)
        for channel in channels
        if channel.error
    ]
    return Part("The monitor needs attention", lines, tone="open")


def _series_table(view: MonitorView, places: Ints, *, with_model: bool) -> Table:
    rows: list[list[str | Link]] = []
    columns = (column[places].tolist() for column in view.summary.by_series.values())
    for model, item, pairs, error, abs_error, volume in zip(*columns, strict=True):
        names = [view.link("series", int(item)), *[view.link("model", int(model))] * with_model]
        wape = percent(abs_error / volume if volume else None)
        rows.append([*names, figure(abs_error / pairs), figure(error / pairs, signed=True), wape])
    return Table(["Series", *["Model"] * with_model, "MAE", "Bias", "MAE of actuals"], rows, 1 + with_model)

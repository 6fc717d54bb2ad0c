"""The top of a digest or a message: which alerts are new, still open and closed."""

from collections.abc import Callable, Sequence

from monitor.notify.digest.document import Document, Line, Link, Part, Tone
from monitor.store.alerts import Alert, News
from monitor.text import shorten
from monitor.words import counted, joined, sentence

Remark = Callable[[Alert], str]  # on how an alert stands now: its message is of the day it was raised
MOST_ALERTS, BRIEFLY = 10, 3
ADVICE = {
    "low": "plan for more than the forecast, by about its latest bias, until the model is corrected.",
    "high": "plan for less than the forecast, by about its latest bias, until the model is corrected.",
    "big_misses": "check those actuals, and whether such an event can come again.",
    "coverage": "keep a wider margin than the range suggests.",
    "accuracy": "keep a wider margin, and have the model looked at.",
    "stale": "do not rely on these figures until the data flows again.",
    "limit": "do what you agreed when the limit was set.",
}
TROUBLE = {
    "big_misses": "big misses",
    "coverage": "range too narrow",
    "accuracy": "larger misses",
    "stale": "data stopped",
    "limit": "past a limit",
}


def worst_first(alerts: Sequence[Alert]) -> list[Alert]:
    """What was acknowledged comes last, stopped data first, and whole models before series."""
    return sorted(alerts, key=lambda a: (a.acknowledged, a.kind != "stale", a.series is not None, -a.size, a.id))


def brief(alert: Alert) -> str:
    if alert.kind == "stale":
        return "no new actuals" if alert.subject else f"{shorten(alert.model, 40)} has stopped"
    who = sentence(shorten(alert.model, 40), "" if alert.series is None else f"for {shorten(alert.series, 40)}")
    return f"{who} too {alert.direction}" if alert.kind == "bias" else f"{who}: {TROUBLE[alert.kind]}"


def of_week(
    alerts: Sequence[Alert], since: float, cautions: list[str], lately: Remark, *, name_monitors: bool, is_blank: bool
) -> Document:
    """`cautions` are reasons why no alert is not yet good news. It `is_blank` if no monitor has figures to show."""
    is_open = [alert for alert in alerts if alert.resolved is None]
    news = News(
        opened=[alert for alert in is_open if alert.opened_at > since and not alert.acknowledged],
        resolved=[alert for alert in alerts if alert.resolved and alert.closed_at > since],
    )
    new = {alert.id for alert in news.opened}
    standing = [alert for alert in is_open if alert.id not in new]
    document = of_news(news.without_replaced(is_open), standing, lately, name_monitors=name_monitors)
    if not is_open:
        calm = "no figures" if is_blank else "nothing new" if cautions else "no drift"
        document.headline = joined([calm, document.headline]) if document.headline else f"{calm} this week"
        document.headline += "; see the note" * bool(cautions)
        document.tone = "" if cautions else "good"
    document.verdict.append(Part("Note", [Line(text) for text in cautions]))
    return document


def of_news(news: News, standing: Sequence[Alert], lately: Remark = lambda _: "", *, name_monitors: bool) -> Document:
    groups: list[tuple[str, Tone, Sequence[Alert]]] = [
        ("new", "new", news.opened),
        ("still open", "open", standing),
        ("closed", "good", news.resolved),
        ("withdrawn", "good", news.withdrawn),
    ]
    groups = [(title, tone, worst_first(alerts)) for title, tone, alerts in groups if alerts]
    if not groups:
        return Document("", "", [])
    parts: list[Part] = []
    room = MOST_ALERTS
    counts: list[str] = []
    for title, tone, alerts in groups:
        lines = [
            _line(alert, title, lately, name_monitors) for alert in alerts[: room if title != "still open" else BRIEFLY]
        ]
        room = max(room - len(lines), BRIEFLY)
        if more := len(alerts) - len(lines):
            lines.append(Line("", Link(f"And {more:,} more.", "alerts", {})))
        if not parts and tone != "good" and not alerts[0].acknowledged:
            lines.append(
                Line(ADVICE[alerts[0].direction or "" if alerts[0].kind == "bias" else alerts[0].kind], "What to do:")
            )
        parts.append(Part(title.capitalize(), lines, tone=tone))
        count = len(alerts)
        first = counted(count, "new alert") if title == "new" else f"{counted(count, 'alert')} {title}"
        counts.append(f"{count:,} {title}" if counts else f"{first} ({brief(alerts[0])}{', …' * (count > 1)})")
    return Document(", ".join(counts), groups[0][1], parts)


def _line(alert: Alert, group: str, lately: Remark, name_monitor: bool) -> Line:
    text = alert.message
    if group == "still open":
        text = f"{text.partition('. ')[0].removesuffix('.')}."
    elif group != "new":
        ending = {"closed": f"from {alert.since} to {alert.resolved}", "withdrawn": "withdrawn after the data changed"}
        text = f"{brief(alert)}, {ending[group]}."
    raised = f", raised {alert.raised}" * (group == "still open")
    answer = f", acknowledged{f': {shorten(alert.note, 200)}' if alert.note else ''}" * alert.acknowledged
    return Line(sentence(text, lately(alert)), f"{alert.monitor}:" * name_monitor, f"Alert {alert.id}{raised}{answer}")

"""Puts a digest together from the stored state."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from monitor.errors import listing
from monitor.evaluation.metrics import SIGN
from monitor.evaluation.notes import ROUTINE, held, held_notes, mase_note
from monitor.notify.digest import sentences, verdict
from monitor.notify.digest.document import Document, Section
from monitor.notify.digest.section import MonitorView
from monitor.notify.digest.summary import Summary
from monitor.settings.alerts import KINDS
from monitor.settings.load import Settings
from monitor.store import alerts
from monitor.store.alerts import Alert
from monitor.store.faults import Faults
from monitor.store.state import StoredState, load_state
from monitor.words import counted

WEEK = timedelta(days=7)
MOST_MONITORS, MOST_CAUTIONS = 12, 10
Summarise = Callable[[StoredState], Summary | None]


def summary_of(state: StoredState, first: int | None = None, last: int | None = None) -> Summary | None:
    return Summary(state.scores, state.monitor, first, last) if state.scores.between(first, last) else None


def view_of(connection: Connection, state: StoredState, summary: Summary) -> MonitorView:
    notes = list(held_notes(state.scores)), mase_note(state.scores, summary.last)
    return MonitorView(state.name, summary, alerts.load(connection, [state.name]), list(state.left_out()), *notes)


def compose(
    settings: Settings,
    connection: Connection,
    names: Collection[str],
    now: datetime,
    *,
    since: float | None = None,
    kinds: Collection[str] = KINDS,
    failing: Collection[str] = (),
    summarise: Summarise = summary_of,
    section: Callable[[MonitorView], Section] = MonitorView.section,
    faults: Faults | None = None,
) -> Document:
    """Alerts are news if they opened or closed after `since`, by default in the last week.

    A monitor that is in `faults`, or gets there, has a caution in place of its section.
    """
    faults = Faults() if faults is None else faults
    since = (now - WEEK).timestamp() if since is None else since
    states: list[StoredState] = []
    everything: list[Alert] = []
    notes: dict[str, list[str]] = {}
    for name in names:
        with faults.guard(connection, name):
            everything += alerts.load_since(connection, [name], since)
            state = load_state(connection, name, settings.monitors[name])
            notes[name] = _cautions(settings, name, state, failing)
            states += [state] if state and name not in faults else []
    found = [alert for alert in everything if alert.kind in kinds]
    troubled = {alert.monitor for alert in found if alert.resolved is None}
    present = sorted(states, key=lambda state: state.name not in troubled)
    sections: list[Section] = []
    summaries: dict[str, Summary] = {}
    for state in present[:MOST_MONITORS]:
        with faults.guard(connection, state.name):
            if summary := summarise(state):
                sections.append(section(view_of(connection, state, summary)))
                summaries[state.name] = summary

    cautions = [faults[name] for name in names if name in faults]
    cautions += [text for name in names if name not in faults for text in notes[name]]
    if (more := len(cautions) - MOST_CAUTIONS) > 0:
        cautions[MOST_CAUTIONS:] = [f"And {more:,} more like these."]
    if others := sum(alert.resolved is None and alert.kind not in kinds for alert in everything):
        cautions.append(f"Not shown: {counted(others, 'open alert')} of kinds that this channel does not take.")

    def lately(alert: Alert) -> str:
        if alert.monitor in summaries:
            with faults.guard(connection, alert.monitor):
                return sentences.lately(summaries[alert.monitor], alert)
        return ""

    document = verdict.of_week(found, since, cautions, lately, name_monitors=len(names) > 1, is_blank=not sections)
    document.sections = sections
    document.footer = f"{SIGN} MAE is the mean size of the errors."
    if rest := [state.name for state in present[MOST_MONITORS:]]:
        document.footer = f"For {listing(rest, 20)}, see the page or `digest --monitor NAME`. {document.footer}"
    return document


def _cautions(settings: Settings, name: str, state: StoredState | None, failing: Collection[str]) -> list[str]:
    if state and not state.scores.blocks and state.progress.last_success and (waiting := held(state.scores)[ROUTINE]):
        return [f"{name} has no figures yet: it holds {counted(waiting, 'forecast')}, and waits for the actuals."]
    if state is None or not state.scores.blocks:
        return [f"{name} has no figures. `forecast-monitor check` says why."]
    cautions = []
    overdue = (datetime.now(UTC) - max(2 * settings.poll, timedelta(hours=36))).timestamp()
    if state.progress.last_success < overdue or name in failing:
        day = datetime.fromtimestamp(state.progress.last_success, UTC).date()
        cautions.append(f"{name} was last read on {day}, so its figures may be out of date.")
    if young := state.unjudged():
        cautions.append(f"{name} has too little history to judge {listing(young, 5)} yet.")
    return cautions

"""Puts a digest together from the stored state."""

from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from monitor.digest import sentences, verdict
from monitor.digest.document import Document
from monitor.digest.section import Account
from monitor.digest.summary import Summary
from monitor.drift.finding import KINDS
from monitor.errors import listing
from monitor.scoring.metrics import SIGN
from monitor.settings.load import Settings
from monitor.store import alerts
from monitor.store.alerts import Alert
from monitor.store.state import State
from monitor.words import counted

WEEK = timedelta(days=7)
MOST_MONITORS, MOST_CAUTIONS = 12, 10
Summarise = Callable[[State], Summary | None]


def summary_of(settings: Settings, state: State, first: int | None = None, last: int | None = None) -> Summary | None:
    ledger = state.ledger
    return Summary(ledger, settings.monitors[state.monitor], first, last) if ledger.between(first, last) else None


def account_of(connection: Connection, state: State, summary: Summary) -> Account:
    return Account(state.monitor, summary, alerts.load(connection, [state.monitor]), list(state.left_out()))


def compose(
    settings: Settings,
    connection: Connection,
    names: Collection[str],
    now: datetime,
    *,
    since: float | None = None,
    kinds: Collection[str] = KINDS,
    failing: Collection[str] = (),
    summarise: Summarise | None = None,
) -> tuple[Document, list[Account]]:
    """Alerts are news if they opened or closed after `since`, by default in the last week."""
    states = {name: State.load(connection, name) for name in names}
    since = (now - WEEK).timestamp() if since is None else since
    everything, cautions = alerts.load_since(connection, names, since), _cautions(settings, states, failing)
    found = [alert for alert in everything if alert.kind in kinds]
    if others := sum(alert.resolved is None and alert.kind not in kinds for alert in everything):
        cautions.append(f"Not shown: {counted(others, 'open alert')} of kinds that this channel does not take.")
    troubled = {alert.monitor for alert in found if alert.resolved is None}
    present = sorted(filter(None, states.values()), key=lambda state: state.monitor not in troubled)
    accounts = [
        account_of(connection, state, summary)
        for state in present[:MOST_MONITORS]
        if (summary := summarise(state) if summarise else summary_of(settings, state))
    ]
    by_name = {account.name: account for account in accounts}

    def lately(alert: Alert) -> str:
        return sentences.lately(by_name[alert.monitor].summary, alert) if alert.monitor in by_name else ""

    document = verdict.of_week(found, since, cautions, lately, name_monitors=len(names) > 1)
    document.sections = [account.section() for account in accounts]
    document.footer = f"{SIGN} MAE is the mean size of the errors."
    if rest := [state.monitor for state in present[MOST_MONITORS:]]:
        document.footer = f"For {listing(rest, 20)}, see the page or `digest --monitor NAME`. {document.footer}"
    return document, accounts


def _cautions(settings: Settings, states: Mapping[str, State | None], failing: Collection[str]) -> list[str]:
    cautions = []
    overdue = (datetime.now(UTC) - max(2 * settings.poll, timedelta(hours=36))).timestamp()
    for name, state in states.items():
        if state is None or not len(state.ledger.blocks):
            cautions.append(f"{name} has no figures. `forecast-monitor check` says why.")
            continue
        if state.progress.last_success < overdue or name in failing:
            day = datetime.fromtimestamp(state.progress.last_success, UTC).date()
            cautions.append(f"{name} was last read on {day}, so its figures may be out of date.")
        if young := state.unjudged():
            cautions.append(f"{name} has too little history to judge {listing(young, 5)} yet.")
    more = len(cautions) - MOST_CAUTIONS
    return cautions[:MOST_CAUTIONS] + [f"And {more:,} more like these."] * (more > 0)

"""Puts a digest together from the stored state."""

from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from monitor.digest import verdict
from monitor.digest.document import Document
from monitor.digest.section import Account
from monitor.digest.summary import Summary
from monitor.drift.finding import KINDS
from monitor.errors import listing
from monitor.scoring.metrics import SIGN
from monitor.settings.load import Settings
from monitor.store import alerts
from monitor.store.state import State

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
    summarise: Summarise | None = None,
) -> tuple[Document, list[Account]]:
    """Alerts are news if they opened or closed after `since`, by default in the last week."""
    states = {name: State.load(connection, name) for name in names}
    since = (now - WEEK).timestamp() if since is None else since
    found = [alert for alert in alerts.load_since(connection, names, since) if alert.kind in kinds]
    document = verdict.of_week(found, since, _cautions(settings, states), name_monitors=len(names) > 1)
    troubled = {alert.monitor for alert in found if alert.resolved is None}
    present = sorted(filter(None, states.values()), key=lambda state: state.monitor not in troubled)
    accounts = [
        account_of(connection, state, summary)
        for state in present[:MOST_MONITORS]
        if (summary := summarise(state) if summarise else summary_of(settings, state))
    ]
    document.sections = [account.section() for account in accounts]
    document.footer = f"{SIGN} MAE is the mean size of the errors."
    if rest := [state.monitor for state in present[MOST_MONITORS:]]:
        document.footer = f"For {listing(rest, 20)}, see the page or `digest --monitor NAME`. {document.footer}"
    return document, accounts


def _cautions(settings: Settings, states: Mapping[str, State | None]) -> list[str]:
    cautions = []
    overdue = (datetime.now(UTC) - max(2 * settings.poll, timedelta(hours=36))).timestamp()
    for name, state in states.items():
        if state is None or not len(state.ledger.blocks):
            cautions.append(f"{name} has no figures. `forecast-monitor check` says why.")
            continue
        if state.progress.last_success < overdue:
            day = datetime.fromtimestamp(state.progress.last_success, UTC).date()
            cautions.append(f"{name} was last read on {day}, so its figures may be out of date.")
        if young := state.unjudged():
            cautions.append(f"{name} has too little history to judge {listing(young, 5)} yet.")
    more = len(cautions) - MOST_CAUTIONS
    return cautions[:MOST_CAUTIONS] + [f"And {more:,} more like these."] * (more > 0)

"""The stored alerts. They follow the detectors' findings, and keep their ids when history is replayed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from monitor.errors import ConfigError
from monitor.store.schema import alerts

MOVED_ONSET = timedelta(days=35)


@dataclass(frozen=True)
class Alert:
    """Dates are ISO text."""

    monitor: str
    model: str
    series: str | None
    kind: str
    direction: str | None
    since: str
    raised: str
    resolved: str | None
    message: str
    size: float
    subject: str = ""
    acknowledged: bool = False
    note: str | None = None
    # When people could first know of these, in seconds. In a history that is read at once, the ends of their periods.
    opened_at: float = 0
    closed_at: float = 0
    id: int = 0

    @property
    def topic(self) -> tuple[str | None, ...]:
        return self.model, self.series, self.kind, self.direction, self.subject

    def public(self) -> dict[str, object]:
        """The fields that `alerts` and webhooks give."""
        private = ("id", "size", "opened_at", "closed_at")
        return {"id": self.id} | {name: value for name, value in vars(self).items() if name not in private}

    def overlaps(self, other: "Alert") -> bool:
        """A drift that began long after this alert was raised is another, even if both are open."""
        began_in_time = date.fromisoformat(other.since) <= date.fromisoformat(self.raised) + MOVED_ONSET
        return began_in_time and self.since <= (other.resolved or "9") and other.since <= (self.resolved or "9")


@dataclass
class News:
    """How the set of open alerts changed."""

    opened: list[Alert] = field(default_factory=list)
    resolved: list[Alert] = field(default_factory=list)
    withdrawn: list[Alert] = field(default_factory=list)  # the data that raised them was corrected

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def of_kinds(self, kinds: Collection[str]) -> "News":
        return News(*([alert for alert in own if alert.kind in kinds] for own in vars(self).values()))

    def without_replaced(self, is_open: Iterable[Alert]) -> "News":
        """An alert that a worse one replaced is no good news."""
        topics = {alert.topic for alert in is_open}
        return replace(self, resolved=[alert for alert in self.resolved if alert.topic not in topics])


def load(connection: Connection, monitors: Iterable[str], *conditions: ColumnElement[bool]) -> list[Alert]:
    query = select(alerts).where(alerts.c.monitor.in_(list(monitors)), *conditions)
    return [Alert(**row) for row in connection.execute(query.order_by(alerts.c.raised, alerts.c.id)).mappings()]


def load_open(connection: Connection, monitors: Iterable[str]) -> list[Alert]:
    return load(connection, monitors, alerts.c.resolved.is_(None))


def load_since(connection: Connection, monitors: Iterable[str], seconds: float) -> list[Alert]:
    """Those that are open, or closed after this time."""
    return load(connection, monitors, alerts.c.resolved.is_(None) | (alerts.c.closed_at > seconds))


def load_replayed(connection: Connection, monitor: str) -> list[Alert]:
    return load(connection, [monitor], alerts.c.kind != "stale")


def reconcile(connection: Connection, stored: list[Alert], found: list[Alert], news: News, now: float | None) -> None:
    """Makes the `stored` alerts equal those now `found`. `now` is None for a first load."""
    unmatched: dict[tuple[str | None, ...], list[Alert]] = defaultdict(list)
    for alert in stored:
        unmatched[alert.topic].append(alert)
    twins: dict[int, Alert] = {}
    # An open alert that a replay still finds open is the same alert, even if its dates moved.
    for same in (
        lambda old, new: old.raised == new.raised,
        lambda old, new: old.resolved is None and new.resolved is None and old.overlaps(new),
        Alert.overlaps,
    ):
        for position, new in enumerate(found):
            candidates = unmatched[new.topic] if position not in twins else []
            if old := next((old for old in candidates if same(old, new)), None):
                candidates.remove(old)
                twins[position] = old

    for old in (old for candidates in unmatched.values() for old in candidates):
        connection.execute(delete(alerts).where(alerts.c.id == old.id))
        if old.resolved is None:
            news.withdrawn.append(old)
    for position, new in enumerate(found):
        old = twins.get(position)
        was_open = old is not None and old.resolved is None
        if old:
            new = replace(new, opened_at=old.opened_at, closed_at=old.closed_at)
        if now is not None and was_open != (new.resolved is None):
            new = replace(new, closed_at=now) if was_open else replace(new, opened_at=now)
        values = {name: value for name, value in vars(new).items() if name not in ("id", "note", "acknowledged")}
        if old is None:
            row = connection.execute(insert(alerts).returning(alerts.c.id), values | {"acknowledged": False})
            new = replace(new, id=row.scalar_one())
        elif (new := replace(old, **values)) != old:
            connection.execute(update(alerts).where(alerts.c.id == old.id), values)
        if was_open != (new.resolved is None):
            (news.resolved if was_open else news.opened).append(new)


def follow_stale(
    connection: Connection, monitor: str, present: list[Alert], today: str, news: News, now: float
) -> None:
    """Stale alerts cannot be replayed, so one stays, with the date on which it was raised, until its cause is gone."""
    stored = load(connection, [monitor], alerts.c.kind == "stale", alerts.c.resolved.is_(None))
    new = {alert.subject or alert.model: alert for alert in present}
    kept = [
        replace(old, since=min(same.since, old.raised), message=same.message)
        if (same := new.pop(old.subject or old.model, None))
        else replace(old, resolved=today)
        for old in stored
    ]
    reconcile(connection, stored, [*kept, *new.values()], news, now)


def acknowledge(connection: Connection, alert_id: int, note: str | None) -> None:
    change = update(alerts).where(alerts.c.id == alert_id).values(acknowledged=True, note=note or alerts.c.note)
    if not 0 < alert_id < 2**31 or not connection.execute(change).rowcount:
        raise ConfigError(f"There is no alert {alert_id}. `forecast-monitor alerts` lists them with their ids.")

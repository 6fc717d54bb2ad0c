"""One pass over one monitor: read what changed, replay the detectors, and commit it all at once."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

from monitor.drift.finding import Finding
from monitor.drift.kinds.stale import named_after, stale_actuals, stale_models
from monitor.drift.replay import advance
from monitor.errors import MonitorError
from monitor.periods import Calendar
from monitor.service.diagnosis import no_pairs, unknown_names
from monitor.service.refresh import OnProgress, Refresh
from monitor.settings.load import Settings
from monitor.settings.monitor import Monitor
from monitor.source.connect import open_tables
from monitor.store import alerts, outbox
from monitor.store.alerts import Alert, News
from monitor.store.blobs import Draft
from monitor.store.database import Store
from monitor.store.state import Progress, State
from monitor.urls import describe, parse_url
from monitor.words import counted

log = logging.getLogger(__name__)

# Settings that leave the sums as they are. Any other change reads the source again.
AFTER_SCORING = {"unit", "windows", "cost", "alerts", "exclude", "holidays", "rank_by", "query_timeout"}


@dataclass
class Checkpoints:
    draft: Draft
    blocks: list[int]

    def keys(self) -> list[int]:
        return sorted(self.blocks)

    def get(self, block: int) -> bytes:
        return dict(self.draft.read("checkpoint", [block]))[block]

    def put(self, block: int, data: bytes) -> None:
        self.draft.put("checkpoint", block, data)
        self.blocks[:] = {*self.blocks, block}

    def delete(self, block: int) -> None:
        self.draft.put("checkpoint", block, None)
        self.blocks[:] = set(self.blocks) - {block}


def tick(
    settings: Settings,
    name: str,
    store: Store,
    now: datetime,
    *,
    full: bool = False,
    on_progress: OnProgress = lambda *_: None,
) -> None:
    started, monitor = time.monotonic(), settings.monitors[name]
    state, draft = next_state(store, name, monitor, full=full)
    progress, through_before, is_first = state.progress, state.progress.through, not state.progress.last_success
    try:
        refresh = Refresh(monitor, state, draft, now, settings.audit_every, on_progress)
        with open_tables(monitor) as (forecasts, actuals):
            refresh.run(forecasts, actuals)
            stale = list(stale_actuals(monitor, state.marks["actuals"], now, actuals.first_stamps))
        if not len(state.ledger.blocks):
            if is_first:
                raise no_pairs(refresh)
            log.warning("%s: %s", name, no_pairs(refresh))
        found = _watch(monitor, state, draft, refresh.rescored, through_before)
        for warning in unknown_names(refresh) if found is not None else ():
            log.warning("%s: %s", name, warning)
        stale = [named_after(finding, list(progress.status)) for finding in stale]
        stale += stale_models(monitor, progress.status, progress.complete, now)
        news, calendar, seconds, is_new = News(), monitor.calendar, now.timestamp(), state.version == 1
        progress.last_success, progress.tick_seconds = time.time(), time.monotonic() - started
        with draft.commit() as connection:
            state.save(connection)
            if found is not None:
                alerts.reconcile(
                    connection, alerts.load_replayed(connection, name), found, news, None if is_new else seconds
                )
            today = calendar.first_day(calendar.block_at(now)).isoformat()
            alerts.follow_stale(
                connection, name, [_alert(name, calendar, finding) for finding in stale], today, news, seconds
            )
            if news and settings.notify:
                is_open = alerts.load_open(connection, [name])
                kinds = (alert.kind for alert in is_open)
                outbox.queue_news(connection, settings.channels, name, news.without_replaced(is_open), kinds)
    except BaseException:
        with suppress(MonitorError):
            draft.discard_uncommitted()
        raise
    _log(name, refresh, news, time.monotonic() - started)


def next_state(store: Store, name: str, monitor: Monitor, *, full: bool) -> tuple[State, Draft]:
    with store.reading() as connection:
        stored = State.load(connection, name)
    urls = [describe(parse_url(url)) for url in (monitor.url, monitor.actuals.url) if url]
    scoring = _digest(monitor.model_dump_json(exclude=AFTER_SCORING), *urls)
    if stored and stored.progress.scoring == scoring and not full:
        progress = stored.progress
    else:
        if stored and not full:
            log.info("%s: its settings changed, so all history is read again", name)
        progress = Progress(scoring=scoring, calendar=monitor.calendar, levels=monitor.levels)
    version = stored.version + 1 if stored else 1
    draft = Draft(store, name, version, from_scratch=not progress.last_success)
    return State(name, version, progress, draft), draft


def _watch(
    monitor: Monitor, state: State, draft: Draft, rescored: set[int], through_before: int | None
) -> list[Alert] | None:
    """All of the detectors' alerts, or None if nothing that they depend on has changed."""
    progress, calendar = state.progress, monitor.calendar
    checkpoints = Checkpoints(draft, progress.checkpoints)
    watching = _digest(monitor.model_dump_json(include=AFTER_SCORING))
    if watching != progress.watching:
        for block in checkpoints.keys():  # noqa: SIM118
            checkpoints.delete(block)
    elif not rescored and through_before == progress.through:
        return None
    progress.watching, progress.scored_version = watching, state.version
    complete = progress.complete
    replay = advance(monitor, state.ledger, checkpoints, min([*rescored, complete + 1]), complete)
    progress.status = replay.status
    return [_alert(state.monitor, calendar, finding) for finding in replay.findings]


def _alert(name: str, calendar: Calendar, finding: Finding) -> Alert:
    fields = dict(vars(finding))
    for key, block in (("opened_at", finding.raised), ("closed_at", finding.resolved)):
        fields[key] = 0 if block is None else calendar.start(block + 1).timestamp()
    for key in ("since", "raised", "resolved"):
        fields[key] = None if fields[key] is None else calendar.first_day(fields[key]).isoformat()
    return Alert(monitor=name, **fields)


def _digest(*parts: str) -> str:
    return sha256("\n".join(parts).encode()).hexdigest()


def _log(name: str, refresh: Refresh, news: News, seconds: float) -> None:
    state, calendar = refresh.state, refresh.monitor.calendar
    blocks, count = state.ledger.blocks, len(refresh.rescored)
    scored = f"scored {counted(count, calendar.block_name)}" if count else "nothing new"
    newest = f" up to {calendar.last_day(int(blocks[-1]))}" if len(blocks) else ""
    pairs = state.total("forecasts", "pairs")
    log.info(f"%s: read {refresh.rows_read:,} rows, {scored}; {pairs:,} pairs{newest} ({seconds:.2f} s)", name)
    for verb, changed in vars(news).items():
        for alert in changed[:10]:
            log.info("%s: alert %d %s: %s", name, alert.id, verb, alert.message)
        if len(changed) > 10:
            log.info("%s: %d more alerts %s", name, len(changed) - 10, verb)

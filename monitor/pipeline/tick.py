"""One pass over one monitor: read what changed, replay the detectors, and commit it all at once."""

import logging
import time
from contextlib import suppress
from datetime import datetime
from hashlib import sha256

from monitor.alerting.detectors.stale import stale_actuals
from monitor.errors import MonitorError
from monitor.pipeline.diagnosis import no_pairs, unknown_names
from monitor.pipeline.reader import OnProgress, Reader
from monitor.pipeline.refresh import Refresh
from monitor.pipeline.watch import Watch
from monitor.settings.load import Settings
from monitor.settings.monitor import Monitor
from monitor.source.connect import open_tables
from monitor.source.quantiles import LevelsChanged
from monitor.store.alerts import News
from monitor.store.blobs import Draft
from monitor.store.database import Store
from monitor.store.state import MonitorState, Progress
from monitor.urls import describe, parse_url
from monitor.words import counted

log = logging.getLogger(__name__)

# Settings that leave the sums as they are. Any other change reads the source again.
AFTER_SCORING = {"unit", "windows", "cost", "alerts", "exclude", "holidays", "rank_by", "query_timeout"}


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
    progress, is_first = state.progress, not state.progress.last_success
    try:
        watch = Watch(settings, state, draft, _digest(monitor.model_dump_json(include=AFTER_SCORING)))
        reader = Reader(state, draft, now, on_progress, settings.scheduler)
        refresh = Refresh(monitor, reader, settings.audit_every, watch.follow)
        if refresh.is_needless() and not monitor.actuals.changed:
            stale = list(stale_actuals(monitor, state.marks["actuals"], now, lambda _: {}))
        else:
            with open_tables(monitor) as (forecasts, actuals):
                refresh.run(forecasts, actuals)
                stale = list(stale_actuals(monitor, state.marks["actuals"], now, actuals.first_stamps))
        if not len(state.ledger.blocks):
            if is_first:
                raise no_pairs(refresh)
            log.warning("%s: %s", name, no_pairs(refresh))
        watch.finish(refresh.rescored)
        for warning in unknown_names(refresh) if watch.found is not None else ():
            log.warning("%s: %s", name, warning)
        progress.last_success, progress.tick_seconds = time.time(), time.monotonic() - started
        with draft.commit() as connection:
            state.save(connection)
            news = watch.store(connection, stale, now)
    except BaseException as error:
        with suppress(MonitorError):
            draft.discard_uncommitted()
        if isinstance(error, LevelsChanged) and not full:
            log.info("%s: the quantile levels changed, so all history is read again", name)
            return tick(settings, name, store, now, full=True, on_progress=on_progress)
        raise
    return _log(name, refresh, news, time.monotonic() - started)


def next_state(store: Store, name: str, monitor: Monitor, *, full: bool) -> tuple[MonitorState, Draft]:
    with store.reading() as connection:
        stored = MonitorState.load(connection, name)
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
    return MonitorState(name, version, progress, draft), draft


def _digest(*parts: str) -> str:
    return sha256("\n".join(parts).encode()).hexdigest()


def _log(name: str, refresh: Refresh, news: News, seconds: float) -> None:
    state, calendar = refresh.state, refresh.monitor.calendar
    blocks, count = state.ledger.blocks, len(refresh.rescored)
    scored = f"scored {counted(count, calendar.block_name)}" if count else "nothing new"
    newest = f" up to {calendar.last_day(int(blocks[-1]))}" if len(blocks) else ""
    pairs = state.total("forecasts", "pairs")
    log.info(f"%s: read {refresh.reader.rows_read:,} rows, {scored}; {pairs:,} pairs{newest} ({seconds:.2f} s)", name)
    for verb, changed in vars(news).items():
        for alert in changed[:10]:
            log.info("%s: alert %d %s: %s", name, alert.id, verb, alert.message)
        if len(changed) > 10:
            log.info("%s: %d more alerts %s", name, len(changed) - 10, verb)

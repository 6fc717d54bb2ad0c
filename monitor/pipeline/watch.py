"""The detectors' part of a tick, up to the alerts and messages that it stores."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from sqlalchemy import Connection

from monitor.alerting.detectors.stale import named_after, stale_models
from monitor.alerting.finding import Finding
from monitor.alerting.replay import Replayer
from monitor.settings.load import Settings
from monitor.store import alerts, outbox
from monitor.store.alerts import Alert, News
from monitor.store.blobs import Draft
from monitor.store.state import MonitorState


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


class Watch:
    def __init__(self, settings: Settings, state: MonitorState, draft: Draft, watching: str) -> None:
        """`watching` is a digest of the settings that alerts and gauges depend on."""
        self.settings, self.state, self.monitor = settings, state, settings.monitors[state.monitor]
        progress = state.progress
        self._checkpoints = Checkpoints(draft, progress.checkpoints)
        self._basis = progress.watching, progress.through
        if watching != progress.watching:
            for block in list(progress.checkpoints):
                self._checkpoints.delete(block)
        progress.watching = watching
        self.found: list[Finding] | None = None  # None while nothing that they depend on has changed

    @cached_property
    def _replayer(self) -> Replayer:
        return Replayer(self.monitor, self._checkpoints, self.state.progress.complete)

    def follow(self, rescored: set[int], last: int) -> None:
        if min(rescored) <= last:
            self._replayer.follow(self.state.ledger, min(rescored), last)

    def finish(self, rescored: set[int]) -> None:
        progress = self.state.progress
        if rescored or self._basis != (progress.watching, progress.through):
            replay = self._replayer.finish(self.state.ledger, min([*rescored, progress.complete + 1]))
            self.found, progress.status, progress.scored_version = replay.findings, replay.status, self.state.version

    def store(self, connection: Connection, stale_actuals: list[Finding], now: datetime) -> News:
        name, progress, calendar, news = self.state.monitor, self.state.progress, self.monitor.calendar, News()
        if self.found is not None:
            stored, found = alerts.load_replayed(connection, name), list(map(self._alert, self.found))
            alerts.reconcile(connection, stored, found, news, now.timestamp() if self.state.version > 1 else None)
        stale = [named_after(finding, list(progress.status)) for finding in stale_actuals]
        stale += stale_models(self.monitor, progress.status, progress.complete, now)
        today = calendar.first_day(calendar.block_at(now)).isoformat()
        alerts.follow_stale(connection, name, list(map(self._alert, stale)), today, news, now.timestamp())
        if news and self.settings.notify:
            is_open = alerts.load_open(connection, [name])
            kinds = (alert.kind for alert in is_open)
            outbox.queue_news(connection, self.settings.channels, name, news.without_replaced(is_open), kinds)
        return news

    def _alert(self, finding: Finding) -> Alert:
        fields, calendar = dict(vars(finding)), self.monitor.calendar
        for key, block in (("opened_at", finding.raised), ("closed_at", finding.resolved)):
            fields[key] = 0 if block is None else calendar.start(block + 1).timestamp()
        for key in ("since", "raised", "resolved"):
            fields[key] = None if fields[key] is None else calendar.first_day(fields[key]).isoformat()
        return Alert(monitor=self.state.monitor, **fields)

"""What a scrape sees. Each tick replaces its monitor's part whole, so a scrape never waits for a database."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from threading import Lock

from monitor.errors import MonitorError
from monitor.settings.load import Settings
from monitor.store import alerts, outbox
from monitor.store.database import Store
from monitor.store.state import State
from monitor.views import gauges
from monitor.views.gauges import Sample


@dataclass
class Panel:
    """One monitor's rendered gauges."""

    scores: dict[str, bytes] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    alerts_and_source: dict[str, bytes] = field(default_factory=dict)
    last_tick: dict[str, bytes] = field(default_factory=dict)
    scored_version: int = 0  # the last version of the state in which the sums may have changed


class Board:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store
        self.panels = {name: Panel() for name in settings.monitors}
        self.problems: dict[str, str] = {}  # of the monitors whose last tick failed
        self._channels: dict[str, bytes] = {}
        self._lock = Lock()
        self.set_standby(False)

    @property
    def is_ready(self) -> bool:
        return not self.standby and any(panel.alerts_and_source for panel in self.panels.values())

    def set_standby(self, standby: bool) -> None:
        self.standby = standby
        if standby:
            self.panels, self._channels = {name: Panel() for name in self.panels}, {}
        self._publish()

    def load(self, name: str) -> None:
        """Takes the monitor's figures from the state."""
        with self.store.reading() as connection:
            if (state := State.load(connection, name)) is None:
                return
            panel = replace(self.panels[name], scored_version=state.progress.scored_version)
            if panel.scored_version != self.panels[name].scored_version:
                samples = list(gauges.score_samples(state.ledger, self.settings.monitors[name]))
                panel.scores = gauges.render(samples, monitor=name)
                panel.models = sorted({sample.labels["model"] for sample in samples})
            samples = [*gauges.alert_samples(state, panel.models, alerts.load_open(connection, [name]))]
            panel.alerts_and_source = gauges.render([*samples, *gauges.source_samples(state)], monitor=name)
        panel.last_tick = panel.last_tick or _last_tick(name, state.progress.tick_seconds, None)
        self.panels[name] = panel
        self._publish()

    def load_channels(self) -> None:
        with suppress(MonitorError), self._lock, self.store.reading() as connection:
            self._channels = gauges.render(gauges.channel_samples(outbox.channels(connection, self.settings.channels)))
        self._publish()

    def record_tick(self, name: str, seconds: float, problem: str | None) -> None:
        self.panels[name] = replace(self.panels[name], last_tick=_last_tick(name, seconds, problem))
        if problem:
            self.problems[name] = problem
        else:
            self.problems.pop(name, None)
        self._publish()

    def _publish(self) -> None:
        own = [
            Sample("forecast_monitor_standby", {}, self.standby),
            Sample("forecast_monitor_poll_interval_seconds", {}, self.settings.poll.total_seconds()),
        ]
        with self._lock:
            parts = [part for p in self.panels.values() for part in (p.scores, p.alerts_and_source, p.last_tick)]
            self.metrics = gauges.exposition([*parts, self._channels, gauges.render(own)])


def _last_tick(name: str, seconds: float, problem: str | None) -> dict[str, bytes]:
    samples = [
        Sample("forecast_monitor_tick_duration_seconds", {}, seconds),
        Sample("forecast_monitor_last_tick_success", {}, problem is None),
    ]
    return gauges.render(samples, monitor=name)

"""Steps the detectors through the history, from the newest checkpoint that is still true."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from monitor.drift.finding import Finding, Status
from monitor.drift.panel import Panel
from monitor.scoring.ledger import Ledger
from monitor.settings.monitor import Monitor

# Blocks between the newest checkpoints. Repeating a few steps costs less than writing every stream's state.
SPACING = 4


class Checkpoints(Protocol):
    """Under each key, the detectors' state after all blocks up to it. `put` is only given keys that are free."""

    def keys(self) -> list[int]: ...
    def get(self, block: int) -> bytes: ...
    def put(self, block: int, data: bytes) -> None: ...
    def delete(self, block: int) -> None: ...


@dataclass(frozen=True)
class Replay:
    findings: list[Finding]  # of the whole history, open and resolved
    status: dict[str, Status]  # by model


class Replayer:
    """Brings the alerts up to block `through`. It can follow a load in stages, oldest block first."""

    def __init__(self, monitor: Monitor, checkpoints: Checkpoints, through: int) -> None:
        self.monitor, self.checkpoints, self.through = monitor, checkpoints, through
        self._marks = _marks(through, monitor.window_blocks[-1])
        self._panel: Panel | None = None
        self._done: int | None = None

    def follow(self, ledger: Ledger, changed_from: int, last: int) -> Panel:
        """No block before `changed_from` has changed since the checkpoints were made, and none up to `last` will."""
        panel, last = Panel(self.monitor, ledger), min(last, self.through)
        if self._panel:
            panel.take_over(self._panel)
        else:
            self._resume(panel, changed_from)
        self._panel = panel
        for stop in sorted({*self._marks, last}):
            if stop <= last and (self._done is None or stop > self._done):
                for _ in panel.run(None if self._done is None else self._done + 1, stop):
                    pass
                if stop in self._marks:
                    self.checkpoints.put(stop, panel.save())
                self._done = stop
        return panel

    def finish(self, ledger: Ledger, changed_from: int) -> Replay:
        scene = self.follow(ledger, changed_from, self.through).scene
        return Replay(scene.log.findings(), scene.status)

    def _resume(self, panel: Panel, changed_from: int) -> None:
        stored = sorted(self.checkpoints.keys())
        unchanged = [key for key in stored if key < changed_from and key <= self.through]
        self._done = done = next((key for key in reversed(unchanged) if panel.restore(self.checkpoints.get(key))), None)
        for key in stored:
            if done is None or key > done or key not in self._marks:
                self.checkpoints.delete(key)


def history(monitor: Monitor, ledger: Ledger, through: int) -> Iterator[tuple[int, dict[str, Status]]]:
    """Each block with pairs, oldest first, and every model's status as it then stood."""
    panel = Panel(monitor, ledger)
    for block in panel.run(None, through):
        yield block, dict(panel.scene.status)


def _marks(through: int, longest: int) -> set[int]:
    """Where checkpoints belong. They lie on a grid, so that a new one ages into an old one without being rewritten."""
    span = -(-longest // SPACING) * SPACING
    middle = (through - 1) // span * span
    return {middle - span, middle, through // SPACING * SPACING}

"""Steps the detectors through the history, from the newest checkpoint that is still true."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from monitor.alerting.finding import Finding, Status
from monitor.alerting.suite import Suite
from monitor.evaluation.ledger import Ledger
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
        self._suite: Suite | None = None
        self._done: int | None = None

    def follow(self, ledger: Ledger, changed_from: int, last: int) -> Suite:
        """No block before `changed_from` has changed since the checkpoints were made, and none up to `last` will."""
        suite, last = Suite(self.monitor, ledger), min(last, self.through)
        if self._suite:
            suite.take_over(self._suite)
        else:
            self._resume(suite, changed_from)
        self._suite = suite
        for stop in sorted({*self._marks, last}):
            if stop <= last and (self._done is None or stop > self._done):
                for _ in suite.run(None if self._done is None else self._done + 1, stop):
                    pass
                if stop in self._marks:
                    self.checkpoints.put(stop, suite.save())
                self._done = stop
        return suite

    def finish(self, ledger: Ledger, changed_from: int) -> Replay:
        context = self.follow(ledger, changed_from, self.through).context
        return Replay(context.log.findings(), context.status)

    def _resume(self, suite: Suite, changed_from: int) -> None:
        stored = sorted(self.checkpoints.keys())
        unchanged = [key for key in stored if key < changed_from and key <= self.through]
        self._done = done = next((key for key in reversed(unchanged) if suite.restore(self.checkpoints.get(key))), None)
        for key in stored:
            if done is None or key > done or key not in self._marks:
                self.checkpoints.delete(key)


def history(monitor: Monitor, ledger: Ledger, through: int) -> Iterator[tuple[int, dict[str, Status]]]:
    """Each block with pairs, oldest first, and every model's status as it then stood."""
    suite = Suite(monitor, ledger)
    for block in suite.run(None, through):
        yield block, dict(suite.context.status)


def _marks(through: int, longest: int) -> set[int]:
    """Where checkpoints belong. They lie on a grid, so that a new one ages into an old one without being rewritten."""
    span = -(-longest // SPACING) * SPACING
    middle = (through - 1) // span * span
    return {middle - span, middle, through // SPACING * SPACING}

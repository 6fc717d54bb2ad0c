"""Steps the detectors through the history, from the newest checkpoint that is still true."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from monitor.drift.finding import Finding, Status
from monitor.drift.panel import Panel
from monitor.scoring.ledger import Ledger
from monitor.settings.monitor import Monitor

__all__ = ["Checkpoints", "Replay", "Status", "advance", "history"]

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


def advance(monitor: Monitor, ledger: Ledger, checkpoints: Checkpoints, changed_from: int, through: int) -> Replay:
    """The alerts up to block `through`, given that no block before `changed_from` has changed since the last call."""
    panel, stored = Panel(monitor, ledger), sorted(checkpoints.keys())
    unchanged = [key for key in stored if key < changed_from and key <= through]
    done = next((key for key in reversed(unchanged) if panel.restore(checkpoints.get(key))), None)
    marks = _marks(through, monitor.window_blocks[-1])
    for key in stored:
        if done is None or key > done or key not in marks:
            checkpoints.delete(key)
    for stop in sorted({*marks, through}):
        if done is None or stop > done:
            for _ in panel.run(None if done is None else done + 1, stop):
                pass
            if stop in marks:
                checkpoints.put(stop, panel.save())
            done = stop
    return Replay(panel.scene.log.findings(), panel.scene.status)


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

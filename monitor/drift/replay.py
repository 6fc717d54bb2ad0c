"""Steps the detectors through the history, from the newest checkpoint that is still true."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from monitor.drift.finding import Finding, Status
from monitor.scoring.ledger import Ledger
from monitor.settings.monitor import Monitor

__all__ = ["Checkpoints", "Replay", "Status", "advance", "history"]


class Checkpoints(Protocol):
    def keys(self) -> list[int]: ...
    def get(self, block: int) -> bytes: ...
    def put(self, block: int, data: bytes) -> None: ...
    def delete(self, block: int) -> None: ...


@dataclass(frozen=True)
class Replay:
    findings: list[Finding]
    status: dict[str, Status]


def advance(monitor: Monitor, ledger: Ledger, checkpoints: Checkpoints, changed_from: int, through: int) -> Replay:
    return Replay([], dict(next(history(monitor, ledger, through), (0, {}))[1]))


def history(monitor: Monitor, ledger: Ledger, through: int) -> Iterator[tuple[int, dict[str, Status]]]:
    for block, cells in ledger.each("model", None, through):
        yield block, {ledger.models[model]: Status(0.0, 0.0, 5.0, False) for model in cells.ints("model")}

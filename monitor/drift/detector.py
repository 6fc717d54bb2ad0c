"""What every detector is given, and what it offers."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from monitor.drift.finding import Log, Status
from monitor.drift.memory import Memory
from monitor.drift.streams import Observation
from monitor.scoring.ledger import Ledger
from monitor.settings.monitor import Monitor


@dataclass
class Scene:
    monitor: Monitor
    ledger: Ledger
    log: Log = field(default_factory=Log)
    status: dict[str, Status] = field(default_factory=dict)  # by model, as of its latest block


class Detector(Protocol):
    @property
    def memory(self) -> Memory[Any]:
        """All that a checkpoint must carry. Anything else that it keeps, it can read again from the ledger."""

    def step(self, seen: Observation) -> None:
        """Takes in the next block, and opens and resolves findings in the scene's log."""

"""What is stored about one monitor, besides its sums."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import Connection, delete, insert, select

from monitor.alerting.finding import Status
from monitor.evaluation import codec
from monitor.evaluation.ledger import Ledger, Shelf
from monitor.periods import Calendar
from monitor.source.quantiles import Quantiles
from monitor.source.rows import REASONS, Mark
from monitor.store.blobs import Committed, Writable
from monitor.store.schema import monitors

SIDES = ("forecasts", "actuals")
# The kinds of the blobs with names. Under "series", where 0.1.0 put them, they met the sums of 1970-01-01.
NAMES = {"models": "models", "series": "series_names"}


class Reading(BaseModel):
    """How far one side has been read."""

    cursor: tuple[str, str] | None = None  # the greatest `changed`: its type and its text
    ties: dict[int, int] = Field(default_factory=dict)  # by block, a digest of the rows stamped at the cursor
    audit_next: int | None = None
    audited_at: float = 0
    odd_times: bool = False  # some times are spelt so that no range finds them
    no_time: int = 0
    signature: str | None = None  # of a file


class Progress(BaseModel):
    # The settings that the sums and the alerts were made with, as digests, and those needed to read the sums.
    scoring: str
    watching: str = ""
    calendar: Calendar
    levels: tuple[float, ...]
    quantiles: Quantiles | None = None

    forecasts: Reading = Field(default_factory=Reading)
    actuals: Reading = Field(default_factory=Reading)
    through: int | None = None  # the newest period that may be scored
    scored_version: int = 0  # the last version in which the sums, or how they are shown, changed
    checkpoints: list[int] = Field(default_factory=list)
    status: dict[str, Status] = Field(default_factory=dict)  # by model
    last_success: float = 0
    tick_seconds: float = 0

    @property
    def complete(self) -> int:
        """The newest block whose periods may all be scored."""
        return self.calendar.block_of_period((self.through or 0) + 1) - 1


@dataclass
class MonitorState:
    monitor: str
    version: int
    progress: Progress
    shelf: Shelf

    @classmethod
    def load(cls, connection: Connection, monitor: str) -> Self | None:
        """Readable for as long as the connection's transaction lasts."""
        row = connection.execute(select(monitors).where(monitors.c.monitor == monitor)).first()
        if row is None:
            return None
        progress = Progress.model_validate_json(row.progress)
        return cls(monitor, row.version, progress, Committed(connection, monitor, row.version))

    def save(self, connection: Connection) -> None:
        connection.execute(delete(monitors).where(monitors.c.monitor == self.monitor))
        row = {"monitor": self.monitor, "version": self.version, "progress": self.progress.model_dump_json()}
        connection.execute(insert(monitors), row)

    @cached_property
    def marks(self) -> dict[str, dict[int, Mark]]:
        """By side and block."""
        marks: dict[str, dict[int, Mark]] = {side: {} for side in SIDES}
        for side, data in self.shelf.read("marks", range(len(SIDES))):
            marks[SIDES[side]] = {row[0]: Mark(*row[1:]) for row in codec.unpack(data).view(np.int64).tolist()}
        return marks

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The "models" and the "series", by number."""
        return {what: json.loads(self._blob(kind) or self._blob(what) or b"[]") for what, kind in NAMES.items()}

    def _blob(self, kind: str) -> bytes | None:
        return dict(self.shelf.read(kind, [0])).get(0)

    def put_marks(self, draft: Writable, side: str) -> None:
        rows = np.array([(block, *mark) for block, mark in self.marks[side].items()], dtype=np.int64)
        draft.put("marks", SIDES.index(side), codec.pack(rows.reshape(-1, 1 + len(Mark._fields)).view(np.float64)))

    def put_names(self, draft: Writable, what: str, names: list[str]) -> None:
        # Names from the old key must move before sums can overwrite them.
        if names != self.names[what] or not self._blob(NAMES[what]):
            self.names[what] = list(names)
            draft.put(NAMES[what], 0, json.dumps(names).encode())

    @property
    def ledger(self) -> Ledger:
        blocks = sorted(block for block, mark in self.marks["forecasts"].items() if mark.pairs)
        progress, names = self.progress, self.names
        return Ledger(self.shelf, progress.calendar, progress.levels, blocks, names["models"], names["series"])

    def unjudged(self) -> list[str]:
        """The models with too little history for alerts."""
        status = self.progress.status
        return sorted([model for model, own in status.items() if not own.judged] if status else self.names["models"])

    def total(self, side: str, field: str) -> int:
        position = Mark._fields.index(field)
        return sum(mark[position] for mark in self.marks[side].values())

    def left_out(self) -> Iterator[tuple[str, str, int]]:
        """Side, reason and number of rows. Forecasts for periods that are not yet scored are waiting, not left out."""
        for side in SIDES:
            yield side, "no_time", getattr(self.progress, side).no_time
            reasons = ("bad_value", "repeat", "conflict") if side == "actuals" else REASONS
            yield from ((side, reason, self.total(side, reason)) for reason in reasons if reason in Mark._fields)

"""A monitor's blobs: reading those that are committed, and drafting their next version."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from threading import RLock
from typing import Protocol

from sqlalchemy import Connection, bindparam, delete, insert, select

from monitor.evaluation.ledger import Shelf
from monitor.store.database import Store
from monitor.store.schema import blobs, monitors

HELD_BYTES = 16_000_000
KEYS_PER_QUERY = 256

_OWN = (blobs.c.monitor == bindparam("m"), blobs.c.kind == bindparam("k"))
_READ = (
    select(blobs.c.key, blobs.c.data)
    .where(*_OWN, blobs.c.key.in_(bindparam("keys")), blobs.c.version.between(bindparam("low"), bindparam("high")))
    .order_by(blobs.c.key, blobs.c.version)
)
_DELETE = delete(blobs).where(
    *_OWN, blobs.c.key == bindparam("n"), blobs.c.version.between(bindparam("low"), bindparam("high"))
)


def _read(
    connection: Connection, monitor: str, kind: str, keys: list[int], low: int, high: int
) -> Iterator[tuple[int, bytes]]:
    start, count = 0, 4
    while start < len(keys):
        wanted = {"m": monitor, "k": kind, "keys": keys[start : start + count], "low": low, "high": high}
        newest = dict(connection.execute(_READ, wanted).all())
        yield from ((key, data) for key, data in newest.items() if data is not None)
        # Drivers hold a whole result in memory, so large blobs are asked for a few at a time.
        size = max((len(data) for data in newest.values() if data), default=1)
        start, count = start + count, max(1, min(KEYS_PER_QUERY, HELD_BYTES // size))


class Writable(Shelf, Protocol):
    def put(self, kind: str, key: int, data: bytes | None) -> None:
        """None deletes."""


class Committed:
    def __init__(self, connection: Connection, monitor: str, version: int) -> None:
        self.connection, self.monitor, self.version = connection, monitor, version

    def read(self, kind: str, keys: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        return _read(self.connection, self.monitor, kind, list(keys), 0, self.version)


class Draft:
    """The next version. Nobody sees it until `commit`, so a long load holds no lock and a crash does no harm."""

    def __init__(self, store: Store, monitor: str, version: int, *, from_scratch: bool) -> None:
        self.store, self.monitor, self.version = store, monitor, version
        self._term = store.term
        self._oldest = version if from_scratch else 0
        self._held: dict[tuple[str, int], bytes | None] = {}
        self._held_bytes = 0
        self._written: set[tuple[str, int]] = set()
        self._lock = RLock()
        self.discard_uncommitted()

    def discard_uncommitted(self) -> None:
        """Also what a killed process left behind."""
        with self.store.ticking(self._term) as connection:
            committed = connection.scalar(select(monitors.c.version).where(monitors.c.monitor == self.monitor))
            if committed != self.version:
                connection.execute(
                    delete(blobs).where(blobs.c.monitor == self.monitor, blobs.c.version == self.version)
                )

    def put(self, kind: str, key: int, data: bytes | None) -> None:
        with self._lock:
            self._held[kind, key] = data
            self._held_bytes += len(data or b"")
            if self._held_bytes > HELD_BYTES:
                with self.store.ticking(self._term) as connection:
                    self._write(connection)
                # Only now can other connections read them.
                self._held, self._held_bytes = {}, 0

    def read(self, kind: str, keys: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        held = self._held
        for is_held, run in groupby(keys, lambda key: (kind, key) in held):
            if is_held:
                yield from ((key, data) for key in run if (data := held[kind, key]) is not None)
            elif self._oldest < self.version or self._written:
                with self.store.reading() as connection:
                    yield from _read(connection, self.monitor, kind, list(run), self._oldest, self.version)

    @contextmanager
    def commit(self) -> Iterator[Connection]:
        """The transaction in which the caller must also record `version` as the monitor's."""
        with self.store.ticking(self._term) as connection:
            self._write(connection)
            own = blobs.c.monitor == self.monitor
            if self._oldest:
                connection.execute(delete(blobs).where(own, blobs.c.version < self.version))
            else:
                self._delete(connection, self._written, 0, self.version - 1)
            connection.execute(delete(blobs).where(own, blobs.c.version == self.version, blobs.c.data.is_(None)))
            yield connection

    def _write(self, connection: Connection) -> None:
        self._delete(connection, self._written & self._held.keys(), self.version, self.version)
        self._written |= self._held.keys()
        rows = [
            {"monitor": self.monitor, "kind": kind, "key": key, "version": self.version, "data": data}
            for (kind, key), data in self._held.items()
        ]
        if rows:
            connection.execute(insert(blobs), rows)

    def _delete(self, connection: Connection, places: set[tuple[str, int]], low: int, high: int) -> None:
        if places:
            rows = [{"m": self.monitor, "k": kind, "n": key, "low": low, "high": high} for kind, key in places]
            connection.execute(_DELETE, rows)

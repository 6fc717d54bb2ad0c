"""The attributes of the series and the events, as they were last read. They only mirror the source."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from zlib import crc32

import polars as pl

from monitor.archive.blobs import Blobs, from_json, read_one, to_parquet
from monitor.settings.business import Event

KINDS = ("attributes", "events")


class Attribute(NamedTuple):
    source: str  # the table or file
    column: str
    decimal: str | None


@dataclass
class Reading:
    basis: str  # a digest of all that calls for reading it at once
    at: float
    rows: int
    checksum: int


@dataclass
class ContextIndex:
    """This is part of the state's format."""

    attributes: list[Attribute] = field(default_factory=list)
    readings: dict[str, Reading] = field(default_factory=dict)  # by kind


class Context:
    def __init__(self, blobs: Blobs, index: ContextIndex) -> None:
        self.blobs, self.index = blobs, index

    def values(self, place: int) -> pl.Series:
        """An attribute as text, by series. Series that came after it was read are not there."""
        return pl.read_parquet(self._attributes, columns=[place]).to_series()

    @property
    def events(self) -> list[Event]:
        return from_json(list[Event], read_one(self.blobs, "events")) if "events" in self.index.readings else []

    def put_attributes(self, attributes: list[Attribute], values: list[pl.Series], reading: Reading) -> None:
        self.index.attributes = attributes
        self._put("attributes", to_parquet(pl.DataFrame([own.alias(str(n)) for n, own in enumerate(values)])), reading)

    def put_events(self, events: list[Event], reading: Reading) -> None:
        self._put("events", f"[{','.join(own.model_dump_json(by_alias=True) for own in events)}]".encode(), reading)

    def drop(self, kind: str) -> None:
        if self.index.readings.pop(kind, None):
            self.blobs.put(kind, 0, None)
        if kind == "attributes":
            self.index.attributes = []

    @cached_property
    def _attributes(self) -> bytes:
        return read_one(self.blobs, "attributes")

    def _put(self, kind: str, data: bytes, reading: Reading) -> None:
        before, reading.checksum = self.index.readings.get(kind), crc32(data)
        if not before or before.checksum != reading.checksum:
            self.blobs.put(kind, 0, data)
        self.index.readings[kind] = reading

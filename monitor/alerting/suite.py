"""All the detectors of one monitor, stepped together and saved together."""

import hashlib
import json
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import astuple

import numpy as np

from monitor.alerting.detector import Context, Detector
from monitor.alerting.detectors.accuracy import Accuracy
from monitor.alerting.detectors.bias import Bias
from monitor.alerting.detectors.coverage import Coverage
from monitor.alerting.detectors.limits import Limits
from monitor.alerting.detectors.misses import BigMisses
from monitor.alerting.detectors.stale import Rhythm
from monitor.alerting.exclusion import Excluding
from monitor.alerting.finding import Finding, FindingLog, Status
from monitor.alerting.streams import Observation
from monitor.evaluation import codec
from monitor.evaluation.ledger import Ledger
from monitor.settings.monitor import Monitor

# In the order of stepping: the others use what the first has learnt.
DETECTORS: tuple[Callable[[Context], Detector], ...] = (Bias, BigMisses, Accuracy, Coverage, Rhythm, Limits)
# Raise this whenever a detector would conclude or say something else, so that older checkpoints are ignored.
VERSION = 1
SETTINGS = {"alerts", "unit", "frequency", "week_starts", "windows", "cost", "exclude"}
LENGTH = struct.Struct("<Q")


class Suite:
    def __init__(self, monitor: Monitor, ledger: Ledger) -> None:
        self.context = Context(monitor, Excluding(ledger, monitor.exclude) if monitor.exclude else ledger)
        self.detectors = [make(self.context) for make in DETECTORS]
        layouts = [detector.memory.state.layout for detector in self.detectors]
        basis = [VERSION, layouts, ledger.levels, monitor.model_dump(mode="json", include=SETTINGS)]
        self.stamp = hashlib.sha256(json.dumps(basis, sort_keys=True).encode()).digest()

    def run(self, first: int | None, last: int) -> Iterator[int]:
        """Steps on each block with pairs in an inclusive range, and yields it."""
        tables = (self.context.ledger.each(kind, first, last) for kind in ("series", "horizon"))
        for (block, by_series), (_, by_horizon) in zip(*tables, strict=True):
            if len(by_series):
                seen = Observation(block, by_series, by_horizon)
                with np.errstate(over="ignore"):  # garbage over a spread of almost nothing
                    for detector in self.detectors:
                        detector.step(seen)
                yield block

    def take_over(self, other: "Suite") -> None:
        """Goes on where one with an older ledger stopped."""
        self.context.log, self.context.status = other.context.log, other.context.status
        for own, theirs in zip(self.detectors, other.detectors, strict=True):
            own.memory.keys, own.memory.state = theirs.memory.keys, theirs.memory.state

    def save(self) -> bytes:
        findings = [list(vars(finding).values()) for finding in self.context.log.findings()]
        status = {model: astuple(status) for model, status in self.context.status.items()}
        parts = [zlib.compress(json.dumps([findings, status]).encode())]
        parts += [
            codec.pack(detector.memory.matrix()) if len(detector.memory.keys) else b"" for detector in self.detectors
        ]
        return b"".join([self.stamp, *(piece for part in parts for piece in (LENGTH.pack(len(part)), part))])

    def restore(self, data: bytes) -> bool:
        """False, with nothing changed, if other detectors or other settings saved it."""
        if not data.startswith(self.stamp):
            return False
        text, *matrices = _parts(data, len(self.stamp))
        findings, status = json.loads(zlib.decompress(text))
        self.context.log = FindingLog(Finding(*fields) for fields in findings)
        self.context.status = {model: Status(*fields) for model, fields in status.items()}
        for detector, matrix in zip(self.detectors, matrices, strict=True):
            if matrix:
                detector.memory.restore(codec.unpack(matrix))
        return True


def _parts(data: bytes, start: int) -> Iterator[bytes]:
    while start < len(data):
        end = start + LENGTH.size + LENGTH.unpack_from(data, start)[0]
        yield data[start + LENGTH.size : end]
        start = end

"""Numbers the names of series and models."""

import re
from collections.abc import Iterable
from decimal import Decimal
from hashlib import blake2b
from threading import Lock
from typing import Literal
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from monitor import limits
from monitor.periods import Ints

NULL = "(null)"
ONLY_SERIES = "all"
ONLY_MODEL = "default"
TOO_LONG = -1  # in place of a number


def key_text(value: object) -> str:
    """One spelling per key, whatever type the driver gave it. A backslash keeps NULL apart from its look-alike."""
    if isinstance(value, str):
        return f"\\{value}" if value.lstrip("\\") == NULL else value
    if value is None:
        return NULL
    if isinstance(value, bytes | memoryview):
        return str(UUID(bytes=bytes(value))) if len(value) == 16 else value.hex()
    if isinstance(value, float | Decimal):
        if value != value:
            return NULL
        return f"{Decimal(str(value)).normalize():f}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def name_of(key: tuple[object, ...]) -> str:
    if len(key) == 1:
        return key_text(key[0])
    # Escaped, or ("a/b", "c") and ("a", "b/c") would become one series.
    return "/".join(key_text(part).replace("\\", "\\\\").replace("/", "\\/") for part in key) or ONLY_SERIES


def keys_of(name: str, count: int) -> list[str | None]:
    """The texts of a series' `count` keys, from its name."""
    parts = [name][:count]
    if count > 1:
        parts = [re.sub(r"\\(.)", r"\1", part) for part in re.findall(r"((?:\\.|[^/])*)/", f"{name}/")]
    return [None if part == NULL else part[1:] if part.lstrip("\\") == NULL else part for part in parts]


class Names(dict[tuple[object, ...], int]):
    """Maps key values to a number, and gives the next number to a new name."""

    def __init__(self, what: Literal["series", "models"], names: Iterable[str] = ()) -> None:
        self.what = what
        self.names = list(names)
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._hashes: NDArray[np.uint64] = np.empty(0, dtype=np.uint64)
        self._lock = Lock()

    def __missing__(self, key: tuple[object, ...]) -> int:
        self[key] = number = self.number(name_of(key))
        return number

    def number(self, name: str) -> int:
        if len(name) > limits.NAME_LENGTH:
            return TOO_LONG
        with self._lock:
            if name not in self._numbers:
                fix = f"Check the columns that name the {self.what}, or narrow the rows with `where`."
                limit = limits.SERIES if self.what == "series" else limits.MODELS
                limits.enforce(len(self.names) + 1, limit, self.what, fix)
                self._numbers[name] = len(self.names)
                self.names.append(name)
            return self._numbers[name]

    def find(self, name: str | None) -> int | None:
        return self._numbers.get(name) if name is not None else None

    def hashes(self, numbers: Ints) -> NDArray[np.uint64]:
        """Unlike its number, a name's hash is the same in every process."""
        with self._lock:
            if new := self.names[len(self._hashes) :]:
                digests = b"".join(blake2b(name.encode(errors="replace"), digest_size=8).digest() for name in new)
                self._hashes = np.concatenate([self._hashes, np.frombuffer(digests, dtype="<u8")])
        return self._hashes[numbers]

"""Tables as compressed bytes. This is part of the state's format: a change needs a migration."""

import struct
from collections.abc import Callable

import lz4.block
import numpy as np

from monitor.periods import Floats
from monitor.scoring.cells import Cells

HEADER = struct.Struct("<II")

# What a sum is when its cell holds one pair. Large tables of such cells store zeros instead, which halves them.
SINGLE_PAIR: dict[str, Callable[[Cells], Floats]] = {
    "abs_error": lambda cells: np.abs(cells["error"]),
    "largest_miss": lambda cells: np.abs(cells["error"]),
    "error_beside_naive": lambda cells: np.abs(cells["error"]),
    "squared_error": lambda cells: cells["error"] ** 2,
    "period_error": lambda cells: cells["error"],
    "period_actual": lambda cells: cells["actual_anchor"],
    "abs_actual": lambda cells: np.abs(cells["actual_anchor"]),
    "last_series": lambda cells: cells["item"],
    "minus_first_series": lambda cells: -cells["item"],
}
LARGE = 500


def pack(matrix: Floats) -> bytes:
    compressed: bytes = lz4.block.compress(np.ascontiguousarray(matrix, dtype="<f8").data)
    return HEADER.pack(*matrix.shape) + compressed


def unpack(data: bytes) -> Floats:
    raw = lz4.block.decompress(memoryview(data)[HEADER.size :], return_bytearray=True)
    return np.frombuffer(raw, dtype="<f8").reshape(HEADER.unpack_from(data))


def pack_cells(cells: Cells) -> bytes:
    return pack(_toggle(Cells(cells.levels, cells.data.copy())).data)


def unpack_cells(levels: tuple[float, ...], data: bytes) -> Cells:
    return _toggle(Cells(levels, unpack(data)))


def _toggle(cells: Cells) -> Cells:
    """XOR is exact and its own inverse."""
    if len(cells) >= LARGE and (cells["pairs"] == 1).all():
        for name, expected in SINGLE_PAIR.items():
            bits = cells[name].view(np.uint64)
            bits ^= expected(cells).view(np.uint64)
    return cells

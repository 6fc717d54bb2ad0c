"""Tables as compressed bytes. This is part of the state's format: a change needs a migration."""

import struct

import lz4.block
import numpy as np

from monitor.evaluation.cells import Cells, level_label
from monitor.periods import Floats

HEADER = struct.Struct("<II")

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
        for name, expected in _of_single_pairs(cells).items():
            bits = cells[name].view(np.uint64)
            bits ^= expected.view(np.uint64)
    return cells


def _of_single_pairs(cells: Cells) -> dict[str, Floats]:
    """What some sums mostly are, given others, in a cell of one pair. Storing the difference halves a large table."""
    error, actual = cells["error"], cells["actual_anchor"]
    size, volume = np.abs(error), np.abs(actual)
    whole = volume + np.abs(actual + error)
    losses = {level_label(level): (100 - level) / 200 * cells[f"width_{level_label(level)}"] for level in cells.levels}
    return {
        **dict.fromkeys(("abs_error", "largest_miss", "error_beside_naive"), size),
        "squared_error": error * error,
        "period_error": error,
        "period_actual": actual,
        "abs_actual": volume,
        "percent_error": np.divide(size, volume, out=np.zeros(len(size)), where=volume > 1e-100),
        "symmetric_error": np.divide(2 * size, whole, out=np.zeros(len(size)), where=whole > 0),
        "last_series": cells["item"],
        "minus_first_series": -cells["item"],
        **{f"below_{label}": cells[f"width_{label}"] / 2 for label in losses},
        **{f"pinball_{label}": loss / 2 for label, loss in losses.items()},
        **({"wis": sum(losses.values(), size / 2) / (len(losses) + 0.5)} if losses else {}),
    }

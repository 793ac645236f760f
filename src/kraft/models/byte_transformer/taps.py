"""Taps: the rows of the embedding whose sum is the transformer's input at a position.

A stream is seen as an image of rows, columns and channels. Text is one endless row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kraft.errors import ModelError
from kraft.jit import Array, Record, i64, inline, kernel, readonly, u64
from kraft.models.arrays.bits import signed_number, signed_varints
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

OUTSIDE = 256
"""The value of a byte before the start of the stream, or beyond an edge of the image."""
ROW, COLUMN, CHANNEL = range(3)
MAX_TAPS = 32

_MAX_OFFSETS = 6
_MAX_REACH = 1 << 12
_MAX_ROWS = 1 << 16
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_TEXT = (1, 1 << 40, 1)

Triple = tuple[int, int, int]
"""Rows, columns and channels."""

TAP = np.dtype(
    [
        ("offsets", "i8", (_MAX_OFFSETS, 3)),
        *[(name, "i8") for name in ("count", "axis", "rows", "first_row", "width", "channels")],
    ]
)


@dataclass(frozen=True)
class Tap:
    """Picks one of its `rows` by earlier bytes or, with no offsets, by a coordinate."""

    offsets: tuple[Triple, ...]
    """From the byte that is predicted: down, right and on in the channels. Several are hashed."""
    rows: int = OUTSIDE + 1
    axis: int = ROW

    def __post_init__(self) -> None:
        if len(self.offsets) > _MAX_OFFSETS or self.axis not in (ROW, COLUMN, CHANNEL):
            raise ModelError(f"a tap has up to {_MAX_OFFSETS} offsets, or one of three axes")
        if any(each >= (0, 0, 0) or max(map(abs, each)) > _MAX_REACH for each in self.offsets):
            raise ModelError(f"a tap can only read earlier bytes, within {_MAX_REACH} places")
        if not 1 <= self.rows <= _MAX_ROWS or (len(self.offsets) == 1 and self.rows != OUTSIDE + 1):
            raise ModelError(f"a tap has 1 to {_MAX_ROWS} rows, and {OUTSIDE + 1} for one byte")

    @classmethod
    def back(cls, *distances: int, rows: int = OUTSIDE + 1) -> Self:
        """The bytes at these distances back in a text."""
        return cls(tuple((0, -distance, 0) for distance in distances), rows)

    @classmethod
    def pixel(cls, down: int, right: int, channel: int = 0) -> Self:
        """A neighbour in an image. (0, -1) is the one to the left."""
        return cls(((down, right, channel),))

    @classmethod
    def coordinate(cls, axis: int, rows: int) -> Self:
        """The coordinate along `axis`, modulo `rows`."""
        return cls((), rows, axis)

    def to_bytes(self) -> bytes:
        moves = [move for offset in self.offsets for move in offset]
        return varints(len(self.offsets), self.rows, self.axis) + signed_varints(*moves)

    @classmethod
    def read(cls, fields: Fields) -> Self:
        def move() -> int:
            return signed_number(fields, "offset of a tap")

        count = fields.number("number of a tap's offsets", 0, _MAX_OFFSETS)
        rows = fields.number("number of a tap's rows", 1, _MAX_ROWS)
        axis = fields.choice("axis of tap", (ROW, COLUMN, CHANNEL))
        return cls(tuple((move(), move(), move()) for _ in range(count)), rows, axis)


def tap_table(taps: tuple[Tap, ...], image: Triple | None) -> Array:
    """The taps as kernels take them. Their rows follow one another in the embedding."""
    table, first_row = np.zeros(len(taps), TAP), 0
    _, table["width"], table["channels"] = image or _TEXT
    for record, tap in zip(table, taps, strict=True):
        record["offsets"][: len(tap.offsets)] = np.reshape(tap.offsets, (-1, 3))
        record["count"], record["axis"] = len(tap.offsets), tap.axis
        record["rows"], record["first_row"] = tap.rows, first_row
        first_row += tap.rows
    return table


@inline
def tap_row(tap: Record, history: Bytes, start: int, position: int) -> int:
    """The row for the byte at `position` of the stream that begins at `history[start]`."""
    pixel, channel = divmod(position, i64(tap.channels))
    row, column = divmod(pixel, i64(tap.width))
    key = 0 if tap.count else (row, column, channel)[tap.axis] % tap.rows
    for index in range(tap.count):
        y, x = row + tap.offsets[index, ROW], column + tap.offsets[index, COLUMN]
        c = channel + tap.offsets[index, CHANNEL]
        inside = y >= 0 and 0 <= x < tap.width and 0 <= c < tap.channels
        place = start + (y * tap.width + x) * tap.channels + c
        key = key * (OUTSIDE + 1) + (i64(history[place]) if inside else OUTSIDE)
    if tap.count > 1:
        key = i64(u64(key) * u64(_GOLDEN) >> u64(32)) % tap.rows
    return i64(tap.first_row + key)


@kernel
def _fill(table: Array, streams: Bytes, rows: Array) -> None:
    for stream in range(len(streams)):
        for position in range(streams.shape[1]):
            for index in range(len(table)):
                rows[stream, position, index] = tap_row(table[index], streams[stream], 0, position)


def tap_rows(table: Array, streams: Bytes) -> NDArray[np.int64]:
    """From bytes (streams, n) to the rows (streams, n, taps) that predict each of them."""
    rows = np.empty((*streams.shape, len(table)), np.int64)
    _fill(table, readonly(streams), rows)
    return rows

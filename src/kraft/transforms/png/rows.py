"""From a PNG file's filtered rows to its pixels, and back.

Beside the pixels, that takes each row's filter and the spare bits at its end. Most encoders choose
the filter that leaves the least sum of magnitudes, so a filter is stored against that guess.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.jit import Array, i32, inline, kernel, readonly, u64
from kraft.jit.lanes import select
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints
from kraft.transforms.png.header import PALETTE, Header, Pass

Palette = tuple[bytes, bytes]

_FILTERS = 5
_ROWS_AT_ONCE = 1 << 13  # A guess takes a hundred bytes for each row.
_PAD = 8
"""Rows are held with zeros above and to the left, this many bytes of them."""
# Which filters encoders try, in order: one only, or as libpng and Pillow do.
_HABITS = (b"\0", b"\1", b"\2", b"\4", b"\0\1\2\3\4", b"\0\2\1\4", b"\0\2\1\3\4")
_LUMA = np.array([77, 150, 29])


@inline
def _prediction(kind: int, left: int, above: int, corner: int) -> int:
    if kind < 4:
        return (left * (kind & 1) + above * (kind >> 1)) >> (kind == 3)
    to_left, to_above = abs(i32(above - corner)), abs(i32(left - corner))
    to_corner = abs(i32(left + above - 2 * corner))
    other = select(to_above <= to_corner, above, corner)
    return select((to_left <= to_above) & (to_left <= to_corner), left, other)  # type: ignore[no-any-return]


@inline
def _predicted(rows: Bytes, kind: int, y: int, x: int, step: int) -> int:
    here, back = u64(x + _PAD), u64(x + _PAD - step)
    return _prediction(kind, i32(rows[y + 1, back]), i32(rows[y, here]), i32(rows[y, back]))


@kernel
def _unfilter(filtered: Bytes, rows: Bytes, step: int) -> None:
    for y in range(len(filtered)):
        kind = filtered[y, 0]
        for x in range(filtered.shape[1] - 1):
            predicted = _predicted(rows, kind, y, x, step)
            rows[y + 1, u64(x + _PAD)] = filtered[y, u64(x + 1)] + predicted


@kernel
def _filter(rows: Bytes, filtered: Bytes, sums: NDArray[np.int64], step: int) -> None:
    """Apply the filter that each row of `filtered` starts with, and add up the magnitudes."""
    for y in range(len(filtered)):
        kind, total = filtered[y, 0], 0
        for x in range(filtered.shape[1] - 1):
            residual = rows[y + 1, u64(x + _PAD)] - _predicted(rows, kind, y, x, step) & 255
            filtered[y, u64(x + 1)] = residual
            total += min(residual, 256 - residual)
        sums[y] = total


def _filtered(rows: Bytes, kinds: Bytes | int, step: int) -> tuple[Bytes, NDArray[np.int64]]:
    filtered = np.empty((len(rows) - 1, rows.shape[1] - _PAD + 1), np.uint8)
    sums = np.empty(len(filtered), np.int64)
    filtered[:, 0] = kinds
    _filter(rows, filtered, sums, step)
    return filtered, sums


class _Guesser:
    def __init__(self, passes: list[Bytes], step: int) -> None:
        self._passes, self._step = passes, step
        self._sums: dict[int, NDArray[np.int64]] = {}

    def guess(self, habit: bytes) -> Bytes:
        """For each row, the first filter of `habit` that leaves the least sum."""
        if len(habit) == 1:
            return np.full(sum(len(rows) - 1 for rows in self._passes), habit[0], np.uint8)
        for kind in set(habit) - set(self._sums):
            self._sums[kind] = np.concatenate(
                [_filtered(rows, kind, self._step)[1] for rows in self._passes]
            )
        best = np.argmin([self._sums[kind] for kind in habit], axis=0)
        kinds: Bytes = np.frombuffer(habit, np.uint8)[best]
        return kinds


def _by_brightness(header: Header, palette: Palette) -> Bytes:
    """The palette's indices from the darkest colour up, which makes their ranks predictable.

    This order is part of the format.
    """
    count = min(len(palette[0]) // 3, 1 << header.depth)
    colours = np.frombuffer(palette[0][: 3 * count], np.uint8).reshape(-1, 3)
    opacities = np.frombuffer(palette[1].ljust(256, b"\xff"), np.uint8)[: len(colours)]
    order = np.argsort(colours @ _LUMA * opacities + opacities, kind="stable")
    return np.concatenate([order, np.arange(len(order), 256)]).astype(np.uint8)


def _shifts(depth: int) -> Bytes:
    return np.arange(8 - depth, -1, -depth, dtype=np.uint8)


def _blank_rows(each: Pass) -> Bytes:
    return np.zeros((each.height + 1, _PAD + each.row_bytes), np.uint8)


def _spare_mask(header: Header, each: Pass) -> int:
    return (1 << -each.width * header.layout.channels * header.depth % 8) - 1


def _write_sparse(values: Bytes) -> bytes:
    kept = values.tobytes().rstrip(b"\0")
    return varints(len(kept)) + kept


def _read_sparse(note: Fields, count: int) -> Bytes:
    kept = note.take(note.number("number of rows", 0, count))
    return np.frombuffer(bytes(kept).ljust(count, b"\0"), np.uint8)


def _write_filters(kinds: Bytes, guesser: _Guesser) -> bytes:
    best, fewest = _HABITS[0], np.count_nonzero(kinds) // 2 + 1
    for habit in _HABITS:
        if (wrong := np.count_nonzero(guesser.guess(habit) != kinds)) < fewest:
            best, fewest = habit, wrong
        if not fewest:
            break
    return varints(len(best)) + best + _write_sparse(kinds ^ guesser.guess(best))


def to_pixels(header: Header, palette: Palette, filtered: Bytes) -> tuple[Bytes, bytes] | None:
    """The pixels and the note on their rows, or None if `filtered` is not the header's rows."""
    if len(filtered) != header.filtered_size:
        return None
    height, width, _ = header.layout.shape
    pixels = np.empty((height, width, header.pixel_bytes), np.uint8)
    passes, kinds, spares = [], [], []
    for each in header.passes():
        own, filtered = np.split(filtered, [each.height * (each.row_bytes + 1)])
        own = own.reshape(each.height, -1)
        if own[:, 0].max() >= _FILTERS:
            return None
        _unfilter(readonly(own), rows := _blank_rows(each), header.pixel_bytes)
        samples: Array = rows[1:, _PAD:]
        passes.append(rows)
        kinds.append(own[:, 0])
        spares.append(samples[:, -1] & _spare_mask(header, each))
        if header.depth < 8:
            unpacked = samples[..., None] >> _shifts(header.depth) & (1 << header.depth) - 1
            samples = unpacked.reshape(each.height, -1)[:, : each.width]
        pixels[each.pixels] = samples.reshape(each.height, each.width, -1)
    if header.colour_type == PALETTE:
        pixels = np.argsort(_by_brightness(header, palette)).astype(np.uint8)[pixels]
    note = _write_filters(np.concatenate(kinds), _Guesser(passes, header.pixel_bytes))
    return pixels.reshape(-1), note + _write_sparse(np.concatenate(spares))


def _packed_rows(header: Header, each: Pass, pixels: Bytes, spares: Bytes) -> Bytes:
    rows, samples = _blank_rows(each), pixels[each.pixels].reshape(each.height, -1)
    if header.depth >= 8:
        rows[1:, _PAD:] = samples
        return rows
    for index, shift in enumerate(_shifts(header.depth)):
        part = samples[:, index :: 8 // header.depth]
        rows[1:, _PAD : _PAD + part.shape[1]] |= part << shift
    rows[1:, -1] |= spares
    return rows


def from_pixels(header: Header, palette: Palette, pixels: Bytes, note: Fields) -> Bytes:
    """The filtered rows."""
    geometry = list(header.passes())
    ends = np.cumsum([each.height for each in geometry])
    habit = bytes(note.take(note.number("number of filters", 1, _FILTERS)))
    faults, spares = _read_sparse(note, ends[-1]), _read_sparse(note, ends[-1])
    if max(habit) >= _FILTERS:
        raise CorruptError("a PNG row has an unknown filter")
    if header.colour_type == PALETTE:
        pixels = _by_brightness(header, palette)[pixels]
    pixels = pixels.reshape(*header.layout.shape[:2], -1)
    passes = [
        _packed_rows(header, each, pixels, own)
        for each, own in zip(geometry, np.split(spares, ends), strict=False)
    ]
    strips = (
        rows[top : top + _ROWS_AT_ONCE + 1]
        for rows in passes
        for top in range(0, len(rows) - 1, _ROWS_AT_ONCE)
    )
    guesses = [_Guesser([strip], header.pixel_bytes).guess(habit) for strip in strips]
    kinds = np.concatenate(guesses) ^ faults
    parts = zip(passes, np.split(kinds, ends), strict=False)
    return np.concatenate(
        [_filtered(rows, own, header.pixel_bytes)[0].reshape(-1) for rows, own in parts]
    )

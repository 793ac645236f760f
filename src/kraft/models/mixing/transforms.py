"""Reversible rewrites that make bytes easier to predict. None makes its input longer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.jit import i64, kernel, readonly
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

_CALLS, _PAIRS = range(2)
_CALL, _TARGET_RANGE = 0xE8, 1 << 25
_NONE = -1


@kernel
def _move_targets(data: Bytes, sign: int) -> None:
    """Add `sign` times the position to each near operand, and swap the order of its three bytes.

    An operand is skipped whether or not it is near, so both directions see the same opcodes.
    """
    at, recent = 0, 0
    while at + 5 <= len(data):
        recent = recent << 8 | i64(data[at])
        at += 1
        if (
            recent & 255 != _CALL
            and recent & 0xF8FDC7 != 0x488905
            and recent & 0xF8FFC7 != 0x488D05
        ):
            continue
        first, middle, last, top = (
            i64(data[at]),
            i64(data[at + 1]),
            i64(data[at + 2]),
            i64(data[at + 3]),
        )
        if top == 0 or top == 255:
            low, high = (first, last) if sign > 0 else (last, first)
            target = (low | middle << 8 | high << 16 | top << 24) + sign * at & _TARGET_RANGE - 1
            low, high = target & 255, target >> 16 & 255
            data[at], data[at + 2] = (high, low) if sign > 0 else (low, high)
            data[at + 1], data[at + 3] = target >> 8 & 255, (target >> 24) * 255
        at, recent = at + 4, 0


@dataclass(frozen=True)
class Calls:
    """Make x86 calls and RIP-relative operands absolute, so that uses of one target look alike."""

    def apply(self, data: Bytes) -> Bytes:
        moved = np.array(data)
        _move_targets(moved, 1)
        return moved

    def undo(self, data: Bytes, most: int) -> Bytes:
        _move_targets(data, -1)
        return data

    def to_bytes(self) -> bytes:
        return varints(_CALLS)


@kernel
def _join_pairs(data: Bytes, codes: NDArray[np.int32], out: Bytes) -> int:
    at, length = 0, 0
    while at < len(data):
        code = codes[i64(data[at]) << 8 | data[at + 1]] if at + 1 < len(data) else _NONE
        out[length] = data[at] if code == _NONE else code
        at, length = at + 1 + (code != _NONE), length + 1
    return length


@kernel
def _split_pairs(data: Bytes, pairs: NDArray[np.int32], out: Bytes) -> int:
    """Expand into `out`, whose last byte is spare. Return the length, or -1 if it does not fit."""
    length = 0
    for byte in data:
        if length + 1 >= len(out):
            return -1
        pair = pairs[byte]
        out[length], out[length + 1] = byte if pair == _NONE else pair >> 8, pair & 255
        length += 1 + (pair != _NONE)
    return length if length < len(out) else -1


@dataclass(frozen=True)
class Pairs:
    """Write pairs of bytes, such as Cyrillic letters or CRLF, as bytes that the data never uses."""

    codes: tuple[tuple[int, int], ...]
    """Each code with its pair, the first byte being the high one."""

    def apply(self, data: Bytes) -> Bytes:
        codes, out = np.full(1 << 16, _NONE, np.int32), np.empty(len(data), np.uint8)
        for code, pair in self.codes:
            codes[pair] = code
        return out[: _join_pairs(readonly(data), codes, out)]

    def undo(self, data: Bytes, most: int) -> Bytes:
        pairs, out = np.full(256, _NONE, np.int32), np.empty(most + 1, np.uint8)
        for code, pair in self.codes:
            pairs[code] = pair
        if (length := _split_pairs(data, pairs, out)) < 0:
            raise CorruptError("a piece expands past its declared size")
        return out[:length]

    def to_bytes(self) -> bytes:
        entries = (bytes([code, *divmod(pair, 256)]) for code, pair in self.codes)
        return varints(_PAIRS, len(self.codes)) + b"".join(entries)


Transform = Calls | Pairs


def read_transform(fields: Fields) -> Transform:
    if fields.choice("transform", (_CALLS, _PAIRS)) == _CALLS:
        return Calls()
    entries = [fields.take(3) for _ in range(fields.number("number of pairs", 0, 256))]
    return Pairs(tuple((code, first << 8 | second) for code, first, second in entries))

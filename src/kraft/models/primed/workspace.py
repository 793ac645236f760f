"""Code short data against a primed engine, which forgets it afterwards.

A record is its line end, if it has one, then its other bytes, then the terminator. A flag after
each terminator tells the end from a byte that merely equals it. Data whose size the decoder knows
is only its bytes.
"""

import math
from typing import NamedTuple

import numpy as np

from kraft.coders import range_steps
from kraft.coders.batch_steps import finish_one
from kraft.coders.range_steps import CURSOR, SPAN, Buffer, Coder
from kraft.jit import Array, i64, inline, kernel
from kraft.models.mixing.engine import Engine
from kraft.models.mixing.journal import Journal, new_journal, roll_back
from kraft.models.mixing.step import Tables, code_byte
from kraft.models.mixing.tree import MAX_DEPTH
from kraft.models.piece import Bytes

MAX_BYTES = 1 << 14
FIRST_RESERVED = 0xFE
"""No code starts with this byte or a greater one, so the caller can mark other forms with them."""
LINE_ENDS = (b"", b"\n", b"\r\n")

UNFINISHED = -1
_HALF, _UNUSUAL = 1 << 15, 1 << 12


class Framing(NamedTuple):
    """How a model's records end."""

    terminator: int
    end_probability: int
    """How often in 65,536 the terminator is the end."""
    usual_line_end: int


KNOWN_SIZE = Framing(-1, 0, 0)


def split_line_end(record: bytes) -> tuple[bytes, int]:
    """`record` without its line end, and that end's index in `LINE_ENDS`."""
    kind = record.endswith(b"\n") + record.endswith(b"\r\n")
    return record[: len(record) - kind], kind


@inline
def code_flag(coder: Coder, buffer: Buffer, probability: int, bit: bool, decoding: bool) -> bool:
    one = range_steps.code_bit(coder, buffer, probability, i64(bit), decoding)
    range_steps.renormalise(coder, buffer, decoding)
    return one == 1


@inline
def open_code(coder: Coder, buffer: Buffer, usual: int, kind: int, decoding: bool) -> int:
    """Start a short code with the kind of its line end, and return that."""
    range_steps.start(coder, buffer, decoding)
    code_flag(coder, buffer, FIRST_RESERVED << 8, True, decoding)
    if not code_flag(coder, buffer, _UNUSUAL, kind != usual, decoding):
        return usual
    return (usual + 1 + code_flag(coder, buffer, _HALF, kind != (usual + 1) % 3, decoding)) % 3


@inline
def forget(tables: Tables, journal: Journal, primed: Array) -> None:
    for position in range(i64(primed[0].position), i64(tables.state[0].position)):
        tables.history[position] = 0
    roll_back(journal)
    tables.state[0] = primed[0]


@kernel
def _code(
    tables: Tables,
    journal: Journal,
    primed: Array,
    data: Bytes,
    coder: Coder,
    framing: Framing,
    length: int,
    line_end: int,
    buffer: Buffer,
    decoding: bool,
) -> tuple[int, int]:
    """Encode `data[:length]` or decode into `data`. Return the length and the line end."""
    terminator, end_probability, usual_line_end = framing
    coded = UNFINISHED
    line_end = open_code(coder, buffer, usual_line_end, line_end, decoding)
    for index in range(MAX_BYTES + 1):
        if terminator < 0 and index == length:
            coded = index
            break
        byte = i64(data[index]) if index < length else terminator
        byte = data[index] = code_byte(tables, coder, buffer, byte, decoding, journal)
        if byte == terminator and code_flag(
            coder, buffer, end_probability, index == length, decoding
        ):
            coded = index
            break
    forget(tables, journal, primed)
    return coded, line_end


def journal_for(engine: Engine, size: int) -> Journal:
    """A journal with room for all that `size` bytes can change."""
    recipe = engine.recipe
    each_byte = MAX_DEPTH * len(recipe.contexts) + len(recipe.matches) + len(recipe.recalls) + 1
    return new_journal(engine.arena, size * each_byte)


class Workspace:
    """One thread's own primed engine, which needs room for `MAX_BYTES + 1` more bytes."""

    def __init__(self, engine: Engine, framing: Framing) -> None:
        self._framing = framing
        self._data, self._buffer = np.zeros((2, MAX_BYTES + 1), np.uint8)
        self._coder = np.zeros(3, np.uint64)
        journal, primed = journal_for(engine, MAX_BYTES + 1), engine.tables.state.copy()
        self._state = engine.tables, journal, primed, self._data, self._coder

    def _code(
        self, framing: Framing, length: int, line_end: int, buffer: Buffer, decoding: bool
    ) -> tuple[int, int]:
        return _code(*self._state, framing, length, line_end, buffer, decoding)

    def _write(self, data: bytes, sized: bool) -> bool:
        if len(data) > MAX_BYTES:
            return False
        data, line_end = (data, 0) if sized else split_line_end(data)
        self._data.data[: len(data)] = data
        framing = KNOWN_SIZE if sized else self._framing
        return self._code(framing, len(data), line_end, self._buffer, False)[0] != UNFINISHED

    def encode(self, data: bytes, *, sized: bool = False) -> bytes | None:
        """The code, or None if `data` or its code is not short."""
        if (
            self._write(data, sized)
            and (length := finish_one(self._coder, self._buffer)) <= MAX_BYTES
        ):
            return self._buffer[:length].tobytes()
        return None

    def bits(self, record: bytes) -> float | None:
        """The exact length of the code before it is rounded to bytes, if the record is short."""
        if not self._write(record, sized=False):
            return None
        return 8 * int(self._coder[CURSOR]) + 64 - math.log2(self._coder[SPAN])

    def decode(self, code: bytes, size: int | None = None) -> bytes | None:
        """The data, or None if `code` does not end in time."""
        framing = self._framing if size is None else KNOWN_SIZE
        buffer = np.frombuffer(bytearray(code), np.uint8)
        length, line_end = self._code(framing, size or 0, 0, buffer, True)
        return None if length == UNFINISHED else self._data[:length].tobytes() + LINE_ENDS[line_end]

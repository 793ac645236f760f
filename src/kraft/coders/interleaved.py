"""Interleaved rANS (Giesen, 2014), for long runs of symbols from static tables.

A lane is one of the interleaved states. Sixteen of them fill a SIMD vector.
"""

import functools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kraft.coders import interleaved_steps as steps
from kraft.coders.counting import COPIES, Counts, Symbols, apportioned, count_into
from kraft.coders.inputs import (
    Payload,
    Values,
    as_flat_symbols,
    as_integers,
    as_payload,
    refuse_symbols,
)
from kraft.coders.interleaved_steps import FIRST_STATE, MAX_PRECISION, MIN_PRECISION, Words
from kraft.coders.number_lists import pack_numbers, unpack_numbers
from kraft.coders.ranked_steps import Ranked, ranked_form
from kraft.errors import CorruptError, DistributionError, SymbolError
from kraft.jit.permutes import permutes_are_fast
from kraft.support.wire import Fields, varints

LANE_COUNTS = (16, 32, 64, 128, 256)
MAX_TABLES = 1 << 10
MAX_ALPHABET = 1 << 16
MAX_ENTRIES = 1 << 20
_SYMBOLS_PER_LANE = 2048  # a lane costs three bytes, so about a hundredth of a bit a symbol
_FIRST_STATES = np.full(LANE_COUNTS[-1], FIRST_STATE, np.uint32)


def _checked_indexes(indexes: Values, count: int, tables: int) -> Symbols | None:
    if indexes is None:
        if tables > 1:
            raise DistributionError(f"there are {tables} tables, so each symbol needs an index")
        return None
    flat = as_flat_symbols(indexes, "indexes")
    if len(flat) != count:
        raise DistributionError(f"there are {len(flat)} indexes for {count} symbols")
    if count and (flat.max() >= tables or (flat.dtype.kind == "i" and flat.min() < 0)):
        raise DistributionError(f"each index must name a table, from 0 to {tables - 1}")
    return flat


def count_symbols(
    symbols: Values, alphabet: int = 256, indexes: Values = None, tables: int = 1
) -> Counts:
    """How often each symbol occurs under each index, with shape (tables, alphabet)."""
    if min(alphabet, tables) < 1:
        raise DistributionError("counting needs an alphabet and a number of tables of 1 at least")
    flat = as_flat_symbols(symbols)
    copies = np.zeros((COPIES, tables, alphabet + 1), np.int64)
    count_into(copies, flat, _checked_indexes(indexes, len(flat), tables))
    counts: Counts = copies.sum(0)
    if counts[:, -1].any():
        refuse_symbols(flat, (flat < 0) | (flat >= alphabet), f"is outside 0 to {alphabet - 1}")
    return counts[:, :-1]


class InterleavedAns:
    """Codes arrays by one fixed table, or by a table index for each symbol, 16 symbols at a time.

    `sizes[table, symbol]` is the symbol's number of slots. Every row adds up to the same power of
    two, from 2**10 to 2**15. A symbol without slots cannot be coded. Up to 2**12 slots and 256
    symbols decode fastest. One coder may serve many threads at once.
    """

    def __init__(self, sizes: Values) -> None:
        exact = isinstance(sizes, np.ndarray) and sizes.dtype == np.int64
        rows = sizes if exact else as_integers(sizes, "sizes")
        self.sizes = np.array(rows, np.int64, ndmin=2, order="C")
        _check_shape(self.sizes)
        self._entries: Words = np.zeros((len(self.sizes), self.sizes.shape[1] + 1), np.uint32)
        total = steps.fill_entries(self._entries, self.sizes)
        self.precision = total.bit_length() - 1
        if not MIN_PRECISION <= self.precision <= MAX_PRECISION or total != 1 << self.precision:
            raise DistributionError(
                f"each table must add up to one power of two, from 2**{MIN_PRECISION} to "
                f"2**{MAX_PRECISION}: use InterleavedAns.from_counts for other counts"
            )

    @classmethod
    def from_counts(cls, counts: Values, precision: int = 12) -> Self:
        """The tables of 2**precision slots that suit `counts`, one row of them for each table."""
        rows = np.array(counts, np.int64, ndmin=2, order="C")
        _check_shape(rows)
        whole = getattr(counts, "dtype", None) == np.int64
        if np.count_nonzero(rows >> 46) or not (whole or (rows.ravel() == np.ravel(counts)).all()):
            raise DistributionError("counts must be whole numbers from 0 to 2**46")
        used = (rows > 0).sum(1)
        if not MIN_PRECISION <= precision <= MAX_PRECISION or used.max() > 1 << precision:
            raise DistributionError(
                f"the precision must be from {MIN_PRECISION} to {MAX_PRECISION} bits, and give "
                f"a slot to each of the {used.max()} symbols that occur"
            )
        rows[used == 0, 0] = 1
        return cls(apportioned(rows, precision))

    @staticmethod
    def from_bytes(stored: bytes) -> "InterleavedAns":
        """The inverse of `to_bytes`."""
        return read_tables(Fields(stored))

    def to_bytes(self) -> bytes:
        """The tables, in about a byte for each symbol that has slots."""
        return varints(*self.sizes.shape) + pack_numbers(self.sizes, wide=True)

    @functools.cached_property
    def _slots(self) -> Words:
        return slots_of(self)

    @functools.cached_property
    def _ranked(self) -> Ranked | None:
        """The table for `ranked_steps`, if it fits in registers and that is faster here."""
        return ranked_form(self._entries, self.precision) if permutes_are_fast() else None

    def bits(self, counts: Values) -> float:
        """What symbols with these counts cost, without the tables and the lanes' states."""
        occurring = np.atleast_2d(counts) > 0
        with np.errstate(divide="ignore"):
            each = self.precision - np.log2(self.sizes[occurring])
        return float((np.atleast_2d(counts)[occurring] * each).sum())

    def encode(
        self, symbols: Values, indexes: Values = None, *, lanes: int | None = None
    ) -> memoryview:
        """The payload for `symbols`. Each lane costs three bytes, and more lanes are faster."""
        flat = as_flat_symbols(symbols)
        chosen = _checked_indexes(indexes, len(flat), len(self.sizes))
        if lanes is None:
            lanes = lanes_within(len(flat) / _SYMBOLS_PER_LANE)
        if lanes not in LANE_COUNTS:
            raise ValueError(f"the number of lanes must be one of {LANE_COUNTS}")
        buffer, states = start_payload(len(flat), lanes)
        length = steps.encode_into(
            buffer, states, flat, chosen, self._entries, self.precision, self._ranked
        )
        if length < 0:
            column = np.minimum(flat.astype(np.uint32), self.sizes.shape[1])
            entries = self._entries[0 if chosen is None else chosen, column]
            refuse_symbols(flat, entries >> 16 == 0, "has no slots in its table")
        return end_payload(buffer, length, states)

    def decode(self, payload: Payload, count: int, indexes: Values = None) -> NDArray[Any]:
        """The `count` symbols of `payload`, as uint8 if they fit and as uint16 otherwise."""
        symbols = np.empty(count, np.uint8 if self.sizes.shape[1] <= 256 else np.uint16)
        self.decode_into(symbols, payload, indexes)
        return symbols

    def decode_into(self, symbols: NDArray[Any], payload: Payload, indexes: Values = None) -> None:
        """Fill a flat, contiguous array of uint8, uint16 or int32.

        Most damage raises CorruptError, but this is no checksum.
        """
        if not (
            symbols.dtype in (np.uint8, np.uint16, np.int32)
            and symbols.ndim == 1
            and symbols.flags.carray
            and self.sizes.shape[1] <= 1 << 8 * symbols.itemsize
        ):
            raise SymbolError(
                "decode into a flat uint8, uint16 or int32 array that fits the symbols"
            )
        chosen = _checked_indexes(indexes, len(symbols), len(self.sizes))
        buffer = as_payload(payload)
        states, cursor = read_states(buffer)
        cursor = steps.decode_into(
            symbols,
            buffer,
            cursor,
            states,
            chosen,
            self._entries if self._ranked else self._slots,  # A ranked table needs no slots.
            self._entries,
            self.precision,
            self._ranked,
        )
        check_end(states, cursor)


def read_tables(fields: Fields, most_entries: int = MAX_ENTRIES) -> InterleavedAns:
    """Read what `to_bytes` stored, from untrusted bytes that may go on after it."""
    tables = fields.number("number of tables", 1, MAX_TABLES)
    alphabet = fields.number("alphabet", 1, min(MAX_ALPHABET, most_entries // tables))
    sizes = unpack_numbers(fields, tables * alphabet, 1 << MAX_PRECISION, wide=True)
    try:
        return InterleavedAns(sizes.reshape(tables, alphabet))
    except DistributionError:
        raise CorruptError("a stored table does not add up") from None


def entries_of(coder: InterleavedAns) -> Words:
    """`size << 16 | start` for each table and symbol, with a last column of zeros."""
    return coder._entries


def slots_of(coder: InterleavedAns) -> Words:
    """What `interleaved_steps.look_up` searches."""
    slots = np.empty((len(coder.sizes), 1 << coder.precision), np.uint32)
    steps.fill_slots(slots, coder._entries, coder.precision)
    return slots


def _check_shape(rows: Counts) -> None:
    if not (
        rows.ndim == 2
        and 0 < rows.size <= MAX_ENTRIES
        and len(rows) <= MAX_TABLES
        and rows.shape[1] <= MAX_ALPHABET
    ):
        raise DistributionError(
            f"tables of shape {rows.shape} do not fit: give 1 to {MAX_TABLES} rows of up to "
            f"{MAX_ALPHABET} symbols, with at most {MAX_ENTRIES} entries in all"
        )


def lanes_within(limit: float) -> int:
    """The most lanes up to `limit`, between 16 and the 128 that keep a processor busy."""
    return 1 << min(max(int(limit).bit_length() - 1, 4), 7)


def start_payload(count: int, lanes: int) -> tuple[NDArray[np.uint8], Words]:
    """Room for `count` symbols, and an encoder's first states."""
    return np.empty(2 * count + 4 * lanes + 1, np.uint8), _FIRST_STATES[:lanes].copy()


def end_payload(buffer: NDArray[np.uint8], length: int, states: Words) -> memoryview:
    """Put the states after `length` bytes of words, and free the rest of `buffer`."""
    end = length + states.nbytes
    buffer[length:end], buffer[end] = states.view(np.uint8), LANE_COUNTS.index(len(states))
    buffer.resize(end + 1, refcheck=False)
    return buffer.data


def read_states(buffer: NDArray[np.uint8]) -> tuple[Words, int]:
    """A payload's states, and the cursor at the top of its words, with 64 bytes or more above."""
    if len(buffer) and buffer[-1] < len(LANE_COUNTS):
        cursor = len(buffer) - 1 - 4 * LANE_COUNTS[buffer[-1]]
        if cursor >= 0:
            return buffer[cursor:-1].copy().view(np.uint32), cursor
    raise CorruptError("the payload is damaged or cut short: it does not end with its states")


def check_end(states: Words, cursor: int) -> None:
    """A sound payload takes a decoder back to where the encoder began."""
    if cursor or not _FIRST_STATES.tobytes().startswith(states.data):
        raise CorruptError(
            "the payload is damaged, or it was encoded with another count or other probabilities"
        )

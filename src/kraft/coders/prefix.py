"""Canonical prefix codes: a whole number of bits for each symbol."""

import functools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kraft.coders.distribution import MAX_ALPHABET
from kraft.coders.inputs import (
    Payload,
    Values,
    as_flat_symbols,
    as_payload,
    as_reals,
    refuse_symbols,
)
from kraft.coders.number_lists import pack_numbers, unpack_numbers
from kraft.coders.prefix_steps import (
    MAX_LENGTH,
    PADDING,
    QUICK_BITS,
    read_codewords,
    write_codewords,
)
from kraft.errors import CorruptError, DistributionError, SymbolError, TruncatedError
from kraft.support.wire import Fields, varints


class PrefixCode:
    """The canonical code with these codeword lengths, which must satisfy Kraft's inequality.

    A length is at most 56, and 0 means that the symbol has no codeword. Shorter codewords come
    first, and those of one length are in the order of their symbols.
    """

    def __init__(self, lengths: Values) -> None:
        given = as_reals(lengths, "lengths")
        listed = given.ndim == 1 and len(given) <= MAX_ALPHABET and given.any()
        if not listed or not np.isin(given, range(MAX_LENGTH + 1)).all():
            raise DistributionError(
                f"the lengths must be a list of up to {MAX_ALPHABET} whole numbers from 0 to "
                f"{MAX_LENGTH}, not all 0"
            )
        self.lengths = given.astype(np.int64)
        self.lengths.setflags(write=False)
        counts = np.bincount(self.lengths).tolist()
        ends, shifts, placed = [0], [0], 0
        for count in counts[1:]:
            shifts.append(placed - 2 * ends[-1])
            ends.append(2 * ends[-1] + count)
            placed += count
        if (kraft_sum := ends[-1]) > (whole := 1 << len(counts) - 1):
            raise DistributionError(
                f"no prefix code has these lengths: their Kraft sum is {kraft_sum / whole}, "
                "and must be at most 1"
            )
        self._ends, self._shifts = np.array(ends, np.uint64), np.array(shifts, np.int64)
        order = np.argsort(self.lengths.astype(np.uint8), kind="stable")
        self._ranked = order[counts[0] :].astype(np.int32)
        ranked_lengths = self.lengths[self._ranked]
        codewords = np.arange(placed) - self._shifts[ranked_lengths]
        self._entries = np.zeros(len(given) + 1, np.uint64)
        self._entries[self._ranked] = codewords << 8 | ranked_lengths

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        """The inverse of `to_bytes`."""
        fields = Fields(stored)
        count = fields.number("number of symbols", 1, MAX_ALPHABET)
        try:
            return cls(unpack_numbers(fields, count, MAX_LENGTH, wide=False))
        except DistributionError as error:
            raise CorruptError(f"the stored code is damaged: {error}") from None

    def to_bytes(self) -> bytes:
        """The lengths, in two or three bits for each symbol that has a codeword."""
        return varints(len(self.lengths)) + pack_numbers(self.lengths, wide=False)

    @property
    def codewords(self) -> list[str]:
        """Each symbol's codeword in zeros and ones, or "" if it has none."""
        entries = self._entries[:-1].tolist()
        return [f"{entry >> 8:0{entry & 255}b}" if entry else "" for entry in entries]

    def encode(self, symbols: Values) -> bytes:
        """The codewords of `symbols`, with zeros to fill the last byte."""
        flat = as_flat_symbols(symbols)
        buffer = np.empty(len(flat) * (len(self._ends) - 1) // 8 + PADDING, np.uint8)
        bits = write_codewords(buffer, flat, self._entries)
        if bits < 0:
            entries = self._entries[np.minimum(flat.astype(np.uint32), len(self.lengths))]
            reason = "has no codeword: it is out of range, or its probability was zero"
            refuse_symbols(flat, entries == 0, reason)
        return buffer[: (bits + 7) // 8].tobytes()

    def decode(self, payload: Payload, count: int) -> NDArray[np.int32]:
        """The `count` symbols that `encode` wrote."""
        stored = as_payload(payload)
        if count < 0:
            raise SymbolError(f"the count of symbols cannot be {count}")
        # A codeword is a bit at least, so one symbol more than that already runs past the end.
        symbols = np.empty(min(count, 8 * len(stored) + 1), np.int32)
        buffer = np.concatenate([stored, np.zeros(PADDING, np.uint8)])
        bits = read_codewords(symbols, buffer, self._quick, self._ranked, self._ends, self._shifts)
        if bits > 8 * len(stored):
            raise TruncatedError(f"the payload ends before its {count} symbols do")
        if bits < 0 or bits + 8 <= 8 * len(stored):
            raise CorruptError("the payload is damaged, or it has another code or another count")
        return symbols

    @functools.cached_property
    def _quick(self) -> NDArray[np.uint32]:
        short = self._ranked[self.lengths[self._ranked] <= QUICK_BITS].astype(np.int64)
        entries = (short << 8 | self.lengths[short]).repeat(1 << QUICK_BITS - self.lengths[short])
        return np.pad(entries, (0, (1 << QUICK_BITS) - len(entries))).astype(np.uint32)

    def tree(self, labels: Any = None) -> str:
        """A drawing of the code. A leaf shows its symbol, or the `repr` of `labels[symbol]`."""
        leaves = {word: symbol for symbol, word in enumerate(self.codewords) if word}
        nodes = {word[:end] for word in leaves for end in range(1, len(word) + 1)}
        lines = []
        for node in sorted(nodes):
            forks = [node[end] == "0" and node[:end] + "1" in nodes for end in range(len(node))]
            line = "".join("|  " if fork else "   " for fork in forks[:-1])
            line += ("+-" if forks[-1] else "`-") + node[-1]
            if node in leaves:
                label = leaves[node] if labels is None else labels[leaves[node]]
                line += f" {label!r} = {node}"
            lines.append(line)
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"PrefixCode({np.array2string(self.lengths, separator=', ')})"

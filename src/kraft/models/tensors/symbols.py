"""A run of symbols in a payload: its tables, the length of its code, and the code."""

from typing import Any

from numpy.typing import NDArray

from kraft.coders.interleaved import InterleavedAns, lanes_within, read_tables
from kraft.errors import CorruptError, DistributionError, SymbolError
from kraft.support.wire import Fields, varints

Symbols = NDArray[Any]
Parts = list[bytes | memoryview]

CODE = "a code"
"""The name of each field that holds data rather than describes it."""
_SYMBOLS_PER_LANE = 1024
_MAX_ENTRIES, _MAX_SLOTS = 1 << 16, 1 << 21
TABLE_MEMORY = 24 * _MAX_ENTRIES + 4 * _MAX_SLOTS


def length_of(parts: Parts) -> int:
    return sum(map(len, parts))


def pack_symbols(coder: InterleavedAns, symbols: Symbols, indexes: Symbols | None = None) -> Parts:
    code = coder.encode(symbols, indexes, lanes=lanes_within(len(symbols) / _SYMBOLS_PER_LANE))
    return [coder.to_bytes() + varints(len(code)), code]


def read_small_tables(fields: Fields) -> InterleavedAns:
    """Tables that fit in `TABLE_MEMORY`."""
    coder = read_tables(fields, _MAX_ENTRIES)
    if len(coder.sizes) << coder.precision > _MAX_SLOTS:
        raise CorruptError("the tables of a piece have too many slots")
    return coder


def read_symbols(fields: Fields, symbols: Symbols, indexes: Symbols | None = None) -> None:
    """Fill `symbols` with what `pack_symbols` stored."""
    coder = read_small_tables(fields)
    try:
        coder.decode_into(symbols, fields.sized(CODE), indexes)
    except (DistributionError, SymbolError):
        raise CorruptError("the tables of a tensor do not suit its symbols") from None

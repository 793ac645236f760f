"""The blocks of RFC 1951, read into tokens and written back bit for bit.

A token is a length times 2**16 plus a distance. A literal has length 1 and distance 0, and its
value is in the content. The two alphabets share one numbering: distances start at `DISTANCES`.
Neither direction judges a stream, but both stay inside their arrays whatever it holds.
"""

import numpy as np

from kraft.jit import Array, Record, i64, inline, kernel, outline, u64
from kraft.jit.integers import bit_length, peek_bits
from kraft.jit.moves import store_word

STORED, FIXED, DYNAMIC = range(3)
LITERAL = 1 << 16
END, DISTANCES, SYMBOLS = 256, 288, 320
REPEAT, FEW_ZEROS, MANY_ZEROS, RUN_SYMBOLS = 16, 17, 18, 19
SLACK = 16
"""Spare bytes after a stream, so that whole words can be read and written."""

RUN_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15], np.uint8)
RUN_BITS = np.array([0] * 16 + [2, 3, 7], np.uint8)
RUN_BASE = np.array([1] * 16 + [3, 3, 11], np.uint8)
EXTRA_BITS = np.array(
    [0] * 261 + [n // 4 for n in range(24)] + [0] * 5 + [n // 2 for n in range(28)] + [0, 0],
    np.uint8,
)
_FIXED_LENGTHS = np.repeat([8, 9, 7, 8, 5], [144, 112, 24, 8, 32]).astype(np.uint8)
_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.int32)
_BASE = np.ones(SYMBOLS, np.int32)
_BASE[257:285] = 3 + np.cumsum([0, *1 << EXTRA_BITS[257:284].astype(int)])
_BASE[285] = 258
_BASE[DISTANCES:] = 1 + np.cumsum([0, *1 << EXTRA_BITS[DISTANCES:-1].astype(int)])
LENGTH_SYMBOL = (256 + np.searchsorted(_BASE[257:286], np.arange(259), "right")).astype(np.uint16)

BLOCK = np.dtype(
    [
        # `bit` counts through the stream, and `start` and `stop` through the content.
        *[(name, "i8") for name in ("bit", "start", "stop", "count", "kind", "final")],
        *[(name, "i8") for name in ("padding", "last_padding")],
        *[(name, "i8") for name in ("literal_codes", "distance_codes", "run_codes")],
        ("lengths", "u1", SYMBOLS),
        ("run_lengths", "u1", RUN_SYMBOLS),
        # How the header codes the lengths: a symbol, plus its extra bits times 32.
        ("runs", "u2", SYMBOLS),
        ("codes", "u2", SYMBOLS),
        ("next_codes", "i4", 17),
        ("lookup", "u2", 2 << 15),
    ],
    align=True,
)


@inline
def distance_symbol(distance: int) -> int:
    extra = bit_length(distance - 1 | 2) - 2
    return DISTANCES + 2 * extra + (distance - 1 >> extra)


@inline
def listed_symbol(block: Record, index: int) -> int:
    """The symbol whose length comes at `index` in the header's list."""
    return index if index < block.literal_codes else index - i64(block.literal_codes) + DISTANCES


@inline
def _put(stream: Array, bit: int, value: int) -> None:
    """Write up to 56 bits at `bit`, and zeros after them."""
    place = min(bit >> 3, len(stream) - 8)
    store_word(stream, place, u64(i64(stream[place]) & (1 << (bit & 7)) - 1 | value << (bit & 7)))


@inline
def _field(block: Record, stream: Array, value: int, width: int, reading: bool) -> int:
    """Read or write a number of `width` bits, and return it."""
    value = (peek_bits(stream, block.bit) if reading else value) & (1 << width) - 1
    if not reading:
        _put(stream, block.bit, value)
    block.bit += width
    return value


@inline
def _assign_codes(block: Record, lengths: Array, first: int, table: int, reading: bool) -> int:
    """Put canonical codes from `first` on in `codes`, and to read in `lookup`. Return its mask."""
    upcoming, longest = block.next_codes, 0
    upcoming[:] = 0
    for length in lengths:
        if length:
            upcoming[length + 1] += 1
            longest = max(longest, i64(length))
    for length in range(1, 16):
        upcoming[length] = (upcoming[length - 1] + upcoming[length]) * 2
    for index in range(len(lengths)):
        length, code = i64(lengths[index]), 0
        if length:
            word = upcoming[length] << 16 - length
            code = _REVERSED[word & 255] << 8 | _REVERSED[word >> 8 & 255]
            upcoming[length] += 1
            for place in range(code, reading << longest, 1 << length):
                block.lookup[u64(table + place)] = first + index
        block.codes[first + index] = code
    return (1 << longest) - 1


@inline
def _code_lengths(block: Record, stream: Array, reading: bool) -> None:
    block.literal_codes = _field(block, stream, block.literal_codes - 257, 5, reading) + 257
    block.distance_codes = _field(block, stream, block.distance_codes - 1, 5, reading) + 1
    block.run_codes = _field(block, stream, block.run_codes - 4, 4, reading) + 4
    for index in range(RUN_SYMBOLS):
        symbol, width = RUN_ORDER[index], 3 * (index < block.run_codes)
        block.run_lengths[symbol] = _field(block, stream, block.run_lengths[symbol], width, reading)
    mask = _assign_codes(block, block.run_lengths, 0, 0, reading)
    block.lengths[:] = 0
    listed, length, end = 0, 0, block.literal_codes + block.distance_codes
    for index in range(SYMBOLS):
        if listed >= end:
            break
        run = i64(
            block.lookup[peek_bits(stream, block.bit) & mask] if reading else block.runs[index]
        )
        symbol = min(run & 31, MANY_ZEROS)
        _field(block, stream, block.codes[symbol], block.run_lengths[symbol], reading)
        extra = _field(block, stream, run >> 5, RUN_BITS[symbol], reading)
        block.runs[index] = symbol | extra << 5
        length = symbol if symbol < REPEAT else length * (symbol == REPEAT)
        for _ in range(min(RUN_BASE[symbol] + extra, end - listed)):
            block.lengths[listed_symbol(block, listed)] = length
            listed += 1


@inline
def _read_tokens(block: Record, stream: Array, tokens: Array, masks: tuple[int, int]) -> None:
    bit, stop, count = block.bit, block.start, 0
    while count < len(tokens):
        word = peek_bits(stream, bit)
        symbol = block.lookup[u64(word & masks[0])]
        used, token = i64(block.lengths[symbol]), LITERAL
        if symbol == END:
            bit += used
            break
        if symbol > END:
            token = _BASE[symbol] + (word >> used & (1 << EXTRA_BITS[symbol]) - 1) << 16
            used += EXTRA_BITS[symbol]
            symbol = block.lookup[u64(1 << 15 | word >> used & masks[1])]
            used += block.lengths[symbol]
            token += _BASE[symbol] + (word >> used & (1 << EXTRA_BITS[symbol]) - 1)
            used += EXTRA_BITS[symbol]
        tokens[u64(count)] = token
        bit, stop, count = bit + used, stop + (token >> 16), count + 1
    block.bit, block.stop, block.count = bit, stop, count


@inline
def _codeword(block: Record, symbol: int, value: int) -> tuple[int, int]:
    """The code of `symbol` with the extra bits that make it `value`, and their width."""
    width = i64(block.lengths[symbol])
    return block.codes[symbol] | value - _BASE[symbol] << width, width + EXTRA_BITS[symbol]


@inline
def _write_tokens(block: Record, stream: Array, tokens: Array, content: Array) -> None:
    bit, position = block.bit, block.start
    for index in range(block.count):
        length, distance = i64(tokens[index]) >> 16, i64(tokens[index]) & 0xFFFF
        if distance:
            word, width = _codeword(block, LENGTH_SYMBOL[length], length)
            rest, more = _codeword(block, distance_symbol(distance), distance)
            word, width = word | rest << width, width + more
        else:
            word, width = _codeword(block, content[u64(position)], 1)
        _put(stream, bit, word)
        bit, position = bit + width, position + length
    block.bit = bit
    _field(block, stream, block.codes[END], block.lengths[END], False)


@outline
def transfer(block: Record, stream: Array, tokens: Array, content: Array, reading: bool) -> None:
    """Read the next block of `stream` into `block` and `tokens`, or write it from them."""
    block.final = _field(block, stream, block.final, 1, reading)
    block.kind = _field(block, stream, block.kind, 2, reading)
    if block.kind == STORED:
        block.padding = _field(block, stream, block.padding, -block.bit & 7, reading)
        block.count = _field(block, stream, block.count, 16, reading)
        _field(block, stream, ~block.count, 16, reading)
        block.stop = block.start + block.count
        if reading:
            block.bit += 8 * block.count
        else:
            for position in range(block.start, block.stop):
                _field(block, stream, content[position], 8, False)
    else:
        if block.kind == FIXED:
            for symbol in range(SYMBOLS):
                block.lengths[symbol] = _FIXED_LENGTHS[symbol]
        else:
            _code_lengths(block, stream, reading)
        masks = (
            _assign_codes(block, block.lengths[:DISTANCES], 0, 0, reading),
            _assign_codes(block, block.lengths[DISTANCES:], DISTANCES, 1 << 15, reading),
        )
        if reading:
            _read_tokens(block, stream, tokens, masks)
        else:
            _write_tokens(block, stream, tokens, content)
    if block.final:
        block.last_padding = _field(block, stream, block.last_padding, -block.bit & 7, reading)


@kernel
def read_block(blocks: Array, stream: Array, tokens: Array, content: Array) -> None:
    transfer(blocks[0], stream, tokens, content, True)

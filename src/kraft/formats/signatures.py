"""Kernels that find where a zlib stream, base64 text or an embedded file may start.

Vectors pass over the bytes, and the few places that they mark are tested one by one. Noise has a
zlib header in each 2 KiB, so its first block is tested too, which leaves about one in a megabyte.
"""

import string

import numpy as np

from kraft.jit import Array, i64, inline, kernel, outline, u8, u64
from kraft.jit.bytewise import LINE, bits_of, load_line
from kraft.jit.integers import bit_length, peek_bits
from kraft.jit.lanes import load_word, prefetch

NOTHING, ZLIB, BASE64, FILE = range(4)

_STORED, _FIXED, _DYNAMIC = range(3)
_END_OF_BLOCK = 256
_TESTED_BLOCKS, _TESTED_SYMBOLS = 3, 48
_REVERSED = np.array([int(f"{code:09b}"[::-1], 2) for code in range(512)], np.int16)

FEWEST_DIGITS = 1024
"""Shorter base64 is a field of a log or a table, which is better coded with its column."""
LONGEST_BREAK = 40
_NARROWEST, _WIDEST = 16, 200
_FEWEST_KINDS = 24
_QUARTER, _AHEAD = LINE // 4, 32 * LINE
_UPPER, _LOWER, _DECIMAL = (1 << 26) - 1, (1 << 26) - 1 << 26, (1 << 10) - 1 << 52
_PLUS, _SLASH, _NO_DIGIT = 62, 63, 64
_BACKSLASH, _SOLIDUS, _LF, _CR, _N, _R = b"\\/\n\rnr"
_VALUES = np.full(256, _NO_DIGIT, np.uint8)
_VALUES[list(f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/-_".encode())] = [
    *range(64),
    *(_PLUS, _SLASH),
]
_INDENTS = np.isin(np.arange(256), list(b' \t",'))
# By the count of digits modulo 4: the bits of the last one that must be 0 if the text ends there.
_SPARE_BITS = np.array([0, _NO_DIGIT, 15, 3], np.uint8)


@inline
def _has_complete_code(data: Array, bit: int) -> bool:
    """Whether a dynamic block's counts are in range, and its code of lengths fills Kraft's sum."""
    counts, total = peek_bits(data, bit), 0
    for index in range((counts >> 10 & 15) + 4):
        total += 128 >> (peek_bits(data, bit + 14 + 3 * index) & 7) & 127
    return total == 128 and counts & 31 < 30 and counts >> 5 & 31 < 30


@inline
def _fixed_symbol(word: int) -> tuple[int, int]:
    """The symbol of the fixed code that `word` starts with, and its width."""
    code = i64(_REVERSED[word & 511])
    if code < 96:
        return _END_OF_BLOCK + (code >> 2), 7
    if code < 384:
        return (code >> 1) - 48, 8
    return ((code >> 1) + 88, 8) if code < 400 else (code - 256, 9)


@outline
def _starts_like_deflate(data: Array, start: int) -> bool:
    """Whether nothing in the first blocks from `start` on rules out a zlib stream with content."""
    bit, size, adler, copies = 8 * start, 0, 1, False
    for _ in range(_TESTED_BLOCKS):
        header, bit = peek_bits(data, bit), bit + 3
        if header >> 1 & 3 == _STORED:
            lengths = peek_bits(data, bit + 7 & ~7)
            return (lengths ^ lengths >> 16) & 0xFFFF == 0xFFFF and lengths & 0xFFFF >= header & 1
        if header >> 1 & 3 != _FIXED:
            return header >> 1 & 3 == _DYNAMIC and _has_complete_code(data, bit)
        for count in range(_TESTED_SYMBOLS + 1):
            if count == _TESTED_SYMBOLS or bit >> 3 > len(data) - 12:
                return True
            symbol, width = _fixed_symbol(peek_bits(data, bit))
            bit += width
            if symbol == _END_OF_BLOCK:
                break
            if symbol < _END_OF_BLOCK:
                size, adler = size + 1, adler + symbol
                continue
            # `size` takes each length at its greatest, and each distance is taken at its least.
            extra = max(symbol - 261 >> 2, 0) % 6
            code = i64(_REVERSED[peek_bits(data, bit + extra) & 31]) >> 4
            more = max((code >> 1) - 1, 0)
            if symbol > 285 or min(code, 2 + (code & 1)) << more >= size:
                return False
            bit, copies = bit + extra + 5 + more, True
            size += symbol - 254 if symbol < 265 else 258
        if header & 1:
            stored = peek_bits(data, bit + 7 & ~7) >> 16
            return copies or (size > 0 and (stored & 255) << 8 | stored >> 8 & 255 == adler)
    return True


@inline
def _marks(data: Array, start: int, signatures: tuple[int, ...]) -> int:
    """A bit for each of 64 places that has a zlib header, or the first two bytes of a signature."""
    first, second = load_line(data, start), load_line(data, start + 1)
    # A header is a multiple of 31. Where its fixed bits are right, it is congruent to this sum.
    folded = (first >> u8(2)) + (second >> u8(5)) + (second & u8(31))
    # Zero stands for a find, since arithmetic is quicker than comparing.
    faults = first & u8(0x8F) ^ u8(8) | second & u8(0x20) | min(folded ^ u8(31), folded ^ u8(62))
    for signature in signatures:
        faults = min(faults, first ^ u8(signature) | second ^ u8(signature >> 8))
    return bits_of(faults == u8(0))  # type: ignore[no-any-return]


@inline
def _kind_at(data: Array, position: int, signatures: tuple[int, ...]) -> int:
    word = i64(load_word(data, position))
    for signature in signatures:
        if word & 0xFFFFFF == signature:
            return FILE
    is_header = word & 0x208F == 8 and ((word & 255) << 8 | word >> 8 & 255) % 31 == 0
    return ZLIB if is_header and _starts_like_deflate(data, position + 2) else NOTHING


@inline
def _digits(data: Array, start: int) -> int:
    """A bit for each of 64 bytes that may belong to a line of base64."""
    own = load_line(data, start)
    digits = ((own | u8(32)) - u8(97) < u8(26)) | (own - u8(_SOLIDUS) < u8(11))
    others = (own == u8(43)) | (own == u8(45)) | (own == u8(95)) | (own == u8(_BACKSLASH))
    return bits_of(digits | others)  # type: ignore[no-any-return]


@inline
def _fills(bits: int, quarter: int) -> bool:
    return not ~bits & 0xFFFF << _QUARTER * quarter


@outline
def _next_marked(data: Array, start: int, signatures: tuple[int, ...]) -> tuple[int, int, int]:
    """The first line from `start` on with marks, those, and the ones among them for base64.

    A line of 47 digits fills two quarters in a row, and one of them has an odd number.
    """
    marks = filled = 0
    while start < len(data):
        prefetch(data, min(start + _AHEAD, len(data) - 1))
        marks, printable = (
            _marks(data, start, signatures),
            bits_of(load_line(data, start) < u8(128)),
        )
        if _fills(printable, 1) or _fills(printable, 3):
            digits = _digits(data, start)
            filled = _fills(digits, 1) << _QUARTER | _fills(digits, 3) << 3 * _QUARTER
        if marks | filled:
            break
        start += LINE
    return start, marks | filled, filled


@inline
def _is_amid_digits(data: Array, position: int) -> bool:
    """Whether digits fill the quarter of a line from `position` on, and the one before or after."""
    around = _digits(data, position - _QUARTER)
    return _fills(around, 1) and (_fills(around, 0) or _fills(around, 2))


@inline
def _is_escape(data: Array, position: int, letter: int) -> bool:
    return (
        position + 1 < len(data) and data[position] == _BACKSLASH and data[position + 1] == letter
    )


@inline
def _line_start(data: Array, position: int, floor: int) -> int:
    """Where the digits before `position` start, not counting the letter of an escape."""
    while position > floor and (
        _VALUES[data[position - 1]] != _NO_DIGIT or _is_escape(data, position - 1, _SOLIDUS)
    ):
        position -= 1
    return position + (position > 0 and data[position - 1] == _BACKSLASH)


@inline
def _break_length(data: Array, start: int) -> int:
    """The length of a line break, real or escaped, with the indent and the quotes after it."""
    position = start
    while position < min(start + LONGEST_BREAK, len(data)):
        if _is_escape(data, position, _N) or _is_escape(data, position, _R):
            position += 2
        elif data[position] in (_LF, _CR) or (position > start and _INDENTS[data[position]]):
            position += 1
        else:
            break
    return position - start


@inline
def _repeats(data: Array, position: int, source: int, length: int) -> bool:
    same = position + length <= len(data)
    for offset in range(length * same):
        same &= data[position + offset] == data[source + offset]
    return same


TEXT = np.dtype(
    [
        # Where the last whole byte ends, the digits before that, and a bit for each value seen.
        *[(name, "i8") for name in ("stop", "digits", "seen")],
        *[(name, "i8") for name in ("first", "width", "break_start", "break_length", "last_line")],
        # The first byte of how the digits 62 and 63 are spelled, or 0 until they occur.
        ("spellings", "u1", 2),
    ],
    align=True,
)


@inline
def _pass_line(
    text: Array, data: Array, position: int, count: int, last: int, ends: bool
) -> tuple[int, int]:
    """Pass digits until there are `last` in all. Only a text that `ends` stops inside a group."""
    stop, digits, seen = text.stop, text.digits, text.seen
    while count < last and position < len(data):
        byte = data[u64(position)]
        value, step = i64(_VALUES[byte]), 1
        if value >= _PLUS:
            if _is_escape(data, position, _SOLIDUS):
                value, step = _SLASH, 2
            if value == _NO_DIGIT or text.spellings[value - _PLUS] not in (u8(0), byte):
                break
            text.spellings[value - _PLUS] = byte
        position, count, seen = position + step, count + 1, seen | 1 << value
        if not (value | _NO_DIGIT) & _SPARE_BITS[count & 3] and (ends or not count & 3):
            stop, digits = position, count
    text.stop, text.digits, text.seen = stop, digits, seen
    return position, count


@outline
def _measure(text: Array, data: Array, start: int, ends: bool) -> int:
    """Follow the lines from `start` on, while they keep their width. Return where that stopped."""
    text.stop = text.digits = text.seen = text.width = text.break_length = 0
    text.spellings[:], text.last_line = 0, start
    position, count = _pass_line(text, data, start, 0, len(data), ends)
    text.first, text.break_start = count, position
    if _NARROWEST <= count <= _WIDEST:
        text.break_length = _break_length(data, position)
    while text.break_length and _repeats(data, position, text.break_start, text.break_length):
        text.last_line, before = position + text.break_length, count
        last = count + (text.width or _WIDEST)
        position, count = _pass_line(text, data, text.last_line, count, last, ends)
        text.width = text.width or max(count - before, text.first)
        if count - before < text.width:
            break
    return position


@kernel
def measure(texts: Array, data: Array, ends: bool) -> int:
    """Describe in `texts[0]` the base64 that `data` starts with, and return how far it was read."""
    return _measure(texts[0], data, 0, ends)


@inline
def _is_varied(seen: int) -> bool:
    """Hexadecimal, base 32, numbers and the sequences of genes are not."""
    kinds = 0
    for value in range(64):
        kinds += seen >> value & 1
    return kinds >= _FEWEST_KINDS and min(seen & _UPPER, seen & _LOWER, seen & _DECIMAL) > 0


@kernel
def find(data: Array, signatures: tuple[int, ...], texts: Array) -> tuple[int, int]:
    """The first place where something may start, and its kind. The last 16 bytes are left out.

    Each signature is three bytes, the first lowest. `texts` has room for one `TEXT`.
    """
    text, measured, stop, start = texts[0], 0, len(data) - _QUARTER, -LINE
    while start < stop:
        start, marks, filled = _next_marked(data, start + LINE, signatures)
        while marks:
            lowest = marks & -marks
            position, marks = start + bit_length(lowest) - 1, marks ^ lowest
            if lowest & filled and position >= measured and _is_amid_digits(data, position):
                first = _line_start(data, position, measured)
                end = _measure(text, data, first, True)
                may_be_long = text.digits >= FEWEST_DIGITS or end + LONGEST_BREAK >= len(data)
                if may_be_long and _is_varied(text.seen):
                    return first, BASE64
                measured = text.last_line if text.last_line > first else end
            # Nothing starts amid digits, and each call would measure the rest of them again.
            if measured - _QUARTER <= position < stop:
                kind = _kind_at(data, position, signatures)
                if kind != NOTHING:
                    return position, kind
    return len(data), NOTHING

"""Classes of bytes, and the spellings of times and addresses, which read as one number."""

import re

import numpy as np

from kraft.jit import Array, i64, inline, outline, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import load_word

DIGIT, LOWER, UPPER, HEX, OTHER_WORD, JOINER = (1 << bit for bit in range(6))
LETTER, ALPHANUMERIC = LOWER | UPPER, DIGIT | LOWER | UPPER
WORD = ALPHANUMERIC | OTHER_WORD
_ONES = 0x0101010101010101
ZERO, _COMMA, _POINT = b"0,."
MONTHS = np.frombuffer(b"JanFebMarAprMayJunJulAugSepOctNovDec", np.uint8)

_MEMBERS = {
    DIGIT: rb"\d",
    LOWER: rb"[a-z]",
    UPPER: rb"[A-Z]",
    HEX: rb"[\da-fA-F]",
    OTHER_WORD: rb"[_\x80-\xff]",
    JOINER: rb"[-./+@%~]",
}
CLASSES = np.array(
    [
        sum(bit for bit, members in _MEMBERS.items() if re.match(members, bytes([byte])))
        for byte in range(256)
    ],
    np.uint8,
)

_DAY = 24 * 60 * 60
_UNITS = {
    "Y": (13 * 32 * _DAY, 0),
    "M": (32 * _DAY, 13),
    "N": (32 * _DAY, 13),
    "D": (_DAY, 32),
    "h": (60 * 60, 24),
    "m": (60, 60),
    "s": (1, 60),
    **{name: (1 << 8 * place, 256) for place, name in enumerate("dcba")},
}
"""The weight and the radix of each. No calendar is needed, as the number only has to rise."""

_DATES = "YYYY-MM-DD", "DD-NNN-YYYY", "NNN DD YYYY", "MM/DD/YYYY", "DD-MM-YYYY", "M/D/YYYY"
_SPELLINGS = [
    *(date + time for date in _DATES for time in ("-hh-mm-ss", " h:mm:ss", " hh:mm", " h:mm", "")),
    *(f"{date} hh:mm:ss" for date in ("NNN DD", "NNN  D", "YY-MM-DD", "MM-DD", "MMDD")),
    *("YYYYMMDD-hhmmss", "hh:mm:ss", "h:mm:ss", "hh:mm", "a.b.c.d"),
]
"""The first that fits is taken. A single letter takes any digits, and - any one separator."""

ANY_SEPARATOR, MONTH_NAME = 256, 257
PART = np.dtype([(name, "i8") for name in ("symbol", "width", "weight", "radix", "skip")])
"""`width` digits, or else a `symbol`, which is 0 at the end. `skip` leads past like spellings."""


def _parts(spelling: str) -> list[tuple[int, int, int, int]]:
    return [
        (MONTH_NAME * (run[0] == "N"), len(run) * (run[0] != "N"), *_UNITS[run[0]])
        if run[0] in _UNITS
        else (ANY_SEPARATOR if run == "-" else ord(run), 0, 0, 0)
        for run in (each[0] for each in re.finditer(r"(\w)\1*|.", spelling))
    ]


def _parts_table() -> Array:
    spellings = [_parts(each) for each in _SPELLINGS]
    table = np.zeros((len(spellings), max(map(len, spellings)) + 1), PART)
    for index, parts in enumerate(spellings):
        for place, part in enumerate([*parts, (0, 0, 0, 0)]):
            skip = index + 1
            while skip < len(spellings) and spellings[skip][: place + 1] == [*parts[:place], part]:
                skip += 1
            table[index, place] = *part, skip
    return table


PARTS = _parts_table()


@inline
def has(text: Array, at: int, classes: int) -> bool:
    return bool(CLASSES[text[u64(at)]] & classes)


@inline
def end_of(text: Array, at: int, stop: int, classes: int) -> int:
    while at < stop and has(text, at, classes):
        at += 1
    return at


@inline
def below(word: int, limit: int) -> int:
    """A bit for the first of eight bytes that is below `limit`, and perhaps for later ones."""
    return u64((word - u64(_ONES * limit)) & ~word & u64(_ONES) * u64(128))


@inline
def next_of(text: Array, at: int, stop: int, one: int, other: int, third: int) -> int:
    """The position of the next of three bytes, or `stop`. It looks at eight bytes a time."""
    while at < stop:
        word, ones = load_word(text, at), u64(_ONES)
        found = below(word ^ ones * u64(one), 1) | below(word ^ ones * u64(other), 1)
        found |= below(word ^ ones * u64(third), 1)
        if found:
            return min(at + (bit_length(found & u64(0) - found) >> 3) - 1, stop)
        at += 8
    return stop


@inline
def value_of(text: Array, start: int, stop: int) -> int:
    value = 0
    for at in range(start, stop):
        value = 10 * value + i64(text[u64(at)]) - ZERO
    return value


@inline
def _month(text: Array, at: int) -> int:
    for month in range(12):
        first = 3 * month
        starts_alike = text[at] == MONTHS[first] and text[at + 1] == MONTHS[first + 1]
        if starts_alike and text[at + 2] == MONTHS[first + 2]:
            return month + 1
    return 13


@inline
def read_part(part: Array, text: Array, at: int, stop: int) -> tuple[int, int]:
    """Its end, which is 0 if it does not fit, and its value."""
    end, value = at + 1, 0
    if part.width:
        end = end_of(text, at, min(stop, at + (part.width if part.width > 1 else 3)), DIGIT)
        value = value_of(text, at, end)
        fits = end - at == part.width or (part.width == 1 and end > at and text[at] != ZERO)
    elif part.symbol == MONTH_NAME:
        end, value, fits = at + 3, _month(text, at), True
    elif part.symbol == ANY_SEPARATOR:
        fits = text[at] >= ord(" ") and text[at] != _COMMA and not has(text, at, ALPHANUMERIC)
        fits |= text[at] == ord("T")
    else:
        fits = text[at] == part.symbol
    return (end if fits and end <= stop and not value >= part.radix > 0 else 0), value


@inline
def _is_plain_number(text: Array, start: int, stop: int) -> bool:
    """A shortcut for most of what has no spelling."""
    point = end_of(text, start, stop, DIGIT)
    if text[point] != _POINT:
        return bool(text[point] == _COMMA)
    return bool(text[end_of(text, point + 1, stop, DIGIT)] != _POINT)


@outline
def match_spelling(text: Array, start: int, stop: int) -> tuple[int, int, int]:
    """The spelling of a time or an address at `start`, its end and its number, or else -1."""
    spelling = len(PARTS) * _is_plain_number(text, start, min(stop, start + 32))
    while spelling < len(PARTS):
        at, place, number = start, 0, 0
        while at and (PARTS[spelling, place].symbol or PARTS[spelling, place].width):
            at, value = read_part(PARTS[spelling, place], text, at, stop)
            number, place = number + value * PARTS[spelling, place].weight, place + (at > 0)
        if at and not (at < stop and has(text, at, DIGIT)):
            return spelling, at, number
        spelling = PARTS[spelling, place].skip
    return -1, start, 0

"""Choose the alphabet in which a field's identifiers are numbers: hex, base 62 or the like."""

import functools
import string
from typing import NamedTuple

import numpy as np

from kraft.encoder.columns import characters as ch
from kraft.jit import Array, i64, kernel, u64
from kraft.models.piece import Bytes

NOT_A_DIGIT = 255
_MINUS, _PLUS, _POINT = b"-+."
_ALL, _DECIMAL, _LOWER_HEX, _UPPER_HEX, _RANDOM, _LOWER, _UPPER = range(256, 263)
"""A census counts each byte, and then the bytes in runs of these natures."""
_SYMBOLS, _SYMBOL_SHARE = b"+/-_", (0.007, 0.028)
"""A symbol is a digit if it is about as common as one of 64."""


class Alphabet(NamedTuple):
    words: Array
    digits: Array
    """The value of each byte."""
    width: int
    """How many digits fit in a number."""
    takes_all: bool
    """Whether even a short run of decimal digits is a number in this alphabet."""


@functools.cache
def _alphabet(words: bytes, takes_all: bool) -> Alphabet:
    members, digits = np.array(list(words), np.uint8), np.full(256, NOT_A_DIGIT, np.uint8)
    digits[members] = range(len(words))
    width = max(width for width in range(19) if len(words) ** width <= 1 << 60)
    return Alphabet(members, digits, width, takes_all)


@kernel
def _take_census(text: Bytes, starts: Array, stops: Array, stride: int, census: Array) -> None:
    for cell in range(0, len(starts), stride):
        at, stop = starts[cell], min(stops[cell], starts[cell] + 1024)
        census[_ALL] += stop - at
        while at < stop:
            start, seen, in_hex, changes, digits, last = at, 0, ch.HEX, 0, 0, 0
            at += 2 * (text[at] == ch.ZERO and text[at + 1] == ord("x"))
            while at < stop and ch.has(text, at, ch.ALPHANUMERIC):
                own = i64(ch.CLASSES[text[u64(at)]])
                changes, last = changes + (own & ch.ALPHANUMERIC != last), own & ch.ALPHANUMERIC
                seen, in_hex, digits, at = (
                    seen | own,
                    in_hex & own,
                    digits + (own & ch.DIGIT),
                    at + 1,
                )
            letters = seen & ch.LETTER
            has_exponent = digits == at - start - 1 and (
                text[start - 1] == _POINT or text[at] == _MINUS or text[at] == _PLUS
            )
            if in_hex and digits and letters in (ch.LOWER, ch.UPPER) and not has_exponent:
                census[_LOWER_HEX if letters == ch.LOWER else _UPPER_HEX] += at - start
            elif at - start >= 8 and digits and 3 * changes > at - start + 3:
                census[_RANDOM] += at - start
                census[_LOWER] += letters & ch.LOWER
                census[_UPPER] += letters & ch.UPPER
            else:
                census[_DECIMAL] += digits
            census[text[at]] += at < stop
            at += 1


def choose_alphabet(
    text: Bytes, starts: Array, stops: Array, stride: int, share: float
) -> Alphabet | None:
    """From every `stride`th cell. None unless numbers make up over a `share` of them."""
    census = np.zeros(_UPPER + 1, np.int64)
    _take_census(text, starts, stops, stride, census)
    size, decimal, lower_hex, upper_hex, random, lower, upper = census[_ALL:].tolist()
    if decimal + lower_hex + upper_hex + random <= share * size:
        return None
    if random > max(size / 4, lower_hex + upper_hex):
        words = (
            string.digits
            + string.ascii_uppercase * bool(upper)
            + string.ascii_lowercase * bool(lower)
        )
        least, most = (share * size for share in _SYMBOL_SHARE)
        return _alphabet(
            words.encode() + bytes(x for x in _SYMBOLS if least < census[x] < most), False
        )
    letters = b"ABCDEF" if upper_hex > lower_hex else b"abcdef"
    return _alphabet(b"0123456789" + letters, max(lower_hex, upper_hex) > decimal / 2)

"""Where the strings, words, numbers and items of free text begin and end."""

import numpy as np

from kraft.encoder.columns import characters as ch
from kraft.encoder.columns.characters import has
from kraft.encoder.columns.dialects import QUOTE, SPACE
from kraft.jit import Array, i64, inline, u64

_APOSTROPHE, _BACKSLASH, _COLON, _COMMA, _SLASH = b"'\\:,/"
OPENERS, _CLOSERS = np.frombuffer(b"([{", np.uint8), np.frombuffer(b")]}", np.uint8)
PATH = 1 << 62
"""Among a token's joiners, if any of them is a slash."""


@inline
def opens_string(text: Array, at: int) -> bool:
    """Only the first of several quotes does, so that a search for the end fails at most once."""
    byte, before = text[u64(at)], text[u64(at - 1)]
    is_quote = (byte == QUOTE) | (byte == _APOSTROPHE)
    return bool(
        is_quote and not has(text, at - 1, ch.WORD) and (before != _BACKSLASH) & (before != byte)
    )


@inline
def string_end(text: Array, at: int, stop: int, line_end: int) -> int:
    """The position after the string that opens at `at`, or 0 if its line has no end to it."""
    quote, end = i64(text[at]), at + 1
    while True:
        end = ch.next_of(text, end, stop, quote, line_end, _BACKSLASH)
        if end >= stop or text[u64(end)] == line_end:
            return 0
        if text[u64(end)] == quote and text[u64(end + 1)] != quote:
            return 0 if has(text, end + 1, ch.ALPHANUMERIC) else end + 1
        end += 2


@inline
def names_object(text: Array, end: int) -> bool:
    """Whether a brace follows the colon after a key."""
    after = end + (text[end] == SPACE) + 1
    return bool(text[after + (text[after] == SPACE)] == OPENERS[2])


@inline
def token_at(text: Array, at: int, stop: int) -> tuple[int, int, int]:
    """The end of a word, number, path or address, its digits, and its joiners, a byte each."""
    digits = joiners = 0
    in_hex = True
    while at < stop:
        byte = text[u64(at)]
        if has(text, at, ch.WORD):
            digits += has(text, at, ch.DIGIT)
            in_hex &= has(text, at, ch.HEX)
        elif byte == _SLASH or (
            has(text, at, ch.JOINER) and has(text, at + 1, ch.WORD | ch.JOINER)
        ):
            is_path = PATH * (byte == _SLASH) | joiners & PATH
            joiners, in_hex = (joiners & (1 << 48) - 1) << 8 | byte | is_path, False
        elif not (byte == _COLON and (text[at + 1] == _SLASH or (in_hex and _goes_on(text, at)))):
            break
        at += 1
    return at, digits, joiners


@inline
def _goes_on(text: Array, at: int) -> bool:
    return has(text, at + 1, ch.HEX) or (text[at + 1] == _COLON and has(text, at + 2, ch.HEX))


@inline
def is_listed(text: Array, start: int, stop: int) -> bool:
    """Whether a token is an item of a tuple, as in SQL."""
    before = text[start - 1 - (text[start - 1] == SPACE)]
    after = text[stop]
    return bool(
        (before == _COMMA and (after == _COMMA or after == _CLOSERS[0]))
        or (before == OPENERS[0] and after == _COMMA)
    )


@inline
def spelled_end(text: Array, at: int, stop: int, listed: bool) -> tuple[int, int]:
    """The spelling of a time or an address, which may have spaces in it, and its token's end."""
    spelling, end, _ = ch.match_spelling(text, at, stop)
    if text[end] == _COMMA and ch.end_of(text, end + 1, stop, ch.DIGIT) == end + 4 and not listed:
        end += 1
    return spelling, token_at(text, end, stop)[0] if spelling >= 0 else at


@inline
def opens_next_item(text: Array, at: int) -> bool:
    """Whether a bracket opens after one of its kind has closed, as between rows of an array."""
    before = at - 1 - (text[at - 1] == SPACE)
    for kind in range(len(OPENERS)):
        if text[at] == OPENERS[kind]:
            return bool(text[before] == _COMMA and text[before - 1] == _CLOSERS[kind])
    return False

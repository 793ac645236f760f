"""Tell from a few lines whether they are a delimited table, and where its cells end."""

import collections
import re

import numpy as np

from kraft.encoder.columns.characters import DIGIT, LETTER, has, next_of
from kraft.jit import Array, i64, inline, outline, u64
from kraft.jit.lanes import load_word

QUOTE, LF, CR, SPACE, TAB, _COMMA = b'"\n\r \t,'
_USUAL, _RARE = b"\t;,", b"|\x01\x1f^~: "
SEPARATORS = len(_USUAL) + 1
_AS_IN_TEXT = {
    ord(":"): re.compile(rb"\d\d:\d\d:\d\d|(?:\b[\da-fA-F]{1,4}:){4}|: |\{"),
    SPACE: re.compile(rb"[:,]"),
}
"""Times and addresses have colons, and logs have spaces, but there they separate no cells."""
_QUOTED = re.compile(rb'"[^"\n]*"')
LINES = 16
_LONGEST_QUOTED, _LONGEST_SNIFF = 1 << 13, 1 << 18
_NESTING, _VALUES = 1000, int.from_bytes(b"\0 VALUES", "little")
"""A sign of JSON, XML or SQL counts as so many words of prose."""
_NESTED = np.frombuffer(b"{[(<", np.uint8)


def separator_table(lines: list[bytes]) -> Array:
    """For each byte, its place among the separators, or their number. Then those separators.

    The last is the first rare one that nearly all of these lines hold equally often.
    """
    bare, spare = _QUOTED.sub(b"", b"\n".join(lines)), _RARE[0]
    for rare in _RARE:
        if rare not in bare or (rare in _AS_IN_TEXT and _AS_IN_TEXT[rare].search(bare)):
            continue
        counts = collections.Counter(each.count(rare) for each in bare.split(b"\n"))
        count, agreeing = counts.most_common(1)[0]
        if count and agreeing >= 0.9 * len(lines):
            spare = rare
            break
    table = np.full(256 + SEPARATORS, SEPARATORS, np.uint8)
    table[256:] = separators = [*_USUAL, spare]
    table[separators] = range(SEPARATORS)
    return table


@inline
def _past_quotes(text: Array, at: int, stop: int) -> int:
    """The position after the quotes that open at `at`, or after that byte if none close them."""
    end, stop = at + 1, min(stop, at + _LONGEST_QUOTED)
    while end < stop:
        end = next_of(text, end, stop, QUOTE, QUOTE, QUOTE) + 2
        if end - 2 < stop and text[u64(end - 1)] != QUOTE:
            return end - 1
    return at + 1


@inline
def cell_end(text: Array, at: int, stop: int, separator: int, line_end: int) -> int:
    """Tables with tabs quote nothing."""
    start = at
    if text[u64(at)] == QUOTE and separator != TAB:
        at = _past_quotes(text, at, stop)
    at = next_of(text, at, stop, separator, line_end, line_end)
    return at - (at > start and text[u64(at)] == LF and text[u64(at - 1)] == CR)


@outline
def holds_names(text: Array, at: int, stop: int, separator: int, line_end: int) -> bool:
    """Whether no cell of a line starts with a digit, as in a header."""
    while not (has(text, at, DIGIT) or (has(text, at + 1, DIGIT) and not has(text, at, LETTER))):
        at = cell_end(text, at, stop, separator, line_end) + 1
        if at > stop or text[at - 1] != separator:
            return True
    return False


@inline
def _count_line(
    text: Array, at: int, stop: int, line_end: int, separators: Array, counts: Array
) -> int:
    """Count a line's separators, and last the marks of prose or of nesting. Return its end."""
    first = at
    counts[:] = 0
    for mark in _NESTED:
        counts[-1] += _NESTING * (text[at] == mark)
    while at < stop and text[u64(at)] != line_end:
        byte, before = text[u64(at)], text[u64(at - 1)]
        opens_cell = at == first or separators[before] < SEPARATORS
        if byte == QUOTE and opens_cell and before != TAB:
            at = _past_quotes(text, at, stop)
            counts[-1] += _NESTING * (text[at] == ord(":") and separators[text[at]] == SEPARATORS)
            continue
        if separators[byte] < SEPARATORS:
            inside = at > first and text[at + 1] != line_end and text[at + 1] != CR
            counts[separators[byte]] += inside
        elif byte == SPACE and not opens_cell:
            counts[-1] += 1 + _NESTING * (load_word(text, at) << u64(8) == u64(_VALUES))
        elif byte == SPACE:
            counts[-2] += 1
        at += 1
    return at + 1


@inline
def _commonest(counts: Array, lines: int, index: int, usual: int) -> tuple[int, int, int]:
    """Of one separator: its commonest count, the lines with that, and the lines that have any."""
    best = agreeing = having = 0
    for line in range(lines):
        count, alike = i64(counts[line, index]), 0
        for other in range(lines):
            alike += counts[other, index] == count
        alike += lines * (count == usual)
        having += count > 0
        if count and alike > agreeing:
            best, agreeing = count, alike
    return best, agreeing, having


@outline
def sniff(
    text: Array, at: int, stop: int, line_end: int, usual: int, separators: Array, counts: Array
) -> tuple[int, int]:
    """The dialect of the lines from `at` on, and the end of those that were read.

    A dialect is `separators in a line << 8 | separator`, or 0 for free text. While any line has
    the `usual` one, the others are its ragged rows.
    """
    stop, lines, prose, padding = min(stop, at + _LONGEST_SNIFF), 0, 0, 0
    while at < stop and lines < LINES:
        at = _count_line(text, at, stop, line_end, separators, counts[lines])
        prose, padding = prose + min(counts[lines, -1], _NESTING), padding + counts[lines, -2]
        lines += 1
    dialect = best = 0
    for index in range(SEPARATORS):
        separator = i64(separators[256 + index])
        own = usual >> 8 if usual & 255 == separator else -1
        count, agreeing, having = _commonest(counts, lines, index, own)
        plain = 2 * prose <= count * lines
        fewest = 2 if agreeing >= lines == LINES else 4
        wide = count >= fewest and 4 * padding < count * lines and 2 * prose < _NESTING * lines
        regular = 3 * agreeing >= lines and 3 * having >= 2 * lines and lines >= 3
        score = count if separator in (_COMMA, SPACE) else 4 * count
        if regular and (separator == TAB or plain or wide) and score > best:
            dialect, best = count << 8 | separator, score
    return dialect, at

"""Templates: text with gaps, stored one to a line, and parsed into steps that a kernel can follow.

A step is a run of literal bytes, then a mark that says what to print or that the template ends.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kraft.errors import CorruptError
from kraft.jit import Array, Record, i64, inline, kernel, u64
from kraft.jit.integers import unzigzag
from kraft.models.columns.tree import ColumnType, Tree

SLACK = 128
"""Text is copied in whole vectors, so each buffer of it has this much room after its end."""
MAX_WIDTH, MAX_PLACES, MAX_WORD, MAX_WORDS = 20, 8, 4, 255


class Mark(IntEnum):
    """Each byte up to FLOAT32 is a mark, as is END. Marks are followed by their varints."""

    ESCAPE = 0
    """The next byte is a literal."""
    TEXT = 1
    """child: its next cell."""
    DIGITS = 2
    """child, width, divisor, modulus: a number's quotient, in at least `width` decimal digits."""
    FRACTION = 3
    """child, width, places, point: its last `places` digits, less zeros at the end past `width`."""
    WORDS = 4
    """child, width, divisor, modulus, length, words: `width` digits, each as a word of a list."""
    FLOAT32 = 5
    """child: the float32 with a number's bits, in the digits that tell it from other float64."""
    END = ord("\n")


SAME_NUMBER = 0
"""In place of a child. Any other is 1 plus the zigzag of its distance from the next in turn."""

STEP = np.dtype(
    [
        *[(name, "i4") for name in ("start", "length", "child", "words")],
        *[(name, "u1") for name in ("mark", "width", "size")],
        *[(name, "u8") for name in ("divisor", "modulus")],
    ],
    align=True,
)


class Templates(NamedTuple):
    text: Array
    steps: Array
    firsts: Array
    """The first step of each template, and one past the last of all."""


NO_TEMPLATES = Templates(np.zeros(SLACK, np.uint8), np.empty(0, STEP), np.empty(0, np.int32))


@inline
def is_mark(byte: int) -> bool:
    return bool((byte <= Mark.FLOAT32.value) | (byte == Mark.END.value))


@inline
def _number(text: Array, at: int) -> tuple[int, int]:
    """A varint of up to nine bytes, and the position after it."""
    value = 0
    for shift in range(0, 63, 7):
        byte, at = i64(text[at]), at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            break
    return value, at


@inline
def _read_arguments(step: Record, text: Array, at: int) -> int:
    """Return the position after them, or -1 if one is out of bounds."""
    if step.mark == Mark.TEXT or step.mark == Mark.FLOAT32:
        return at
    width, at = _number(text, at)
    first, at = _number(text, at)
    second, at = _number(text, at)
    step.width, step.divisor, step.modulus = width, first, second
    if step.mark == Mark.FRACTION:
        step.size, step.words, step.divisor = first, second, 1
        step.modulus = 10 ** min(first, MAX_PLACES)
        return at if width <= first <= MAX_PLACES and first and second < 256 else -1
    if not (0 < width <= MAX_WIDTH and first):
        return -1
    if step.mark == Mark.DIGITS:
        return at
    size, at = _number(text, at)
    step.size, step.words = size, at
    return at + size * second if 0 < size <= MAX_WORD and 0 < second <= MAX_WORDS else -1


@inline
def _read_gap(step: Record, tree: Tree, column: Record, text: Array, at: int) -> int:
    """As `_read_arguments`, with the child in front. `column.cursor` is the next child in turn."""
    code, at = _number(text, at)
    if code != SAME_NUMBER:
        ordinal = column.cursor + unzigzag(code - 1)
        if not 0 <= ordinal < column.children:
            return -1
        step.child, column.cursor = tree.children[column.first_child + ordinal], ordinal + 1
    elif not column.cursor:
        return -1
    is_number = code == SAME_NUMBER or tree.columns[step.child].type == ColumnType.NUMBER
    return -1 if is_number == (step.mark == Mark.TEXT) else _read_arguments(step, text, at)


@kernel
def _parse(tree: Tree, templates: Templates) -> bool:
    text, steps, firsts = templates
    size, at, start, count = len(text) - SLACK, 0, 0, 0
    for column in tree.columns:
        for template in range(column.size if column.type <= ColumnType.TEMPLATES else 0):
            firsts[column.first_template + template], column.cursor, mark = count, 0, 0
            while mark != Mark.END:
                while at < size and not is_mark(text[u64(at)]):
                    at += 1
                if at >= size or count == len(steps):
                    return False
                step, mark, count = steps[count], i64(text[at]), count + 1
                step.start, step.length, step.mark, step.child = start, at - start, mark, 0
                start = at = at + 1
                if mark == Mark.ESCAPE:
                    at += 1
                elif mark != Mark.END:
                    start = at = _read_gap(step, tree, column, text, at)
                    if at < 0:
                        return False
    firsts[-1] = count
    return bool(at == size)


def parse(tree: Tree, text: Array, most_steps: int) -> Templates:
    """The templates of all columns, from their text, which ends with `SLACK` spare bytes."""
    last = tree.columns[-1]
    count = last["first_template"] + last["size"] * (last["type"] <= ColumnType.TEMPLATES)
    if count <= most_steps:
        templates = Templates(text, np.empty(most_steps, STEP), np.empty(count + 1, np.int32))
        if _parse(tree, templates):
            return templates
    raise CorruptError("the templates of a table are malformed")


@inline
def steps_of(templates: Templates, column: Record, value: int) -> tuple[int, int]:
    """The first step of a cell's template, and its last, which is END."""
    template = u64(column.first_template + value)
    return i64(templates.firsts[template]), i64(templates.firsts[template + u64(1)]) - 1

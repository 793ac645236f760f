"""From a tree of columns back to its text.

Columns are rendered from the last to the first, so each finds its children done. The value of a
rendered cell is `start << 32 | length` in the pool, which begins with the text of the templates.
"""

import numpy as np

from kraft.errors import CorruptError
from kraft.jit import Array, Record, i64, inline, kernel, u16, u64
from kraft.jit.words import load_words, store_words
from kraft.models.columns.numerals import print_digits, print_float32, print_fraction, print_words
from kraft.models.columns.templates import SLACK, Mark, Templates, steps_of
from kraft.models.columns.tree import ColumnType, Tree
from kraft.models.piece import Bytes

_MINUS = ord("-")
_VECTOR = 32
_LENGTH = (1 << 32) - 1
_NO_ROOM = 1 << 40


@inline
def _copy(out: Array, at: int, pool: Array, start: int, length: int) -> int:
    """Return the end, or one far past that of `out` if the bytes do not fit."""
    if at + length > len(out) - SLACK:
        return _NO_ROOM
    store_words(out, at, load_words(pool, start, u16))
    for done in range(_VECTOR, length, _VECTOR):
        store_words(out, at + done, load_words(pool, start + done, u16))
    return at + length


@inline
def _next_value(tree: Tree, child: Record) -> int:
    child.cursor += 1
    return i64(tree.values[u64(child.cursor - 1)])


@inline
def _print(out: Array, at: int, number: int, step: Record, pool: Array) -> int:
    if step.divisor > 1:
        number //= step.divisor
    if step.mark == Mark.WORDS:
        return print_words(out, at, number, step, pool)
    if step.modulus:
        number %= step.modulus
    if step.mark == Mark.DIGITS:
        return print_digits(out, at, number, i64(step.width))
    return print_fraction(out, at, number, step)


@inline
def _fill(out: Array, at: int, pool: Array, tree: Tree, steps: Array, first: int, last: int) -> int:
    """Follow the steps of one template."""
    number = u64(0)
    for index in range(first, last + 1):
        step = steps[u64(index)]
        at = _copy(out, at, pool, i64(step.start), i64(step.length))
        if step.mark == Mark.TEXT:
            span = _next_value(tree, tree.columns[u64(step.child)])
            at = _copy(out, at, pool, span >> 32, span & _LENGTH)
        elif Mark.DIGITS <= step.mark <= Mark.FLOAT32 and at < _NO_ROOM:
            if step.child:
                child = tree.columns[u64(step.child)]
                signed = i64(u64(_next_value(tree, child)) * u64(child.unit))
                out[u64(at)], at = _MINUS, at + (signed < 0)
                number = u64(0) - u64(signed) if signed < 0 else u64(signed)
            if step.mark == Mark.FLOAT32:
                at = print_float32(out, at, i64(number))
            else:
                at = _print(out, at, number, step, pool)
    return at


@inline
def _look_up(tree: Tree, column: Record) -> None:
    entries = tree.columns[tree.children[column.first_child]].first
    for cell in range(column.first, column.first + column.count):
        tree.values[u64(cell)] = tree.values[u64(entries + tree.values[u64(cell)])]


@kernel
def _render(tree: Tree, templates: Templates, pool: Array, text: Array) -> tuple[int, int]:
    """Return the ends of what was written to the pool, and to the text."""
    at = pool_end = len(templates.text) - SLACK
    for index in range(len(tree.columns) - 1, -1, -1):
        column, out = tree.columns[index], pool if index else text
        column.cursor = column.first
        if not index:
            pool_end, at = at, 0
        if column.type == ColumnType.DICTIONARY:
            _look_up(tree, column)
        for cell in range(column.count if column.type <= ColumnType.TEMPLATES else 0):
            first, last = steps_of(templates, column, tree.values[u64(column.first + cell)])
            start, length = i64(templates.steps[u64(first)].start), 0
            if first == last and index:
                length = i64(templates.steps[u64(first)].length)
            else:
                start, at = at, _fill(out, at, pool, tree, templates.steps, first, last)
                length = at - start
            if at >= _NO_ROOM:
                return at, at
            tree.values[u64(column.first + cell)] = start << 32 | length
    return pool_end, at


def render(tree: Tree, templates: Templates, size: int, room: int) -> tuple[Bytes, int]:
    """The `size` bytes of a tree, whose values are lost, and how much of the `room` it took."""
    literals = len(templates.text) - SLACK
    pool, text = np.empty(literals + room + SLACK, np.uint8), np.empty(size + SLACK, np.uint8)
    pool[:literals] = templates.text[:literals]
    pool_end, length = _render(tree, templates, pool, text)
    if length != size:
        raise CorruptError("the columns of a table do not make up its size")
    return text[:size], pool_end - literals

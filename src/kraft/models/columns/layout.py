"""From the values of a column to the cells of its children: how many, where, and in which rows."""

from typing import NamedTuple

import numpy as np

from kraft.jit import Array, Record, i64, inline, kernel, u64
from kraft.models.columns.templates import NO_TEMPLATES, Templates, steps_of
from kraft.models.columns.tree import ColumnType, Tree

_FREE, _WORK = range(2)


class Layout(NamedTuple):
    templates: Templates
    uses: Array
    """How many cells of one column have each template."""
    budget: Array
    """The first cell that no column has yet, and how many steps cells may still take."""


NO_LAYOUT = Layout(NO_TEMPLATES, np.empty(0, np.int32), np.empty(0, np.int64))
"""Enough for a tree of numbers alone, and for encoding."""


def start_layout(tree: Tree, templates: Templates, rows: int, work: int) -> Layout:
    """Give the root its cells."""
    tree.columns["count"][0], tree.rows[:rows] = rows, np.arange(rows, dtype=np.int32)
    return Layout(templates, np.empty(len(templates.firsts), np.int32), np.array([rows, work]))


@inline
def _count_children(tree: Tree, templates: Templates, column: Record, uses: Array) -> int:
    """Return the steps that the column's cells take."""
    work = 0
    for value in range(column.size):
        uses[value] = column.count * (column.size == 1)
    for cell in range(column.count * (column.size > 1)):
        uses[u64(tree.values[u64(column.first + cell)])] += 1
    for value in range(column.size):
        first, last = steps_of(templates, column, value)
        work += i64(uses[value]) * (last + 1 - first)
        for index in range(first, last):
            child = templates.steps[index].child
            if child:
                tree.columns[child].count += uses[value]
    return work


@inline
def _number_gaps(tree: Tree, templates: Templates, column: Record) -> None:
    for cell in range(column.first, column.first + column.count):
        first, last = steps_of(templates, column, tree.values[u64(cell)])
        row = tree.rows[u64(cell)]
        for index in range(first, last):
            child = u64(templates.steps[u64(index)].child)
            if child:
                tree.rows[u64(tree.columns[child].cursor)] = row
                tree.columns[child].cursor += 1


@inline
def _number_entries(tree: Tree, column: Record, child: Record) -> None:
    """An entry of a dictionary is in the first row that has it or a later one, or in row 0."""
    reached = 0
    for cell in range(column.first, column.first + column.count):
        if reached == child.count:
            break
        while reached <= tree.values[u64(cell)]:
            tree.rows[child.first + reached], reached = tree.rows[cell], reached + 1
    for entry in range(reached, child.count):
        tree.rows[child.first + entry] = tree.rows[child.first + reached - 1] if reached else 0


@inline
def lay_out_children(tree: Tree, layout: Layout, column: Record) -> bool:
    """Tell whether the column's values are in range, and its children within the budget."""
    templates, uses, budget = layout
    if column.type == ColumnType.NUMBER:
        return True
    highest = u64(0)
    for cell in range(column.count):
        highest = max(highest, u64(tree.values[u64(column.first + cell)]))
    if column.count and highest >= u64(column.size):
        return False
    if not column.children:
        return True
    children = tree.children[column.first_child : column.first_child + column.children]
    if column.type == ColumnType.DICTIONARY:
        tree.columns[children[0]].count = column.size
    else:
        budget[_WORK] -= _count_children(tree, templates, column, uses)
    for child in children:
        tree.columns[child].first = tree.columns[child].cursor = budget[_FREE]
        budget[_FREE] += tree.columns[child].count
    if budget[_WORK] < 0 or budget[_FREE] > len(tree.values):
        return False
    if column.type == ColumnType.DICTIONARY:
        _number_entries(tree, column, tree.columns[children[0]])
    else:
        _number_gaps(tree, templates, column)
    return True


@kernel
def lay_out(tree: Tree, layout: Layout) -> bool:
    """For an encoder, which knows all values already."""
    for index in range(len(tree.columns)):
        if not lay_out_children(tree, layout, tree.columns[index]):
            return False
    return True

"""Give each field the columns that suit its cells, and join them all into a tree."""

from dataclasses import dataclass, field

import numpy as np

from kraft.encoder.columns import shapes
from kraft.encoder.columns.cutting import Cut, Field
from kraft.encoder.columns.shapes import Shapes
from kraft.encoder.columns.writing import values_of_children, written_text
from kraft.jit import Array
from kraft.models.columns.tree import COLUMN, ColumnType
from kraft.models.piece import Bytes

_MOST_COLUMNS = 1 << 14
_SPARSEST = 8
_FEWEST_NUMBERS = 6
"""Fewer distinct cells are cheaper as text."""
_SHAPE_ROOM = 512
_SAMPLE = 1 << 13
_NO_TEXT = np.empty(0, np.uint8)


@dataclass(frozen=True)
class Node:
    type: ColumnType
    values: Array
    size: int = 0
    text: Bytes = field(default_factory=lambda: _NO_TEXT)
    children: list["Node"] = field(default_factory=list)
    unit: int = 0
    ordered: bool = False
    """Whether near values stand for near numbers, rather than for cells first seen together."""

    def walk(self, owner: int, order: list[tuple["Node", int]]) -> list[tuple["Node", int]]:
        """Append it and then its descendants, each with the index of its owner."""
        index = len(order)
        order.append((self, owner))
        for child in self.children:
            child.walk(index, order)
        return order


Nodes = list[tuple[Node, int]]
"""Each column in the order of coding, with the index of its owner."""


def _templates(ids: Array, count: int, text: Bytes, children: list[Node]) -> Node:
    kind = ColumnType.TEMPLATES if count > 1 else ColumnType.CONSTANT
    return Node(kind, ids, count, text, children)


def _numbers(values: Array) -> Node:
    unit = int(np.gcd.reduce(values[:16]))
    if unit != 1:
        unit = max(int(np.gcd.reduce(values)), 1)
        values = values // unit
    return Node(ColumnType.NUMBER, values, unit=unit, ordered=True)


def _shaped(split: Shapes, picks: Array) -> Node:
    """The column of the picked cells."""
    writer = split.writer
    children = [_numbers(each) for each in values_of_children(writer, split.firsts, picks)]
    count = int(writer.templates.counts[0])
    return _templates(split.ids[picks], count, written_text(writer), children)


def _bits(distances: Array) -> float:
    """About what coding these takes. The bits of a float are a logarithm that no machine rounds."""
    floats = (1 + np.abs(distances)).astype(np.float32)
    return int(floats.view(np.int32).sum(dtype=np.int64)) / 2**23 - 127 * len(floats)


def _sparseness(split: Shapes, ids: Array) -> float:
    """The bits that the numbers of a cell would spend on values that never occur."""
    count, writer = split.firsts[-1], split.writer
    several = count > 1.1 * len(split.ids)
    if not count or several or np.bincount(writer.gap_children[:count]).max() < 0.8 * count:
        return _SPARSEST
    values = np.sort(writer.gap_values[:count])
    values = values[np.diff(values, prepend=~values[0]) != 0]  # `np.unique` takes longer.
    if not len(gaps := np.diff(values)):
        return 0
    sample = ids[:: len(ids) // 256 + 1]
    near = values.searchsorted(writer.gap_values[np.minimum(split.firsts[sample], count - 1)])
    return _bits(gaps[np.minimum(near, len(gaps) - 1)] // np.gcd.reduce(gaps) - 1) / len(sample)


def _dictionary_pays(split: Shapes, ids: Array) -> bool:
    """It saves bits on each cell that comes again, unless at once, but hides it from references."""
    distinct = len(split.ids)
    again = np.count_nonzero(ids[1:] != ids[:-1]) + 1 - distinct
    price = 2 * distinct + 64 + again / 2
    return bool(again * _SPARSEST > price and again * _sparseness(split, ids) > price)


def _sorting_pays(ids: Array, ranks: Array) -> bool:
    """Whether cells that come again are about as near to the one before in value as in age."""
    highest = np.maximum.accumulate(ids)
    again = np.flatnonzero((ids[1:] != ids[:-1]) & (highest[1:] == highest[:-1])) + 1
    by_age = min(_bits(ids[again]), _bits(highest[again] - ids[again]))
    return _bits(ranks[ids[again]] - ranks[ids[again - 1]]) <= by_age + len(again) / 2


def _field(text: Bytes, cells: Field, repeats: float) -> Node:
    ids, starts, stops = cells
    distinct, size, split = len(starts), int((stops - starts).sum()), None
    if distinct >= _FEWEST_NUMBERS:
        split = shapes.split(text, starts, stops, size, size // 2 + _SHAPE_ROOM)
    if not split:
        return _templates(ids, distinct, shapes.literal_templates(text, starts, stops, size), [])
    if len(ids) < repeats * distinct and not _dictionary_pays(split, ids):
        return _shaped(split, ids)
    order, ranks = split.values.argsort(kind="stable"), np.empty(distinct, np.int64)
    ranks[order] = np.arange(distinct)
    # A float in full is two numbers. Cells of more have no order, and their parts need their rows.
    is_number = split.firsts[-1] <= 2 * distinct
    ordered = bool(
        is_number and _sorting_pays(ids[max(len(ids) - _SAMPLE, 0) // 2 :][:_SAMPLE], ranks)
    )
    values, entries = (ranks[ids], order) if ordered else (ids, np.arange(distinct))
    children = [_shaped(split, entries)]
    return Node(ColumnType.DICTIONARY, values, distinct, children=children, ordered=ordered)


def nodes_of(cut: Cut, repeats: float, most_values: int) -> Nodes | None:
    """None if the columns or their values are too many.

    A field whose cells come `repeats` times each gets a dictionary, which is faster to decode.
    """
    fields, values, columns = [], len(cut.rows), 1
    for cells in cut.fields:
        fields.append(_field(cut.text, cells, repeats))
        own = fields[-1].walk(0, [])
        values, columns = values + sum(len(node.values) for node, _ in own), columns + len(own)
        if values > most_values or columns > _MOST_COLUMNS:
            return None
    return _templates(cut.rows, cut.template_count, cut.templates, fields).walk(0, [])


def columns_of(nodes: Nodes) -> Array:
    columns = np.zeros(len(nodes), COLUMN)
    columns["owner"] = [owner for _, owner in nodes]
    for name in "type", "size", "unit":
        columns[name] = [getattr(node, name) for node, _ in nodes]
    return columns


def values_in_layout(nodes: Nodes) -> list[Array]:
    """The root's, and then those of the children of each column in turn."""
    return [nodes[0][0].values, *(child.values for node, _ in nodes for child in node.children)]

"""From text to the payload of a table: cut it, type its fields, verify that, plan, and code."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from kraft.encoder.columns import fields
from kraft.encoder.columns.cutting import Cut, cut
from kraft.encoder.columns.fields import Nodes
from kraft.encoder.columns.planning import plan
from kraft.encoder.levels import ColumnEffort
from kraft.errors import CorruptError
from kraft.jit import Array
from kraft.models.columns import templates
from kraft.models.columns.codec import GROWTH, Sizes, Table, code_table, most_work, payload_of
from kraft.models.columns.layout import lay_out, start_layout
from kraft.models.columns.rendering import render
from kraft.models.columns.symbols import Feature
from kraft.models.columns.templates import SLACK, Mark
from kraft.models.columns.tree import Coder, new_tree
from kraft.models.mixing.notation import parse_recipe
from kraft.models.mixing.recipe import Recipe
from kraft.models.piece import Bytes, EncodePieces, Progress
from kraft.support.workers import spread

_CONTEXTS = """
    column+state/64 key+anchor column+ranks:ffffff history:3ffffffffff hint+hint1
    selector+hint+state hint2+hint3 previous+anchor column+slot_ranks:ffffff parent+anchor
    hint2 history:7fffffffffffffff other_parent+anchor hint+anchor anchor/100 selector+ranks:ff
    hint1+anchor parent+previous hint3 parent+hint key hint
"""
"""From the most useful down. A level takes the first few."""
_MOST_VARIED = 0.08
"""If the templates of whole lines are a larger share of the text, shorter rows are tried."""
_FEWER, _MOST_TEXT = 0.6, 0.75
_HALVINGS = 3


@functools.lru_cache(64)
def _recipe(contexts: int, slot_bits: int) -> Recipe:
    return parse_recipe(
        " ".join(_CONTEXTS.split()[:contexts]),
        "column+node" + " form+state+node node+known" * (contexts > 8),
        "",
        "",
        Feature,
        slot_bits=slot_bits,
        set_bits=10 + 2 * (contexts > 8),
        start_weight=22,
        own_rate=700 // contexts,
        set_rate=min(900 // contexts, 30 if contexts > 8 else 128),
    )


def _best_cut(data: Bytes, most_cells: int) -> Cut | None:
    """Optional keys and varied words multiply the templates of lines, but not those of cells."""
    lines = cut(data, most_cells)
    if not lines or len(lines.templates) < _MOST_VARIED * lines.size:
        return lines
    cells = cut(data, most_cells, 1)
    if cells and (len(cells.templates) + len(cells.rows) // 2) / cells.size < (
        _FEWER * len(lines.templates) / lines.size
    ):
        return cells
    return lines


def _verified(data: Bytes, nodes: Nodes, slot_bits: int) -> Table | None:
    """The table without plans. None if it is mostly text, or does not render as the data."""
    columns, rows, most = (
        fields.values_in_layout(nodes),
        len(nodes[0][0].values),
        GROWTH * len(data),
    )
    text = np.concatenate([*(node.text for node, _ in nodes), np.zeros(SLACK, np.uint8)])
    values, size = np.concatenate(columns), len(text) - SLACK
    steps = np.count_nonzero(text[:size] <= Mark.FLOAT32) + np.count_nonzero(text == Mark.END)
    if (
        rows > len(data)
        or len(values) > most
        or size > _MOST_TEXT * len(data)
        or steps > len(data) // 4
    ):
        return None
    tree = new_tree(fields.columns_of(nodes), values)
    try:
        parsed = templates.parse(tree, text, int(steps))
        if not lay_out(tree, start_layout(tree, parsed, rows, most_work(len(data)))):
            return None
        rendered, room = render(tree, parsed, len(data), most)
    except CorruptError:
        return None
    np.concatenate(columns, out=values)
    slot_bits = min(slot_bits, len(values).bit_length())
    sizes = Sizes(len(nodes), rows, len(values), size, int(parsed.firsts[-1]), room, slot_bits)
    return (
        Table(tree, parsed, sizes, None)
        if xxh3_128_digest(rendered.data) == xxh3_128_digest(data.data)
        else None
    )


def _nodes(data: Bytes, effort: ColumnEffort) -> tuple[int, Nodes | None]:
    """The columns of as much of `data` as fits in one table, and how much that is."""
    for _ in range(_HALVINGS):
        if not (rows := _best_cut(data, effort.longest // 4)):
            break
        if nodes := fields.nodes_of(rows, effort.dictionary_repeats, effort.longest // 2):
            return rows.size, nodes
        data = data[: rows.size // 2 + 1]
    return len(data), None


def _typed(data: Bytes, effort: ColumnEffort) -> tuple[int, list[tuple[Table, Array]]]:
    """How much of `data` was tried, and any table that it makes, with its ordered columns."""
    size, nodes = _nodes(data, effort)
    if not nodes or not (table := _verified(data[:size], nodes, effort.slot_bits)):
        return size, []
    return size, [(table, np.array([node.ordered for node, _ in nodes]))]


def _codes(table: Table, ordered: Array, effort: ColumnEffort, progress: Progress) -> bytes:
    """Empty if they grew too long."""
    recipe = None
    if effort.contexts:
        wanted = max((table.sizes.cells * effort.contexts // 16).bit_length(), 14)
        recipe = _recipe(effort.contexts, min(wanted, effort.slot_bits + 4))
    plan(table.tree, ordered, effort, recipe, progress)
    if (table.tree.columns["coder"] == Coder.MIXED).any():
        table = table._replace(recipe=recipe)
    coded = code_table(table, progress)
    return coded[0] if coded else b""


def encode(
    data: Bytes, effort: ColumnEffort, plain: EncodePieces, memory: int, progress: Progress
) -> tuple[int, bytes | None]:
    """How many bytes at the start of `data` were tried, and their payload if they are a table."""
    size, tables = _typed(data, effort)
    if not tables:
        return size, None
    text = tables[0][0].templates.text[: tables[0][0].sizes.text]
    # The table is popped, so that one thread never holds it beside the model of its text.
    tasks: list[Callable[[], Any]] = [
        lambda: _codes(*tables.pop(), effort, progress),
        lambda: plain(text, progress),
    ]
    codes, pieces = spread(operator.call, tasks, memory)
    return size, payload_of(codes, pieces) if codes else None

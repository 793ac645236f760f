"""Code all columns of a tree in order, and before them the header, which is a small tree itself."""

import numpy as np

from kraft.errors import CorruptError
from kraft.jit import Array, kernel, u64
from kraft.models.arrays import residuals
from kraft.models.arrays.choices import choose_detail, size_contexts
from kraft.models.columns.layout import NO_LAYOUT, Layout, lay_out_children
from kraft.models.columns.symbols import Mixer
from kraft.models.columns.tree import (
    COLUMN,
    FIRST_LINK,
    LINKS,
    RECENTS,
    STORED,
    Coder,
    ColumnType,
    Tree,
    View,
    as_matrix,
    link_to,
)
from kraft.models.columns.values import Model, code_cells
from kraft.models.piece import Progress, no_progress
from kraft.support.wire import Fields

_SLICE = 1 << 19
FEWEST_STATIC = 1 << 10
_NO_CODES = np.empty(0, np.int64)
_HIGHEST = np.array(list(STORED.values()), np.uint64)
_OWNER, _PREDICTION = map(list(STORED).index, ["owner", "prediction"])


@kernel
def _code_columns(
    tree: Tree,
    model: Model,
    mixer: Mixer | None,
    codes: Array,
    layout: Layout,
    bits: Array,
    first: int,
    decoding: bool,
) -> tuple[int, int]:
    """Code a slice of the columns, of which only the first may be static and have `codes`.

    Return the next column, or -1 for damage, and the cells that were done.
    """
    done = 0
    for index in range(first, len(tree.columns)):
        column = tree.columns[index]
        cells = 0, column.count, -1
        if done >= _SLICE or (column.coder == Coder.STATIC and index > first):
            return index, done
        if column.type == ColumnType.CONSTANT:
            for cell in range(column.count):
                tree.values[u64(column.first + cell)] = 0
        elif column.coder == Coder.STATIC:
            code_cells(tree, column, model, None, codes, cells, decoding)
        elif mixer is not None and column.coder == Coder.MIXED:
            bits[index] = code_cells(tree, column, model, mixer, None, cells, decoding)
        else:
            bits[index] = code_cells(tree, column, model, None, None, cells, decoding)
        if decoding and not lay_out_children(tree, layout, column):
            return -1, done
        done += column.count
    return len(tree.columns), done


def encode_columns(
    tree: Tree, model: Model, mixer: Mixer | None, progress: Progress
) -> tuple[bytes, Array]:
    """Return the code of the static columns, and the bits of each column."""
    bits, first, static = np.zeros(len(tree.columns)), 0, []
    while first < len(tree.columns):
        column = tree.columns[first]
        codes = np.empty(column["count"] * (column["coder"] == Coder.STATIC), np.int64)
        after, cells = _code_columns(tree, model, mixer, codes, NO_LAYOUT, bits, first, False)
        if len(codes):
            missing = np.zeros(len(codes), np.bool_)
            detail, contexts = choose_detail(codes, missing), size_contexts((1,))[1:2]
            static.append(residuals.encode(codes, missing, detail, contexts, quick=True))
            bits[first] = 8 * len(static[-1])
        first = after
        progress(cells)
    return b"".join(static), bits


def decode_columns(
    tree: Tree,
    model: Model,
    mixer: Mixer | None,
    static: Fields,
    layout: Layout,
    progress: Progress,
) -> None:
    bits, first = np.zeros(len(tree.columns)), 0
    while first < len(tree.columns):
        column, codes = tree.columns[first], _NO_CODES
        if column["coder"] == Coder.STATIC:
            if column["count"] < FEWEST_STATIC:
                raise CorruptError("a column of a table is too short for a static table")
            codes = residuals.decode(static, np.zeros(column["count"], np.bool_))
        first, cells = _code_columns(tree, model, mixer, codes, layout, bits, first, True)
        if first < 0:
            raise CorruptError("a column of a table is out of bounds")
        progress(cells)


def _header_tree(fields: int, count: int) -> Tree:
    """A column for each field, which is predicted from the type and from the field before."""
    columns, index = np.zeros(fields, COLUMN), np.arange(fields)
    columns["type"], columns["index"] = ColumnType.NUMBER, index
    columns["count"], columns["first"] = count, count * index
    columns["recents"], columns["memory"], columns["depth"], columns["rate"] = RECENTS, 1, 1, 5
    columns["parent"][1:] = columns["selector"][1:] = link_to(index[1:], View.VALUE)
    columns["other_parent"][_PREDICTION:FIRST_LINK] = link_to(1, View.VALUE)
    columns["history"][0] = 2
    cells = fields * count
    empty = np.empty(0, np.int64)
    return Tree(columns, empty, np.empty(cells, int), empty.astype("i4"), np.zeros(cells, np.uint8))


def stored_fields(columns: Array) -> Array:
    """A row for each field of the header, short of the last ones if they are all 0."""
    fields = as_matrix(columns).T[: len(STORED)].copy()
    fields[_OWNER] = np.where(columns["owner"] > 0, columns["index"] - columns["owner"], 0)
    return fields[: np.flatnonzero(fields.any(axis=1))[-1] + 1]


def encode_header(fields: Array, model: Model) -> None:
    tree = _header_tree(*fields.shape)
    tree.values[:] = fields.ravel()
    encode_columns(tree, model, None, no_progress)


def decode_header(fields: int, count: int, model: Model) -> Array:
    """The columns, checked so that kernels can trust every field that is not derived."""
    tree = _header_tree(fields, count)
    decode_columns(tree, model, None, Fields(b""), NO_LAYOUT, no_progress)
    columns, index = np.zeros(count, COLUMN), np.arange(count)
    matrix, owner, kind = as_matrix(columns), columns["owner"], columns["type"]
    matrix[:, :fields] = tree.values.reshape(fields, count).T
    farthest = matrix[:, FIRST_LINK : FIRST_LINK + len(LINKS)].max(axis=1)
    if (
        (matrix[:, : len(STORED)].view(np.uint64) > _HIGHEST).any()
        or (owner > index).any()
        or ((farthest + 1) // len(View) > index).any()
        or farthest[0]
        or columns["coder"][kind == ColumnType.CONSTANT].any()
        or kind[0] > ColumnType.TEMPLATES
    ):
        raise CorruptError("the header of a table is out of bounds")
    np.subtract(index, owner, out=owner, where=owner > 0)
    is_dictionary, is_number = kind == ColumnType.DICTIONARY, kind == ColumnType.NUMBER
    children = np.bincount(owner[1:], minlength=count)
    if (children[is_dictionary] != 1).any() or children[is_number].any():
        raise CorruptError("a column of a table has the wrong number of children")
    if is_dictionary[owner[is_number]].any() or columns["size"][is_number].any():
        raise CorruptError("a column of numbers is used as one of text")
    return columns

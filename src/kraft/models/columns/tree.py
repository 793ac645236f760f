"""The tree of columns: what each is, and its plan, which says how its values are predicted."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kraft.jit import Array

MAX_COLUMNS = 1 << 16
MAX_CELLS = 1 << 25
RECENTS = 4


class ColumnType(IntEnum):
    """What the value of a cell stands for."""

    CONSTANT = 0
    """The column's only template. No value is coded."""
    TEMPLATES = 1
    """One of its templates: text, with gaps that the next cells of its children fill."""
    DICTIONARY = 2
    """One of the cells of its only child."""
    NUMBER = 3
    """An integer, which a template of its owner prints."""


class Prediction(IntEnum):
    """What a value is coded against if it is no recent one. Only the first two have no sign."""

    NONE = 0
    HIGHEST = 1
    ZERO = 2
    PREVIOUS = 3
    RECENT = 4
    """The last value in the same context."""
    AVERAGE = 5
    """A moving average in the same context."""


class View(IntEnum):
    """What a link sees of a cell in an earlier column."""

    VALUE = 0
    RANK = 1
    """How surprising it was."""
    MAGNITUDE = 2


class Coder(IntEnum):
    """What gives a column's symbols their probabilities."""

    ADAPTIVE = 0
    STATIC = 1
    MIXED = 2


NO_LINK, ROOT_LINK = 0, 1
"""Any other link is `len(View) * distance + view - 1`, for the column `distance` before."""
LINKS = "parent", "other_parent", "selector", "reference", "hint", "hint1", "hint2", "hint3"
PARENT, OTHER_PARENT, SELECTOR, REFERENCE, HINT = range(5)

STORED = {
    "type": len(ColumnType) - 1,
    "owner": MAX_COLUMNS - 1,
    "size": MAX_CELLS,
    "unit": (1 << 63) - 1,
    "differenced": 1,
    "prediction": len(Prediction) - 1,
    "recents": RECENTS,
    "novelty": 1,
    "history": 3,
    "memory": 5,
    "scale": 60,
    "depth": 4,
    "rate": 9,
    "runs": 2,
    "coder": len(Coder) - 1,
    **dict.fromkeys(LINKS, len(View) * MAX_COLUMNS),
}
"""The fields of a column in the header, each with its highest value. A new one goes last."""
_DERIVED = "index", "count", "first", "first_template", "first_child", "children", "cursor"
"""What follows from those. `cursor` is scratch space for whichever kernel runs."""

COLUMN = np.dtype([(name, np.int64) for name in (*STORED, *_DERIVED)])
FIRST_LINK = list(STORED).index(LINKS[0])


class Tree(NamedTuple):
    """The cells of a column lie at `first` to `first + count` of the three long arrays."""

    columns: Array
    children: Array
    """The columns, grouped by their owner."""
    values: Array
    rows: Array
    """For each cell, the cell of the root that it is part of. They never fall within a column."""
    ranks: Array


def as_matrix(columns: Array) -> Array:
    """The same memory, with a row of numbers for each column."""
    return columns.view(np.int64).reshape(*columns.shape, len(STORED) + len(_DERIVED))


def link_to(distance: Array, view: int) -> Array:
    return len(View) * distance + view - 1


def new_tree(columns: Array, values: Array) -> Tree:
    """Derive what follows from the owners, each of which comes before its children."""
    columns["index"] = np.arange(len(columns))
    owners = columns["owner"][1:]
    columns["children"] = np.bincount(owners, minlength=len(columns))
    columns["first_child"] = columns["children"].cumsum() - columns["children"]
    templates = columns["size"] * (columns["type"] <= ColumnType.TEMPLATES)
    columns["first_template"] = templates.cumsum() - templates
    children = owners.argsort(kind="stable") + 1
    cells = len(values)
    return Tree(columns, children, values, np.empty(cells, np.int32), np.zeros(cells, np.uint8))

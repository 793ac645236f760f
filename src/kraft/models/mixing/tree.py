"""Symbol trees: how a byte is binarised as a path of 16-way symbols.

Plain nibbles take two steps a byte. A tree that gives the common bytes a symbol of their own on the
first page takes about 1.3 on text, and the engine's time goes with the steps.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.models.mixing.network import NO_SYMBOL
from kraft.support.wire import Fields, varints

MAX_PAGES = 32
MAX_DEPTH = 4
"""The most steps that a byte takes, which bounds the time that any archive can ask for."""
FIRST_PAGE = 256
"""A symbol leads to a byte, or to a later page, which is given as its index plus `FIRST_PAGE`."""


@dataclass(frozen=True)
class Tree:
    """Pages of up to 16 targets each, in breadth-first order."""

    pages: tuple[tuple[int, ...], ...]

    @functools.cached_property
    def tables(self) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
        """The target of each page's symbols, and its symbol toward each byte or `NO_BYTE`."""
        targets = np.zeros((MAX_PAGES, 16), np.uint16)
        routes = np.full((MAX_PAGES, 257), NO_SYMBOL, np.uint8)
        for index, page in reversed(list(enumerate(self.pages))):
            for rank, target in enumerate(page):
                way = rank * 16 // len(page)
                targets[index, way] = target
                below = routes[target - FIRST_PAGE] != NO_SYMBOL if target >= FIRST_PAGE else target
                routes[index, below] = way
        return targets, routes

    def to_bytes(self) -> bytes:
        if self == NIBBLES:
            return varints(0)
        stored = b""
        for page in self.pages:
            branches = sum((target >= FIRST_PAGE) << rank for rank, target in enumerate(page))
            stored += varints(branches << 5 | len(page))
            stored += bytes(target for target in page if target < FIRST_PAGE)
        return stored

    @classmethod
    def read(cls, fields: Fields) -> "Tree":
        pages: list[tuple[int, ...]] = []
        depths = [1]  # Of each page that has been promised.
        while len(pages) < len(depths):
            branches, count = divmod(fields.number("page of the tree", 0, 2**21 - 1), 32)
            if not (pages or branches or count):
                return NIBBLES
            page = []
            for rank in range(count):
                if branches >> rank & 1:
                    page.append(FIRST_PAGE + len(depths))
                    depths.append(depths[len(pages)] + 1)
                else:
                    page.append(fields.take(1)[0])
            too_large = len(depths) > MAX_PAGES or depths[-1] > MAX_DEPTH
            if too_large or not 0 < count <= 16 or branches >> count:
                raise CorruptError("its symbol tree is malformed")
            pages.append(tuple(page))
        return cls(tuple(pages))


NIBBLES = Tree(
    (
        tuple(range(FIRST_PAGE + 1, FIRST_PAGE + 17)),
        *(tuple(range(high, high + 16)) for high in range(0, 256, 16)),
    )
)

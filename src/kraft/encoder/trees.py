"""Build a symbol tree that codes the common bytes in one step and keeps similar bytes together."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from kraft.models.mixing.classes import CONTROL, DIGIT, HIGH, LOWER, SPACE, UPPER
from kraft.models.mixing.tree import FIRST_PAGE, MAX_DEPTH, Tree
from kraft.models.piece import Bytes

_CLASS_ORDER = [LOWER, HIGH, UPPER, DIGIT, CONTROL, *range(SPACE, 16)]


def _kinship(classes: Bytes) -> list[int]:
    """A sort key for each byte. Neighbours share early decisions, so they should behave alike."""
    groups = np.argsort(_CLASS_ORDER)[classes] * 2
    groups[list(b"aeiouyAEIOUY")] -= 1
    return list((groups * 256 + np.arange(256)).tolist())


def _direct_count(counts: list[int], depth: int) -> int:
    """How many of these falling counts get their own exit, for the fewest further steps."""
    if len(counts) <= 16:
        return len(counts)

    def fits(direct: int) -> bool:
        return len(counts) - direct <= (16 - direct) * 16

    def further_steps(direct: int) -> int:
        deeper = [] if fits(direct) else counts[direct + (16 - direct) * 15 :]
        return sum(counts[direct:]) + sum(deeper)

    return min(
        (each for each in range(16) if fits(each) or depth < MAX_DEPTH - 1), key=further_steps
    )


def _share(symbols: list[int], groups: int) -> list[list[int]]:
    return [
        symbols[len(symbols) * i // groups : len(symbols) * (i + 1) // groups]
        for i in range(groups)
    ]


def build_tree(counts: NDArray[np.int64], classes: Bytes) -> Tree:
    """A tree over the bytes whose count is not zero."""
    kinship, count = _kinship(classes).__getitem__, counts.tolist().__getitem__
    pages: list[tuple[int, ...]] = []
    waiting = deque([(np.flatnonzero(counts).tolist(), 1)])
    while waiting:
        symbols, depth = waiting.popleft()
        symbols.sort(key=count, reverse=True)
        direct = _direct_count([*map(count, symbols)], depth)
        ways = [[byte] for byte in symbols[:direct]]
        if rest := symbols[direct:]:
            # Each branch gets a run of kin. Rare bytes that overflow it go one page deeper.
            branches = 16 - direct
            near = len(rest) if len(rest) <= branches * 16 else branches * 15
            common, rare = sorted(rest[:near], key=kinship), sorted(rest[near:], key=kinship)
            ways += [
                a + b for a, b in zip(_share(common, branches), _share(rare, branches), strict=True)
            ]
        page = []
        for group in sorted(ways, key=lambda group: kinship(max(group, key=count))):
            if len(group) > 1:
                waiting.append((group, depth + 1))
            page.append(FIRST_PAGE + len(pages) + len(waiting) if len(group) > 1 else group[0])
        pages.append(tuple(page))
    return Tree(tuple(pages))

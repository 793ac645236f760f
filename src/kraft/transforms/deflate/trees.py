"""The Huffman code and the header that zlib would write for given counts of symbols.

Many codes are optimal. Which one an encoder writes depends on how its heap breaks ties, so the
order of the steps here is part of the format.
"""

import numpy as np

from kraft.jit import Array, Record, i64, inline
from kraft.transforms.deflate.blocks import DISTANCES, FEW_ZEROS, MANY_ZEROS, REPEAT, listed_symbol

_NODES = 2 * DISTANCES
_HEIGHT_BITS = 8

FOREST = np.dtype(
    [
        # A node's key is its count, then its height.
        *[(name, "i8", _NODES) for name in ("keys", "heap", "merged", "parents", "depths")],
        ("leaves_at", "i8", 17),
    ],
    align=True,
)


@inline
def _sink(forest: Record, size: int, place: int) -> None:
    """Restore the heap, which starts at index 1, below `place`."""
    heap, keys = forest.heap, forest.keys
    node = heap[place]
    while 2 * place <= size:
        child = 2 * place
        child += child < size and keys[heap[child + 1]] <= keys[heap[child]]
        if keys[node] <= keys[heap[child]]:
            break
        heap[place], place = heap[child], child
    heap[place] = node


@inline
def _plant(forest: Record, counts: Array) -> int:
    """Make a heap of the symbols that occur, and of enough others to have two. Return its size."""
    size, last = 0, -1
    for symbol in range(len(counts)):
        forest.keys[symbol] = max(counts[symbol], 1) << _HEIGHT_BITS
        if counts[symbol]:
            size, last = size + 1, symbol
            forest.heap[size] = symbol
    while size < 2:
        size, last = size + 1, last + 1
        forest.heap[size] = last if last <= 2 else 0
    for place in range(size // 2, 0, -1):
        _sink(forest, size, place)
    return size


@inline
def _merge(forest: Record, size: int) -> None:
    """Join the two least nodes until one is left. `merged` lists them as they were taken."""
    heap, keys, low = forest.heap, forest.keys, (1 << _HEIGHT_BITS) - 1
    for joined in range(size - 1):
        node, left = DISTANCES + joined, size - joined - 1
        first, heap[1] = heap[1], heap[left + 1]
        _sink(forest, left, 1)
        second, heap[1] = heap[1], node
        height = max(keys[first] & low, keys[second] & low) + 1
        keys[node] = (keys[first] & ~low) + (keys[second] & ~low) + height
        forest.merged[2 * joined], forest.merged[2 * joined + 1] = first, second
        forest.parents[first] = forest.parents[second] = node
        _sink(forest, left, 1)
    forest.depths[heap[1]] = 0


@inline
def design_lengths(forest: Record, counts: Array, longest: int, lengths: Array) -> None:
    """Fill `lengths` with a code for `counts` that has no word longer than `longest`."""
    size = _plant(forest, counts)
    _merge(forest, size)
    leaves_at, too_deep = forest.leaves_at, 0
    leaves_at[:], lengths[:] = 0, 0
    for index in range(2 * size - 3, -1, -1):
        node = forest.merged[index]
        depth = forest.depths[forest.parents[node]] + 1
        too_deep += depth > longest
        depth = forest.depths[node] = min(depth, longest)
        if node < DISTANCES:
            lengths[node] = depth
            leaves_at[depth] += 1
    if not too_deep:
        return
    for _ in range(0, too_deep, 2):
        depth = longest - 1
        while not leaves_at[depth]:
            depth -= 1
        leaves_at[depth] -= 1
        leaves_at[depth + 1] += 2
        leaves_at[longest] -= 1
    depth = longest
    for node in forest.merged[: 2 * size - 2]:
        if node < DISTANCES:
            while not leaves_at[depth]:
                depth -= 1
            lengths[node] = depth
            leaves_at[depth] -= 1


@inline
def expected_run(block: Record, listed: int) -> int:
    """How zlib would run-length code the lengths from index `listed` of the header's list on."""
    symbol = listed_symbol(block, listed)
    end = block.literal_codes if symbol < DISTANCES else DISTANCES + block.distance_codes
    length, run = i64(block.lengths[symbol]), 1
    while run < 138 and symbol + run < end and block.lengths[symbol + run] == length:
        run += 1
    if run >= 3 and not length:
        return MANY_ZEROS | run - 11 << 5 if run >= 11 else FEW_ZEROS | run - 3 << 5
    if run >= 3 and symbol % DISTANCES and block.lengths[symbol - 1] == length:
        return REPEAT | min(run, 6) - 3 << 5
    return length

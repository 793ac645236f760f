"""The forward pass of `torch_backend.forward` for one position, with the same bits."""

from typing import NamedTuple

import numpy as np

from kraft.jit import Array, Record, f32, i64, inline, outline
from kraft.jit.lanes import convert, load, store
from kraft.models.transformer.numba_backend import attention
from kraft.models.transformer.numba_backend.arithmetic import (
    exp2,
    make_whole,
    panel_product,
    root_mean_square,
)
from kraft.models.transformer.numba_backend.attention import KvCache
from kraft.models.transformer.shape import BYTE_LEVELS, LIMB, LOG2_E

NO_GAINS = -1

_COUNTS = "width", "hidden", "layers", "heads", "key_heads", "head_size", "query_levels", "block"
SIZES = np.dtype(
    [
        *[(name, "i8") for name in (*_COUNTS, "slots", "global_slots", "first_shifted")],
        *[(name, "f4") for name in ("epsilon", "score_scale")],
    ]
)
MATRIX = np.dtype([(name, "i8") for name in ("inputs", "outputs", "weights", "steps", "gains")])
"""Its size, its place among the weights, and the places of its steps and gains among the reals."""


class Packed(NamedTuple):
    """A network as the kernel reads it."""

    sizes: Array
    taps: Array
    matrices: Array
    weights: Array
    reals: Array


class Schedule(NamedTuple):
    """What a stretch of positions needs that does not depend on the data."""

    first: int
    rotations: Array
    """For each position, the cosines and then the sines."""
    shifts: Array
    """For each block, the rotation of the global blocks' keys."""
    earlier: Array
    """For each block, how many positions of other blocks it sees."""
    tiles: Array
    """For each block and layer, the first slot of each tile that it sees. Its own come last."""


@outline
def _project(weights: Array, reals: Array, matrix: Record, scratch: Record, epsilon: float) -> None:
    """A matrix with gains takes `state` to `result`. One without adds `operand`'s to `state`."""
    inputs, normed = matrix.inputs, matrix.gains != NO_GAINS
    for index in range(0, inputs * normed, 16):
        gained = load(scratch.state, index) * load(reals, matrix.gains + index)
        store(scratch.operand, index, gained)
    # Rounded to 1 / LIMB, a number is its two limbs at once.
    step = make_whole(scratch.operand, 0, inputs, BYTE_LEVELS, LIMB, scratch.wholes)
    if normed:
        step /= root_mean_square(scratch.state, inputs, epsilon)
    for index in range(0, matrix.outputs, 16):
        sums = panel_product(weights, matrix.weights + index * inputs, scratch.wholes, 0, inputs)
        outputs = convert(sums, f32) * (1 / LIMB) * step * load(reals, matrix.steps + index)
        if normed:
            store(scratch.result, index, outputs)
        else:
            store(scratch.state, index, load(scratch.state, index) + outputs)


@inline
def _attend(sizes: Record, schedule: Schedule, cache: KvCache, layer: int, position: int) -> None:
    """From the queries, keys and values in `result` to the heads' attention in `operand`."""
    scratch, size, sharing = cache.scratch[0], sizes.head_size, sizes.heads // sizes.key_heads
    block, offset = divmod(position, i64(sizes.block))
    block -= schedule.first // sizes.block
    tiles, own = schedule.tiles[block, layer], schedule.earlier[block] + offset
    rotation = 2 * size * (position - schedule.first)
    for head in range(sizes.heads + sizes.key_heads):
        attention.rotate(scratch, scratch.result, head * size, size, schedule.rotations, rotation)
    for head in range(sizes.key_heads):
        index = layer * sizes.key_heads + head
        base, key = index * sizes.slots, (sizes.heads + head) * size
        slot = base + tiles[own // attention.TILE] + own % attention.TILE
        attention.keep_key(cache, scratch.result, key, size, slot)
        step = attention.keep_value(cache, scratch.result, key + sizes.key_heads * size, size, slot)
        peak = cache.peaks[index] = max(cache.peaks[index], step) if position else step
        for query in range(head * sharing, (head + 1) * sharing):
            attention.attend(cache, sizes, query * size, base, tiles, own + 1, peak)


@inline
def _shift_globals(sizes: Record, schedule: Schedule, cache: KvCache, position: int) -> None:
    """Each head's first slots keep the global blocks as they were, and its last ones as moved."""
    size, count = sizes.head_size, sizes.global_slots
    place = 2 * size * (position // sizes.block - schedule.first // sizes.block)
    for base in range(0, sizes.layers * sizes.key_heads * sizes.slots, sizes.slots):
        target = base + sizes.slots - count
        attention.move_globals(cache, base, target, count, size, schedule.shifts, place)


@inline
def _open_gates(scratch: Record, hidden: int) -> None:
    for index in range(0, hidden, 16):
        gates, signals = load(scratch.result, index), load(scratch.result, hidden + index)
        store(scratch.operand, index, gates / (exp2(gates * -LOG2_E) + 1.0) * signals)


@inline
def run_layers(packed: Packed, schedule: Schedule, cache: KvCache, position: int) -> None:
    """From the embedding in `state` to the logits in `result`.

    Requires that the positions before have been run, in order. Position 0 empties the cache.
    """
    sizes, scratch = packed.sizes[0], cache.scratch[0]
    if position >= sizes.first_shifted and position % sizes.block == 0:
        _shift_globals(sizes, schedule, cache, position)
    # Each layer has four matrices: heads, merge, up and down. The output follows them.
    for index in range(4 * sizes.layers + 1):
        if index % 4 == 1:
            _attend(sizes, schedule, cache, index // 4, position)
        elif index % 4 == 3:
            _open_gates(scratch, sizes.hidden)
        _project(packed.weights, packed.reals, packed.matrices[1 + index], scratch, sizes.epsilon)

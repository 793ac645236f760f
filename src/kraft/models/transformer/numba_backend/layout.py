"""The arrays that the kernels work on: packed weights, a schedule, a KV cache and a batch.

Every size is padded with zeros to a multiple of sixteen, and each head is padded on its own.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.jit import Array
from kraft.jit.arenas import aligned_zeros, allocate
from kraft.jit.products import TILE_ROWS
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.rope import rotation_table
from kraft.models.transformer.shape import Shape, query_levels, score_scale
from kraft.models.transformer.weights import LAYER_MATRICES, Weights

ABSENT = -1
_LARGEST_HEAD = 256

_COUNTS = "width", "layers", "heads", "key_heads", "head_size", "padded_head", "query_levels"
SIZES = np.dtype(
    [
        *[(name, "i8") for name in (*_COUNTS, "gelu")],
        *[(name, "f4") for name in ("epsilon", "score_scale")],
    ]
)
_REALS = "steps", "gains", "shifts", "bias", "head_gains"
MATRIX = np.dtype([(name, "i8") for name in ("inputs", "outputs", "panels", *_REALS)])
"""Its size, its place among the panels, and where each of its vectors is among the reals."""

SCRATCH = np.dtype(
    [
        # Its size is a multiple of a cache line, so each vector is aligned in every record.
        ("head", "f4", _LARGEST_HEAD),
        ("twice", "f4", 2 * _LARGEST_HEAD),
        ("wholes", "i2", TILE_ROWS * _LARGEST_HEAD),
        ("sums", "i4", TILE_ROWS * _LARGEST_HEAD),
        ("steps", "f4", 16),
        ("upper", "i2", 32),
    ]
)


class Packed(NamedTuple):
    """The layers' matrices in the order of their use, then the output matrix."""

    sizes: Array
    matrices: Array
    panels: Array
    reals: Array


class Schedule(NamedTuple):
    """What a stretch of positions needs that does not depend on the data."""

    first: int
    block: int
    global_slots: int
    rotations: Array
    """For each position, the cosines and then the sines."""
    shifts: Array
    """For each block, the rotation of the global blocks' keys."""
    own: Array
    """For each block, its first slot."""
    runs: Array
    """For each block and layer, the start and stop of each run of slots that it sees.

    The first run is that of the global blocks. It starts at 0 unless they have moved.
    """


class KvCache(NamedTuple):
    """Keys and values in panels. The axes are stream, layer and key head together, then slot."""

    slots: int
    keys: Array
    key_steps: Array
    values: Array
    value_steps: Array
    peaks: Array
    """The greatest step that each value head has had."""


class Batch(NamedTuple):
    """The activations, a row for each stream and position, then room for each part of a phase."""

    state: Array
    operand: Array
    result: Array
    wholes: Array
    """The rows of `operand` in 15 bits, then as many for the high limbs of those that are split."""
    steps: Array
    split: Array
    scratch: Array
    scores: Array
    shares: Array
    tiles: Array


def whole_vectors(count: int) -> int:
    return count + -count % 16


def padded(array: NDArray[Any], groups: int = 1, axis: int = -1) -> NDArray[Any]:
    """With zeros after each of so many groups along `axis`."""
    if array.shape[axis] // groups % 16 == 0:
        return array
    grouped = array.swapaxes(axis, -1).reshape(*array.swapaxes(axis, -1).shape[:-1], groups, -1)
    grouped = np.pad(grouped, [(0, 0)] * array.ndim + [(0, -grouped.shape[-1] % 16)])
    return grouped.reshape(*grouped.shape[:-2], -1).swapaxes(axis, -1)


def write_panels(matrix: NDArray[np.int8], out: NDArray[np.int8]) -> None:
    """Sixteen outputs at a time, and for each of them a pair of inputs at a time."""
    panels = out.view("V32").reshape(-1, len(matrix) // 2)
    for first in range(0, len(panels), 64):
        columns = matrix[:, 16 * first : 16 * (first + 64)]
        pairs = np.left_shift(columns[1::2], 8, dtype=np.int16, order="C")
        pairs |= columns[::2].view(np.uint8)
        panels[first : first + 64] = pairs.view("V32").T


def pack(weights: Weights) -> Packed:
    shape, tensors = weights.shape, weights.tensors
    if shape.tied:
        tensors = tensors | {f"output{x}": tensors[f"embedding{x}"] for x in ("", ".steps")}
    names = [f"{layer}.{kind}" for layer in range(shape.layers) for kind in LAYER_MATRICES]
    input_groups = {"merge": shape.heads}
    output_groups = {"heads": shape.heads + 2 * shape.key_heads, "up": 1 if shape.gelu else 2}
    records, matrices, reals, weight_count, real_count = [], [], [], 0, 0
    for name in *names, "output":
        kind = name.rpartition(".")[2]
        outputs = output_groups.get(kind, 1)
        matrices.append(padded(padded(tensors[name], outputs), input_groups.get(kind, 1), 0))
        record = [*matrices[-1].shape, weight_count]
        weight_count += matrices[-1].size
        for part, groups in zip(_REALS, (outputs, 1, 1, outputs, 2), strict=True):
            vector = tensors.get(f"{name}.{part}")
            record.append(ABSENT if vector is None else real_count)
            if vector is not None:
                reals.append(padded(vector, groups))
                real_count += len(reals[-1])
        records.append(tuple(record))
    table, panels = np.array(records, MATRIX), aligned_zeros(weight_count, np.int8)
    for matrix, place in zip(matrices, table["panels"], strict=True):
        write_panels(matrix, panels[place : place + matrix.size])
    numbers = vars(shape) | {
        "padded_head": whole_vectors(shape.head_size),
        "query_levels": query_levels(shape.head_size),
        "score_scale": score_scale(shape.head_size),
    }
    sizes = np.array([tuple(numbers[name] for name in SIZES.names or ())], SIZES)
    return Packed(sizes, table, panels, np.concatenate(reals, out=aligned_zeros(real_count, "f4")))


def _ring(pattern: Pattern) -> int:
    """How many blocks take turns in the cache, between the global ones and their moved copies."""
    return pattern.horizon - pattern.globals if pattern.randoms else pattern.window


def schedule_for(
    shape: Shape, angles: NDArray[np.int64], pattern: Pattern, first: int, stop: int
) -> Schedule:
    """For the positions from `first` to `stop`. A block stays in the slots where it was written."""
    blocks = np.arange(first // pattern.block, (stop - 1) // pattern.block + 1)
    shifts = np.array([pattern.shift(block) for block in blocks.tolist()])
    fixed, ring = pattern.globals, _ring(pattern)

    def place(block: Any) -> Any:
        return np.where(block < fixed, block, fixed + (block - fixed) % ring)

    moved, recent = (shifts > 0) * (fixed + ring), np.maximum(blocks + 1 - pattern.window, fixed)
    end = place(recent) + blocks + 1 - recent  # The window may pass the ring's end, and wrap.
    runs = np.zeros((len(blocks), shape.layers, 3 + pattern.randoms, 2), np.int64)
    runs[:, :, 0] = np.column_stack([moved, moved + np.minimum(fixed, blocks + 1)])[:, None]
    runs[:, :, 1] = np.column_stack([place(recent), np.minimum(end, fixed + ring)])[:, None]
    runs[:, :, 2, 0], runs[:, :, 2, 1] = fixed, (end - ring)[:, None]
    if pattern.randoms:
        drawn = np.full((*runs.shape[:2], pattern.randoms), ABSENT)
        for row, layer in np.ndindex(drawn.shape[:2]):
            chosen = pattern.drawn(int(blocks[row]), layer)
            drawn[row, layer, : len(chosen)] = chosen
        runs[:, :, 3:] = place(drawn)[..., None] + [0, 1]
    runs[(runs[..., 0] < 0) | (runs[..., 0] >= runs[..., 1])] = 0

    def rotations(positions: NDArray[np.int64]) -> NDArray[np.float32]:
        return padded(rotation_table(angles, positions)).transpose(1, 0, 2).ravel()

    turns = rotations(np.arange(first, stop)), rotations(shifts * pattern.block)
    slots = place(blocks) * pattern.block, runs * pattern.block
    return Schedule(first, pattern.block, fixed * pattern.block, *turns, *slots)


def new_cache(shape: Shape, pattern: Pattern, streams: int, length: int) -> KvCache:
    """For streams of at most `length` positions."""
    blocks = min(-(-length // pattern.block), _ring(pattern) + 2 * pattern.globals)
    slots, heads = whole_vectors(blocks * pattern.block), streams * shape.layers * shape.key_heads
    half = (heads * slots * whole_vectors(shape.head_size), np.int8), (heads * slots, np.float32)
    return KvCache(slots, *allocate([*half, *half, (heads, np.float32)])[1])


def new_batch(matrices: Array, pattern: Pattern, rows: int, parts: int) -> Batch:
    """With room for the products of so many rows with these of the matrices."""
    inputs, outputs = (rows * int(matrices[name].max()) for name in ("inputs", "outputs"))
    # A run of slots reaches into a tile at either end.
    span = whole_vectors(pattern.slots * pattern.block) + 32 * (3 + pattern.randoms)
    seen = parts * TILE_ROWS * span
    floats = [(count, np.float32) for count in (rows * int(matrices[0]["inputs"]), inputs, outputs)]
    rounded = (2 * inputs, np.int16), (rows, np.float32), (rows, np.bool_)
    rooms = (parts, SCRATCH), (seen, np.float32), (seen, np.int16), (parts * span // 16, np.int64)
    *arrays, scores, shares, tiles = allocate([*floats, *rounded, *rooms])[1]
    return Batch(*arrays, *(each.reshape(parts, -1) for each in (scores, shares, tiles)))

"""Run a byte transformer on the Numba back end. PyTorch's overhead would outweigh its work."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.jit import Array, f32, inline, kernel
from kraft.jit.arenas import aligned_zeros
from kraft.jit.lanes import convert, load, splat, store
from kraft.models.byte_transformer.network import SYMBOLS, Architecture, Network
from kraft.models.byte_transformer.taps import tap_row, tap_table
from kraft.models.piece import Bytes
from kraft.models.transformer.numba_backend.attention import SCRATCH, TILE, KvCache
from kraft.models.transformer.numba_backend.forward import (
    MATRIX,
    NO_GAINS,
    SIZES,
    Packed,
    Schedule,
    run_layers,
)
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.rope import rotation_table
from kraft.models.transformer.shape import query_levels, score_scale

STRETCH = 1 << 12
"""The positions in a schedule, which is also the most that one call of a kernel works on."""
_KEPT_SCHEDULES = 5


@inline
def _embed(packed: Packed, state: Array, history: Bytes, start: int, position: int) -> None:
    """The embedding is the first matrix, and lies a row at a time."""
    width = packed.sizes[0].width
    for index in range(0, width, 16):
        store(state, index, splat(f32(0)))
    for tap in range(len(packed.taps)):
        row = tap_row(packed.taps[tap], history, start, position)
        for index in range(0, width, 16):
            part = convert(load(packed.weights, row * width + index), f32) * packed.reals[row]
            store(state, index, load(state, index) + part)


@kernel
def predict(
    packed: Packed, schedule: Schedule, cache: KvCache, history: Bytes, start: int, position: int
) -> None:
    """Leave in `result` the logits of the byte at `position` of the stream at `history[start]`."""
    _embed(packed, cache.scratch[0].state, history, start, position)
    run_layers(packed, schedule, cache, position)


def _joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    whole = aligned_zeros(sum(map(len, parts)), parts[0].dtype)
    np.concatenate(parts, out=whole)
    return whole


def _ring(pattern: Pattern) -> int:
    """How many blocks take turns in the cache, between the global ones and their moved copies."""
    return pattern.horizon - pattern.globals if pattern.randoms else pattern.window


def _slots(pattern: Pattern) -> int:
    return (_ring(pattern) + 2 * pattern.globals) * pattern.block


def _panels(matrix: NDArray[Any]) -> NDArray[Any]:
    """Sixteen outputs at a time, and for each of them a pair of inputs at a time."""
    return matrix.reshape(len(matrix) // 2, 2, -1, 16).transpose(2, 0, 3, 1)


def _pack(network: Network) -> Packed:
    architecture, tensors = network.architecture, network.tensors
    shape, pattern = architecture.shape, architecture.pattern
    weights: list[NDArray[Any]] = []
    reals: list[NDArray[Any]] = []

    def placed(parts: list[NDArray[Any]], part: NDArray[Any]) -> int:
        parts.append(part.ravel())
        return sum(map(len, parts[:-1]))

    matrices = np.zeros(len(architecture.matrices), MATRIX)
    for index, (name, (inputs, outputs)) in enumerate(architecture.matrices.items()):
        matrix, gains = tensors[name], tensors.get(f"{name}.gains")
        weights_at = placed(weights, matrix.T if name == "embedding" else _panels(matrix))
        steps_at = placed(reals, tensors[f"{name}.steps"])
        gains_at = NO_GAINS if gains is None else placed(reals, gains)
        matrices[index] = inputs, outputs, weights_at, steps_at, gains_at
    numbers = {
        **vars(shape),
        "query_levels": query_levels(shape.head_size),
        "score_scale": score_scale(shape.head_size),
        "block": pattern.block,
        "slots": _slots(pattern),
        "global_slots": pattern.globals * pattern.block,
        "first_shifted": pattern.horizon * pattern.block,
    }
    sizes = np.array([tuple(numbers[name] for name in SIZES.names or ())], SIZES)
    taps = tap_table(architecture.taps, architecture.image)
    return Packed(sizes, taps, matrices, _joined(weights), _joined(reals))


def _schedule(network: Network, first: int) -> Schedule:
    architecture = network.architecture
    pattern, layers = architecture.pattern, architecture.shape.layers
    stop = min(first + STRETCH, architecture.image_bytes or first + STRETCH)
    blocks = range(first // pattern.block, (stop - 1) // pattern.block + 1)
    visible = np.zeros((len(blocks), layers, pattern.slots), np.int64)
    earlier = np.zeros(len(blocks), np.int64)
    for row, block in enumerate(blocks):
        seen = [pattern.visible(block, layer) for layer in range(layers)]
        visible[row, :, : len(seen[0])], earlier[row] = seen, (len(seen[0]) - 1) * pattern.block
    shifts, ring = np.array([pattern.shift(block) for block in blocks]), _ring(pattern)
    globals_at = np.where(shifts, pattern.globals + ring, 0)[:, None, None]
    others = pattern.globals + (visible - pattern.globals) % ring
    places = np.where(visible < pattern.globals, globals_at + visible, others)
    tiles = places[..., None] * pattern.block + np.arange(0, pattern.block, TILE)

    def rotations(positions: NDArray[np.int64]) -> NDArray[np.float32]:
        return rotation_table(network.tensors["angles"], positions).transpose(1, 0, 2).ravel()

    turns = rotations(np.arange(first, stop)), rotations(shifts * pattern.block)
    return Schedule(first, *turns, earlier, tiles.reshape(len(blocks), layers, -1))


def stream_bytes(architecture: Architecture) -> int:
    """The memory that one stream takes, with the making of a schedule."""
    shape = architecture.shape
    slots = shape.layers * shape.key_heads * _slots(architecture.pattern)
    return slots * 2 * (shape.head_size + 4) + STRETCH * (64 * shape.head_size + 256 * shape.layers)


class Executor:
    """It never changes, so threads share it. Each has a `KvCache` of its own."""

    def __init__(self, network: Network) -> None:
        self.network, self.packed = network, _pack(network)
        self._schedule = functools.lru_cache(_KEPT_SCHEDULES)(functools.partial(_schedule, network))

    def new_cache(self) -> KvCache:
        shape = self.network.architecture.shape
        heads = shape.layers * shape.key_heads
        slots = heads * _slots(self.network.architecture.pattern)
        keys, values = (aligned_zeros(slots * shape.head_size, np.int8) for _ in range(2))
        key_steps, value_steps, peaks = (
            aligned_zeros(n, np.float32) for n in (slots, slots, heads)
        )
        return KvCache(keys, key_steps, values, value_steps, peaks, aligned_zeros(1, SCRATCH))

    def stretches(self, size: int) -> Iterator[tuple[Schedule, int, int]]:
        """Cut `size` bytes into runs that one schedule serves: it, their start and their stop."""
        period = self.network.architecture.image_bytes or size
        for origin in range(0, size, max(period, 1)):
            end = min(origin + period, size)
            for start in range(origin, end, STRETCH):
                yield self._schedule(start - origin), start, min(start + STRETCH, end)

    def logits(self, data: Bytes) -> Iterator[NDArray[np.float32]]:
        """The logits of each byte in turn. The caller may then still write that byte."""
        cache = self.new_cache()
        result = cache.scratch["result"][0, :SYMBOLS]
        for schedule, start, stop in self.stretches(len(data)):
            origin = start - schedule.first
            for index in range(start, stop):
                predict(self.packed, schedule, cache, data, origin, index - origin)
                yield result.copy()

"""Run a byte transformer on the Numba back end. PyTorch's overhead would outweigh its work."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.jit import Array, f32, inline, kernel
from kraft.jit.lanes import convert, load, prefetch, splat, store
from kraft.models.byte_transformer.network import SYMBOLS, Architecture, Network
from kraft.models.byte_transformer.taps import tap_row, tap_table
from kraft.models.piece import Bytes
from kraft.models.transformer.numba_backend import layout
from kraft.models.transformer.numba_backend.forward import LAYER_PHASES, OUTPUT_PHASES, run_part
from kraft.models.transformer.numba_backend.layout import Batch, KvCache, Packed, Schedule
from kraft.models.transformer.weights import Weights, cache_bytes

STRETCH = 1 << 12
"""The positions in a schedule, which is also the most that one call of a kernel works on."""
_KEPT_SCHEDULES = 5
_ENDLESS = 1 << 62


class Tapped(NamedTuple):
    """A network as the kernel reads it. The embedding lies a row at a time."""

    layers: Packed
    taps: Array
    embedding: Array
    steps: Array


class Stream(NamedTuple):
    cache: KvCache
    batch: Batch


@inline
def _embed(packed: Tapped, state: Array, history: Bytes, start: int, position: int) -> None:
    width = len(state)
    for index in range(0, width, 16):
        store(state, index, splat(f32(0)))
    for tap in range(len(packed.taps)):
        row = tap_row(packed.taps[tap], history, start, position)
        for index in range(0, width, 16):
            part = convert(load(packed.embedding, row * width + index), f32) * packed.steps[row]
            store(state, index, load(state, index) + part)


@inline
def predict(
    packed: Tapped, schedule: Schedule, stream: Stream, history: Bytes, start: int, position: int
) -> None:
    """Leave in `result` the logits of the byte at `position` of the stream at `history[start]`."""
    size = 2 * packed.layers.sizes[0].padded_head
    for index in range(0, size, 16):
        prefetch(schedule.rotations, size * (position - schedule.first) + index)
    _embed(packed, stream.batch.state, history, start, position)
    for phase in range(LAYER_PHASES * packed.layers.sizes[0].layers + OUTPUT_PHASES):
        run_part(packed.layers, schedule, stream.cache, stream.batch, 1, position, 1, phase, 0, 1)


_predict_one = kernel(predict.py_func)  # type: ignore[attr-defined]
"""For Python. A kernel that called it would copy each array's header for each byte."""


def _schedule(network: Network, first: int) -> Schedule:
    architecture, angles = network.architecture, network.tensors["angles"]
    stop = min(first + STRETCH, architecture.image_bytes or _ENDLESS)
    return layout.schedule_for(architecture.shape, angles, architecture.pattern, first, stop)


def stream_bytes(architecture: Architecture) -> int:
    """The memory that one stream takes, with the making of a schedule."""
    shape = architecture.shape
    cache = cache_bytes(shape, architecture.pattern, 1, _ENDLESS)
    return cache + STRETCH * (64 * shape.head_size + 256 * shape.layers)


class Executor:
    """It never changes, so threads share it. Each has a `Stream` of its own."""

    def __init__(self, network: Network) -> None:
        self.network, architecture, tensors = network, network.architecture, network.tensors
        self.packed = Tapped(
            layout.pack(Weights(architecture.shape, tensors)),
            tap_table(architecture.taps, architecture.image),
            tensors["embedding"].T.flatten(),
            tensors["embedding.steps"].copy(),
        )
        self._schedule = functools.lru_cache(_KEPT_SCHEDULES)(functools.partial(_schedule, network))

    def new_stream(self) -> Stream:
        shape, pattern = self.network.architecture.shape, self.network.architecture.pattern
        batch = layout.new_batch(self.packed.layers.matrices, pattern, 1, 1)
        return Stream(layout.new_cache(shape, pattern, 1, _ENDLESS), batch)

    def stretches(self, size: int) -> Iterator[tuple[Schedule, int, int]]:
        """Cut `size` bytes into runs that one schedule serves: it, their start and their stop."""
        period = self.network.architecture.image_bytes or size
        for origin in range(0, size, max(period, 1)):
            end = min(origin + period, size)
            for start in range(origin, end, STRETCH):
                yield self._schedule(start - origin), start, min(start + STRETCH, end)

    def logits(self, data: Bytes) -> Iterator[NDArray[np.float32]]:
        """The logits of each byte in turn. The caller may then still write that byte."""
        stream = self.new_stream()
        result = stream.batch.result[:SYMBOLS]
        for schedule, start, stop in self.stretches(len(data)):
            origin = start - schedule.first
            for index in range(start, stop):
                _predict_one(self.packed, schedule, stream, data, origin, index - origin)
                yield result.copy()

"""A language model on the CPU: batches of streams, whose phases are shared among threads."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.jit import Array, kernel, tasks
from kraft.models.transformer.numba_backend import layout
from kraft.models.transformer.numba_backend.forward import LAYER_PHASES, OUTPUT_PHASES, run_part
from kraft.models.transformer.numba_backend.layout import Batch, KvCache, Packed, Schedule, padded
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.weights import Floats, Weights

_STRETCH = 256
"""A schedule is made for so many positions, or for fewer if each has many random blocks."""
_WORK_PER_THREAD = 1 << 23
"""Fewer multiplications take less time than a thread does to start."""
_PARTS_PER_THREAD = 3


@kernel
def _run_phases(
    packed: Packed,
    schedule: Schedule,
    cache: KvCache,
    batch: Batch,
    streams: int,
    position: int,
    count: int,
    first: int,
    phases: int,
    counters: Array,
) -> int:
    parts = len(batch.scratch)
    task = tasks.take(counters, phases, parts)
    while task >= 0:
        phase, part = first + task // parts, task % parts
        run_part(packed, schedule, cache, batch, streams, position, count, phase, part, parts)
        tasks.finish(counters)
        task = tasks.take(counters, phases, parts)
    return task


class NumbaTransformer:
    """A `Transformer`. It holds no reference to the weights that it was packed from."""

    device = "cpu"
    rows_per_pass, logits_at_once = 128, 1 << 21

    def __init__(self, weights: Weights) -> None:
        self.shape, self.packed, tensors = weights.shape, layout.pack(weights), weights.tensors
        self.angles, self._steps = np.array(tensors["angles"]), np.array(tensors["embedding.steps"])
        self._positions = np.array(tensors.get("positions", ()))
        panels = self.packed.panels[self.packed.matrices[-1]["panels"] :]
        if not self.shape.tied:
            panels = np.empty_like(panels)
            layout.write_panels(padded(padded(tensors["embedding"]), axis=0), panels)
        self._embedding = panels.reshape(-1, layout.whole_vectors(self.shape.width) // 2, 16, 2)

    def embed(self, tokens: NDArray[np.integer[Any]], position: int) -> Floats:
        wholes = self._embedding[tokens // 16, :, tokens % 16].reshape(*tokens.shape, -1)
        rows: Floats = wholes[..., : self.shape.width] * self._steps[tokens, None]
        if self.shape.learned_positions:
            rows += self._positions[position : position + tokens.shape[1]]
        return rows

    def streams(
        self, pattern: Pattern, count: int, length: int, threads: int = 1
    ) -> "NumbaStreams":
        return NumbaStreams(self, pattern, count, length, threads)


class NumbaStreams:
    """`Streams` of at most `length` tokens each."""

    def __init__(
        self, model: NumbaTransformer, pattern: Pattern, count: int, length: int, threads: int
    ) -> None:
        self._model, self._pattern, self._threads = model, pattern, threads
        self._count, self._length, self._position = count, length, 0
        self._cache = layout.new_cache(model.shape, pattern, count, length)
        self._plan_ahead(1)

    def _plan_ahead(self, count: int) -> None:
        model, first = self._model, self._position
        ahead = max(count, _STRETCH // (1 + self._pattern.randoms))
        self._planned = min(first + ahead, self._length)
        self._schedule = layout.schedule_for(
            model.shape, model.angles, self._pattern, first, self._planned
        )

    def _run(self, states: Floats, matrices: Array, first: int, phases: int) -> Batch:
        """Take (streams, n, width) through the phases of these matrices."""
        streams, count, width = states.shape
        work = streams * count * int(matrices["inputs"] @ matrices["outputs"])
        threads = min(self._threads, 1 + work // _WORK_PER_THREAD)
        parts = threads * _PARTS_PER_THREAD if threads > 1 else 1
        batch = layout.new_batch(matrices, self._pattern, streams * count, parts)
        batch.state.reshape(streams, count, -1)[..., :width] = states
        arrays = self._model.packed, self._schedule, self._cache, batch
        numbers = streams, self._position, count, first, phases
        tasks.share(functools.partial(_run_phases, *arrays, *numbers), threads)
        return batch

    def advance(self, tokens: NDArray[np.integer[Any]]) -> Floats:
        model, (streams, count) = self._model, tokens.shape
        if streams > self._count or self._position + count > self._length:
            raise ValueError(f"there are {self._count} streams of at most {self._length} tokens")
        if self._position + count > self._planned:
            self._plan_ahead(count)
        states, phases = model.embed(tokens, self._position), LAYER_PHASES * model.shape.layers
        batch = self._run(states, model.packed.matrices[:-1], 0, phases)
        self._count, self._position = streams, self._position + count
        states[:] = batch.state.reshape(streams, count, -1)[..., : model.shape.width]
        return states

    def logits(self, states: Floats) -> Floats:
        shape, output = self._model.shape, self._model.packed.matrices[-1:]
        batch = self._run(states[None], output, LAYER_PHASES * shape.layers, OUTPUT_PHASES)
        return np.ascontiguousarray(batch.result.reshape(len(states), -1)[:, : shape.vocabulary])

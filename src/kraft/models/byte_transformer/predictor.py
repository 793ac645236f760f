"""Primed mixing and a byte transformer that code together, in the forms of `primed.primed`."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kraft.coders.batch_steps import finish_one, start_all
from kraft.coders.range_steps import Buffer, Coder
from kraft.jit import Array, kernel
from kraft.models.byte_transformer.blend import Blend
from kraft.models.byte_transformer.executor import Executor, stream_bytes
from kraft.models.byte_transformer.network import Network
from kraft.models.byte_transformer.step import Walker, code_stretch
from kraft.models.costs import Bits
from kraft.models.mixing.journal import Journal
from kraft.models.mixing.step import Tables
from kraft.models.piece import Bytes, Codec, Progress, no_progress
from kraft.models.primed import workspace
from kraft.models.primed.primed import Primed
from kraft.models.primed.workspace import (
    KNOWN_SIZE,
    MAX_BYTES,
    UNFINISHED,
    Framing,
    Workspace,
    journal_for,
)
from kraft.support.wire import Fields, varints
from kraft.support.workers import OrderedPool

Result = TypeVar("Result")

SHORTEST_SEGMENT = 1 << 16
# A segment of text starts without the matches and counts of the others. Images hardly need them.
_TEXT_SEGMENT, _IMAGE_SEGMENT = 1 << 18, 1 << 17
_MOST_SEGMENTS = 16
_MEMORY_FOR_THREADS = 1 << 29
_NO_METER = np.empty(0, np.float64)

_turns: "weakref.WeakValueDictionary[tuple[int, int], threading.Semaphore]"
_turns = weakref.WeakValueDictionary()
"""By process and count. Blocks that run at once share their job's threads among their segments."""


@kernel
def _open(coder: Coder, buffer: Buffer, usual: int, kind: int, decoding: bool) -> int:
    return workspace.open_code(coder, buffer, usual, kind, decoding)


@kernel
def _forget(tables: Tables, journal: Journal, primed: Array) -> None:
    workspace.forget(tables, journal, primed)


class _Workspace(Workspace):
    """Under an image model, a short record is exactly one image."""

    def __init__(self, blended: "Blended") -> None:
        super().__init__(blended.engine.fork(MAX_BYTES + 1), blended.framing)
        self._executor, self._new_blender = blended.executor, blended.new_blender
        self._stream = blended.executor.new_stream()
        self._image_bytes = blended.network.architecture.image_bytes
        self.spent = _NO_METER

    def _code(
        self, framing: Framing, length: int, line_end: int, buffer: Buffer, decoding: bool
    ) -> tuple[int, int]:
        tables, journal, primed, data, coder = self._state
        walker = Walker(tables, journal, self._stream, self._new_blender(), True)
        line_end = _open(coder, buffer, framing.usual_line_end, line_end, decoding)
        sized = framing == KNOWN_SIZE
        if sized and length > MAX_BYTES:
            return UNFINISHED, 0
        end = length if sized else UNFINISHED
        rest = framing, length, coder, buffer, decoding, self.spent
        for schedule, start, stop in self._executor.stretches(length if sized else MAX_BYTES + 1):
            found = code_stretch(walker, self._executor.packed, data, schedule, start, stop, *rest)
            if found != UNFINISHED:
                end = found
                break
        _forget(tables, journal, primed)
        return end, line_end

    def _write(self, data: bytes, sized: bool) -> bool:
        if sized or not self._image_bytes:
            return super()._write(data, sized)
        return len(data) == self._image_bytes and super()._write(data, True)

    def decode(self, code: bytes, size: int | None = None) -> bytes | None:
        return super().decode(code, self._image_bytes or None if size is None else size)


class Blended(Primed):
    """Long data is cut into segments, each coded from the primed state on a thread of its own."""

    codec = Codec.BYTE_TRANSFORMER

    def __init__(self, primed: Primed, network: Network, blend: Blend) -> None:
        super().__init__(primed.engine, primed.framing)
        self.network, self.blend, self.executor = network, blend, Executor(network)
        self.blender = blend.blender(self.engine.tables.state[0])

    def new_blender(self) -> Array:
        """For one record or segment, which must leave no trace."""
        # NumPy would copy a record field by field, which takes longer than coding two bytes.
        return self.blender.view(np.uint8).copy().view(self.blender.dtype)

    def _new_workspace(self) -> _Workspace:
        return _Workspace(self)

    def _segment_memory(self) -> int:
        return self._fork_memory() + stream_bytes(self.network.architecture)

    def _threads(self) -> int:
        return min(max(_MEMORY_FOR_THREADS // self._segment_memory(), 1), _MOST_SEGMENTS)

    def memory(self, size: int) -> int:
        at_once = min(max(size // SHORTEST_SEGMENT, size > MAX_BYTES), self._threads())
        return (1 + at_once) * self._segment_memory() + self._journal_memory() + 5 * size

    def _segments(self, size: int, count: int) -> list[slice]:
        unit = self.network.architecture.image_bytes or 1
        edges = [size // unit * index // count * unit for index in range(count)]
        return [slice(*each) for each in zip(edges, [*edges[1:], size], strict=True)]

    def _count_segments(self, size: int) -> int:
        """A power of two, which most numbers of threads divide."""
        image_bytes = self.network.architecture.image_bytes
        least = max(_IMAGE_SEGMENT, image_bytes) if image_bytes else _TEXT_SEGMENT
        return min(1 << max(size // least, 1).bit_length() - 1, _MOST_SEGMENTS)

    def _walk(
        self,
        data: Bytes,
        buffer: Buffer,
        decoding: bool,
        progress: Progress,
        spent: NDArray[np.float64] = _NO_METER,
    ) -> int:
        """Code one segment, and return the length of an encoder's code."""
        engine, coder = self.engine.fork(len(data)), np.zeros(3, np.uint64)
        journal, stream = journal_for(engine, 1), self.executor.new_stream()
        walker = Walker(engine.tables, journal, stream, self.new_blender(), False)
        start_all(coder[None], buffer[None], decoding)
        rest = KNOWN_SIZE, len(data), coder, buffer, decoding, spent
        for schedule, start, stop in self.executor.stretches(len(data)):
            code_stretch(walker, self.executor.packed, data, schedule, start, stop, *rest)
            progress(stop - start)
        return 0 if decoding else finish_one(coder, buffer)

    def _on_threads(
        self, tasks: list[Callable[[Progress], Result]], progress: Progress, threads: int
    ) -> list[Result]:
        alone, reporting = threads == 1 or len(tasks) == 1, threading.Lock()
        shared = _turns.setdefault((os.getpid(), threads), threading.Semaphore(threads))
        pool: OrderedPool[Result] = OrderedPool(threads, None if alone else shared)

        def report(done: int) -> None:
            pool.check()
            with reporting:
                progress(done)

        return pool.run_all([functools.partial(task, report) for task in tasks], self._threads())

    def _encode_long(self, data: Bytes, progress: Progress, threads: int) -> bytes | None:
        def encode(part: slice, progress: Progress) -> bytes | None:
            buffer = np.empty(2 * len(data[part]), np.uint8)
            length = self._walk(data[part].copy(), buffer, False, progress)
            return buffer[:length].tobytes() if length <= len(buffer) else None

        parts = self._segments(len(data), self._count_segments(len(data)))
        results = self._on_threads([functools.partial(encode, x) for x in parts], progress, threads)
        codes = [code for code in results if code is not None]
        head = varints(len(codes), *map(len, codes[:-1]))
        return b"".join([head, *codes]) if len(codes) == len(parts) else None

    def _read_segments(self, fields: Fields, size: int) -> list[tuple[slice, memoryview]]:
        count = fields.number("number of segments", 1, max(size // SHORTEST_SEGMENT, 1))
        lengths = [fields.number("length of a segment", 0, 2 * size) for _ in range(count - 1)]
        codes = [*map(fields.take, lengths), fields.rest()]
        return list(zip(self._segments(size, count), codes, strict=True))

    def _decode_long(self, fields: Fields, size: int, progress: Progress, threads: int) -> Bytes:
        data = np.zeros(size, np.uint8)
        tasks: list[Callable[[Progress], int]] = [
            functools.partial(self._walk, data[part], np.array(code, np.uint8), True)
            for part, code in self._read_segments(fields, size)
        ]
        self._on_threads(tasks, progress, threads)
        return data

    def _meter_long(self, data: Bytes, parts: list[slice], progress: Progress) -> Bits:
        spent, bits = np.empty(len(data)), np.empty(len(data), np.float32)
        for part in parts:
            self._walk(data[part].copy(), np.empty(0, np.uint8), False, progress, spent[part])
            bits[part] = np.diff(spent[part], prepend=0)
        return bits

    def _long_bits(self, data: Bytes) -> float:
        parts = self._segments(len(data), self._count_segments(len(data)))
        return float(self._meter_long(data, parts, no_progress).sum(dtype=np.float64))

    def _meter(self, long: Fields | None, data: Bytes, progress: Progress) -> Bits:
        if long is not None:
            parts = [part for part, _ in self._read_segments(long, len(data))]
            return self._meter_long(data, parts, progress)
        metered = self._new_workspace()
        metered.spent = np.zeros(len(data))
        metered.encode(data.tobytes(), sized=True)
        progress(len(data))
        return np.diff(metered.spent, prepend=0).astype(np.float32)

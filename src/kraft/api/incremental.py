"""Compress and decompress data that arrives in parts."""

import threading
from collections import deque

from kraft.api.bases import BasePath, resources_with
from kraft.api.buffers import ReadableBuffer, byte_view, within_memory
from kraft.api.models import ModelSource, resolve_model
from kraft.container.frames import Frame
from kraft.container.reader import BlockDecoder
from kraft.container.records import MAX_HEAD, Buffer, Record, read_body, read_head
from kraft.container.transport import MemoryInput
from kraft.encoder.writer import FrameWriter
from kraft.errors import TruncatedError


class Compressor:
    """Compresses data in parts, into the same frame that `compress` gives for all of it."""

    def __init__(
        self,
        level: int = 6,
        *,
        model: ModelSource = None,
        embed_model: bool = False,
        base: BasePath = None,
        threads: int | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self._parts: list[Buffer] = []
        self._lock = threading.Lock()
        resources = resources_with(threads, memory_limit, base, resolve_model(model), embed_model)
        self._resources = resources
        self._writer: FrameWriter | None = FrameWriter(self._parts.append, level, resources)

    @within_memory
    def compress(self, data: ReadableBuffer) -> bytes:
        """Take more data, and return the compressed bytes that are ready, which may be none."""
        with self._lock:
            self._open_writer().write(byte_view(data))
            return self._take()

    @within_memory
    def flush(self) -> bytes:
        """End the frame and return the rest of it. The compressor cannot be used again."""
        with self._lock:
            self._open_writer().finish()
            self._writer = None
            self._resources.check_unchanged()
            return self._take()

    def _open_writer(self) -> FrameWriter:
        if self._writer is None:
            raise ValueError("the Compressor has been flushed; make a new one")
        return self._writer

    def _take(self) -> bytes:
        ready = b"".join(self._parts)
        self._parts.clear()
        return ready


def _at_most(max_length: int, count: int) -> int:
    return count if max_length < 0 else min(max_length, count)


class Decompressor:
    """Decompresses one frame in parts. It returns only bytes that have passed their checks.

    Attributes:
        eof: whether the frame has ended and all of its data has been returned.
        unused_data: the bytes after the frame, once `eof` is true.
        needs_input: false if `decompress` can return more without new input.
    """

    def __init__(
        self,
        *,
        model: ModelSource = None,
        base: BasePath = None,
        threads: int | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self.eof = False
        self.unused_data = b""
        self.needs_input = True
        self._lock = threading.Lock()
        self._resources = resources_with(threads, memory_limit, base, resolve_model(model))
        self._decoder = BlockDecoder(self._resources)
        self._frame = Frame()
        self._input = bytearray()
        self._wanted = 1
        self._output: deque[memoryview] = deque()
        self._held = 0
        self._error: BaseException | None = None

    @within_memory
    def decompress(self, data: ReadableBuffer, max_length: int = -1) -> bytes:
        """Take more input, and return at most `max_length` bytes unless that is negative."""
        with self._lock:
            if self.eof:
                raise EOFError("the frame has ended; make a new Decompressor for unused_data")
            if self._error:
                raise self._error
            self._input += byte_view(data)
            try:
                self._decode(max_length)
                result = self._take(_at_most(max_length, self._held))
            except BaseException as error:
                self._error = error
                self._decoder.pool.cancel()
                raise
            self.eof = self._frame.ended and not self._held
            self.needs_input = not (self._frame.ended or self._held)
            if self.eof:
                self.unused_data, self._input = bytes(self._input), bytearray()
            return result

    def _decode(self, max_length: int) -> None:
        """Decode until more than `max_length` bytes are held, or the input runs out."""
        for block in self._decoder.decode_all(iter(lambda: self._next_record(max_length), None)):
            self._output.append(self._decoder.restore(block).data)

    def _next_record(self, max_length: int) -> Record | None:
        if self._frame.ended or 0 <= max_length < self._held or len(self._input) < self._wanted:
            return None
        try:
            start = MemoryInput(self._input[:MAX_HEAD])
            head = read_head(start.read, at_start=not self._frame.tag)
        except TruncatedError:
            return None
        assert head is not None
        self._wanted = head.record_length
        if len(self._input) < self._wanted:
            return None
        result = _at_most(max_length, self._held + head.size)
        self._resources.require(result, "the result", "take it in parts, with max_length")
        record = read_body(MemoryInput(self._input[start.position : self._wanted]).read, head)
        del self._input[: self._wanted]
        self._wanted = 1
        self._frame.accept(record)
        self._held += head.size
        return record

    def _take(self, count: int) -> bytes:
        parts = []
        self._held -= count
        while count:
            block = self._output.popleft()
            if len(block) > count:
                self._output.appendleft(block[count:])
            parts.append(block[:count])
            count -= len(parts[-1])
        return b"".join(parts)

"""The range coder: a queue, whose symbols come out in the order in which they went in."""

import math
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kraft.coders.batch_steps import LIMIT, finish_one, start_all
from kraft.coders.coder_batch import CoderBatch, Count, shape_of, written
from kraft.coders.distribution import Distribution, Int32s
from kraft.coders.inputs import Payload, Values, as_payload
from kraft.coders.range_steps import CURSOR, WINDOW_BYTES, Buffer, Coder
from kraft.coders.steps import MAX_BYTES
from kraft.coders.table_steps import OUTLIER_INTERVALS

_NOTHING = np.empty(0, np.uint8)
_MAX_ENDING = 2  # The span is at least 2**48, so two bytes can name a point in it.
_ROOM_FOR_AN_ENDING = np.zeros(_MAX_ENDING, np.uint8)
_READ_BYTES = 1 << 16


def _started(contents: Sequence[Buffer], decoding: bool) -> CoderBatch:
    streams = CoderBatch(contents, stack=False)
    start_all(streams.states, streams.buffers, decoding)
    return streams


def _finished(coder: Coder, buffer: Buffer) -> bytes:
    # Ending may carry into the bytes before, so it works on copies and the encoder can go on.
    payload = np.concatenate([written(coder, buffer), _ROOM_FOR_AN_ENDING])
    return payload[: finish_one(coder.copy(), payload)].tobytes()


class RangeEncoder:
    """Turns symbols into bytes. Each call may have another distribution."""

    def __init__(self) -> None:
        self._streams = _started([_NOTHING], decoding=False)
        self._drained = 0

    def encode(self, symbols: Values, distribution: Distribution) -> None:
        """Add one symbol or an array of them."""
        self._streams.write_single(symbols, distribution)

    @property
    def bits(self) -> float:
        """The bits used so far. The payload is at most a byte longer."""
        return 8 * self._drained + float(self._streams.bits()[0])

    def drain(self) -> bytes:
        """Hand over the bytes that can no longer change, so that memory stays bounded."""
        coder, buffer = self._streams.coder, self._streams.buffer
        held = written(coder, buffer).tobytes()
        settled = held.rstrip(b"\xff")[:-1]  # A carry stops at the last byte below 255.
        coder[CURSOR] = pending = len(held) - len(settled)
        buffer[:pending] = buffer[len(settled) : len(held)]
        self._drained += len(settled)
        return settled

    def finish(self) -> bytes:
        """The payload of the symbols so far, less what was drained."""
        return _finished(self._streams.coder, self._streams.buffer)

    def kernel_state(self, intervals: int) -> tuple[Coder, Buffer]:
        """The arguments for `steps.range_put`, good for so many puts until the next call."""
        return self._streams.lend(intervals)


class RangeDecoder:
    """Turns a payload, or a binary file that holds one, back into symbols.

    It must be given the very distributions that the encoder had, in the same order.
    """

    def __init__(self, payload: Payload | BinaryIO) -> None:
        self._file: Any = payload if hasattr(payload, "read") else None
        self._dropped = 0
        first = as_payload(self._read_file(WINDOW_BYTES) if self._file else payload)  # type: ignore[arg-type]
        self._streams = _started([first], decoding=True)

    def decode(self, distribution: Distribution, count: Count = None) -> Any:
        """The next symbols, in the shape `count` or the distribution's. One comes as an int."""
        if self._file:
            self._refill(OUTLIER_INTERVALS * math.prod(shape_of(count, distribution)))
        return self._streams.read_single(distribution, count)

    @property
    def bits(self) -> float:
        """The bits read so far."""
        return 8 * self._dropped + float(self._streams.bits()[0])

    @property
    def at_end(self) -> bool:
        """Whether no more is left than an encoder's ending, which may hide a few more symbols."""
        self._refill(0)
        coder = self._streams.coder
        return bool(coder[LIMIT] <= coder[CURSOR] + _MAX_ENDING)

    def kernel_state(self, intervals: int) -> tuple[Coder, Buffer]:
        """The arguments for `steps.range_peek` and `steps.range_take`, as for the encoder."""
        self._refill(intervals)
        return self._streams.coder, self._streams.buffer

    def _refill(self, intervals: int) -> None:
        coder = self._streams.coder
        cursor, limit = coder.item(CURSOR), coder.item(LIMIT)
        missing = cursor + WINDOW_BYTES + MAX_BYTES * intervals - limit
        if self._file and missing > 0:
            unread = self._streams.buffer[cursor:limit].tobytes()
            self._streams.load([as_payload(unread + self._read_file(missing))])
            coder[CURSOR] = 0
            self._dropped += cursor

    def _read_file(self, least: int) -> bytes:
        data = bytearray()
        while self._file and len(data) < least:
            chunk = self._file.read(_READ_BYTES)
            data += chunk
            self._file = self._file if chunk else None
        return bytes(data)


class BatchRangeEncoder:
    """Independent range encoders that one call serves. Each payload is a RangeEncoder's."""

    def __init__(self, streams: int) -> None:
        self._streams = _started([_NOTHING] * streams, decoding=False)

    def encode(
        self, symbols: Values, distribution: Distribution, *, streams: Values = None
    ) -> None:
        """Add `symbols[i]`, one symbol or an array, to stream i, or to stream `streams[i]`."""
        self._streams.write_batch(symbols, distribution, streams)

    @property
    def bits(self) -> NDArray[np.float64]:
        """The bits that each stream has used so far."""
        return self._streams.bits()

    def finish(self) -> list[bytes]:
        """The payload of each stream."""
        return list(map(_finished, self._streams.states, self._streams.buffers))


class BatchRangeDecoder:
    """Independent range decoders that one call serves."""

    def __init__(self, payloads: Sequence[Payload]) -> None:
        self._streams = _started(list(map(as_payload, payloads)), decoding=True)

    def decode(
        self, distribution: Distribution, shape: Count = None, *, streams: Values = None
    ) -> Int32s:
        """The next symbols of every stream, or of `streams`, which run along the first axis."""
        return self._streams.read_batch(distribution, shape, streams)

    @property
    def bits(self) -> NDArray[np.float64]:
        """The bits read so far from each stream."""
        return self._streams.bits()

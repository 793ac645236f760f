"""rANS (Duda, 2013): a stack, whose symbols come out in the reverse of their order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.coders.coder_batch import CoderBatch, Count, written
from kraft.coders.distribution import Distribution, Int32s
from kraft.coders.inputs import Payload, Values, as_payload
from kraft.coders.range_steps import CURSOR, Buffer, Coder
from kraft.coders.steps import STATE


def _stacks(payloads: Sequence[Payload]) -> CoderBatch:
    numbers = [as_payload(each).tobytes().rstrip(b"\0") for each in payloads]
    streams = CoderBatch(list(map(as_payload, numbers)), stack=True)
    for coder, number in zip(streams.states, numbers, strict=True):
        cursor = max(len(number) - 7, 0) // 2 * 2  # The state is the last seven or eight bytes.
        coder[STATE], coder[CURSOR] = int.from_bytes(number[cursor:], "little"), cursor
    return streams


def _stored(coder: Coder, buffer: Buffer) -> bytes:
    state: bytes = coder.item(STATE).to_bytes(8, "little")
    return written(coder, buffer).tobytes() + state.rstrip(b"\0")


class AnsStack:
    """A stack of symbols, kept as one number. It starts empty, or from any bytes.

    `pop` undoes `push`, and `push` undoes `pop`, as bits-back coding needs. So popping cannot
    fail: from random bytes it samples, and from an empty stack it gives the lowest symbol.
    """

    def __init__(self, payload: Payload = b"") -> None:
        self._streams = _stacks([payload])

    def push(self, symbols: Values, distribution: Distribution) -> None:
        """Add one symbol, or an array, which `pop` gives back in its own order."""
        self._streams.write_single(symbols, distribution)

    def pop(self, distribution: Distribution, count: Count = None) -> Any:
        """Remove symbols, in the shape `count` or else the distribution's. One comes as an int."""
        return self._streams.read_single(distribution, count)

    @property
    def bits(self) -> float:
        """The bits on the stack. It is 0 when the stack is empty."""
        return float(self._streams.bits()[0])

    def to_bytes(self) -> bytes:
        """The stack as a little-endian number, without zeros at its end."""
        return _stored(self._streams.coder, self._streams.buffer)

    def kernel_state(self, intervals: int) -> tuple[Coder, Buffer]:
        """The arguments for the ANS `steps`, good for so many pushes until the next call."""
        return self._streams.lend(intervals)


class BatchAnsStack:
    """Independent stacks that one call serves: so many empty ones, or one for each payload."""

    def __init__(self, streams: int | Sequence[Payload]) -> None:
        self._streams = _stacks(streams if isinstance(streams, Sequence) else [b""] * streams)

    def push(self, symbols: Values, distribution: Distribution, *, streams: Values = None) -> None:
        """Add `symbols[i]`, one symbol or an array, to stack i, or to stack `streams[i]`."""
        self._streams.write_batch(symbols, distribution, streams)

    def pop(
        self, distribution: Distribution, shape: Count = None, *, streams: Values = None
    ) -> Int32s:
        """Remove symbols from every stack, or from `streams`, which run along the first axis."""
        return self._streams.read_batch(distribution, shape, streams)

    @property
    def bits(self) -> NDArray[np.float64]:
        """The bits on each stack."""
        return self._streams.bits()

    def to_bytes(self) -> list[bytes]:
        """Each stack, as `AnsStack.to_bytes` gives it."""
        return list(map(_stored, self._streams.states, self._streams.buffers))

"""The range coder as universal codes use it: every choice is a series of binary ones.

A long run under a good code costs a few bits in all, so rounding to 32-bit slots would show. Here
the coder's span is split directly, and the likelier side gets whatever is left.
"""

import math

import numpy as np
from numpy.typing import NDArray

from kraft.coders.inputs import Payload, Values
from kraft.coders.range_coder import RangeDecoder, RangeEncoder
from kraft.coders.range_steps import LOW, SPAN, Buffer, Coder, narrow, renormalise
from kraft.errors import CorruptError, TruncatedError
from kraft.jit import f64, i64, inline, kernel, u64
from kraft.universal.arithmetic import Reals, exp2, log2, log_total

Integers = NDArray[np.int64]
Symbols = NDArray[np.int32]
State = tuple[Coder, Buffer, int]
"""A channel inside a kernel: the coder, its buffer and the mode."""

MEASURING, ENCODING, DECODING = range(3)
SLICE = 1 << 18
"""Long walks return to Python after so many symbols, so that Ctrl-C works."""

_FLOOR_BITS = 34  # a side keeps at least 2**14 of the span's 2**48
_ENDING_BITS = 16


class Channel:
    """Writes a payload, reads one, or does neither. A code runs the same steps in each case."""

    def __init__(self, mode: int, payload: Payload = b"") -> None:
        self.mode, self._size = mode, memoryview(payload).nbytes  # type: ignore[arg-type]
        self.coder = RangeDecoder(payload) if mode == DECODING else RangeEncoder()

    def kernel_state(self, bits: float) -> State:
        """The argument for a kernel that writes at most about `bits` bits."""
        room = int(bits / 31) + 8 if self.mode == ENCODING else 0
        return (*self.coder.kernel_state(room), self.mode)

    def uniform(self, numbers: Values, limits: Values) -> Integers:
        """Write `numbers`, each equally likely to be any below its limit, or read as many."""
        coded, limits = np.array(numbers, np.int64), np.array(limits, np.int64)
        _code_uniform(self.kernel_state(float(np.log2(limits).sum())), coded, limits)
        return coded

    @property
    def overrun(self) -> bool:
        """Whether a decoder has read further past the end than an encoder's ending explains."""
        return self.coder.bits > 8 * self._size + _ENDING_BITS

    def finish(self) -> bytes:
        """An encoder's payload. A decoder checks that it has ended where its payload does."""
        if isinstance(self.coder, RangeEncoder):
            return self.coder.finish()
        other = "or it was encoded with another code or another length"
        if self.overrun:
            raise TruncatedError(
                f"the payload ends before its symbols do: it is cut short, {other}"
            )
        if not self.coder.at_end:
            raise CorruptError(f"the payload goes on after its symbols: it is damaged, {other}")
        return b""


@inline
def _split(state: State, share: float, taken: bool) -> bool:
    """Code whether the side that has `share` of the span is taken."""
    coder, buffer, mode = state
    span = coder[SPAN]
    part = u64(f64(span) * share)
    if mode == DECODING:
        taken = coder[LOW] < part
    skip, kept = (u64(0), part) if taken else (part, span - part)
    narrow(coder, buffer, skip, kept, mode == DECODING)
    renormalise(coder, buffer, mode == DECODING)
    return taken


@inline
def _rare(state: State, bits: float, taken: bool) -> bool:
    """Code whether an event of so many `bits` happens, where that is more than one split holds."""
    if not _split(state, exp2(-_FLOOR_BITS), taken):
        return False
    coder, buffer, mode = state
    while bits > _FLOOR_BITS:
        step = min(bits - _FLOOR_BITS, _FLOOR_BITS)
        span = u64(f64(coder[SPAN]) * exp2(-step) * (1 - 2.0**-50))
        narrow(coder, buffer, u64(0), span, mode == DECODING)
        renormalise(coder, buffer, mode == DECODING)
        bits -= step
    return True


@inline
def code_bit(state: State, zero: float, one: float, bit: int) -> int:
    """Write `bit` or read one, and return it. `zero` and `one` weigh its two values."""
    if state[2] == MEASURING:
        return bit
    rarer, share = i64(one < zero), min(zero, one) / (zero + one)
    if not share > 0:
        return 1 - rarer
    if share >= 2.0**-_FLOOR_BITS:
        return rarer if _split(state, share, bit == rarer) else 1 - rarer
    return rarer if _rare(state, min(-log2(share), 1022.0), bit == rarer) else 1 - rarer


@inline
def code_bit_by_logs(state: State, zero: float, one: float, bit: int) -> int:
    """Like `code_bit`, from the logarithms of the weights, which may be any distance apart."""
    rarer, gap = i64(one < zero), abs(zero - one)
    if not gap < math.inf:
        return 1 - rarer
    if gap > _FLOOR_BITS:
        return rarer if _rare(state, gap, bit == rarer) else 1 - rarer
    ratio = exp2(-gap)
    return rarer if _split(state, ratio / (1 + ratio), bit == rarer) else 1 - rarer


@kernel
def code_index(state: State, logs: Reals, index: int) -> int:
    """Code one index, given the logarithm of each one's weight."""
    low, high = 0, len(logs)
    while high - low > 1:
        middle = (low + high) // 2
        lower, upper = log_total(logs[low:middle]), log_total(logs[middle:high])
        bit = code_bit_by_logs(state, lower, upper, i64(index >= middle))
        low, high = (middle, high) if bit else (low, middle)
    return low


@kernel
def _code_uniform(state: State, numbers: Integers, limits: Integers) -> None:
    for place in range(len(numbers)):
        low, high = 0, limits[place]
        while high - low > 1:
            middle = (low + high) // 2
            lower, upper = f64(middle - low), f64(high - middle)
            bit = code_bit(state, lower, upper, i64(numbers[place] >= middle))
            low, high = (middle, high) if bit else (low, middle)
        numbers[place] = low


@kernel
def code_draws(state: State, symbols: Symbols, urn: Reals) -> None:
    """Code symbols drawn without replacement, which makes all their orders equally likely.

    `urn` is the `sum_tree` of their counts, and is emptied.
    """
    leaves = len(urn) // 2
    for place in range(len(symbols)):
        node, half = 1, leaves // 2
        while half:
            bit = i64(symbols[place] & half != 0)
            node = 2 * node + code_bit(state, urn[2 * node], urn[2 * node + 1], bit)
            urn[node], half = urn[node] - 1, half // 2
        symbols[place] = node - leaves


def sum_tree(weights: NDArray[np.number]) -> Reals:
    """Along the last axis, node 1 is the total and node i has the halves 2i and 2i + 1."""
    leaves = 1 << (weights.shape[-1] - 1).bit_length()
    tree = np.zeros((*weights.shape[:-1], 2 * leaves))
    tree[..., leaves : leaves + weights.shape[-1]] = weights
    while leaves := leaves // 2:
        below = tree[..., 2 * leaves : 4 * leaves]
        tree[..., leaves : 2 * leaves] = below[..., ::2] + below[..., 1::2]
    return tree

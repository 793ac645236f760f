"""The states and buffers of a batch of coders, and the checks on every call to one."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.coders.batch_steps import LIMIT, OK, write_all
from kraft.coders.distribution import Distribution, Int32s, Shape
from kraft.coders.inputs import MAX_SYMBOL, MIN_SYMBOL, Values, as_integers
from kraft.coders.range_steps import CURSOR, SPAN, WINDOW_BYTES, Buffer, Coder
from kraft.coders.run_steps import write_picks
from kraft.coders.steps import MAX_BYTES, STATE
from kraft.coders.table_steps import COUNT, LOWEST, STARTS, Tables, try_read_one, try_write_one
from kraft.errors import DistributionError, SymbolError, TruncatedError
from kraft.jit import readonly

Count = int | tuple[int, ...] | list[int] | None
"""A number of symbols, their shape, or None for the distribution's own shape."""

_FIRST_CAPACITY = 256


def check_distribution(distribution: Any) -> None:
    if not isinstance(distribution, Distribution):
        raise DistributionError(
            f"expected a distribution and got {type(distribution).__name__}: "
            "wrap probabilities as Categorical(probabilities)"
        )


def shape_of(count: Count, distribution: Distribution) -> Shape:
    check_distribution(distribution)
    if count is None:
        return distribution.shape
    shape = tuple(map(operator.index, count if isinstance(count, tuple | list) else [count]))
    if shape and min(shape) < 0:
        raise SymbolError(f"the count of symbols cannot be {count}")
    return shape


def _as_symbols(symbols: Values) -> int | Int32s:
    """A lone symbol as an int, and others as an array."""
    if isinstance(symbols, np.integer) and MIN_SYMBOL <= (symbol := int(symbols)) <= MAX_SYMBOL:
        return symbol
    array = as_integers(symbols)
    return array.item() if array.size == 1 else array


def written(coder: Coder, buffer: Buffer) -> Buffer:
    """The bytes before a stream's cursor."""
    if len(buffer) < coder.item(CURSOR):
        raise ValueError("a kernel wrote more intervals than it reserved room for")
    return buffer[: coder.item(CURSOR)]


class CoderBatch:
    """Range coders or ANS stacks. A call that raises leaves them as they were."""

    def __init__(self, contents: Sequence[Buffer], stack: bool) -> None:
        if not contents:
            raise ValueError("a batch needs one stream at least")
        self.stack = stack
        self.states = np.zeros((len(contents), LIMIT + 1), np.uint64)
        self._every = np.arange(len(contents), dtype=np.int64)
        self.load(contents)

    def load(self, contents: Sequence[Buffer]) -> None:
        lengths = list(map(len, contents))
        buffers = np.zeros((len(contents), max(*lengths, _FIRST_CAPACITY)), np.uint8)
        for buffer, content in zip(buffers, contents, strict=True):
            buffer[: len(content)] = content
        self.states[:, LIMIT] = lengths
        self._use(buffers)

    def _use(self, buffers: NDArray[np.uint8]) -> None:
        self.buffers = buffers
        self.coder, self.buffer = self.states[0], buffers[0]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A deep copy turns views into arrays of their own.
        vars(self).update(state)
        self._use(self.buffers)

    def reserve(self, intervals: int) -> None:
        """Make room in every buffer for this many more intervals."""
        used = (
            self.coder.item(CURSOR) if len(self.states) == 1 else int(self.states[:, CURSOR].max())
        )
        needed = used + MAX_BYTES * intervals + WINDOW_BYTES
        if needed > len(self.buffer):
            buffers = np.empty((len(self.states), needed + used), np.uint8)
            buffers[:, :used] = self.buffers[:, :used]
            self._use(buffers)

    def lend(self, intervals: int) -> tuple[Coder, Buffer]:
        """The only stream, with room for a kernel to add this many intervals."""
        self.reserve(intervals)
        return self.coder, self.buffer

    def bits(self) -> NDArray[np.float64]:
        """The information in each stream so far."""
        if self.stack:
            partial = np.log2(self.states[:, STATE] + 1.0)
        else:
            partial = 64 - np.log2(self.states[:, SPAN].astype(np.float64))
        return np.asarray(8.0 * self.states[:, CURSOR] + partial)

    def write_single(self, symbols: Values, distribution: Distribution) -> None:
        """Encode to the only stream."""
        check_distribution(distribution)
        table = distribution._only_table
        if table is not None:
            if type(symbols) is not int or not MIN_SYMBOL <= symbols <= MAX_SYMBOL:
                symbols = _as_symbols(symbols)
            if type(symbols) is int and try_write_one(
                self.coder, self.buffer, self.stack, table, symbols
            ):
                return
        array = as_integers(symbols)
        if table is None or distribution.shape or not self._try_write_run(array.ravel(), table):
            self._write(array, distribution, self._every)

    def _try_write_run(self, symbols: Int32s, table: Tables) -> bool:
        """The quick way for a run through a range coder. It does nothing if one is out of range."""
        low, count = table.item(LOWEST), table.item(COUNT)
        if self.stack or not 1 < count < len(symbols):
            return False
        picks = readonly(symbols - np.int32(low) if low else symbols).view(np.uint32)
        if picks.max() >= count:
            return False
        starts = table[STARTS : STARTS + count + 1]
        write_picks(*self.lend(len(picks)), starts, starts[1:] - starts[:-1], picks)
        return True

    def write_batch(self, symbols: Values, distribution: Distribution, streams: Values) -> None:
        """Encode each element of the first axis to its own stream."""
        check_distribution(distribution)
        array = as_integers(symbols)
        self._write(array, distribution, self._choose(streams, array.shape))

    def _write(
        self, symbols: Int32s, distribution: Distribution, chosen: NDArray[np.int64]
    ) -> None:
        intervals = distribution._encode(symbols).ravel()
        self.reserve(len(intervals) // max(len(chosen), 1))
        write_all((self.states, self.buffers, chosen, self.stack), intervals)

    def read_single(self, distribution: Distribution, count: Count) -> Any:
        """Decode from the only stream. A symbol of shape () comes as an int."""
        if shape := shape_of(count, distribution):
            return self._read(distribution, shape, self._every)
        if (table := distribution._only_table) is not None:
            choice = try_read_one(self.coder, self.buffer, self.stack, table)
            if choice >= 0:
                return distribution.low + choice
        return self._read(distribution, shape, self._every).item()

    def read_batch(self, distribution: Distribution, shape: Count, streams: Values) -> Int32s:
        """Decode each element of the first axis from its own stream."""
        shape = shape_of(shape, distribution) or (len(self._every if streams is None else streams),)
        return self._read(distribution, shape, self._choose(streams, shape))

    def _read(self, distribution: Distribution, shape: Shape, chosen: NDArray[np.int64]) -> Int32s:
        symbols, before = np.empty(shape, np.int32), self.states.copy()
        batch = self.states, self.buffers, chosen, self.stack
        try:
            if distribution._read(batch, symbols.ravel(), distribution._layout(shape)) != OK:
                raise TruncatedError(
                    f"the payload ends before {symbols.size} more symbols do: it is cut "
                    "short, or it was encoded with another count or other probabilities"
                )
        except BaseException:
            self.states[:] = before
            raise
        return symbols

    def _choose(self, streams: Values, shape: Shape) -> NDArray[np.int64]:
        chosen = self._every
        if streams is not None:
            numbers = np.asarray(streams)
            chosen = as_integers(numbers, "streams").astype(np.int64)
            valid = np.intersect1d(chosen, self._every)
            if numbers.dtype == bool or chosen.shape != valid.shape:
                raise SymbolError(f"streams must list distinct numbers below {len(self._every)}")
        if shape[:1] != chosen.shape:
            raise SymbolError(
                f"symbols of shape {shape} lack a first axis for the {len(chosen)} streams"
            )
        return chosen

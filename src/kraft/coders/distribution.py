"""What every distribution offers to users and to the coders."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.coders.batch_steps import OK, Batch, Intervals
from kraft.coders.inputs import MAX_SYMBOL, MIN_SYMBOL, Values, as_integers, as_reals
from kraft.coders.steps import PRECISION, TOTAL
from kraft.errors import DistributionError, SymbolError
from kraft.jit import f32, inline, kernel, u64

Shape = tuple[int, ...]
Int32s = NDArray[np.int32]
Floats = NDArray[np.float32]

MAX_ALPHABET = 1 << 24
"""Every symbol keeps a slot, so an alphabet this large gives up 1/256 of them."""

MAX_FLOAT = float(np.finfo(np.float32).max)
_FLOATS = frozenset(map(np.dtype, (np.float32, np.float64)))


class Distribution:
    """Probabilities, as whole numbers of slots out of 2**32, for the symbols `low` to `high`.

    `shape` is () if one distribution serves every symbol. Otherwise there is one for each element
    of that shape, which is broadcast to the symbols' own. Every symbol in range can be coded.
    """

    shape: Shape
    low: int
    high: int
    _ragged = False
    """Whether the symbols in range differ from element to element."""
    _only_table: NDArray[np.int64] | None = None
    """For coders: the table of a distribution that is just one, without an escape."""
    _intervals_each: tuple[int, ...] = (1,)
    """How many intervals a symbol gets. Each count is tried until one holds every symbol."""

    def costs(self, symbols: Values) -> NDArray[np.float64]:
        """The bits that each symbol takes."""
        array = as_integers(symbols)
        costs: NDArray[np.float64] = (PRECISION - np.log2(self._sizes_of(array))).sum(1)
        return costs.reshape(array.shape)

    def bits(self, symbols: Values) -> float:
        """The bits that the symbols take together."""
        return float(self.costs(symbols).sum())

    def frequencies(self) -> NDArray[np.int64]:
        """The slots of each symbol from `low` to `high`, along a new last axis."""
        self._check_listable()
        every = np.arange(self.low, self.high + 1).reshape(-1, *(1 for _ in self.shape))
        symbols = as_integers(np.broadcast_to(every, (len(every), *self.shape)))
        return np.moveaxis(self._sizes_of(symbols).reshape(symbols.shape), 0, -1)

    def _log_weights(self) -> NDArray[np.float64]:
        """For `kraft.info`: log2 of the weights as given, before they were rounded to slots.

        They are laid out as `frequencies` are, and need not add up to one. Equal, by default.
        """
        self._check_listable()
        return np.zeros((*self.shape, self.high - self.low + 1))

    def _check_listable(self) -> None:
        if self._ragged:
            raise DistributionError("this distribution has no single range of symbols to list")

    def _sizes_of(self, symbols: Int32s) -> NDArray[np.int64]:
        return (self._encode(symbols) & np.uint64(TOTAL - 1)).view(np.int64) + 1

    def _encode(self, symbols: Int32s) -> Intervals:
        """For coders: the intervals that stand for the symbols."""
        flat, layout = symbols.reshape(-1), self._layout(symbols.shape)
        for columns in self._intervals_each:
            intervals = np.empty((len(flat), columns), np.uint64)
            if (fault := self._fill(intervals, flat, layout)) == OK:
                return intervals
        allowed = "its range" if self._ragged else f"the range {self.low} to {self.high}"
        raise SymbolError(
            f"symbol {flat[fault]} at position {fault} is outside {allowed}: "
            "widen the distribution, or clip the symbols"
        )

    @abstractmethod
    def _fill(self, intervals: Intervals, symbols: Int32s, layout: Shape) -> int:
        """Give flat symbols their intervals. Return OK, or the position of one out of range."""

    @abstractmethod
    def _read(self, batch: Batch, symbols: Int32s, layout: Shape) -> int:
        """For coders: decode into flat symbols, and return OK or OVERRUN."""

    def _layout(self, shape: Shape) -> Shape:
        """The shape to spread the parameters over, for symbols of `shape`."""
        own = self.shape
        if own == shape or not own:
            return shape
        axes = [[size for size in each if size != 1] for each in (own, shape)]
        if math.prod(own) == math.prod(shape) and (
            axes[0] == axes[1] or 1 in (len(own), len(shape))
        ):
            return own
        pairs = zip(reversed(own), reversed(shape), strict=False)
        if len(own) > len(shape) or any(size not in (1, other) for size, other in pairs):
            raise DistributionError(
                f"there is a distribution for each element of shape {own}, which does not "
                f"broadcast to the symbols' shape {shape}"
            )
        return shape

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of shape {self.shape} over {self.low} to {self.high}>"


def checked_range(low: Any, high: Any, most: int = MAX_ALPHABET) -> tuple[int, int]:
    """The bounds of an alphabet of at most `most` symbols."""
    if type(low) is not int or type(high) is not int:
        ends = [as_reals(each, "bounds") for each in (low, high)]
        if any(each.ndim or not float(each).is_integer() for each in ends):
            raise DistributionError(f"the bounds must be two whole numbers, not {low} and {high}")
        low, high = int(ends[0]), int(ends[1])
    if not MIN_SYMBOL <= low <= high <= MAX_SYMBOL or high - low >= most:
        raise DistributionError(
            f"the range {low} to {high} must hold 1 to {most} symbols that fit in signed 32 bits"
        )
    return low, high


def range_from(low: Any, count: int, most: int = MAX_ALPHABET) -> tuple[int, int]:
    """The bounds of `count` symbols from `low` on."""
    low = checked_range(low, low)[0]
    return checked_range(low, low + count - 1, most)


def as_floats(values: Values, name: str) -> NDArray[np.floating]:
    """Contiguous float32 or float64, which is the caller's own array where that will do."""
    if type(values) is np.ndarray and values.dtype in _FLOATS and values.flags.c_contiguous:
        return values
    array = as_reals(values, name)
    narrow = array.itemsize < 4 or array.dtype == np.float32
    return np.asarray(array, np.float32 if narrow else np.float64, order="C")


@kernel
def _round_into(rounded: Floats, values: NDArray[np.floating], least: float, most: float) -> bool:
    sound = True
    for index in range(len(values)):
        value = values[index]
        rounded[index] = f32(value)
        sound &= (least <= value) & (value <= most)
    return sound


def parameter(values: Values, name: str, least: float, most: float, rule: str) -> Floats:
    """A checked float32 copy. Rounding first makes float32 and float64 callers agree."""
    if type(values) is float and least <= values <= most:
        return np.array(values, np.float32)
    array = as_floats(values, name)
    rounded = np.empty(array.shape, np.float32)
    if not _round_into(rounded.ravel(), array.ravel(), least, most):
        wide = array.astype(np.float64).ravel()
        position = int(np.argmin((least <= wide) & (wide <= most)))
        raise DistributionError(
            f"the {name} at position {position} is {wide[position]}, but it must be {rule}"
        )
    return rounded


def common_shape(*shapes: Shape) -> Shape:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise DistributionError(f"parameters of shapes {shapes} do not broadcast") from None


def spread(values: NDArray[Any], layout: Shape) -> NDArray[Any]:
    """A flat array for `element`: a value for each symbol, or one for them all."""
    if values.size != 1 and values.shape != layout:
        values = np.broadcast_to(values, layout).copy()
    return values.ravel()


@inline
def element(values: NDArray[Any], position: int) -> Any:
    return values[u64(min(position, len(values) - 1))]

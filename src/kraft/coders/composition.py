"""The codec of a distribution, and the ways to make a codec from smaller ones."""

import operator
from collections.abc import Callable, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.coders.ans import AnsStack
from kraft.coders.codec import Codec
from kraft.coders.coder_batch import Count, shape_of
from kraft.coders.distribution import Distribution
from kraft.coders.inputs import Values, as_integers
from kraft.errors import DistributionError, SymbolError

CodecLike = Codec | Distribution
"""A distribution stands for the codec of symbols in its own shape."""


def as_codec(codec: CodecLike) -> Codec:
    if isinstance(codec, Codec):
        return codec
    if isinstance(codec, Distribution):
        return Symbols(codec)
    raise DistributionError(f"expected a codec or a distribution, and got {type(codec).__name__}")


def checked_function(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    if not callable(function):
        raise DistributionError(f"`{name}` must be a function, not {type(function).__name__}")
    return function


def checked_count(count: int, name: str, least: int) -> int:
    if not isinstance(count, int | np.integer) or count < least:
        raise DistributionError(f"`{name}` must be a whole number from {least} on, not {count!r}")
    return operator.index(count)


def _check_length(values: Any, length: int, codec: Codec) -> None:
    sized = isinstance(values, Sized) and getattr(values, "shape", None) != ()
    if not sized or len(values) != length:
        found = len(values) if sized else f"one {type(values).__name__}"
        raise SymbolError(f"this {type(codec).__name__} takes {length} values, but got {found}")


class Symbols(Codec):
    """An array of the given shape, or else of the distribution's, coded in one call.

    It pops as int32, and a symbol of shape () as an int.
    """

    def __init__(self, distribution: Distribution, shape: Count = None) -> None:
        self.distribution, self.shape = distribution, shape_of(shape, distribution)

    def push(self, stack: AnsStack, value: Values) -> None:
        symbols = as_integers(value)
        if symbols.shape != self.shape:
            raise SymbolError(
                f"the symbols have the shape {symbols.shape}, but would pop as {self.shape}: "
                "reshape them, or give their shape in Symbols(distribution, shape)"
            )
        stack.push(symbols, self.distribution)

    def pop(self, stack: AnsStack) -> Any:
        return stack.pop(self.distribution, self.shape)


class Serial(Codec):
    """A tuple, with a codec for each of its values."""

    def __init__(self, *codecs: CodecLike) -> None:
        self._codecs = list(map(as_codec, codecs))

    def push(self, stack: AnsStack, value: Any) -> None:
        _check_length(value, len(self._codecs), self)
        for codec, each in zip(reversed(self._codecs), reversed(list(value)), strict=True):
            codec.push(stack, each)

    def pop(self, stack: AnsStack) -> tuple[Any, ...]:
        return tuple([codec.pop(stack) for codec in self._codecs])


class Repeat(Codec):
    """A list of `count` values, one after another. For plain symbols, `Symbols` is far faster."""

    def __init__(self, codec: CodecLike, count: int) -> None:
        self._codec, self._count = as_codec(codec), checked_count(count, "count", 0)

    def push(self, stack: AnsStack, value: Any) -> None:
        _check_length(value, self._count, self)
        for each in reversed(list(value)):
            self._codec.push(stack, each)

    def pop(self, stack: AnsStack) -> list[Any]:
        return [self._codec.pop(stack) for _ in range(self._count)]


class Dependent(Codec):
    """A pair `(a, b)`: `first` codes `a`, and `then(a)` gives the codec of `b`."""

    def __init__(self, first: CodecLike, then: Callable[[Any], CodecLike]) -> None:
        self._first, self._then = as_codec(first), checked_function(then, "then")

    def push(self, stack: AnsStack, value: Any) -> None:
        _check_length(value, 2, self)
        earlier, later = value
        as_codec(self._then(earlier)).push(stack, later)
        self._first.push(stack, earlier)

    def pop(self, stack: AnsStack) -> tuple[Any, Any]:
        earlier = self._first.pop(stack)
        return earlier, as_codec(self._then(earlier)).pop(stack)


class Chain(Codec):
    """An array of `count` items along its first axis, coded in groups by `group(size)`.

    A group has one item more than an eighth of those before it, up to `largest`. So a model sees
    many items at once, while a bits-back group finds enough bits on the stack to draw on.
    """

    def __init__(
        self, group: Callable[[int], CodecLike], count: int, *, largest: int = 128
    ) -> None:
        self._group = checked_function(group, "group")
        self._count = checked_count(count, "count", 1)
        largest = checked_count(largest, "largest", 1)
        self._spans: list[tuple[int, int]] = []
        start = 0
        while start < self._count:
            stop = min(start + min(start // 8 + 1, largest), self._count)
            self._spans.append((start, stop))
            start = stop

    def push(self, stack: AnsStack, value: Values) -> None:
        _check_length(value, self._count, self)
        for start, stop in self._spans:
            as_codec(self._group(stop - start)).push(stack, as_integers(value[start:stop]))

    def pop(self, stack: AnsStack) -> NDArray[Any]:
        sizes = [stop - start for start, stop in reversed(self._spans)]
        return np.concatenate([as_codec(self._group(size)).pop(stack) for size in sizes][::-1])

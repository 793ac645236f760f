"""Coding through an integer flow (Hoogeboom, Peters, van den Berg and Welling, 2019).

A bijection of the integers changes no probability, so a value costs what its image costs. The
layers here take integer arrays of the shape (items, channels, ...), and give int32.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.coders.ans import AnsStack
from kraft.coders.codec import Codec
from kraft.coders.composition import CodecLike, as_codec, checked_count, checked_function
from kraft.coders.distribution import Int32s
from kraft.coders.inputs import Values, as_integers, as_reals
from kraft.errors import DistributionError, SymbolError


class Bijection:
    """A layer of a `Flow`: any function, and the one that undoes it."""

    def __init__(self, forward: Callable[[Any], Any], inverse: Callable[[Any], Any]) -> None:
        self.forward = checked_function(forward, "forward")
        self.inverse = checked_function(inverse, "inverse")

    def _descend(self, stack: AnsStack, values: Any) -> Any:
        return self.forward(values)

    def _ascend(self, stack: AnsStack, values: Any) -> Any:
        return self.inverse(values)


def _with_channels(values: Values) -> Int32s:
    array = as_integers(values, "values")
    if array.ndim < 2:
        raise SymbolError(f"a layer takes the shape (items, channels, ...), not {array.shape}")
    return array


class Coupling(Bijection):
    """Subtracts `shift(others)`, rounded, from some channels. `others` are all the rest.

    The shift may be any function, since the inverse sees the same `others`. Results wrap around
    in 32 bits, so that nothing is lost.
    """

    def __init__(
        self, channels: int | slice | Sequence[int], shift: Callable[[Int32s], Values]
    ) -> None:
        super().__init__(partial(self._move, np.subtract), partial(self._move, np.add))
        self._channels, self._shift = channels, checked_function(shift, "shift")

    def _move(self, operation: np.ufunc, values: Values) -> Int32s:
        array = _with_channels(values).copy()
        changed = self._changed(array.shape[1])
        part = array.compress(changed, 1)
        array[:, changed] = operation(part, self._rounded(array.compress(~changed, 1), part))
        return array

    def _changed(self, count: int) -> NDArray[np.bool_]:
        changed = np.zeros(count, bool)
        try:
            changed[self._channels,] = True
        except (IndexError, TypeError):
            raise SymbolError(
                f"the coupling changes the channels {self._channels}, but the values have {count}"
            ) from None
        return changed

    def _rounded(self, others: Int32s, part: Int32s) -> Int32s:
        shift = as_reals(self._shift(others), "shift")
        whole = as_integers(np.rint(shift) if shift.dtype.kind == "f" else shift, "rounded shifts")
        try:
            return np.broadcast_to(whole, part.shape)
        except ValueError:
            raise DistributionError(
                f"a shift of shape {whole.shape} does not broadcast to its channels, {part.shape}"
            ) from None


class Squeeze(Bijection):
    """From (items, c, h, w) to (items, 4c, h/2, w/2), as PyTorch's `pixel_unshuffle` does."""

    def __init__(self) -> None:
        super().__init__(_squeezed, _unsqueezed)


def _squeezed(values: Values) -> Int32s:
    array = _with_channels(values)
    if array.ndim != 4 or array.shape[2] % 2 or array.shape[3] % 2:
        raise SymbolError(
            f"a squeeze takes (items, channels, even height, even width), not {array.shape}"
        )
    items, channels, height, width = array.shape
    squares = array.reshape(items, channels, height // 2, 2, width // 2, 2)
    return squares.transpose(0, 1, 3, 5, 2, 4).reshape(items, 4 * channels, height // 2, width // 2)


def _unsqueezed(values: Values) -> Int32s:
    array = _with_channels(values)
    if array.ndim != 4 or array.shape[1] % 4:
        raise SymbolError(
            f"a squeeze gives (items, 4 * channels, height, width), not {array.shape}"
        )
    items, channels, height, width = array.shape
    squares = array.reshape(items, channels // 4, 2, 2, height, width)
    return squares.transpose(0, 1, 4, 2, 5, 3).reshape(items, channels // 4, 2 * height, 2 * width)


class FactorOut:
    """Codes the last `channels` channels by `prior(kept)`, and hands the kept ones on."""

    def __init__(self, channels: int, prior: Callable[[Int32s], CodecLike]) -> None:
        self._channels = checked_count(channels, "channels", 1)
        self._prior = checked_function(prior, "prior")

    def _descend(self, stack: AnsStack, values: Values) -> Int32s:
        """Push the last channels, and return the others."""
        array = _with_channels(values)
        if array.shape[1] <= self._channels:
            raise SymbolError(
                f"{self._channels} channels of {array.shape[1]} cannot be factored out: "
                "one at least must be kept"
            )
        kept, removed = np.split(array, [-self._channels], 1)
        self._codec(kept).push(stack, removed)
        return kept

    def _ascend(self, stack: AnsStack, values: Values) -> Int32s:
        """Pop the last channels, and return all."""
        kept = _with_channels(values)
        return np.concatenate([kept, self._codec(kept).pop(stack)], 1)

    def _codec(self, kept: Int32s) -> Codec:
        # A copy has the same layout in both directions, and is the prior's to write to.
        return as_codec(self._prior(kept.copy()))


class Flow(Codec):
    """Passes a value through `layers`, and codes what comes out by `top`."""

    def __init__(self, layers: Iterable[Bijection | FactorOut], top: CodecLike) -> None:
        if not isinstance(layers, Iterable):
            raise DistributionError(f"a flow takes a list of layers, not {type(layers).__name__}")
        self._layers, self._top = list(layers), as_codec(top)
        for layer in self._layers:
            if not isinstance(layer, Bijection | FactorOut):
                raise DistributionError(
                    f"a layer must be a Bijection or a FactorOut, not {type(layer).__name__}"
                )

    def push(self, stack: AnsStack, value: Any) -> None:
        for layer in self._layers:
            value = layer._descend(stack, value)
        self._top.push(stack, value)

    def pop(self, stack: AnsStack) -> Any:
        value = self._top.pop(stack)
        for layer in reversed(self._layers):
            value = layer._ascend(stack, value)
        return value

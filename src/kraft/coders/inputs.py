"""From what callers pass (arrays, lists, bytes, CPU tensors) to the arrays that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.errors import DistributionError, SymbolError
from kraft.jit import readonly

Values = Any
"""A number, a nested list, an array or a CPU tensor."""

Payload = bytes | bytearray | memoryview | NDArray[np.uint8]

MIN_SYMBOL, MAX_SYMBOL = -(2**31), 2**31 - 1


def refuse_masked(values: Values) -> None:
    """NumPy would hand over the values under the mask as if they were data."""
    if np.ma.is_masked(values):
        raise SymbolError("the array has masked values; drop them with .compressed(), or fill them")


def as_array(values: Values) -> NDArray[Any]:
    if type(values) is np.ndarray:
        return values
    refuse_masked(values)
    if hasattr(values, "detach"):
        # NumPy has no bfloat16 or 8-bit floats. Widening them is exact.
        narrow = values.is_floating_point() and values.element_size() < 4
        values = (values.float() if narrow else values).numpy(force=True)
    elif isinstance(values, bytes):
        values = memoryview(values)
    return np.asarray(values)


def as_payload(payload: Payload) -> NDArray[np.uint8]:
    return readonly(np.frombuffer(payload, np.uint8))


def as_reals(values: Values, name: str) -> NDArray[Any]:
    """An array of booleans, integers or floats."""
    try:
        array = as_array(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise DistributionError(f"the {name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise DistributionError(f"the {name} must be real numbers, not {array.dtype}")
    return array


def as_weights(values: Values, name: str = "probabilities") -> NDArray[np.float64]:
    """Probabilities or counts along the last axis, checked but not normalised."""
    weights = np.asarray(as_reals(values, name), np.float64)
    if weights.ndim == 0 or weights.shape[-1] == 0:
        raise DistributionError(f"the {name} need one number for each symbol, and one at least")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise DistributionError(f"the {name} must not be negative, infinite or NaN")
    if not weights.any(-1).all():
        raise DistributionError(f"the {name} are all zero: one at least must be positive")
    return weights


def _symbol_array(values: Values, name: str) -> NDArray[Any]:
    try:
        return as_array(values)
    except ValueError as error:
        raise SymbolError(f"the {name} must form an array: {error}") from None


def as_integers(values: Values, name: str = "symbols") -> NDArray[np.int32]:
    """Whole numbers of any type as read-only int32, in their own shape."""
    if type(values) is int and MIN_SYMBOL <= values <= MAX_SYMBOL:
        values = np.array(values, np.int32)
    array = _symbol_array(values, name)
    if array.dtype == np.int32:
        return readonly(array) if array.ndim else readonly(array).reshape(())
    if array.dtype.kind not in "biuf":
        raise SymbolError(f"the {name} must be integers of up to 32 bits, not {array.dtype}")
    if array.dtype.kind == "f":
        array = array.astype(np.float64, copy=False)
        narrow = np.where(abs(array + 0.5) < MAX_SYMBOL + 1, array, 0).astype(np.int32, order="C")
    else:
        narrow = array.astype(np.int32, order="C")
    if array.itemsize >= 4 and np.count_nonzero(changed := narrow != array):
        raise SymbolError(
            f"the {name} must be whole numbers that fit in signed 32 bits, but the one at "
            f"position {changed.argmax()} is {array.flat[changed.argmax()]}"
        )
    narrow.setflags(write=False)
    return narrow


def as_native_integers(
    values: Values, name: str = "symbols", kept: tuple[type, ...] = (np.uint8, np.uint16, np.int64)
) -> NDArray[np.integer]:
    """Like `as_integers`, but an array of a type that is `kept` is returned as it is."""
    array = _symbol_array(values, name)
    return array if array.dtype in kept else as_integers(array, name)


def as_flat_symbols(values: Values, name: str = "symbols") -> NDArray[np.integer]:
    """Flat and read-only uint8, uint16 or int32."""
    return readonly(as_native_integers(values, name, (np.uint8, np.uint16))).reshape(-1)


def refuse_symbols(symbols: NDArray[Any], bad: NDArray[np.bool_], reason: str) -> None:
    """Name the first symbol that is `bad`, if there is one."""
    if bad.any():
        position = int(bad.argmax())
        raise SymbolError(f"symbol {symbols.flat[position]} at position {position} {reason}")

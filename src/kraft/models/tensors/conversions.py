"""Between float32 and the shorter floats, with the same bits on every processor."""

import numpy as np
from numpy.typing import NDArray

from kraft.jit import readonly
from kraft.models.piece import Bytes
from kraft.models.tensors.elements import BFLOAT16, ELEMENTS, FLOAT16, FLOAT32, Element

Floats = NDArray[np.float32]

# The bits of the largest finite number of each type, as a float32.
_LARGEST = {BFLOAT16: 0x7F7F0000, FLOAT16: 0x477FE000, FLOAT32: 0x7F7FFFFF}
_SIGN, _MAGNITUDE = np.uint32(1 << 31), np.uint32(0x7FFFFFFF)


def to_float32(data: Bytes, element: Element) -> Floats:
    """A new array of the exact values. What was not finite is not finite."""
    if element == BFLOAT16:
        values: Floats = np.left_shift(data.view("<u2"), 16, dtype=np.uint32).view(np.float32)
        return values
    return data.view("<f2" if element == FLOAT16 else "<f4").astype(np.float32)


def float8_values(dtype: str) -> Floats:
    """The value of each byte under one of safetensors' names for an 8-bit float."""
    byte = np.arange(256)
    if dtype == "F8_E8M0":
        return np.where(byte < 255, np.ldexp(1.0, byte - 127), np.nan).astype(np.float32)
    if dtype == "F8_E5M2":
        return (byte << 8).astype(np.uint16).view(np.float16).astype(np.float32)
    # These have no infinity. "UZ" has an unsigned zero, and NaN in the place of -0.
    bits, unsigned_zero = ELEMENTS[dtype].mantissa, dtype.endswith("UZ")
    exponent, fraction = np.divmod(byte & 127, 1 << bits)
    bias = (1 << 6 - bits) - 1 + unsigned_zero
    sizes = np.ldexp(fraction / (1 << bits) + (exponent > 0), np.maximum(exponent, 1) - bias)
    values: Floats = np.where(byte < 128, sizes, -sizes).astype(np.float32)
    values[[128] if unsigned_zero else [127, 255]] = np.nan
    return values


def from_float32(values: Floats, element: Element) -> Bytes:
    """The nearest finite elements, with ties to even. NaN counts as infinite."""
    bits = values.view(np.uint32)
    bounded = np.minimum(bits & _MAGNITUDE, _LARGEST[element])
    if element == BFLOAT16:
        bounded += (bounded >> 16 & 1) + 0x7FFF
    bounded |= bits & _SIGN
    if element == BFLOAT16:
        bounded = (bounded >> 16).astype("<u2")
    elif element == FLOAT16:
        bounded = bounded.view(np.float32).astype("<f2")
    data: Bytes = bounded.view(np.uint8)
    return data


def converted(data: Bytes, source: Element, target: Element) -> Bytes:
    return data if source == target else readonly(from_float32(to_float32(data, source), target))

"""Between the elements of a tensor and vectors of their words."""

from kraft.jit import f32, i32, inline, kernel, u8, u16, u32
from kraft.jit.lanes import WIDTH, Vector, convert, prefetch, reinterpret, select, splat
from kraft.jit.moves import count_true
from kraft.jit.words import load_words, store_words
from kraft.models.piece import Bytes
from kraft.models.tensors.elements import Packing

_UPPER_HALF, _AS_FLOAT16 = Packing.UPPER_HALF.value, Packing.AS_FLOAT16.value
_MAGNITUDE = 0x7FFFFFFF
# Float16 has 13 bits of mantissa fewer than float32, and its exponent's bias is 112 less.
_DROPPED, _REBIAS = 13, 112 << 23
_SMALLEST_NORMAL = _REBIAS + (1 << 23)
_SUBNORMAL_STEP = 2.0**-24
_AHEAD = 1 << 12


@inline
def _widened(half: Vector) -> Vector:
    """Float16 as float32. The highest exponent stands for numbers like any other."""
    magnitude = half & 0x7FFF
    subnormal = reinterpret(convert(convert(magnitude, i32), f32) * _SUBNORMAL_STEP, u32)
    return half >> 15 << 31 | select(magnitude < 1024, subnormal, (magnitude << _DROPPED) + _REBIAS)


@inline
def _narrowed(single: Vector) -> Vector:
    """The inverse of `_widened`, and some 16 bits for a value that it cannot give."""
    magnitude = single & _MAGNITUDE
    steps = reinterpret(min(magnitude, _SMALLEST_NORMAL), f32) * (1 / _SUBNORMAL_STEP)
    subnormal, normal = convert(convert(steps, i32), u32), magnitude - _REBIAS >> _DROPPED
    return single >> 31 << 15 | select(magnitude < _SMALLEST_NORMAL, subnormal, normal & 0x7FFF)


@inline
def read_ahead(data: Bytes, position: int) -> None:
    """The processor's own prefetching stops at the end of each page."""
    prefetch(data, min(position + _AHEAD, len(data) - 1))


@inline
def words_at(data: Bytes, first: int, width: int, packing: int) -> Vector:
    """The words of sixteen elements of 1, 2 or 4 bytes."""
    if width == 1:
        return convert(load_words(data, first, u8), u32)
    if width == 2:
        return convert(load_words(data, 2 * first, u16), u32)
    elements = load_words(data, 4 * first, u32)
    if packing == _UPPER_HALF:
        return elements >> 16
    return _narrowed(elements) if packing == _AS_FLOAT16 else elements


@inline
def put_words(data: Bytes, first: int, width: int, packing: int, words: Vector) -> None:
    """The inverse of `words_at`."""
    if width == 1:
        store_words(data, first, convert(words, u8))
    elif width == 2:
        store_words(data, 2 * first, convert(words, u16))
    elif packing == _UPPER_HALF:
        store_words(data, 4 * first, words << 16)
    else:
        store_words(data, 4 * first, _widened(words) if packing == _AS_FLOAT16 else words)


@inline
def _narrowest(data: Bytes, start: int, stop: int) -> int:
    lower_halves, differences = splat(u32(0)), splat(u32(0))
    for position in range(start, stop, WIDTH):
        elements = load_words(data, 4 * min(position, stop - WIDTH), u32)
        lower_halves |= elements << 16
        differences |= _widened(_narrowed(elements)) ^ elements
        if count_true(lower_halves > 0) and count_true(differences > 0):
            return 0
        read_ahead(data, 4 * position)
    upper_half = 0 if count_true(lower_halves > 0) else _UPPER_HALF
    return upper_half + (0 if count_true(differences > 0) else _AS_FLOAT16)


@kernel
def find_packings(packings: Bytes, data: Bytes) -> None:
    """For equal rows of sixteen float32 or more, the sum of the packings that fit each."""
    columns = len(data) // 4 // len(packings)
    for row in range(len(packings)):
        packings[row] = _narrowest(data, row * columns, (row + 1) * columns)

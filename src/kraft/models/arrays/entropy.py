"""What counted symbols cost, for the encoder's choices. It is the same on every processor."""

from kraft.jit import Array, f32, f64, i32, inline, kernel
from kraft.jit.lanes import WIDTH, Vector, convert, reinterpret, splat
from kraft.jit.moves import count_true, load_padded, total

TABLE_BITS = 8.0
"""What a symbol that occurs costs in a stored table."""

_ROOT_OF_A_HALF = 0x3F3504F3  # as the bits of a float32


@inline
def _log2(x: Vector) -> Vector:
    """Within 0.000001, by the series of 2 artanh(t) = ln((1 + t) / (1 - t))."""
    exponent = reinterpret(x, i32) - _ROOT_OF_A_HALF >> 23
    near_one = reinterpret(reinterpret(x, i32) - (exponent << 23), f32)
    t = (near_one - 1) / (near_one + 1)
    return convert(exponent, f32) + t * (2.8853913 + t * t * (0.9614706 + t * t * 0.5989786))


@inline
def bits_and_variety(counts: Array) -> tuple[float, int]:
    """The bits of all the symbols that were counted, and how many of them differ."""
    sums, bits, variety = splat(i32(0)), splat(f32(0)), 0
    for first in range(0, len(counts), WIDTH):
        sums += convert(load_padded(counts, first, 0), i32)
    mass = f32(total(sums))
    for first in range(0, len(counts) if mass else 0, WIDTH):
        count = convert(convert(load_padded(counts, first, 0), i32), f32)
        used = count_true(count > 0)
        if used:
            bits += count * _log2(splat(mass) / max(count, 1))
            variety += used
    return f64(total(bits)), variety


@kernel
def entropy(counts: Array) -> float:
    """The bits of all the symbols that were counted, which are under 2**31."""
    return bits_and_variety(counts)[0]

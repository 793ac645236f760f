"""Ranks, and the sizes of residuals and runs, as 16-way symbols and raw bits."""

from kraft.jit import i64, inline, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import select
from kraft.models.columns import symbols
from kraft.models.columns.symbols import Adaptive, Mixer

_LAST_STEP, _MANTISSA = 4, 8
_LATER_STEPS, FIRST_BITS, RUN_BITS, _LATER_BITS = 1024, 1536, 2752, 3072
"""Where each kind of adaptive table starts."""


@inline
def _code_symbol(
    adaptive: Adaptive,
    mixer: Mixer | None,
    node: int,
    table: int,
    like: int,
    bits: int,
    symbol: int,
    decoding: bool,
) -> int:
    if mixer is None:
        return symbols.code_adaptive(adaptive, table, like, bits, symbol, decoding)
    return symbols.code_mixed(mixer, node, bits, symbol, decoding)


@inline
def code_rank(
    adaptive: Adaptive,
    mixer: Mixer | None,
    state: int,
    table: int,
    like: int,
    rank: int,
    decoding: bool,
) -> int:
    """A rank is a sum of up to five symbols, of which all but the last are 15."""
    total = 0
    for step in range(_LAST_STEP + 1):
        symbol = _code_symbol(
            adaptive, mixer, step, table, like, 4, min(rank - total, 15), decoding
        )
        total += symbol
        if symbol < 15:
            break
        table = like = _LATER_STEPS + 64 * step + state
    return total


@inline
def bucket_of(size: int, scale: int) -> int:
    """Sizes of 0 to 3, in units of 2**scale, have their own bucket, and then each bit length."""
    units = u64(size) >> u64(scale)
    return i64(select(units < u64(4), i64(units), bit_length(units) + 1))


@inline
def _bounds(bucket: int, scale: int) -> tuple[int, int]:
    """The least size in a bucket, and how many bits tell its sizes apart."""
    width = min(scale + select(bucket < 4, 0, bucket - 2), 63)
    return select(bucket < 4, bucket, 1) << width, width


@inline
def code_size(
    adaptive: Adaptive,
    mixer: Mixer | None,
    form: tuple[int, int, int],
    table: int,
    bucket: int,
    size: int,
    decoding: bool,
) -> int:
    """The bits of a size within its bucket: up to `depth` symbols, and then raw ones.

    `turn` is 1 if the lowest bit is a sign, which then goes first.
    """
    scale, depth, turn = form
    least, width = _bounds(bucket, scale)
    if not width:
        return least
    bits = (size - least) >> turn | (size & turn) << width - 1
    node, left, coded = _MANTISSA + bucket, width, 0
    for _ in range(min(depth, width + 3 >> 2)):
        count = min(left, 4)
        left, mask = left - count, (1 << count) - 1
        symbol = _code_symbol(
            adaptive, mixer, node, table, -1, count, bits >> left & mask, decoding
        )
        coded, node = coded << count | symbol & mask, 16 * node + symbol
        table = _LATER_BITS + node % (symbols.TABLES - _LATER_BITS)
    coded = coded << left | symbols.code_raw(adaptive, bits, left, decoding)
    return least | (coded << turn | coded >> width - 1 & turn) & ~(-1 << width)

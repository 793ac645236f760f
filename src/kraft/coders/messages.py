"""A whole message in one call, by whichever coder suits it.

A long message from one table goes to interleaved rANS, whose tables have too few slots for rare
symbols. Those are pooled as one symbol, and the range coder then says which of them it was, so that
little is lost to rounding.
"""

import math

import numpy as np
import xxhash

from kraft.coders.coder_batch import Count, check_distribution, shape_of
from kraft.coders.counting import COPIES, Counts, Symbols, count_into
from kraft.coders.distribution import Distribution, Int32s
from kraft.coders.inputs import Payload, Values, as_integers, as_native_integers, as_payload
from kraft.coders.interleaved import LANE_COUNTS, InterleavedAns, lanes_within
from kraft.coders.interleaved_steps import MAX_PRECISION, MIN_PRECISION, PACKED_PRECISION
from kraft.coders.range_coder import RangeDecoder, RangeEncoder
from kraft.coders.steps import PRECISION
from kraft.coders.tables import IntegerCdf
from kraft.errors import CorruptError, SymbolError
from kraft.jit import i64, kernel, readonly, u32, u64
from kraft.jit.lanes import WIDTH, convert
from kraft.jit.moves import count_true, gather, lane, load_padded, store_clipped
from kraft.support.wire import Fields, varints

_BY_RANGE_CODER = 0
_CHECK_BYTES = 4
_MIN_COUNT = _MAX_ALPHABET = 1 << 16
_TOLERANCE = 0.00045  # Interleaving is used only if the payload stays this near the ideal.
_LANE_BYTES, _HEADER_BYTES = 3.2, 6
_RARE_BITS = 2  # A symbol is worth pooling if it would get under 2**2 slots.


def encode(symbols: Values, distribution: Distribution, *, checked: bool = False) -> bytes:
    """The payload for `symbols`, within 0.05% and two bytes of `distribution.bits(symbols)`.

    It holds neither the count nor the probabilities, and decodes only with the very same ones.
    With others it may give wrong symbols silently, unless `checked` adds a four-byte checksum.
    """
    check_distribution(distribution)
    array = as_native_integers(symbols)
    long = _is_long(distribution, array.size)
    parts = _try_encode_long(readonly(array).ravel(), distribution) if long else None
    if parts is None:
        encoder = RangeEncoder()
        encoder.encode(array, distribution)
        parts = [bytes([_BY_RANGE_CODER]), encoder.finish()] if long else [encoder.finish()]
    return b"".join([*parts, _checksum(as_integers(array))] if checked else parts)


def decode(
    payload: Payload, distribution: Distribution, count: Count = None, *, checked: bool = False
) -> Int32s:
    """The int32 symbols of a payload from `encode`.

    `count` is their number or their shape. It may be left out if the distribution has that shape.
    """
    shape, stored = shape_of(count, distribution), as_payload(payload)
    if count is None and not shape:
        raise SymbolError("one distribution serves any number of symbols, so give their count")
    fields = Fields((stored[:-_CHECK_BYTES] if checked else stored).data)
    size, precision = math.prod(shape), _BY_RANGE_CODER
    if _is_long(distribution, size):
        precision = fields.number("payload's precision", 0, MAX_PRECISION)
    if precision == _BY_RANGE_CODER:
        decoder = RangeDecoder(fields.rest())
        symbols = np.asarray(decoder.decode(distribution, shape), np.int32)
        if not decoder.at_end:
            raise CorruptError(
                f"the payload goes on after {size} symbols: it is damaged, or it was encoded "
                "with another count, other probabilities or another value of `checked`"
            )
    else:
        symbols = _decode_long(fields, distribution, precision, size).reshape(shape)
    if checked and _checksum(symbols) != stored[-_CHECK_BYTES:].tobytes():
        raise CorruptError(
            "the symbols fail their checksum: the payload is damaged, or it was encoded with "
            "other probabilities or without `checked`"
        )
    return symbols


def _checksum(symbols: Int32s) -> bytes:
    return xxhash.xxh3_64_digest(symbols.astype("<i4", copy=False).ravel().data)[:_CHECK_BYTES]


def _is_long(distribution: Distribution, count: int) -> bool:
    """Whether the payload may be interleaved, and so starts with a byte that says if it is.

    A decoder asks the same, so this is part of the format.
    """
    small = distribution.high - distribution.low < _MAX_ALPHABET
    return small and not distribution.shape and count >= _MIN_COUNT


@kernel
def _split(
    coarse: Symbols, rare: Int32s, symbols: Symbols, ranks: Int32s, low: int, pool: int
) -> None:
    found = 0
    for first in range(0, len(symbols), WIDTH):
        choice = convert(load_padded(symbols, first, 0), u32) - low
        rank = gather(ranks, min(choice, len(ranks) - 1))
        store_clipped(coarse, first, min(rank, pool))
        if count_true(rank >= pool):
            for index in range(min(WIDTH, len(symbols) - first)):
                if lane(rank, index) >= pool and found < len(rare):
                    rare[found], found = lane(rank, index) - pool, found + 1


@kernel
def _merge(symbols: Int32s, rare: Int32s, by_rank: Int32s, pool: int) -> None:
    """Turn ranks into symbols, in place."""
    found = 0
    for position in range(len(symbols)):
        rank = i64(symbols[position])
        if rank == pool:
            rank, found = pool + rare[u64(found)], found + 1
        symbols[position] = by_rank[u64(rank)]


class _Pooling:
    """Ranks symbols of 2**cutoff slots or more first. The rest share the rank `pool`."""

    def __init__(self, sizes: Counts, cutoff: int) -> None:
        common = sizes >> cutoff > 0
        self.order = np.argsort(~common, kind="stable").astype(np.int32)
        self.pool = int(np.count_nonzero(common))
        self.rare_sizes = sizes[self.order[self.pool :]]
        self.coarse_sizes = self.pooled(sizes)
        self.changes_nothing = self.pool == len(sizes)

    def pooled(self, counts: Counts) -> Counts:
        """A count for each common symbol, and one for the pool unless it is empty."""
        return np.add.reduceat(counts[self.order], np.arange(min(self.pool + 1, len(counts))))

    def rare_distribution(self) -> Distribution:
        return IntegerCdf(np.append(0, self.rare_sizes.cumsum()))


def _try_encode_long(
    symbols: Symbols, distribution: Distribution
) -> list[bytes | memoryview] | None:
    """The parts of a payload in the fastest form that is near enough to the ideal length.

    None if there is no such form, or if a symbol is out of range.
    """
    sizes = distribution.frequencies()
    copies = np.zeros((COPIES, 1, len(sizes) + 1), np.int64)
    count_into(copies, symbols, None, distribution.low)
    if copies[..., -1].any():
        return None
    counts = copies.sum((0, 1))[:-1]
    ideal = _bytes_of(counts, sizes)
    for precision in range(PACKED_PRECISION, MAX_PRECISION + 1):
        for cutoff in 0, PRECISION - precision + _RARE_BITS:
            pooling = _Pooling(sizes, cutoff)
            rare_counts = counts[pooling.order[pooling.pool :]]
            if len(pooling.coarse_sizes) > 1 << precision or 2 * rare_counts.sum() > len(symbols):
                continue
            coder = InterleavedAns.from_counts(pooling.coarse_sizes, precision)
            expected = coder.bits(pooling.pooled(counts)) / 8 + _HEADER_BYTES
            expected += _bytes_of(rare_counts, pooling.rare_sizes)
            # Nor may it be much shorter: people measure their models by the payload.
            lanes = (_TOLERANCE * ideal - abs(expected - ideal)) / _LANE_BYTES
            if lanes >= LANE_COUNTS[0]:
                coarse, rare = _split_up(symbols, distribution.low, pooling, rare_counts.sum())
                header = varints(precision, cutoff, len(rare)) + rare
                payload = coder.encode(coarse, lanes=lanes_within(lanes / 1.5))
                if len(header) + len(payload) <= (1 + _TOLERANCE) * ideal:
                    return [header, payload]
    return None


def _bytes_of(counts: Counts, sizes: Counts) -> float:
    return float((counts * np.log2(sizes.sum() / sizes)).sum()) / 8


def _split_up(symbols: Symbols, low: int, pooling: _Pooling, pooled: int) -> tuple[Symbols, bytes]:
    """Each symbol's rank, and the payload that tells the pooled ones apart."""
    if pooling.changes_nothing and not low and symbols.dtype != np.int64:
        return symbols, b""
    coarse: Symbols = np.empty(len(symbols), "u1" if len(pooling.coarse_sizes) <= 256 else "u2")
    rare, ranks = np.empty(pooled, np.int32), np.argsort(pooling.order).astype(np.int32)
    _split(coarse, rare, symbols, ranks, low, pooling.pool)
    encoder = RangeEncoder()
    if pooled:
        encoder.encode(rare, pooling.rare_distribution())
    return coarse, encoder.finish()


def _decode_long(fields: Fields, distribution: Distribution, precision: int, count: int) -> Int32s:
    """Decode what follows the first byte, which gave the precision."""
    pooling = _Pooling(distribution.frequencies(), fields.number("payload's cutoff", 0, PRECISION))
    if precision < MIN_PRECISION or len(pooling.coarse_sizes) > 1 << precision:
        raise CorruptError("the payload is damaged, or it was encoded with other probabilities")
    stored = fields.sized("the rare symbols")
    coder = InterleavedAns.from_counts(pooling.coarse_sizes, precision)
    symbols = np.empty(count, np.int32)
    coder.decode_into(symbols, fields.rest())
    if not pooling.changes_nothing:
        pooled = int(np.count_nonzero(symbols == pooling.pool))
        rare = RangeDecoder(stored).decode(pooling.rare_distribution(), pooled)
        _merge(symbols, rare, pooling.order + np.int32(distribution.low), pooling.pool)
    elif distribution.low:
        symbols += distribution.low
    return symbols

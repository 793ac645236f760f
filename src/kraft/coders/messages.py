"""A whole message in one call, by whichever coder suits it."""

import math

import numpy as np
import xxhash

from kraft.coders.coder_batch import Count, check_distribution, shape_of
from kraft.coders.distribution import Distribution, Int32s
from kraft.coders.inputs import Payload, Values, as_integers, as_native_integers, as_payload
from kraft.coders.interleaved_steps import MAX_PRECISION
from kraft.coders.long_messages import BY_RANGE_CODER, decode_long, is_long, try_encode_long
from kraft.coders.range_coder import RangeDecoder, RangeEncoder
from kraft.errors import CorruptError, SymbolError
from kraft.jit import readonly
from kraft.support.wire import Fields

_CHECK_BYTES = 4


def encode(symbols: Values, distribution: Distribution, *, checked: bool = False) -> bytes:
    """The payload for `symbols`, within 0.05% and two bytes of `distribution.bits(symbols)`.

    It holds neither the count nor the probabilities, and decodes only with the very same ones.
    With others it may give wrong symbols silently, unless `checked` adds a four-byte checksum.
    """
    check_distribution(distribution)
    array = as_native_integers(symbols)
    long = is_long(distribution, array.size)
    parts = try_encode_long(readonly(array).ravel(), distribution) if long else None
    if parts is None:
        encoder = RangeEncoder()
        encoder.encode(array, distribution)
        parts = [bytes([BY_RANGE_CODER] * long), encoder.finish()]
    return b"".join([*parts, _checksum(as_integers(array)) if checked else b""])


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
    size, precision = math.prod(shape), BY_RANGE_CODER
    if is_long(distribution, size):
        precision = fields.number("payload's precision", 0, MAX_PRECISION)
    if precision == BY_RANGE_CODER:
        decoder = RangeDecoder(fields.rest())
        symbols = np.asarray(decoder.decode(distribution, shape), np.int32)
        if not decoder.at_end:
            raise CorruptError(
                f"the payload goes on after {size} symbols: it is damaged, or it was encoded "
                "with another count, other probabilities or another value of `checked`"
            )
    else:
        symbols = decode_long(fields, distribution, precision, size).reshape(shape)
    if checked and _checksum(symbols) != stored[-_CHECK_BYTES:].tobytes():
        raise CorruptError(
            "the symbols fail their checksum: the payload is damaged, or it was encoded with "
            "other probabilities or without `checked`"
        )
    return symbols


def _checksum(symbols: Int32s) -> bytes:
    return xxhash.xxh3_64_digest(symbols.astype("<i4", copy=False).ravel().data)[:_CHECK_BYTES]

"""The stored form of residuals: tables, tokens and plain bits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kraft.coders import interleaved
from kraft.coders.counting import apportioned
from kraft.coders.inputs import as_payload
from kraft.coders.interleaved import InterleavedAns, entries_of, lanes_within, slots_of
from kraft.errors import CorruptError
from kraft.jit.permutes import permutes_are_fast
from kraft.jit.transposes import transpose
from kraft.models.arrays import contexts, tokens
from kraft.models.arrays.bits import (
    Mask,
    Values,
    pack_low_bits,
    restore_low_bits,
    signed_number,
    signed_varints,
)
from kraft.models.arrays.contexts import LEVELS, Context, Counts
from kraft.models.arrays.tokens import SKIP, Tokens
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

# Tables for more tokens than this cost more than a context saves.
_WIDEST_WITH_CONTEXT = 1 << 10
MAX_SLOTS = 1 << 21
# More lanes hide the wait for each table, but each costs its state and starts without neighbours.
_TOKENS_PER_LANE, _TOKENS_PER_QUICK_LANE, _MOST_LANES = 1 << 13, 1 << 10, 64


class _Modelled(NamedTuple):
    """Tokens under one context: the level of each, counts by level, and each level's table."""

    bits: float
    context: Context
    levels: Bytes
    counts: Counts
    tables: Bytes


def _model(
    dealt: Tokens, lowest: int, alphabet: int, detail: int, lanes: int, context: Context
) -> _Modelled:
    levels, tables, bits = np.zeros(len(dealt), np.uint8), np.zeros(LEVELS, np.uint8), 0.0
    counts = np.zeros((LEVELS if context.neighbours else 1, alphabet + 1), np.int32)
    if context.neighbours:
        contexts.find_levels(levels, dealt, lowest, *context.reckoner(lowest, detail, lanes))
    contexts.count_levels(counts, counts.ravel(), levels, dealt, lowest)
    if context.neighbours:
        bits = contexts.group_levels(tables, counts.copy(), np.empty(LEVELS))
    return _Modelled(bits, context, levels, counts, tables)


def _fit_tables(model: _Modelled, quick: bool) -> InterleavedAns:
    """Finer tables cost more to store and to search, so they must earn their place."""
    counts = np.zeros((model.tables.item(-1) + 1, model.counts.shape[1] - 1), np.int64)
    mass, used = contexts.add_levels(counts, model.counts, model.tables)
    each = mass // len(counts)
    finest = min(15, (MAX_SLOTS // len(counts)).bit_length() - 1)
    precision = min(max(10 if each < 1 << 12 else 12, used.bit_length() + 2), finest)
    coder = InterleavedAns(apportioned(counts, precision))
    # Only many rare symbols in a long run can waste a hundredth on coarse slots.
    if not quick and mass >= 1 << 16 and each >= 1 << 12 and precision < finest:
        finer = InterleavedAns(apportioned(counts, finest))
        if finer.bits(counts) + 3 * np.count_nonzero(counts) < 0.99 * coder.bits(counts):
            return finer
    return coder


def encode(
    residuals: Values, missing: Mask, detail: int, choices: Sequence[Context], quick: bool = False
) -> bytes:
    """Store all residuals but those of missing values, under the best context in `choices`.

    One at least is not missing. If `quick`, a faster decoding is worth about 1% of the size.
    """
    count = len(residuals)
    per_lane = _TOKENS_PER_QUICK_LANE if quick else _TOKENS_PER_LANE
    lanes = min(lanes_within(count / per_lane), _MOST_LANES)
    length = -(-count // lanes)
    plain, dealt = np.empty(lanes * length, np.int16), np.empty(lanes * length, np.int16)
    widths = np.empty(count, np.uint8)
    lowest, highest = tokens.split(plain, widths, residuals, missing, detail)
    plain[count:] = SKIP
    transpose(dealt, plain, lanes)
    alphabet = highest - lowest + 1
    usable = [each.within(length // 2) for each in choices if alphabet <= _WIDEST_WITH_CONTEXT]
    models = (_model(dealt, lowest, alphabet, detail, lanes, x) for x in usable or [Context()])
    model = min(models, key=lambda model: model.bits)
    coder = _fit_tables(model, quick)
    buffer, states = interleaved.start_payload(len(dealt), lanes)
    tables = model.levels, model.tables, permutes_are_fast(), entries_of(coder), coder.precision
    written = contexts.encode_lanes(buffer, states, dealt, lowest, *tables)
    payload = interleaved.end_payload(buffer, written, states)
    numbers = varints(*np.bincount(model.tables)[:-1].tolist(), len(payload))
    head = varints(detail) + signed_varints(lowest) + coder.to_bytes() + numbers
    return b"".join([head, payload, model.context.to_bytes(), pack_low_bits(residuals, widths)])


def _read_levels(fields: Fields, count: int) -> Bytes:
    """Which of `count` tables each level has."""
    tables = b""
    for table in range(count - 1):
        span = fields.number("span of a table", 1, LEVELS - 1 - len(tables))
        tables += table.to_bytes() * span
    return np.frombuffer(tables.ljust(LEVELS, (count - 1).to_bytes()), np.uint8)


def decode(fields: Fields, missing: Mask) -> Values:
    """One residual for each entry of `missing`, which is zero where that is true."""
    count = len(missing)
    detail = fields.number("detail of tokens", 0, tokens.MAX_DETAIL)
    lowest = signed_number(fields, "lowest token")
    coder = interleaved.read_tables(fields)
    table_count, alphabet = coder.sizes.shape
    limit = tokens.token_limit(detail)
    if not -limit <= lowest <= limit - alphabet or table_count << coder.precision > MAX_SLOTS:
        raise CorruptError("an array's tables are out of bounds")
    tables = _read_levels(fields, table_count)
    buffer = as_payload(fields.sized("the tokens"))
    states, cursor = interleaved.read_states(buffer)
    lanes = len(states)
    length = -(-count // lanes)
    reckoner = Context.read(fields, length).reckoner(lowest, detail, lanes)

    plain, dealt = np.empty(lanes * length, np.int16), np.empty(lanes * length, np.int16)
    contexts.mark_skips(plain, missing)
    transpose(dealt, plain, lanes)
    stream = buffer, cursor, states, slots_of(coder), entries_of(coder), coder.precision
    permutes, scratch = permutes_are_fast(), np.zeros(lanes, np.uint32)
    cursor = contexts.decode_lanes(dealt, lowest, tables, permutes, scratch, *stream, *reckoner)
    interleaved.check_end(states, cursor)
    transpose(plain, dealt, length)
    residuals, widths = np.empty(count, np.int64), np.empty(count, np.uint8)
    tokens.join(residuals, widths, plain, detail)
    restore_low_bits(residuals, widths, fields.sized("the plain bits"))
    return residuals

"""The stored form of residuals: tables, tokens and plain bits."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kraft.coders.inputs import as_payload
from kraft.coders.interleaved import (
    InterleavedAns,
    check_end,
    kernel_tables,
    lanes_within,
    read_states,
    read_tables,
)
from kraft.errors import CorruptError
from kraft.models.arrays import contexts, tokens
from kraft.models.arrays.bits import (
    Mask,
    Values,
    pack_low_bits,
    restore_low_bits,
    signed_number,
    signed_varints,
)
from kraft.models.arrays.contexts import LEVELS, Context, Counts, Reckoner, Symbols, lane_length
from kraft.models.arrays.tokens import SKIP, Tokens
from kraft.support.wire import Fields, varints

# Tables for more tokens than this cost more than a context saves.
_WIDEST_WITH_CONTEXT = 1 << 10
MAX_SLOTS = 1 << 21
# More lanes hide the wait for each table, but each costs its state and starts without neighbours.
_TOKENS_PER_LANE, _MOST_LANES = 1 << 13, 64
_EVERY_LEVEL = np.arange(LEVELS + 1)


@dataclass(frozen=True)
class _Modelled:
    """Tokens under one context. `opens` lists the first level of each table."""

    bits: float
    context: Context
    symbols: Symbols
    levels: Symbols
    counts: Counts
    opens: list[int]


def _model(
    dealt: Tokens, lowest: int, alphabet: int, context: Context, reckoner: Reckoner
) -> _Modelled:
    symbols, levels = np.empty((2, len(dealt)), np.uint16)
    contexts.find_levels(symbols, levels, dealt, lowest, *reckoner)
    if not context.neighbours:
        counts = np.bincount(symbols[levels < LEVELS], minlength=alphabet).astype(np.int32)
        return _Modelled(0.0, context, symbols, levels, counts[None], [0])
    counts = np.zeros((LEVELS + 1, alphabet), np.int32)
    contexts.count_levels(counts, symbols, levels)
    starts = np.empty(LEVELS, np.bool_)
    bits = contexts.group_levels(starts, counts.copy(), np.empty(LEVELS))
    opens = [0, *starts.nonzero()[0][1:].tolist()]
    grouped = np.zeros((len(opens), alphabet), np.int32)
    contexts.add_levels(grouped, counts, _table_of_levels(opens))
    return _Modelled(bits, context, symbols, levels, grouped, opens)


def _fit_tables(counts: Counts) -> InterleavedAns:
    """Finer tables cost more to store and to search, so they must earn their place."""
    used = int(np.count_nonzero(counts, axis=1).max())
    each = int(counts.sum()) // len(counts)
    finest = min(15, (MAX_SLOTS // len(counts)).bit_length() - 1)
    precision = min(max(10 if each < 1 << 12 else 12, used.bit_length() + 2), finest)
    coder = InterleavedAns.from_counts(counts, precision)
    # Only many rare symbols in a long run can waste a hundredth on coarse slots.
    if counts.sum() >= 1 << 16 and each >= 1 << 12 and precision < finest:
        finer = InterleavedAns.from_counts(counts, finest)
        if finer.bits(counts) + 3 * np.count_nonzero(counts) < 0.99 * coder.bits(counts):
            return finer
    return coder


def _table_of_levels(opens: list[int]) -> NDArray[np.uint32]:
    return (np.searchsorted(opens, _EVERY_LEVEL, "right") - 1).astype(np.uint32)


def _code_symbols(model: _Modelled, lanes: int) -> list[bytes | memoryview]:
    coder = _fit_tables(model.counts)
    # Missing values go through a last table whose only symbol is certain, so they leave no trace.
    certain = np.zeros((1, coder.sizes.shape[1]), np.int64)
    certain[0, 0] = 1 << coder.precision
    contexts.look_up_tables(model.levels, _table_of_levels([*model.opens, LEVELS]))
    with_missing = InterleavedAns(np.concatenate([coder.sizes, certain]))
    payload = with_missing.encode(model.symbols, model.levels, lanes=lanes)
    spans = varints(*(after - before for before, after in itertools.pairwise(model.opens)))
    return [coder.to_bytes(), spans, varints(len(payload)), payload, model.context.to_bytes()]


def encode(residuals: Values, missing: Mask, detail: int, choices: Sequence[Context]) -> bytes:
    """Store all residuals but those of missing values, under the best context in `choices`."""
    count = len(residuals)
    lanes = min(lanes_within(count / _TOKENS_PER_LANE), _MOST_LANES)
    length = lane_length(count, lanes)
    plain, dealt = np.empty((2, lanes * length), np.int16)
    widths = np.empty(count, np.uint8)
    lowest, highest = tokens.split(plain, widths, residuals, missing, detail)
    plain[count:] = SKIP
    contexts.to_lanes(dealt, plain, lanes)
    alphabet = highest - lowest + 1
    if alphabet > _WIDEST_WITH_CONTEXT or not choices:
        choices = [Context()]
    models = (
        _model(dealt, lowest, alphabet, context, context.reckoner(lowest, detail, lanes))
        for context in (choice.within(length // 2) for choice in choices)
    )
    coded = _code_symbols(min(models, key=lambda model: model.bits), lanes)
    head = varints(detail) + signed_varints(lowest)
    return b"".join([head, *coded, pack_low_bits(residuals, widths)])


def _read_opens(fields: Fields, tables: int) -> list[int]:
    opens = [0]
    for _ in range(tables - 1):
        opens.append(opens[-1] + fields.number("span of a table", 1, LEVELS - 1 - opens[-1]))
    return opens


def decode(fields: Fields, missing: Mask) -> Values:
    """One residual for each entry of `missing`, which is zero where that is true."""
    count = len(missing)
    detail = fields.number("detail of tokens", 0, tokens.MAX_DETAIL)
    lowest = signed_number(fields, "lowest token")
    coder = read_tables(fields)
    tables, alphabet = coder.sizes.shape
    limit = tokens.token_limit(detail)
    if not -limit <= lowest <= limit - alphabet or tables << coder.precision > MAX_SLOTS:
        raise CorruptError("an array's tables are out of bounds")
    table_of = _table_of_levels(_read_opens(fields, tables)).astype(np.uint8)
    buffer = as_payload(fields.sized("the tokens"))
    states, cursor = read_states(buffer)
    lanes, length = len(states), lane_length(count, len(states))
    reckoner = Context.read(fields, length).reckoner(lowest, detail, lanes)

    plain, dealt = np.zeros((2, lanes * length), np.int16)
    if missing.any():
        np.multiply(missing, np.int16(SKIP), out=plain[:count])
        contexts.to_lanes(dealt, plain, lanes)
    padding = np.arange(count, len(dealt))
    dealt[padding % length * lanes + padding // length] = SKIP
    stream = buffer, cursor, states, *kernel_tables(coder)
    check_end(
        states, contexts.decode_lanes(dealt, lowest, table_of, states.copy(), *stream, *reckoner)
    )
    contexts.from_lanes(plain, dealt, lanes)
    residuals, widths = np.empty(count, np.int64), np.empty(count, np.uint8)
    tokens.join(residuals, widths, plain, detail)
    restore_low_bits(residuals, widths, fields.sized("the plain bits"))
    return residuals

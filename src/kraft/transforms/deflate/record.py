"""The record: how each block differs from what the matcher and the tree builder predict.

One walk serves both directions. An encoder finds the block and its tokens filled in, and a decoder
fills them in. Whatever a decoder reads, it clamps each number to what the writer can take.
"""

import numpy as np

from kraft.coders import range_steps
from kraft.coders.range_steps import Buffer
from kraft.jit import Array, Record, i64, inline, kernel, outline, u64
from kraft.jit.integers import bit_length, unzigzag, zigzag
from kraft.jit.lanes import leading_zeros
from kraft.transforms.deflate import matcher as matching
from kraft.transforms.deflate.binary_coder import BINARY_CODER, CELLS, NUMBER_CELLS, flag, number
from kraft.transforms.deflate.blocks import (
    BLOCK,
    DISTANCES,
    DYNAMIC,
    END,
    EXTRA_BITS,
    LENGTH_SYMBOL,
    LITERAL,
    MANY_ZEROS,
    RUN_BASE,
    RUN_BITS,
    RUN_ORDER,
    RUN_SYMBOLS,
    SLACK,
    STORED,
    SYMBOLS,
    distance_symbol,
    transfer,
)
from kraft.transforms.deflate.settings import LONGEST, WINDOW
from kraft.transforms.deflate.trees import FOREST, design_lengths, expected_run

RECORDER = np.dtype(
    [
        ("matcher", matching.MATCHER),
        ("binary", BINARY_CODER),
        ("forest", FOREST),
        ("block", BLOCK),
        *[(name, "i8") for name in ("last_kind", "missed", "misses", "tokens_seen", "blocks_left")],
        *[(name, "i8", SYMBOLS) for name in ("counts", "recent", "costs")],
        ("designed", "u1", SYMBOLS),
    ],
    align=True,
)

PAUSED, FAILED = -1, -2
_BLOCKS_PER_CALL, SLICE = 1 << 10, 1 << 17
# Each block has a fixed cost in time, so the format allows a content only so many.
SPARE_BLOCKS, BYTES_PER_BLOCK = 64, 32

# The first cell of each question. Flags come first, then numbers.
_RIGHT, _IS_LITERAL, _FULL_LENGTH, _ON_CHAIN = 0, 512, 1024, 1536
_NUMBERS = range(1600, CELLS, NUMBER_CELLS)
_KIND, _COUNT, _PADDING, _FINAL, _CODE_COUNT, _CODE_LENGTH, _UNUSED_LENGTH = _NUMBERS[:7]
_RUN, _RUN_LENGTH, _LENGTH, _DISTANCE, _SHORTER, _RANK = _NUMBERS[7:13]
_SHORTER_BY_WIDTH = _RANK + 4 * NUMBER_CELLS
_PRICED_BYTES, _PRICING_PERIOD = 12, 512


@outline
def _number(state: Record, buffer: Buffer, cells: int, value: int) -> int:
    return number(state.binary, buffer, cells, value)


@inline
def _near(state: Record, buffer: Buffer, cells: int, expected: int, value: int) -> int:
    """Code `value` by its difference from `expected`, in the order 0, -1, 1, -2 and so on."""
    gap = i64(value) - i64(expected)
    folded = _number(state, buffer, cells, zigzag(gap))
    return i64(expected) + unzigzag(folded)


@inline
def _quarter_bits(count: int) -> int:
    """About 4 * log2(count), plus a constant."""
    zeros = leading_zeros(u64(count))
    return i64(u64(count) << u64(zeros) >> u64(61)) - 4 * zeros  # type: ignore[no-any-return]


@inline
def _update_costs(state: Record) -> None:
    for first, end in ((0, DISTANCES), (DISTANCES, SYMBOLS)):
        mass = 0
        for symbol in range(first, end):
            mass += state.recent[symbol] + 1
        for symbol in range(first, end):
            surprise = _quarter_bits(mass) - _quarter_bits(state.recent[symbol] + 1)
            state.costs[symbol] = surprise + 4 * EXTRA_BITS[symbol]
            state.recent[symbol] -= state.recent[symbol] >> 4


@inline
def _situation(state: Record, content: Array, position: int, expected: int) -> int:
    """A number below 512 that tells how an encoder is likely to stray from `expected`."""
    matcher = state.matcher
    length = matcher.found >> 16
    if length == 1:
        return i64(state.missed)
    situation = 2 + state.missed + 2 * (expected == LITERAL)
    if matcher.weighs:
        gain = (
            -state.costs[LENGTH_SYMBOL[length]]
            - state.costs[distance_symbol(matcher.found & 0xFFFF)]
        )
        for offset in range(min(length, _PRICED_BYTES)):
            gain += state.costs[content[u64(position + offset)]]
        level = min(max(gain + 24 >> 2, 0), 14) + min(max(gain - 32 >> 4, 0), 5)
        situation += 4 * (level * 6 + min(length - 3, 4) + (length > 31))
    return i64(situation)


@outline
def _correction(
    state: Record,
    buffer: Buffer,
    content: Array,
    position: int,
    situation: int,
    expected: int,
    token: int,
) -> int:
    """Code a token that is not the one expected."""
    matcher, binary = state.matcher, state.binary
    if expected != LITERAL and flag(binary, buffer, _IS_LITERAL + situation, token == LITERAL):
        return LITERAL
    found, length, distance = matcher.found >> 16, token >> 16, token & 0xFFFF
    if found > 1 and flag(binary, buffer, _FULL_LENGTH + situation, length == found):
        length = found
    elif found > 3 and _number(state, buffer, _SHORTER, i64(length > found)) == 0:
        cells = _SHORTER_BY_WIDTH + NUMBER_CELLS * (bit_length(found - 2) - 2)
        length = found - 1 - _number(state, buffer, cells, found - 1 - length)
    else:
        length = max(found + 1, 3) + _number(state, buffer, _LENGTH, length - max(found + 1, 3))
    length = min(max(length, 3), LONGEST)
    if length > matcher.size - position:
        return LITERAL
    rank, listed = 0, 0
    if not binary.decoding:
        listed, rank = matching.rank_source(matcher, content, position, length, distance, -1)
    # Shorter than the match found, as long as one put off, longer, or as long as one expected.
    relation = 2 * (length > found) + (length == found) * (1 + 2 * (expected != LITERAL))
    if flag(binary, buffer, _ON_CHAIN + relation, listed > 0):
        rank = _number(state, buffer, _RANK + NUMBER_CELLS * relation, rank)
        if binary.decoding:
            distance, _ = matching.rank_source(matcher, content, position, length, 0, rank)
    else:
        distance = _number(state, buffer, _DISTANCE, distance - 1) + 1
    return length << 16 | min(max(distance, 1), WINDOW)


@inline
def _tally(state: Record, symbol: int) -> None:
    state.counts[u64(symbol)] += 1
    state.recent[u64(symbol)] += 16


@inline
def _code_tokens(
    state: Record, buffer: Buffer, block: Record, tokens: Array, content: Array, most_misses: int
) -> None:
    matcher, position, count = state.matcher, block.start, 0
    state.counts[:] = 0
    while count < block.count and position < matcher.size and state.misses < most_misses:
        if matcher.weighs and state.tokens_seen % _PRICING_PERIOD == 0:
            _update_costs(state)
        expected, token = matching.predict(matcher, content, position), i64(tokens[u64(count)])
        matching.index_through(matcher, content, position)
        situation = _situation(state, content, position, expected)
        if flag(state.binary, buffer, _RIGHT + situation, token == expected):
            token, state.missed = expected, 0
        else:
            token = _correction(state, buffer, content, position, situation, expected, token)
            state.missed, state.misses = 1, state.misses + 1
        if token == LITERAL:
            _tally(state, content[u64(position)])
        else:
            matching.pass_over(matcher, position, token >> 16)
            _tally(state, LENGTH_SYMBOL[token >> 16])
            _tally(state, distance_symbol(token & 0xFFFF))
        tokens[u64(count)] = token
        position, count = position + (token >> 16), count + 1
        state.tokens_seen += 1
    block.count, block.stop = count, position


@outline
def _code_lengths(
    state: Record, buffer: Buffer, counts: Array, longest: int, lengths: Array
) -> None:
    designed = state.designed[: len(lengths)]
    design_lengths(state.forest, counts, longest, designed)
    for symbol in range(len(lengths)):
        cells = _RUN_LENGTH if longest < 15 else _CODE_LENGTH if counts[symbol] else _UNUSED_LENGTH
        lengths[symbol] = _near(state, buffer, cells, designed[symbol], lengths[symbol]) & longest


@inline
def _code_count(state: Record, buffer: Buffer, lengths: Array, least: int, count: int) -> int:
    """Code how many of `lengths` the header lists, expecting it to drop the last zeros."""
    expected = len(lengths)
    while expected > least and not lengths[expected - 1]:
        expected -= 1
    return min(max(_near(state, buffer, _CODE_COUNT, expected, count), least), len(lengths))


@inline
def _code_header(state: Record, buffer: Buffer, block: Record) -> None:
    counts, literals, distances = state.counts, block.lengths[:DISTANCES], block.lengths[DISTANCES:]
    counts[END] = 1
    _code_lengths(state, buffer, counts[:DISTANCES], 15, literals)
    _code_lengths(state, buffer, counts[DISTANCES:], 15, distances)
    block.literal_codes = _code_count(state, buffer, literals, 257, block.literal_codes)
    block.distance_codes = _code_count(state, buffer, distances, 1, block.distance_codes)
    counts[:] = 0
    listed, index = 0, 0
    while listed < block.literal_codes + block.distance_codes:
        expected = expected_run(block, listed)
        run = expected ^ _number(state, buffer, _RUN, expected ^ block.runs[index])
        symbol = min(run & 31, MANY_ZEROS)
        extra = run >> 5 & (1 << RUN_BITS[symbol]) - 1
        block.runs[index] = symbol | extra << 5
        counts[symbol] += 1
        listed, index = listed + RUN_BASE[symbol] + extra, index + 1
    _code_lengths(state, buffer, counts[:RUN_SYMBOLS], 7, block.run_lengths)
    in_order = state.designed[:RUN_SYMBOLS]
    for index in range(RUN_SYMBOLS):
        in_order[index] = block.run_lengths[RUN_ORDER[index]]
    block.run_codes = _code_count(state, buffer, in_order, 4, block.run_codes)


@inline
def _restart(state: Record, buffer: Buffer, size: int, decoding: bool) -> None:
    """Make all ready for a new stream, but for the settings of the matcher."""
    matching.restart(state.matcher, size)
    binary, block = state.binary, state.block
    binary.coder[:], binary.leanings[:], binary.counts[:], binary.decoding = 0, 0, 0, decoding
    range_steps.start(binary.coder, buffer, decoding)
    state.recent[:] = 0
    state.missed = state.misses = state.tokens_seen = block.bit = block.stop = 0
    state.last_kind, state.blocks_left = DYNAMIC, SPARE_BLOCKS + size // BYTES_PER_BLOCK


@inline
def _code_block(
    state: Record, buffer: Buffer, block: Record, tokens: Array, content: Array, most_misses: int
) -> None:
    usual, size = state.matcher.block_tokens, state.matcher.size
    block.kind = state.last_kind = min(
        state.last_kind ^ _number(state, buffer, _KIND, state.last_kind ^ block.kind), DYNAMIC
    )
    # Zero stands for the usual count, which a block that ends the content need not reach.
    as_usual = block.count == usual or (block.count < usual and block.stop == size)
    count = _number(state, buffer, _COUNT, 0 if as_usual else block.count + 1)
    block.count = min(count - 1 if count else usual, size - block.start)
    if block.kind == STORED:
        block.count = min(block.count, 0xFFFF)
        block.stop = block.start + block.count
        block.padding = _number(state, buffer, _PADDING, block.padding)
    else:
        _code_tokens(state, buffer, block, tokens, content, most_misses)
        if block.kind == DYNAMIC:
            _code_header(state, buffer, block)
    block.final = block.stop == size and not _number(state, buffer, _FINAL, 1 - block.final)
    if block.final:
        block.last_padding = _number(state, buffer, _PADDING, block.last_padding)


@kernel
def code_blocks(
    states: Array,
    buffer: Buffer,
    stream: Array,
    tokens: Array,
    content: Array,
    decoding: bool,
    most_misses: int,
    paused: bool,
) -> int:
    """Write the record of `stream` to `buffer`, or the reverse, and return the length written.

    After some blocks the result is `PAUSED`, and a call that says so goes on. It is `FAILED` once
    `most_misses` tokens were predicted wrongly, or if the stream passes a limit.
    """
    state, block = states[0], states[0].block
    if not paused:
        _restart(state, buffer, len(content) - matching.MARGIN, decoding)
    enough = block.stop + SLICE
    for _ in range(_BLOCKS_PER_CALL):
        block.start, state.blocks_left = block.stop, state.blocks_left - 1
        if not decoding:
            transfer(block, stream, tokens, content, True)
        _code_block(state, buffer, block, tokens, content, most_misses)
        if decoding:
            transfer(block, stream, tokens, content, False)
        if state.misses >= most_misses or block.bit > 8 * (len(stream) - SLACK):
            return FAILED
        if block.final:
            return block.bit >> 3 if decoding else range_steps.finish(state.binary.coder, buffer)
        if not state.blocks_left:
            return FAILED
        if block.stop >= enough:
            break
    return PAUSED

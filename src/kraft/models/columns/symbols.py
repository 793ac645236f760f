"""Code 16-way symbols in either direction, by one of two models.

The quick one is a cumulative distribution that adapts as one SIMD vector, under rANS. The slow one
is the mixing network, under the range coder. Bits that nothing predicts always go to rANS.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kraft.coders import range_steps
from kraft.errors import CorruptError
from kraft.jit import Array, arenas, f64, i16, i64, inline, kernel, u32, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import load, select, splat, store
from kraft.jit.moves import count_true
from kraft.models.mixing import network
from kraft.models.mixing.keys import KEY, hash_key, key_record, scramble
from kraft.models.mixing.recipe import MAX_CONTEXTS, MAX_SELECTORS, Recipe

PRECISION = 15
TABLES = 1 << 15
_TOTAL = 1 << PRECISION
_LOWEST_STATE = 1 << 31
_COUNT = 255
_LANES = np.arange(16)
# Each distribution rises strictly from 0, and so does any step from one toward another.
_EVEN = np.array(
    [np.minimum(_LANES << PRECISION - bits, _TOTAL - 16 + _LANES) for bits in range(5)], np.int16
)
_CERTAIN = np.array([_LANES + (_TOTAL - 16) * (each < _LANES) for each in range(16)], np.int16)
_RATES = np.array([(count + 2).bit_length() - 1 for count in range(_COUNT + 1)], np.int16)
_COST_BITS = 11
_COSTS = (PRECISION - np.log2(np.maximum(np.arange(1 << _COST_BITS), 1))).astype(np.float32)


class Feature(IntEnum):
    """What the keys of a recipe can see. Those from COLUMN on differ between columns."""

    NODE = 0
    KNOWN = 1
    FORM = 2
    STATE = 3
    RANKS = 4
    SLOT_RANKS = 5
    COLUMN = 6
    KEY = 7
    PREVIOUS = 8
    HISTORY = 9
    RECENT = 10
    RECENT1 = 11
    ANCHOR = 12
    """What symbols are relative to: the most recent value if it has a rank, else the prediction."""
    PARENT = 13
    OTHER_PARENT = 14
    SELECTOR = 15
    REFERENCE = 16
    HINT = 17
    HINT1 = 18
    HINT2 = 19
    HINT3 = 20


_ANS = np.dtype(
    [("state", "u8"), ("bits", "f8"), *[(name, "i8") for name in ("cursor", "stamp", "rate")]]
)
_MIXER = np.dtype(
    [
        ("net", network.NETWORK),
        ("features", "u8", len(Feature)),
        ("contexts", KEY, MAX_CONTEXTS),
        ("selectors", KEY, MAX_SELECTORS),
    ],
    align=True,
)


class Adaptive(NamedTuple):
    ans: Array
    words: Array
    """A decoder's code. rANS is a stack, so an encoder first lists `start << 16 | size` here."""
    tables: Array
    stamps: Array
    """For each table, the stamp of the column that last used it, plus how often it did."""


class Mixer(NamedTuple):
    state: Array
    slots: Array
    weights: Array
    coder: Array
    buffer: Array


def new_adaptive(words: Array) -> Adaptive:
    tables = np.empty(16 * TABLES, np.int16)
    return Adaptive(np.zeros(1, _ANS), words, tables, np.zeros(TABLES, np.uint32))


def adaptive_decoder(code: memoryview) -> Adaptive:
    if len(code) < 8 or len(code) % 4:
        raise CorruptError("the code of a table is cut short")
    adaptive = new_adaptive(np.frombuffer(code, "<u4").copy())
    adaptive.ans["state"], adaptive.ans["cursor"] = int.from_bytes(code[:8], "little"), 2
    return adaptive


def check_end(adaptive: Adaptive) -> None:
    ans = adaptive.ans[0]
    if ans["state"] != _LOWEST_STATE or ans["cursor"] != len(adaptive.words):
        raise CorruptError("the code of a table does not end with its columns")


@kernel
def _push_all(words: Array, count: int) -> tuple[int, int]:
    """Code the list from its end, in place, as a symbol sheds at most a word. Return its start."""
    state, cursor = u64(_LOWEST_STATE), count
    for index in range(count - 1, -1, -1):
        start, size = u64(words[index] >> 16), u64(words[index] & 0xFFFF)
        if state >= size << u64(63 - PRECISION):
            cursor -= 1
            words[cursor], state = state, state >> u64(32)
        state = (state // size << u64(PRECISION)) + state % size + start
    return cursor, state


def adaptive_code(adaptive: Adaptive) -> bytes | None:
    """The code for all that an encoder listed, or None if it had no room for that."""
    if (count := int(adaptive.ans[0]["cursor"])) > len(adaptive.words):
        return None
    cursor, state = _push_all(adaptive.words, count)
    return state.to_bytes(8, "little") + bytes(adaptive.words[cursor:count])


def mixer_layout(recipe: Recipe) -> arenas.Layout:
    weights = network.weight_count(recipe, len(recipe.contexts))
    return [(1, _MIXER), (network.slot_words(recipe), np.int16), (weights, np.float32)]


@kernel
def _start(mixer: Mixer, decoding: bool) -> None:
    range_steps.start(mixer.coder, mixer.buffer, decoding)


@kernel
def finish_mixer(mixer: Mixer) -> int:
    return range_steps.finish(mixer.coder, mixer.buffer)


def new_mixer(recipe: Recipe, buffer: Array, *, decoding: bool) -> Mixer:
    state, slots, weights = arenas.allocate(mixer_layout(recipe), huge_pages=True)[1]
    network.configure(state[0]["net"], recipe, len(recipe.contexts))
    for name, keys in (
        ("contexts", [x.key for x in recipe.contexts]),
        ("selectors", recipe.selectors),
    ):
        for index, key in enumerate(keys):
            state[0][name][index] = key_record(key)
    mixer = Mixer(state, slots, weights, np.zeros(3, np.uint64), buffer)
    _start(mixer, decoding)
    return mixer


@inline
def begin_column(adaptive: Adaptive, rate: int) -> None:
    """Forget all tables, without touching them."""
    adaptive.ans[0].stamp += _COUNT + 1
    adaptive.ans[0].rate = rate


@inline
def _code_interval(adaptive: Adaptive, start: int, size: int, decoding: bool) -> None:
    ans, words = adaptive.ans[0], adaptive.words
    place = u64(min(ans.cursor, len(words) - 1))
    if decoding:
        state = (ans.state >> u64(PRECISION)) * u64(size) + u64(
            (i64(ans.state) & _TOTAL - 1) - start
        )
        low = state < u64(_LOWEST_STATE)
        ans.state = select(low, state << u64(32) | u64(words[place]), state)
        ans.cursor += low
    else:
        words[place] = start << 16 | size
        ans.cursor += 1
        shift = max(bit_length(size) - _COST_BITS, 0)
        ans.bits += f64(_COSTS[u64(size >> shift)]) - shift


@inline
def code_raw(adaptive: Adaptive, value: int, width: int, decoding: bool) -> int:
    """Write the low `width` bits of `value` or read them, and return them."""
    coded = done = 0
    while done < width:
        spare = PRECISION - min(width - done, PRECISION)
        slot = i64(adaptive.ans[0].state) if decoding else value >> done << spare
        part = (slot & _TOTAL - 1) >> spare
        _code_interval(adaptive, part << spare, 1 << spare, decoding)
        coded, done = coded | part << done, done + PRECISION
    return coded


@inline
def _reset(adaptive: Adaptive, table: int, like: int, bits: int) -> None:
    """A table starts as the one that it is `like` if that is in use, and otherwise even."""
    ans, tables, stamps = adaptive.ans[0], adaptive.tables, adaptive.stamps
    if like >= 0 and stamps[like] >= ans.stamp:
        store(tables, 16 * table, load(tables, 16 * like))
        stamps[table] = ans.stamp + 1
    else:
        store(tables, 16 * table, load(_EVEN, 16 * bits))
        stamps[table] = ans.stamp + (0 if like >= 0 else 1 << bits)


@inline
def code_adaptive(
    adaptive: Adaptive, table: int, like: int, bits: int, symbol: int, decoding: bool
) -> int:
    """Write a symbol of `bits` bits or read one, and return it."""
    ans, tables, stamps = adaptive.ans[0], adaptive.tables, adaptive.stamps
    if stamps[u64(table)] < ans.stamp:
        _reset(adaptive, table, like, bits)
    starts, count = load(tables, 16 * table), i64(stamps[u64(table)]) & _COUNT
    if decoding:
        symbol = count_true(starts <= splat(i16(i64(ans.state) & _TOTAL - 1))) - 1
    start = i64(tables[u64(16 * table + symbol)])
    size = i64(tables[u64(16 * table + (symbol + 1 & 15))]) - start & _TOTAL - 1
    _code_interval(adaptive, start, size, decoding)
    rate = min(i64(_RATES[u64(count)]), ans.rate)
    store(tables, 16 * table, starts + (load(_CERTAIN, 16 * symbol) - starts >> rate))
    stamps[u64(table)] += u32(count < _COUNT)
    return symbol


@inline
def code_mixed(mixer: Mixer, node: int, bits: int, symbol: int, decoding: bool) -> int:
    """As `code_adaptive`, under the contexts that the features make at a `node` of a value."""
    state = mixer.state[0]
    net, features, known = state.net, state.features, 0
    for context in range(i64(net.context_count)):
        hashed = hash_key(state.contexts[context], features, context)
        network.aim(net, mixer.slots, context, scramble(hashed + u64(node << 8)))
    network.learn(net, mixer.slots, mixer.weights)
    for context in range(i64(net.context_count)):
        known |= network.read_slot(net, mixer.slots, context, min(node >> 3, 1)) << context
    features[Feature.NODE.value], features[Feature.KNOWN.value] = node, known
    for index in range(i64(net.selector_count)):
        network.choose_set(net, index, hash_key(state.selectors[index], features, index))
    way = symbol << 4 - bits
    return (
        network.code_symbol(net, mixer.weights, mixer.coder, mixer.buffer, way, decoding)
        >> 4 - bits
    )

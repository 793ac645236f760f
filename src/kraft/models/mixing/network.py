"""The network: predict one of sixteen symbols from hashed contexts, code it, and learn from it.

This is logistic context mixing, as in PAQ (Mahoney, 2005), but for four bits at a time.

A symbol is four binary decisions down a tree of 15 nodes. Lanes 1 to 15 of a vector are those
nodes, so one operation serves them all. A step is `aim` for each context, `learn` from the step
before (while the slots arrive from memory), `read_slot` for each context, `offer` for each outside
input, `choose_set` for each selector, then `code_symbol`. Nothing here knows what a symbol means.

A slot is 16 int16. Each node has a probability in its upper 12 bits, zero being one half, and a
count in its lower 4. Lane 0 is the head: 10 bits of the hash, the last symbol, and its run.
Zeroed memory is the untrained state of slots and weights.
"""

import numpy as np

from kraft.coders.range_steps import Buffer, Coder, code_bit, renormalise
from kraft.jit import Array, Record, f32, i16, i32, i64, inline, u32, u64
from kraft.jit.lanes import (
    Vector,
    convert,
    load,
    prefetch,
    reinterpret,
    select,
    splat,
    store,
    with_lane,
)
from kraft.models.mixing.recipe import MAX_CONTEXTS, MAX_MATCHES, MAX_SELECTORS, Recipe

MAX_INPUTS = MAX_CONTEXTS + MAX_MATCHES
NO_SYMBOL = 16
CONFIDENCE_LEVELS = 128
"""Each input has its own pair of weight vectors for each level of confidence."""

_CHECK, _RUN, _SYMBOL, _COUNT = 0xFFC0, 0x30, 15, 15
_BUCKET = 32
"""Two slots, which fill a cache line. Bucket 0 holds a blank slot and a scratch one."""
_SURE = 32752.0
_BOOST_STEPS = 8192

NETWORK = np.dtype(
    [
        # Vectors come first, so that they are aligned if the record is.
        ("inputs", "f4", MAX_INPUTS * 16),
        ("votes", "f4", MAX_INPUTS * 16),
        ("words", "i4", MAX_CONTEXTS * 16),
        ("mixed", "f4", 16),
        ("probabilities", "u4", 16),
        ("hashes", "u8", MAX_CONTEXTS),
        ("own", "u4", MAX_INPUTS),
        ("places", "u4", MAX_CONTEXTS),
        ("heads", "u4", MAX_CONTEXTS),
        ("sets", "u4", MAX_SELECTORS),
        ("inverse_rate_square", "f4", MAX_CONTEXTS),
        ("steps", "i8"),
        *[(name, "u8") for name in ("bucket_shift", "set_shift")],
        *[(name, "u4") for name in ("context_count", "input_count", "selector_count", "symbol")],
        *[(name, "f4") for name in ("start_weight", "own_rate", "own_boost", "vote_rate")],
        *[(name, "f4") for name in ("set_rate", "set_boost", "set_settling", "bias_rate")],
        *[(name, "f4") for name in ("inverse_rate_start", "inverse_rate_linear")],
    ],
    align=True,
)


def _path_signs() -> Array:
    """For each symbol, 1 or -1 at the nodes on its path by the bit taken. None for NO_SYMBOL."""
    signs = np.zeros((NO_SYMBOL + 1, 16), np.float32)
    for way in range(16):
        for depth in range(4):
            signs[way, (16 + way) >> (4 - depth)] = 1 if way >> (3 - depth) & 1 else -1
    return signs.ravel()


SIGNS = _path_signs()


def slot_words(recipe: Recipe) -> int:
    return _BUCKET + (16 << recipe.slot_bits)


def weight_count(recipe: Recipe, inputs: int) -> int:
    return inputs * CONFIDENCE_LEVELS * 32 + ((inputs + 2) * 16 << recipe.set_bits)


def configure(net: Record, recipe: Recipe, inputs: int) -> None:
    """Set up a zeroed `NETWORK` with `inputs` inputs, of which the contexts come first."""
    net["context_count"], net["input_count"] = len(recipe.contexts), inputs
    net["selector_count"] = len(recipe.selectors)
    net["bucket_shift"], net["set_shift"] = 65 - recipe.slot_bits, 64 - recipe.set_bits
    net["inverse_rate_square"][: len(recipe.contexts)] = [
        each.inverse_rate_square / 64 for each in recipe.contexts
    ]
    net["start_weight"] = np.float32(recipe.start_weight) / np.float32(16 * max(inputs, 1))
    net["set_settling"], net["set_boost"] = recipe.set_settling, recipe.set_boost / 4096
    for name in "own_rate", "own_boost", "set_rate":
        net[name] = getattr(recipe, name) / 65536
    for name in "vote_rate", "bias_rate", "inverse_rate_start", "inverse_rate_linear":
        net[name] = getattr(recipe, name) / 16
    # The first `learn` has no step before it: it changes no weight and writes the scratch slot.
    net["symbol"], net["places"] = NO_SYMBOL, 16


@inline
def _bucket(net: Record, hashed: int) -> int:
    return ((hashed >> net.bucket_shift) + u64(1)) * u64(_BUCKET)  # type: ignore[no-any-return]


@inline
def aim(net: Record, slots: Array, context: int, hashed: int) -> None:
    """Give a context its hash for the coming step."""
    net.hashes[context] = hashed
    prefetch(slots, _bucket(net, hashed))


@inline
def offer(net: Record, index: int, logits: Vector, confidence: int) -> None:
    """Set an input: a base-2 logit for each node, with a confidence to pick its weights."""
    store(net.inputs, index * 16, logits)
    net.own[index] = (index * CONFIDENCE_LEVELS + confidence) * 32


@inline
def offer_guess(net: Record, index: int, way: int, logit: float, confidence: int) -> None:
    """Set an input that backs one symbol, or none if `way` is NO_SYMBOL."""
    signs = load(SIGNS, way * 16)
    store(net.votes, index * 16, signs)
    offer(net, index, signs * logit, confidence)


@inline
def _stretch(centred: Vector) -> Vector:
    """Close to log2(p / (1 - p)), since a float's bits are a piecewise linear logarithm."""
    ratio = reinterpret(32768.0 + centred, i32) - reinterpret(32768.0 - centred, i32)
    return convert(ratio, f32) * 2.0**-23


@inline
def _squash(logits: Vector) -> Vector:
    """Close to 1 / (1 + 2**-x), by the same trick in reverse. The clamp also removes NaN."""
    exponent = convert(min(max(logits, -16.0), 16.0) * -(2.0**23), i32)
    return 1.0 / (reinterpret(exponent + 0x3F800000, f32) + 1.0)


@inline
def read_slot(net: Record, slots: Array, context: int, deep: int) -> int:
    """Make a context's slot an input, and tell whether it was known. `deep` is 0 or 1."""
    hashed = net.hashes[context]
    first, check = _bucket(net, hashed), i64(hashed) & _CHECK
    second = first + u64(16)
    in_first, in_second = slots[first] & _CHECK == check, slots[second] & _CHECK == check
    weaker = select(slots[second + u64(1)] & _COUNT < slots[first + u64(1)] & _COUNT, second, first)
    place = select(in_first, first, select(in_second, second, weaker))
    source = select(in_first | in_second, place, u64(0))
    recent, count = i64(slots[source]) & (_RUN | _SYMBOL), i64(slots[source + u64(1)]) & _COUNT
    net.places[context], net.heads[context] = place, check | recent

    words = convert(load(slots, source), i32)
    store(net.words, context * 16, words)
    store(net.votes, context * 16, load(SIGNS, (recent & _SYMBOL) * 16))
    offer(net, context, _stretch(convert(words & -16, f32)), deep * 64 + count * 4 + (recent >> 4))
    return i64(count > 0)


@inline
def choose_set(net: Record, selector: int, hashed: int) -> None:
    """Pick a set: the squared error that it has seen, a bias, then a weight for each input."""
    inputs, index = i64(net.input_count), i64(hashed >> net.set_shift)
    net.sets[selector] = inputs * CONFIDENCE_LEVELS * 32 + index * (inputs + 2) * 16


@inline
def mix(net: Record, weights: Array) -> Vector:
    logits = splat(f32(0))
    for i in range(i64(net.input_count)):
        own = i64(net.own[i])
        counted = load(net.inputs, i * 16) * (load(weights, own) + net.start_weight)
        logits += counted + load(net.votes, i * 16) * load(weights, own + 16)
    for selector in range(i64(net.selector_count)):
        start = i64(net.sets[selector])
        part = load(weights, start + 16)
        for i in range(i64(net.input_count)):
            part += load(net.inputs, i * 16) * load(weights, start + 32 + i * 16)
        logits += part
    return _squash(logits)


@inline
def code_symbol(
    net: Record, weights: Array, coder: Coder, buffer: Buffer, way: int, decoding: bool
) -> int:
    """Mix the inputs, then write the symbol `way` or read one, and return it."""
    mixed = mix(net, weights)
    store(net.mixed, 0, mixed)
    store(net.probabilities, 0, reinterpret(convert(mixed * 65534.0 + 1.0, i32), u32))
    node = 1
    for depth in range(4):
        bit = way >> 3 - depth & 1
        node += node + code_bit(coder, buffer, net.probabilities[u64(node)], bit, decoding)
        if depth & 1:
            renormalise(coder, buffer, decoding)
    net.symbol = node - 16
    return node - 16


@inline
def nudge(weights: Array, place: int, change: Vector) -> None:
    store(weights, place, load(weights, place) + change)


@inline
def _train_weights(net: Record, weights: Array, error: Vector) -> None:
    """Gradient descent, faster early in the data and in sets that have seen little."""
    age = f32(1) + f32(net.steps) * f32(1 / _BOOST_STEPS)
    step = error * (net.own_rate + net.own_boost / age)
    vote_step = step * net.vote_rate
    for i in range(i64(net.input_count)):
        own = i64(net.own[i])
        nudge(weights, own, load(net.inputs, i * 16) * step)
        nudge(weights, own + 16, load(net.votes, i * 16) * vote_step)
    for selector in range(i64(net.selector_count)):
        start = i64(net.sets[selector])
        seen = load(weights, start) + error * error
        store(weights, start, seen)
        step = error * (net.set_rate + net.set_boost / (seen + net.set_settling))
        nudge(weights, start + 16, step * net.bias_rate)
        for i in range(i64(net.input_count)):
            nudge(weights, start + 32 + i * 16, load(net.inputs, i * 16) * step)


@inline
def train_slots(net: Record, slots: Array) -> None:
    """Move each visited node toward its bit. The rate is at most 1, so none passes `_SURE`."""
    signs = load(SIGNS, i64(net.symbol) * 16)
    goal, visited = signs * _SURE, signs * signs
    tally, way = convert(visited, i32), i64(net.symbol)
    dither = net.steps * 7 & 15  # Rounding that is fair on average lets 12 bits take tiny steps.
    linear, first = net.inverse_rate_linear, net.inverse_rate_start
    for context in range(i64(net.context_count)):
        words = load(net.words, context * 16)
        centred, counts = words & -16, words & _COUNT
        n = convert(counts, f32)
        inverse_rate = n * (n * net.inverse_rate_square[context] + linear) + first
        move = convert((goal - convert(centred, f32)) * visited / inverse_rate, i32)
        words = centred + move + dither & -16 | min(counts + tally, _COUNT)
        head = i64(net.heads[context])
        run = select(head & _SYMBOL == way, min((head & _RUN) + 16, _RUN), 0)
        store(
            slots, net.places[context], convert(with_lane(words, 0, head & _CHECK | run | way), i16)
        )
    net.steps += 1


@inline
def learn(net: Record, slots: Array, weights: Array) -> None:
    """Learn from the last symbol that was coded."""
    signs = load(SIGNS, i64(net.symbol) * 16)
    visited = signs * signs
    _train_weights(net, weights, (signs + visited) * 0.5 - load(net.mixed, 0) * visited)
    train_slots(net, slots)

"""A stage is the mixing engine's network with its keys, and with guesses from the pixel model."""

import numpy as np

from kraft.coders.range_steps import Buffer
from kraft.jit import Array, Record, i64, inline, outline
from kraft.jit.lanes import Vector, load, store
from kraft.models.mixing import network
from kraft.models.mixing.keys import KEY, hash_key, key_record
from kraft.models.mixing.recipe import FEATURE_COUNT, MAX_CONTEXTS, MAX_SELECTORS
from kraft.models.mixing.recipe import Recipe as Mixer
from kraft.models.pixels.vectors import clamp, log2, shuffler

MAX_GUESSES = 10
_SUREST = 20.0

STAGE = np.dtype(
    [
        ("net", network.NETWORK),
        ("guesses", "f4", 16 * MAX_GUESSES),
        ("confidences", "i8", MAX_GUESSES),
        ("features", "u8", FEATURE_COUNT),
        ("contexts", KEY, MAX_CONTEXTS),
        ("selectors", KEY, MAX_SELECTORS),
    ],
    align=True,
)


# Node n has the children 2n and 2n + 1, and the symbols are nodes 16 to 31.
_zero_sides, _one_sides = shuffler(range(0, 32, 2)), shuffler(range(1, 32, 2))


def configure(stage: Record, mixer: Mixer, guesses: int) -> None:
    network.configure(stage["net"], mixer, len(mixer.contexts) + guesses)
    for index, context in enumerate(mixer.contexts):
        stage["contexts"][index] = key_record(context.key)
    for index, key in enumerate(mixer.selectors):
        stage["selectors"][index] = key_record(key)


def favour(stage: Record, weights: Array, guess: int, weight: float) -> None:
    """Let a guess start with `weight` on top of the mixer's usual one, at every confidence."""
    size = network.CONFIDENCE_LEVELS * 32
    start = (int(stage["net"]["context_count"]) + guess) * size
    weights[start : start + size].reshape(-1, 32)[:, :16] = weight


@inline
def logits(masses: Vector) -> Vector:
    """The logit at each node, from the mass of each symbol. Requires normal, positive masses."""
    nodes = masses
    for _ in range(3):
        nodes = _zero_sides(nodes, masses) + _one_sides(nodes, masses)
    return clamp(log2(_one_sides(nodes, masses) / _zero_sides(nodes, masses)), _SUREST)


@inline
def guess(stage: Record, index: int, values: Vector, confidence: int) -> None:
    store(stage.guesses, 16 * index, values)
    stage.confidences[index] = confidence


@outline
def code(
    stage: Record,
    slots: Array,
    weights: Array,
    cursor: Record,
    buffer: Buffer,
    kind: int,
    salt: int,
    way: int,
) -> int:
    """Write the symbol `way` or read one. `kind` parts the mixer's sets, `salt` the contexts."""
    net = stage.net
    contexts = i64(net.context_count)
    for index in range(contexts):
        network.aim(
            net, slots, index, hash_key(stage.contexts[index], stage.features, salt << 8 | index)
        )
    network.learn(net, slots, weights)
    for index in range(contexts):
        network.read_slot(net, slots, index, kind & 1)
    for index in range(i64(net.input_count) - contexts):
        network.offer(
            net, contexts + index, load(stage.guesses, 16 * index), stage.confidences[index]
        )
    for index in range(i64(net.selector_count)):
        network.choose_set(
            net, index, hash_key(stage.selectors[index], stage.features, kind << 8 | index)
        )
    return network.code_symbol(net, weights, cursor.coder, buffer, way, cursor.decoding)

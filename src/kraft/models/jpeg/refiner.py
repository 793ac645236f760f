"""A small neural network, trained as it goes, that corrects the logits of a symbol's 15 nodes."""

import numpy as np

from kraft.jit import Array, Record, f32, i64, inline, outline, u64
from kraft.jit.lanes import Vector, load, select, splat, store
from kraft.jit.moves import lane
from kraft.models.jpeg.recipe import MAX_UNITS, Recipe
from kraft.models.mixing.network import nudge
from kraft.models.pixels.vectors import clamp, exp2, shuffler

INPUTS = 48
PLACES, LEVELS = 4 * 64, 64
"""The hidden layer has a bias for each place of each component, and for each level of scale."""
_HEADS, _PLACES, _LEVELS = INPUTS, INPUTS + 16, INPUTS + 16 + PLACES
_ROWS = _LEVELS + LEVELS
_LEAK = 0.125

REFINER = np.dtype(
    [
        ("inputs", "f4", INPUTS),
        ("hidden", "f4", 16 * MAX_UNITS),
        ("terms", "f4", 16 * 16),
        *[(name, "i8") for name in ("units", "place", "level", "steps")],
        *[
            (name, "f4")
            for name in ("hidden_rate", "head_rate", "place_rate", "boost", "boost_steps")
        ],
        ("spare", "f4", 3),
    ],
    align=True,
)

_evens, _odds = shuffler(range(0, 32, 2)), shuffler(range(1, 32, 2))


def weight_count(recipe: Recipe) -> int:
    return 16 * _ROWS * recipe.units


def configure(refiner: Record, weights: Array, recipe: Recipe) -> None:
    """Set up a zeroed `REFINER`, and give the inputs' weights fixed, scattered values."""
    refiner["units"], refiner["boost_steps"] = recipe.units, recipe.boost_steps
    refiner["boost"] = recipe.boost / 256
    for name in "hidden_rate", "head_rate", "place_rate":
        refiner[name] = getattr(recipe, name) / 65536
    own = weights.reshape(-1, _ROWS, 16)[:, :INPUTS]
    mixed = np.arange(1, own.size + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    spread = (mixed ^ mixed >> 15) * np.uint32(0x85EBCA77) >> 24
    own[:] = (spread.reshape(own.shape) - 127.5) * (recipe.first_spread / 32768)


@inline
def _hidden(refiner: Record, weights: Array, first: int) -> Vector:
    inputs = refiner.inputs
    a = load(weights, first + 16 * (_PLACES + refiner.place))
    b = load(weights, first + 16 * (_LEVELS + refiner.level))
    c = d = splat(f32(0))
    for index in range(0, INPUTS, 4):
        a += load(weights, first + 16 * index) * inputs[u64(index)]
        b += load(weights, first + 16 * index + 16) * inputs[u64(index + 1)]
        c += load(weights, first + 16 * index + 32) * inputs[u64(index + 2)]
        d += load(weights, first + 16 * index + 48) * inputs[u64(index + 3)]
    sums = a + b + (c + d)
    return clamp(max(sums, sums * _LEAK), 16.0)


@outline
def refine(refiner: Record, weights: Array, place: int, level: int) -> None:
    """Leave the corrections in the first vector of `terms`."""
    terms, refiner.place, refiner.level = refiner.terms, place, level
    for node in range(16):
        store(terms, 16 * node, splat(f32(0)))
    for unit in range(refiner.units):
        first = 16 * _ROWS * unit
        hidden = _hidden(refiner, weights, first)
        store(refiner.hidden, 16 * unit, hidden)
        for node in range(1, 16):
            nudge(terms, 16 * node, hidden * load(weights, first + 16 * (_HEADS + node)))
    # Adding neighbouring lanes four times over leaves the total of each vector in its own lane.
    for level in range(4):
        for pair in range(8 >> level):
            low, high = load(terms, 32 * pair), load(terms, 32 * pair + 16)
            store(terms, 16 * pair, _evens(low, high) + _odds(low, high))


@outline
def learn(refiner: Record, weights: Array, logits: Vector, symbol: int) -> None:
    """Follow the gradient of the refined `logits`' own error, at the nodes on the way to `symbol`.

    The mixer's error would drive it the wrong way wherever the mixer's weight for it is negative.
    """
    probabilities = 1.0 / (exp2(0.0 - logits) + 1.0)
    pace = f32(1) + refiner.boost * refiner.boost_steps / (refiner.boost_steps + f32(refiner.steps))
    refiner.steps += 1
    for unit in range(refiner.units):
        first, hidden = 16 * _ROWS * unit, load(refiner.hidden, 16 * unit)
        gradient = splat(f32(0))
        for depth in range(4):
            node = i64(16 + symbol >> 4 - depth)
            error = (f32(symbol >> 3 - depth & 1) - lane(probabilities, node)) * pace
            head = first + 16 * (_HEADS + node)
            gradient += load(weights, head) * error
            nudge(weights, head, hidden * (error * refiner.head_rate))
        gradient = clamp(select(hidden > 0.0, gradient, gradient * _LEAK), 16.0)
        nudge(weights, first + 16 * (_PLACES + refiner.place), gradient * refiner.place_rate)
        nudge(weights, first + 16 * (_LEVELS + refiner.level), gradient * refiner.place_rate)
        step = gradient * refiner.hidden_rate
        for index in range(INPUTS):
            nudge(weights, first + 16 * index, step * refiner.inputs[u64(index)])

"""The blend: a logistic mixer, as in PAQ, over the engine's and the network's view of each bit.

Its inputs fill one vector. They include the engine's own inputs, so that it can discount what the
network knows already. Four sets of weights are chosen and added. Every constant here is part of
the format, and only a `Blend` may be tuned.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kraft.coders.range_steps import Buffer, Coder, code_bit, renormalise
from kraft.jit import Array, Record, f32, i64, inline, outline, u64
from kraft.jit.lanes import load, select, splat, store
from kraft.jit.moves import lane, total
from kraft.models.byte_transformer.bias_correction import BIAS_CORRECTION
from kraft.models.mixing.network import NO_SYMBOL
from kraft.models.mixing.tree import FIRST_PAGE, MAX_PAGES
from kraft.models.transformer.numba_backend.arithmetic import clamped, log_odds, sigmoid
from kraft.support.parameters import bounded

ENGINE, NETWORK, BIAS, FIRST_OTHER = range(4)
"""The lanes of the inputs."""
FIRST, DEEP, GATE = range(3)
"""Where a decision is: on the tree's first page, on a later one, or at the gate."""

_LEVELS = 8
_GROUPS = 3 * _LEVELS, _LEVELS * _LEVELS, 5 * _LEVELS, 32
_BY_LEAD, _BY_CONFIDENCE, _BY_EVIDENCE, _BY_NODE, SETS = np.cumsum([0, *_GROUPS]).tolist()
WEIGHT_UNIT = 1 / 128
_NOTHING = FIRST_PAGE + MAX_PAGES
_LEAD_DECAY = 1 - 1 / 128

BLENDER = np.dtype(
    [
        # Vectors come first, so that they are aligned if the record is.
        ("weights", "f4", SETS * 16),
        ("squares", "f4", SETS * 16),
        ("inputs", "f4", 16),
        ("masses", "f4", _NOTHING + 16),
        ("nodes", "f4", 32),
        ("children", "u2", (MAX_PAGES, 16)),
        ("correction", BIAS_CORRECTION),
        ("pages", "i4"),
        # The lead is the bits by which the network has lately beaten the engine.
        *[(name, "f4") for name in ("lead", "rate", "boost", "damping")],
    ]
)


@dataclass(frozen=True)
class Rates:
    """A weight learns at rate / 2**20 + boost / 2**10 / (its squared gradients + damping)."""

    rate: int = bounded(300, 0, 1 << 16)
    boost: int = bounded(400, 0, 1 << 12)
    damping: int = bounded(400, 1, 1 << 16)
    mild_prior: int = bounded(128, 1, 1 << 16)
    """The counts that every byte starts with, in sixteenths, in each bias correction."""
    sharp_prior: int = bounded(5, 1, 1 << 16)
    mild_lead: int = bounded(3, 0, 16)
    """The bits by which the mild correction leads at first."""
    memory_bits: int = bounded(11, 1, 12)
    """Counts decay over two to this many bytes."""


@dataclass(frozen=True, eq=False)
class Blend:
    """The weights that each record and each segment starts with, in `WEIGHT_UNIT`s."""

    weights: NDArray[np.int8]
    rates: Rates = Rates()

    @classmethod
    def even(cls) -> Self:
        """The mean of the two logits."""
        weights = np.zeros((SETS, 16), np.int8)
        weights[:_BY_CONFIDENCE, [ENGINE, NETWORK]] = 0.5 / WEIGHT_UNIT
        return cls(weights)

    def blender(self, state: Record) -> Array:
        """A `BLENDER` for the tree in an engine's `state`."""
        blenders = np.zeros(1, BLENDER)
        blender, rates = blenders[0], self.rates
        blender["weights"] = self.weights.ravel() * WEIGHT_UNIT
        blender["rate"], blender["boost"] = rates.rate / 2**20, rates.boost / 2**10
        blender["damping"] = rates.damping
        correction = blender["correction"]
        correction["mild_prior"] = rates.mild_prior / 16
        correction["sharp_prior"] = rates.sharp_prior / 16
        correction["mild_lead"] = rates.mild_lead
        correction["decay"] = 1 - 1 / (1 << rates.memory_bits)
        used = (state["routes"][:, :, None] == np.arange(NO_SYMBOL)).any(1)
        blender["children"] = np.where(used, state["targets"], _NOTHING)
        blender["pages"] = np.flatnonzero(used.any(1))[-1] + 1
        return blenders


@inline
def weigh_page(blender: Record, page: int) -> None:
    """Put in `nodes` the mass under each node of a page."""
    nodes = blender.nodes
    for symbol in range(16):
        nodes[16 + symbol] = blender.masses[blender.children[page, symbol]]
    for node in range(15, 1, -1):
        nodes[node] = nodes[2 * node] + nodes[2 * node + 1]


@inline
def _quarter(masses: Array, children: Array, at: int) -> float:
    first = masses[children[at]] + masses[children[at + 1]]
    return f32(first + (masses[children[at + 2]] + masses[children[at + 3]]))


@inline
def weigh_pages(blender: Record) -> float:
    """Give each page its mass, summed as in `weigh_page`, and return that of all.

    A page leads only to later ones.
    """
    masses = blender.masses
    for page in range(blender.pages - 1, -1, -1):
        own = blender.children[u64(page)]
        first = _quarter(masses, own, 0) + _quarter(masses, own, 4)
        second = _quarter(masses, own, 8) + _quarter(masses, own, 12)
        masses[u64(FIRST_PAGE + page)] = first + second
    return f32(masses[FIRST_PAGE])


@inline
def _level(value: float) -> int:
    return i64(min(max(value, f32(0)), f32(_LEVELS - 1)))


@outline
def decide(
    blender: Record,
    engine: float,
    masses: tuple[float, float],
    place: int,
    node: int,
    evidence: int,
    coder: Coder,
    buffer: Buffer,
    bit: int,
    decoding: bool,
) -> int:
    """Write `bit` or read one, learn from it, and return it. The caller sets the other inputs.

    `engine` is the engine's probability of a one. `masses` are the network's of a one and a zero.
    """
    inputs = blender.inputs
    inputs[ENGINE] = log_odds(engine, f32(1) - engine)
    inputs[NETWORK] = log_odds(masses[0], masses[1])
    inputs[BIAS] = 1
    x = clamped(load(inputs, 0))
    own, other = lane(x, ENGINE), lane(x, NETWORK)
    agreement = _level(select(own < 0, own - other, other - own) + f32(_LEVELS // 2))
    sets = (
        16 * (_BY_LEAD + place * _LEVELS + _level(blender.lead * f32(0.25) + f32(_LEVELS // 2))),
        16 * (_BY_CONFIDENCE + _level(abs(own) * f32(0.75)) * _LEVELS + agreement),
        16 * (_BY_EVIDENCE + evidence),
        16 * (_BY_NODE + node + 16 * (place == DEEP)),
    )
    weights = splat(f32(0))
    for first in sets:
        weights += load(blender.weights, first)
    probability = sigmoid(total(weights * x))
    bit = code_bit(coder, buffer, u64(i64(probability * f32(65534)) + 1), bit, decoding)
    renormalise(coder, buffer, decoding)

    gradient = x * (f32(bit) - probability)
    for first in sets:
        seen = load(blender.squares, first) + gradient * gradient
        store(blender.squares, first, seen)
        step = blender.boost / (seen + blender.damping) + blender.rate
        moved = load(blender.weights, first) + gradient * step
        store(blender.weights, first, clamped(moved))
    sign = f32(2 * bit - 1)
    gain = log_odds(sigmoid(other * sign), sigmoid(own * sign))
    blender.lead = blender.lead * f32(_LEAD_DECAY) + gain
    return bit

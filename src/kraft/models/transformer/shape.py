"""The size of a transformer, and the constants of its arithmetic that both back ends share."""

import math
from dataclasses import dataclass

from kraft.errors import ModelError

MAX_WEIGHT = 4096.0
"""With no weight above this, no activation overflows, so there is never a NaN."""

_LIMITS = {
    "vocabulary": 1 << 19,
    "width": 1 << 14,
    "hidden": 1 << 16,
    "layers": 256,
    "heads": 256,
    "key_heads": 256,
    "head_size": 256,
    "trained_length": 1 << 30,
}

BYTE_LEVELS = 127
LIMB = 128
"""A fine activation is two bytes: `high + low / LIMB`."""

SMALLEST_PEAK = 2.0**-40
NORM_LEVELS = 1 << 16
LOG2_E = 1.4426950408889634

MANTISSA = 1 << 23
# 2**f / (1 + f) is within 0.4% of BEND * ((f - MIDDLE)**2 + LEVEL) for f from 0 to 1.
BEND, MIDDLE, LEVEL = 0.23046875, 0.48828125, 4.0859375

# GELU's tanh form is x / (1 + 2**(x * (GELU_CUBIC * x * x + GELU_LINEAR))).
GELU_LINEAR = -2 * math.sqrt(2 / math.pi) * LOG2_E
GELU_CUBIC = GELU_LINEAR * 0.044715

WEIGHT_BITS = 24.0
SHARES = 120_000
"""Attention is dealt out in so many shares. Even if all round up, they weigh bytes to < 2**24."""


@dataclass(frozen=True)
class Shape:
    """A decoder with RMS normalisation, rotary positions, grouped heads and SwiGLU, as in Llama.

    The fields after `tied` are departures from that. Each is off by default, and enters a model's
    hash only if it is on, so a new one leaves old hashes as they were.
    """

    vocabulary: int
    width: int
    hidden: int
    layers: int
    heads: int
    key_heads: int
    head_size: int
    trained_length: int
    epsilon: float = 1e-5
    biased: bool = False
    """Whether queries, keys and values have a bias."""
    tied: bool = True
    """Whether the embedding serves as the output matrix too."""
    normed_heads: bool = False
    """Whether each query and key head has an RMS normalisation of its own, as in Qwen3."""
    layer_norm: bool = False
    """Whether normalisation also subtracts the mean and adds a shift, as in GPT-2."""
    gelu: bool = False
    """Whether the hidden layer is GELU, without a gate."""
    all_biased: bool = False
    """Whether every matrix of a layer has a bias."""
    learned_positions: bool = False
    """Whether each position has an embedding. A stream then ends at the trained length."""

    def __post_init__(self) -> None:
        for name, limit in _LIMITS.items():
            value = getattr(self, name)
            if not (isinstance(value, int) and 1 <= value <= limit):
                raise ModelError(f"its {name.replace('_', ' ')} is {value!r}, not 1 to {limit}")
        if self.heads % self.key_heads or self.head_size % 2:
            raise ModelError("its heads must have an even size, and share key heads evenly")
        if not 2.0**-40 <= self.epsilon <= 1:
            raise ModelError(f"its normalisation's epsilon is {self.epsilon}, not 2**-40 to 1")


def query_levels(head_size: int) -> int:
    """The largest whole number in a query, so that float32 holds its product with a key."""
    return min((1 << 24) // (BYTE_LEVELS * head_size), 2047)


def score_scale(head_size: int) -> float:
    """From the product of a query and a key to a base-2 score."""
    return LOG2_E / math.sqrt(head_size)

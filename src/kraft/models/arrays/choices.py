"""The encoder's effort at each level, and its heuristics. None of this is part of the format."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from kraft.models.arrays.bits import Mask, Values
from kraft.models.arrays.contexts import Context
from kraft.models.arrays.entropy import entropy
from kraft.models.arrays.fitting import Strides
from kraft.models.arrays.prediction import Predictor, Stage
from kraft.models.arrays.sampling import scatter_between
from kraft.models.arrays.tokens import WIDEST_GENERAL_DETAIL, estimate


@dataclass(frozen=True)
class Effort:
    samples: int  # the places at which candidates are compared
    taps: tuple[int, int, int, int]  # the neighbours of a fitted predictor, by number of axes
    rounds: int  # of reweighting in a fit; none means only plain differences
    periods: int  # the longest period looked for in a series
    contexts: int  # how many are tried
    finalists: int  # candidates that are coded in full
    stretch: int  # values that share one fit, or 0 for all
    slab: int  # values that are coded together
    least_bytes: int = 0  # of an array among many, since each takes a time to set up
    quick: bool = False  # whether speed is worth a few hundredths of the size


_FAST = Effort(256, (4, 4, 9, 16), 0, 0, 1, 1, 0, 1 << 20, 1 << 16)
_QUICK = Effort(512, (4, 6, 13, 16), 1, 0, 1, 1, 0, 1 << 21)
_DEFAULT = Effort(1024, (8, 12, 22, 28), 2, 2048, 1, 1, 0, 1 << 21)

EFFORTS = {
    1: dataclasses.replace(_FAST, quick=True),
    2: _FAST,
    3: _QUICK,
    4: _QUICK,
    5: _DEFAULT,
    6: _DEFAULT,
    7: Effort(4096, (16, 18, 32, 40), 3, 1 << 14, 3, 2, 0, 1 << 22),
    8: Effort(8192, (24, 24, 46, 48), 3, 1 << 14, 3, 2, 1 << 16, 1 << 22),
    9: Effort(8192, (32, 30, 60, 60), 4, 1 << 16, 3, 4, 1 << 14, 1 << 22),
}


def aside(effort: Effort) -> Effort:
    """Masks and other small integers beside the values gain nothing from fitted weights."""
    return effort if effort.quick else _FAST


def _changes(missing: Mask, stride: int) -> int:
    return int(np.count_nonzero(missing[stride:] != missing[:-stride]))


def mask_predictor(missing: Mask, strides: Strides) -> tuple[Predictor, int]:
    """How to predict a mask, and how many residuals that leaves. Often each plane has the same."""
    changes = _changes(missing, 1)
    for stride in strides[2:]:
        if stride < len(missing) and 3 * _changes(missing, stride) < changes:
            return Predictor(0, (Stage(1), Stage(stride, ((1, -1), (stride, 1))))), 3
    return Predictor(0), 2


def mask_bits(missing: Mask, strides: Strides) -> float:
    """Roughly what a mask costs: the less of its own entropy and that of its edges."""
    fewest = min(_changes(missing, stride) for stride in strides)
    ones = int(np.count_nonzero(missing))
    return min(entropy(np.array([count, len(missing) - count])) for count in (ones, fewest))


def choose_detail(residuals: Values, missing: Mask, most: int = 8192) -> int:
    """How finely tokens should follow the distribution of a sample of up to `most` residuals."""
    sample = residuals[scatter_between(missing, 0, len(residuals), min(len(residuals) // 4, most))]
    # A finer token takes a place in each of several tables.
    count = max(len(residuals) // 6, 1)
    # A short sample flatters the finest tokens, most of which it sees once or never.
    long = min(count, len(sample)) >> 13
    details = (0, 1, 2, 3, 4, WIDEST_GENERAL_DETAIL) if long else (0, 1, 2, 4)
    return min(details, key=lambda detail: estimate(sample, detail, count))


def exact_context(strides: Strides, alphabet: int, count: int, quick: bool) -> Context:
    """As many whole neighbours as fit in a level, the nearest in its top bits."""
    row = strides[1] if len(strides) > 1 else 0
    order = [1, row, *strides[2:], row - 1, row + 1, 2, 2 * row, row - 2, 3] if row else range(1, 9)
    distances = [distance for distance in dict.fromkeys(order) if 0 < distance <= count // 32]
    distances = distances[: min(2 * len(strides), 4)] if quick else distances
    width = (alphabet - 1).bit_length()
    weights = [1 << shift for shift in range(8 - width, -1, -width)]
    return Context(True, tuple(zip(distances, weights, strict=False))[::-1])


def size_contexts(strides: Strides) -> list[Context]:
    """Ways to tell how large a residual will be from those around it, the most general first.

    The nearest neighbour comes last, so that the decoder can add up the others while it waits.
    """
    if len(strides) == 1:
        series = [(((2, 1), (1, 3)), 12, 4), (((2, 4), (1, 8)), 4, 2), (((1, 1),), 31, 6)]
        return [Context(False, *each) for each in series]
    row = strides[1]
    close = (*((stride, 3) for stride in strides[2:]), (row + 1, 2), (row - 1, 3))
    wide = (*close, (2 * row, 2), (row - 2, 1), (row, 4), (2, 1), (1, 4))
    grids = [(wide, 6, 3), (wide, 24, 4), ((*close, (row, 6), (1, 6)), 1, 2)]
    return [Context(False, *each) for each in grids]


def quick_contexts(strides: Strides) -> list[Context]:
    """The fewest neighbours that do about as well."""
    if len(strides) == 1:
        return [Context(False, ((1, 1),), 7, 3)]
    return [Context(False, ((strides[1], 4), (1, 3)), 8, 2)]

"""A sample of values with their neighbours, and what a predictor would cost on it."""

import math

import numpy as np

from kraft.jit import kernel, u64
from kraft.models.arrays.bits import Mask, Values
from kraft.models.arrays.contexts import Counts
from kraft.models.arrays.prediction import Stage
from kraft.models.arrays.tokens import no_counts, sample_cost

TAP_BITS = 32
_DETAIL = 2
_NO_TAPS = np.empty((0, 2), np.int64)


@kernel
def _gather(
    patches: Values,
    places: Values,
    distances: Values,
    centres: Values,
    other: int,
    values: Values,
    missing: Mask,
) -> int:
    """Return how many are flat. A missing neighbour is replaced by the nearest one present."""
    flat, rough = 0, len(centres)
    for centre in centres:
        is_flat = values[u64(centre - 1)] == values[u64(centre - other)]
        places[0, u64(flat if is_flat else rough - 1)] = centre
        flat, rough = flat + is_flat, rough - (not is_flat)
    for row in range(len(places)):
        for index in range(len(centres)):
            place = places[0, index] - distances[row]
            places[row, index] = place = places[row - 1, index] if missing[u64(place)] else place
            patches[row, index] = values[u64(place)]
    return flat if 8 * flat > len(centres) else 0


@kernel
def _cost(
    patches: Values,
    distances: Values,
    flat: int,
    residuals: Values,
    counts: Counts,
    count: int,
    start: int,
    taps: Values,
    bias: int,
    shift: int,
) -> float:
    """A `start` of 0 stands for no stage, where `bias` is the whole prediction."""
    residuals[:] = bias
    row = 0
    for tap in range(len(taps)):
        while row < len(distances) and distances[row] != taps[tap, 0]:
            row += 1
        if row == len(distances):
            return math.inf
        neighbours, weight = patches[row], taps[tap, 1]
        for index in range(len(residuals)):
            residuals[index] += neighbours[index] * weight
    for index in range(len(residuals)):
        last = patches[1, index] if start else 0
        residuals[index] = patches[0, index] - last - (residuals[index] >> shift)
    bits = 0.0
    for part in residuals[:flat], residuals[flat:]:
        if len(part):
            bits += len(part) * sample_cost(part, _DETAIL - (start > 0), count, counts)
    return bits / len(residuals) + TAP_BITS * len(taps) / count


class Patches:
    """Some values in the first row of `values`, and in each further row a neighbour of each.

    Contexts will tell flat places from the rest, so those come first and are costed apart.
    """

    def __init__(
        self, values: Values, missing: Mask, distances: tuple[int, ...], centres: Values, other: int
    ) -> None:
        self.distances, rows = distances, np.array((0, *distances))
        self.places = np.empty((len(rows), len(centres)), np.int64)
        self.values = np.empty_like(self.places)
        other = min(other, distances[-1])
        flat = _gather(self.values, self.places, rows, centres, other, values, missing)
        self._parts = rows, flat, np.empty(len(centres), np.int64), no_counts(_DETAIL)

    def cost(self, integers: Values, stage: Stage, centre: int, count: int) -> float:
        """The bits each that `stage` leaves of `integers`, which a map made of these patches."""
        return _cost(integers, *self._parts, count, *stage.arguments(centre))

    def cost_around(self, integers: Values, centre: int, count: int) -> float:
        """The same, if each is predicted as `centre`."""
        return _cost(integers, *self._parts, count, 0, _NO_TAPS, centre, 0)

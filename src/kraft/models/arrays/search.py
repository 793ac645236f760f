"""Compare ways to predict a run of values, on a sample of them and their neighbours."""

import bisect
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kraft.models.arrays import fitting
from kraft.models.arrays.bits import Mask, Values
from kraft.models.arrays.choices import Effort, exact_context
from kraft.models.arrays.contexts import LEVELS
from kraft.models.arrays.entropy import TABLE_BITS, entropy
from kraft.models.arrays.fitting import Strides
from kraft.models.arrays.mappings import Mapping, Quotients, Ranks
from kraft.models.arrays.patches import TAP_BITS, Patches
from kraft.models.arrays.prediction import MAX_STAGES, Predictor, Stage
from kraft.models.arrays.sampling import common_step, find_period, scatter_between

_MOST_DIRECT = 1 << 13
# If a second difference saves this many bits on the first, higher ones are worth a look.
_SMOOTH_GAIN = 4
_HIGH_ORDERS = (3, 0), (4, 0), (5, 0), (6, 0), (7, 0), (2, 2), (3, 3)


@dataclass(frozen=True)
class Plan:
    """A description and its estimated bits for each value.

    With an `alphabet`, the integers lie below it and are their own tokens.
    """

    bits: float
    mapping: Mapping
    predictor: Predictor
    alphabet: int = 0


@functools.lru_cache(1024)
def _difference(along: int, across: int = 0, stride: int = 0) -> Stage:
    """The difference of one order along the last axis, and of another along that of `stride`."""
    weights = {1: -1}
    for step, row in np.ndindex(along + 1, across + 1):
        weight = (-1) ** (step + row) * math.comb(along, step) * math.comb(across, row)
        weights[step + row * stride] = weights.get(step + row * stride, 0) - weight
    taps = tuple(sorted(tap for tap in weights.items() if all(tap)))
    return Stage(along + across * stride, taps)


class Survey:
    """Tries plans on `values`. Requires two that are not missing."""

    def __init__(self, values: Values, missing: Mask, strides: Strides, effort: Effort) -> None:
        self.strides, self.count = strides, len(values) - int(np.count_nonzero(missing))
        self._values, self._missing, self._effort = values, missing, effort
        self._samples = min(
            effort.samples,
            len(values) // 64 * 16 + 16,
            max(len(values) // 512 * 16, effort.samples // 2),
        )
        distances = fitting.stencil(strides, effort.taps[len(strides) - 1], len(values))
        if len(strides) == 1 and (period := find_period(values, effort.periods)):
            self.strides = (1, period)
            distances = tuple(sorted({*distances, period - 1, period, period + 1}))
        self._row = self.strides[1] if len(self.strides) > 1 else 0
        self._patches = self._draw(distances)

    def _draw(self, distances: tuple[int, ...]) -> Patches:
        """Where too few values follow the farthest neighbour, only the nearest is drawn."""
        size = len(self._values)
        centres = scatter_between(self._missing, min(distances[-1], size - 1), size, self._samples)
        if not len(centres) or distances[-1] >= size:
            return self._draw((1,))
        return Patches(self._values, self._missing, distances, centres, self._row or 2)

    def _trial(self, mapping: Mapping, patches: Patches) -> tuple[Values, float]:
        return mapping.trial(patches.values, patches.places, self.count)

    def plans(self, mapping: Mapping, divide: bool) -> Iterator[Plan]:
        """Each way to predict the integers of `mapping` and, if `divide`, their quotients."""
        integers, aside = self._trial(mapping, self._patches)
        yield from self._predictions(mapping, integers, aside)
        if divide and (step := common_step(integers[0], integers[1])) > 1:
            divided = Quotients(step, mapping)
            yield from self._predictions(divided, *self._trial(divided, self._patches))

    def _predictions(self, mapping: Mapping, integers: Values, aside: float) -> Iterator[Plan]:
        patches, count = self._patches, self.count
        centre = int(np.sort(integers[0])[integers.shape[1] // 2])
        bits = patches.cost_around(integers, centre, count)
        yield Plan(aside + bits, mapping, Predictor(centre))
        if isinstance(mapping, Ranks) and len(mapping.entries) <= _MOST_DIRECT:
            bits = self._direct_cost(integers, mapping.counts)
            yield Plan(aside + bits, mapping, Predictor(0), len(mapping.entries))
        bits, stage = self._best_difference(mapping, integers)
        yield Plan(aside + bits, mapping, self._predictor(centre, [stage]))
        if self._effort.rounds and len(patches.distances) > 1:
            stages = self._fitted(integers, centre, self._effort.rounds)
            bits = patches.cost(integers, stages[-1], centre, count)
            yield Plan(aside + bits, mapping, self._predictor(centre, stages))

    def _best_difference(self, mapping: Mapping, integers: Values) -> tuple[float, Stage]:
        """Unlike a fit, plain differences leave exact zeros on exact data."""
        first, second = _difference(1), _difference(2)
        outer = [_difference(along, 1, each) for each in self.strides[1:] for along in (0, 1)]
        costs = {
            stage: self._patches.cost(integers, stage, 0, self.count)
            for stage in (first, second, *outer)
        }
        if costs[second] < costs[first] - _SMOOTH_GAIN:
            high = [
                _difference(*each, self._row) for each in _HIGH_ORDERS if self._row or not each[1]
            ]
            patches = self._draw(tuple(sorted({tap[0] for stage in high for tap in stage.taps})))
            integers = self._trial(mapping, patches)[0]
            costs |= {stage: patches.cost(integers, stage, 0, self.count) for stage in high}
        best = min(costs, key=costs.__getitem__)
        # What lies before a stage starts is left to the first difference.
        return costs[best] + (costs[first] - costs[best]) * best.start / len(self._values), best

    def _fitted(self, integers: Values, centre: int, rounds: int) -> list[Stage]:
        """Until the first planes are complete, only nearer neighbours exist."""
        distances = self._patches.distances
        edges = [stride * 3 // 4 for stride in self.strides[2:]]
        edges += [stride * 7 // 4 for stride in self.strides[2:] if stride > 1 << 13]
        sizes = {bisect.bisect(distances, edge) for edge in edges} | {len(distances)}
        return fitting.fit_stages(integers, distances, sorted(sizes), centre, rounds)

    def _predictor(self, centre: int, stages: list[Stage]) -> Predictor:
        first = [_difference(1)] if stages[0].start > 1 else []
        reach = 1 if self._effort.quick else min(self._row or 1, len(self._values))
        return Predictor(centre, (*first, *stages), reach)

    def _direct_cost(self, ranks: Values, counts: Values) -> float:
        """The entropy of the ranks, given their neighbours if there are few enough to tell."""
        alphabet, rows = len(counts), dict(zip(self._patches.distances, ranks[1:], strict=True))
        bits = (entropy(counts) + alphabet * TABLE_BITS) / self.count
        if alphabet > LEVELS // 4:
            return bits
        level = np.zeros(ranks.shape[1], np.int64)
        context = exact_context(self.strides, alphabet, len(self._values), self._effort.quick)
        for distance, weight in context.neighbours:
            level += rows.get(distance, 0) * weight
        pairs = np.bincount(level * alphabet + ranks[0])
        flattery = int(np.count_nonzero(pairs)) * (1 / len(level) + TABLE_BITS / self.count)
        return min(bits, (entropy(pairs) - entropy(np.bincount(level))) / len(level) + flattery)

    def refit(self, predictor: Predictor, integers: Values) -> Predictor:
        """Give stretches of the mapped values their own weights, where these earn their cost."""
        if not (self._effort.stretch and predictor.stages and predictor.stages[-1].shift):
            return predictor
        filled, size, centre = integers.copy(), len(integers), predictor.centre
        predictor.fill(filled, self._missing)
        nowhere, stages = np.zeros_like(self._missing), list(predictor.stages)
        stretch = max(self._effort.stretch, 2 * size // MAX_STAGES)
        for start in range(stages[-1].start + 1, size - stretch // 2, stretch):
            centres = scatter_between(self._missing, start, min(start + stretch, size), 2048)
            if len(centres):
                patches = Patches(filled, nowhere, self._patches.distances, centres, 1)
                own = self._fitted(patches.values, centre, 2)[-1]
                before, after = (
                    patches.cost(patches.values, stage, centre, stretch)
                    for stage in (stages[-1], own)
                )
                # A fit flatters its own sample by about a bit for each weight.
                if before - after > len(own.taps) * (TAP_BITS / stretch + 1 / len(centres)):
                    stages.append(Stage(start, own.taps, own.shift))
        return Predictor(centre, tuple(stages), predictor.reach)

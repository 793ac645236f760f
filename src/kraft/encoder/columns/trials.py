"""Measure plans on samples, for all columns at once, so that NumPy and a few kernels do the work.

A plan's length is that of its column under the real model, plus that of the plan itself, plus a
price for the time that it takes to decode.
"""

from collections.abc import Sequence

import numpy as np

from kraft.encoder.levels import ColumnEffort
from kraft.jit import Array, i64, inline, kernel, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import select
from kraft.models.columns import symbols
from kraft.models.columns.links import CHUNK, follow_links, latest
from kraft.models.columns.symbols import Mixer
from kraft.models.columns.tree import (
    COLUMN,
    HINT,
    LINKS,
    OTHER_PARENT,
    REFERENCE,
    STORED,
    Coder,
    ColumnType,
    Prediction,
    Tree,
    as_matrix,
)
from kraft.models.columns.values import Model, code_cells, is_plain, model_memory, new_model
from kraft.models.mixing.keys import scramble
from kraft.models.piece import Progress
from kraft.support.workers import spread

LONG = 4
"""So many times the usual sample, for what takes long to learn, such as a parent of many values."""
_NEAR, _FIRST = 96, 32
"""Parents are sought among so many columns just before, and at the start."""
_MOST_TRIALS = 1 << 17
"""At once, which bounds their memory. The costliest columns get them."""
_CELLS_FOR_A_THREAD = 1 << 16
_FAR = 1 << 30
_SCREEN_BITS, _MISS_BITS = 14, 3
_STATIC_TIME, _PLAIN_TIME = 0.7, 0.25
"""That of a static value, with slots and without, over that of an adaptive symbol."""
_FIELD_BITS = np.array([8 if x in LINKS else 3 * (x in STORED) for x in COLUMN.names or ()])
"""What a header spends on a field that differs from the usual."""


@inline
def _window(count: int, share: int, least: int) -> tuple[int, int]:
    """The first and the end of a sample in the middle of a column."""
    size = min(count, min(max(count // share, least), 16 * least))
    return (count - size) // 2, (count + size) // 2


@inline
def _steps(model: Model, mixer: Mixer | None) -> int:
    if mixer is None:
        return i64(model.adaptive.ans[0].cursor)
    return i64(mixer.state[0].net.steps)


@kernel
def _measure(
    tree: Tree,
    model: Model,
    mixer: Mixer | None,
    plans: Array,
    share: int,
    least: int,
    price: float,
) -> None:
    """Put each plan's length in its `cursor`. A slow adaptive table stands for a static one."""
    index = highest = -1
    for plan in plans:
        first, stop = _window(plan.count, share, least)
        if plan.index != index:
            index, highest = plan.index, -1
            for cell in range(first * (plan.type != ColumnType.NUMBER)):
                highest = max(highest, tree.values[u64(plan.first + cell)])
        # From 0, a sum rounds alike whichever plans this model has measured before.
        steps, model.adaptive.ans[0].bits = _steps(model, mixer), 0
        bits = code_cells(tree, plan, model, mixer, None, (first, stop, highest), False)
        time = _steps(model, mixer) - steps
        if plan.coder == Coder.STATIC:
            time = i64((stop - first) * (_PLAIN_TIME if is_plain(plan) else _STATIC_TIME))
        plan.cursor = i64((bits + price * time) * plan.count / max(stop - first, 1))


@kernel
def _screen(tree: Tree, seen: Array, last: Array, plans: Array, share: int, least: int) -> None:
    """As `_measure`, but roughly, in a tenth of the time.

    A value costs a few bits unless it is the last under the same parents, and a number also those
    of its distance from that. `last` is a hash table of tags and values, after a row for a salt.
    """
    for plan in plans:
        (first, stop), previous, plan.cursor = _window(plan.count, share, least), 0, 0
        last[0, 0] = salt = i64(scramble(last[0, 0] + 1))
        widest, cost = 64 * (plan.prediction >= Prediction.ZERO), 0
        for start in range(first, stop, CHUNK):
            count = min(stop - start, CHUNK)
            follow_links(tree, plan, seen, HINT, start, count, start == first)
            for index in range(count):
                value = (
                    tree.values[u64(plan.first + start + index)] - seen[REFERENCE * CHUNK + index]
                )
                others = u64(seen[OTHER_PARENT * CHUNK + index]) + u64(
                    previous * plan.history << 24
                )
                key = scramble(u64(seen[index]) + scramble(others))
                slot, tag = last[u64(1) + (key >> u64(64 - _SCREEN_BITS))], i64(key) ^ salt
                guess = select(slot[0] == tag, i64(slot[1]), previous)
                distance = value - guess * (plan.prediction != Prediction.ZERO)
                cost += min(bit_length(abs(distance) >> 1), widest) + _MISS_BITS * (distance != 0)
                slot[0], slot[1], previous = tag, value, value
        plan.cursor = cost


@kernel
def _rate_neighbours(tree: Tree, useful: Array, neighbours: Array, remoteness: Array) -> None:
    """A neighbour is remote if its last cell lies many rows before some of the column's own."""
    for index in range(len(tree.columns)):
        column = tree.columns[index]
        for place in range(_NEAR + _FIRST):
            other = index - 1 - place if place < _NEAR else place - _NEAR
            neighbours[index, place], remoteness[index, place] = other, _FAR + place
            repeated = place >= _NEAR and other >= index - _NEAR
            if other <= 0 or repeated or not useful[other] or not column.count:
                continue
            source, bits = tree.columns[other], 0
            for quarter in range(1, 4):
                row = tree.rows[column.first + column.count * quarter // 4]
                cell = latest(tree.rows, source.first, source.first + source.count, row)
                bits += min(bit_length(row - tree.rows[cell]), 12)
            remoteness[index, place] = bits * (_NEAR + _FIRST) + place


def nearest(tree: Tree, useful: Array, most: int) -> Array:
    """For each column, how far back its nearest `useful` neighbours lie, or 0 for want of any."""
    neighbours, remoteness = np.empty((2, len(tree.columns), _NEAR + _FIRST), np.int32)
    _rate_neighbours(tree, useful, neighbours, remoteness)
    rows = np.arange(len(neighbours))[:, None]
    best = remoteness.argsort(axis=1)[:, : min(most, max(useful.sum(), 1))]
    return np.where(remoteness[rows, best] < _FAR, rows - neighbours[rows, best], 0)


class Trials:
    """Improves the plans of a tree in place. Trials are a row of plans for each of some columns."""

    def __init__(self, tree: Tree, effort: ColumnEffort, progress: Progress) -> None:
        self._tree, self._effort, self._progress = tree, effort, progress
        self._slot_bits = min(effort.slot_bits, len(tree.values).bit_length())
        self._idle_models: list[Model] = []
        self._seen = np.zeros(len(LINKS) * CHUNK, np.int64)
        self._last = np.zeros(((1 << _SCREEN_BITS) + 1, 2), np.int64)
        self._usual = as_matrix(tree.columns.copy())
        self.bits = 16 * tree.columns["count"]
        """The length of each column, as far as it is known."""

    def of(self, chosen: Array, options: int, worth: int = 1) -> Array:
        """For the chosen columns of `worth` times the least bits: each plan, and more copies."""
        indexes = np.flatnonzero(chosen & (self.bits > worth * self._effort.least_bits))
        if len(indexes) > (most := _MOST_TRIALS // (options + 1)):
            indexes = np.sort(indexes[(-self.bits[indexes]).argsort(kind="stable")[:most]])
        return self._tree.columns[indexes].repeat(options + 1).reshape(-1, options + 1)

    def _sample(self, length: int) -> tuple[int, int]:
        return max(self._effort.sample_share // length, 1), self._effort.least_sample * length

    def measure(self, trials: Array, length: int = 1, mixer: Mixer | None = None) -> Array:
        price = self._effort.mixed_bits if mixer else self._effort.symbol_bits
        share, least = self._sample(length)

        def measure_rows(rows: Array) -> None:
            try:
                model = self._idle_models.pop()
            except IndexError:
                model = new_model(symbols.new_adaptive(np.empty(1, np.uint32)), self._slot_bits)
            _measure(self._tree, model, mixer, rows.reshape(-1), share, least, price)
            self._idle_models.append(model)
            self._progress(0)

        if mixer:
            self._idle_models.clear()  # Its contexts see how many plans a model has measured.
        # A mixer learns from each trial, and a selector may see the ranks that others leave.
        alone = mixer or trials["selector"].any()
        cells = np.minimum(trials["count"] // share + least, 16 * least).sum()
        parts = min(len(trials), 1 if alone else 1 + cells // _CELLS_FOR_A_THREAD)
        if parts:
            spread(measure_rows, np.array_split(trials, parts), model_memory(self._slot_bits))
        return trials["cursor"]

    def take_best(self, trials: Array, length: int = 1) -> Array:
        """Return the lengths of all."""
        indexes, rows = trials["index"][:, 0], np.arange(len(trials))
        changed = as_matrix(trials) != self._usual[indexes, None]
        lengths = self.measure(trials, length) + np.einsum("...i,i", changed, _FIELD_BITS)
        winners = lengths.argmin(axis=1)
        self._tree.columns[indexes] = trials[rows, winners]
        self.bits[indexes] = lengths[rows, winners]
        return lengths

    def vary(
        self, name: str, options: Sequence[int], chosen: Array, worth: int = 1, length: int = 1
    ) -> None:
        trials = self.of(chosen, len(options), worth)
        trials[name][:, 1:] = options
        self.take_best(trials, length)

    def screened(self, trials: Array, count: int, length: int) -> Array:
        """The first plan of each row, and then the `count` others that look best."""
        _screen(self._tree, self._seen, self._last, trials.reshape(-1), *self._sample(length))
        trials["cursor"][:, 0] = -1
        order = trials["cursor"].argsort(axis=1, kind="stable")[:, : count + 1]
        return np.take_along_axis(trials, order, axis=1)

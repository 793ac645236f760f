"""Search for each column's plan by code length, greedily, a few of its fields at a time."""

import numpy as np

from kraft.encoder.columns.trials import LONG, Trials, nearest
from kraft.encoder.levels import ColumnEffort
from kraft.jit import Array
from kraft.models.columns import symbols
from kraft.models.columns.coding import FEWEST_STATIC
from kraft.models.columns.tree import (
    COLUMN,
    HINT,
    LINKS,
    RECENTS,
    ROOT_LINK,
    Coder,
    ColumnType,
    Prediction,
    Tree,
    View,
    as_matrix,
    link_to,
)
from kraft.models.mixing.recipe import Recipe
from kraft.models.piece import Progress

_FORM = "differenced", "prediction", "recents", "novelty"
_UNORDERED = [
    (0, Prediction.NONE, 4, 1),
    (0, Prediction.HIGHEST, 4, 1),
    (0, Prediction.NONE, 0, 1),
    (0, Prediction.NONE, 1, 1),
    (0, Prediction.PREVIOUS, 4, 1),
    (0, Prediction.RECENT, 1, 1),
]
_ORDERED = [
    (0, Prediction.RECENT, 0, 0),
    (0, Prediction.PREVIOUS, 4, 0),
    (0, Prediction.AVERAGE, 0, 0),
    (0, Prediction.NONE, 0, 0),
    (0, Prediction.NONE, 4, 0),
    (1, Prediction.ZERO, 4, 0),
    (1, Prediction.RECENT, 0, 0),
    (0, Prediction.RECENT, 4, 0),
    (0, Prediction.AVERAGE, 4, 0),
    (0, Prediction.ZERO, 0, 0),
    (1, Prediction.AVERAGE, 0, 0),
]
"""A column starts with the first form of its list. The last few are of use only with links."""
_FORMS_WITHOUT_LINKS = 7
_RUNNERS_UP = 3
_MIXED_BITS, _TRIED_BITS, _HINT_BITS = 200, 4000, 1000
"""The least that a column costs if it is mixed, if that is tried first, and for each hint."""
_MOST_GAIN = 5
"""Mixing seldom saves more than one part in so many."""
_LEARNING, _LEARNED_BITS = 0.03, 8
"""A sample is hard on the mixer. It goes on to save this share, of up to so many bits a cell."""


def _links(distances: Array, view: View) -> Array:
    return np.where(distances > 0, link_to(distances, view), 0)


def _side_by_side(*trials: Array) -> Array:
    """NumPy is slow to join records, since it compares their fields."""
    return np.hstack([as_matrix(each) for each in trials]).view(COLUMN)[..., 0]


class _Planner:
    def __init__(
        self, tree: Tree, ordered: Array, effort: ColumnEffort, progress: Progress
    ) -> None:
        self.tree, self.plans, self.effort, self.ordered = tree, tree.columns, effort, ordered
        plans, self.count = tree.columns, tree.columns["count"]
        coded = self.coded = (plans["type"] != ColumnType.CONSTANT) & (self.count > 0)
        for name, numeric, other in zip(_FORM, _ORDERED[0], _UNORDERED[0], strict=True):
            plans[name] = np.where(ordered, numeric, other) * coded
        plans["memory"], plans["depth"], plans["rate"] = 2 * coded, coded, 6 * coded
        self.trials = Trials(tree, effort, progress)
        self.signed = np.zeros(len(plans), np.bool_)
        numbers = plans[coded & (plans["type"] == ColumnType.NUMBER)]
        for index, first, count in numbers[["index", "first", "count"]].tolist():
            self.signed[index] = tree.values[first : first + count].min() < 0
        self.root = np.where(plans["index"] > 0, ROOT_LINK, 0)[:, None]

    def costing(self, least: float, most: float = np.inf) -> Array:
        """The columns whose cells cost from `least` to `most` bits each."""
        each = self.trials.bits / np.maximum(self.count, 1)
        return np.asarray(self.coded & (least <= each) & (each < most))

    def choose_forms(self, options: slice, among: Array, worth: int, length: int) -> None:
        for chosen, forms in (
            (~self.ordered, _UNORDERED[options]),
            (self.ordered, _ORDERED[options]),
        ):
            trials = self.trials.of(among & chosen, len(forms), worth)
            for name, values in zip(_FORM, np.transpose(forms), strict=True):
                trials[name][:, 1:] = values
            signed = self.signed[trials["index"]] | (trials["reference"] != 0)
            trials["prediction"][signed & (trials["prediction"] == Prediction.NONE)] = (
                Prediction.ZERO
            )
            self.trials.take_best(trials, length)

    def neighbours(self) -> Array:
        """A column that nearly always has the same shape tells others nothing."""
        shapes = (self.plans["type"] == ColumnType.TEMPLATES) & (self.plans["children"] > 0)
        useful = self.coded & (~shapes | (self.trials.bits > self.count // 16 + 48))
        return nearest(self.tree, useful, self.effort.candidates)

    def choose_parent(self, options: dict[str, Array], chosen: Array, worth: int) -> Array:
        """Try the parents that screen best, and the column's own past. Return the best few.

        `options` has a row of links for each column. Those of its last field are returned.
        """
        *_, (name, links) = options.items()
        trials, finalists = self.trials.of(chosen, links.shape[1] + 1, worth), self.effort.finalists
        own, indexes = trials[:, :1].copy(), trials["index"][:, 0]
        for field, values in options.items():
            trials[field][:, 1:-1] = values[indexes]
        trials["history"][:, -1] = np.minimum(own["history"][:, 0] + 1, 3)
        numeric = self.ordered[indexes]
        trials["prediction"] = np.where(numeric[:, None], Prediction.RECENT, Prediction.NONE)
        best = self.trials.screened(trials, max(finalists, _RUNNERS_UP), LONG)[:, 1:]

        recalled, smooth, deeper = (
            best[:, :finalists].copy(),
            best[:, :finalists].copy(),
            own.copy(),
        )
        recalled["prediction"], recalled["recents"] = own["prediction"], RECENTS
        averaged = own["prediction"] == Prediction.AVERAGE
        smooth["prediction"] = np.where(averaged, Prediction.AVERAGE, Prediction.RECENT)
        smooth["recents"] = smooth["differenced"] = 0
        deeper["history"], deeper["recents"] = np.minimum(own["history"] + 2, 3), RECENTS
        deeper["runs"] = 0
        self.trials.take_best(_side_by_side(own, recalled, smooth)[numeric], LONG)
        self.trials.take_best(_side_by_side(own, recalled, deeper)[~numeric], LONG)
        runners_up = np.zeros((len(links), _RUNNERS_UP), np.int64)
        runners_up[indexes, : best.shape[1]] = best[name][:, :_RUNNERS_UP]
        return runners_up

    def pairs(self, links: Array, near: Array) -> dict[str, Array]:
        """Each link beside the parent, and all pairs of the nearest, as some pay only together."""
        firsts, seconds = np.triu_indices(min(near.shape[1], 2 * self.effort.finalists + 1), 1)
        own = self.plans["parent"][:, None].repeat(links.shape[1], axis=1)
        return {
            "parent": np.hstack([own, near[:, firsts]]),
            "other_parent": np.hstack([links, near[:, seconds]]),
        }

    def choose_reference(self) -> None:
        """Try each as all of the prediction, and as what is taken off before the rest of it."""
        numeric = self.ordered & self.coded
        links = _links(nearest(self.tree, numeric, self.effort.candidates), View.VALUE)
        trials = self.trials.of(numeric & links.any(axis=1), 2 * links.shape[1])
        others, alone = trials[:, 1:], trials[:, 1 : 1 + links.shape[1]]
        others["reference"] = np.tile(links[trials["index"][:, 0]], 2)
        others["differenced"], others["recents"], others["prediction"] = 0, 0, Prediction.RECENT
        alone["parent"] = alone["other_parent"] = alone["history"] = alone["scale"] = 0
        alone["prediction"] = Prediction.ZERO
        self.trials.take_best(self.trials.screened(trials, self.effort.finalists, 1), LONG)

    def choose_selector(self, links: Array) -> Array:
        """Return the best few links."""
        self.trials.measure(self.plans[self.coded], LONG)  # This leaves the ranks for links to see.
        trials = self.trials.of(self.coded, links.shape[1], 2)
        indexes, runners_up = trials["index"][:, 0], np.zeros((len(links), _RUNNERS_UP), np.int64)
        trials["selector"][:, 1:] = links[indexes]
        order = self.trials.take_best(trials)[:, 1:].argsort(axis=1, kind="stable")
        runners_up[indexes] = np.take_along_axis(links[indexes], order[:, :_RUNNERS_UP], axis=1)
        return runners_up

    def choose_static(self) -> None:
        """Try each plan with a static table, and also without its slots, which is fastest."""
        trials = self.trials.of(self.coded & (self.count >= 2 * FEWEST_STATIC), 3, 0)
        static, bare = trials[:, 1:], trials[:, 2:]
        for name in "parent", "other_parent", "history", "recents", "novelty":
            bare[name] = 0
        bare["differenced"], bare["prediction"] = (0, 1), Prediction.ZERO
        static["coder"], static["rate"] = Coder.STATIC, 9
        static["selector"], static["runs"], static["depth"] = 0, 0, static["depth"].clip(1, 2)
        static["memory"] = (static["parent"] | static["other_parent"]) == 0
        self.trials.take_best(trials, LONG)

    def choose_mixed(self, recipe: Recipe, runners_up: Array) -> None:
        """The links that nearly won become hints. Large columns are mixed only if that pays."""
        plans, bits, unmixed = self.plans, self.trials.bits, self.plans.copy()
        mixed = self.costing(_MOST_GAIN * self.effort.mixed_bits) & (bits > _MIXED_BITS)
        for index in np.flatnonzero(mixed & (bits > _HINT_BITS)):
            used = {0, *(plans[index][name] for name in LINKS[:3])}
            hints = [each for each in dict.fromkeys(runners_up[index].tolist()) if each not in used]
            for name, hint in zip(LINKS[HINT:], hints[: bits[index] // _HINT_BITS], strict=False):
                plans[index][name] = hint
        plans["coder"][mixed], plans["runs"][mixed] = Coder.MIXED, 0

        trials = self.trials.of(mixed & (bits > _TRIED_BITS), 2, 0)
        indexes, direct = trials["index"][:, 0], trials[:, 2]
        trials["depth"][:, 1:], trials["recents"][:, 1:] = 3, (RECENTS, 0)
        unsigned = (direct["reference"] == 0) & ~self.signed[indexes]
        for name in "prediction", "differenced", "scale":
            direct[name][unsigned] = 0
        mixer = symbols.new_mixer(recipe, np.empty(0, np.uint8), decoding=False)
        lengths = self.trials.measure(trials, mixer=mixer)
        plans[indexes] = trials[np.arange(len(trials)), lengths.argmin(axis=1)]
        others = self.trials.measure(unmixed[indexes])
        learning = _LEARNING * np.minimum(others, _LEARNED_BITS * self.count[indexes])
        lost = indexes[lengths.min(axis=1) > others + learning]
        plans[lost] = unmixed[lost]


def plan(
    tree: Tree, ordered: Array, effort: ColumnEffort, recipe: Recipe | None, progress: Progress
) -> None:
    """Fill in the plans of a tree that is laid out. Near values of `ordered` columns are alike."""
    planner = _Planner(tree, ordered, effort, progress)
    plans, coded, vary = tree.columns, planner.coded, planner.trials.vary
    planner.choose_forms(slice(1, _FORMS_WITHOUT_LINKS), coded, worth=1, length=1)
    vary("scale", [5, 10, 18, 30, 44], planner.costing(7))
    vary("runs", [1, 2], planner.costing(0, 2) & (plans["count"] > 256), worth=0, length=2)

    near = planner.neighbours()
    sizes = _links(near[:, : 2 * effort.finalists], View.MAGNITUDE)
    parents = np.hstack([planner.root, _links(near, View.VALUE), sizes])
    first = planner.choose_parent({"parent": parents}, coded, worth=1)
    second = planner.choose_parent(planner.pairs(parents, _links(near, View.VALUE)), coded, worth=2)
    planner.choose_reference()
    if effort.finalists > 1:
        near_parents = np.hstack([first, second, parents[:, : 4 * effort.finalists]])
        planner.choose_parent({"parent": near_parents}, plans["reference"] != 0, worth=2)
    linked = (plans["parent"] | plans["other_parent"] | plans["history"] | plans["reference"]) != 0
    planner.choose_forms(slice(None), coded if effort.selects else linked, worth=4, length=LONG)
    vary("scale", [0, 3, 6], planner.costing(3) & (plans["scale"] < 10), worth=4)
    vary("depth", [0, 2, 3], planner.costing(1), worth=4, length=LONG)
    vary("runs", [0, 1], planner.costing(0, 2), worth=2)

    ranks = np.pad(_links(near[:, : 3 * effort.finalists], View.RANK), [(0, 0), (0, _RUNNERS_UP)])
    selectors = ranks[:, :_RUNNERS_UP]
    if effort.selects:
        selectors = planner.choose_selector(
            np.hstack([planner.root, first[:, :2], second[:, :1], ranks[:, :-_RUNNERS_UP]])
        )
        vary("memory", [0, 1, 4], coded, worth=4)
        vary("rate", [4, 8], coded, worth=4, length=2)
    if recipe:
        planner.choose_mixed(
            recipe, np.stack([second, first, selectors], 2).reshape(len(plans), -1)
        )
    elif effort.symbol_bits:
        planner.choose_static()

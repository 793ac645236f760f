"""Context-tree maximising: the single tree that describes some bits best."""

import math
from dataclasses import dataclass

import numpy as np

from kraft.universal.arithmetic import Reals
from kraft.universal.channel import Integers, Symbols
from kraft.universal.classes import Markov, require_memory


@dataclass(frozen=True)
class Tree:
    """A context tree. `leaves` maps each context that occurs, oldest first, to its zeros and ones.

    `model_bits` describe the tree, and `data_bits` are those of its leaves' estimators.
    """

    leaves: dict[tuple[int, ...], tuple[int, int]]
    model_bits: float
    data_bits: float


@dataclass(frozen=True)
class _Level:
    """The contexts of one length: each one's parent, a place where it occurs, and its counts."""

    parents: Integers
    places: Integers
    counts: Integers


def _levels(history: Symbols, places: Integers, bits: Symbols, model: Markov) -> list[_Level]:
    nodes, levels = np.zeros(len(places), np.int64), []
    for depth in range(model.order + 1):
        keys = nodes * model.alphabet_size + history[places - depth] if depth else nodes
        keys, firsts, nodes = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(2 * nodes + bits, minlength=2 * len(keys)).reshape(-1, 2)
        levels.append(_Level(keys // model.alphabet_size, places[firsts], counts))
        held = sum(len(level.places) for level in levels)
        require_memory(64 * held, "the context tree", "choose a lower depth")
    return levels


def _rising_logs(base: float, count: int) -> Reals:
    return np.append(0.0, np.log2(base + np.arange(count)).cumsum())


def prune(
    history: Symbols, places: Integers, bits: Symbols, model: Markov, alpha: float, odds: float
) -> Tree:
    """The best tree for the `bits` at `places` of `history`. Ties go to the smaller tree."""
    leaf_bits, split_bits = math.log2(1 + 1 / odds), math.log2(1 + odds)
    # The best subtree for a context that never occurs, from the deepest up.
    unseen = [0.0]
    for _ in range(model.order):
        unseen.insert(0, min(leaf_bits, split_bits + model.alphabet_size * unseen[0]))
    if not len(places):
        return Tree({}, unseen[0], 0.0)
    levels = _levels(history, places, bits, model)
    each, both = _rising_logs(alpha, len(places)), _rising_logs(2 * alpha, len(places))
    estimates = [both[level.counts.sum(1)] - each[level.counts].sum(1) for level in levels]

    best, splits = estimates[-1], [np.zeros(len(estimates[-1]), np.bool_)]
    for depth in range(model.order - 1, -1, -1):
        below = np.bincount(levels[depth + 1].parents, best - unseen[depth + 1])
        deeper = split_bits + model.alphabet_size * unseen[depth + 1] + below
        splits.insert(0, deeper < estimates[depth] + leaf_bits - 1e-9)
        best = np.where(splits[0], deeper, estimates[depth] + leaf_bits)

    leaves, data_bits, reached = {}, 0.0, np.ones(1, np.bool_)
    for depth, (level, split) in enumerate(zip(levels, splits, strict=True)):
        reached = reached[level.parents]
        ends = reached & ~split
        data_bits += float(estimates[depth][ends].sum())
        for place, counts in zip(level.places[ends], level.counts[ends].tolist(), strict=True):
            leaves[tuple(history[place - depth : place].tolist())] = tuple(counts)
        reached &= split
    return Tree(leaves, float(best[0]) - data_bits, data_bits)

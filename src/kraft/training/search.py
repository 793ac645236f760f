"""Search for the recipe that codes held-back records in the fewest bits, at a set speed.

The budget is counted in estimated work rather than read from the clock, so that a seed gives the
same model on any machine and with any number of threads. The clock only steps in on a slow one.
"""

import functools
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

import numpy as np

from kraft.encoder.choice import count_bytes, is_text
from kraft.encoder.recipes import TEXT_CONTENTS, Content
from kraft.encoder.trees import build_tree
from kraft.models.mixing.classes import class_table
from kraft.models.mixing.engine import Engine
from kraft.models.mixing.recipe import Recipe
from kraft.models.mixing.tree import Tree
from kraft.models.primed.workspace import MAX_BYTES, Framing, Workspace
from kraft.support.workers import OrderedPool
from kraft.training.drafts import Draft, first_drafts, neighbour
from kraft.training.samples import priming_text

_PRIMING_BYTES, _TESTING_BYTES = 400_000, 60_000
_TRIALS_AT_ONCE = 2
_MAX_STALE_TRIALS = 400
"""The search ends after this many trials in a row without a gain."""
_NANOSECONDS_PER_BYTE = 205
"""The slowest model that may be chosen, in the estimate's terms."""
_SETUP_SECONDS = 0.01
_PLANNED_SHARE = 0.7
"""The share of the time that is planned, so that a somewhat slower machine still keeps to it."""


@dataclass(frozen=True)
class Outcome:
    draft: Draft
    trials: int
    repeatable: bool


def tree_for(text: bytes, recipe: Recipe) -> Tree:
    """Any byte may turn up in a record, so each gets a place."""
    counts = count_bytes(np.frombuffer(text, np.uint8))
    return build_tree(counts * 16 + 1, class_table(recipe.classes))


def _nanoseconds_per_byte(recipe: Recipe, steps_per_byte: float, bits_per_byte: float) -> float:
    """An estimate for one core of a recent x86 server. What surprises also misses the cache."""
    contexts, selectors = len(recipe.contexts), len(recipe.selectors)
    each_step = 45 + contexts * (20 + 1.5 * selectors) + 6 * selectors
    each_byte = 15 + 22 * len(recipe.matches) + 5 * len(recipe.recalls)
    return each_byte + steps_per_byte * each_step + 20 * min(bits_per_byte, 2)


def _thinned(samples: list[bytes], most: int) -> list[bytes]:
    short = [sample[: MAX_BYTES // 4] for sample in samples]
    return short[:: 1 + sum(len(sample) + 1 for sample in short) // most]


class _Scorer:
    """Scores drafts: primes on the earlier samples, and codes the later ones each alone."""

    def __init__(self, samples: list[bytes], framing: Framing, seed: int) -> None:
        cut = len(samples) - max(len(samples) // 6, 1)
        priming, self._framing = _thinned(samples[:cut], _PRIMING_BYTES), framing
        self._testing = _thinned(samples[cut:], _TESTING_BYTES)
        self._text = functools.cache(lambda shuffle: priming_text(priming, framing, shuffle, seed))
        self.counts = count_bytes(np.frombuffer(self._text(0), np.uint8))

    def score(self, draft: Draft) -> tuple[float, float]:
        """The bits, with a penalty for slowness, and the estimated seconds that this trial took."""
        text = self._text(draft.shuffle)
        recipe = draft.recipe(self._framing.terminator, len(text))
        if recipe is None:
            return math.inf, 0
        engine = Engine(recipe, tree_for(text, recipe), len(text), room=MAX_BYTES + 1)
        length = engine.measure(np.frombuffer(text, np.uint8))
        pace = _nanoseconds_per_byte(recipe, engine.steps / len(text), 8 * length / len(text))
        workspace = Workspace(engine, self._framing)
        bits = sum(workspace.bits(record) or 8 * len(record) for record in self._testing)
        work = len(text) + sum(len(record) + 16 for record in self._testing)
        penalty = 1 + pace / _NANOSECONDS_PER_BYTE / 100 + max(pace / _NANOSECONDS_PER_BYTE - 1, 0)
        return round(bits) * penalty, _SETUP_SECONDS + pace * work / 1e9


def search(
    samples: list[bytes],
    framing: Framing,
    seconds: float,
    seed: int,
    threads: int,
    progress: Callable[[float], None],
) -> Outcome:
    """Climb from the best of the encoder's recipes. `progress` gets the share that is done."""
    scorer, rng = _Scorer(samples, framing, seed), random.Random(seed)
    kinds = [kind for kind in Content if (kind in TEXT_CONTENTS) == is_text(scorer.counts)]
    drafts, scores = first_drafts(kinds), {}
    deadline, planned = math.inf, seconds * _PLANNED_SHARE
    best, spent, stale = drafts[0], 0.0, 0
    while True:
        pool: OrderedPool[tuple[float, float]] = OrderedPool(threads)
        results = pool.run_all(functools.partial(scorer.score, draft) for draft in drafts)
        for draft, (score, cost) in zip(drafts, results, strict=True):
            scores[draft], spent, stale = score, spent + cost, stale + 1
            if score < scores[best]:
                best, stale = draft, 0
        # The clock starts after the first round, which may have had to compile.
        deadline = min(deadline, monotonic() + seconds - spent)
        finished = spent >= planned or stale >= _MAX_STALE_TRIALS
        if finished or monotonic() > deadline:
            return Outcome(best, len(scores), finished)
        progress(spent / planned)
        nearby = (neighbour(best, kinds, rng) for _ in range(100))
        untried = (draft for draft in nearby if draft not in scores)
        drafts = list(itertools.islice(untried, _TRIALS_AT_ONCE))
        stale += not drafts

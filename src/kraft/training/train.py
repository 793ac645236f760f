"""Train a model: search for a recipe, measure it on unseen samples, then prime it on them all."""

import random
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import TYPE_CHECKING

from kraft.models.kmodel import KModel
from kraft.models.piece import Progress, no_progress
from kraft.models.primed import file
from kraft.models.primed.primed import MAX_PRIMING, Primed
from kraft.models.primed.records import CHECK_BYTES
from kraft.models.primed.workspace import Framing
from kraft.support.workers import thread_count
from kraft.training.model import Model, Report
from kraft.training.samples import MIN_SAMPLES, choose_framing, collect, in_parts, priming_text
from kraft.training.search import search, tree_for

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_MIN_BYTES = 1 << 16
_SEARCH_SHARE = 0.9


class Primer:
    """Primes engines with the recipe that a search finds for `samples`."""

    def __init__(
        self,
        samples: list[bytes],
        framing: Framing,
        seconds: float,
        seed: int,
        threads: int,
        progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        self._framing, self._seed = framing, seed
        self.outcome = search(samples, framing, seconds, seed, threads, progress)

    def prime(self, samples: list[bytes], progress: Progress = no_progress) -> tuple[Primed, bytes]:
        draft, framing = self.outcome.draft, self._framing
        text = priming_text(samples, framing, draft.shuffle, self._seed)
        recipe = draft.recipe(framing.terminator, len(text))
        assert recipe is not None
        return Primed.prime(text, recipe, tree_for(text, recipe), framing, progress)


def check_budget(minutes: float, max_bytes: int) -> None:
    if not 0 <= minutes <= 7 * 24 * 60:
        raise ValueError(f"minutes must be from 0 to 10080, not {minutes}")
    if not _MIN_BYTES <= max_bytes <= MAX_PRIMING:
        raise ValueError(f"max_bytes must be from {_MIN_BYTES} to {MAX_PRIMING}, not {max_bytes}")


def train(
    samples: Iterable["ReadableBuffer | str"],
    *,
    minutes: float = 0.75,
    seed: int = 0,
    max_bytes: int = 3_000_000,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Model:
    """A model for records like `samples`, which are best given oldest first.

    The search for a recipe takes at most about `minutes`. The same samples, `minutes` and `seed`
    give the same model. A random share of at most `max_bytes` is kept: more predicts better and
    loads slower. `progress` is called with the share that is done. See `Model.report`.
    """
    check_budget(minutes, max_bytes)
    tell = progress or (lambda _: None)
    if isinstance(samples, list | tuple) and len(samples) < MIN_SAMPLES:
        samples = in_parts(samples)
    kept, count = collect(samples, max_bytes, random.Random(seed))
    framing = choose_framing(kept)
    # The latest tenth plays no part in the search, so that the size it gives is not flattered.
    cut, workers = len(kept) - max(len(kept) // 10, 1), thread_count(threads)
    seen, unseen = kept[:cut], kept[cut:]
    primer = Primer(seen, framing, 60 * minutes, seed, workers, lambda x: tell(x * _SEARCH_SHARE))

    def prime(part: list[bytes]) -> tuple[Primed, bytes]:
        return primer.prime(part, lambda _: tell(_SEARCH_SHARE))

    expected = fmean(map(len, map(prime(seen)[0].encode, unseen))) + CHECK_BYTES
    raw, outcome = fmean(map(len, unseen)), primer.outcome
    primed, body = prime(kept)
    tell(1.0)
    report = Report(count, len(kept), outcome.trials, raw, expected, outcome.repeatable)
    return Model(KModel(file.seal(file.PRIMED_MIXING, body), primed), report)

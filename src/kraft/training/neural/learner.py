"""One network's steps of learning, from the samples and from a teacher."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kraft.models.byte_transformer.network import Architecture
from kraft.support.workers import OrderedPool
from kraft.training.neural.corpus import Corpus, Indices
from kraft.training.neural.optimiser import Rates, descend
from kraft.training.neural.parameters import Folding, Parameters
from kraft.training.neural.shrinking import pruned, sparsity_at
from kraft.training.neural.transformer import Matrices, Noise, logits, nats

_WARM_UP_STEPS = 10
_STEADY_SHARE = 0.3
"""After this share of its budget, a network's rates fall in a line to zero."""
_LEAST_SHARD_BYTES = 512


@dataclass(frozen=True)
class Source:
    """`count` sequences of `corpus` go into each step."""

    corpus: Corpus
    count: int
    teacher: tuple[Architecture, Matrices] | None = None
    """Its predictions, made without noise, take the place of the bytes as labels."""


@dataclass(frozen=True)
class Learner:
    """It keeps no state, and the seed and a step's number decide each draw. So it can resume."""

    folding: Folding
    sources: Sequence[Source]
    rates: Rates
    noise: tuple[float, ...]
    """The probabilities of `Noise`."""
    sparsity: float
    seed: int
    threads: int

    def _shards(self, step: int) -> list[tuple[Source, Indices]]:
        """Each thread takes whole sequences. Threads within one product stall on a busy machine."""
        shards = []
        for source in self.sources:
            drawn = source.corpus.draw(self.seed, (step - 1) * source.count, source.count)
            lengths = source.corpus.lengths[drawn]
            drawn = drawn[np.argsort(lengths, kind="stable")]
            count = min(self.threads, len(drawn), max(lengths.sum() // _LEAST_SHARD_BYTES, 1))
            shards += [(source, drawn[first::count]) for first in range(count)]
        return shards

    def _gradients(
        self, parameters: Parameters, source: Source, sequences: Indices, seed: int
    ) -> tuple[Tensor, ...]:
        folding, labels = self.folding, None
        batch = source.corpus.batch(sequences, folding.device)
        if source.teacher:
            labels = logits(*source.teacher, batch).softmax(1)
        leaves = {name: each.detach().requires_grad_() for name, each in parameters.items()}
        noise = Noise(torch.Generator(folding.device).manual_seed(seed), *self.noise)
        loss = nats(logits(folding.architecture, folding(leaves), batch, noise), batch, labels)
        return torch.autograd.grad(loss, [*leaves.values()])

    def pruned(self, parameters: Parameters, spent: float) -> Parameters:
        return pruned(parameters, sparsity_at(spent, self.sparsity))

    def learn(self, parameters: Parameters, moments: Parameters, step: int, spent: float) -> None:
        """Take step number `step`, from 1, when the share `spent` of the budget is gone."""
        shards, sparse = self._shards(step), self.pruned(parameters, spent)
        seeds = np.random.SeedSequence([self.seed, step]).generate_state(len(shards)).tolist()
        pool: OrderedPool[tuple[Tensor, ...]] = OrderedPool(self.threads)
        parts = pool.run_all(
            functools.partial(self._gradients, sparse, *shard, seed)
            for shard, seed in zip(shards, seeds, strict=True)
        )
        # Neither optimiser minds the scale of a gradient, so the sum will do for the mean.
        sums = (functools.reduce(torch.add, each) for each in zip(*parts, strict=True))
        gradients = dict(zip(parameters, sums, strict=True))
        pace = min(step / _WARM_UP_STEPS, 1, (1 - spent) / (1 - _STEADY_SHARE))
        descend(parameters, gradients, moments, self.rates, pace, step)

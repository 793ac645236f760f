"""The stages of a run: trials of learning rates, then a teacher, then its noisy students.

In Noisy Student (Xie et al., 2020), a new network learns under noise from the samples and from its
teacher's predictions on extra data. It is then the next one's teacher.
"""

import math
from collections.abc import Callable
from pathlib import Path
from time import monotonic

import numpy as np
import torch

from kraft.models.byte_transformer.network import Architecture
from kraft.training.neural import checkpoints
from kraft.training.neural.checkpoints import Stage, State
from kraft.training.neural.corpus import Corpus
from kraft.training.neural.dataset import Dataset, augmented
from kraft.training.neural.design import MAX_EPOCHS, design
from kraft.training.neural.learner import Learner, Source
from kraft.training.neural.optimiser import Rates, new_moments, propose
from kraft.training.neural.parameters import Folding
from kraft.training.neural.settings import Settings
from kraft.training.neural.transformer import Matrices, bits_per_byte

_TRIALS_SHARE = 0.2
_LEAST_STEPS = 16
_VALIDATIONS = 8
_SECONDS_PER_CHECKPOINT, _CHECKPOINTS_AT_LEAST = 20.0, 20
_STUDENT_NOISE = 0.05, 0.05, 0.02
_MEASURED_BATCH = 4096
_LEARNING_WORK = 3
"""Learning from a byte takes so many times the work of predicting it."""


class Course:
    """Takes `state` through the stages that it still lacks."""

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        state: State,
        device: torch.device,
        threads: int,
        notice: Callable[[str], None],
    ) -> None:
        self._dataset, self._settings, self._state = dataset, settings, state
        self._device, self._threads, self._notice = device, threads, notice
        # Networks of every width have the same taps and pattern, and so share their batches.
        self._first = design(state.plan.width, dataset.image)
        self.corpus = Corpus(dataset.streams(dataset.training), self._first)
        held_back = Corpus(dataset.streams(dataset.held_back), self._first)
        self.validation = held_back.spread(dataset.validation_bytes, _MEASURED_BATCH, device)
        trials, networks = settings.trials, 1 + state.plan.students
        self._shares = [_TRIALS_SHARE / trials for _ in range(trials)]
        self._shares += [(1 - sum(self._shares)) / networks] * networks

    def run(self, seconds: float, path: Path | None, progress: Callable[[float], None]) -> None:
        """`seconds` is the budget of the whole course, with what was done before it resumed."""
        stages, saved = self._state.stages, monotonic()
        pause = min(_SECONDS_PER_CHECKPOINT, seconds / _CHECKPOINTS_AT_LEAST)
        for index, share in enumerate(self._shares):
            if index == len(stages):
                self._begin(index)
            if (stage := stages[index]).spent >= 1:
                continue
            learner = self._learner(index)
            steps, timed = self._most_steps(learner, share), self._settings.steps is None
            while stage.spent < 1:
                self._step(index, learner, steps, seconds * share if timed else math.inf)
                if path and (stage.spent >= 1 or monotonic() > saved + pause):
                    checkpoints.save(self._state, path)
                    saved = monotonic()
                progress(sum(self._shares[:index]) + share * stage.spent)

    def best(self, index: int) -> tuple[Architecture, Matrices]:
        """A stage's network as it was when it coded the held-back samples best."""
        folding = self._folding(index)
        return folding.architecture, folding(self._state.tensors[str(index)])

    def winner(self) -> int:
        """The stage whose network is kept. A teacher that is wider than its students is not."""
        stages = self._state.stages
        candidates = range(self._settings.trials, len(stages))
        small = [each for each in candidates if stages[each].width <= stages[-1].width]
        return min(small, key=lambda each: stages[each].bits)

    def _name(self, index: int) -> str:
        if (student := index - self._settings.trials) < 0:
            return f"trial {index + 1}"
        return f"student {student}" if student else "network"

    def _seed(self, index: int) -> int:
        """Trials differ in their rates alone."""
        entropy = self._settings.seed % 2**64, max(index - self._settings.trials, 0)
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])

    def _folding(self, index: int) -> Folding:
        architecture = design(self._state.stages[index].width, self._dataset.image)
        return Folding(architecture, self.corpus.data, self._device)

    def _begin(self, index: int) -> None:
        state, trials = self._state, self._settings.trials
        tried = [(each.rates, each.bits) for each in state.stages[:trials]]
        if index < trials:
            rates = propose(tried, (self._seed(index) + index) % 2**32)
        else:
            rates = min(tried, key=lambda each: each[1])[0] if tried else Rates()
        width = self._settings.student_width if index > trials else None
        state.stages.append(Stage(width or state.plan.width, rates))
        parameters = self._folding(index).initial(self._seed(index))
        if index <= trials:
            state.tensors.clear()
        state.tensors["parameters"], state.tensors["moments"] = parameters, new_moments(parameters)
        state.tensors[str(index)] = {name: each.clone() for name, each in parameters.items()}

    def _source(
        self, corpus: Corpus, share: float, teacher: tuple[Architecture, Matrices] | None = None
    ) -> Source:
        count = max(round(share * self._state.plan.batch_bytes / corpus.lengths.mean()), 1)
        return Source(corpus, min(count, len(corpus)), teacher)

    def _learner(self, index: int) -> Learner:
        dataset, dropout, seed = self._dataset, self._state.plan.dropout, self._seed(index)
        noise: tuple[float, ...] = (dropout,)
        sources = [self._source(self.corpus, 1)]
        if index > self._settings.trials:
            extra = dataset.streams(dataset.extra) or augmented(
                dataset.streams(dataset.training), dataset.image, seed
            )
            labelled = self._source(Corpus(extra, self._first), 1 / 2, self.best(index - 1))
            sources, noise = [self._source(self.corpus, 1 / 2), labelled], _STUDENT_NOISE
        rates, sparsity = self._state.stages[index].rates, self._settings.sparsity
        return Learner(self._folding(index), sources, rates, noise, sparsity, seed, self._threads)

    def _most_steps(self, learner: Learner, share: float) -> float:
        """`Settings.steps` counts the work of the first network's steps, teaching included."""
        if self._settings.steps is None:
            return MAX_EPOCHS * len(self.corpus) / learner.sources[0].count

        def cost(architecture: Architecture, source: Source) -> float:
            teaching = source.teacher[0].work / _LEARNING_WORK if source.teacher else 0
            size = source.count * float(source.corpus.lengths.mean())
            return size * (architecture.work + teaching)

        own = sum(cost(learner.folding.architecture, each) for each in learner.sources)
        return self._settings.steps * share * cost(self._first, self._source(self.corpus, 1)) / own

    def _validate(self, index: int, learner: Learner) -> None:
        stage, folding = self._state.stages[index], learner.folding
        parameters = learner.pruned(self._state.tensors["parameters"], stage.spent)
        bits = bits_per_byte(folding.architecture, folding(parameters), self.validation)
        self._notice(f"{self._name(index)}, step {stage.steps:,}: {bits:.3f} bits a held-back byte")
        if bits < stage.bits:
            stage.bits, self._state.tensors[str(index)] = bits, parameters

    def _step(self, index: int, learner: Learner, steps: float, seconds: float) -> None:
        stage, tensors, started = self._state.stages[index], self._state.tensors, monotonic()
        stage.steps, before = stage.steps + 1, stage.spent
        learner.learn(tensors["parameters"], tensors["moments"], stage.steps, before)
        spent = max(stage.steps / steps, stage.seconds / seconds if seconds else 1)
        stage.spent = max(before, min(spent, stage.steps / _LEAST_STEPS, 1))
        validations = 1 if index < self._settings.trials else _VALIDATIONS
        if int(stage.spent * validations) > int(before * validations):
            self._validate(index, learner)
        stage.seconds += monotonic() - started

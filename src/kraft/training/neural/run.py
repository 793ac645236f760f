"""A whole run of neural training, from the samples to the model, within one budget of time."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic

import torch

from kraft import __version__
from kraft.models.transformer.devices import chosen_device
from kraft.training.model import Model
from kraft.training.neural import checkpoints
from kraft.training.neural.building import assemble, build_model
from kraft.training.neural.checkpoints import State
from kraft.training.neural.course import Course
from kraft.training.neural.dataset import Dataset
from kraft.training.neural.design import plan, work_in
from kraft.training.neural.settings import NeuralReport, Settings
from kraft.training.neural.shrinking import quantise

_RECIPE_SHARE, _RECIPE_SECONDS = 0.06, 45
_FINISHING_SHARE, _FINISHING_SECONDS = 0.12, 40
_LEARNING_PROGRESS = 0.93
_PROBED_BATCH = 1024
_LARGEST_KEPT_BYTES = 31 << 20


@contextlib.contextmanager
def _torch_for_small_networks() -> Iterator[None]:
    """Each thread works alone on its own sequences, and needs gradients whatever the caller set."""
    # Once glibc has seen a block this large freed, it keeps smaller ones for reuse.
    torch.empty(_LARGEST_KEPT_BYTES, dtype=torch.uint8, device="cpu")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


@_torch_for_small_networks()
def run(
    dataset: Dataset,
    settings: Settings,
    started: float,
    checkpoint: Path | None,
    device_name: str | None,
    threads: int,
    progress: Callable[[float], None],
    notice: Callable[[str], None],
) -> Model:
    """`started` is when the budget began, by `time.monotonic`."""
    seconds, device = 60 * settings.minutes, torch.device(chosen_device(device_name))
    searching = 0 if dataset.image else min(_RECIPE_SHARE * seconds, _RECIPE_SECONDS)
    learning = seconds - searching - min(_FINISHING_SHARE * seconds, _FINISHING_SECONDS)
    job = f"{__version__} {dataset.digest()} {settings}"
    learners = threads if device.type == "cpu" else 1
    if checkpoint and os.path.lexists(checkpoint):
        state = checkpoints.load(checkpoint, job, device)
        notice(f"resuming from {checkpoint}, after {sum(x.steps for x in state.stages):,} steps")
    else:
        size, budget = sum(map(len, dataset.training)), work_in(learning, device.type, learners)
        asked = {"steps": settings.steps, "width": settings.width, "students": settings.students}
        state = State(job, plan(dataset.image, size, budget, **asked))
        if checkpoint:
            checkpoints.save(state, checkpoint)

    course = Course(dataset, settings, state, device, learners, notice)
    left = max(learning - (monotonic() - started), learning / 2)
    course.run(left, checkpoint, lambda done: progress(done * _LEARNING_PROGRESS))
    winner = course.winner()
    seen = course.corpus.spread(dataset.validation_bytes, _PROBED_BATCH, device)
    network, bits = quantise(*course.best(winner), seen, course.validation)
    parts = assemble(network, dataset, settings, searching, threads)
    progress(1.0)
    report = NeuralReport(
        samples=dataset.count,
        samples_kept=len(dataset.training) + len(dataset.held_back),
        recipes_tried=parts.outcome.trials,
        record_size=parts.raw_size,
        expected_size=parts.blended_size,
        repeatable=parts.outcome.repeatable and settings.steps is not None,
        primed_size=parts.primed_size,
        candidate_bits=tuple(each.bits for each in state.stages[settings.trials :]),
        kept=winner - settings.trials,
        quantised_bits=bits,
        steps=state.stages[winner].steps,
    )
    return build_model(network, parts.blend, parts.primed, parts.body, report)

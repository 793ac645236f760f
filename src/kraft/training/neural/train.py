"""`kraft.train_neural`. PyTorch is imported only when it is called."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from time import monotonic
from typing import Any

from kraft.models.llm.codec import require_extra
from kraft.support.workers import thread_count
from kraft.training.model import Model
from kraft.training.neural.dataset import gather
from kraft.training.neural.settings import Settings


def train_neural(
    samples: Iterable[Any],
    *,
    minutes: float = 10,
    seed: int = 0,
    max_bytes: int = 3_000_000,
    steps: int | None = None,
    width: int | None = None,
    sparsity: float = 0.2,
    trials: int = 0,
    students: int | None = None,
    student_width: int | None = None,
    extra: Iterable[Any] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    device: str | None = None,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
    notice: Callable[[str], None] | None = None,
) -> Model:
    """A model with a small transformer, for records or 8-bit images like `samples`.

    The whole run takes at most about `minutes`, unless `steps` fixes the work in place of the
    clock. `width` is the network's, and `sparsity` the share of its layers' weights to prune.
    `trials` short runs first search for learning rates. `students` further networks, of
    `student_width`, each learn from the one before on `extra`, or else on augmented samples. By
    default there is one only for few images.

    A run that finds its own `checkpoint` goes on from there; remove the file once the model is
    saved. `progress` gets the share that is done, and `notice` a line for each validation. See
    `train` for the rest, and `Model.report`.
    """
    started = monotonic()
    students = 1 if students is None and student_width else students
    settings = Settings(
        float(minutes), seed, max_bytes, steps, width, sparsity, trials, students, student_width
    )
    threads = thread_count(threads)
    require_extra("torch", "safetensors", *["optuna"] * bool(trials))
    dataset = gather(samples, extra, 60 * minutes, seed)
    if (dataset.extra or student_width) and not students:
        raise ValueError(
            "only students have a student width and learn from extra data; ask for one"
        )
    from kraft.training.neural.run import run

    path = None if checkpoint is None else Path(checkpoint)
    listeners = progress or (lambda _: None), notice or (lambda _: None)
    return run(dataset, settings, started, path, device and str(device), threads, *listeners)

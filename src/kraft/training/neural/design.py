"""Choose a network, and how to feed it, for the samples and the time that there are."""

import math
from dataclasses import dataclass

from kraft.models.byte_transformer.network import SYMBOLS, Architecture
from kraft.models.byte_transformer.taps import CHANNEL, COLUMN, OUTSIDE, ROW, Tap, Triple
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.shape import Shape

HEAD_SIZE = 32
MAX_WIDTH = 256
MAX_EPOCHS = 16
"""More passes over the samples would teach a network little but the samples themselves."""

_WIDTHS = 32, 64, 96, 128, 192
"""Those that are chosen unasked. A wider network might code under 10 kB a second."""
_MOST_LAYERS = 4
_TEXT_PATTERN = Pattern(block=16, window=4, globals=1, randoms=1, horizon=64)
_IMAGE_PATTERN = Pattern(block=16, window=3, globals=1, randoms=1, horizon=64)
_TEXT_TAPS = 4
_NEIGHBOURS = (
    (0, -1), (-1, 0), (-1, 1), (-1, -1), (0, -2), (-2, 0), (-1, 2), (-2, 1), (-1, -2), (-2, -1),
)  # fmt: skip
_NEAREST = 4

_WORK_PER_SECOND = {"cpu": 5e9, "cuda": 5e11}
_SEEN_PER_WEIGHT, _SAMPLED_PER_WEIGHT = 20, 2
"""A size is worthwhile if the network sees, and the samples hold, so many bytes for each weight."""
_PLANNED_STEPS = 6000
_BATCH_BYTES = 1536, 65536
_EPOCHS_WITHOUT_DROPOUT, _DROPOUT = 6, 0.1


def _image_taps(image: Triple) -> list[Tap]:
    rows, columns, channels = image
    taps = [Tap.pixel(*each) for each in _NEIGHBOURS]
    taps += [Tap.coordinate(ROW, min(rows, OUTSIDE)), Tap.coordinate(COLUMN, min(columns, OUTSIDE))]
    if channels > 1:
        # How the channel before differed from its neighbours tells how this one will.
        taps += [Tap.pixel(*each, -1) for each in _NEIGHBOURS[:_NEAREST]]
        taps += [Tap.pixel(0, 0, -back) for back in range(1, channels)]
        taps.append(Tap.coordinate(CHANNEL, channels))
    return taps


def design(width: int, image: Triple | None) -> Architecture:
    pattern = _IMAGE_PATTERN if image else _TEXT_PATTERN
    taps = _image_taps(image) if image else [Tap.back(back + 1) for back in range(_TEXT_TAPS)]
    heads, length = width // HEAD_SIZE, pattern.horizon * pattern.block
    layers = min(heads, _MOST_LAYERS)
    shape = Shape(SYMBOLS, width, 2 * width, layers, heads, 1, HEAD_SIZE, length, tied=False)
    return Architecture(shape, pattern, tuple(taps), image)


@dataclass(frozen=True)
class Plan:
    """It depends on the machine, so a checkpoint keeps it."""

    width: int
    batch_bytes: int
    dropout: float
    students: int


def work_in(seconds: float, device: str, threads: int) -> float:
    """Roughly, in multiplications. The optimiser's part of a step runs on one thread."""
    return seconds * _WORK_PER_SECOND[device] * math.sqrt(threads)


def plan(
    image: Triple | None,
    size: int,
    budget: float,
    *,
    steps: int | None,
    width: int | None,
    students: int | None,
) -> Plan:
    """For `size` bytes of samples, and `steps` if those are fixed, or else a `budget` of work."""
    (least, most), networks = _BATCH_BYTES, 1 + (students or 0)

    def seen(width: int) -> float:
        if steps:
            return steps * least / networks
        return min(budget / networks / design(width, image).work, MAX_EPOCHS * size)

    def worthwhile(width: int) -> bool:
        affordable = min(seen(width) / _SEEN_PER_WEIGHT, size / _SAMPLED_PER_WEIGHT)
        return design(width, image).work <= affordable

    width = width or max(filter(worthwhile, _WIDTHS), default=min(_WIDTHS))
    # A student has only been found to pay where images are few for the time.
    if students is None and image and seen(width) >= MAX_EPOCHS * size:
        return plan(image, size, budget, steps=steps, width=width, students=1)
    batch_bytes = least if steps else min(max(round(seen(width) / _PLANNED_STEPS), least), most)
    dropout = _DROPOUT * (seen(width) > _EPOCHS_WITHOUT_DROPOUT * size)
    return Plan(width, batch_bytes, dropout, networks - 1)

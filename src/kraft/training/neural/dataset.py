"""Gather a bounded share of the samples, which are records or images, and hold some back."""

import itertools
import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from kraft.errors import TrainingError
from kraft.models.byte_transformer.network import MAX_IMAGE_BYTES
from kraft.models.byte_transformer.taps import Triple
from kraft.models.primed.workspace import Framing, split_line_end
from kraft.support.wire import varints
from kraft.training.images import ImageCheck
from kraft.training.samples import MIN_SAMPLES, choose_framing, collect, in_parts

_MOST_TEXT, _MOST_PIXELS = 32 << 20, 256 << 20
_HELD_BACK_SHARE = 0.1
_HELD_BACK_PER_SECOND, _HELD_BACK_BYTES = 500, (16_000, 200_000)
_VALIDATION_SHARE = 1 / 4

_COPIES, _MOST_BYTES = 8, 1 << 24
_FARTHEST_SHIFT = 2


@dataclass(frozen=True)
class Dataset:
    count: int
    """How many samples were given."""
    training: list[bytes]
    held_back: list[bytes]
    """At least two. No gradient comes from them."""
    extra: list[bytes]
    image: Triple | None
    framing: Framing
    validation_bytes: int

    def streams(self, samples: list[bytes]) -> list[bytes]:
        """The samples as the network reads them."""
        terminator = bytes([self.framing.terminator])
        return samples if self.image else [split_line_end(each)[0] + terminator for each in samples]

    def digest(self) -> str:
        digest = xxhash.xxh3_128(varints(*self.image or (), len(self.extra)))
        for sample in itertools.chain(self.training, self.held_back, self.extra):
            digest.update(varints(len(sample)) + sample)
        return digest.hexdigest()


def _held_back_count(samples: list[bytes], most_bytes: int) -> int:
    sizes = itertools.accumulate(len(each) + 1 for each in reversed(samples))
    fitting = sum(1 for _ in itertools.takewhile(lambda size: size <= most_bytes, sizes))
    return max(min(fitting, int(len(samples) * _HELD_BACK_SHARE)), 2)


def gather(samples: Iterable[Any], extra: Iterable[Any], seconds: float, seed: int) -> Dataset:
    """The samples are images if the first is an array of two or more dimensions."""
    for given in samples, extra:
        if isinstance(given, bytes | bytearray | memoryview | str):
            raise TypeError("give a list of samples, not one string; try data.splitlines()")
    rest, rng, check = iter(samples), random.Random(seed), ImageCheck()
    first = list(itertools.islice(rest, 1))
    are_images = any(getattr(each, "ndim", 0) >= 2 for each in first)

    def share(given: Iterable[Any], name: str, least: int) -> tuple[list[bytes], int]:
        if not are_images:
            return collect(in_parts(given), _MOST_TEXT, rng, least=least)
        images = (check(np.asarray(each), f"{name} {n}") for n, each in enumerate(given))
        return collect(images, _MOST_PIXELS, rng, MAX_IMAGE_BYTES, least=least)

    kept, count = share(itertools.chain(first, rest), "image", 0 if are_images else MIN_SAMPLES)
    if count < MIN_SAMPLES:
        raise TrainingError(
            f"training needs at least {MIN_SAMPLES} images and got {count}; give more"
        )
    if are_images:
        # Sets of images are often sorted by class. For records, the latest are the fairest test.
        rng.shuffle(kept)
    least, most = _HELD_BACK_BYTES
    most = min(max(round(seconds * _HELD_BACK_PER_SECOND), least), most)
    cut = len(kept) - _held_back_count(kept, most)
    framing = choose_framing(kept[:: 1 + sum(map(len, kept)) // (_MOST_TEXT // 8)])
    others, validation = share(extra, "extra image", 0)[0], round(most * _VALIDATION_SHARE)
    return Dataset(count, kept[:cut], kept[cut:], others, check.shape, framing, validation)


def _moved(stream: bytes, image: Triple, rng: random.Random) -> bytes:
    """The image, shifted a little and perhaps mirrored."""
    pixels = np.frombuffer(stream, np.uint8).reshape(image)
    for axis in 0, 1:
        shift = rng.randint(-_FARTHEST_SHIFT, _FARTHEST_SHIFT)
        pixels = pixels.take(np.arange(image[axis]) + shift, axis, mode="clip")
    return pixels[:, :: rng.choice((1, -1))].tobytes()


def _spliced(first: bytes, second: bytes, rng: random.Random) -> bytes:
    """The start of one record, and the rest of another from about as far in, at a like byte.

    If the second has no such byte, it gives only its terminator.
    """
    cut = rng.randrange(len(first))
    return first[:cut] + second[second.find(first[cut], cut * len(second) // len(first)) :]


def augmented(streams: list[bytes], image: Triple | None, seed: int) -> list[bytes]:
    """Extra data made of the samples. A teacher labels it, so it need only be plausible."""
    rng = random.Random(seed)
    count = round(len(streams) * min(_COPIES, _MOST_BYTES / sum(map(len, streams))))
    return [
        _moved(each, image, rng) if image else _spliced(each, rng.choice(streams), rng)
        for each in rng.choices(streams, k=count)
    ]

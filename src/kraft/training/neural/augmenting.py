"""Make extra data out of the samples. A teacher labels it, so it need only be plausible."""

import random

import numpy as np

from kraft.models.byte_transformer.taps import Triple

_COPIES, _MOST_BYTES = 8, 1 << 24
_FARTHEST_SHIFT = 2


def _moved(stream: bytes, image: Triple, chance: random.Random) -> bytes:
    """The image, shifted a little and perhaps mirrored."""
    pixels = np.frombuffer(stream, np.uint8).reshape(image)
    for axis in 0, 1:
        shift = chance.randint(-_FARTHEST_SHIFT, _FARTHEST_SHIFT)
        pixels = pixels.take(np.arange(image[axis]) + shift, axis, mode="clip")
    return pixels[:, :: chance.choice((1, -1))].tobytes()


def _spliced(first: bytes, second: bytes, chance: random.Random) -> bytes:
    """The start of one record, and the rest of another from about as far in, at a like byte.

    If the second has no such byte, it gives only its terminator.
    """
    cut = chance.randrange(len(first))
    return first[:cut] + second[second.find(first[cut], cut * len(second) // len(first)) :]


def augmented(streams: list[bytes], image: Triple | None, seed: int) -> list[bytes]:
    chance = random.Random(seed)
    count = round(len(streams) * min(_COPIES, _MOST_BYTES / sum(map(len, streams))))
    return [
        _moved(each, image, chance) if image else _spliced(each, chance.choice(streams), chance)
        for each in chance.choices(streams, k=count)
    ]

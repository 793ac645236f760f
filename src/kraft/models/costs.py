"""What a model family says about one of its payloads, for `kraft.explain`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.support.wire import Fields

Bits = NDArray[np.float32]


@dataclass(frozen=True)
class Part:
    """A named share of a payload, such as a column of a table."""

    name: str
    detail: str
    rows: int
    bits: float


class Raster(NamedTuple):
    """An image as its samples, of shape (height, width, channels), and what each pixel cost."""

    samples: NDArray[np.integer]
    sample_bits: int
    bits: Bits


@dataclass(frozen=True)
class Costs:
    model: str
    """The model in a few words, which are the same for pieces that belong together."""
    detail: str
    description: int
    """The bytes of the payload that describe the model. The others are the data under it."""
    bits: Bits | None = None
    """What each byte cost. A family that codes in bulk leaves this out."""
    parts: tuple[Part, ...] = ()
    rasters: Iterable[Raster] | None = None
    """One for each span, if it codes images. A byte then has only a share of its pixel's cost."""


class Tally(Fields):
    """Fields that count the bytes of the codes that a decoder reads. The rest describe a model."""

    coded = 0

    def sized(self, name: str) -> memoryview:
        before, field = self.coded, super().sized(name)
        self.coded = before + len(field)
        return field


def counted(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{ending * (count != 1)}"


def spread(bits: Bits, widths: NDArray[np.integer]) -> Bits:
    """Share each cost among the bytes that its symbol stands for."""
    return np.repeat((bits / np.maximum(widths, 1)).astype(np.float32), widths)

"""What a model family says about one of its payloads, for `kraft.explain`."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kraft.support.wire import Fields

Bits = NDArray[np.float32]


@dataclass(frozen=True)
class Costs:
    model: str
    """The model in a few words, which are the same for pieces that belong together."""
    detail: str
    description: int
    """The bytes of the payload that describe the model. The others are the data under it."""
    bits: Bits | None = None
    """What each byte cost. A family that codes in bulk leaves this out."""


class Ledger(Fields):
    """Fields that note each number by its name, so that a decoder shows what it has read."""

    def __init__(self, stored: memoryview) -> None:
        super().__init__(stored.toreadonly())
        self.numbers: dict[str, list[int]] = defaultdict(list)

    def number(self, name: str, low: int, high: int) -> int:
        value = super().number(name, low, high)
        self.numbers[name].append(value)
        return value


def counted(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{ending * (count != 1)}"


def spread(bits: Bits, widths: NDArray[np.integer]) -> Bits:
    """Share each cost among the bytes that its symbol stands for."""
    return np.repeat((bits / np.maximum(widths, 1)).astype(np.float32), widths)

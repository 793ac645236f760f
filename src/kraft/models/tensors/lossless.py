"""Choose the model for a stretch of a tensor that has no base."""

from typing import NamedTuple

import numpy as np

from kraft.models.piece import Bytes, Codec
from kraft.models.tensors import planes, scaled
from kraft.models.tensors.elements import (
    BFLOAT16_IN_32,
    FLOAT16_IN_32,
    FLOAT32,
    Element,
    Packing,
)
from kraft.models.tensors.word_steps import find_packings

Payload = bytes | memoryview


class Effort(NamedTuple):
    careful: bool
    """Whether every tensor of floats is also coded by its scales, and without its base."""
    careful_if_sparse: bool
    rounds: int
    """How often the scales of rows and columns are fitted to each other."""


EFFORTS = {
    1: Effort(False, False, 1),
    **dict.fromkeys(range(2, 7), Effort(False, True, 1)),
    7: Effort(True, True, 1),
    **dict.fromkeys([8, 9], Effort(True, True, 2)),
}

_ZEROS_SAMPLED = 128
# Planes spend a byte or more on each zero, which the careful model gets almost free.
_ZEROS_WORTH_CARE = 8


def packings_of(data: Bytes, rows: int) -> Bytes:
    """For each row of sixteen float32 or more, the sum of the packings that fit it."""
    packings = np.empty(rows, np.uint8)
    find_packings(packings, data)
    return packings


def packed_as(packings: int) -> Element:
    if packings & Packing.UPPER_HALF:
        return BFLOAT16_IN_32
    return FLOAT16_IN_32 if packings else FLOAT32


def narrowest(data: Bytes, element: Element) -> Element:
    """`element`, or a packing of it if all of `data` came from a shorter float."""
    return packed_as(int(packings_of(data, 1)[0])) if element == FLOAT32 else element


def _is_sparse(data: Bytes, element: Element) -> bool:
    words = data.view(f"u{element.width}")
    sample = words[:: len(words) // _ZEROS_SAMPLED | 1]
    return len(sample) - int(np.count_nonzero(sample << 1)) >= _ZEROS_WORTH_CARE


def encode(data: Bytes, element: Element, columns: int, level: int) -> tuple[Codec, Payload]:
    """Code read-only `data`, which is sixteen elements or more, in whole rows."""
    fast, effort = planes.encode(data, element), EFFORTS[level]
    if element.mantissa and (
        effort.careful or (effort.careful_if_sparse and _is_sparse(data, element))
    ):
        careful = scaled.encode(data, element, columns, None, effort.rounds)
        if len(careful) < len(fast):
            return Codec.TENSOR_SCALED, careful
    return Codec.TENSOR_PLANES, fast

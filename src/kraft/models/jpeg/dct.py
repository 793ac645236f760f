"""Constant tables of the 8 by 8 DCT. They come from integers, so every machine has the same."""

import numpy as np

from kraft.jit import Array
from kraft.models.jpeg.strips import MAX_SAMPLING

_ORDER = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[(sum(at) + 1) % 2]))
V, U = np.array(_ORDER).T.copy()
"""The vertical and the horizontal frequency of each place in zigzag order."""
PLACES = {frequencies: place for place, frequencies in enumerate(_ORDER)}

_ONE = 4096
_COSINES = np.array([2048, 2009, 1892, 1703, 1448, 1138, 784, 400, 0])
"""Half the cosine of each sixteenth of a half turn, in 4096ths."""
_HALF_TURN = np.concatenate([_COSINES, -_COSINES[-2:0:-1]])
_BASIS = np.append(_HALF_TURN, -_HALF_TURN)[np.outer(range(8), range(1, 16, 2)) % 32]
_BASIS[0] = _COSINES[4]

DISTANCES = (V[:, None] - V) ** 2 + (U[:, None] - U) ** 2
"""The squared distance between each two frequencies."""


def samples(*weights: int) -> Array:
    """For each frequency, what it adds to a weighted sum of a block's eight rows or columns."""
    return _BASIS @ np.array(weights) / _ONE


def shrinking(frequencies: Array) -> Array:
    """What a coefficient adds to the block that covers its own, along the axis of `frequencies`.

    The indices are: the ratio less one, which of the blocks it is in, its frequency and a place.
    """
    table = np.zeros((MAX_SAMPLING, MAX_SAMPLING, 8, 64), np.float32)
    for ratio in range(1, MAX_SAMPLING + 1):
        for part in range(ratio):
            covering = _BASIS[:, (8 * part + np.arange(8)) // ratio]
            steps = (_BASIS @ covering.T + 2048 * ratio) // (_ONE * ratio)
            table[ratio - 1, part] = steps[:, frequencies] / _ONE
    return table.ravel()

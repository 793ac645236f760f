"""Where the pixel model stands, and the arrays in which it keeps what it has learned."""

from typing import NamedTuple

import numpy as np

from kraft.jit import Array

CURSOR = np.dtype(
    [
        ("coder", "u8", 3),
        # The colours of W, N, NE and NW.
        ("around", "i8", 4),
        # `position` counts in `colours`. `wanted` is the pixel's colour, for an encoder.
        *[(name, "i8") for name in ("x", "y", "width", "top", "position", "wanted")],
        ("decoding", "?"),
    ],
    align=True,
)


class Tables(NamedTuple):
    colours: Array
    """Every pixel so far, as 16 bits for each channel, after a margin of zeros."""
    ring: Array
    energy: Array
    cells: Array
    neurons: Array
    corrections: Array
    sample_slots: Array
    sample_weights: Array
    choice_slots: Array
    choice_weights: Array
    sightings: Array
    columns: Array
    code: Array
    """The range coder's buffer."""

"""A hint to the C library's allocator."""

import numpy as np


def reuse_freed_arrays() -> None:
    """Once glibc has freed this much at a time, it reuses the memory of smaller arrays.

    Until then it takes fresh pages for each, which doubles the time of the models for numbers.
    """
    np.empty(16 << 20, np.uint8)

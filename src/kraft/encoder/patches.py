"""Copies from a base file, which counts as lying just before the frame."""

import numpy as np

from kraft.container.copies import Copies
from kraft.encoder.patch_kernels import HASHED, find_patches, index_base
from kraft.models.piece import Bytes, Progress

_SMALLEST_STRIDE, _MOST_ENTRIES = 8, 1 << 24
_ENTRIES_AT_ONCE = 1 << 20
_MOST_PATCHES = 1 << 19


class PatchFinder:
    """An index of a base, in at most 128 MiB. A larger base is indexed more thinly."""

    def __init__(self, base: Bytes, progress: Progress) -> None:
        self._base = base
        self._stride = max(_SMALLEST_STRIDE, 1 << (len(base) // _MOST_ENTRIES).bit_length())
        entries = max((len(base) - HASHED) // self._stride + 1, 0)
        self._table = np.zeros(2 << entries.bit_length(), np.uint32)
        for first in range(0, entries, _ENTRIES_AT_ONCE):
            progress(0)
            last = min(first + _ENTRIES_AT_ONCE, entries)
            index_base(self._table, base, self._stride, first, last)

    def find(self, data: Bytes, position: int) -> Copies:
        """The copies for the read-only block at `position`. Serves many threads at once."""
        found = np.empty(3 * min(len(data) // 8, _MOST_PATCHES), np.int64)
        count = find_patches(found, data, self._base, self._table, self._stride, position)
        copies = found[:count].reshape(-1, 3)
        copies[:, 2] = position + len(self._base) - copies[:, 2]
        return copies

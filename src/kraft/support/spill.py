"""Keep bytes that are wanted again much later, in a temporary file once they are many."""

import tempfile
import weakref
from typing import IO, Protocol

import numpy as np
from numpy.typing import NDArray

LONGEST_IN_MEMORY = 256 << 20
"""Bytes that are wanted again within this distance always stay in memory."""
_MEMORY_BEFORE_DISK = 64 << 20


class Kept(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> memoryview: ...


class _OnDisk:
    def __init__(self, store: "SpillStore", start: int, size: int) -> None:
        self._store, self._places = store, range(start, start + size)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, part: slice, /) -> memoryview:
        places = self._places[part]
        return memoryview(self._store.read(places.start, len(places)))


def memory_of(kept: Kept) -> int:
    return 0 if isinstance(kept, _OnDisk) else len(kept)


class SpillStore:
    """Serves one thread. Its file has no name, so it vanishes even after a kill."""

    def __init__(self, *, spills: bool = True) -> None:
        self.spills = spills
        self._file: IO[bytes] | None = None

    def hold(self, data: NDArray[np.uint8], distance: int, held: int) -> Kept:
        """Keep `data` for `distance` bytes of a stream, when `held` bytes are kept already."""
        if not self.spills or distance <= LONGEST_IN_MEMORY or held < _MEMORY_BEFORE_DISK:
            return data.data
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        start = self._file.seek(0, 2)
        self._file.write(data.data)
        return _OnDisk(self, start, len(data))

    def read(self, start: int, count: int) -> bytes:
        assert self._file is not None
        self._file.seek(start)
        return self._file.read(count)

"""Open what `base=` and `--base` name: files, folders, archives, and chains of deltas."""

import copy
import io
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from kraft.api.file_reader import FileReader
from kraft.container.records import MAGIC
from kraft.container.resources import Resources
from kraft.errors import BaseError, KraftError, LimitError
from kraft.formats.bases import Base, BaseFile, Result
from kraft.models.piece import Bytes, OutsideModel
from kraft.support.workers import OrderedPool

BasePath = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None

# Seeking keeps a quarter of this in recent blocks, for each base of a chain.
_SEEKING_BUDGET = 128 << 20
_COPIED_AT_ONCE = 1 << 20


class _ChainError(BaseError):
    """It names the archive at fault, so the bases that wait for that one pass it on as it is."""


class _Link:
    """Reads the archives of one base, given the rest of the chain. One of them stays open."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self._seeking = copy.copy(resources)
        # Blocks that were decoded ahead in vain would multiply from link to link.
        self._seeking.threads = 1
        self._seeking.thread_budget = min(resources.thread_budget, _SEEKING_BUDGET)
        self.lock = threading.Lock()
        self._open: tuple[Path, IO[bytes], Callable[[], object]] | None = None

    def as_archive(self, path: Path) -> BaseFile | None:
        with path.open("rb") as file:
            return _Archive(path, self) if file.read(len(MAGIC)) == MAGIC else None

    def run(self, path: Path, job: Callable[[], Result]) -> Result:
        """On a thread of its own, so that the depth of a stack does not limit that of a chain."""

        def in_turn() -> Result:
            with self.lock:
                return job()

        pool: OrderedPool[Result] = OrderedPool(2)
        try:
            return [*pool.submit(in_turn, 0, 0), *pool.drain()].pop()
        except (_ChainError, LimitError):
            raise
        except KraftError as error:
            raise _ChainError(f"the base {str(path)!r} cannot be read, because {error}") from None

    def seekable(self, path: Path) -> IO[bytes]:
        if not self._open or self._open[0] != path:
            self.close()
            stored = path.open("rb")
            content = io.BufferedReader(FileReader(stored, None, self._seeking))
            self._open = path, content, weakref.finalize(self, stored.close)
        return self._open[1]

    def close(self) -> None:
        if self._open:
            self._open[2]()
        self._open = None


class _Archive(BaseFile):
    """Tensors are read by seeking. Matches may come from anywhere, so they need it unpacked."""

    def __init__(self, path: Path, link: _Link) -> None:
        super().__init__(path)
        self._link = link
        self._unpacked: tuple[IO[bytes], Callable[[], object]] | None = None

    def visit(self, job: Callable[[IO[bytes]], Result]) -> Result:
        def on_content() -> Result:
            return job(self._unpacked[0] if self._unpacked else self._link.seekable(self.path))

        return self._link.run(self.path, on_content)

    def load(self) -> Bytes:
        return self._link.run(self.path, self._unpack)

    def _unpack(self) -> Bytes:
        """Into a file without a name, which vanishes even after a kill."""
        self._link.close()
        with self.path.open("rb") as stored, FileReader(stored, None, self._link.resources) as data:
            start = data.read(1)  # The bases before this one come and go first.
            file = tempfile.TemporaryFile()  # noqa: SIM115
            close = weakref.finalize(self, file.close)
            file.write(start or b"")
            shutil.copyfileobj(data, file, _COPIED_AT_ONCE)
        file.flush()
        self._link.resources.base.release()
        self._unpacked = file, close
        return np.asarray(np.memmap(file, np.uint8, "r"))

    def release(self) -> None:
        with self._lock, self._link.lock:
            if self._unpacked:
                self._unpacked[1]()
            self._unpacked = None
            vars(self).pop("content", None)

    def was_rewritten(self) -> bool:
        return False  # Each block is checked as it is read.


def resources_with(
    threads: int | None = None,
    memory_limit: int | None = None,
    base: BasePath = None,
    model: OutsideModel | None = None,
    embed_model: bool = False,
) -> Resources:
    """The resources of a job. Of several bases, each later one is what the one before it needs."""
    paths = base if isinstance(base, list | tuple) else [] if base is None else [base]
    chain = None
    for path in reversed(paths):
        if not isinstance(path, str | os.PathLike):
            kind = type(path).__name__
            raise TypeError(f"base must be the path of a file or folder, or a list, not {kind}")
        chain = Base(path, chain, _Link(Resources(threads, memory_limit, chain, model)).as_archive)
    return Resources(threads, memory_limit, chain, model, embed_model)

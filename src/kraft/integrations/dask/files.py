"""The files that a job reads through fsspec, and that must not change meanwhile."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import fsspec
from dask.utils import parse_bytes

from kraft.errors import KraftError
from kraft.support.text import naming

UrlPath = str | os.PathLike[str]


@dataclass(frozen=True)
class File:
    """A file that must stay the `version` that it was when the work was planned."""

    system: Any
    path: str
    version: str

    @contextlib.contextmanager
    def open(self, **options: Any) -> Iterator[IO[bytes]]:
        self.check()
        with naming(repr(self.path)), self.system.open(self.path, "rb", **options) as file:
            yield file
        self.check()

    def check(self) -> None:
        if _version(self.system, self.path) != self.version:
            raise KraftError(f"{self.path!r} changed while it was read; try again when it is still")


def _version(system: Any, path: str) -> str:
    """`ukey` would do, but it takes in whatever differs between machines too."""
    system.invalidate_cache(path)
    info = system.info(path)
    return repr([info.get(key) for key in ("size", "mtime", "ETag", "etag", "generation")])


def find_files(urlpath: UrlPath | Sequence[UrlPath], options: dict[str, Any] | None) -> list[File]:
    system, _, paths = fsspec.get_fs_token_paths(urlpath, storage_options=options)
    if not paths:
        raise FileNotFoundError(f"no file matches {urlpath!r}")
    if folder := next(filter(system.isdir, paths), None):
        raise IsADirectoryError(f"{folder!r} is a folder; name its files, as in {folder + '/*'!r}")
    if special := next(
        (path for path in paths if not system.isfile(path) and system.exists(path)), None
    ):
        raise ValueError(f"{special!r} is not a regular file; save its data in one first")
    return [File(system, path, _version(system, path)) for path in paths]


def block_bytes(blocksize: int | str | None) -> int:
    if (size := 1 << 63 if blocksize is None else int(parse_bytes(blocksize))) < 1:
        raise ValueError(f"blocksize must be a positive size or None, not {blocksize!r}")
    return size

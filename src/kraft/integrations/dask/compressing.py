"""Spread files over the workers in parts, and join their frames into ordinary archives."""

import contextlib
import functools
import os
import posixpath
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import fsspec
from fsspec.implementations.local import LocalFileSystem

from kraft.container.resources import Resources
from kraft.container.transport import FileInput
from kraft.encoder.regions import moved
from kraft.encoder.writer import FrameWriter, allowance_at, check_level
from kraft.formats.recognise import SIGNATURE_BYTES, format_of, recognise
from kraft.formats.regions import Member, Parser, Region, events
from kraft.integrations.dask.files import File, UrlPath, block_bytes, find_files
from kraft.support.permissions import Permissions

_SUFFIX = ".kft"
_CHUNK = 1 << 22


def _plan(source: File, blocksize: int, level: int) -> list[tuple[int, int, list[Region] | None]]:
    """The start and the size of each part, and its regions unless it can find them itself."""
    if (size := source.system.size(source.path)) <= blocksize:
        return [(0, size, None)]
    with source.open() as file:
        if not format_of(file.read(SIGNATURE_BYTES)):
            return [(at, min(blocksize, size - at), None) for at in range(0, size, blocksize)]
        parser = recognise(Member(0, size, allowance=allowance_at(level)))
        found = events(parser, lambda peek: peek.read(file))
        regions = [each for each in found if isinstance(each, Region) and each.stop <= size]
    parts, start, first = list[tuple[int, int, list[Region] | None]](), 0, 0
    while start < size:
        stop, last = min(start + blocksize, size), first
        while last < len(regions) and regions[last].start < stop:
            stop, last = max(stop, regions[last].stop), last + 1
        parts.append((start, stop - start, moved(regions[first:last], [-start] * (last - first))))
        start, first = stop, last
    return parts


def _replay(regions: list[Region]) -> Parser[int]:
    for region in regions:  # noqa: UP028 (a list cannot take what a parser is sent)
        yield region
    return 0


@dataclass(frozen=True)
class _Output:
    """Each attempt writes a file of its own in `scratch`, so a task can be killed and run again."""

    system: Any
    path: str
    scratch: str

    def new_path(self) -> str:
        return f"{self.scratch}/{uuid.uuid4().hex}"

    def write_part(
        self, source: File, level: int, start: int, size: int, regions: list[Region] | None
    ) -> str:
        with source.open() as file, self.system.open(path := self.new_path(), "wb") as part:
            parser = None if regions is None else _replay(regions)
            writer = FrameWriter(part.write, level, Resources(1), parser=parser)
            data = FileInput(file)
            data.seek(start)
            for done in range(0, size, _CHUNK):
                writer.write(memoryview(data.read(min(_CHUNK, size - done))))
            writer.finish()
        return path

    def join(self, parts: list[str]) -> str:
        if len(parts) == 1:
            return parts[0]
        with self.system.open(path := self.new_path(), "wb") as whole:
            for each in parts:
                with self.system.open(each, "rb") as part:
                    shutil.copyfileobj(part, whole, _CHUNK)
        return path

    def publish(self, source: File, whole: str) -> None:
        source.check()
        self.system.makedirs(posixpath.dirname(self.path), exist_ok=True)
        if isinstance(self.system, LocalFileSystem) and isinstance(source.system, LocalFileSystem):
            depth = len(Path(self.path).parts) - len(Path(self.scratch).parts)
            for mirror, original in zip(
                Path(self.path).parents[:depth], Path(source.path).parents, strict=False
            ):
                Permissions.of(original).narrow(mirror)
            with Path(whole).open("rb") as file:
                Permissions.of(Path(source.path)).give_to(file.fileno())
        self.system.mv(whole, self.path)


def compress(
    source: UrlPath | Sequence[UrlPath],
    target: UrlPath,
    *,
    level: int = 6,
    blocksize: int | str | None = "128MiB",
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
    target_options: dict[str, Any] | None = None,
) -> list[str]:
    """Compress files on the current Dask scheduler, and return the paths of their archives.

    For one `source`, `target` names its archive. For a pattern or a list, it names a folder.
    Each task takes about `blocksize` bytes. The options are fsspec's, for the two sides.
    """
    level, sources = check_level(level), find_files(source, storage_options)
    system, top = fsspec.url_to_fs(os.fspath(target), **target_options or {})
    paths, folder = [top], posixpath.dirname(top)
    if not isinstance(source, str | os.PathLike) or fsspec.core.has_magic(os.fspath(source)):
        common = posixpath.commonpath([posixpath.dirname(each.path) for each in sources])
        names = (each.path.removeprefix(common).lstrip("/") for each in sources)
        paths, folder = [f"{top}/{name}{_SUFFIX}" for name in names], top
    inputs = {_identity(each.system, each.path) for each in sources}
    for path in filter(system.exists, paths):
        if not overwrite or system.isdir(path) or _identity(system, path) in inputs:
            remedy = "choose another target" if overwrite else "pass overwrite=True to replace it"
            raise FileExistsError(f"{path!r} already exists; {remedy}")
    system.makedirs(scratch := f"{folder}/.kraft-{uuid.uuid4().hex}.tmp")
    try:
        if isinstance(system, LocalFileSystem):
            Path(scratch).chmod(0o700)
        outputs, delayed = [_Output(system, path, scratch) for path in paths], dask.delayed
        archives = [
            delayed(output.join)(
                [
                    delayed(functools.partial(output.write_part, file, level, *part))()
                    for part in _plan(file, block_bytes(blocksize), level)
                ]
            )
            for file, output in zip(sources, outputs, strict=True)
        ]
        for file, output, whole in zip(sources, outputs, dask.compute(*archives), strict=True):
            output.publish(file, whole)
    finally:
        with contextlib.suppress(OSError):
            system.rm(scratch, recursive=True)
    return paths


def _identity(system: Any, path: str) -> object:
    return os.path.realpath(path) if isinstance(system, LocalFileSystem) else (type(system), path)

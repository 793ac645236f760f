"""Compress on a Dask cluster, and read one archive as many partitions.

Every worker must reach the files under the same names, through fsspec.
"""

import contextlib
import functools
import io
import itertools
import os
import posixpath
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import dask
import fsspec
from dask.utils import parse_bytes
from fsspec.implementations.local import LocalFileSystem

from kraft.api.bases import BasePath, resources_with
from kraft.api.models import ModelSource, resolve_model
from kraft.container.index import BlockMap
from kraft.container.resources import Resources
from kraft.container.seeking import Seeker
from kraft.container.transport import FileInput
from kraft.encoder.regions import moved
from kraft.encoder.writer import FrameWriter, allowance_at, check_level
from kraft.errors import KraftError
from kraft.formats.recognise import SIGNATURE_BYTES, format_of, recognise
from kraft.formats.regions import Member, Parser, Peek, Region, events
from kraft.support.permissions import Permissions
from kraft.support.text import naming

__all__ = ["compress", "read_csv", "read_text"]

UrlPath = str | os.PathLike[str]

_SUFFIX = ".kft"
_CHUNK = 1 << 22
_SAMPLE, _OPENING_ROWS = 1 << 18, 32
_BY_POSITION = "chunksize", "index_col", "iterator", "lineterminator", "nrows", "skipfooter"


@dataclass(frozen=True)
class _File:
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


def _files(urlpath: UrlPath | Sequence[UrlPath], options: dict[str, Any] | None) -> list[_File]:
    system, _, paths = fsspec.get_fs_token_paths(urlpath, storage_options=options)
    if not paths:
        raise FileNotFoundError(f"no file matches {urlpath!r}")
    if folder := next(filter(system.isdir, paths), None):
        raise IsADirectoryError(f"{folder!r} is a folder; name its files, as in {folder + '/*'!r}")
    if special := next(
        (path for path in paths if not system.isfile(path) and system.exists(path)), None
    ):
        raise ValueError(f"{special!r} is not a regular file; save its data in one first")
    return [_File(system, path, _version(system, path)) for path in paths]


def _size(blocksize: int | str | None) -> int:
    if (size := 1 << 63 if blocksize is None else int(parse_bytes(blocksize))) < 1:
        raise ValueError(f"blocksize must be a positive size or None, not {blocksize!r}")
    return size


def _plan(source: _File, blocksize: int, level: int) -> list[tuple[int, int, list[Region] | None]]:
    """The start and the size of each part, and its regions unless it can find them itself."""
    if (size := source.system.size(source.path)) <= blocksize:
        return [(0, size, None)]
    with source.open() as file:
        if not format_of(file.read(SIGNATURE_BYTES)):
            return [(at, min(blocksize, size - at), None) for at in range(0, size, blocksize)]

        def read(peek: Peek) -> bytes:
            file.seek(peek.start)
            return file.read(peek.stop - peek.start)

        found = events(recognise(Member(0, size, allowance=allowance_at(level))), read)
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
        self, source: _File, level: int, start: int, size: int, regions: list[Region] | None
    ) -> str:
        with source.open() as file, self.system.open(path := self.new_path(), "wb") as part:
            parser = None if regions is None else _replay(regions)
            writer, data = (
                FrameWriter(part.write, level, Resources(1), parser=parser),
                FileInput(file),
            )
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

    def publish(self, source: _File, whole: str) -> None:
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
    level, sources = check_level(level), _files(source, storage_options)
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
                    for part in _plan(file, _size(blocksize), level)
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


@dataclass(frozen=True)
class _Archive:
    file: _File
    blocks: BlockMap
    base: BasePath
    model: ModelSource

    def lines(self, start: int, stop: int) -> bytes:
        """Those that start after byte `start` and no later than at `stop`, and the very first."""
        resources = resources_with(1, None, self.base, resolve_model(self.model))
        result, is_inside = io.BytesIO(), not start
        with self.file.open(cache_type="none") as file:
            seeker = Seeker(self.blocks.reading(FileInput(file)), resources)
            position = start
            for at, part in seeker.parts_from(start):
                data = part[position - at :].tobytes()
                end = data.find(b"\n", max(stop - position, 0)) + 1
                begin = 0 if is_inside else data.find(b"\n") + 1 or None
                if is_inside := begin is not None:
                    result.write(memoryview(data)[begin : end or None])
                position += len(data)
                if end or (position >= stop and not is_inside):
                    break
        return result.getvalue()

    def ranges(self, blocksize: int) -> list[tuple[int, int]]:
        """Whole blocks."""
        cuts = [0]
        for entry in self.blocks.entries:
            if entry.size and entry.start - cuts[-1] >= blocksize:
                cuts.append(entry.start)
        return list(itertools.pairwise([*cuts, self.blocks.size]))


def _archives(
    urlpath: UrlPath | Sequence[UrlPath],
    options: dict[str, Any] | None,
    base: BasePath,
    model: ModelSource,
) -> Iterator[_Archive]:
    for each in _files(urlpath, options):
        with each.open(cache_type="none") as file:
            if (blocks := BlockMap(FileInput(file))).fault:
                raise blocks.fault
        yield _Archive(each, blocks.reading(FileInput(io.BytesIO())), base, model)


def _later_encoding(encoding: str) -> str:
    """For partitions after the first, where a byte order mark would be a character."""
    if "a\n".encode(encoding).removeprefix(b"\xef\xbb\xbf") != b"a\n":
        raise ValueError(f"text in {encoding} cannot be cut at line ends; pass blocksize=None")
    return "utf-8" if "".encode(encoding) else encoding


def _partitions(
    archives: Iterator[_Archive], blocksize: int | str | None, encoding: str, parse: Any
) -> list[Any]:
    """A task for each range. `parse` takes its lines, their encoding, and if they are the first."""
    tasks = []
    for archive in archives:
        # The tasks share one copy of the map, which Dask is not to take apart.
        shared = dask.delayed(
            archive.lines, name=f"kraft-archive-{uuid.uuid4().hex}", traverse=False
        )
        for start, stop in archive.ranges(_size(blocksize)):
            own = _later_encoding(encoding) if start else encoding
            tasks.append(dask.delayed(_read)(shared, start, stop, own, parse))
    return tasks


def _read(lines: Any, start: int, stop: int, encoding: str, parse: Any) -> Any:
    return parse(lines(start, stop), encoding, not start)


def _text_lines(errors: str, data: bytes, encoding: str, is_first: bool) -> list[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors).readlines()


def read_text(
    urlpath: UrlPath | Sequence[UrlPath],
    *,
    blocksize: int | str | None = "128MiB",
    encoding: str = "utf-8",
    errors: str = "strict",
    model: ModelSource = None,
    base: BasePath = None,
    storage_options: dict[str, Any] | None = None,
) -> Any:
    """A Dask bag of the lines in one archive or many, with about `blocksize` bytes a partition."""
    import dask.bag

    archives = _archives(urlpath, storage_options, base, model)
    parse = functools.partial(_text_lines, errors)
    return dask.bag.from_delayed(_partitions(archives, blocksize, encoding, parse))


def _table(
    options: dict[str, Any],
    opening: tuple[bytes, int],
    meta: Any,
    data: bytes,
    encoding: str,
    is_first: bool,
) -> Any:
    """pandas takes the number of fields and the form of dates from the first rows that it sees.

    So later partitions are read behind the table's `opening` lines, whose rows are then dropped.
    """
    import pandas

    lines, rows = (b"", 0) if is_first else opening
    try:
        if not (is_first or lines):
            raise ValueError("the first lines do not end with a whole row")
        table = pandas.read_csv(io.BytesIO(lines + data), encoding=encoding, **options).iloc[rows:]
        if isinstance(table.index, pandas.RangeIndex) and table.index.start == rows:
            table = table.reset_index(drop=True)
        if list(table.columns) != list(meta.columns):
            raise ValueError(f"the columns are {list(table.columns)}, not {list(meta.columns)}")
        return table if len(table) else meta
    except ValueError as error:
        error.add_note(
            "Types come from the first lines; give others with dtype=. "
            "If quoted fields hold line ends, pass blocksize=None."
        )
        raise


def _opening(sample: bytes, encoding: str, options: dict[str, Any]) -> tuple[bytes, int]:
    """The header and some whole rows, and the number of those."""
    import pandas

    found, end = (b"", 0), 0
    for count, line in enumerate(io.BytesIO(sample), 1):
        end += len(line)
        # A cut may fall inside the header or a quoted field, so several are tried.
        if count.bit_count() <= 2 or end == len(sample):
            lines = sample[:end].removesuffix(b"\n") + b"\n"
            with contextlib.suppress(ValueError):
                found = lines, len(pandas.read_csv(io.BytesIO(lines), encoding=encoding, **options))
            if found[1] >= _OPENING_ROWS:
                break
    return found


def read_csv(
    urlpath: UrlPath | Sequence[UrlPath],
    *,
    blocksize: int | str | None = "128MiB",
    encoding: str = "utf-8",
    model: ModelSource = None,
    base: BasePath = None,
    storage_options: dict[str, Any] | None = None,
    **options: Any,
) -> Any:
    """A Dask data frame of the rows in one archive or many. `options` go to `pandas.read_csv`."""
    import dask.dataframe
    import pandas

    counts = (options.get(each) or 0 for each in ("header", "skiprows"))
    if any(each in options for each in _BY_POSITION) or not all(
        isinstance(each, int | str) for each in counts
    ):
        listed = ", ".join(_BY_POSITION)
        raise ValueError(f"partitions rule out {listed}, and lists as header or skiprows")
    archives = list(_archives(urlpath, storage_options, base, model))
    first = archives[0]
    can_cut = "\n".encode(encoding)[-1] == 10
    sample = first.lines(0, _SAMPLE if can_cut else first.blocks.size)

    def head(**changes: Any) -> Any:
        return pandas.read_csv(io.BytesIO(sample), encoding=encoding, **options | changes)

    rows = max(sample.count(b"\n") // 2, 1) if len(sample) < first.blocks.size else None
    meta = head(nrows=rows).iloc[:0]
    names = list(head(nrows=0, usecols=None, parse_dates=None).columns)
    types = options.get("dtype") or {}
    if isinstance(types, dict):
        # Every partition gets the types of the sample, unless the caller says how to read them.
        own = {*types, *(options.get("converters") or ())}
        free = (name for name in meta.columns if not own & {name, names.index(name)})
        types = {name: meta.dtypes[name] for name in free if meta.dtypes[name].kind != "M"} | types
    meta = dask.dataframe.utils.clear_known_categories(meta)
    options |= {"dtype": types}
    opening = _opening(sample if can_cut else b"", encoding, options)
    parse = functools.partial(_table, options, opening, meta)
    return dask.dataframe.from_delayed(
        _partitions(iter(archives), blocksize, encoding, parse), meta
    )

"""Cut archives into partitions at line ends, and read those as text."""

import functools
import io
import itertools
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask

from kraft.api.bases import BasePath, resources_with
from kraft.api.models import ModelSource, resolve_model
from kraft.container.index import BlockMap
from kraft.container.seeking import Seeker
from kraft.container.transport import FileInput
from kraft.integrations.dask.files import File, UrlPath, block_bytes, find_files


@dataclass(frozen=True)
class Archive:
    file: File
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


def find_archives(
    urlpath: UrlPath | Sequence[UrlPath],
    options: dict[str, Any] | None,
    base: BasePath,
    model: ModelSource,
) -> Iterator[Archive]:
    for each in find_files(urlpath, options):
        with each.open(cache_type="none") as file:
            if (blocks := BlockMap(FileInput(file))).fault:
                raise blocks.fault
        yield Archive(each, blocks.reading(FileInput(io.BytesIO())), base, model)


def can_cut(encoding: str) -> bool:
    """Whether a byte 10 is always a line end, as it is not in UTF-16."""
    return "a\n".encode(encoding).removeprefix(b"\xef\xbb\xbf") == b"a\n"


def _later_encoding(encoding: str) -> str:
    """For partitions after the first, where a byte order mark would be a character."""
    if not can_cut(encoding):
        raise ValueError(f"text in {encoding} cannot be cut at line ends; pass blocksize=None")
    return "utf-8" if "".encode(encoding) else encoding


def partition_tasks(
    archives: Iterable[Archive], blocksize: int | str | None, encoding: str, parse: Any
) -> list[Any]:
    """A task for each range. `parse` takes its lines, their encoding, and if they are the first."""
    tasks = []
    for archive in archives:
        # The tasks share one copy of the map, which Dask is not to take apart.
        shared = dask.delayed(
            archive.lines, name=f"kraft-archive-{uuid.uuid4().hex}", traverse=False
        )
        for start, stop in archive.ranges(block_bytes(blocksize)):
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

    archives = find_archives(urlpath, storage_options, base, model)
    parse = functools.partial(_text_lines, errors)
    return dask.bag.from_delayed(partition_tasks(archives, blocksize, encoding, parse))

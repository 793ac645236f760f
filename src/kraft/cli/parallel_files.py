"""Work on the next few files while one is written, since a file of one block takes one thread.

Only the coding runs ahead, and into memory. Every check, message, output and removal still happens
in turn. Work that fails, or whose file has changed since, is dropped and done again then.
"""

import contextlib
import functools
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kraft.cli.display import Display
from kraft.cli.options import Options
from kraft.cli.sources import RefusedError, SkipError, Source
from kraft.cli.targets import Targets
from kraft.cli.transfer import Transfer
from kraft.container.index import BlockMap
from kraft.container.records import Buffer
from kraft.container.resources import Resources
from kraft.container.transport import FileInput
from kraft.errors import KraftError
from kraft.support.versions import Version, version_of
from kraft.support.workers import OrderedPool

# A smaller file spends its time in Python, and a larger one has threads of its own.
_SMALLEST, _LARGEST = 1 << 12, 1 << 24
_MEMORY_EACH = 800 << 20
_FAULTS = KraftError, OSError, MemoryError, RefusedError, SkipError


@dataclass(frozen=True)
class Done:
    version: Version
    transfer: Transfer
    parts: list[Buffer]
    seconds: float


def _plain_size(source: Source, options: Options, targets: Targets) -> int:
    """The size of the file's data, or 0 if it is small, or likely to be skipped or refused."""
    with contextlib.suppress(*_FAULTS):
        if source.path and stat.S_ISREG((status := source.path.stat()).st_mode):
            if status.st_size < _SMALLEST or not targets.has_room(source):
                return 0
            if options.resume and targets.existing(source):
                return 0
            if not options.takes_archives:
                return status.st_size
            with source.path.open("rb") as file:
                return BlockMap(FileInput(file)).size
    return 0


def _work(path: Path, options: Options, threads: int, memory: int) -> Done | None:
    started, parts = time.monotonic(), list[Buffer]()
    silent, resources = Display(-2), Resources(threads, memory)
    transfer = Transfer(str(path), options, silent, resources, to_check=options.remove)

    def keep(part: Buffer) -> None:
        if transfer.written_size + len(part) > 2 * _LARGEST:
            raise SkipError("it is larger than it seemed")
        parts.append(part)

    with contextlib.suppress(*_FAULTS), path.open("rb", 0) as file:
        version = version_of(os.fstat(file.fileno()))
        transfer.run(file, keep)
        return Done(version, transfer, parts, time.monotonic() - started)
    return None


def work_ahead(
    sources: list[Source], options: Options, targets: Targets, resources: Resources
) -> Iterator[Done | None]:
    """For each source in order, its finished work, if there is any."""
    workers = min(resources.threads, len(sources), resources.thread_budget // _MEMORY_EACH)
    special = options.model or options.base or options.memory or options.salvage or options.is_lossy
    if workers < 2 or special:
        yield from [None] * len(sources)
        return
    pool: OrderedPool[Done | None] = OrderedPool(workers)
    share = resources.threads // workers, resources.thread_budget // workers
    for source in sources:
        size = _plain_size(source, options, targets)
        if source.path and 0 < size <= _LARGEST:
            yield from pool.submit(functools.partial(_work, source.path, options, *share), 0, 0)
            continue
        yield from pool.submit(lambda: None, 0, 0, here=True)
        if size > _LARGEST:
            yield from pool.drain()
    yield from pool.drain()

"""Read the tar in an archive, and once damage is met, read on through what salvage recovers."""

import bisect
import contextlib
import io
from collections.abc import Callable, Generator, Iterator
from typing import IO, cast

from kraft.api.file_reader import FileReader
from kraft.api.members import scan
from kraft.container.records import MAX_POSITION
from kraft.container.resources import Resources
from kraft.container.salvage import Loss, salvage
from kraft.container.transport import FileInput
from kraft.errors import CorruptError, NotKraftError
from kraft.formats.recognise import is_tar_header
from kraft.formats.tar import RECORD, TarMember
from kraft.models.piece import Bytes, no_progress


class _LostError(CorruptError):
    """`stop` is where the data is known again, if it is."""

    def __init__(self, stop: int | None) -> None:
        super().__init__("it is lost to damage in the archive")
        self.stop = stop


def _end_of(loss: Loss) -> int:
    return loss.start + loss.size if loss.size else MAX_POSITION


class _Salvaged:
    """Salvage runs forward, so going back past the last two parts starts it again."""

    def __init__(self, source: FileInput, resources: Resources) -> None:
        self._source, self._resources = source, resources
        self._start_again()

    def _start_again(self) -> None:
        self.events: Generator[Bytes | Loss, None, None] = salvage(
            self._source, self._resources, no_progress
        )
        self._parts: list[tuple[int, Bytes]] = []
        self._losses: list[Loss] = []
        self._end = 0

    def read(self, start: int, size: int) -> bytes:
        if self._parts and start < self._parts[0][0]:
            self.events.close()
            self._start_again()
        found = [data[max(start - at, 0) : max(start + size - at, 0)] for at, data in self._parts]
        while self._end < start + size and (event := next(self.events, None)) is not None:
            if isinstance(event, Loss):
                # After a loss of unknown size, no later byte has a known place.
                if not self._losses or self._losses[-1].size:
                    self._losses.append(event)
                continue
            found.append(event[max(start - self._end, 0) : start + size - self._end].copy())
            self._parts = [*self._parts[-1:], (self._end, event)]
            self._end += len(event)
        self._check(start, start + size)
        return b"".join(each.data for each in found)

    def _check(self, start: int, stop: int) -> None:
        first = bisect.bisect(self._losses, start, key=_end_of)
        if first < len(self._losses) and (loss := self._losses[first]).start < stop:
            raise _LostError(loss.size and loss.start + loss.size)


class RecoveringReader(contextlib.AbstractContextManager["RecoveringReader"]):
    """As much of a file as `tarfile` needs. Bytes that damage took raise `CorruptError`."""

    def __init__(self, archive: IO[bytes], resources: Resources) -> None:
        self._source, self._resources = FileInput(archive), resources
        self._reader = io.BufferedReader(FileReader(archive, None, resources))
        self._salvaged: _Salvaged | None = None
        self._position = 0

    def __exit__(self, *_: object) -> None:
        self._reader.close()
        if self._salvaged:
            self._salvaged.events.close()

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> int:
        self._position = position
        return position

    def read(self, size: int) -> bytes:
        if not self._salvaged:
            try:
                self._reader.seek(self._position)
                data = self._reader.read(size)
            except (CorruptError, NotKraftError):
                self._reader.close()
                self._salvaged = _Salvaged(self._source, self._resources)
        if self._salvaged:
            data = self._salvaged.read(self._position, size)
        self._position += len(data)
        return data

    def scan(self, report: Callable[[str], object]) -> Iterator[TarMember]:
        """Without an index, the members whose headers are lost have no names to be reported by."""
        start: int | None = 0
        while start is not None:
            try:
                yield from scan(cast(IO[bytes], self), start)
                return
            except _LostError as loss:
                first, start = self._position, self._next_header(loss.stop)
                stop = "its end" if start is None else f"byte {start}"
                report(f"any members from byte {first} of the tar to {stop} are lost to damage")

    def _next_header(self, position: int | None) -> int | None:
        while position is not None:
            self.seek(position := position + -position % RECORD)
            try:
                record = self.read(RECORD)
            except _LostError as loss:
                position = loss.stop
                continue
            if is_tar_header(record):
                break
            position = position + RECORD if record else None
        return position

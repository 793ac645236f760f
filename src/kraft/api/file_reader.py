"""The decoded bytes of a file as a raw, seekable stream."""

import contextlib
import io
import operator
from collections.abc import Generator
from typing import IO, TYPE_CHECKING

from kraft.container.frames import read_records
from kraft.container.index import BlockMap
from kraft.container.reader import decode_records
from kraft.container.resources import Resources
from kraft.container.seeking import Seeker
from kraft.container.transport import FileInput
from kraft.models.piece import Bytes
from kraft.support.text import naming, quoted

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Parts = Generator[tuple[int, Bytes], None, None]
"""Parts of the data, and where each starts."""


def _placed(blocks: Generator[Bytes, None, None]) -> Parts:
    with contextlib.closing(blocks):
        start = 0
        for block in blocks:
            yield start, block
            start += len(block)


class FileReader(io.RawIOBase):
    """Reads on from the start until a seek jumps; only then does it look for the index."""

    def __init__(self, file: IO[bytes], name: str | None, resources: Resources) -> None:
        self._source, self._resources = FileInput(file), resources
        self._name = quoted(name)
        records = read_records(self._source.read)
        blocks = decode_records(records, resources, live=not self._source.seekable)
        self._blocks: Parts | None = _placed(blocks)
        self._seeker: Seeker | None = None
        self._error: BaseException | None = None
        self._block, self._block_start = memoryview(b""), 0
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._source.seekable

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """As in `lzma`, a position outside the data stands for its start or its end."""
        if whence not in (io.SEEK_SET, io.SEEK_CUR, io.SEEK_END):
            raise ValueError(f"whence must be 0, 1 or 2, not {whence}")
        target = operator.index(offset) + (self._position if whence == io.SEEK_CUR else 0)
        if whence == io.SEEK_END or target > self._block_start + len(self._block):
            blocks = self._open_seeker().map
            if blocks.fault and (whence == io.SEEK_END or target > blocks.size):
                with naming(self._name):
                    raise blocks.fault
            target = min(target + (blocks.size if whence == io.SEEK_END else 0), blocks.size)
        self._position, self._error = max(target, 0), None
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        with memoryview(buffer) as view, view.cast("B") as target:
            part = self._take(len(target))
            target[: len(part)] = part
        return len(part)

    def readall(self) -> bytes:
        result = io.BytesIO()
        while part := self._take(None):
            with naming(self._name):
                self._resources.require(result.tell() + len(part), "the result", "read it in parts")
            result.write(part)
        return result.getvalue()

    def close(self) -> None:
        self._stop()
        self._seeker, self._block = None, memoryview(b"")
        super().close()

    def _stop(self) -> None:
        if self._blocks:
            self._blocks.close()
        self._blocks = None

    def _open_seeker(self) -> Seeker:
        if not self._seeker:
            offset = self._source.offset
            self._seeker = Seeker(BlockMap(self._source), self._resources)
            self._source.seek(offset)
        return self._seeker

    def _take(self, most: int | None) -> memoryview:
        while not 0 <= self._position - self._block_start < len(self._block):
            if self._error:
                raise self._error
            try:
                with naming(self._name):
                    if not self._next_block():
                        return memoryview(b"")
            except BaseException as error:
                # A generator that has raised seems to have ended, which must not read as the end.
                self._stop()
                self._error = error if isinstance(error, Exception) or not self.seekable() else None
                raise
        part = self._block[self._position - self._block_start :][:most]
        self._position += len(part)
        return part

    def _next_block(self) -> bool:
        end = self._block_start + len(self._block)
        if not self._blocks or not self._is_next(end):
            self._stop()
            self._blocks, end = self._open_seeker().parts_from(self._position), self._position
        self._block, self._block_start = memoryview(b""), end
        if part := next(self._blocks, None):
            self._block_start, self._block = part[0], part[1].data
        return part is not None

    def _is_next(self, end: int) -> bool:
        """Whether the position lies at `end`, or in a block that starts there."""
        if self._position == end:
            return True
        blocks = self._open_seeker().map
        inside = self._position < blocks.size
        return inside and blocks.entries[blocks.locate(self._position)].start == end

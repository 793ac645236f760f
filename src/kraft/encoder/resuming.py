"""Go on with the frame that an interrupted run left, for as long as it fits the data."""

import contextlib
from collections.abc import Iterator
from typing import IO

from kraft.container.attributes import says_lossy
from kraft.container.blocks import StoredBlock
from kraft.container.frames import read_records
from kraft.container.records import CHECK_BYTES, Buffer, Kind, Record, checksum
from kraft.container.resources import Resources
from kraft.container.transport import FileInput, write_all
from kraft.errors import KraftError
from kraft.models.piece import Bytes
from kraft.models.registry import needs_base


def holds_data(archive: IO[bytes], data: IO[bytes]) -> bool:
    """Whether an archive is whole, and its checks are those of `data`. Nothing is decoded."""
    plain = FileInput(data)
    with contextlib.suppress(KraftError):
        for record in read_records(FileInput(archive).read):
            head = record.head
            if head.kind == Kind.INDEX:
                continue
            check = checksum(plain.read(head.size), seed=head.position)
            if check != record.body[:CHECK_BYTES] or says_lossy(record.body):
                return False
        return not plain.read(1)
    return False


class EarlierRun:
    """A partial file. Its blocks are taken in order, and what is written replaces the rest.

    Attributes:
        reused: how many bytes of data the blocks that were taken hold.
        kept: how many bytes of the file they take.
        is_stale: whether a whole block did not fit the data.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.reused, self.is_stale = 0, False
        self._file, self.kept = file, 0
        self._records: Iterator[Record] | None = read_records(FileInput(file).read)

    def take(self, data: Bytes, keep: int, resources: Resources) -> tuple[Record, bool] | None:
        """The next record and whether it uses the base, if it can stand for `data`."""
        with contextlib.suppress(KraftError):
            if self._records and (record := next(self._records, None)):
                block = StoredBlock(record, resources)
                if record.head.kind == Kind.BLOCK and block.keep >= keep and block.holds(data):
                    self.kept += record.head.record_length
                    self.reused += len(data)
                    deltas = (needs_base(piece.codec) for piece in block.pieces)
                    return record, bool(len(block.base_bytes)) or any(deltas)
                self.is_stale = True
        self._drop_the_rest()
        return None

    def write(self, part: Buffer) -> None:
        self._drop_the_rest()
        write_all(self._file, part)

    def _drop_the_rest(self) -> None:
        if self._records:
            self._records = None
            self._file.truncate(self._file.seek(self.kept))

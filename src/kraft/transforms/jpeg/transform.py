"""A JPEG file is its coefficients, as strips, and a note with all that they do not give."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.jit import readonly
from kraft.models.jpeg.strips import Component, Header, Strip, read_strips
from kraft.models.piece import Bytes, Progress
from kraft.support.wire import Fields, varints
from kraft.transforms.jpeg import reading, writing
from kraft.transforms.jpeg.markers import FEWEST_CODED_BYTES, Frame, Scan, Structure, read_structure
from kraft.transforms.jpeg.scans import prepare
from kraft.transforms.transform import Transform

# A strip is a task for a thread, and each learns anew. This is about a megabyte of a file.
_STRIP_BYTES = 6 << 20
_MAX_STRIPS, _FEW_BYTES = 256, 64
_MISFIT = "the coefficients of a JPEG file do not fit its markers"


class _Record(NamedTuple):
    """What the writer needs for a scan beside its markers."""

    length: int
    """How many of its first bytes the coefficients give."""
    padding: int
    """The bit that fills up its bytes."""
    exceptions: NDArray[np.int64]
    """The MCUs before which an end-of-band run ends against the rule, or goes on against it."""

    def to_bytes(self) -> bytes:
        steps = np.diff(self.exceptions, prepend=0).astype("<u4") if len(self.exceptions) else b""
        return varints(self.length, self.padding, len(self.exceptions)) + bytes(steps)

    @classmethod
    def read(cls, note: Fields, most: int) -> Self:
        length, padding = note.number("length of a scan", 0, most), note.number("padding", 0, 1)
        steps = note.take(4 * note.number("number of exceptions", 0, note.remaining))
        return cls(length, padding, np.frombuffer(steps, "<u4").cumsum(dtype=np.int64))


class _Image:
    """The strips of a content, as the blocks of whole components."""

    def __init__(self, content: Bytes) -> None:
        strips = read_strips(content, _MAX_STRIPS)
        first = strips[0].header
        self.columns, self.components = first.columns, first.components
        self.rows, parts = sum(each.header.rows for each in strips), []
        for header, lengths, values in strips:
            if (header.columns, header.components) != (self.columns, self.components):
                raise CorruptError(_MISFIT)
            own = np.split(lengths, list(itertools.accumulate(header.block_counts[:-1])))
            ends = list(itertools.accumulate(int(each.sum()) for each in own))
            parts.append(zip(own, np.split(values, ends[:-1]), strict=True))
        planes = itertools.chain.from_iterable(zip(*parts, strict=True))
        lengths, values = map(np.concatenate, zip(*planes, strict=True))
        self._blocks = lengths.cumsum(dtype=np.int32) - lengths, lengths, values
        self._pending = np.empty(writing.MOST_PENDING, np.uint8)

    def fits(self, frame: Frame) -> bool:
        samplings = tuple(each[:2] for each in self.components)
        return (self.columns, self.rows, samplings) == (frame.columns, frame.rows, frame.samplings)

    def write(self, frame: Frame, scan: Scan, record: _Record) -> Bytes:
        """At most `record.length` bytes."""
        prepared, out = prepare(frame, scan), np.empty(record.length, np.uint8)
        prepared["padding"] = -record.padding
        length = writing.write_scan(prepared, self._blocks, record.exceptions, self._pending, out)
        return out[:length]


def _toggle_quantisers(rest: Bytes, found: Structure, components: tuple[Component, ...]) -> None:
    """Blank the tables that the strips hold too, or bring them back."""
    assert found.frame
    for slot, component in dict(zip(found.frame.quantiser_slots, components, strict=True)).items():
        if start := found.quantisers_at.get(slot):
            rest[start : start + 64] ^= np.frombuffer(component.quantisers, np.uint8)


def _join(content: Bytes, note: Fields, most: int, progress: Progress) -> Bytes:
    image, rest = _Image(content), np.array(note.sized("the markers of a JPEG file"))
    found = read_structure(rest.data)
    if not found.frame or not image.fits(found.frame):
        raise CorruptError(_MISFIT)
    _toggle_quantisers(rest, found, image.components)
    parts, position = list[Bytes](), 0
    for scan in found.scans:
        if not note.remaining:
            break
        record = _Record.read(note, most)
        parts += rest[position : scan.start], image.write(found.frame, scan, record)
        position, most = scan.start, most - record.length
        if len(parts[-1]) < record.length:
            raise CorruptError(_MISFIT)
        progress(0)
    if note.remaining:
        raise CorruptError(_MISFIT)
    return np.concatenate([*parts, rest[position:]])


def _strips(
    frame: Frame, components: tuple[Component, ...], blocks: NDArray[np.int16]
) -> Iterator[Strip]:
    """Strips of nearly equal size."""
    lengths = np.empty(len(blocks), np.uint8)
    reading.drop_zeros(blocks, lengths)
    edges = [0, *itertools.accumulate(frame.block_counts)]
    planes = [
        np.arange(start, stop + 1, (stop - start) // frame.rows)
        for start, stop in itertools.pairwise(edges)
    ]
    by_row = sum(lengths[x[0] : x[-1]].reshape(frame.rows, -1).sum(1, np.int64) for x in planes)
    sizes = np.cumsum(2 * by_row + len(blocks) // frame.rows)
    count = min(max(sizes[-1] // _STRIP_BYTES, 1), _MAX_STRIPS)
    cuts = np.searchsorted(sizes, np.arange(1, count) * sizes[-1] // count)
    for top, bottom in itertools.pairwise(sorted({0, *cuts.tolist(), frame.rows})):
        own = [slice(each[top], each[bottom]) for each in planes]
        values = [np.empty(lengths[each].sum(), np.int16) for each in own]
        for rows, place in zip(own, values, strict=True):
            reading.gather_values(blocks[rows], lengths[rows], place)
        header = Header(frame.columns, bottom - top, components, sum(map(len, values)))
        yield Strip(header, np.concatenate([lengths[x] for x in own]), np.concatenate(values))


class _Opener:
    """Reads a file, and finds how much of each scan can be written again."""

    def __init__(self, file: Bytes, progress: Progress) -> None:
        self._file, self._progress = readonly(file), progress
        self._found = read_structure(file.data)
        assert self._found.frame
        self._frame = frame = self._found.frame
        places = [self._found.quantisers_at.get(slot) for slot in frame.quantiser_slots]
        tables = [file[each : each + 64].tobytes() if each else bytes(64) for each in places]
        pairs = zip(frame.samplings, tables, strict=True)
        self._components = tuple(Component(*sampling, table) for sampling, table in pairs)
        self._scans, self._records = self._found.scans, list[_Record]()
        self._read()

    def _read(self) -> None:
        """Read the scans up to the first that fails, and trust that all their bytes come back."""
        frame, self._records = self._frame, []
        blocks = np.zeros((sum(frame.block_counts), 64), np.int16)
        exceptions = np.empty(len(blocks), np.int64)
        for scan in self._scans:
            prepared = prepare(frame, scan)
            reading.read_scan(prepared, self._file[scan.start : scan.stop], blocks, exceptions)
            state = prepared[0]
            own = exceptions[: state["exception_count"]].copy()
            padding = int(state["padding"] != reading.SAW_ZEROS)
            self._records.append(_Record(scan.stop - scan.start, padding, own))
            self._progress(0)
            if state["failed"]:
                break
        parts = [x for each in _strips(frame, self._components, blocks) for x in each.parts()]
        del blocks
        self.content = np.concatenate(parts)

    def trim(self) -> None:
        """Give each scan only the bytes that do come back."""
        image = _Image(self.content)
        for index, (scan, record) in enumerate(zip(self._scans, self._records, strict=False)):
            written = image.write(self._frame, scan, record)
            same = np.append(written == self._file[scan.start :][: len(written)], False)
            self._records[index] = record._replace(length=int(same.argmin()))
            self._progress(0)

    def forget_after_damage(self) -> None:
        """After `trim`, drop the coefficients from where many bytes stay plain, to pay once."""
        for index, (scan, record) in enumerate(zip(self._scans, self._records, strict=False)):
            if (stop := scan.start + record.length) + _FEW_BYTES < scan.stop:
                self._scans = [*self._scans[:index], scan._replace(stop=stop)]
                self._read()
                self.trim()
                return

    def note(self) -> bytes | None:
        """The note, if it gives the file back."""
        rest, parts, position = self._file.copy(), [], 0
        _toggle_quantisers(rest, self._found, self._components)
        for scan, record in zip(self._scans, self._records, strict=False):
            parts.append(rest[position : scan.start])
            position = scan.start + record.length
        kept = np.concatenate([*parts, rest[position:]]).tobytes()
        note = varints(len(kept)) + kept + b"".join(each.to_bytes() for each in self._records)
        try:
            joined = _join(self.content, Fields(note), len(rest), self._progress)
        except CorruptError:
            return None
        return note if np.array_equal(joined, self._file) else None

    @property
    def explained(self) -> int:
        return sum(each.length for each in self._records)


def _split(file: Bytes, hint: None, progress: Progress) -> tuple[Bytes, bytes] | None:
    opener = _Opener(file, progress)
    if not (note := opener.note()):
        opener.trim()
        opener.forget_after_damage()
        note = opener.note() if opener.explained >= FEWEST_CODED_BYTES else None
    return (opener.content, note) if note else None


TRANSFORM = Transform("JPEG", "file", _split, _join, holds_files=False)

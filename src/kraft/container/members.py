"""The index of a tar's members, which empty blocks at the end of its frame carry."""

import itertools
import os
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kraft.container.attributes import Attribute, find_attribute
from kraft.container.index import BlockMap
from kraft.container.records import CHECK_BYTES, checksum, explained
from kraft.container.resources import Resources
from kraft.errors import CorruptError
from kraft.formats.tar import LARGEST_NUMBER, RECORD, TYPES, TarMember, bytes_of, text_of
from kraft.models.piece import no_progress
from kraft.models.registry import MAX_PIECES
from kraft.models.table import Context, StoredPieces
from kraft.support.wire import Fields, unzigzag, zigzag

MAX_MEMBERS = 1 << 16
MAX_TABLE_BYTES = 1 << 25
_COLUMNS, _WIDTH = 5, 8
_NUMBER_BYTES = _COLUMNS * _WIDTH
_MOST_SHARED = 255
_TYPE_NUMBERS = {name: number for number, name in enumerate(TYPES)}
# A name is held as bytes, in one long string of up to four bytes a character, and on its own.
_MEMORY_PER_BYTE = 12

Numbers = NDArray[np.int64]


def _strides(sizes: Numbers) -> Numbers:
    """From the member before each to where that one starts, if no header is extended."""
    return np.append(0, RECORD + sizes[:-1] + -sizes[:-1] % RECORD)


def _split_extension(name: bytes) -> tuple[bytes, bytes]:
    stem, dot, extension = name.rpartition(b".")
    return (name, b"") if b"/" in extension or not dot else (stem, dot + extension)


def pack_table(members: list[TarMember]) -> list[bytes]:
    """The table, cut where its statistics change."""
    rows = [(x.offset, x.size, x.mtime, x.mode, _TYPE_NUMBERS[x.type]) for x in members]
    offsets, sizes, times, modes, types = np.array(rows, np.int64).reshape(-1, _COLUMNS).T
    gaps = np.diff(offsets, prepend=0) - _strides(sizes)
    columns = [zigzag(gaps), sizes, zigzag(np.diff(times, prepend=0)), modes, types]
    planes = np.array(columns, "<i8").view(np.uint8).reshape(_COLUMNS, -1, _WIDTH)
    numbers, count = planes.transpose(0, 2, 1).tobytes(), len(members)
    stems, extensions = zip(*(_split_extension(bytes_of(x.name)) for x in members), strict=True)
    pairs = itertools.pairwise([b"", *(stem[:_MOST_SHARED] for stem in stems)])
    shared = bytes(len(os.path.commonprefix(pair)) for pair in pairs)  # noqa: RUF071
    added = [stem[length:] for stem, length in zip(stems, shared, strict=True)]
    others = [*(bytes_of(each.link) for each in members), *extensions]
    after_low_bytes = (_WIDTH + 1) * count  # Those of the sizes, which are nearly noise.
    texts = (b"\0".join([*each, b""]) for each in (added, others))
    return [numbers[:after_low_bytes], numbers[after_low_bytes:], shared, *texts]


def _texts(stored: bytes, count: int) -> list[str]:
    """The names, and then the targets of the links."""
    *texts, rest = stored[count:].split(b"\0", 3 * count)
    if rest or len(texts) not in (2 * count, 3 * count):
        raise CorruptError("an index of members has the wrong number of names")
    stem, extensions = b"", texts[2 * count :] or [b""] * count
    for number, shared in enumerate(stored[:count]):
        stem = stem[:shared] + texts[number]
        texts[number] = stem + extensions[number]
    return text_of(b"\0".join(texts[: 2 * count])).split("\0")


def _unpack_table(table: bytes, count: int, start: int, size: int) -> Iterator[TarMember]:
    """For a frame of `size` bytes that lies at `start` of the data."""
    planes = np.frombuffer(table, np.uint8, count * _NUMBER_BYTES).reshape(_COLUMNS, _WIDTH, count)
    stored = planes.transpose(0, 2, 1).copy().view("<u8")[..., 0]
    gaps, changes = (unzigzag(stored[each]).view(np.int64) for each in (0, 2))
    sizes, modes, types = stored[1].view(np.int64), stored[3], stored[4]
    offsets, times = np.cumsum(gaps + _strides(sizes)), np.cumsum(changes)
    names = _texts(table[count * _NUMBER_BYTES :], count)
    faults = (offsets < 0) | (offsets >= size) | (stored[1] > LARGEST_NUMBER) | (modes > 0o7777)
    if faults.any() or (types >= len(TYPES)).any():
        raise CorruptError("an index of members is malformed")
    kinds = map(TYPES.__getitem__, types.tolist())
    numbers = sizes.tolist(), modes.tolist(), times.tolist()
    rows = zip(names, kinds, *numbers, names[count:], (offsets + start).tolist(), strict=False)
    return map(TarMember._make, rows)


class _Part:
    """The value of one block's attribute. Its table is not decoded yet."""

    def __init__(self, value: memoryview, frame_start: int, frame_size: int) -> None:
        fields, self._frame = Fields(value), (frame_start, frame_size)
        self._check = bytes(fields.take(CHECK_BYTES))
        most = min(MAX_MEMBERS, frame_size // RECORD)
        self.count = fields.number("number of members", 1, most)
        least = self.count * (_NUMBER_BYTES + 3)
        size = fields.number("size of a table of members", least, MAX_TABLE_BYTES)
        self._table = StoredPieces(fields, fields.number("piece count", 1, MAX_PIECES), size)

    def members(self, resources: Resources) -> Iterator[TarMember]:
        with explained():
            expanded = self._table.size + _MOST_SHARED * self.count
            memory = self._table.memory() + _MEMORY_PER_BYTE * expanded
            resources.require(memory, "listing", "raise the memory limit if you trust the data")
            table = self._table.decode(Context(no_progress, resources.base, None, 1)).tobytes()
            if checksum(table) != self._check:
                raise CorruptError("an index of members decodes wrongly")
            return _unpack_table(table, self.count, *self._frame)


def _parts(blocks: BlockMap, numbers: list[int]) -> list[_Part]:
    """Those in the empty blocks that end a frame, given the numbers of all its blocks."""
    last = blocks.entries[numbers[-1]]
    empty = list(itertools.takewhile(lambda n: not blocks.entries[n].size, reversed(numbers)))
    values = (find_attribute(blocks.read(n).body, Attribute.MEMBERS) for n in reversed(empty))
    frame = last.start - last.position, last.position
    return [_Part(value, *frame) for value in values if value is not None]


def indexed_members(blocks: BlockMap, resources: Resources) -> Iterator[TarMember] | None:
    """The members, or None unless each frame has a sound index. The file is read only now."""
    if blocks.fault:
        return None
    parts, entries = list[_Part](), blocks.entries
    frames = itertools.groupby(
        range(len(entries)), lambda n: entries[n].start - entries[n].position
    )
    for start, numbers in frames:
        try:
            parts += (own := _parts(blocks, list(numbers)))
        except CorruptError:
            return None
        if not own and start < blocks.size:
            return None
    members = itertools.chain.from_iterable(part.members(resources) for part in parts)
    return members if parts else None

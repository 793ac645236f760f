"""Find the records in a damaged file, and sort them into their frames."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kraft.container.index import after_zeros
from kraft.container.records import MAGIC, Head, Kind, read_body, read_head
from kraft.container.transport import FileInput
from kraft.errors import KraftError

_MARKERS_START = MAGIC[:3]
_FIRST_SEARCH, _LONGEST_SEARCH = 1 << 8, 1 << 20


@dataclass(frozen=True)
class Found:
    """A sound head. The tag is empty if the damaged body of a first block hides it."""

    offset: int
    head: Head
    tag: bytes
    intact: bool

    @property
    def end(self) -> int:
        return self.offset + self.head.record_length


@dataclass
class FoundFrame:
    """The blocks of a frame by their position. `size` is unknown if its end was lost."""

    tag: bytes = b""
    blocks: dict[int, Found] = field(default_factory=dict)
    size: int | None = None

    def takes(self, found: Found) -> bool:
        if not found.head.tag:  # A first block joins only a frame that lacks one.
            return 0 not in self.blocks and found.tag == self.tag != b""
        return found.tag == self.tag or (not self.tag and bool(self.blocks) and self.size is None)

    def add(self, found: Found) -> None:
        head = found.head
        self.tag = self.tag or found.tag
        if head.kind != Kind.BLOCK:
            self.size = head.position + head.size
        if head.size and (found.intact or head.position not in self.blocks):
            self.blocks[head.position] = found


def _head_at(source: FileInput, offset: int) -> Head | None:
    source.seek(offset)
    try:
        return read_head(source.read, at_start=True)
    except KraftError:
        return None


def _next_marker(source: FileInput, offset: int, size: int) -> int:
    step = _FIRST_SEARCH
    while offset < size:
        source.seek(offset)
        if (at := source.read(step + len(_MARKERS_START)).find(_MARKERS_START)) >= 0:
            return offset + at
        offset, step = offset + step, min(2 * step, _LONGEST_SEARCH)
    return size


def _scan(source: FileInput) -> Iterator[Found | None]:
    """Each record with a sound head, and None for each stretch of other bytes."""
    size, offset, lost = source.size(), 0, False
    # Heads that each claim the rest of the file must not make the search quadratic.
    rereadable = 8 * size
    while offset < size:
        if head := _head_at(source, offset):
            end = offset + head.record_length
            try:
                found = Found(offset, head, read_body(source.read, head).tag, intact=True)
            except KraftError:
                found = Found(offset, head, head.tag, intact=False)
                rereadable -= min(end, size) - offset
            yield found
            lost = False
            end = end if head.kind == Kind.BLOCK else after_zeros(source, end)
            # After a damaged body the length still holds, unless bytes were dropped or inserted.
            if found.intact or end == size or rereadable < 0 or _head_at(source, end):
                offset = end
                continue
        if not lost:
            yield None
        lost = True
        offset = _next_marker(source, offset + 1, size)


def find_frames(source: FileInput) -> list[FoundFrame]:
    """The frames in order. An empty one stands for bytes between frames that mean nothing."""
    frames: list[FoundFrame] = []
    unfinished: dict[bytes, int] = {}
    after_damage, last = False, None
    for found in _scan(source):
        if found is None:
            after_damage = True
            continue
        if found.head.tag and found.tag in unfinished and after_damage:
            # What was found in between lay inside a damaged block, which held archives itself.
            del frames[unfinished[found.tag] + 1 :]
            while next(reversed(unfinished.values())) >= len(frames):
                unfinished.popitem()
        if not frames or not frames[-1].takes(found):
            if after_damage and not found.head.tag and (not frames or frames[-1].size is not None):
                frames.append(FoundFrame())
            frames.append(FoundFrame())
        frames[-1].add(found)
        unfinished.pop(frames[-1].tag, None)  # So that it stays in the order of the frames.
        if frames[-1].size is None:
            unfinished[frames[-1].tag] = len(frames) - 1
        after_damage, last = False, found
    if last and last.head.kind == Kind.ONLY_BLOCK and last.end > source.size():
        frames[-1].size = None  # At a cut end, zeros would keep nothing at its offset.
    if after_damage and frames and frames[-1].size is not None:
        frames.append(FoundFrame())
    return frames

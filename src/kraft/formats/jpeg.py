"""Find where a JPEG file ends, its thumbnails, and whether their coefficients may be unpacked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from kraft.formats.packed import Packed
from kraft.formats.regions import LONGEST, MAX_UNPACKED, Job, Member, Parser, Recogniser, Region
from kraft.models.jpeg.strips import LONGEST_HEADER, Header, read_strips
from kraft.models.piece import Bytes, Codec, Piece
from kraft.support.wire import Fields
from kraft.transforms.jpeg.markers import FEWEST_CODED_BYTES, SIGNATURE, Structure, read_structure

_FIRST_PEEK = 1 << 16
_MODEL_MEMORY = 24 << 20


@dataclass(frozen=True)
class Coefficients(Region):
    """A strip, in the content of a JPEG file."""

    header: Header
    reports_progress: ClassVar[bool] = True

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        from kraft.models.jpeg import family, presets

        spans = [(each.start, each.stop) for each in regions]
        strips = [read_strips(data[start:stop], 1)[0] for start, stop in spans]
        recipe = presets.recipe_for(strips, best=job.pixel_effort > 1)
        yield Piece(Codec.DCT, spans, family.encode(strips, recipe, job.progress))

    def memory(self) -> int:
        return _MODEL_MEMORY + 4 * (self.stop - self.start) + (self.header.widest << 12)


def _strips(member: Member) -> Parser[int]:
    position = member.start
    while position < member.stop:
        header = Header.read(Fields((yield from member.peek(position, LONGEST_HEADER))))
        yield Coefficients(position, position + header.strip_size, header)
        position += header.strip_size
    return position


def _packed(member: Member, found: Structure, origin: int, start: int) -> Iterator[Packed]:
    """The region from `start` on, for the image that was `found` at `origin` of the stream."""
    coded = sum(each.stop - each.start for each in found.scans)
    blocks = sum(found.frame.block_counts) if found.frame else 0
    # An estimate, which also covers the 128 bytes that a block takes while its file is read.
    size = min(32 * blocks + 4 * coded, 129 * blocks)
    allowed = size <= min(member.allowance.left(member.start), MAX_UNPACKED)
    if allowed and coded >= FEWEST_CODED_BYTES and blocks <= 8 * coded:
        member.allowance.spend(size)
        yield Packed(origin + start, origin + found.stop, Codec.JPEG, None, size, member, _strips)


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    """The member may go on past the image, and need have no end."""
    if member.allowance.left(member.start) <= 0:
        return member.start
    count = _FIRST_PEEK
    while True:
        file = yield from member.peek(member.start, count)
        found = read_structure(file)
        if not found.cut or len(file) < count or count == LONGEST:
            break
        count = min(4 * count, LONGEST)
    # Bulky metadata stays outside, where its repeats cannot make the image seem a repeat.
    start = max((stop for _, stop in found.metadata if stop > found.stop // 8), default=0)
    start *= bool(found.scans)
    for first, stop in found.metadata:
        if (at := file.find(SIGNATURE, first, stop)) >= 0:
            for thumbnail in _packed(member, read_structure(file[at:stop]), member.start + at, 0):
                yield thumbnail
                start = max(start, stop)
    yield from _packed(member, found, member.start, start)
    return member.start + max(found.stop, start)

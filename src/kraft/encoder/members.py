"""Gather the members of a tar as it is parsed, and make the blocks that carry their index."""

import itertools

import numpy as np

from kraft.container.attributes import Attribute
from kraft.container.members import MAX_MEMBERS, MAX_TABLE_BYTES, pack_table
from kraft.container.records import checksum
from kraft.encoder.blocks import EncodedBlock
from kraft.formats.tar import Contents, TarMember
from kraft.models.piece import Codec, Piece, no_progress
from kraft.models.table import pack_pieces
from kraft.support.wire import varints

# Characters take up to four bytes, and the numbers and the last member's names need room too.
_MOST_CHARACTERS = MAX_TABLE_BYTES // 8
_FEWEST_IN_SECTIONS = 64
"""For fewer members, the header of each piece costs more than its own statistics save."""


class _Parts:
    """Compresses the members a part at a time, so that millions take a few bytes each."""

    def __init__(self, effort: int) -> None:
        self.values: list[bytes] = []
        self._zstd_level = 9 if effort == 1 else 19
        self._members: list[TarMember] = []
        self._characters = 0

    def add(self, member: TarMember) -> None:
        self._members.append(member)
        self._characters += len(member.name) + len(member.link)
        if len(self._members) == MAX_MEMBERS or self._characters > _MOST_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        if not self._members:
            return
        # A model that needs a kernel would take longer to load than a listing may take in all.
        from kraft.models import zstd

        sections = pack_table(self._members)
        if len(self._members) < _FEWEST_IN_SECTIONS:
            sections = [b"".join(sections)]
        edges = [0, *itertools.accumulate(map(len, sections))]
        pieces = []
        for span, section in zip(itertools.pairwise(edges), sections, strict=True):
            payload = zstd.encode(np.frombuffer(section, np.uint8), self._zstd_level, no_progress)
            pieces.append(Piece(Codec.ZSTD, [span], payload))
        numbers = varints(len(self._members), edges[-1], len(pieces))
        self.values.append(b"".join([checksum(*sections), numbers, *pack_pieces(pieces)]))
        self._members, self._characters = [], 0


class MemberIndex:
    """Serves one frame. Its parser reports to `contents`."""

    def __init__(self, effort: int) -> None:
        self._parts = _Parts(effort)
        self.contents = Contents(self._parts.add)

    def covers(self, size: int) -> bool:
        """Whether the frame, which has `size` bytes, gets an index. Only a whole tar does."""
        if self.contents.end is None or self.contents.end > size:
            return False
        self._parts.flush()
        return bool(self._parts.values)

    def blocks(self, size: int) -> list[EncodedBlock]:
        values, check = self._parts.values if self.covers(size) else [], checksum(seed=size)
        return [EncodedBlock(0, check, {Attribute.MEMBERS: value}, []) for value in values]

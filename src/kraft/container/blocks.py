"""The body of a block: its content check, its attributes, and the pieces that hold its literals."""

import numpy as np

from kraft.container.attributes import Attribute, read_attributes, read_prefix
from kraft.container.matches import MAX_MATCHES, MAX_ROW_BYTES, NO_MATCHES, Fill, unpack_table
from kraft.container.records import CHECK_BYTES, MAX_POSITION, Record, checksum, damaged, explained
from kraft.container.resources import Resources
from kraft.errors import CorruptError
from kraft.formats.bases import Identity
from kraft.models.lz77 import Copies, Matches, copy, matched_size
from kraft.models.piece import Bytes, Progress, silenced
from kraft.models.registry import MAX_PIECES
from kraft.models.table import Context, StoredPiece, StoredPieces, Unnest, too_deep
from kraft.support.wire import Fields

# A reader holds each byte of a table in several 64-bit arrays while it unpacks it.
_MEMORY_PER_MATCH = 256
_BASE_DIGEST_BYTES = 8


class StoredBlock:
    """A block whose fields are parsed and within bounds. No model has run yet.

    Attributes:
        base_bytes: what its matches may take as lying before the frame.
        place: where its bytes are wanted in the end, if that is known.
    """

    def __init__(self, record: Record, resources: Resources, unnest: Unnest = too_deep) -> None:
        """`unnest` decodes the frames inside its pieces."""
        self.head = record.head
        self.keep = 0
        self.base_bytes = memoryview(b"")
        self.place: Bytes | None = None
        self._resources, self._unnest, base = resources, unnest, resources.base
        self._table: StoredPieces | None = None
        with explained():
            fields = Fields(record.body)
            self._content_check = bytes(record.body[:CHECK_BYTES])
            count, entries = read_prefix(fields)
            attributes = read_attributes(entries)
            if keep := attributes.get(Attribute.KEEP):
                self.keep = keep.number("distance to keep a block for", 0, MAX_POSITION)
            if named := attributes.get(Attribute.BASE):
                size = named.number("size of a base", 1, MAX_POSITION)
                identity = Identity(size, bytes(named.take(_BASE_DIGEST_BYTES)))
                self.base_bytes = base.require(identity).data
            matches = attributes.get(Attribute.MATCHES)
            literal_size = self._read_matches(matches) if matches else self.head.size
            self._literals = StoredPieces(fields, count, literal_size)
            outside = resources.model.memory(literal_size) + literal_size if resources.model else 0
            self.memory = self.head.body_length + max(self._literals.memory(), outside)
            if self._table:
                match_memory = self._match_count * _MEMORY_PER_MATCH + self.head.size
                self.memory = max(self.memory, self._table.memory()) + match_memory

    def _read_matches(self, fields: Fields) -> int:
        self._literal_check = bytes(fields.take(CHECK_BYTES))
        literal_size = fields.number("number of literals", 0, self.head.size)
        most = min(MAX_MATCHES, self.head.size - literal_size)
        count = self._match_count = fields.number("number of matches", 1, most)
        size = fields.number("size of a table of matches", 3 * count, MAX_ROW_BYTES * count)
        self._table = StoredPieces(fields, fields.number("piece count", 1, MAX_PIECES), size)
        return literal_size

    @property
    def pieces(self) -> list[StoredPiece]:
        """The pieces of its literals."""
        return self._literals.pieces

    @property
    def table_pieces(self) -> list[StoredPiece]:
        """The pieces of its table of matches."""
        return self._table.pieces if self._table else []

    def context(self, progress: Progress, out: Bytes | None = None) -> Context:
        given = self._resources
        return Context(progress, given.base, given.model, given.threads, self._unnest, out)

    def matches(self, progress: Progress) -> Matches:
        if not self._table:
            return NO_MATCHES
        with explained():
            table = self._table.decode(self.context(silenced(progress)))
            matches = unpack_table(
                table, self._match_count, self.head.size, self.head.position + len(self.base_bytes)
            )
            if matched_size(matches) + self._literals.size != self.head.size:
                raise CorruptError("the matches and literals of a block do not add up to it")
        return matches

    def literals(self, progress: Progress) -> Bytes:
        """The literals, verified. They are the whole block if it has no matches."""
        with explained():
            literals = self._literals.decode(
                self.context(progress, None if self._table else self.place)
            )
        if not self._table:
            self.verify(literals)
        elif checksum(literals.data) != self._literal_check:
            raise self._wrong_content()
        progress(self.head.size - len(literals))
        return literals

    def with_base(self, fill: Fill) -> Fill:
        """`fill`, and the base for the origins below zero."""

        def fill_both(data: Bytes, copies: Copies) -> None:
            from_base = copies[below := copies[:, 2] < 0]
            if (from_base[:, 2] + from_base[:, 1] > from_base[:, 0]).any():
                raise damaged("a match runs past the end of its base")
            from_base[:, 2] += len(self.base_bytes)
            copy(data, np.frombuffer(self.base_bytes, np.uint8), from_base)
            fill(data, copies[~below])

        return fill_both

    def blank_literals(self) -> Bytes:
        """Zeros in place of the literals, for a reader that needs only bytes that were copied."""
        return np.zeros(self._literals.size, np.uint8)

    def holds(self, data: Bytes) -> bool:
        return checksum(data.data, seed=self.head.position) == self._content_check

    def verify(self, data: Bytes) -> None:
        if not self.holds(data):
            raise self._wrong_content()

    def _wrong_content(self) -> CorruptError:
        return damaged(f"the block at byte {self.head.position} of its frame decodes wrongly")

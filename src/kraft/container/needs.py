"""What an archive needs to be restored, read from the starts of its blocks and payloads."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from kraft.container.attributes import Attribute, read_prefix
from kraft.container.index import BlockMap, head_at
from kraft.container.records import CHECK_BYTES, MAGIC, Head, Kind
from kraft.container.transport import FileInput
from kraft.errors import KraftError
from kraft.models import registry
from kraft.support.wire import LARGEST_VARINT, MAX_VARINT_BYTES, Fields

_DEEPEST = 8
_WINDOW = 4 * registry.NEEDS_BYTES


class _SkimmedFields(Fields):
    """The fields of a stretch of a file. Of a long one, only the start is read."""

    def __init__(self, source: FileInput, offset: int, end: int) -> None:
        self._source, self._end, self._taken = source, end, (offset, offset)
        self._move_to(offset)

    def _move_to(self, offset: int) -> None:
        self._source.seek(offset)
        super().__init__(self._source.read(max(min(self._end - offset, _WINDOW), 0)))
        self._window_start = offset

    @property
    def offset(self) -> int:
        return self._window_start + self.position

    @property
    def remaining(self) -> int:
        return self._end - self.offset

    def number(self, name: str, low: int, high: int) -> int:
        if self.position > _WINDOW - MAX_VARINT_BYTES:
            self._move_to(self.offset)
        return super().number(name, low, high)

    def take(self, count: int) -> memoryview:
        if self.position + min(count, registry.NEEDS_BYTES) > _WINDOW:
            self._move_to(self.offset)
        self._taken = self.offset, self.offset + count
        start = super().take(min(count, registry.NEEDS_BYTES))
        self.position += count - len(start)
        return start

    def inside(self) -> "_SkimmedFields":
        """The fields of the whole of what was last taken."""
        return _SkimmedFields(self._source, *self._taken)

    def numbers(self, count: int) -> list[int]:
        return [self.number("number", 0, LARGEST_VARINT) for _ in range(count)]

    def records(self) -> Iterator[tuple[Head, "_SkimmedFields"]]:
        """Each record from here on, and its body."""
        while self.remaining > 0:
            head = head_at(self._source, start := self.offset)
            body = self._source.offset
            yield head, _SkimmedFields(self._source, body, min(body + head.body_length, self._end))
            self._move_to(start + head.record_length)


@dataclass
class Needs:
    """`models` are the ids of those that the archive names and does not hold."""

    base: bool = False
    models: set[str] = field(default_factory=set)
    lossy: bool = False
    holds_model: bool = False


def needs_of(source: FileInput, blocks: BlockMap) -> Needs:
    """Nothing is decoded or verified, and a block counts only up to any damage."""
    needs = Needs()
    for entry in blocks.entries:
        with contextlib.suppress(KraftError):
            record = _SkimmedFields(source, entry.offset, entry.offset + entry.length)
            _note_blocks(needs, record, 0)
    return needs


def _note_blocks(needs: Needs, stored: _SkimmedFields, depth: int) -> None:
    for head, body in stored.records():
        if head.kind == Kind.INDEX:
            continue
        count, entries = read_prefix(body)
        attributes = {kind: body.inside() for kind, _ in entries}
        needs.base |= Attribute.BASE in attributes
        needs.lossy |= Attribute.LOSSY in attributes
        needs.holds_model |= Attribute.MODEL in attributes
        # The pieces of a block with that attribute name the model that its frame holds.
        found = Needs() if Attribute.MODEL in attributes else needs
        if matches := attributes.get(Attribute.MATCHES):
            matches.take(CHECK_BYTES)
            _note_pieces(found, matches, matches.numbers(4)[-1], depth)
        _note_pieces(found, body, count, depth)
        needs.base |= found.base


def _note_pieces(needs: Needs, fields: _SkimmedFields, count: int, depth: int) -> None:
    for _ in range(count):
        (codec,) = fields.numbers(1)
        if count > 1:
            fields.numbers(2 * fields.number("number of spans", 1, registry.MAX_SPANS))
        start = fields.sized("a payload") if count > 1 else fields.rest()
        needs.base |= registry.needs_base(codec)
        if model := registry.model_needed(codec, start):
            needs.models.add(model)
        if codec in registry.TRANSFORMS and depth < _DEEPEST and MAGIC in bytes(start):
            frame = fields.inside()
            frame.take(bytes(start).index(MAGIC))
            _note_blocks(needs, frame, depth + 1)

"""Walk the records and pieces of a real archive, beside the data that it holds."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kraft.container.blocks import StoredBlock
from kraft.container.frames import read_records
from kraft.container.reader import decode_into
from kraft.container.records import Record
from kraft.container.resources import Resources
from kraft.container.transport import MemoryInput
from kraft.encoder.levels import LEVELS
from kraft.encoder.recipes import recipe_names
from kraft.errors import KraftError
from kraft.explanation.findings import Piece, View
from kraft.explanation.members import find_members, names_in
from kraft.explanation.pictures import Gallery
from kraft.explanation.profiles import Profile
from kraft.formats.regions import Named
from kraft.models.costs import Bits, Costs, counted, spread
from kraft.models.lz77 import Matches
from kraft.models.piece import Progress, scaled, silenced
from kraft.models.registry import TRANSFORMS
from kraft.models.spans import Span, joined, scatter, size_of
from kraft.models.table import Context, StoredPiece
from kraft.transforms.transform import Payload, transform_of

_NOTES = ("notes on the packing",)


def _in_block(spans: list[Span], matches: Matches) -> list[Span]:
    """Where spans of a block's literals lie in the block. A match cuts a span in two."""
    if not len(matches):
        return spans
    shifts = np.append(0, np.cumsum(matches[:, 1] - matches[:, 0]))
    cuts, found = matches[:, 0] - shifts[:-1], list[Span]()
    for start, stop in spans:
        first, last = np.searchsorted(cuts, start, "right"), np.searchsorted(cuts, stop)
        edges, own = np.concatenate([[start], cuts[first:last], [stop]]), shifts[first : last + 1]
        found += zip((edges[:-1] + own).tolist(), (edges[1:] + own).tolist(), strict=True)
    return [(start, stop) for start, stop in found if start < stop]


def _fitted(bits: Bits | None, size: int, data_bytes: int) -> Bits:
    """Costs that add up to `data_bytes`. A code's last byte and its flags are shared by all."""
    total = 0.0 if bits is None else float(bits.sum(dtype=np.float64))
    if bits is None or total <= 0:
        return np.broadcast_to(np.float32(8 * data_bytes / size), size)
    return bits * np.float32(8 * data_bytes / total)


class _Measured(NamedTuple):
    piece: Piece
    spans: list[Span]
    bits: Bits | None
    exact: bool
    """Whether each cost is that of its own byte, rather than a share."""


def _piece_at(profile: Profile, spans: list[Span], costs: Costs, payload: int) -> Piece:
    return Piece(
        costs.model,
        costs.detail,
        start=spans[0][0],
        stop=spans[-1][1],
        size=size_of(spans),
        description=costs.description,
        data=payload - costs.description,
        members=tuple(names_in(profile.members, spans)),
        parts=costs.parts,
    )


def _name_at(profile: Profile, span: Span) -> str:
    return next(iter(names_in(profile.members, [span])), profile.name)


def _told_apart(names: list[str]) -> list[str]:
    """The streams of one file, such as a PDF, are numbered."""
    counts, numbers = Counter(names), Counter[str]()
    for index, name in enumerate(names):
        if name and counts[name] > 1:
            numbers[name] += 1
            names[index] = f"{name.rpartition('/')[2]} #{numbers[name]}"
    return names


class Walker:
    """Measures a frame, and the frames inside it.

    Attributes:
        views: one for each piece of packed files that it has met, and for a lone image.
        gallery: the largest images that it has met.
    """

    def __init__(self, level: int, resources: Resources) -> None:
        self._level, self._resources = LEVELS[level], resources
        self._names = recipe_names(self._level.mixing)
        self.views: list[View] = []
        self.gallery = Gallery()

    def walk(
        self, records: Iterable[Record], profile: Profile, progress: Progress
    ) -> tuple[list[Piece], int]:
        """The pieces of a frame, and the bytes around their payloads. `profile` gets its costs."""
        pieces, overhead = [], 0
        for record in records:
            own = self._block(record, profile, progress) if record.head.size else []
            overhead += record.head.record_length - sum(each.cost for each in own)
            pieces += own
        return pieces, overhead

    def _block(self, record: Record, profile: Profile, progress: Progress) -> list[Piece]:
        block, position = StoredBlock(record, self._resources), record.head.position
        if not block.holds(profile.data[position : position + record.head.size]):
            raise KraftError("the data changed while it was read; explain a copy of it")
        matches, found = block.matches(progress), []
        for stored in block.pieces:
            spans = [(position + a, position + b) for a, b in _in_block(stored.spans, matches)]
            measure = self._unpacked if stored.codec in TRANSFORMS else self._coded
            found.append(measure(stored, profile, spans, progress))
        if len(matches):
            found.append(self._matches(block, matches, profile, progress))
            progress(found[-1].piece.size)
        bits = np.empty(record.head.size, np.float32)
        owners = np.empty(record.head.size, np.min_scalar_type(len(found)))
        for index, (piece, spans, own, _) in enumerate(found):
            spans = [(start - position, stop - position) for start, stop in spans]
            scatter(bits, spans, _fitted(own, piece.size, piece.data))
            scatter(owners, spans, np.broadcast_to(np.uint32(index), piece.size))
        profile.add(position, bits, owners, [(each.piece.model, each.exact) for each in found])
        return sorted((each.piece for each in found), key=lambda piece: piece.start)

    def _matches(
        self, block: StoredBlock, matches: Matches, profile: Profile, progress: Progress
    ) -> _Measured:
        """Their data is the table that lists them, of which each match has an equal share."""
        position, table = block.head.position, block.table_pieces
        starts, stops, distances = matches.T
        detail = counted(len(matches), "repeat")
        if from_base := int((distances - starts > position).sum()):
            detail += f", {from_base:,} from the base"
        context = self._context(silenced(progress))
        description = sum(each.costs(each.decode(context), context).description for each in table)
        costs = Costs("LZ77 matches", detail, description)
        spans = [(start, stop) for start, stop in (matches[:, :2] + position).tolist()]
        piece = _piece_at(profile, spans, costs, sum(len(each.payload) for each in table))
        return _Measured(piece, spans, spread(np.ones(len(spans), "f4"), stops - starts), True)

    def _coded(
        self, stored: StoredPiece, profile: Profile, spans: list[Span], progress: Progress
    ) -> _Measured:
        costs = stored.costs(joined(profile.data, spans), self._context(progress))
        for raster, span in zip(costs.rasters or (), spans, strict=False):
            self.gallery.add(_name_at(profile, span), raster, span[1] - span[0])
        piece = _piece_at(profile, spans, costs, len(stored.payload))
        return _Measured(piece, spans, costs.bits, costs.bits is not None and not costs.rasters)

    def _context(self, progress: Progress) -> Context:
        given, level = self._resources, self._level.effort
        return Context(
            progress, given.base, given.model, given.threads, level=level, names=self._names
        )

    def _unpacked(
        self, stored: StoredPiece, profile: Profile, spans: list[Span], progress: Progress
    ) -> _Measured:
        """Each span is one file or stream. It gets the costs of its content, and of the notes."""
        transform = transform_of(stored.codec)
        size, total, frame = payload = Payload.read(stored.payload, stored.size)
        records, data = list(read_records(MemoryInput(frame).read)), np.empty(total, np.uint8)
        decode_into(data, records, self._resources, silenced(progress))
        contents, members = [span for span, _ in payload.regions(data)], []
        names = _told_apart([_name_at(profile, span) for span in spans])
        for (start, stop), name in zip(contents, names, strict=True):
            inside = find_members(data[start:stop], start) if transform.holds_files else []
            own = Named(start, stop, name if len(spans) > 1 else "")
            members += inside or [own] * (start < stop)
        name = names[0] if len(spans) == 1 else profile.name
        inner = Profile(name, data, members, size)
        pieces, overhead = self.walk(records, inner, scaled(progress, total, stored.size))
        pieces = [
            dataclasses.replace(each, members=_NOTES) if each.start >= size else each
            for each in pieces
        ]
        if transform.holds_files or stored.size == len(profile.data):
            self.views.append(inner.view())
        shares = np.array([inner.bits_in(*each) for each in contents], np.float32)
        bits = spread(shares, np.diff(spans).ravel())
        bits += inner.bits_in(size, total) / len(bits)
        model, detail = f"{transform.name}, unpacked", counted(len(spans), transform.noun)
        costs = Costs(model, detail, sum(each.description for each in pieces))
        overhead += len(stored.payload) - sum(each.head.record_length for each in records)
        overhead += sum(each.overhead for each in pieces)
        piece = _piece_at(profile, spans, costs, len(stored.payload) - overhead)
        piece = dataclasses.replace(piece, overhead=overhead, pieces=tuple(pieces))
        return _Measured(piece, spans, bits, exact=False)

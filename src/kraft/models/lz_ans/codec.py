"""The payload of near-noise: a table of short LZ77 matches, then the literals between them."""

from kraft.errors import CorruptError
from kraft.models.costs import Costs, Tally, counted
from kraft.models.lz_ans import literals, matches
from kraft.models.piece import Bytes, Progress
from kraft.models.table import Context, Family, StoredPiece
from kraft.models.tensors.symbols import TABLE_MEMORY
from kraft.support.wire import Fields

_BYTES_PER_MATCH = 128


def encode(data: Bytes, table: matches.Table) -> bytes:
    """The payload for `data`, given its matches from `matches.find`, or none."""
    return b"".join([*matches.pack(table), *literals.pack(matches.take_literals(data, table))])


def _read(fields: Fields, size: int) -> Bytes:
    table = matches.read(fields, size)
    between = literals.read(fields, size - matches.matched_size(table))
    if fields.remaining:
        raise CorruptError("spare bytes follow the literals of a piece")
    return matches.assemble(between, table)


def decode(payload: memoryview, size: int, progress: Progress) -> Bytes:
    data = _read(Fields(payload.toreadonly()), size)
    progress(size)
    return data


def decoding_memory(size: int) -> int:
    return 3 * size + _BYTES_PER_MATCH * min(size, matches.MOST_MATCHES) + TABLE_MEMORY


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    """The table of matches counts as data, and so do literals that are stored."""
    table = matches.read(fields := Fields(piece.payload), piece.size)
    rest = Tally(fields.rest().toreadonly())
    literals.read(rest, piece.size - matches.matched_size(table))
    description = rest.position - rest.coded if rest.coded else 1
    context.progress(piece.size)
    return Costs(
        "fixed tables for near-noise", counted(table.shape[1], "short repeat"), description
    )


FAMILY = Family(
    lambda piece, context: decode(piece.payload, piece.size, context.progress),
    lambda piece: decoding_memory(piece.size),
    _costs,
)

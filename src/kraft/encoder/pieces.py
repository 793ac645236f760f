"""Code plain bytes: tables and logs as columns, and the rest by the level's model of bytes."""

import functools

from kraft.encoder.levels import LEVELS, Level
from kraft.encoder.tables import encode_tables, tables_memory
from kraft.models import zstd
from kraft.models.piece import Bytes, Codec, Piece, Progress, silenced
from kraft.models.spans import gaps_between, joined, placed, stored
from kraft.models.table import packed_size


def _as_bytes(level: Level, data: Bytes, progress: Progress) -> list[Piece]:
    if not level.zstd:
        from kraft.encoder.mixing import encode_mixed

        return encode_mixed(data, level, progress)
    payload, spans = zstd.encode(data, level.zstd, progress), [(0, len(data))]
    return [Piece(Codec.ZSTD, spans, payload) if len(payload) < len(data) else stored(data, spans)]


def _pieces(data: Bytes, level: Level, progress: Progress) -> list[Piece]:
    plain, memory = functools.partial(_as_bytes, level), encoding_memory(level, len(data))
    if not (pieces := encode_tables(data, level.columns, plain, memory, progress)):
        return plain(data, progress)
    rest = gaps_between(pieces, len(data))
    return pieces + (placed(plain(joined(data, rest), progress), rest) if rest else [])


def encode_pieces(data: Bytes, level: Level, progress: Progress) -> list[Piece]:
    """Pieces whose spans cover `data` exactly once. No payload is longer than its spans."""
    pieces = _pieces(data, level, progress)
    if not level.rival:
        return pieces
    return min(pieces, _pieces(data, LEVELS[level.rival], silenced(progress)), key=packed_size)


def encoding_memory(level: Level, size: int) -> int:
    """The most bytes that `encode_pieces` allocates for `size` bytes of data."""
    if level.zstd:
        plain = zstd.encoding_memory(level.zstd, size)
    else:
        from kraft.encoder.mixing import mixing_memory

        plain = mixing_memory(level, size)
    return max(plain, tables_memory(level.columns, size)) + size

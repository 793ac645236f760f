"""Spans: where the stretches of a block that belong together start and stop."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.models.piece import Bytes, Codec, Piece

Span = tuple[int, int]


def size_of(spans: Sequence[Span]) -> int:
    return sum(stop - start for start, stop in spans)


def coded_size(pieces: Sequence[Piece]) -> int:
    return sum(len(piece.payload) for piece in pieces)


def runs(chosen: NDArray[np.bool_], width: int = 1, origin: int = 0) -> list[Span]:
    """The spans of the `chosen` among parts of `width` bytes, the first of which is at `origin`."""
    edges = origin + width * np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def joined(data: Bytes, spans: Sequence[Span]) -> Bytes:
    """The bytes of `spans` in one read-only array, copied only if there are several."""
    parts = [data[start:stop] for start, stop in spans]
    whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
    whole.flags.writeable = False
    return whole


def scatter(target: NDArray[Any], spans: Sequence[Span], values: NDArray[Any]) -> None:
    """The inverse of `joined`."""
    for start, stop in spans:
        target[start:stop], values = values[: stop - start], values[stop - start :]


def stored(data: Bytes, spans: list[Span]) -> Piece:
    """The piece that holds `spans` as they are."""
    return Piece(Codec.STORED, spans, joined(data, spans).data)


def gaps_between(pieces: Sequence[Piece], size: int) -> list[Span]:
    """What no piece holds of `size` bytes."""
    spans = sorted(span for piece in pieces for span in piece.spans)
    edges = [0, *(edge for span in spans for edge in span), size]
    return [gap for gap in zip(edges[::2], edges[1::2], strict=True) if gap[0] < gap[1]]


def _within(spans: Sequence[Span], outer: Sequence[Span]) -> list[Span]:
    found, remaining = [], iter(outer)
    shift = limit = 0
    for start, stop in spans:
        while start < stop:
            while start >= limit:
                first, last = next(remaining)
                shift, limit = first - limit, limit + last - first
            found.append((start + shift, min(stop, limit) + shift))
            start = min(stop, limit)
    return found


def placed(pieces: Sequence[Piece], outer: Sequence[Span]) -> list[Piece]:
    """Pieces of the joined bytes of `outer`, with their spans where those bytes came from."""
    return [dataclasses.replace(each, spans=_within(each.spans, outer)) for each in pieces]

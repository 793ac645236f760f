"""The named things in a stream: the files of a tar or a zip, and the tensors of a checkpoint."""

import bisect
from collections.abc import Iterable
from itertools import islice

from kraft.formats.recognise import SIGNATURE_BYTES, format_of, parser_for
from kraft.formats.regions import Member, Named, events, nothing_inside
from kraft.models.piece import Bytes
from kraft.models.spans import Span

MAX_MEMBERS = 1 << 16
_LONGEST_NAME = 200


def find_members(data: Bytes, offset: int = 0) -> list[Named]:
    """In order and apart, as the parser of the format names them. `data` starts at `offset`."""
    if (kind := format_of(data[:SIGNATURE_BYTES].tobytes())) is None:
        return []
    parser = parser_for(kind)(Member(0, len(data)), nothing_inside)
    met = events(parser, lambda peek: data[peek.start : peek.stop].tobytes())
    named = (each for each in met if isinstance(each, Named) and each.start < each.stop)
    # A tensor is named before the zip member that holds it, and takes its place.
    found = list(islice(named, 2 * MAX_MEMBERS))[::-1]
    found.sort(key=lambda each: each.start)
    limits = [*(each.start for each in found), len(data)][1:]
    return [
        Named(offset + start, offset + min(stop, limit), name[-_LONGEST_NAME:])
        for (start, stop, name), limit in zip(found, limits, strict=True)
        if start < min(stop, limit)
    ][:MAX_MEMBERS]


def names_in(members: list[Named], spans: Iterable[Span]) -> list[str]:
    """The members of which ordered `spans` hold more than a quarter, or that hold most of them."""
    shares: dict[Named, int] = {}
    total = 0
    for start, stop in spans:
        total += stop - start
        index = bisect.bisect(members, start, key=lambda each: each.stop)
        while index < len(members) and (member := members[index]).start < stop:
            shared = min(stop, member.stop) - max(start, member.start)
            shares[member], index = shares.get(member, 0) + shared, index + 1
    return [
        each.name
        for each, shared in shares.items()
        if each.name and (4 * shared > each.stop - each.start or 2 * shared > total)
    ]

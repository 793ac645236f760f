"""The tables of an explanation, as rows of text that the terminal and the page both show."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from kraft.explanation.findings import Baseline, Findings, MemberCost, Piece, View
from kraft.models.costs import Part, counted
from kraft.support.text import printable

_MOST_PIECES, _MOST_INNER_PIECES, _MOST_PARTS, _MOST_MEMBERS, _MOST_NAMES = 12, 6, 40, 12, 3
_LONGEST_NAME, _LONGEST_DETAIL = 48, 160


class Row(NamedTuple):
    label: str
    cells: list[str]
    note: str = ""
    depth: int = 0


class Table(NamedTuple):
    head: Row
    rows: list[Row]
    total: Row | None = None

    def __str__(self) -> str:
        rows = [self.head, *self.rows, *([self.total] if self.total else [])]
        labels = ["  " * row.depth + row.label for row in rows]
        widths = [max(map(len, each)) for each in zip(*(row.cells for row in rows), strict=True)]
        left, lines = max(map(len, labels)), []
        for label, row in zip(labels, rows, strict=True):
            cells = label.ljust(left), *map(str.rjust, row.cells, widths)
            lines.append("  ".join(cells).rstrip())
            if row.note:
                lines.append("  " * row.depth + f"  ({row.note})")
        return "\n".join(lines)


def short(name: str) -> str:
    """A name that is safe to show. Its end tells the most."""
    name = printable(name)
    return name if len(name) <= _LONGEST_NAME else "..." + name[3 - _LONGEST_NAME :]


def rate(bits: float, size: int) -> str:
    return f"{max(bits, 0.0) / size:.3f}" if size else ""


def _by_name(parts: Iterable[Part]) -> tuple[Part, ...]:
    """Those of one name are joined, under the detail of the first."""
    found: dict[str, Part] = {}
    for each in parts:
        old = found.get(each.name, Part(each.name, each.detail, 0, 0))
        found[each.name] = Part(old.name, old.detail, old.rows + each.rows, old.bits + each.bits)
    return tuple(found.values())


def _sums(pieces: Sequence[Piece]) -> dict[str, Any]:
    names = "size", "description", "data", "overhead"
    return {name: sum(getattr(each, name) for each in pieces) for name in names}


def _joined(pieces: Sequence[Piece], model: str) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    return dataclasses.replace(
        pieces[0],
        model=model,
        detail=counted(len(pieces), "piece"),
        members=tuple(dict.fromkeys(name for each in pieces for name in each.members)),
        pieces=tuple(inner for each in pieces for inner in each.pieces),
        parts=_by_name(part for each in pieces for part in each.parts),
        **_sums(pieces),
    )


def _few(pieces: Sequence[Piece], most: int) -> Sequence[Piece]:
    """Many pieces are joined by their model, of which there are few."""
    if len(pieces) <= most:
        return pieces
    models = dict.fromkeys(each.model for each in pieces)
    return [_joined([each for each in pieces if each.model == model], model) for model in models]


def _cells(size: int = 0, description: int = 0, data: int = 0, overhead: int = 0) -> list[str]:
    cost = description + data + overhead
    numbers = (f"{each:,}" if each else "-" for each in (size, description, data, overhead, cost))
    return [*numbers, rate(8 * cost, size)]


def _note(piece: Piece) -> str:
    names = [short(each) for each in piece.members[:_MOST_NAMES]]
    names += [f"{len(piece.members) - _MOST_NAMES:,} more"] * (len(piece.members) > _MOST_NAMES)
    return "; ".join(filter(None, [printable(piece.detail), ", ".join(names)]))


def _part_rows(parts: Sequence[Part], depth: int) -> Iterator[Row]:
    """The costliest parts in their own order, and one row for the others."""
    ranked = sorted(range(len(parts)), key=lambda index: -parts[index].bits)
    for part in (parts[index] for index in sorted(ranked[:_MOST_PARTS])):
        detail = printable(part.detail)
        if len(detail) > _LONGEST_DETAIL:
            detail = detail[: _LONGEST_DETAIL - 3] + "..."
        note = f"{rate(part.bits, max(part.rows, 1))} bits a row; {detail}"
        yield Row(short(part.name), _cells(data=round(part.bits / 8)), note, depth)
    if rest := ranked[_MOST_PARTS:]:
        bits = sum(parts[index].bits for index in rest)
        yield Row(f"({counted(len(rest), 'other')})", _cells(data=round(bits / 8)), depth=depth)


def _piece_rows(pieces: Sequence[Piece], overhead: int, depth: int) -> Iterator[Row]:
    for each in _few(pieces, _MOST_INNER_PIECES if depth else _MOST_PIECES):
        cells = _cells(each.size, each.description, each.data, each.overhead)
        yield Row(each.model, cells, _note(each), depth)
        yield from _part_rows(each.parts, depth + 1)
        if each.pieces:
            own = each.overhead - sum(inner.overhead for inner in each.pieces)
            yield from _piece_rows(each.pieces, own, depth + 1)
    yield Row("container", _cells(overhead=overhead), depth=depth)


def piece_table(pieces: Sequence[Piece], overhead: int) -> Table:
    """Indented rows are parts of the row above. The others add up to the total."""
    sums = _sums(pieces)
    sums["overhead"] += overhead
    return Table(
        Row("piece", ["bytes", "description", "data", "overhead", "cost", "bits/byte"]),
        list(_piece_rows(pieces, overhead, 0)),
        Row("archive", _cells(**sums)),
    )


def member_table(members: Sequence[MemberCost]) -> Table:
    """The costliest members."""
    ranked = sorted(members, key=lambda each: -each.bits)
    if len(rest := ranked[_MOST_MEMBERS:]) > 1:
        size, bits = sum(each.size for each in rest), sum(each.bits for each in rest)
        ranked[_MOST_MEMBERS:] = [MemberCost(f"({len(rest):,} others)", 0, size, bits)]
    rows = [
        Row(short(x.name), [f"{x.size:,}", f"{abs(x.bits) / 8:,.0f}", rate(x.bits, x.size)])
        for x in ranked
    ]
    return Table(Row("member", ["bytes", "data", "bits/byte"]), rows)


def baseline_table(found: Findings) -> Table:
    data = 8 * sum(each.data for each in found.pieces)
    kraft = Baseline("kraft", found.original_size, 8 * found.compressed_size - data, data)

    def row(each: Baseline) -> Row:
        parts = each.model_bits, each.data_bits, each.model_bits + each.data_bits
        measured = "all" if each.size == kraft.size else f"{each.size:,} bytes"
        return Row(each.name, [*(rate(bits, each.size) for bits in parts), measured])

    head = Row("baseline, in bits/byte", ["model", "data", "total", "measured on"])
    return Table(head, [row(each) for each in found.baselines], row(kraft))


def summary(found: Findings) -> str:
    """The sizes, in a sentence."""
    bits = rate(8 * found.compressed_size, found.original_size)
    sizes = f"{found.original_size:,} bytes to {found.compressed_size:,} at level {found.level}"
    return f"{sizes}, {bits} bits per byte" if bits else sizes


def as_text(found: Findings, views: list[View]) -> str:
    """All the tables. The first of `views` is the input's, and the others were unpacked."""
    parts: list[object] = [f"{printable(found.name)}: {summary(found)}"]
    parts.append(piece_table(found.pieces, found.overhead))
    for view in views:
        if len(view.members) > 1:
            title = "" if view is views[0] else f"{short(view.name)}, unpacked:\n"
            parts.append(f"{title}{member_table(view.members)}")
    if found.baselines:
        parts.append(baseline_table(found))
    return "\n\n".join(map(str, parts))

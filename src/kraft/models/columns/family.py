"""The family of tables, and where its bits went: each field's name, type and parents."""

import re
from collections.abc import Iterator

import numpy as np

from kraft.jit import Array
from kraft.models.columns.codec import StoredTable, Table, code_table, decode
from kraft.models.columns.templates import Mark
from kraft.models.columns.tree import HINT, LINKS, ROOT_LINK, ColumnType, View
from kraft.models.costs import Costs, Part, counted
from kraft.models.piece import Bytes, no_progress
from kraft.models.table import Context, Family, StoredPiece

_ROOT = "(template)"
_LAST_WORDS = re.compile(rb'"([^"]*[^\W\d][^"]*)"\s*:\s*$|([^\W\d][\w.-]*)\W*$')
_LONGEST_NAME = 60
_BY_MODULUS = {60: "time", 32: "time", 256: "address"}


def _steps(table: Table, column: Array, value: int) -> Array:
    first = column["first_template"] + value
    return table.templates.steps[slice(*table.templates.firsts[first : first + 2])]


def _literal(table: Table, step: Array) -> bytes:
    start = step["start"]
    return bytes(table.templates.text[start : start + step["length"]])


def _by_use(table: Table, column: Array) -> Iterator[Array]:
    """The steps of a column's templates, the commonest first."""
    uses = np.bincount(table.tree.values[column["first"] :][: column["count"]], minlength=1)
    return (_steps(table, column, value) for value in (-uses).argsort(kind="stable")[:1000])


def _names(table: Table) -> dict[int, bytes]:
    """From a header that has as many cells as a row, or else from the word before each field."""
    names: dict[int, bytes] = {}
    templates = list(_by_use(table, table.tree.columns[0]))
    plain = [
        b"".join(_literal(table, x) for x in each) for each in templates if not each["child"].any()
    ]
    for steps in templates:
        gaps = steps[steps["child"] > 0]
        separator = _literal(table, gaps[1]) if len(gaps) > 1 else b""
        headers = (each.strip().split(separator) for each in plain if len(separator) == 1)
        header = next((each for each in headers if len(each) == len(gaps)), None)
        for place, gap in enumerate(gaps):
            words = _LAST_WORDS.search(_literal(table, gap)[-2 * _LONGEST_NAME :])
            name = header[place] if header else words[words.lastindex or 0] if words else b""
            names.setdefault(gap["child"], name.strip(b'\xef\xbb\xbf" '))
    return names


def _type(table: Table, column: Array) -> str:
    columns = table.tree.columns
    if column["type"] == ColumnType.DICTIONARY:
        return _type(table, columns[table.tree.children[column["first_child"]]])
    steps = next(_by_use(table, column))
    marks, numbers = set(steps["mark"].tolist()), np.count_nonzero(steps["child"])
    if not numbers:
        varied = 2 * column["size"] > column["count"]
        return "constant" if column["size"] == 1 else "text" if varied else "category"
    if steps["length"].sum() > 8 + 2 * len(steps):
        return "text with numbers"
    moduli = steps["modulus"][steps["mark"] == Mark.DIGITS].tolist()
    if spelled := next((_BY_MODULUS[each] for each in moduli if each in _BY_MODULUS), None):
        return spelled
    if Mark.WORDS in marks:
        return "identifier"
    if marks & {Mark.FLOAT32, Mark.FRACTION}:
        return "float32" if Mark.FLOAT32 in marks else "decimal"
    return "integer" if numbers == 1 else "numbers"


def _text_bits(table: Table, stored: StoredTable, context: Context) -> Array:
    """What the templates of each column cost. A piece without finer costs has even ones."""
    bits, text = np.zeros(table.sizes.text + 1), table.templates.text[: table.sizes.text]
    for piece, costs in zip(stored.text.pieces, stored.text.costs(text, context), strict=True):
        places = np.concatenate([np.arange(*span) for span in piece.spans])
        bits[places + 1] = (
            8 * len(piece.payload) / len(places) if costs.bits is None else costs.bits
        )
    starts = np.append(table.templates.steps["start"][: table.sizes.steps], table.sizes.text)
    edges = starts[table.templates.firsts[table.tree.columns["first_template"]]]
    return np.diff(bits.cumsum()[np.append(edges, table.sizes.text)])


def _parts(table: Table, bits: Array) -> Iterator[Part]:
    columns, names = table.tree.columns, _names(table)
    fields = [0] * len(columns)
    for index, owner in enumerate(columns["owner"].tolist()):
        fields[index] = fields[owner] or index
    labels = {0: _ROOT}
    for number, field in enumerate(dict.fromkeys(fields[1:]), 1):
        name = names.get(field, b"")[:_LONGEST_NAME].decode(errors="replace")
        labels[field] = name or f"field {number}"
    parents: dict[int, dict[str, None]] = {field: {} for field in labels}
    for index, links in enumerate(columns[list(LINKS[:HINT])].tolist()):
        for link in filter(None, links):
            parent = 0 if link == ROOT_LINK else fields[index - (link + 1) // len(View)]
            if parent != fields[index]:
                parents[fields[index]][labels[parent]] = None
    totals = np.bincount(fields, bits)
    for field, label in labels.items():
        detail = (
            _type(table, columns[field]) if field else counted(int(columns[0]["size"]), "template")
        )
        given = f", given {', '.join(parents[field])}" if parents[field] else ""
        yield Part(label, detail + given, int(columns[field]["count"]), float(totals[field]))


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    stored = StoredTable(piece)
    table = stored.table(context)
    coded = code_table(table, no_progress)
    assert coded, "the encoder had room for this table"
    bits = coded[1] + _text_bits(table, stored, context.nested(no_progress))
    parts = tuple(_parts(table, bits))
    detail = f"{counted(table.sizes.rows, 'row')}, {counted(len(parts) - 1, 'field')}"
    return Costs("columns", detail, max(len(piece.payload) - int(bits.sum() / 8), 0), parts=parts)


FAMILY = Family(decode, lambda piece: StoredTable(piece).memory(), _costs)

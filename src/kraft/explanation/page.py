"""One page of bounded size, without scripts, that fetches nothing."""

from collections.abc import Iterator
from html import escape
from importlib import resources

from kraft.explanation import shading, tables
from kraft.explanation.chart import chart
from kraft.explanation.findings import Findings, Picture, View
from kraft.explanation.pictures import MAX_PIXELS, shrunk
from kraft.explanation.profiles import EXCERPT_BYTES
from kraft.explanation.tables import Row, Table, rate, short
from kraft.support.text import printable

_LONGEST_ROW = 300
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_PIECES = (
    "A piece is bytes that one model coded. Its description is what the archive says about the "
    "model, and its data is the bytes under that model. Costs are in bytes, and indented rows are "
    "parts of the row above."
)
_BASELINES = (
    "Textbook codes for the same bytes. Their model cost is what they pay to learn, over the best "
    "member of their class. On a sample they learn less than they would from the whole."
)


def _row(row: Row, tag: str = "td", kind: str = "") -> str:
    note = f"<small>{escape(row.note)}</small>" if row.note else ""
    cells = [escape(row.label) + note, *map(escape, row.cells)]
    inside = "".join(f"<{tag}>{each}</{tag}>" for each in cells)
    return f'<tr class="{kind or f"depth{row.depth}"}">{inside}</tr>'


def _table(table: Table) -> str:
    total = _row(table.total, kind="total") if table.total else ""
    rows = _row(table.head, "th") + "".join(map(_row, table.rows)) + total
    return f'<div class="wide"><table>{rows}</table></div>'


def _title(name: str, facts: str) -> str:
    return f"<h3><bdi>{escape(short(name))}</bdi> <small>{facts}</small></h3>"


def _pictures(pictures: list[Picture]) -> Iterator[str]:
    if pictures:
        yield "<h2>What each pixel cost</h2>"
    for each in pictures:
        mean = rate(float(each.bits.mean()), 1)
        yield _title(each.name, f"{each.width} &times; {each.height}, {mean} bits per pixel")
        yield shading.shaded_picture(shrunk(each, MAX_PIXELS // len(pictures)))


def _excerpts(views: list[View]) -> Iterator[str]:
    shown = [(view, each) for view in views for each in view.excerpts]
    if shown:
        yield f"<h2>What each character cost</h2>{shading.SCALE}"
    for view, each in shown:
        size = min(len(each.data), EXCERPT_BYTES // len(shown))
        place = f"bytes {each.start:,} to {each.start + size - 1:,}"
        yield _title(each.name or view.name, place + " once unpacked" * (view is not views[0]))
        # The rows of a table or a log stay one below the other.
        rows = each.data.count(b"\n") * _LONGEST_ROW > len(each.data)
        kinds = "only " * (len(shown) == 1) + "rows" * rows
        yield f'<pre class="{kinds}">{shading.shaded_text(each, size)}</pre>'


def _body(found: Findings, views: list[View], pictures: list[Picture]) -> Iterator[str]:
    colours: dict[str, str] = {}
    yield f"<h1>{escape(printable(found.name))}</h1><p>{tables.summary(found)}</p>"
    if found.original_size:
        yield "<h2>Bits per byte along the file</h2>"
        # A lone gzip or PNG file would be one flat bar, and its content says more.
        if len(views) == 1 or views[0].members or len({x.model for x in views[0].profile}) > 1:
            yield chart(views[0], colours)
    for view in views[1:]:
        if view.size:
            yield _title(view.name, "unpacked") + chart(view, colours)
    yield f"<h2>Pieces and their models</h2><p>{_PIECES}</p>"
    yield _table(tables.piece_table(found.pieces, found.overhead))
    for view in views:
        if len(view.members) > 1:
            name = escape(short(view.name)) + ", unpacked" * (view is not views[0])
            yield f"<h2>Members of {name}</h2>{_table(tables.member_table(view.members))}"
    yield from _pictures(pictures)
    yield from _excerpts(views)
    if found.baselines:
        yield f"<h2>Baselines</h2><p>{_BASELINES}</p>{_table(tables.baseline_table(found))}"


def render(found: Findings, views: list[View], pictures: list[Picture]) -> str:
    style = resources.files("kraft.explanation").joinpath("page.css").read_text("utf-8")
    head = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>kraft: {escape(short(found.name))}</title>"
        f"<style>{style}</style></head><body>"
    )
    return "\n".join([head, *_body(found, views, pictures), "</body></html>\n"])

"""The payload of a table: its sizes, its three codes, and the text of its templates as pieces."""

from typing import NamedTuple

import numpy as np

from kraft.errors import CorruptError, NewerFormatError
from kraft.jit import Array, arenas
from kraft.models.arrays.residuals import MAX_SLOTS
from kraft.models.columns import coding, symbols, templates, values
from kraft.models.columns.layout import start_layout
from kraft.models.columns.rendering import render
from kraft.models.columns.templates import SLACK, STEP, Templates
from kraft.models.columns.tree import COLUMN, MAX_CELLS, MAX_COLUMNS, STORED, Tree, new_tree
from kraft.models.mixing.recipe import Recipe
from kraft.models.piece import Bytes, Piece, Progress, scaled, silenced
from kraft.models.registry import MAX_PIECES
from kraft.models.table import Context, StoredPiece, pack_pieces
from kraft.support.wire import LARGEST_VARINT, Fields, varints

MAX_SLOT_BITS = 22
GROWTH = 2
"""No count in a header is over this many times the size of the text, which bounds all work."""
_BYTES_PER_CELL = 8 + 4 + 1
_BYTES_PER_CODE = 8 + 2 + 2 + 1 + 1
_BYTES_PER_COLUMN = 4 * COLUMN.itemsize
_WORDS_PER_CELL = 3


class Sizes(NamedTuple):
    columns: int
    rows: int
    cells: int
    text: int
    """The bytes of all templates."""
    steps: int
    room: int
    """The bytes that the cells below the root take when they are rendered."""
    slot_bits: int


class Table(NamedTuple):
    """A tree whose values and plans are known, with all else that a payload holds."""

    tree: Tree
    templates: Templates
    sizes: Sizes
    recipe: Recipe | None
    """For the columns that are mixed."""


def most_work(size: int) -> int:
    """The most steps that all cells together may take."""
    return 4 * GROWTH * size


def code_table(table: Table, progress: Progress) -> tuple[bytes, Array] | None:
    """The payload up to the templates, and each column's bits. None if it grew too long."""
    tree, sizes, recipe = table.tree, table.sizes, table.recipe
    fields = coding.stored_fields(tree.columns)
    words = np.empty(_WORDS_PER_CELL * (sizes.cells + 4 * fields.size) + sizes.room // 2, np.uint32)
    model = values.new_model(symbols.new_adaptive(words), sizes.slot_bits)
    buffer = np.empty(4 * sizes.cells + 16 if recipe else 0, np.uint8)
    mixer = symbols.new_mixer(recipe, buffer, decoding=False) if recipe else None
    coding.encode_header(fields, model)
    static, bits = coding.encode_columns(tree, model, mixer, progress)
    code, length = symbols.adaptive_code(model.adaptive), mixer and symbols.finish_mixer(mixer)
    if code is None or (length or 0) > len(buffer):
        return None
    mixed = recipe.to_bytes() + buffer[:length].tobytes() if recipe else b""
    codes = (varints(len(each)) + each for each in (code, mixed, static))
    return b"".join([varints(*sizes, len(fields)), *codes]), bits


def payload_of(codes: bytes, text: list[Piece]) -> bytes:
    return b"".join([codes, varints(len(text)), *pack_pieces(text)])


class StoredTable:
    """A payload whose fields are parsed and within bounds. No model has run yet."""

    def __init__(self, piece: StoredPiece) -> None:
        fields, most = Fields(piece.payload), GROWTH * piece.size
        self.size = piece.size
        columns = fields.number("number of columns", 1, min(most, MAX_COLUMNS))
        rows = fields.number("number of rows", 1, min(piece.size, MAX_CELLS))
        self.sizes = Sizes(
            columns,
            rows,
            fields.number("number of cells", rows, min(most, MAX_CELLS)),
            text := fields.number("size of the templates", 1, most),
            fields.number("number of steps", 1, text),
            fields.number("room for cells", 0, most),
            fields.number("number of slot bits", 1, MAX_SLOT_BITS),
        )
        self._fields = fields.number("number of a column's fields", 1, LARGEST_VARINT)
        if self._fields > len(STORED):
            raise NewerFormatError(f"its columns have a field number {self._fields - 1}")
        self._code, self._mixed = fields.sized("a code"), Fields(fields.sized("a code"))
        self._recipe = None
        if self._mixed.remaining:
            self._recipe = Recipe.read(self._mixed, len(symbols.Feature))
        self._mixed_code = self._mixed.rest()
        self._static = fields.sized("a code")
        self.text = piece.nested(fields, fields.number("piece count", 1, MAX_PIECES), text)

    def memory(self) -> int:
        sizes = self.sizes
        models = values.model_memory(sizes.slot_bits) + len(self._code) + len(self._mixed_code)
        models += arenas.bytes_needed(symbols.mixer_layout(self._recipe)) if self._recipe else 0
        models += (_BYTES_PER_CODE * sizes.cells + 16 * MAX_SLOTS) * bool(self._static)
        tree = sizes.cells * (_BYTES_PER_CELL + 4) + sizes.columns * _BYTES_PER_COLUMN
        tree += sizes.steps * (STEP.itemsize + 8) + 2 * sizes.text
        return max(self.text.memory() + sizes.text, tree + max(models, sizes.room + self.size))

    def table(self, context: Context) -> Table:
        sizes, recipe = self.sizes, self._recipe
        text = np.zeros(sizes.text + SLACK, np.uint8)
        text[: sizes.text] = self.text.decode(context.nested(silenced(context.progress)))
        model = values.new_model(symbols.adaptive_decoder(self._code), sizes.slot_bits)
        columns = coding.decode_header(self._fields, sizes.columns, model)
        if columns["size"].max() > max(sizes.cells, sizes.steps):
            raise CorruptError("a column of a table has more entries than the table")
        tree = new_tree(columns, np.empty(sizes.cells, np.int64))
        parsed = templates.parse(tree, text, sizes.steps)
        buffer = np.array(self._mixed_code, np.uint8)
        mixer = symbols.new_mixer(recipe, buffer, decoding=True) if recipe else None
        layout = start_layout(tree, parsed, sizes.rows, most_work(self.size))
        progress = scaled(context.progress, sizes.cells, self.size)
        coding.decode_columns(tree, model, mixer, Fields(self._static), layout, progress)
        symbols.check_end(model.adaptive)
        return Table(tree, parsed, sizes, recipe)


def decode(piece: StoredPiece, context: Context) -> Bytes:
    table = StoredTable(piece).table(context)
    return render(table.tree, table.templates, piece.size, table.sizes.room)[0]

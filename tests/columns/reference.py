"""A slow, plain decoder that follows docs/format/columns.md.

It takes from kraft only what other pages specify: nested pieces and the arrays' residuals.
It assumes that its input is sound. Names are those of the page.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from mixing import reference as mixing
from mixing.reference_features import ONES, STEP, scramble

from kraft.models.arrays import residuals
from kraft.models.piece import no_progress
from kraft.models.table import Context, StoredPieces
from kraft.support.wire import Fields

PAGE = (Path(__file__).parents[2] / "docs/format/columns.md").read_text(encoding="utf-8")
HEADER = PAGE.partition("## The header")[2].partition("## Templates")[0]
FIELDS = [
    name.replace(" ", "_")
    for names in re.findall(r"^\| ([\w, ]+) \| \d", HEADER, re.MULTILINE)
    for name in names.split(", ")
]
LINKS = FIELDS[FIELDS.index("parent") :]
CONSTANT, TEMPLATES, DICTIONARY, NUMBER = range(4)
ADAPTIVE, STATIC, MIXED = range(3)
END, LITERAL, TEXT, DIGITS, FRACTION, WORDS, FLOAT32 = 10, *range(6)
VARINTS = {TEXT: 1, DIGITS: 4, FRACTION: 4, WORDS: 5, FLOAT32: 1}
G = 0x9E3779B97F4A7C15


def wrap(x):
    return (x + 2**63 & ONES) - 2**63


def unzigzag(x):
    return x >> 1 ^ -(x & 1)


class Column(SimpleNamespace):
    """`rows`, `values` and `ranks` have an entry for each cell."""

    def __init__(self, **fields):
        super().__init__(**dict.fromkeys(FIELDS, 0) | fields, children=[], rows=[], templates=[])


class Adaptive:
    def __init__(self, code):
        self.code = mixing.Reader(code)
        self.state = int.from_bytes(self.code.take(8), "little")

    def start(self, rate):
        self.rate, self.tables = rate, {}

    def step(self, start, size):
        self.state = (self.state >> 15) * size + (self.state & 32767) - start
        if self.state < 2**31:
            self.state = self.state << 32 | int.from_bytes(self.code.take(4), "little")

    def raw(self, count):
        bits = 0
        for done in range(0, count, 15):
            rest = 15 - min(count - done, 15)
            part = (self.state & 32767) >> rest
            self.step(part << rest, 1 << rest)
            bits |= part << done
        return bits

    def symbol(self, node, k, table, like=None):
        if table in self.tables:
            starts, count = self.tables[table]
        elif like in self.tables:
            starts, count = self.tables[like][0], 1
        else:
            starts = [min(i << 15 - k, 32752 + i) for i in range(16)]
            count = 0 if node < 8 else 2**k
        symbol = bisect_right(starts, self.state & 32767) - 1
        self.step(starts[symbol], [*starts, 32768][symbol + 1] - starts[symbol])
        shift = min((count + 2).bit_length() - 1, self.rate)
        starts = [x + (i + 32752 * (i > symbol) - x >> shift) for i, x in enumerate(starts)]
        self.tables[table] = starts, min(count + 1, 255)
        return symbol


class Mixed(mixing.Decoder):
    def __init__(self, code):
        fields = mixing.Reader(code)
        recipe = fields.recipe()
        recipe.matches = []
        super().__init__(recipe, None, 2**63)  # No table is lowered for so many bytes.
        self.bits = mixing.Bits(fields.rest())

    def hash(self, key, salt):
        """The mixing page has a page in the low byte of a selector's salt."""
        return super().hash(key, salt >> 8)

    def symbol(self, node, k, *_):
        features = self.features.values
        hashes = [
            scramble(self.hash(context.key, i << 8) + (node << 8))
            for i, context in enumerate(self.recipe.contexts)
        ]
        self.learn(self.previous)
        step = self.previous = self.read_inputs(node >= 8, hashes)
        known = sum(bool(count[1]) << i for i, (_, (_, count, _)) in enumerate(step.found))
        features[0], features[1], features[STEP] = node, known, 0
        self.mix(step, 0)
        at = 1
        for _ in range(2):
            at = 2 * at + self.bits.bit(int(step.p[at] * 65534 + 1))
            at = 2 * at + self.bits.flag(int(step.p[at] * 65534 + 1))
        step.symbol = at - 16
        return step.symbol >> 4 - k


def read_rank(symbols, state, table, like):
    rank = symbol = symbols.symbol(0, 4, table, like)
    for k in range(1, 5):
        if symbol == 15:
            symbol = symbols.symbol(k, 4, 1024 + 64 * (k - 1) + state)
            rank += symbol
    return rank


def read_size(symbols, adaptive, b, scale, depth, table, signed):
    left = width = min(scale + (b - 2 if b >= 4 else 0), 63)
    node, bits = 8 + b, 0
    for _ in range(depth):
        if k := min(left, 4):
            symbol = symbols.symbol(node, k, table)
            bits, left = bits << k | symbol % 2**k, left - k
            node = 16 * node + symbol
            table = 3072 + node % 29696
    bits = bits << left | adaptive.raw(left)
    if signed and width:
        bits = (bits << 1 | bits >> width - 1) % 2**width
    return (b << width if b < 4 else 1 << width) + bits & ONES


def magnitude(v):
    if v < 0:
        return ~magnitude(~v)
    w = max(v.bit_length() - 3, 0)
    return 4 * w + (v >> w)


def shown(link, column, earlier):
    """What a link shows to each cell."""
    distance, view = divmod(link + 1, 3)
    other = None if link == 0 else earlier[0] if link == 1 else earlier[-distance]
    if not other or not other.rows:
        return [0] * len(column.rows)
    view = 0 if link == 1 else view
    seen = [other.values, other.ranks, [magnitude(v) for v in other.values]][view]
    if len(other.rows) == len(column.rows):
        return seen
    return [seen[max(bisect_right(other.rows, row) - 1, 0)] for row in column.rows]


def new_slot():
    return SimpleNamespace(key=None, recents=[0] * 4, average=0, level=0, ranks=-1)


class Values:
    """Reads the values of one column after another."""

    def __init__(self, slot_bits, adaptive, mixed, static):
        self.slot_bits, self.stamp, self.static = slot_bits, 0, Fields(static)
        self.adaptive, self.mixed = Adaptive(adaptive), Mixed(mixed) if mixed else None

    def read(self, column, earlier):
        count = len(column.rows)
        column.values, column.ranks = [0] * count, [0] * count
        if column.type == CONSTANT:
            return
        codes = None
        if column.coder == STATIC:
            codes = residuals.decode(self.static, np.zeros(count, bool)).tolist()
        self.stamp += 256
        links = [shown(getattr(column, name), column, earlier) for name in LINKS]
        total = 0
        for i, (v, rank) in enumerate(self.coded(column, list(zip(*links, strict=True)), codes)):
            total = total + v if column.differenced else v
            column.values[i] = wrap(total + links[LINKS.index("reference")][i])
            column.ranks[i] = rank

    def coded(self, column, links, codes):
        """Yields each cell's `v` and rank."""
        count, hits = len(links), column.recents + column.novelty
        bits = min(count.bit_length() + 1, self.slot_bits)
        slots, last_slot = defaultdict(new_slot), new_slot()
        previous, highest, past, ranks, last_table, i = 0, -1, 0, 0, 0, 0
        symbols = self.mixed if column.coder == MIXED and self.mixed else self.adaptive
        self.adaptive.start(column.rate)
        while i < count:
            key, other_parent, selector = links[i][:3]
            if column.other_parent:
                key += scramble(other_parent)
            if column.history:
                key += scramble((past << 64 - 21 * column.history & ONES) >> 1)
            key = key * G & ONES
            slot = slots[key >> 64 - bits]
            known = slot.key == key
            source = slot if known else last_slot
            recents, slot_ranks = source.recents.copy(), slot.ranks if known else -1
            base = [0, highest, 0, previous, recents[0], source.average >> 3][column.prediction]

            if column.coder == STATIC:
                rank = codes[i] if 0 <= codes[i] < hits else hits
                r = codes[i] if codes[i] < 0 else codes[i] - hits
            else:
                state = min(slot.level + 31 >> 5, 31) if known else 32 + min(ranks & 255, 15)
                state, s = state if column.memory else 0, min(selector & ONES, 15)
                if symbols is self.mixed:
                    salt = scramble(self.stamp)
                    plan = [column.recents, column.novelty, column.prediction, column.scale]
                    symbols.features.values[2:21] = [
                        *(int.from_bytes(bytes(plan), "little"), state, ranks, slot_ranks),
                        *(salt, key ^ self.stamp, salt + previous, salt ^ past),
                        *(salt + recents[0], salt + recents[1]),
                        salt + (recents[0] if column.recents else base),
                        *(salt + each for each in links[i]),
                    ]
                rank = read_rank(symbols, state, 16 * state + s, last_table)
                last_table = 16 * state + s
                if rank >= hits:
                    signed = column.prediction >= 2
                    shape = column.scale, column.depth, 1536 + 16 * (rank - hits) + s, signed
                    r = read_size(symbols, self.adaptive, rank - hits, *shape)
                    r = unzigzag(r) if signed else r
                move = 64 * rank - slot.level >> max(column.memory - 1, 0)
                slot.level = slot.level + move if known else 64 * rank
                slot.ranks = wrap(slot_ranks << 8 | rank)

            if rank < column.recents:
                v = recents.pop(rank)
            elif rank < hits:
                v = wrap(highest + 1)
            else:
                v = wrap(base - r if column.prediction == 1 else base + r)
            slot.key, slot.recents = key, [v, *recents[:3]]
            if column.prediction == 5:
                slot.average = wrap(source.average + 2 * v - (source.average >> 2))
            ranks, past = wrap(ranks << 8 | rank), wrap(past << 21 | (v * G & ONES) >> 43)
            previous, highest, last_slot, i = v, max(highest, v), slot, i + 1
            yield v, rank

            if column.runs and column.coder != STATIC:
                state = 48 + min(ranks & 255, 7)
                bucket = read_rank(self.adaptive, state, 16 * state, 768)
                size = read_size(self.adaptive, self.adaptive, bucket, 0, 1, 2752 + bucket, False)
                left = min(-i % 2048, count - i)
                for _ in range(min(size - 1, left) if size else left):
                    previous = wrap(previous + column.runs - 1)
                    highest, i = max(highest, previous), i + 1
                    yield previous, 0


def read_header(values, columns, fields):
    header = []
    for index, name in enumerate(FIELDS[:fields]):
        column = Column(type=NUMBER, recents=4, memory=1, depth=1, rate=5)
        column.rows = range(columns)
        if index == 0:
            column.history = 2
        else:
            column.parent = column.selector = 1
        if name in FIELDS[FIELDS.index("prediction") : FIELDS.index("parent")]:
            column.other_parent = 2
        values.read(column, header)
        header.append(column)
    stored = list(zip(FIELDS, header, strict=False))
    return [Column(**{name: x.values[i] for name, x in stored}) for i in range(columns)]


def read_template(text, children):
    """A list of marks, each with the child that it names, if any, and its other parameters."""
    template, following = [], 0
    while (mark := text.byte()) != END:
        if mark not in VARINTS:
            template.append((LITERAL, None, bytes([text.byte() if mark == LITERAL else mark])))
            continue
        code, *parameters = (text.varint() for _ in range(VARINTS[mark]))
        child = None
        if code:
            following += unzigzag(code - 1) + 1
            child = children[following - 1]
        if mark == WORDS:
            *parameters, radix, length = parameters
            parameters.append([text.take(length) for _ in range(radix)])
        template.append((mark, child, parameters))
    return template


def give_cells(column):
    """Tell the children of a column in which rows their cells lie."""
    cells = list(zip(column.rows, column.values, strict=True))
    if column.type == DICTIONARY:
        rows = column.children[0].rows
        for row, value in cells:
            rows += [row] * (value + 1 - len(rows))
        rows += (rows[-1:] or [0]) * (column.size - len(rows))
    elif column.type != NUMBER:
        for row, value in cells:
            for _, child, _ in column.templates[value]:
                if child:
                    child.rows.append(row)


def print_digits(n, width, divisor, modulus):
    return b"%0*d" % (width, n // divisor % modulus if modulus else n // divisor)


def print_fraction(n, width, places, point):
    digits = (b"%0*d" % (places, n % 10**places)).rstrip(b"0").ljust(width, b"0")
    return digits and bytes([point]) + digits


def print_words(n, width, divisor, words):
    radix = len(words)
    return b"".join(words[n // divisor // radix**i % radix] for i in reversed(range(width)))


def print_float32(n):
    shift = min(max(150 - (n >> 23 & 255), 0), 56)
    whole, m = divmod(n % 2**23 + 2**23, 2**shift)
    text, margin = bytearray(b"%d." % whole), 2.0**-30
    while True:
        (digit, m), margin = divmod(10 * m, 2**shift), 10 * margin
        text.append(48 + digit)
        if float(min(m, 2**shift - m)) < margin:
            text[-1] += 2 * m + digit % 2 > 2**shift
            return bytes(text)


PRINT = {DIGITS: print_digits, FRACTION: print_fraction, WORDS: print_words, FLOAT32: print_float32}


def render(column):
    """The text of each cell, or for numbers their value times the unit."""
    if column.type == NUMBER:
        return [wrap(value * column.unit) for value in column.values]
    if column.type == DICTIONARY:
        entries = list(column.children[0].cells)
        return [entries[value] for value in column.values]
    return [render_template(column.templates[value]) for value in column.values]


def render_template(template):
    text, n = b"", 0
    for mark, child, parameters in template:
        if mark == LITERAL:
            text += parameters
        elif mark == TEXT:
            text += next(child.cells)
        else:
            if child:
                n = next(child.cells)
                text, n = text + b"-" * (n < 0), abs(n)
            text += PRINT[mark](n, *parameters)
    return text


def decode_payload(payload):
    fields = mixing.Reader(payload)
    count, rows, _, text_size, _, _, slot_bits, stored = (fields.varint() for _ in range(8))
    values = Values(slot_bits, *(fields.take(fields.varint()) for _ in range(3)))
    piece_count = fields.varint()
    pieces = StoredPieces(Fields(fields.rest()), piece_count, text_size, 1)
    text = mixing.Reader(pieces.decode(Context(no_progress, None, None, 1)))

    columns = read_header(values, count, stored)
    for index, column in enumerate(columns[1:], 1):
        columns[index - column.owner if column.owner else 0].children.append(column)
    columns[0].rows = range(rows)
    for index, column in enumerate(columns):
        if column.type in (CONSTANT, TEMPLATES):
            column.templates = [read_template(text, column.children) for _ in range(column.size)]
        values.read(column, columns[:index])
        give_cells(column)
    assert (values.adaptive.state, values.adaptive.code.rest(), text.rest()) == (2**31, b"", b"")

    for column in reversed(columns):
        column.cells = iter(render(column))
    return b"".join(columns[0].cells)

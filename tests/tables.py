"""Seeded tables and logs, and the means to code them as columns whatever the planner thinks."""

import csv
import datetime
import io
import json
import random
import uuid

import numpy as np
from archives import as_array

from kraft.encoder.columns import encoding
from kraft.encoder.levels import LEVELS
from kraft.models.columns import codec
from kraft.models.columns.coding import FEWEST_STATIC
from kraft.models.columns.tree import LINKS, STORED, Coder, ColumnType
from kraft.models.piece import Codec, no_progress
from kraft.models.spans import stored
from kraft.models.table import Context, StoredPiece

CONTEXT = Context(no_progress, None, None, 1)
_START = datetime.datetime(2024, 2, 28, 23, 50)


def orders(count, seed=0):
    """A country follows from its city, and a total from a price and a tax."""
    draw, time = random.Random(seed), _START
    cities = ["".join(draw.choices("aeiklnorst", k=4)) + " " + "town" for _ in range(40)]
    for number in range(count):
        time += datetime.timedelta(seconds=draw.randrange(16))
        city, cents = draw.randrange(len(cities)), draw.randrange(4096)
        yield {
            "id": 7000 + number,
            "time": f"{time:%Y-%m-%d %H:%M:%S}",
            "city": cities[city],
            "country": "ABCDEFGH"[city % 8] + "land",
            "price": cents / 100,
            "total": (cents + 250) / 100,
            "note": draw.choice(["gift", "none", "none", "late"]),
        }


def as_csv(rows, **options):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | options).writerows(rows)
    return file.getvalue().encode()


def order_rows(count, seed=0):
    records = list(orders(count, seed))
    return [list(records[0]), *([str(cell) for cell in each.values()] for each in records)]


def as_json_lines(records):
    return "".join(json.dumps(each) + "\n" for each in records).encode()


def log_lines(count, seed=0):
    draw, time = random.Random(seed), _START
    sessions = [uuid.UUID(int=draw.getrandbits(128)) for _ in range(count // 10 + 1)]
    for _ in range(count):
        time += datetime.timedelta(milliseconds=draw.randrange(2000))
        message = draw.choice(
            [
                f"INFO accepted 10.0.3.{draw.randrange(256)} for {draw.choice(sessions)}",
                f"INFO served /pages/{draw.randrange(50)} in {draw.randrange(900) / 10} ms",
                f"WARN loss={float(np.float32(draw.uniform(-9, 9)))} at 0x{draw.getrandbits(40):x}",
            ]
        )
        yield f"[{time:%d/%b/%Y:%H:%M:%S},{time.microsecond // 1000:03}] {message}\n".encode()


def as_stored(text, _):
    return [stored(text, [(0, len(text))])]


def payload_of(data, level=1, **changes):
    """For all of `data`, with its templates stored as they are. None if it is no table."""
    effort = LEVELS[level].columns._replace(**changes)
    size, payload = encoding.encode(as_array(data), effort, as_stored, 0, no_progress)
    assert size == len(data) or not payload
    return payload


def piece_of(payload, size):
    return StoredPiece(Codec.COLUMNS, [(0, size)], memoryview(payload))


def table_of(data, level=1):
    return codec.StoredTable(piece_of(payload_of(data, level), len(data))).table(CONTEXT)


def recoded(table):
    """The payload of a table whose plans may have been changed."""
    codes, _ = codec.code_table(table, no_progress)
    return codec.payload_of(codes, as_stored(table.templates.text[: table.sizes.text], None))


def with_any_plans(table, draw, recipe, coder=None):
    """The same table under plans that no search would choose."""
    for index, column in enumerate(table.tree.columns):
        for name in list(STORED)[4:]:
            column[name] = draw.randint(
                0, 3 * index + bool(index) if name in LINKS else STORED[name]
            )
        column["scale"] //= draw.choice([1, 8])
        for name in LINKS:
            column[name] *= draw.random() < 0.5
        column["coder"] = column["coder"] if coder is None else coder
        too_short = column["coder"] == Coder.STATIC and column["count"] < FEWEST_STATIC
        if too_short or column["type"] == ColumnType.CONSTANT:
            column["coder"] = Coder.ADAPTIVE
    return table._replace(recipe=recipe)

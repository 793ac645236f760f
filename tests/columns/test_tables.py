"""Tables and logs through the public interface, as people really save them."""

import base64
import gzip
import io
import json
import lzma
import random
import re
import tarfile
import uuid

import numpy as np
import pytest
from archives import noise, pieces_of, prose, size_of
from tables import as_csv, as_json_lines, log_lines, order_rows, orders, payload_of

import kraft
from kraft.encoder.columns import trials
from kraft.encoder.columns.cutting import cut
from kraft.encoder.levels import LEVELS
from kraft.models import zstd
from kraft.models.piece import Codec

ROWS = order_rows(5000)
RECORDS = list(orders(5000))
LINES = list(log_lines(4000))
CSV, JSON, LOG = as_csv(ROWS), as_json_lines(RECORDS), b"".join(LINES)
ROW_BITS = 4 + np.log2(40) + 12 + 1.5
"""The entropy of an order: its pause, its city, its price and its note."""


def families(data, level):
    return {piece.codec for piece in pieces_of(kraft.compress(data, level))}


def sometimes(change, items, share=0.03):
    draw = random.Random(1)
    return [change(each, draw) if draw.random() < share else each for each in items]


def with_cells(change):
    return [[change(cell) for cell in row] for row in ROWS]


@pytest.mark.parametrize("level", range(1, 10))
def test_a_table_costs_little_more_than_its_entropy(level):
    assert families(CSV, level) == {Codec.COLUMNS}
    assert 1 < 8 * size_of(CSV, level) / (5000 * ROW_BITS) < 1.12


@pytest.mark.parametrize("level", [1, 6])
def test_a_log_is_far_smaller_than_under_xz(level):
    assert families(LOG, level) == {Codec.COLUMNS}
    assert size_of(LOG, level) < 0.6 * len(lzma.compress(LOG))


TRACE = b"Traceback:\n" + b"".join(
    b"\tat a.B%d.run(B.java:%d)\n" % (n % 3, 7 * n) for n in range(9)
)
COMMAS = with_cells(lambda cell: re.sub(r"^(\d+)\.", r"\1,", cell))
VALUES = [str(tuple(each.values())).encode() for each in RECORDS]
VARIANTS = {
    **{f"separator {each!r}": (CSV, as_csv(ROWS, delimiter=each)) for each in ";\t|\1 :"},
    "decimal commas": (CSV, as_csv(COMMAS, delimiter=";")),
    "quoted decimal commas": (CSV, as_csv(COMMAS)),
    "line breaks": (CSV, as_csv(with_cells(lambda cell: cell.replace(" t", '\n"t",')))),
    "all quoted": (CSV, as_csv(ROWS, quoting=1)),
    "CR LF": (CSV, CSV.replace(b"\n", b"\r\n")),
    "CR": (CSV, CSV.replace(b"\n", b"\r")),
    "a mark and a title": (CSV, b"\xef\xbb\xbfOrders, 2024\n\n" + CSV),
    "ragged": (CSV, as_csv(sometimes(lambda row, draw: [*row, ""][: draw.randint(4, 8)], ROWS))),
    "empty rows": (CSV, as_csv(sometimes(lambda *_: [], ROWS))),
    "a table from mid-line": (CSV, CSV[333:-9]),
    "JSON Lines": (CSV, JSON),
    "an array": (JSON, json.dumps(RECORDS).encode()),
    "an indented array": (JSON, json.dumps(RECORDS, indent=2).encode()),
    "missing keys": (
        JSON,
        as_json_lines(sometimes(lambda x, d: dict(list(x.items())[: d.randint(1, 6)]), RECORDS)),
    ),
    "reordered keys": (
        JSON,
        as_json_lines(sometimes(lambda x, _: dict(sorted(x.items())), RECORDS)),
    ),
    "SQL": (CSV, b"".join(b"INSERT INTO t VALUES %s;\n" % each for each in VALUES)),
    "SQL in one line": (CSV, b"INSERT INTO t VALUES " + b",".join(VALUES) + b";\n"),
    "stack traces": (LOG, b"".join(sometimes(lambda line, _: line + TRACE, LINES))),
    "a log from mid-line": (LOG, LOG[17:-5]),
}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("level", [1, 6])
def test_what_does_not_fit_costs_only_itself(name, level):
    clean, variant = VARIANTS[name]
    assert size_of(variant, level) < 1.1 * size_of(clean, level)


def float32(draw):
    return float(np.float32(1 + draw.random()))


@pytest.mark.parametrize(
    ("bits", "cell"),
    [
        (20, lambda draw: draw.getrandbits(20) - 500_000),
        (16, lambda draw: f"{draw.getrandbits(16):08}"),
        (16, lambda draw: draw.getrandbits(16) / 1000),
        (23, float32),
        (25, lambda draw: f"{draw.uniform(1, 10):.5f}e-{10 + draw.getrandbits(5)}"),
        (55, lambda draw: draw.random()),
        (16, lambda draw: f"192.168.{draw.getrandbits(8)}.{draw.getrandbits(8)}"),
        (128, lambda draw: f"{draw.getrandbits(128):032X}"),
        (122, lambda draw: uuid.UUID(int=draw.getrandbits(128), version=4)),
        (144, lambda draw: base64.b64encode(draw.randbytes(18)).decode()),
        (22, lambda draw: f"took {draw.getrandbits(10)} ms for job_{draw.getrandbits(12)}"),
    ],
)
def test_a_typed_field_costs_about_its_bits(bits, cell):
    draw = random.Random(bits)
    data = as_csv((number, cell(draw)) for number in range(4000))
    assert 8 * len(payload_of(data, 2)) / 4000 < 1.05 * bits + 0.7


@pytest.mark.parametrize(
    ("bits", "cell"),
    [
        (17, lambda draw: f"{np.float32(draw.randrange(102_400, 204_800) / 100):.6f}"),
        (32, lambda draw: f"2001:db8:{draw.getrandbits(16):x}:{draw.getrandbits(16):x}::1"),
    ],
)
def test_so_does_one_of_many_templates_once_those_are_compressed(bits, cell):
    draw = random.Random(bits)
    data = as_csv((number, cell(draw)) for number in range(4000))
    assert families(data, 2) == {Codec.COLUMNS}
    assert 8 * size_of(data, 2) / 4000 < 1.05 * bits + 0.7


@pytest.mark.parametrize("indent", [None, 2])
def test_a_map_of_records_costs_about_what_their_list_does(indent):
    by_id = {f"order-{number}": each for number, each in enumerate(RECORDS)}
    mapped, listed = (json.dumps(each, indent=indent).encode() for each in (by_id, RECORDS))
    assert size_of(mapped, 1) < 1.1 * size_of(listed, 1)


def test_the_samples_of_a_vcf_share_their_columns():
    draw = random.Random(0)

    def sample():
        depth = draw.getrandbits(4)
        return f"0|{draw.getrandbits(1)}:{depth},0:{depth}:-{depth * 0.3:.2f}"

    lines = [[1, 9 * n, ".", "A", "C", ".", "PASS", "DP=7", "GT"] for n in range(60)]
    data = as_csv([each + [sample() for _ in range(300)] for each in lines], delimiter="\t")
    assert 8 * size_of(data, 2) < 1.15 * 5 * 60 * 300


def test_tables_are_found_inside_tar_and_gzip():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for index, member in enumerate([noise(30_000), CSV, prose(60_000), LOG]):
            (info := tarfile.TarInfo(str(index))).size = len(member)
            tar.addfile(info, io.BytesIO(member))
    apart = 30_000 + size_of(CSV) + size_of(prose(60_000)) + size_of(LOG)
    assert Codec.COLUMNS in families(file.getvalue(), 6)
    assert size_of(file.getvalue()) < 1.05 * apart
    assert size_of(gzip.compress(CSV)) < 1.01 * size_of(CSV)


@pytest.mark.parametrize("level", [1, 2, 6])
@pytest.mark.parametrize("table", [CSV, JSON, LOG], ids=["CSV", "JSON", "log"])
def test_a_table_that_repeats_costs_what_it_does_once(table, level):
    once = table[: table.rindex(b"\n", 0, 100_000) + 1]
    assert size_of(9 * once, level) < 1.1 * size_of(once, level)


def test_mixing_is_used_where_it_does_better():
    """Mixing sees that a cell repeats the one before it in another spelling. Columns do not."""
    draw = random.Random(0)
    numbers = [draw.getrandbits(58) for _ in range(2000)]
    data = b"".join(b"%d,0.%d,%d%d\n" % (x, x, x % 97, x) for x in numbers)
    assert families(data, 6) == {Codec.MIXING}
    assert size_of(data) < len(payload_of(data, 6))


@pytest.mark.parametrize(("level", "peer"), [(1, 9), (2, 19)])
def test_other_bytes_are_as_small_as_under_zstd(level, peer):
    data = prose(200_000)
    assert families(data, level) == {Codec.ZSTD}
    assert size_of(data, level) <= 1.01 * len(zstd.zstd.compress(data, peer))
    assert families(noise(20_000), level) == {Codec.STORED}


@pytest.mark.parametrize("fill", range(4))
def test_no_value_makes_a_slot_of_another_column_known(fill):
    """This number's key differs from that of 0 as the stamps of two near columns do."""
    draw = random.Random(0)
    answers = [draw.randrange(10**6) for _ in range(1500)]
    picks = [0 if n == 3000 else draw.randrange(1, 1500) for n in range(10_000)]
    rows = [
        [
            *draw.choices(["ax", "bx"], k=fill),
            700934239960470272 + x,
            draw.randrange(4000),
            answers[x],
        ]
        for x in picks
    ]
    assert size_of(as_csv(rows), 2) < 45_000


@pytest.mark.parametrize("level", [2, 6])
def test_threads_give_the_same_bytes(monkeypatch, level):
    monkeypatch.setattr(trials, "_CELLS_FOR_A_THREAD", 500)
    columns = LEVELS[level].columns._replace(longest=1 << 18)
    monkeypatch.setitem(LEVELS, level, LEVELS[level]._replace(columns=columns))
    assert len({kraft.compress(LOG + CSV, level, threads=count) for count in (1, 2, 4)}) == 1


def test_three_columns_of_quoted_prose_are_a_table():
    draw, words = random.Random(0), prose(20_000).decode().split()
    data = as_csv(
        [n, f"{draw.choice(words)}, Inc", " ".join(draw.sample(words, 6))] for n in range(99)
    )
    assert len(cut(np.frombuffer(data, np.uint8), 1000).fields) == 3


def test_level_9_keeps_the_table_of_level_6_if_that_is_shorter(monkeypatch):
    monkeypatch.setitem(LEVELS, 9, LEVELS[9]._replace(columns=LEVELS[1].columns, zstd=1))
    assert size_of(LOG, 9) == size_of(LOG, 6)


def test_a_long_text_becomes_several_tables(monkeypatch):
    level = LEVELS[1]
    monkeypatch.setitem(LEVELS, 1, level._replace(columns=level.columns._replace(longest=1 << 16)))
    assert len(pieces_of(kraft.compress(CSV, 1))) >= len(CSV) >> 16
    assert size_of(CSV, 1) < len(lzma.compress(CSV))


DIGITS = np.random.default_rng(0).integers(0, 10, 300_000).astype(str)


@pytest.mark.parametrize(
    "data",
    [
        (",".join(DIGITS[:20_000]) + "\n") * 4,
        " ".join(DIGITS),
        "".join(DIGITS),
        "".join(f'{{"k{n:x}":{n},"j{n}":1}}\n' for n in range(20_000)),
        "".join('"""1,' * (n % 50) + f"{n}\n" for n in range(3000)),
        "".join(f"{n}\tx\t{'1.2:' * (n % 300)}\n" for n in range(900)),
        ",,,,,,,,,\n" * 30_000,
        "".join(f'{{""id"": {n * n}}} ' for n in range(60_000)),
        ("".join(DIGITS) * 2 + "\n" + "".join(DIGITS[::-1]) + ",1\n") * 4,
    ],
    ids=[
        "wide",
        "one line",
        "one number",
        "templates",
        "quotes",
        "long cells",
        "empty",
        "doubled quotes",
        "long numbers",
    ],
)
def test_odd_tables_are_restored_and_no_larger_than_under_zstd(data):
    assert size_of(data.encode(), 1) <= 1.01 * len(zstd.zstd.compress(data.encode(), 9)) + 100


@pytest.mark.parametrize("data", [CSV, JSON], ids=["csv", "json"])
def test_explain_shows_each_column(data):
    (piece,) = kraft.explain(data, level=2).to_dict()["pieces"]
    parts = {each["name"]: each for each in piece["parts"]}
    assert list(parts) == ["(template)", *RECORDS[0]]
    kinds = [each["detail"].split(",")[0] for each in parts.values()][1:]
    assert kinds == ["integer", "time", "category", "category", "decimal", "decimal", "category"]
    assert "given city" in parts["country"]["detail"] and "price" in parts["total"]["detail"]
    each_row = {name: each["bits"] / each["rows"] for name, each in parts.items()}
    assert 12 < each_row["price"] < 12.5 and each_row["total"] < 0.2

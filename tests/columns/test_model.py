"""Any text is cut and rendered exactly, and any plan codes any values."""

import random

import numpy as np
import pytest
from golden.columns import every_feature
from tables import (
    CONTEXT,
    as_csv,
    log_lines,
    order_rows,
    payload_of,
    piece_of,
    recoded,
    table_of,
    with_any_plans,
)

import kraft
from kraft.encoder.columns import encoding
from kraft.jit import kernel, u64
from kraft.models.columns import numerals
from kraft.support.wire import Fields, varints

SCRAPS = [
    *[
        "0",
        "7",
        "00",
        "12",
        "007",
        "255",
        "1999",
        "123456789",
        "18446744073709551615",
        "123456789012345678901234",
    ],
    *[
        "-",
        "-0",
        "-0.0",
        "-0.000000001",
        ".",
        ",",
        ".5",
        "1.50",
        "3.14159265358979",
        "0.10000000149011612",
        "1e-05",
        "1,5",
    ],
    *[
        "2024-02-30",
        "2024-13-01T24:00:60",
        "12:34:56.123456789",
        "1/2/2013",
        "17/May/2015:10:05:03",
    ],
    *[
        "10.0.0.1",
        "256.1.1.1",
        "1.2.3.4.5",
        "0x",
        "0x1F",
        "deadbeef01",
        "1b4e28ba-2fa1-11d2-883f-0016d3cca427",
    ],
    *[
        "Jan",
        "Dec",
        "T",
        "Z",
        "a",
        "word",
        "/a/b",
        '"',
        '""',
        "'",
        "\\",
        ":",
        ";",
        "=",
        "(",
        "),(",
        "{",
        "},{",
        "[",
        "]",
        "NULL",
        "é",
    ],
    *[" ", "   ", "\t", "\r", "\n", "\0", "\1", "\5", "Jan  5 01:02:03"],
]


def restored(payload, size):
    return piece_of(payload, size).decode(CONTEXT).tobytes()


@pytest.mark.parametrize("seed", range(150))
def test_any_rows_are_a_table_that_renders_exactly(seed, monkeypatch):
    """The encoder gives up on what it would render wrongly, so here it must not give up."""
    monkeypatch.setattr(encoding, "_MOST_TEXT", 2)
    draw = random.Random(seed)
    forms = [[draw.choices(SCRAPS, k=draw.randint(1, 4)) for _ in range(4)] for _ in range(2)]

    def cell(scraps):
        text = "".join(draw.choice(SCRAPS) if draw.random() < 0.02 else x for x in scraps)
        return "".join(
            draw.choice("0129") if x.isdigit() and draw.random() < 0.2 else x for x in text
        )

    separator = draw.choice([",", "\t", " ", ": "])
    lines = (separator.join(map(cell, draw.choice(forms))) + " " * 60 for _ in range(300))
    data = "\n".join(lines).encode()
    assert restored(payload_of(data), len(data)) == data


EXTREMES = [0, 1, -1, 10**18 - 1, 1 - 10**18, 2**31, 255]
TABLES = [
    as_csv(order_rows(2100)),
    b"".join(log_lines(300)),
    as_csv(
        [x + n % 2 * (x == 0) * n for x in random.Random(n).choices(EXTREMES, k=3)]
        for n in range(1100)
    ),
]


@pytest.mark.parametrize("seed", range(45))
def test_any_plans_restore_the_values(seed):
    data = TABLES[seed % len(TABLES)]
    table = with_any_plans(table_of(data, 9), random.Random(seed), every_feature())
    assert restored(recoded(table), len(data)) == data


@kernel
def _print(out, numbers, widths):
    at = 0
    for index in range(len(numbers)):
        if widths[index]:
            at = numerals.print_digits(out, at, u64(numbers[index]), widths[index])
        else:
            at = numerals.print_float32(out, at, np.int64(numbers[index]))
        out[at], at = 32, at + 1
    return at


def printed(numbers, widths):
    out = np.empty(40 * len(numbers) + 128, np.uint8)
    return (
        out[: _print(out, np.array(numbers, np.uint64), np.array(widths))]
        .tobytes()
        .decode()
        .split()
    )


def test_digits_are_those_that_python_prints():
    draw = random.Random(0)
    numbers = [10**n + step for n in range(20) for step in (-1, 0)] + [2**64 - 1]
    numbers += [draw.getrandbits(draw.randint(1, 64)) for _ in range(5000)]
    widths = [draw.randint(1, 20) for _ in numbers]
    assert printed(numbers, widths) == [f"{x:0{w}}" for x, w in zip(numbers, widths, strict=True)]


def test_a_float32_is_printed_as_python_prints_it():
    floats = (10 ** np.random.default_rng(0).uniform(-3.9, 7, 20_000)).astype(np.float32)
    assert printed(floats.view(np.uint32), [0] * len(floats)) == list(map(repr, floats.tolist()))


def test_a_changed_payload_is_an_error_or_some_text():
    draw, data = random.Random(0), TABLES[1]
    payload, refused = payload_of(data, 6), 0
    for _ in range(300):
        changed = bytearray(payload)
        changed[draw.randrange(len(changed))] ^= 1 << draw.randrange(8)
        try:
            assert len(restored(changed, len(data))) == len(data)
        except kraft.KraftError:
            refused += 1
    assert refused > 100


def test_a_further_field_is_a_newer_format():
    fields = Fields(payload_of(TABLES[0]))
    sizes = [fields.number("size", 0, 1 << 30) for _ in range(8)]
    with pytest.raises(kraft.NewerFormatError, match="field number 23"):
        restored(varints(*sizes[:-1], 24) + fields.rest(), len(TABLES[0]))

"""The table of families: its rows, what a piece needs, and pieces inside pieces."""

import gzip
import random
import subprocess
import sys

import numpy as np
import pytest
from archives import as_array, noise, prose

import kraft
from kraft import CorruptError
from kraft.formats.bases import NO_BASE
from kraft.models import lz77
from kraft.models.piece import Codec, Piece, no_progress
from kraft.models.table import Context, Family, StoredPiece, family_of, pack_pieces
from kraft.support.wire import Fields
from kraft.transforms.transform import Transform


@pytest.mark.parametrize("codec", Codec)
def test_each_id_has_a_row(codec):
    assert isinstance(family_of(codec), Family | Transform)


def test_what_a_piece_needs_is_read_without_numba_or_torch():
    program = """
import sys
from kraft.models.registry import model_needed, needs_base
payloads = {1: b"", 16: b"abcdefghi", 17: b"abcdefghi", 18: b"\\3a/b\\1z" + bytes(16), 99: b""}
print(*(model_needed(codec, memoryview(each)) for codec, each in payloads.items()))
print(needs_base(4), needs_base(3), "numba" in sys.modules, "torch" in sys.modules)
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert run.stdout == "None 6162636465666768 61626364 a/b@7a None\nTrue False False False\n"


def test_pieces_nest_but_only_two_deep():
    pieces = [Piece(Codec.STORED, [(0, 1), (2, 3)], b"ac"), Piece(Codec.STORED, [(1, 2)], b"b")]
    stored = b"".join(pack_pieces(pieces))
    piece = StoredPiece(Codec.STORED, [(0, 3)], memoryview(b"abc"))
    context = Context(no_progress, NO_BASE, None, 1).nested(no_progress)
    for _ in range(2):
        inner = piece.nested(Fields(stored), 2, 3)
        assert inner.decode(context).tobytes() == b"abc"
        piece = inner.pieces[0]
    with pytest.raises(CorruptError, match="too deep"):
        piece.nested(Fields(stored), 2, 3)


def modules_after_reading(tmp_path, data):
    (tmp_path / "archive").write_bytes(kraft.compress(data))
    program = """
import sys
from kraft.container.frames import read_records
from kraft.container.reader import decode_records
from kraft.container.resources import Resources
records = read_records(open(sys.argv[1], "rb").read)
print(sum(map(len, decode_records(records, Resources(1), lambda _: None))), *sys.modules)
"""
    command = [sys.executable, "-c", program, tmp_path / "archive"]
    size, *modules = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.split()
    assert int(size) == len(data)
    return modules


def test_stored_bytes_and_a_few_matches_are_read_without_numba(tmp_path):
    assert "numba" not in modules_after_reading(tmp_path, noise(1 << 16) * 5)


def test_the_reader_imports_no_encoder(tmp_path):
    modules = modules_after_reading(tmp_path, gzip.compress(prose(9000)))
    assert "numba" in modules and not [each for each in modules if "kraft.encoder" in each]


@pytest.mark.parametrize("count", [0, 1, 60, 3000])
def test_both_appliers_of_matches_agree_with_a_plain_loop(count):
    draw, data, literals, matches = random.Random(count), bytearray(b"a"), bytearray(b"a"), []
    for _ in range(count):
        distance, length = draw.randint(1, min(len(data), 50)), draw.randint(1, 40)
        matches.append((len(data), len(data) + length, distance))
        for _ in range(length):
            data.append(data[-distance])
        data += (fresh := draw.randbytes(draw.randrange(4)))
        literals += fresh
    table, restored = np.array(matches, np.int64).reshape(-1, 3), np.zeros(len(data), np.uint8)
    lz77.apply_matches(restored, as_array(literals), table)
    assert restored.tobytes() == data
    assert lz77.take_literals(restored, table).tobytes() == literals

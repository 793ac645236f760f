"""The table of families: its rows, what a piece needs, and pieces inside pieces."""

import subprocess
import sys

import pytest

from kraft import CorruptError
from kraft.formats.bases import NO_BASE
from kraft.models.piece import Codec, Piece, no_progress
from kraft.models.table import Context, Family, StoredPiece, family_of, pack_pieces
from kraft.support.wire import Fields


@pytest.mark.parametrize("codec", Codec)
def test_each_id_has_a_row(codec):
    assert isinstance(family_of(codec), Family)


def test_what_a_piece_needs_is_read_without_numba_or_torch():
    program = """
import sys
from kraft.models.table import model_needed, needs_base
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

"""The format page is enough to decode the golden files."""

import pytest
from archives import pieces_of
from columns import reference
from golden.reading import ENTRIES, FILES, digest

from kraft.models.piece import Codec


@pytest.mark.parametrize("name", [name for name in ENTRIES if name.startswith("columns-")])
def test_the_page_decodes_the_golden_file(name):
    pieces = pieces_of((FILES / name).read_bytes())
    assert {piece.codec for piece in pieces} == {Codec.COLUMNS}
    data = b"".join(reference.decode_payload(piece.payload) for piece in pieces)
    assert digest(data) == ENTRIES[name]["sha256"]

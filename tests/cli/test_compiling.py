"""`--compile`."""

from pathlib import Path

import pytest

from kraft.cli import compiling
from kraft.cli.display import Display
from kraft.models.registry import FAMILIES, TRANSFORMS, Codec
from kraft.models.table import StoredPiece


def test_it_runs_every_family_and_transform_that_needs_no_network(monkeypatch):
    """A new one needs a file in `specimens`."""
    seen, decode = set(), StoredPiece.decode
    monkeypatch.setattr(StoredPiece, "decode", lambda *x: seen.add(x[0].codec) or decode(*x))
    compiling.fill_cache(Display(-1))
    assert {*FAMILIES, *TRANSFORMS} - seen == {Codec.BYTE_TRANSFORMER, Codec.LANGUAGE}


@pytest.mark.parametrize("arguments", [[], ["file"]])
def test_a_cache_that_cannot_be_written_is_an_error(command, monkeypatch, arguments):
    Path("file").touch()
    monkeypatch.setenv("KRAFT_CACHE_DIR", "file")
    status, _, messages = command("--compile", *arguments)
    assert (status, "file" in messages) == (1, True)

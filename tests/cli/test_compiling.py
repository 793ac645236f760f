"""`--compile`."""

import gc
import re
from pathlib import Path

import pytest
from networks import tiny_model
from numba.core.registry import CPUDispatcher

from kraft.api.models import resolve_model
from kraft.cli import compiling
from kraft.cli.display import Display
from kraft.models.registry import FAMILIES, TRANSFORMS, Codec
from kraft.models.table import StoredPiece

OTHER_MODELS = re.compile(r"\.(llm|transformer)\.|\.taps\.|\.executor\.")


def test_it_runs_every_family_transform_and_kernel_that_needs_no_language_model(monkeypatch):
    """A new one needs a file in `specimens`."""
    seen, decode = set(), StoredPiece.decode
    monkeypatch.setattr(StoredPiece, "decode", lambda *x: seen.add(x[0].codec) or decode(*x))
    compiling.fill_cache(Display(-1), resolve_model(tiny_model()))
    assert {*FAMILIES, *TRANSFORMS} - seen <= {Codec.BYTE_TRANSFORMER, Codec.LANGUAGE}
    idle = [
        f"{kernel.__module__}.{kernel.__name__}"
        for kernel in gc.get_objects()
        if type(kernel) is CPUDispatcher and "kraft." in kernel.__module__ and not kernel.overloads
    ]
    needed = "encoder", "formats", "transforms", "models"
    assert not [x for x in idle if x.split(".")[1] in needed and not OTHER_MODELS.search(x)]


@pytest.mark.parametrize("arguments", [[], ["file"]])
def test_a_cache_that_cannot_be_written_is_an_error(command, monkeypatch, arguments):
    Path("file").touch()
    monkeypatch.setenv("KRAFT_CACHE_DIR", "file")
    status, _, messages = command("--compile", *arguments)
    assert (status, "file" in messages) == (1, True)

"""The public API is what the user's pages show, and all of it has docstrings."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MODULES = [
    "kraft",
    "kraft.coders",
    "kraft.coders.steps",
    "kraft.info",
    "kraft.integrations.dask",
    "kraft.integrations.fsspec",
    "kraft.integrations.numcodecs",
    "kraft.integrations.zarr",
    "kraft.universal",
]
FOR_DEVELOPERS = re.compile("architecture|benchmarks|format")
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
MANUAL = "".join(page.read_text("utf-8") for page in PAGES if not FOR_DEVELOPERS.search(page.name))
QUOTED = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`.*?`", MANUAL, re.DOTALL))))


def members_of(kind):
    """What kraft adds to a class. What a base from elsewhere declares is documented there."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("kraft")]
    others = [base for base in kind.__mro__ if base not in ours]
    theirs = {name for base in others for name in [*vars(base), *inspect.get_annotations(base)]}
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    return {name: getattr(kind, name) for name in sorted(names - theirs)}


def surface_of(module_name):
    module = importlib.import_module(module_name)
    for name in module.__all__:
        yield name, (value := getattr(module, name))
        if inspect.isclass(value):
            yield from ((f"{name}.{each}", own) for each, own in members_of(value).items())


@pytest.mark.parametrize("module", MODULES)
def test_everything_public_has_a_docstring(module):
    code = [(name, x) for name, x in surface_of(module) if callable(x) or isinstance(x, property)]
    assert [name for name, each in code if not inspect.getdoc(each)] == []


@pytest.mark.parametrize("module", MODULES)
def test_everything_public_is_in_the_manual(module):
    assert [name for name, _ in surface_of(module) if name.rpartition(".")[2] not in QUOTED] == []


def test_the_manual_and_the_examples_import_nothing_else():
    examples = [path.read_text("utf-8") for path in ROOT.glob("examples/**/*.py")]
    lines = re.findall(r"^from (kraft[\w.]*) import (.*)", "".join([MANUAL, *examples]), re.M)
    assert lines
    for module, names in lines:
        assert module in MODULES
        assert set(names.split(", ")) <= set(importlib.import_module(module).__all__)

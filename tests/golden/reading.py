"""Decode the golden files. In `tests/`, `python -m golden.reading [PATTERN...]` needs no pytest.

A file's name says how it is read. Its entry in the manifest has the SHA-256 of the result, and
names the base or model that it needs, which is another golden file.
"""

import fnmatch
import hashlib
import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import kraft
from kraft.support.wire import Fields, varints

FILES = Path(__file__).with_name("files")
MANIFEST = Path(__file__).with_name("manifest.json")
ENTRIES = json.loads(MANIFEST.read_bytes())
OFFLINE = [name for name, entry in ENTRIES.items() if "/" not in entry.get("model", "")]
"""All but the archives whose model is on the Hugging Face hub."""


def listed(records):
    return b"".join(varints(len(each)) + each for each in records)


def _unlisted(stored):
    fields = Fields(stored)
    while fields.remaining:
        yield fields.take(fields.number("length of a record", 0, fields.remaining))


def path_of(name, scratch):
    """A golden file's content, put in `scratch`. That of `*.folder.kft` is a tar of a folder."""
    path, content = Path(scratch, name.partition(".")[0]), decoded(name)
    if not name.endswith(".folder.kft"):
        path.write_bytes(content)
        return path
    path.mkdir()
    with tarfile.open(fileobj=io.BytesIO(content)) as folder:
        for member in folder:
            (path / member.name).write_bytes(folder.extractfile(member).read())
    return path


def model_of(name, scratch):
    if name.endswith(".kmodel"):
        return kraft.load_model(FILES / name)
    if name not in ENTRIES:
        return kraft.load_model(name)
    with mock.patch("kraft.models.llm.cache.cache_folder", lambda: Path(scratch)):
        return kraft.load_model(path_of(name, scratch), device="cpu")


def decoded(name, model=None):
    stored, entry = (FILES / name).read_bytes(), ENTRIES[name]
    if name.endswith(".payload"):
        from golden.codes import decode

        return decode(name, stored)
    if name.endswith(".kmodel"):
        return kraft.Model.from_bytes(stored).id.encode()
    with tempfile.TemporaryDirectory() as scratch:
        base = path_of(entry["base"], scratch) if "base" in entry else None
        model = model or (model_of(entry["model"], scratch) if "model" in entry else None)
        if name.endswith(".records"):
            check = not name.endswith(".unchecked.records")
            return listed(model.decompress_records(_unlisted(stored), check=check))
        return kraft.decompress(stored, base=base, model=model, threads=1)


def digest(content):
    return hashlib.sha256(content).hexdigest()


def decodes_rightly(name, model=None):
    return digest(decoded(name, model)) == ENTRIES[name]["sha256"]


def main(patterns):
    chosen = [name for each in patterns for name in fnmatch.filter(ENTRIES, each)]
    wrong = 0
    for name in dict.fromkeys(chosen) if patterns else OFFLINE:
        right = decodes_rightly(name)
        print("ok   " if right else "WRONG", name, flush=True)
        wrong += not right
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Add the golden files that are missing. In `tests/`: `python -m golden.make [MODULE...]`.

A file that exists is never written again, since it stands for those that users hold. To cover
something new, yield a new name from one of the modules below.
"""

import importlib
import json
import sys

from golden.reading import ENTRIES, FILES, MANIFEST, decodes_rightly, digest

MODULES = (
    "container mixing columns dense tensors arrays media pixels packed jpeg trained language codes"
)


def add(golden):
    needs = {"base": golden.base, "model": golden.model}
    entry = {"sha256": digest(golden.content)} | {key: name for key, name in needs.items() if name}
    with (FILES / golden.name).open("xb") as file:
        file.write(golden.stored)
    ENTRIES[golden.name] = entry
    try:
        assert decodes_rightly(golden.name), f"{golden.name} does not decode to its content"
    except BaseException:
        (FILES / golden.name).unlink()
        raise
    lines = (f"{json.dumps(name)}: {json.dumps(ENTRIES[name])}" for name in sorted(ENTRIES))
    MANIFEST.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"{len(golden.stored):7} {golden.name}")


if __name__ == "__main__":
    for module in sys.argv[1:] or MODULES.split():
        for golden in importlib.import_module(f"golden.{module}").files():
            if golden.name not in ENTRIES:
                add(golden)

import pytest
from golden.reading import ENTRIES, FILES

from kraft.container.index import BlockMap
from kraft.container.needs import needs_of
from kraft.container.transport import FileInput


@pytest.mark.parametrize("name", [name for name in ENTRIES if name.endswith(".kft")])
def test_a_golden_file_needs_what_its_manifest_gives_it(name):
    with (FILES / name).open("rb") as file:
        needs = needs_of(source := FileInput(file), BlockMap(source))
    assert (needs.base, len(needs.models)) == ("base" in ENTRIES[name], "model" in ENTRIES[name])

import pytest
from archives import BLOCK

from kraft.encoder import writer


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(writer, "GEOMETRY", dict.fromkeys(range(1, 10), (BLOCK, 4 * BLOCK)))

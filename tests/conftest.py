import pytest
from archives import BLOCK, blocks_of


@pytest.fixture
def small_blocks():
    with blocks_of(BLOCK, 4 * BLOCK):
        yield

"""The integer products of the Numba back end, which each processor gets in other instructions."""

import numpy as np
import pytest

from kraft.jit import kernel
from kraft.jit.lanes import store
from kraft.jit.products import TILE_ROWS, panel_products
from kraft.models.transformer.numba_backend.layout import write_panels


@kernel
def multiply(out, panel, factors):
    rows, terms = factors.shape
    sums = panel_products(panel, 0, terms, factors, 0, terms, rows)
    for row in range(rows):
        store(out, 16 * row, sums[row])


@pytest.mark.parametrize("rows", range(1, TILE_ROWS + 1))
@pytest.mark.parametrize("terms", [16, 48, 512])
def test_they_equal_numpys_up_to_the_extremes(rows, terms):
    draw = np.random.default_rng(terms)
    weights = draw.integers(-127, 128, (terms, 16), np.int8)
    factors = draw.integers(-32767, 32768, (rows, terms), np.int16)
    weights[:, :2], factors[-1, terms // 2 :] = (127, -127), 32767
    write_panels(weights, panel := np.empty(weights.size, np.int8))
    multiply(out := np.empty((rows, 16), np.int32), panel, factors)
    assert np.array_equal(out, factors.astype(np.int64) @ weights)

import numpy as np
import pytest

from kraft import CorruptError, coders


def test_a_sampled_escape_is_pushed_back_or_refused():
    table = coders.TableSet(coders.Uniform(4), escape=0.5)[0]
    random, refused = np.random.default_rng(0), 0
    for _ in range(400):
        stack = coders.AnsStack(payload := random.bytes(31) + b"\1")
        try:
            symbol = stack.pop(table)
        except CorruptError:
            refused += 1
        else:
            stack.push(symbol, table)
        assert stack.to_bytes() == payload
    assert 0 < refused < 40


@pytest.mark.parametrize("symbol", [-(2**31), 2**31 - 1])
def test_the_ends_of_int32_escape(symbol):
    table, stack = coders.TableSet(coders.Uniform(4))[0], coders.AnsStack()
    stack.push(symbol, table)
    assert stack.pop(table) == symbol

"""docs/format/tensors.md, followed one number at a time."""

import numpy as np
import pytest
from weights import matrix, stored_as, tuned

from kraft.coders.interleaved import read_tables
from kraft.coders.number_lists import unpack_numbers
from kraft.models.tensors import scaled
from kraft.models.tensors.elements import ELEMENTS
from kraft.support.wire import Fields

ANY = "number", 0, 1 << 40


class Stack:
    def __init__(self, fields):
        stored = bytes(fields.take(fields.number(*ANY)))
        self.words = np.frombuffer(stored[:-65], "<u2").tolist()
        self.states = np.frombuffer(stored[-65:-1], "<u4").tolist()

    def _step(self, counts):
        bits = [state % (1 << count) for state, count in zip(self.states, counts, strict=True)]
        for lane in reversed(range(16)):
            self.states[lane] >>= counts[lane]
            if self.states[lane] < 1 << 16:
                self.states[lane] = self.states[lane] << 16 | self.words.pop()
        return bits

    def take(self, counts):
        low = self._step([min(count, 16) for count in counts])
        high = self._step([max(count - 16, 0) for count in counts])
        return [a | b << 16 for a, b in zip(low, high, strict=True)]


def read_scales(fields, count):
    columns, common = fields.number(*ANY), fields.number(*ANY)
    rows, columns = (
        unpack_numbers(fields, size, 62, wide=False) if fields.number(*ANY) else np.ones(size, int)
        for size in (count // columns, columns)
    )
    return (common + rows[:, None] + columns).ravel().tolist()


def decode_scaled(payload, bases):
    fields = Fields(payload)
    width, m, _, fineness, signed, fewest, most, coarseness, tables = bytes(fields.take(9))
    b = 8 * width - 1
    scales = [scale - 384 * (b - m < 8) for scale in read_scales(fields, len(bases))]
    grids = [min(max((s >> 2) + m - fineness - 1, 0), 2 ** (b - m) - 1) for s in scales]
    indexes = []
    for base, scale, grid in zip(bases, scales, grids, strict=True):
        below = 4 * (max(grid + 1, base % 2**b >> m) - m + fineness + 1) - 1 - scale
        indexes.append(min(max(below, 0) >> coarseness, tables - 1))
    coder = read_tables(fields)
    tokens = coder.decode(fields.take(fields.number(*ANY)), len(bases), indexes).tolist()
    stacks, words = (Stack(fields), Stack(fields)), []
    for first in range(0, len(bases), 16):
        group = list(zip(tokens[first : first + 16], bases[first:], grids[first:], strict=False))
        further = [max(token - 3 >> most - 1, 1) - 1 for token, _, _ in group]
        plain = [
            (f + fewest) * (token > 2) for f, (token, _, _) in zip(further, group, strict=True)
        ]
        cells, cuts = [], []
        for lane, bits in enumerate(stacks[0].take(plain)):
            token, base, grid = group[lane]
            d = token - 3 - (further[lane] << most - 1) << plain[lane] | bits
            e = min(max(base % 2**b >> m, 1) - 1, grid)
            c = (d >> 1 ^ -(d & 1) if signed else d) + (base % 2**b - (e << m) >> grid - e)
            cells.append((int(c < 0), c := max(c, ~c)))
            cuts.append((token > 2) * (min(max(m + 1 - c.bit_length(), 0), grid) if c else b))
        for lane, bits in enumerate(stacks[1].take(cuts)):
            (token, base, grid), (flip, c), cut = group[lane], cells[lane], cuts[lane]
            word = (base >> b ^ flip) << b | (c and (c << cut) + (grid - cut << m)) | bits
            words.append([base, 0, 1 << b, word][min(token, 3)])
    assert all(not stack.words and stack.states == [1 << 16] * 16 for stack in stacks)
    return words


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
@pytest.mark.parametrize("has_base", [False, True])
def test_the_scaled_payload_follows_its_specification(dtype, has_base):
    before, element = matrix(48, 64, spread=1), ELEMENTS[dtype]
    after = tuned(before, size=0.2) * (np.arange(64) % 9 > 0)
    base, data = (np.frombuffer(stored_as(dtype, each)[2], np.uint8) for each in (before, after))
    payload = scaled.encode(data, element, 64, base if has_base else None, 2)
    bases, words = (each.view(f"<u{element.width}") for each in (base, data))
    assert decode_scaled(payload, (bases * has_base).tolist()) == words.tolist()

"""What each byte costs under the mixing engine, read off the range coder."""

import numpy as np

from kraft.coders import range_steps
from kraft.coders.range_steps import Buffer, Coder
from kraft.jit import i64, kernel, readonly
from kraft.models.costs import Bits
from kraft.models.mixing.engine import Engine
from kraft.models.mixing.journal import Journal
from kraft.models.mixing.step import Tables, code_byte
from kraft.models.piece import Bytes, Progress

_SLICE = 1 << 17


@kernel
def _meter(
    tables: Tables, journal: Journal | None, data: Bytes, coder: Coder, buffer: Buffer, bits: Bits
) -> None:
    range_steps.start(coder, buffer, False)
    before = 0.0
    for index in range(len(data)):
        code_byte(tables, coder, buffer, i64(data[index]), False, journal)
        after = range_steps.bits_spent(coder)
        bits[index], before = after - before, after


def meter(engine: Engine, data: Bytes, progress: Progress, journal: Journal | None = None) -> Bits:
    """Run `engine`, which has room for `data`, over it. The code is not kept."""
    data, bits = readonly(data), np.empty(len(data), np.float32)
    coder, nowhere = np.zeros(3, np.uint64), np.empty(0, np.uint8)
    for start in range(0, len(data), _SLICE):
        part = slice(start, start + _SLICE)
        _meter(engine.tables, journal, data[part], coder, nowhere, bits[part])
        progress(len(data[part]))
    return bits

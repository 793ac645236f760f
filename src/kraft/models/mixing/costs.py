"""What each byte costs under the mixing engine, read off the range coder."""

import numpy as np

from kraft.coders import range_steps
from kraft.coders.range_steps import Buffer, Coder
from kraft.jit import i64, kernel, readonly
from kraft.models.costs import Bits, Costs, counted, spread
from kraft.models.mixing.codec import Description
from kraft.models.mixing.engine import Engine
from kraft.models.mixing.journal import Journal
from kraft.models.mixing.step import Tables, code_byte
from kraft.models.mixing.transforms import Pairs
from kraft.models.piece import Bytes, Progress, scaled
from kraft.support.wire import Fields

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


def _detail(description: Description) -> str:
    recipe = description.recipe
    words = [counted(len(recipe.contexts), "context"), counted(len(recipe.matches), "match", "es")]
    for each in description.transforms:
        pairs = isinstance(each, Pairs)
        words.append("pairs of bytes joined" if pairs else "call targets made absolute")
    return ", ".join(words)


def measure(payload: memoryview, data: Bytes, progress: Progress) -> Costs:
    fields = Fields(payload)
    description = Description.read(fields, len(data))
    coded, widths = data, []
    for transform in description.transforms:
        coded = transform.apply(coded)
        if isinstance(transform, Pairs):
            width_of = np.ones(256, np.uint8)
            width_of[[code for code, _ in transform.codes]] = 2
            widths.append(width_of[coded])
    engine = Engine(description.recipe, description.tree, len(coded))
    bits = meter(engine, coded, scaled(progress, len(coded), len(data)))
    for each in reversed(widths):
        bits = spread(bits, each)
    return Costs("context mixing", _detail(description), fields.position, bits)

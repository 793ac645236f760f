"""What each byte costs under a language model."""

import numpy as np

from kraft.models.costs import Costs, counted, spread
from kraft.models.llm.header import Header
from kraft.models.llm.model import LanguageModel
from kraft.models.piece import Bytes, Progress
from kraft.support.wire import Fields


def measure(
    payload: memoryview,
    data: Bytes,
    progress: Progress,
    model: LanguageModel,
    level: int,
    threads: int,
) -> Costs:
    """The line layout counts as data, and its bits go evenly to the white space."""
    fields = Fields(payload)
    header = Header.read(fields, len(data))
    coded = model.encode(data.tobytes(), level, progress, threads)
    assert coded is not None
    bits = spread(coded.token_bits, np.diff(coded.token_ends, prepend=0))
    gaps = np.flatnonzero((data == ord(" ")) | (data == ord("\n")))
    bits[gaps] += 8 * len(header.layout) / max(len(gaps), 1)
    detail = f"{model.identity.name}, {counted(header.plan.tokens, 'token')}"
    return Costs("language model", detail, fields.position - len(header.layout), bits)

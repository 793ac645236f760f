"""Write frames of sound as an array's payload, with each pair of channels in one column."""

import dataclasses

import numpy as np

from kraft.models.arrays import choices, residuals
from kraft.models.arrays.adaptive import Adaptive
from kraft.models.arrays.bits import Values, signed_varints
from kraft.models.arrays.layout import Column
from kraft.models.arrays.mappings import Node
from kraft.models.piece import Bytes, Progress
from kraft.support.wire import varints

PREDICTORS = {
    **dict.fromkeys([3, 4, 5], Adaptive(vectors=2)),
    6: Adaptive(),
    **dict.fromkeys([7, 8], Adaptive(vectors=4, interval=64, fading=140)),
    9: Adaptive(vectors=4, interval=32, fading=80),
}
"""By level. Below these, sound is an ordinary array, which decodes ten times as fast."""


def _write_column(values: Values, predictor: Adaptive) -> bytes:
    head, used = b"", int(np.bitwise_or.reduce(values))
    # As in 20 bits that are stored as 24.
    if (step := used & -used) > 1:
        head = varints(Node.QUOTIENTS, step, Node.CONSTANT) + signed_varints(0)
        values //= step
    predictor.run(values, decoding=False)
    nowhere = np.zeros(len(values), np.bool_)
    detail, contexts = choices.choose_detail(values, nowhere), choices.size_contexts((1,))[:2]
    coded = residuals.encode(values, nowhere, detail, contexts)
    return head + varints(Node.ADAPTIVE) + predictor.to_bytes() + coded


def encode(data: Bytes, channels: Column, level: int, progress: Progress) -> bytes:
    """The payload for up to `MAX_SLAB` samples, where `channels` describes one frame."""
    records, count = data.reshape(-1, channels.size), channels.repeats
    columns = [dataclasses.replace(channels, repeats=min(left, 2)) for left in range(count, 0, -2)]
    parts = [varints(len(records), len(columns)), *(each.to_bytes() for each in columns)]
    for index, column in enumerate(columns):
        predictor = dataclasses.replace(PREDICTORS[level], channels=column.repeats)
        # Under the noise of 8 bits, far neighbours have little to add.
        if column.word.itemsize == 1:
            predictor = dataclasses.replace(predictor, vectors=predictor.vectors // 2)
        parts.append(_write_column(column.take(records, index * columns[0].size), predictor))
        progress(0)
    return b"".join(parts)

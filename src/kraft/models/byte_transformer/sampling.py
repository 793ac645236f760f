"""Draw from a network: continue a text, or complete an image."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kraft.errors import ArrayError
from kraft.models.byte_transformer.executor import Executor
from kraft.models.byte_transformer.network import SYMBOLS
from kraft.models.piece import Bytes


def continued(
    executor: Executor, prefix: bytes, size: int, end: int, temperature: float, seed: int | None
) -> Bytes:
    """`prefix`, then bytes that are drawn until there are `size` in all or one equals `end`."""
    if not 0 <= temperature < math.inf:
        raise ValueError(f"temperature must be 0 or more, not {temperature}")
    data, rng = np.zeros(size, np.uint8), np.random.default_rng(seed)
    data[: len(prefix)] = np.frombuffer(prefix, np.uint8)
    for index, logits in enumerate(executor.logits(data)):
        if index >= len(prefix):
            # Under Gumbel noise, each logit is the greatest with its softmax probability.
            data[index] = np.argmax(logits + temperature * rng.gumbel(size=SYMBOLS))
            if data[index] == end:
                return data[:index]
    return data


def completed(
    executor: Executor, top: ArrayLike, temperature: float, seed: int | None
) -> NDArray[Any]:
    """The whole image whose first rows are `top`."""
    architecture, rows = executor.network.architecture, np.asarray(top)
    assert architecture.image
    height, *row = architecture.image
    shapes = [tuple(row), *[(row[0],)] * (row[1] == 1)]
    if rows.dtype != np.uint8 or rows.shape[1:] not in shapes or len(rows) > height:
        raise ArrayError(
            f"the model completes up to {height} rows of uint8, each of the shape {shapes[-1]}, "
            f"not {rows.dtype} of the shape {rows.shape}; pass the top of such an image"
        )
    data = continued(executor, rows.tobytes(), architecture.image_bytes, -1, temperature, seed)
    return data.reshape(height, *rows.shape[1:])

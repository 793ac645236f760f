"""A transformer's quantised weights, and what either back end makes of them."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.shape import Shape

Floats = NDArray[np.float32]
LAYER_MATRICES = "heads", "merge", "up", "down"


@dataclass(frozen=True)
class Weights:
    """Quantised weights by name. A matrix is int8, inputs by outputs, with a step per output."""

    shape: Shape
    tensors: dict[str, NDArray[Any]]

    def described(self) -> str:
        """The shape as JSON, without the departures from Llama that it does not make."""
        always = "biased", "tied"
        fields = {name: x for name, x in asdict(self.shape).items() if x or name in always}
        return json.dumps(fields, sort_keys=True)

    def digest(self) -> bytes:
        """The SHA-256 of all that decides the predictions."""
        digest = hashlib.sha256(self.described().encode())
        for name, tensor in sorted(self.tensors.items()):
            digest.update(name.encode())
            digest.update(tensor.data)
        return digest.digest()


def cache_bytes(shape: Shape, pattern: Pattern, streams: int, length: int) -> int:
    """The most that the KV cache of all layers takes."""
    tokens = pattern.block * sum(pattern.kept_blocks(length))
    tokens, channels = tokens + -tokens % 16, shape.head_size + -shape.head_size % 16
    return streams * tokens * shape.layers * shape.key_heads * 2 * (channels + 4)


class Streams(Protocol):
    """Independent streams of tokens that advance together, and their KV cache."""

    def advance(self, tokens: NDArray[np.integer[Any]]) -> Floats:
        """Read (streams, n) more tokens, and return the state after each: (streams, n, width).

        The last streams may be left out, which ends them. The states do not depend on how the
        tokens are shared out among calls.
        """

    def logits(self, states: Floats) -> Floats:
        """From (rows, width) of states to the natural logits of the tokens that follow."""


class Transformer(Protocol):
    """Weights that are ready to run. It keeps no state, so threads share it."""

    shape: Shape
    rows_per_pass: int
    """About so many tokens are best run together."""
    logits_at_once: int

    @property
    def device(self) -> object: ...

    def streams(self, pattern: Pattern, count: int, length: int, threads: int = 1) -> Streams:
        """Requires that the pattern's horizon lies within the trained length."""

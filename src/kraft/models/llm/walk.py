"""Cut a text into streams, and walk over them to encode or to decode.

The level sets their number. More streams are faster, and each starts without a context.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from kraft.coders.range_steps import Buffer
from kraft.models.llm import token_coder
from kraft.models.llm.header import Plan, Tuning
from kraft.models.llm.token_coder import TokenCoder
from kraft.models.llm.vocabulary import Tokens, Vocabulary
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.shape import Shape
from kraft.models.transformer.torch_backend.attention import cache_bytes
from kraft.models.transformer.torch_backend.devices import paced
from kraft.models.transformer.torch_backend.forward import Streams, Transformer

MAX_CACHE_BYTES = 1 << 30

_LOGITS_AT_ONCE = {"cpu": 1 << 21, "cuda": 1 << 24}
_TEMPORARY_BYTES = 192 << 20


class _Level(NamedTuple):
    most_streams: int
    shortest_stream: int
    pattern: Pattern


LEVELS = {
    1: _Level(128, 128, Pattern(16, 7, 1, 0, 8)),
    2: _Level(96, 192, Pattern(16, 9, 1, 0, 10)),
    3: _Level(64, 256, Pattern(16, 11, 1, 0, 12)),
    4: _Level(48, 384, Pattern(16, 15, 1, 0, 16)),
    5: _Level(40, 512, Pattern(16, 19, 1, 0, 20)),
    6: _Level(32, 768, Pattern(16, 23, 1, 0, 24)),
    7: _Level(16, 1536, Pattern(32, 21, 1, 2, 64)),
    8: _Level(12, 3072, Pattern(32, 29, 1, 2, 96)),
    9: _Level(8, 6144, Pattern(32, 43, 1, 4, 128)),
}


def plan_for(level: int, tokens: int, shape: Shape) -> Plan:
    """The plan depends on nothing else, so every machine writes the same archive."""
    if level not in LEVELS:
        raise ValueError(f"level must be from 1 to 9, not {level}")
    most, shortest, pattern = LEVELS[level]
    pattern = pattern.within(shape.trained_length)
    affordable = MAX_CACHE_BYTES // cache_bytes(shape, pattern, 1, tokens)
    return Plan(tokens, max(min(most, affordable, tokens // shortest), 1), pattern, Tuning())


def memory_needed(shape: Shape, plan: Plan) -> int:
    """The most that a walk allocates."""
    cache = cache_bytes(shape, plan.pattern, plan.streams, plan.length)
    return cache + token_coder.memory_needed(plan.streams, plan.length) + _TEMPORARY_BYTES


class Walk:
    """Encodes `tokens` into `buffer`, or without them decodes it."""

    def __init__(
        self,
        model: Transformer,
        vocabulary: Vocabulary,
        plan: Plan,
        buffer: Buffer,
        tokens: Tokens | None = None,
    ) -> None:
        self._model, self._vocabulary, self._plan = model, vocabulary, plan
        turns = np.arange(plan.streams * plan.length).reshape(plan.length, plan.streams).T
        self._used = turns < plan.tokens
        grid = np.full(turns.shape, -1, np.int32)
        if tokens is not None:
            grid[self._used] = tokens
        # An encoder knows the tokens to come, so it runs many positions at once.
        self._stride = 1 if tokens is None else model.positions_per_pass(plan.streams)
        window = plan.pattern.window * plan.pattern.block
        self.coder = TokenCoder(grid, len(vocabulary.token_bytes), plan.tuning, window, buffer)
        self._bits = np.zeros(turns.size, np.float32)

    @property
    def tokens(self) -> Tokens:
        """The tokens, in the order of the text."""
        return self.coder.grid[self._used]

    @property
    def bits(self) -> NDArray[np.float32]:
        """What each token cost, in the same order."""
        return self._bits.reshape(-1, self._plan.streams).T[self._used]

    def _inputs(self, first: int, count: int) -> torch.Tensor:
        """The token before each position. The transformer reads a literal as its first token."""
        before = self.coder.grid[:, np.arange(first - 1, first + count - 1)]
        unknown = (before >= self._vocabulary.size) | (np.arange(first, first + count) == 0)
        return torch.from_numpy(np.where(unknown, self._vocabulary.start, before))

    def run(self, threads: int | None) -> AbstractContextManager[Iterator[tuple[int, float]]]:
        """The passes of the work, each of which tells how many tokens and bits are done."""
        return closing(paced(self._passes(), threads))

    def _passes(self) -> Iterator[tuple[int, float]]:
        model, plan = self._model, self._plan
        streams, done, spent = Streams(model, plan.pattern, plan.streams, plan.length), 0, 0.0
        rows = max(_LOGITS_AT_ONCE[model.device.type] // model.shape.vocabulary, 1)
        for first in range(0, plan.length, self._stride):
            states = streams.advance(self._inputs(first, min(self._stride, plan.length - first)))
            for part in states.transpose(0, 1).flatten(0, 1)[: plan.tokens - done].split(rows):
                bits = self.coder.code(model.logits(part).cpu().numpy())
                self._bits[done : done + len(bits)] = bits
                done, spent = done + len(bits), spent + float(bits.sum())
            yield done, spent

"""Cut a text into streams, and walk over them to encode or to decode.

The level sets their number. More streams are faster, and each starts without a context.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.coders.range_steps import Buffer
from kraft.models.llm import neighbours, token_coder
from kraft.models.llm.header import Plan, Tuning
from kraft.models.llm.token_coder import TokenCoder
from kraft.models.llm.vocabulary import Tokens, Vocabulary
from kraft.models.piece import Progress
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.shape import Shape
from kraft.models.transformer.weights import Transformer, cache_bytes
from kraft.support.workers import thread_count

MAX_CACHE_BYTES = 1 << 30

_TEMPORARY_BYTES = 192 << 20


class _Level(NamedTuple):
    most_streams: int
    shortest_stream: int
    pattern: Pattern
    tuning: Tuning = Tuning()


LEVELS = {
    1: _Level(128, 128, Pattern(16, 7, 1, 0, 8)),
    2: _Level(96, 192, Pattern(16, 9, 1, 0, 10)),
    3: _Level(64, 256, Pattern(16, 11, 1, 0, 12)),
    4: _Level(48, 384, Pattern(16, 15, 1, 0, 16)),
    5: _Level(40, 512, Pattern(16, 19, 1, 0, 20)),
    6: _Level(32, 768, Pattern(16, 23, 1, 0, 24)),
    7: _Level(16, 1536, Pattern(32, 21, 1, 2, 64)),
    8: _Level(12, 3072, Pattern(32, 29, 1, 2, 96)),
    9: _Level(8, 32768, Pattern(32, 255, 1, 0, 256), Tuning(bias_boost=1000, neighbour_reach=32)),
}


def plan_for(level: int, tokens: int, shape: Shape) -> Plan:
    """The plan depends on nothing else, so every machine writes the same archive."""
    if level not in LEVELS:
        raise ValueError(f"level must be from 1 to 9, not {level}")
    most, shortest, pattern, tuning = LEVELS[level]
    pattern = pattern.within(shape.trained_length)
    affordable = MAX_CACHE_BYTES // cache_bytes(shape, pattern, 1, tokens)
    return Plan(tokens, max(min(most, affordable, tokens // shortest), 1), pattern, tuning)


def memory_needed(shape: Shape, plan: Plan) -> int:
    """The most that a walk allocates."""
    cache = cache_bytes(shape, plan.pattern, plan.streams, plan.length)
    cache += neighbours.memory_needed(plan.tuning, shape.width, plan.tokens)
    return cache + token_coder.memory_needed(plan.streams, plan.length) + _TEMPORARY_BYTES


def positions_per_pass(model: Transformer, streams: int) -> int:
    """How many positions of so many streams are best run together. It is a power of two."""
    return 1 << max(model.rows_per_pass // streams, 1).bit_length() - 1


def inputs_before(
    grid: Tokens, first: int, stop: int, origin: int, vocabulary: Vocabulary
) -> Tokens:
    """The token before each position. At `origin` and after a literal, it is the start token."""
    before = grid[:, np.arange(first - 1, stop - 1)]
    unknown = (before >= vocabulary.size) | (np.arange(first, stop) == origin)
    return np.where(unknown, vocabulary.start, before)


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
        self._stride = 1 if tokens is None else positions_per_pass(model, plan.streams)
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

    def run(self, threads: int | None, progress: Progress, *, most_bytes: float) -> bool:
        """Give up, and return False, once the code passes `most_bytes`. Progress counts tokens."""
        model, plan, shape, done, spent = self._model, self._plan, self._model.shape, 0, 0.0
        similar = neighbours.Neighbours(plan.tuning, shape.width, plan.tokens)
        rows = max(model.logits_at_once // shape.vocabulary, 1)
        # Learned positions run out, so such a model starts afresh every so often.
        span = shape.trained_length if shape.learned_positions else plan.length
        for origin in range(0, plan.length, span):
            end = min(origin + span, plan.length)
            streams = model.streams(plan.pattern, plan.streams, end - origin, thread_count(threads))
            for first in range(origin, end, self._stride):
                stop = min(first + self._stride, end)
                inputs = inputs_before(self.coder.grid, first, stop, origin, self._vocabulary)
                states = streams.advance(inputs)
                states = states.swapaxes(0, 1).reshape(-1, shape.width)[: plan.tokens - done]
                for part in np.split(states, range(rows, len(states), rows)):
                    bits = self.coder.code(streams.logits(part), similar.find(part))
                    self._bits[done : done + len(bits)] = bits
                    done, spent = done + len(bits), spent + float(bits.sum())
                progress(len(states))
                if spent / 8 > most_bytes:
                    progress(plan.tokens - done)
                    return False
            del streams  # Its cache goes before the next is made.
        return True

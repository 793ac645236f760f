"""What each level trades. More streams are faster, and each starts without a context."""

from typing import NamedTuple

from kraft.models.llm.attention import cache_bytes
from kraft.models.llm.header import Plan
from kraft.models.llm.pattern import Pattern
from kraft.models.llm.shape import Shape
from kraft.models.llm.tuning import Tuning

MAX_CACHE_BYTES = 1 << 30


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

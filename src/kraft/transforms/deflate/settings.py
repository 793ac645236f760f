"""The matcher's stored parameters, and the values with which it follows well-known encoders."""

import dataclasses
import functools
from dataclasses import dataclass

from kraft.support.parameters import bounded, read_numbers, write_numbers
from kraft.support.wire import Fields, varints

LONGEST = 258
WINDOW = 1 << 15
UNSEEN = 262
"""zlib keeps this much of its window for the bytes ahead."""


@dataclass(frozen=True)
class Settings:
    """See docs/format/deflate.md for the part that each plays."""

    chain: int = bounded(0, 0, 4096)
    good: int = bounded(LONGEST, 0, LONGEST)
    nice: int = bounded(LONGEST, 6, LONGEST)
    lazy: int = bounded(0, 0, LONGEST)
    shortest: int = bounded(3, 3, LONGEST)
    far: int = bounded(WINDOW, 0, WINDOW)
    reach: int = bounded(WINDOW - UNSEEN, 0, WINDOW)
    indexed: int = bounded(LONGEST, 0, LONGEST)
    tail: int = bounded(0, 0, LONGEST)
    hash_bytes: int = bounded(3, 3, 4)
    hash_bits: int = bounded(15, 8, 16)
    multiplier: int = bounded(0, 0, 2**32 - 1)
    reclaim: int = bounded(0, 0, LONGEST)
    weighs: int = bounded(0, 0, 1)
    block_tokens: int = bounded(16383, 0, 2**31 - 1)

    @functools.cached_property
    def values(self) -> tuple[int, ...]:
        return dataclasses.astuple(self)

    @functools.cached_property
    def stored(self) -> bytes:
        """The nearest preset's number, a bit for each field that differs, and those fields."""
        forms = (varints(number) + write_numbers(self, each) for number, each in enumerate(PRESETS))
        return min(forms, key=len)

    @classmethod
    def read(cls, fields: Fields) -> "Settings":
        preset, start = (
            PRESETS[fields.choice("matcher preset", range(len(PRESETS)))],
            fields.position,
        )
        if not fields.take(1)[0]:  # The usual case, which a small stream needs to be quick.
            return preset
        fields.position = start
        return read_numbers(fields, preset)


def _lazy(base: Settings, good: int, lazy: int, nice: int, chain: int) -> Settings:
    return dataclasses.replace(base, good=good, lazy=lazy, nice=nice, chain=chain)


def _greedy(base: Settings, indexed: int, nice: int, chain: int, reclaim: int = 0) -> Settings:
    return dataclasses.replace(base, indexed=indexed, nice=nice, chain=chain, reclaim=reclaim)


_ZLIB = Settings(far=4096)
_NG = Settings(shortest=4, tail=1, hash_bytes=4, hash_bits=16, multiplier=2654435761)

# Each is in order of level, from 1 to 9.
ZLIB = (
    _greedy(Settings(), 4, 8, 4),
    _greedy(Settings(), 5, 16, 8),
    _greedy(Settings(), 6, 32, 32),
    _lazy(_ZLIB, 4, 4, 16, 16),
    _lazy(_ZLIB, 8, 16, 32, 32),
    _lazy(_ZLIB, 8, 16, 128, 128),
    _lazy(_ZLIB, 8, 32, 128, 256),
    _lazy(_ZLIB, 32, 128, 258, 1024),
    _lazy(_ZLIB, 32, 258, 258, 4096),
)
ZLIB_NG = (
    _greedy(dataclasses.replace(_NG, tail=0), 0, 258, 1),
    _greedy(_NG, 4, 8, 4),
    _greedy(_NG, 96, 16, 6),
    _greedy(_NG, 192, 32, 24),
    _greedy(_NG, 256, 32, 32, reclaim=256),
    _greedy(_NG, 256, 128, 128, reclaim=256),
    _lazy(_NG, 8, 32, 128, 256),
    _lazy(_NG, 32, 128, 258, 1024),
    _lazy(Settings(hash_bits=16, multiplier=_NG.multiplier), 258, 258, 258, 4096),
)
OPTIMAL = Settings(
    chain=256, lazy=LONGEST, reach=WINDOW, hash_bits=16, multiplier=_NG.multiplier, weighs=1
)
"""For encoders that weigh what each choice costs, such as libdeflate and Zopfli."""

PRESETS = (OPTIMAL, *ZLIB, *ZLIB_NG)
"""Their numbers and values are part of the format."""

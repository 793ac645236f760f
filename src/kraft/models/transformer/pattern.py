"""Which earlier blocks of tokens a block attends to.

This is BigBird (Zaheer et al., 2020) made causal: a window of the latest blocks, the first blocks
of the stream, and a few drawn at random from those between.
"""

from dataclasses import astuple, dataclass
from typing import Self

from kraft.errors import CorruptError
from kraft.support.wire import Fields, varints

MAX_BLOCK = 256
MAX_VISIBLE = 1 << 13
MAX_HORIZON = 1 << 17
_WORD = (1 << 64) - 1


def _scrambled(value: int) -> int:
    """A 64-bit hash: three rounds of a multiplication by an odd number and a fold."""
    for _ in range(3):
        value = (value + 1) * 0x9E3779B97F4A7C15 & _WORD
        value ^= value >> 29
    return value


@dataclass(frozen=True)
class Pattern:
    """Sparse attention. `block` counts tokens, and the next four count blocks."""

    block: int
    window: int
    """The latest blocks, the query's own included."""
    globals: int
    randoms: int
    horizon: int
    """Random blocks are among this many latest, and global blocks never seem farther away."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not (1 <= self.block <= MAX_BLOCK and self.window >= 1):
            raise ValueError(f"a pattern needs a window, and blocks of 1 to {MAX_BLOCK} tokens")
        if min(self.globals, self.randoms) < 0 or not 0 <= self.seed < 1 << 16:
            raise ValueError("a pattern's counts cannot be negative, and its seed has 16 bits")
        if self.slots * self.block > MAX_VISIBLE:
            raise ValueError(f"a pattern can show at most {MAX_VISIBLE} tokens at once")
        if not self.slots <= self.horizon <= MAX_HORIZON // self.block:
            raise ValueError(f"a horizon holds all visible blocks, within {MAX_HORIZON} tokens")

    @property
    def slots(self) -> int:
        """The most blocks that are visible at once."""
        return self.window + self.globals + self.randoms

    def drawn(self, index: int, layer: int) -> list[int]:
        """The random blocks that block `index` sees in `layer`, in order."""
        recent = max(index + 1 - self.window, 0)
        oldest = self.globals + self.shift(index)
        drawn: set[int] = set()
        # Floyd's way to draw without repeats takes one number for each block.
        for choices in range(max(recent - oldest - self.randoms, 0) + 1, recent - oldest + 1):
            ticket = _scrambled(_scrambled(index << 32 | layer << 16 | self.seed) ^ choices)
            block = oldest + ticket % choices
            drawn.add(oldest + choices - 1 if block in drawn else block)
        return sorted(drawn)

    def visible(self, index: int, layer: int) -> list[int]:
        """The blocks that block `index` sees in `layer`, in order. It sees its own last."""
        recent = max(index + 1 - self.window, 0)
        earlier = *range(min(self.globals, recent)), *self.drawn(index, layer)
        return [*earlier, *range(recent, index + 1)]

    def kept_blocks(self, length: int) -> tuple[int, int]:
        """For `length` tokens: the most blocks in view, and the most kept to come into view."""
        blocks = -(-length // self.block)
        stored = self.horizon if self.randoms else self.globals
        return min(blocks, self.slots), min(blocks, stored) if blocks > self.slots else 0

    def shift(self, index: int) -> int:
        """By how many blocks the global ones move up, to lie within the horizon of `index`."""
        return max(index + 1 - self.horizon, 0)

    def within(self, trained_length: int) -> Self:
        """This pattern, cut down so that no key is farther away than a model was trained for."""
        block = min(self.block, max(trained_length // 4, 1))
        horizon = min(self.horizon, trained_length // block)
        first = min(self.globals, horizon - 1)
        randoms = min(self.randoms, (horizon - first) // 4)
        window = min(self.window, horizon - first - randoms)
        return type(self)(block, window, first, randoms, horizon, self.seed)

    def to_bytes(self) -> bytes:
        return varints(*astuple(self))

    @classmethod
    def read(cls, fields: Fields) -> Self:
        numbers = [fields.number("attention pattern", 0, MAX_HORIZON) for _ in range(6)]
        try:
            return cls(*numbers)
        except ValueError as error:
            raise CorruptError(str(error)) from None

"""Recipes: all that may be tuned in the model of coefficients, as bounded data."""

from dataclasses import dataclass
from enum import IntEnum

from kraft.models.mixing.recipe import Recipe as Mixer
from kraft.support.parameters import bounded, read_numbers, write_numbers
from kraft.support.wire import Fields

MAX_UNITS = 8


class Feature(IntEnum):
    """What the keys of the mixer can see, a byte for each thing. docs/format/jpeg.md lists them."""

    INSIDE = 0
    OUTSIDE = 1
    INSIDE_SIZES = 2
    OUTSIDE_SIZES = 3
    PLACE = 4
    SHAPE = 5
    HISTORY = 6


@dataclass(frozen=True)
class Recipe:
    """A whole model. docs/format/jpeg.md says what each number does, and in which units."""

    mixer: Mixer
    curve_weight: int = bounded(256, 0, 1024)
    width: int = bounded(1741, 1, 8192)
    core: int = bounded(170, 1, 8192)
    tail: int = bounded(256, 0, 256)
    far_tail: int = bounded(64, 0, 256)
    end_gain: int = bounded(111, 1, 4096)
    lean_steps: int = bounded(12, 1, 256)
    lean_floor: int = bounded(64, 1, 4096)

    own_weight: int = bounded(59, 1, 4096)
    near_weight: int = bounded(188, 1, 4096)
    edge_weight: int = bounded(28, 1, 4096)
    scale_rate: int = bounded(5, 0, 4096)
    scale_boost: int = bounded(160, 0, 4096)
    scale_blocks: int = bounded(500, 1, 1 << 20)
    least_step: int = bounded(8, 0, 4096)
    softness: int = bounded(1392, 1, 4096)
    value_share: int = bounded(64, 0, 256)
    wide_share: int = bounded(32, 1, 256)
    surprise_fading: int = bounded(2, 1, 256)

    fit_period: int = bounded(4, 1, 256)
    fit_start: int = bounded(2048, 0, 1 << 20)
    fit_fading: int = bounded(151, 1, 4096)
    ridge: int = bounded(1741, 1, 1 << 20)
    least_damping: int = bounded(128, 1, 4096)
    error_damping: int = bounded(24, 0, 4096)
    slope_share: int = bounded(38, 0, 127)
    slope_damping: int = bounded(128, 1, 65535)

    units: int = bounded(0, 0, MAX_UNITS)
    first_spread: int = bounded(40, 0, 1024)
    hidden_rate: int = bounded(150, 0, 16383)
    head_rate: int = bounded(200, 0, 16383)
    place_rate: int = bounded(2000, 0, 65535)
    boost: int = bounded(512, 0, 16383)
    boost_steps: int = bounded(30000, 1, 1 << 24)

    def to_bytes(self) -> bytes:
        return self.mixer.to_bytes() + write_numbers(self, Recipe(self.mixer))

    @classmethod
    def read(cls, fields: Fields) -> "Recipe":
        return read_numbers(fields, cls(Mixer.read(fields, len(Feature))))

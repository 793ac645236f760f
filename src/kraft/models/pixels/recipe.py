"""Recipes: all that may be tuned in the pixel model, as bounded data. See docs/format/pixels.md."""

from dataclasses import dataclass
from enum import IntEnum

from kraft.models.mixing.recipe import ALL_BITS
from kraft.models.mixing.recipe import Recipe as Mixer
from kraft.support.parameters import bounded, read_numbers, write_numbers
from kraft.support.wire import Fields, varints

MAX_PREDICTORS, MAX_VECTORS, MAX_SPAN, MAX_UNITS, MAX_TABLES = 3, 5, 16, 8, 6
MAX_ORDER, MAX_CORRECTIONS = 60, 12


class SampleFeature(IntEnum):
    """What the keys of the mixer for samples can see. `samples.py` gives the layouts."""

    SHAPE = 0
    CENTRE = 1
    NEAR = 2
    OFFSETS = 3
    KNOWN = 4
    TRENDS = 5
    LEFT = 6
    UP = 7
    PLACE = 8


class ChoiceFeature(IntEnum):
    """What the keys of the mixer for choices can see. `choices.py` gives the layouts."""

    LEFT = 0
    UP = 1
    RANKS = 2
    CONFIDENCE = 3
    TEXTURE = 4
    HISTORY = 5
    PLACE = 6
    ORDER0, ORDER1, ORDER2, ORDER3, ORDER4, ORDER5 = range(7, 7 + MAX_TABLES)
    """The hash of each table's neighbours."""


@dataclass(frozen=True)
class Predictor:
    """A least-squares fit to the nearby pixels, with weights that fade with distance."""

    vectors: int = bounded(2, 1, MAX_VECTORS)
    """It reads 16 samples for each."""
    span: int = bounded(4, 1, MAX_SPAN)
    """The width of a cell, in which the fit is reused."""
    iterations: int = bounded(3, 1, 32)
    fading: int = bounded(100, 1, 1024)
    """The share of the past that each cell forgets, in 1024ths, like the two that follow."""
    from_left: int = bounded(340, 0, 512)
    from_right: int = bounded(250, 0, 512)
    ridge: int = bounded(128, 1, 65535)
    """How strongly the coefficients are drawn to zero, in 16ths."""


@dataclass(frozen=True)
class Correction:
    """A key under which the model learns which exact values are favoured."""

    feature: int = bounded(0, 0, len(SampleFeature) - 1)
    mask: int = bounded(0, 0, ALL_BITS)
    second_feature: int = bounded(0, 0, len(SampleFeature) - 1)
    second_mask: int = bounded(0, 0, ALL_BITS)
    anchor: int = bounded(7, 0, 4 * len(SampleFeature) - 1)
    """Values count from this 16-bit field: four times a feature, plus a place in it."""
    gain: int = bounded(768, 0, 16383)
    doubt: int = bounded(40, 1, 65535)
    """The evidence that it starts with, in 16ths."""
    rate: int = bounded(4, 0, 4096)
    """The least rate of learning, in 4096ths."""


@dataclass(frozen=True)
class Recipe:
    """A whole model. Shares and gains are in 256ths, and rates in units of 2**-16."""

    predictors: tuple[Predictor, ...]
    samples: Mixer
    """The mixer that codes a sample."""
    choices: Mixer
    """The mixer that codes which candidate a pixel repeats."""
    corrections: tuple[Correction, ...] = ()
    orders: tuple[int, ...] = ()
    """For each table of candidates, how many neighbours make its key. None means no choices."""

    absolute: int = bounded(0, 0, 1)
    """Whether samples are binarised in nibbles, rather than in bins around their prediction."""
    bin_width: int = bounded(80, 16, 1024)
    tail: int = bounded(256, 0, 256)
    far_tail: int = bounded(256, 0, 256)
    light_weight: int = bounded(200, 0, 1024)
    heavy_weight: int = bounded(50, 0, 1024)
    correction_weight: int = bounded(100, 0, 1024)
    correction_bits: int = bounded(18, 8, 22)

    near_fading: int = bounded(110, 1, 256)
    wide_fading: int = bounded(24, 1, 256)
    wide_share: int = bounded(128, 0, 256)
    least_error: int = bounded(12, 1, 4096)
    scale_gain: int = bounded(700, 1, 4096)
    error_damping: int = bounded(24, 0, 4096)
    detail_damping: int = bounded(4, 0, 4096)
    least_damping: int = bounded(128, 1, 65535)

    units: int = bounded(2, 0, MAX_UNITS)
    """The refiner has 16 hidden units for each."""
    watched: int = bounded(2, 1, MAX_VECTORS)
    first_spread: int = bounded(20, 0, 1024)
    hidden_rate: int = bounded(200, 0, 16383)
    head_rate: int = bounded(60, 0, 16383)
    place_rate: int = bounded(200, 0, 16383)
    boost: int = bounded(2048, 0, 16383)
    boost_pixels: int = bounded(8192, 1, 1 << 24)

    table_bits: int = bounded(18, 8, 22)
    gate_probability: int = bounded(400, 0, 65535)
    """One flag codes a pixel when the pointers err at most this often in 65,536."""
    guess_logit: int = bounded(512, 0, 4096)
    least_order: int = bounded(2, 0, MAX_TABLES)
    """The first table whose finds may move a pointer."""

    def to_bytes(self) -> bytes:
        parts = [
            varints(len(self.predictors)),
            *(write_numbers(each, Predictor()) for each in self.predictors),
        ]
        parts += (
            varints(len(self.corrections)),
            *(write_numbers(each, Correction()) for each in self.corrections),
        )
        parts += (
            varints(len(self.orders), *self.orders),
            self.samples.to_bytes(),
            self.choices.to_bytes(),
        )
        return b"".join(parts) + write_numbers(self, Recipe((), self.samples, self.choices))

    @classmethod
    def read(cls, fields: Fields) -> "Recipe":
        def counted(name: str, least: int, most: int) -> range:
            return range(fields.number(f"number of {name}", least, most))

        predictors = tuple(
            read_numbers(fields, Predictor()) for _ in counted("predictors", 1, MAX_PREDICTORS)
        )
        corrections = tuple(
            read_numbers(fields, Correction()) for _ in counted("corrections", 0, MAX_CORRECTIONS)
        )
        orders = tuple(
            fields.number("order", 0, MAX_ORDER) for _ in counted("tables", 0, MAX_TABLES)
        )
        samples, choices = (Mixer.read(fields, len(x)) for x in (SampleFeature, ChoiceFeature))
        return read_numbers(fields, cls(predictors, samples, choices, corrections, orders))

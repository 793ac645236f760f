"""Let the other models compete for a piece of numbers.

Each step is slower than the one before, and few pieces get to it: a test of a thousand values,
quick LZ77 on a sample, the rivals on a sample, and the best rival on the whole.
"""

import dataclasses
import functools
import math
import zlib
from collections.abc import Callable, Iterator

from kraft.encoder import repeat_steps as steps
from kraft.encoder.levels import Level
from kraft.encoder.recipes import Template, build_recipe
from kraft.formats.numbers import Numbers
from kraft.formats.rasters import Raster, layout_of, strips
from kraft.formats.regions import Job
from kraft.models import zstd
from kraft.models.mixing import codec as mixing
from kraft.models.piece import Bytes, Codec, EncodePieces, Piece, Progress, silenced
from kraft.models.spans import coded_size, size_of, stored

Rival = Callable[[Bytes], list[Piece]]

_SAMPLE, _SMALLEST_GLANCE, _GLANCE_SHARE = 1 << 17, 1 << 14, 16
_FEWEST_WINDOWS, _MOST_WINDOWS, _BYTES_PER_WINDOW = 2, 8, 1 << 19
_STRING_BITS, _LONGEST_STRING = 19, 256
_ARRAY_WINDOWS, _WINDOWS_OF_BYTES = 5, 20
_RECURRING = 1 / 64
_SIGN_AND_LENGTH_BITS = 3
_ARRAY_MARGIN = 0.93
# Mixing is slow to decode, so it must promise a gain. Zstandard gains with length.
_MIXING_MARGIN, _ZSTD_MARGIN = 0.95, 1.15
_QUICK_LEVEL, _CAREFUL_LEVEL = 3, 9
# Where quick LZ77 is this much longer than a piece, thorough LZ77 is longer too.
_HOPELESS, _HOPELESS_IN_RUNS = 1.35, 3.0
_RUNS = 256
"""Values that shrink so many times are mostly runs."""
_FEW_VALUES = Template(
    contexts="""
        column:ff/4 column:ff+bytes:ff/0 column:ff+bytes:ffff/0
        column:ff+[column:ff+bytes:ffff]:ff column:ff+[column:ff+bytes:ff]:ffff
    """,
    selectors="column:ff step:ff",
    matches="bytes:ffffffffffff/6/32 bytes:ff+column:ff/1/1",
    gate="match:ff",
)
"""For numbers from a small set that keeps changing, as quantised weights times their scales are."""


def measure(
    values: Bytes, region: Numbers, size: int, fewest: int = _FEWEST_WINDOWS
) -> steps.Shares | None:
    """The shares of strings so long that they should not recur, if `size` bytes are their due.

    None if there are too few values, or if the strings would be too long.
    """
    unit = region.unit
    length = math.ceil(_STRING_BITS * len(values) / (8 * size * unit)) * unit
    row = region.row
    windows = max(min(_FEWEST_WINDOWS + len(values) // _BYTES_PER_WINDOW, _MOST_WINDOWS), fewest)
    if length > max(_LONGEST_STRING, unit):
        return None
    return steps.recurrences(
        values, unit, row if unit < row < len(values) // 2 else unit, length, windows
    )


def _leaves_room(shares: steps.Shares, codec: Codec, unit: int, bits: float) -> bool:
    """Whether a rival may beat `bits` a byte. The array model knows of runs and of small steps."""
    if codec == Codec.ARRAY:
        return shares.recurring > 2 * _RECURRING
    smooth = unit <= 8 and shares.step_bits + _SIGN_AND_LENGTH_BITS < _ARRAY_MARGIN * bits * unit
    return smooth or shares.recurring + shares.running > _RECURRING


def _sample(values: Bytes, region: Numbers, size: int) -> Bytes:
    """About `size` bytes from the middle, in whole rows if these are short enough."""
    if 2 * size >= len(values):
        return values
    shape = region.shape_of(len(values))
    rows = (region.dtype.itemsize * math.prod(shape[axis:]) for axis in range(1, len(shape)))
    row = next((each for each in rows if 4 * each <= size), region.unit)
    return values[(len(values) - size) // 2 // row * row :][: max(size // row, 1) * row]


def _as_array(region: Numbers, level: int, progress: Progress, values: Bytes) -> list[Piece]:
    return [Piece(Codec.ARRAY, [(0, len(values))], region.as_array(values, level, progress))]


def _as_few_values(unit: int, progress: Progress, values: Bytes) -> list[Piece]:
    bits = min(max(len(values).bit_length() - 1, 12), 20)
    recipe = build_recipe(_FEW_VALUES, slot_bits=bits, recall_bits=16, stride=unit)
    payload, spans = mixing.encode(values, mixing.Description(recipe), progress), [(0, len(values))]
    return [Piece(Codec.MIXING, spans, payload) if payload else stored(values, spans)]


def _as_pixels(region: Numbers, job: Job, values: Bytes) -> list[Piece]:
    shape = region.shape_of(len(values))
    row = shape[-2:] if len(shape) > 2 and layout_of(region.dtype, (1, *shape[-2:])) else shape[-1:]
    layout = layout_of(region.dtype, (math.prod(shape) // math.prod(row), *row))
    pieces = list(Raster.encode_all(list(strips(0, layout)), values, job)) if layout else []
    whole = sum(size_of(each.spans) for each in pieces) == len(values)
    return pieces if whole else [stored(values, [(0, len(values))])]


def _as_zstd(level: int, progress: Progress, values: Bytes) -> list[Piece]:
    return [Piece(Codec.ZSTD, [(0, len(values))], zstd.encode(values, level, progress))]


def _special_rivals(region: Numbers, job: Job) -> Iterator[Rival]:
    if region.unit in (2, 4, 8):
        yield functools.partial(_as_few_values, region.unit, job.progress)
    if region.unit == 1 and math.prod(region.axes[1:]) > 1:
        yield functools.partial(_as_pixels, region, job)


def _tried(
    best: list[Piece], rivals: list[Rival], values: Bytes, sample: Bytes, margin: float
) -> list[Piece]:
    """The pieces of the rival that is best on `sample`, if within `margin` there and shorter."""
    pieces, rival = min(((each(sample), each) for each in rivals), key=lambda x: coded_size(x[0]))
    if coded_size(pieces) * len(values) >= margin * coded_size(best) * len(sample):
        return best
    return min(best, pieces if sample is values else rival(values), key=coded_size)


def _may_lose(piece: Piece, values: Bytes, region: Numbers) -> bool:
    # Beside the array model there is time for more windows, and repeats meet as their square.
    windows = _WINDOWS_OF_BYTES if region.unit == 1 else _ARRAY_WINDOWS
    size = len(piece.payload)
    shares = measure(values, region, size, windows * (piece.codec == Codec.ARRAY))
    return not shares or _leaves_room(shares, piece.codec, region.unit, 8 * size / len(values))


def _quick_size(glance: Bytes, in_threes: bool, progress: Progress) -> int:
    """By quick LZ77. Only deflate sees bytes recur `in_threes`."""
    size = len(zstd.encode(glance, _QUICK_LEVEL, progress))
    return min(size, len(zlib.compress(glance.data, 1))) if in_threes else size


def shortest(
    piece: Piece, values: Bytes, region: Numbers, job: Job, level: Level, plain: EncodePieces
) -> list[Piece]:
    """`piece`, which holds all of `values`, or shorter ones. `region` is the first among them."""
    # The pixel model is so slow that a look at all of its bytes costs nothing beside it.
    best, pixels = [piece], region.sees_repeats
    if not pixels and not _may_lose(piece, values, region):
        return best
    job = dataclasses.replace(job, progress=silenced(job.progress))
    if pixels and len(values) > 2 * _SAMPLE:
        sample = values[len(values) // 3 :][:_SAMPLE]
    else:
        sample = _sample(values, region, _SAMPLE)
    if piece.codec != Codec.ARRAY and not pixels:
        as_array = functools.partial(_as_array, region, job.level, job.progress)
        best = _tried(best, [as_array], values, sample, _ARRAY_MARGIN)
    in_runs = coded_size(best) * _RUNS < len(values)
    glance_size = min(max(len(values) // _GLANCE_SHARE, _SMALLEST_GLANCE), _SAMPLE)
    glance = values if pixels or in_runs else _sample(values, region, glance_size)
    scale, in_threes = len(values) / len(glance), region.unit == 1 and not (pixels or in_runs)
    quick = scale * _quick_size(glance, in_threes, job.progress)
    if in_runs and not pixels and quick <= _HOPELESS_IN_RUNS * coded_size(best):
        # The array model's samples miss the few ends of runs, so it codes several plans in full.
        best = min(best, _as_array(region, _CAREFUL_LEVEL, job.progress, values), key=coded_size)
    if quick > (_HOPELESS_IN_RUNS if in_runs else _HOPELESS) * coded_size(best):
        return best
    if piece.codec == Codec.ARRAY and len(glance) < len(values):
        # The glance may be calmer than the rest, as the tail of a sound is.
        own = scale * len(region.as_array(glance, _QUICK_LEVEL, job.progress))
        if quick > _HOPELESS * own:
            return best
    rivals: list[Rival] = [lambda values: plain(values, job.progress)]
    if level.zstd:
        rivals = [functools.partial(_as_zstd, level.zstd, job.progress)]
    elif not (pixels or in_runs):
        rivals += _special_rivals(region, job)
    # A sample hides repeats, and overstates what a model takes to start.
    margin = _ZSTD_MARGIN if level.zstd else _MIXING_MARGIN
    return _tried(
        best, rivals, values, sample, math.inf if quick < coded_size(best) or in_runs else margin
    )

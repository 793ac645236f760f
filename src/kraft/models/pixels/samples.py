"""Code a pixel sample by sample: predict a mean and a scale, refine them, and code the value."""

import numpy as np

from kraft.jit import Array, Record, f32, i32, i64, inline, outline
from kraft.jit.lanes import Vector, load, reinterpret, select, splat, store, with_lane
from kraft.jit.moves import lane, lane_numbers
from kraft.models.pixels import bias_correction, bins, refiner, regression, stages
from kraft.models.pixels import window as looking
from kraft.models.pixels.recipe import MAX_PREDICTORS, Recipe, SampleFeature
from kraft.models.pixels.tables import Tables
from kraft.models.pixels.vectors import clamp, exp2, log2, shuffler

_SHAPE, _CENTRE, _NEAR, _OFFSETS, _KNOWN, _TRENDS, _LEFT, _UP, _PLACE = map(int, SampleFeature)
_STRETCH, _LEAST_SCALE, _GREATEST_SCALE = 6.0, 0.125, 2.0**18
_LN2 = 0.6875

SAMPLER = np.dtype(
    [
        ("fits", regression.FIT, MAX_PREDICTORS),
        # Lanes as in the window's mean errors. Each is relative to its channel's base.
        ("estimates", "f4", 16),
        # The inputs that change from channel to channel, by the names below.
        ("clues", "f4", 16),
        ("stage", stages.STAGE),
        ("window", looking.WINDOW),
        ("refiner", refiner.REFINER),
        ("bins", bins.BINS),
        ("fit_count", "i8"),
        ("stretch", "f4"),
        *[
            (name, "f4")
            for name in ("scale_gain", "error_damping", "detail_damping", "least_damping")
        ],
    ],
    align=True,
)

_DISAGREEMENT, _SURPRISE, _SURPRISE_SIZE, _OWN_TAP = range(0, 12, 3)
_FRACTION, _OFFSET, _DETAIL, _BIAS = range(12, 16)


def configure(sampler: Record, tables: Tables, recipe: Recipe, channels: int, width: int) -> None:
    start = 0
    for fit, predictor in zip(sampler["fits"], recipe.predictors, strict=False):
        regression.configure(fit, predictor, start)
        start += regression.table_size(predictor, width)
    sampler["fit_count"] = len(recipe.predictors)
    for name in "scale_gain", "error_damping", "detail_damping", "least_damping":
        sampler[name] = getattr(recipe, name) / 256
    looking.configure(sampler["window"], recipe, channels, width)
    refiner.configure(sampler["refiner"], tables.neurons, recipe)
    bins.configure(sampler["bins"], recipe)
    stages.configure(sampler["stage"], recipe.samples, bins.guess_count(recipe))
    weights = recipe.light_weight, recipe.heavy_weight, recipe.correction_weight
    for index, weight in enumerate(weights[: bins.guess_count(recipe)]):
        stages.favour(sampler["stage"], tables.sample_weights, index, weight / 256)
    tables.energy[:] = 1


@inline
def _limited(x: float, low: float, high: float) -> float:
    """`x` within its limits, with NaN removed."""
    x = x if x > f32(low) else f32(low)
    return x if x < f32(high) else f32(high)


@inline
def _estimate(sampler: Record, cells: Array, channel: int) -> float:
    """The predictors' mean, each weighted by the inverse square of its typical error."""
    window, mean, mass = sampler.window, f32(0), f32(0)
    for index in range(sampler.fit_count):
        own = 4 * channel + 1 + index
        estimate = regression.predict(sampler.fits[index], cells, window.taps, channel)
        estimate = sampler.estimates[own] = _limited(estimate, -(2.0**17), 2.0**17)
        weight = f32(1) / (window.typical[own] * window.typical[own])
        mean, mass = mean + estimate * weight, mass + weight
    return mean / mass


@inline
def _brief(sampler: Record, cursor: Record, channel: int, estimate: float, level: float) -> None:
    """Give the refiner a channel's own inputs. `level` is the estimate as a sample value."""
    window, inputs = sampler.window, sampler.refiner.own_inputs
    scale = window.scales[channel]
    clues = load(sampler.clues, 0)
    for index in range(MAX_PREDICTORS):
        gap = (sampler.estimates[4 * channel + 1 + index] - estimate) * scale * f32(4)
        clues = with_lane(
            clues, _DISAGREEMENT + index, gap if index < sampler.fit_count else f32(0)
        )
    nearest = i64(level + f32(0.5))
    clues = with_lane(clues, _FRACTION, (f32(nearest) - level) * min(scale, f32(4)))
    clues = with_lane(clues, _OFFSET, estimate * scale * f32(0.5))
    clues = with_lane(clues, _DETAIL, window.detail * scale * f32(0.25))
    store(inputs, 0, refiner.soften(with_lane(clues, _BIAS, f32(1.625))))
    store(inputs, 16, _ratios(sampler, channel))
    sampler.refiner.place = refiner.OWN_INPUTS + (cursor.y & 7) * 8 + (cursor.x & 7)
    band = i64(level * f32(refiner.LEVELS - 1) / f32(max(cursor.top, 1)) + f32(0.5))
    sampler.refiner.level = refiner.OWN_INPUTS + refiner.PLACES + band


_pairs = shuffler([0, 4, 8, 12, 16, 20, 24, 28, *range(8)])


@inline
def _ratios(sampler: Record, channel: int) -> Vector:
    """Logarithms of mean errors over the channel's typical one.

    They are each channel's near errors, each channel's wide ones, the near and the wide errors of
    each predictor for this channel, and at lane 8 and lane 12 a constant and the detail.
    """
    window, own = sampler.window, 4 * channel
    means = _pairs(load(window.near, 0), load(window.wide, 0))
    for index in range(1, 4):
        means = with_lane(means, 8 + index, window.near[own + index])
        means = with_lane(means, 12 + index, window.wide[own + index])
    means = with_lane(with_lane(means, 8, f32(2)), 12, window.detail)
    ratios = log2((means + window.least_error) * window.scales[channel])
    number = lane_numbers()
    used = select(number < 8, (number & 3) < window.channels, (number & 3) <= sampler.fit_count)
    return select(used, clamp(ratios * 0.5, 3.0), 0.0)


@inline
def _shape(mean: float, scale: float, top: int) -> tuple[int, int]:
    """SHAPE and CENTRE.

    SHAPE has a byte each for the scale in eighths of an octave from 1/8, the mean's fraction, and
    the centre's distance to the bottom and to the top, up to 9. The centre is the first level above
    the mean.
    """
    octaves = min((i64(lane(reinterpret(splat(scale), i32), 0)) >> 20) - 8 * 124, 127)
    fixed = i64((_limited(mean, -1.0, f32(top)) + f32(1)) * f32(256))
    centre = fixed >> 8
    to_bottom, to_top = min(centre, 9), min(top + 1 - centre, 9)
    return octaves | (fixed & 255) << 8 | to_bottom << 16 | to_top << 24, centre


@inline
def _describe(features: Array, around: Array, colour: int, channel: int) -> None:
    """The features that hold exact values, in 16 bits each.

    NEAR has this channel of W, N, NE and NW. TRENDS has W, N and NE, each moved as the channel
    before moved from it, and then W + N - NW. KNOWN has the channels before this one, the latest
    lowest, and at the top the difference of the last two.
    """
    shift, near, trends, known = 16 * channel, 0, 0, 0
    for earlier in range(channel):
        known = known << 16 | colour >> 16 * earlier & 0xFFFF
    for index in range(4):
        value = around[index] >> shift & 0xFFFF
        moved = known - (around[index] >> shift - 16) if channel else 0
        near |= value << 16 * index
        trends |= (value + moved & 0xFFFF) << 16 * index
    features[_NEAR] = near
    features[_TRENDS] = trends & (1 << 48) - 1 | near + (near >> 16) - (near >> 48) << 48
    features[_KNOWN] = known | known - (known >> 16) << 48 if channel > 1 else known


@inline
def _offsets(near: int, centre: int) -> int:
    """OFFSETS: a byte for the distance of each value in NEAR from the centre, from -9 to 8."""
    offsets = 0
    for index in range(4):
        offsets |= min(max((near >> 16 * index & 0xFFFF) - centre, -9), 8) + 9 << 8 * index
    return offsets


@inline
def _note(sampler: Record, channel: int, tap: float, error: float) -> None:
    """Show a finished sample to the channels that follow, and keep its errors."""
    window, own = sampler.window, 4 * channel
    surprise, window.errors[own] = error * window.scales[channel], error
    for index in range(own + 1, own + 1 + sampler.fit_count):
        window.errors[index] = tap - sampler.estimates[index]
    store(window.taps, 0, with_lane(load(window.taps, 0), channel, tap))
    if channel < 3:
        clues = with_lane(load(sampler.clues, 0), _SURPRISE + channel, surprise)
        clues = with_lane(clues, _SURPRISE_SIZE + channel, abs(surprise) * f32(2) - f32(1.5))
        store(sampler.clues, 0, with_lane(clues, _OWN_TAP + channel, tap / window.detail))


@inline
def _predict(
    sampler: Record, tables: Tables, cursor: Record, channel: int, origin: float
) -> tuple[float, float]:
    """A sample's mean and scale. Its tap is its value less `origin`."""
    top, typical = f32(cursor.top), sampler.window.typical[4 * channel]
    mean, stretch = _estimate(sampler, tables.cells, channel), f32(0)
    level = _limited(mean + origin, 0.0, top)
    bias_correction.aim(
        sampler.bins.corrections, tables.corrections, sampler.stage.features, channel, i64(level)
    )
    if sampler.refiner.units:
        _brief(sampler, cursor, channel, mean, level)
        shift, stretch = refiner.refine(sampler.refiner, tables.neurons, channel)
        mean += _limited(shift, -16.0, 16.0) * typical
    sampler.stretch = stretch
    factor = lane(exp2(splat(_limited(stretch, -_STRETCH, _STRETCH))), 0)
    scale = _limited(typical * sampler.scale_gain * factor, _LEAST_SCALE, _GREATEST_SCALE)
    return _limited(mean + origin, -1.0, top + f32(1)), scale


@inline
def _teach(sampler: Record, neurons: Array, channel: int, error: float, scale: float) -> None:
    """Train the refiner, but never push a scale further past a limit."""
    by_mean, by_scale = bins.slopes(error, scale)
    if scale >= f32(_GREATEST_SCALE) or sampler.stretch >= f32(_STRETCH):
        by_scale = min(by_scale, f32(0))
    if scale <= f32(_LEAST_SCALE) or sampler.stretch <= f32(-_STRETCH):
        by_scale = max(by_scale, f32(0))
    by_mean *= min(sampler.window.typical[4 * channel] / scale, f32(1))
    refiner.teach(sampler.refiner, neurons, channel, by_mean, by_scale * f32(_LN2))


@outline
def code_pixel(sampler: Record, tables: Tables, cursor: Record) -> int:
    """Write the wanted colour or read one, and return it."""
    window, net, features = sampler.window, sampler.refiner, sampler.stage.features
    x, around = cursor.x, cursor.around
    looking.look(window, tables.ring, tables.energy, x)
    for index in range(sampler.fit_count):
        if x >= sampler.fits[index].until:
            regression.enter(sampler.fits[index], tables.cells, window, x, cursor.width)
    if net.units:
        refiner.begin_pixel(net, tables.neurons, window, tables.ring, x)
    store(sampler.clues, 0, splat(f32(0)))
    features[_LEFT], features[_UP], features[_PLACE] = around[0], around[1], cursor.y << 32 | x
    colour = 0
    damping = sampler.least_damping + window.detail * window.detail * sampler.detail_damping
    for channel in range(window.channels):
        _describe(features, around, colour, channel)
        origin = window.bases[channel] - f32(looking.held(window, colour, channel))
        mean, scale = _predict(sampler, tables, cursor, channel, origin)
        features[_SHAPE], centre = _shape(mean, scale, cursor.top)
        features[_CENTRE], features[_OFFSETS] = centre, _offsets(i64(features[_NEAR]), centre)
        value = bins.binarise(sampler.bins, sampler.stage, tables, cursor, channel, mean, scale)
        colour |= value << 16 * channel
        error = f32(value) - mean
        if net.units:
            _teach(sampler, tables.neurons, channel, error, scale)
        looking.keep(window, tables.ring, x, colour, channel, error)
        _note(sampler, channel, f32(value) - origin, error)
        damping += scale * scale * f32(0.125) + error * error * sampler.error_damping
    looking.record_errors(window, tables.energy, x)
    for index in range(sampler.fit_count):
        regression.observe(sampler.fits[index], window.taps, f32(1) / damping)
    if net.units:
        refiner.end_pixel(net, tables.neurons)
    return colour

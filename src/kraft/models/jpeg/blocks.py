"""Code a block coefficient by coefficient: predict a mean and a scale, then binarise and mix."""

from typing import NamedTuple

import numpy as np

from kraft.jit import Array, Record, f32, i16, i64, inline, outline, u64
from kraft.jit.lanes import Vector, load
from kraft.jit.moves import count_true, lane
from kraft.models.jpeg import curves, features, means, refiner, scales
from kraft.models.jpeg import window as windows
from kraft.models.jpeg.curves import CLASSES, END, FIRST_WIDE_CLASS
from kraft.models.jpeg.features import Forecast
from kraft.models.jpeg.recipe import Recipe
from kraft.models.jpeg.strips import MAX_COMPONENTS
from kraft.models.jpeg.window import Around, Planes
from kraft.models.pixels import stages
from kraft.models.pixels.vectors import clamp

_GREATEST = 2.0**15
_MAY_END, _LAST_BINS, _GOES_ON, _WIDE_BINS = range(4)
"""The kinds of symbol. The first symbol of a coefficient has an even kind."""

MODEL = np.dtype(
    [
        # Each of these is a whole number of cache lines, up to the stage.
        ("curves", curves.CURVES),
        ("fits", means.FIT, MAX_COMPONENTS * 64),
        ("scale_weights", scales.WEIGHTS, MAX_COMPONENTS),
        ("window", windows.WINDOW),
        ("scales", scales.SCALES),
        ("means", means.MEANS),
        ("refiner", refiner.REFINER),
        ("stage", stages.STAGE),
        ("trail", features.TRAIL),
        ("coder", "u8", 3),
        *[(name, "i8") for name in ("decoding", "component")],
    ],
    align=True,
)


class Tables(NamedTuple):
    slots: Array
    weights: Array
    neurons: Array
    code: Array


def configure(state: Array, tables: Tables, recipe: Recipe) -> None:
    """Set up an array of one zeroed `MODEL`."""
    model = state[0]
    curves.configure(state["curves"], recipe)
    scales.configure(model["scales"], model["scale_weights"], recipe)
    means.configure(model["means"], recipe)
    refiner.configure(model["refiner"], tables.neurons, recipe)
    features.configure(model["trail"], recipe)
    stages.configure(model["stage"], recipe.mixer, 1)
    stages.favour(model["stage"], tables.weights, 0, recipe.curve_weight / 256)


@inline
def _code_symbol(
    model: Record, tables: Tables, logits: Vector, kind: int, level: int, salt: int, symbol: int
) -> int:
    stage, salt = model.stage, salt << 2 | model.component
    stages.guess(stage, 0, logits, 32 * kind + (level >> 1))
    sets = 4 * model.component + kind * (kind & 1)
    return stages.code(stage, tables.slots, tables.weights, model, tables.code, sets, salt, symbol)


@inline
def _code_first(
    model: Record, tables: Tables, forecast: Forecast, taps: Vector, symbol: int
) -> int:
    k, mean, scale, rest = forecast
    net, level, goes_on = model.refiner, curves.level_of(scale), (model.trail.zeros > 0) | (k == 0)
    lean = curves.lean_of(model.curves, mean, level)
    rest_level = curves.level_of(rest) if k else curves.LEVELS - 1
    logits = curves.first_logits(model.curves, level, lean, rest_level, goes_on)
    features.describe(model.stage.features, model.trail, model.window, forecast, lean)
    if net.units:
        features.set_inputs(net.inputs, model.trail, model.window, model.scales, forecast, taps)
        refiner.refine(net, tables.neurons, 64 * model.component + k, level >> 1 | goes_on << 5)
        logits = clamp(logits + load(net.terms, 0), 24.0)
    symbol = _code_symbol(model, tables, logits, _GOES_ON * goes_on, level, 0, symbol)
    if net.units:
        refiner.learn(net, tables.neurons, logits, symbol)
    return symbol


@outline
def _code_magnitude(
    model: Record, tables: Tables, forecast: Forecast, symbol: int, size: int
) -> int:
    """Narrow down the wide class of the first `symbol`."""
    low, high = CLASSES[symbol >> 1], CLASSES[(symbol >> 1) + 1]
    mean, level = -forecast.mean if symbol & 1 else forecast.mean, curves.level_of(forecast.scale)
    while high - low > 1:
        starts, stops = curves.bins(low, high)
        logits = curves.bin_logits(model.curves, starts, stops, mean, forecast.scale)
        kind = _LAST_BINS if high - low <= 16 else _WIDE_BINS
        wanted = count_true(starts <= size) - 1
        index = _code_symbol(model, tables, logits, kind, level, low << 16 | high, wanted)
        low, high = i64(lane(starts, index)), i64(lane(stops, index))
    return i64(low)


@inline
def _forecast(model: Record, k: int, taps: Vector, base: int) -> tuple[Forecast, int]:
    """The forecast of a coefficient's difference from a centre, which is zero but for DC."""
    step, weights = model.window.reciprocals[u64(k)], model.scale_weights[model.component]
    mean, centre = means.predict(model.fits[u64(64 * model.component + k)], taps) * step, 0
    if not k:
        mean = max(min(mean + f32(base) * step, f32(_GREATEST)), f32(-_GREATEST))
        centre = i64(mean + f32(_GREATEST + 0.5)) - i64(_GREATEST)
        mean -= f32(centre)
    scale = scales.predict(model.scales, weights, k, taps) * step
    return Forecast(k, mean, scale, scales.still_to_come(model.scales, model.window, k)), centre


@inline
def _learn(model: Record, own: Record, forecast: Forecast, coded: int, exact: int) -> None:
    """`coded` is a difference from the centre, and `exact` the dequantised one from the base."""
    k, quantiser = forecast.place, model.window.quantisers[u64(forecast.place)]
    miss, weights = abs(f32(coded) - forecast.mean), model.scale_weights[model.component]
    # Within half a step of the mean, rounding explains all of a miss.
    error = max(min(miss, miss + miss - f32(1)), f32(0))
    model.window.values[u64(k)] = exact
    scales.observe(model.scales, weights, k, error * quantiser, f32(exact))
    features.observe(model.trail, forecast, coded, error)
    weight = means.weight_of(model.means, forecast.scale, miss, quantiser)
    fit = model.fits[u64(64 * model.component + k)]
    means.observe(model.means, fit, own, k, f32(exact), weight)


@inline
def code_block(
    model: Record, tables: Tables, planes: Planes, around: Around, x: int, y: int, block: Array
) -> int:
    """Write `block`, or read at most so many values into it. Return its length."""
    window, weights, length = model.window, model.scale_weights[model.component], 64
    base = windows.begin(window, planes, around, x, y)
    scales.begin(model.scales, weights, window, around)
    means.begin(model.means, around, x, y, base)
    features.begin(model.trail)
    for k in range(64):
        taps = means.taps_at(model.means, window, around.own, k)
        forecast, centre = _forecast(model, k, taps, base)
        coded = i64(i16(block[u64(k)] - centre)) if k < len(block) else 0
        symbol = curves.first_symbol(coded) if k < len(block) else END
        symbol = _code_first(model, tables, forecast, taps, symbol)
        if k and (symbol == END or k == len(block)):
            length = k
            break
        size = symbol >> 1
        if size >= FIRST_WIDE_CLASS:
            size = _code_magnitude(model, tables, forecast, symbol, abs(coded))
        coded = (size ^ -(symbol & 1)) + (symbol & 1)
        block[u64(k)] = value = i64(i16(coded + centre))
        exact = value * i64(window.quantisers[u64(k)]) - (0 if k else base)
        _learn(model, around.own, forecast, coded, exact)
    scales.end(model.scales, weights, window, around.own, length)
    windows.end(window, around.own, base)
    return length

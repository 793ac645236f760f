"""Lossy weights: a level of a codebook times a row's and a column's scale, plus a centre."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.coders.interleaved import InterleavedAns, count_symbols
from kraft.errors import CorruptError
from kraft.models.piece import Bytes
from kraft.models.tensors import codebooks
from kraft.models.tensors.codebooks import FARTHEST, METHODS, Codebook, Symbols
from kraft.models.tensors.conversions import Floats, from_float32, to_float32
from kraft.models.tensors.elements import BFLOAT16, CONVERTIBLE, Element
from kraft.models.tensors.scales import Scales, factors
from kraft.models.tensors.symbols import Parts, length_of, pack_symbols, read_symbols
from kraft.support.wire import Fields, varints

# Weights that are larger, or not finite, stay exact. With the bounds on scales and levels, this
# keeps every product a normal float32.
_LARGEST = 2.0**24
_COMMON_SCALES = range(4 * (127 - 80), 4 * (127 + 30))
_INFINITE = 0x7F800000
_ONE = 4 * 127
_TOLERANCE = 0.003
_MOST_TRIALS = 16
# The finest and the coarsest step, as powers of two.
_EVEN_STEPS, _LOGARITHMIC_STEPS = (-12.0, 8.0), (-7.0, -1.0)
_REACH = 2.0**31  # logarithmic levels within this factor of 1 fit a codebook at the finest step
# No element starts with this byte, so a release that predates centres reports a newer format.
_HAS_CENTRES = 0
_ROWS_SAMPLED = 255
# The excess of one sign in a column from which its centre saves more bits than it costs.
_LOPSIDED = 0.25
_GAUSSIAN_BITS = 2.37  # at a step of the mean magnitude

Places = NDArray[np.intp]
_Attempt = Callable[[float], Parts]
_Quantiser = Callable[[float], tuple[Parts, Places]]
"""From a step to the payload as far as its symbols, and the weights that no level reaches."""


def has_negatives(data: Bytes, element: Element) -> bool:
    """Without any, the values are variances or the like, which may be divided by."""
    words = data.view(f"<i{element.width}")
    return any(
        (to_float32(part[part < 0].view(np.uint8), element) < 0).any()
        for part in (words[:256], words)
    )


def pruned(data: Bytes, element: Element, fraction: float) -> Bytes:
    """A copy of `data` in which that fraction of the weights, the smallest, are zero."""
    words = data.view(f"<u{element.width}").copy()
    sizes = to_float32(data, element).view(np.uint32) << 1
    count = min(round(fraction * len(words)), int(np.count_nonzero(sizes < _INFINITE << 1)))
    if count:
        # Among equal sizes the first go, since `argpartition` chooses by the processor.
        border = np.partition(sizes, count - 1)[count - 1]
        smaller = sizes < border
        words *= ~smaller
        words[np.flatnonzero(sizes == border)[: count - np.count_nonzero(smaller)]] = 0
    return words.view(np.uint8)


def _times_scales(values: Floats, scales: Scales, operation: np.ufunc) -> Floats:
    matrix = values.reshape(scales.shape)
    operation(matrix, factors(scales.rows + (scales.common - _ONE))[:, None], out=matrix)
    operation(matrix, factors(scales.columns), out=matrix)
    return values


def _fit_centres(matrix: Floats) -> Floats | None:
    """The median of each column whose weights lean to one side, as a bfloat16, and otherwise 0.

    The rows of an embedding share a large offset. Left in, it makes a column's step coarse just
    where the activations that it meets are large.
    """
    sample = matrix[:: -(-len(matrix) // _ROWS_SAMPLED)]
    least = max(_LOPSIDED * len(sample), 4 * math.sqrt(len(sample)))  # four standard deviations
    lopsided = np.abs(np.sign(sample).sum(0)) > least
    if not lopsided.any():
        return None
    centres, middle = np.zeros(matrix.shape[1], np.float32), len(sample) // 2
    centres[lopsided] = np.partition(sample[:, lopsided], middle, axis=0)[middle]
    centres[np.abs(centres) < codebooks.SMALLEST] = 0
    return to_float32(from_float32(centres, BFLOAT16), BFLOAT16)


def _pack_centres(centres: Floats) -> bytes:
    present = centres != 0
    mask = np.packbits(present, bitorder="little")
    return mask.tobytes() + from_float32(centres[present], BFLOAT16).tobytes()


def _read_centres(fields: Fields, columns: int) -> Floats:
    mask = np.frombuffer(fields.take(-(-columns // 8)), np.uint8)
    present = np.flatnonzero(np.unpackbits(mask, count=columns, bitorder="little"))
    centres = np.zeros(columns, np.float32)
    centres[present] = to_float32(np.frombuffer(fields.take(2 * len(present)), np.uint8), BFLOAT16)
    return codebooks.check_range(centres)


def _pack_levels(codebook: Codebook, symbols: Symbols, *, centred: bool = False) -> Parts:
    counts = count_symbols(symbols, codebook.count + centred)
    precision = 12 if np.count_nonzero(counts) < 64 else 15
    return [codebook.pack(), *pack_symbols(InterleavedAns.from_counts(counts, precision), symbols)]


def _closest(attempt: _Attempt, steps: tuple[float, float], count: int, bits: float) -> Parts:
    """Search the step for a payload of `bits` a weight. Halving the step costs about a bit."""
    low, high = steps
    octave, slope = min(max(_GAUSSIAN_BITS - bits, low), high), 1.0
    trials: list[tuple[float, float, Parts]] = []
    while len(trials) < _MOST_TRIALS:
        parts = attempt(2**octave)
        excess = 8 * length_of(parts) / count - bits
        if trials and octave != trials[-1][1]:
            slope = max((trials[-1][0] - excess) / (octave - trials[-1][1]), 0.05)
        trials.append((excess, octave, parts))
        if abs(excess) <= _TOLERANCE * bits:
            break
        low, high = (octave, high) if excess > 0 else (low, octave)
        if high - low < _TOLERANCE:
            break
        octave += excess / slope
        if not low < octave < high:
            octave = (low + high) / 2
    # If no step comes close, as for weights of few values, stay within the budget.
    return min(trials, key=lambda each: (each[0] > 3 * _TOLERANCE * bits, abs(each[0])))[2]


def _pack_exact(data: Bytes, element: Element, places: Places) -> bytes:
    words = data.view(f"<u{element.width}")[places]
    return varints(len(places)) + places.astype("<u4").tobytes() + words.tobytes()


class _Scaled(NamedTuple):
    """Weights divided by their scales, and their magnitudes."""

    values: Floats
    sizes: Floats
    scales: Scales


def _scaled(matrix: Floats, sizes: Floats) -> _Scaled | None:
    """Works in place on `matrix` and on its magnitudes. None if the weights are absurdly small."""
    scales = Scales.fit(sizes.reshape(matrix.shape), rounds=2)
    if scales.common not in _COMMON_SCALES:
        return None
    values = _times_scales(matrix.ravel(), scales, np.divide)
    return _Scaled(values, np.abs(values, out=sizes), scales)


def _even_steps(matrix: Floats, sizes: Floats, element: Element, method: str) -> _Quantiser | None:
    centres, to_zero = _fit_centres(matrix), sizes
    if centres is not None:
        sizes = np.abs(np.subtract(matrix, centres, out=matrix)).ravel()
    if not (scaled := _scaled(matrix, sizes)):
        return None
    head, largest = element.pack() + scaled.scales.pack(), float(scaled.sizes.max())
    if centres is not None:
        head = bytes([_HAS_CENTRES]) + head + _pack_centres(centres)
        _times_scales(to_zero, scaled.scales, np.divide)
        to_zero.reshape(matrix.shape)[:] += np.where(centres, 0, np.inf).astype(np.float32)

    def quantise(step: float) -> tuple[Parts, Places]:
        within, far = scaled.values, np.empty(0, np.intp)
        if largest > step * (FARTHEST - 1):
            within, far = within.copy(), np.flatnonzero(scaled.sizes > step * (FARTHEST - 1))
            within[far] = 0
        codebook, symbols = METHODS[method](within, step)
        if centres is not None:
            # A centre moves the levels off zero, so zero gets the symbol after the last level.
            errors = codebook.levels(symbols)
            errors -= within
            symbols[np.abs(errors, out=errors) >= to_zero] = codebook.count
        return [head, *_pack_levels(codebook, symbols, centred=centres is not None)], far

    return quantise


def _logarithmic_steps(matrix: Floats, sizes: Floats, element: Element) -> _Quantiser | None:
    positive = sizes > 0
    if not (scaled := _scaled(matrix, sizes)):
        return None
    head, sizes = element.pack() + scaled.scales.pack(), scaled.sizes
    far = np.flatnonzero(positive & ((sizes < 1 / _REACH) | (sizes > _REACH)))
    sizes[far] = 0
    return lambda step: ([head, *_pack_levels(*codebooks.logarithmic(sizes, step))], far)


def encode(data: Bytes, element: Element, columns: int, bits: float, method: str) -> Parts | None:
    """A payload of about `bits` for each weight, or None if the weights are absurdly small.

    Without negative weights, `method` is ignored, and a relative error of at most a quarter
    comes before `bits`.
    """
    values = to_float32(data, element)
    sizes = np.abs(values)
    strange = np.flatnonzero(~(sizes <= _LARGEST))
    values[strange] = sizes[strange] = 0
    matrix = values.reshape(-1, columns)
    if has_negatives(data, element):
        quantise, steps = _even_steps(matrix, sizes, element, method), _EVEN_STEPS
    else:
        quantise, steps = _logarithmic_steps(matrix, sizes, element), _LOGARITHMIC_STEPS
    if quantise is None:
        return None

    def attempt(step: float) -> Parts:
        parts, far = quantise(step)
        return [*parts, _pack_exact(data, element, np.union1d(strange, far))]

    # Weights that stay exact only because they are strange do not take bits from the others.
    extra = 8 * (4 + element.width) * len(strange) / len(values)
    return _closest(attempt, steps, len(values), bits + extra)


def decode(fields: Fields, data: Bytes) -> None:
    """Fill `data` from a payload."""
    if not (centred := fields.take(1)[0] == _HAS_CENTRES):
        fields.position -= 1
    element = Element.read(fields)
    count = element.count_in(len(data))
    scales = Scales.read(fields, count)
    centres = _read_centres(fields, scales.shape[1]) if centred else None
    codebook = Codebook.read(fields)
    if element not in CONVERTIBLE or scales.common not in _COMMON_SCALES:
        raise CorruptError("a quantised tensor has a type or a scale that is out of range")
    read_symbols(fields, symbols := np.empty(count, np.uint16))
    exact = fields.number("number of exact weights", 0, count)
    places = np.frombuffer(fields.take(4 * exact), "<u4")
    if symbols.max() >= codebook.count + centred or places.max(initial=0) >= count:
        raise CorruptError("a quantised tensor names a level or a weight that it lacks")
    with np.errstate(over="ignore"):
        values = _times_scales(codebook.levels(symbols), scales, np.multiply)
    if centres is not None:
        values.reshape(scales.shape)[:] += centres
        values[symbols == codebook.count] = 0
    data[:] = from_float32(values, element)
    word = f"<u{element.width}"
    data.view(word)[places] = np.frombuffer(fields.take(element.width * exact), word)

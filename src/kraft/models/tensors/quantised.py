"""Lossy weights: a level of a codebook times the scales of the row and the column."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kraft.coders.interleaved import InterleavedAns, count_symbols
from kraft.errors import CorruptError
from kraft.models.piece import Bytes
from kraft.models.tensors.codebooks import FARTHEST, METHODS, Codebook, Symbols
from kraft.models.tensors.conversions import Floats, from_float32, to_float32
from kraft.models.tensors.elements import CONVERTIBLE, Element
from kraft.models.tensors.scales import Scales, factors
from kraft.models.tensors.streams import Parts, length_of, pack_symbols, read_symbols
from kraft.support.wire import Fields, varints

# Weights that are larger, or not finite, stay exact. With the bounds on scales and levels, this
# keeps every product a normal float32.
_LARGEST = 2.0**24
_COMMON_SCALES = range(4 * (127 - 80), 4 * (127 + 30))
_INFINITE = 0x7F800000
_ONE = 4 * 127
_TOLERANCE = 0.003
_MOST_TRIALS = 16
_FINEST, _COARSEST = -12.0, 8.0
_GAUSSIAN_BITS = 2.37  # at a step of the mean magnitude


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


def _pack_levels(codebook: Codebook, symbols: Symbols) -> Parts:
    counts = count_symbols(symbols, codebook.count)
    precision = 12 if np.count_nonzero(counts) < 64 else 15
    return [codebook.pack(), *pack_symbols(InterleavedAns.from_counts(counts, precision), symbols)]


def _closest(attempt: Callable[[float], Parts], count: int, bits: float) -> Parts:
    """Search the step for a payload of `bits` a weight. Halving the step costs about a bit."""
    low, high, octave, slope = _FINEST, _COARSEST, _GAUSSIAN_BITS - bits, 1.0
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
        octave += excess / slope
        if not low < octave < high:
            octave = (low + high) / 2
    # If no step comes close, as for weights of few values, stay within the budget.
    return min(trials, key=lambda each: (each[0] > 3 * _TOLERANCE * bits, abs(each[0])))[2]


def _pack_exact(data: Bytes, element: Element, places: NDArray[np.intp]) -> bytes:
    words = data.view(f"<u{element.width}")[places]
    return varints(len(places)) + places.astype("<u4").tobytes() + words.tobytes()


def encode(data: Bytes, element: Element, columns: int, bits: float, method: str) -> Parts | None:
    """A payload of about `bits` for each weight, or None if the weights are absurdly small."""
    values = to_float32(data, element)
    sizes = np.abs(values)
    strange = np.flatnonzero(~(sizes <= _LARGEST))
    values[strange] = sizes[strange] = 0
    scales = Scales.fit(sizes.reshape(-1, columns), rounds=2)
    if scales.common not in _COMMON_SCALES:
        return None
    head = element.pack() + scales.pack()
    largest = float(np.abs(_times_scales(values, scales, np.divide), out=sizes).max())

    def attempt(step: float) -> Parts:
        within, exact = values, strange
        if largest > step * (FARTHEST - 1):
            far = sizes > step * (FARTHEST - 1)
            within, exact = np.where(far, 0, values), np.union1d(strange, np.flatnonzero(far))
        levels = _pack_levels(*METHODS[method](within, step))
        return [head, *levels, _pack_exact(data, element, exact)]

    # Weights that stay exact only because they are strange do not take bits from the others.
    extra = 8 * (4 + element.width) * len(strange) / len(values)
    return _closest(attempt, len(values), bits + extra)


def decode(fields: Fields, data: Bytes) -> None:
    """Fill `data` from a payload."""
    element = Element.read(fields)
    count = element.count_in(len(data))
    scales, codebook = Scales.read(fields, count), Codebook.read(fields)
    if element not in CONVERTIBLE or scales.common not in _COMMON_SCALES:
        raise CorruptError("a quantised tensor has a type or a scale that is out of range")
    read_symbols(fields, symbols := np.empty(count, np.uint16))
    exact = fields.number("number of exact weights", 0, count)
    places = np.frombuffer(fields.take(4 * exact), "<u4")
    if symbols.max() >= codebook.count or places.max(initial=0) >= count:
        raise CorruptError("a quantised tensor names a level or a weight that it lacks")
    with np.errstate(over="ignore"):
        values = _times_scales(codebook.levels().take(symbols), scales, np.multiply)
    data[:] = from_float32(values, element)
    word = f"<u{element.width}"
    data.view(word)[places] = np.frombuffer(fields.take(element.width * exact), word)

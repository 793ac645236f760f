"""The careful model: each float is coded given the scales of its row and column, and a base."""

import numpy as np

from kraft.coders.interleaved import InterleavedAns, check_end, count_symbols, read_states
from kraft.coders.interleaved_steps import FIRST_STATE
from kraft.errors import CorruptError
from kraft.jit import readonly
from kraft.jit.lanes import WIDTH
from kraft.models.piece import Bytes
from kraft.models.tensors import scaled_steps as steps
from kraft.models.tensors.elements import Element
from kraft.models.tensors.scaled_steps import STEPS_PER_OCTAVE, Recipe
from kraft.models.tensors.scales import Levels, Scales
from kraft.models.tensors.symbols import CODE, pack_symbols, read_symbols
from kraft.support.wire import Fields, varints

_BOUNDS = {
    "fineness": (0, 40),
    "signed": (0, 1),
    "fewest_plain": (0, 23),
    "most_in_token": (1, 8),
    "coarseness": (0, 7),
    "tables": (1, 256),
}
# Without a base, the grid starts this many octaves below the scale.
_OCTAVES_BELOW = 9
_SMALL, _LARGE = 1 << 14, 1 << 19


def _padded(data: Bytes | None, element: Element) -> Bytes:
    """Read-only `data` in whole vectors, copied only if it must grow."""
    if data is None:
        return readonly(np.empty(0, np.uint8))
    missing = -len(data) % (WIDTH * element.width)
    return readonly(np.pad(data, (0, missing)) if missing else data)


def _exponent_offset(element: Element) -> int:
    """What lifts a short exponent to the middle of a float32's."""
    return 96 if 8 * element.word_bytes - 1 - element.mantissa < 8 else 0


def _spread(scales: Scales, element: Element, padded: int) -> Levels:
    spread, count = np.empty(padded, np.int16), scales.shape[0] * scales.shape[1]
    scales.fill(spread[:count], STEPS_PER_OCTAVE * _exponent_offset(element))
    spread[count:] = 0
    return spread


def _fixed_parameters(element: Element) -> tuple[int, int, int, int]:
    return element.width, element.packing, 8 * element.word_bytes - 1, element.mantissa


def _recipe(element: Element, count: int, *, has_base: bool, signed: bool = True) -> Recipe:
    fixed, mantissa = _fixed_parameters(element), element.mantissa
    # Tables must pay for themselves.
    coarseness = (count < _SMALL) + (count < _LARGE // (1 if has_base else 8))
    if has_base:
        fineness = min(max(mantissa - 2, 2), 8)
        tables = STEPS_PER_OCTAVE * (fineness + 5) >> coarseness
        return Recipe(*fixed, fineness, 1, 0, 3, coarseness, tables)
    plain = max(mantissa - 2, 0) + signed
    tables = max(STEPS_PER_OCTAVE * (4 if _exponent_offset(element) else 1) >> coarseness, 1)
    return Recipe(*fixed, mantissa + _OCTAVES_BELOW, int(signed), plain, 6, coarseness, tables)


def _indexes(base: Bytes, spread: Levels, recipe: Recipe) -> Bytes:
    indexes = np.empty(len(spread), np.uint8)
    steps.choose_tables(indexes, base, spread, recipe)
    return indexes


def encode(data: Bytes, element: Element, columns: int, base: Bytes | None, rounds: int) -> bytes:
    """The payload for read-only floats in whole rows. `base` has as many of the same kind."""
    count, has_base = len(data) // element.width, base is not None
    words, known = _padded(data, element), _padded(base, element)
    padded = len(words) // element.width
    distances, recipe = np.empty(padded, np.float32), _recipe(element, padded, has_base=has_base)
    if not steps.measure(distances, words, known, recipe, _exponent_offset(element)):
        recipe = _recipe(element, padded, has_base=has_base, signed=False)
    scales = Scales.fit(distances[:count].reshape(-1, columns), rounds)
    del distances
    spread = _spread(scales, element, padded)
    tokens, states = np.empty(padded, np.uint8), np.full((2, WIDTH), FIRST_STATE, "<u4")
    low, cuts = np.empty((2, 4 * padded + 2 * WIDTH), np.uint8)
    ends = steps.split(tokens, (low, cuts), (states[0], states[1]), words, known, spread, recipe)
    tokens, indexes = tokens[:count], _indexes(known, spread, recipe)[:count]
    counts = count_symbols(tokens, int(tokens.max()) + 1, indexes, int(indexes.max()) + 1)
    parts = pack_symbols(InterleavedAns.from_counts(counts), tokens, indexes)
    for stack, end, own in zip((low, cuts), ends, states, strict=True):
        parts += varints(end + own.nbytes + 1), stack[:end].data, own.tobytes() + b"\0"
    return b"".join([element.pack(), varints(*recipe[-len(_BOUNDS) :]), scales.pack(), *parts])


def decode(fields: Fields, data: Bytes, base: Bytes | None = None) -> None:
    """Fill `data` from a payload, given the read-only `base` that it was encoded with."""
    element = Element.read(fields)
    count = element.count_in(len(data))
    if not element.mantissa:
        raise CorruptError("a tensor of integers is coded as floats")
    stored = (fields.number(name.replace("_", " "), *bounds) for name, bounds in _BOUNDS.items())
    recipe = Recipe(*_fixed_parameters(element), *stored)
    known, padded = _padded(base, element), count + -count % WIDTH
    spread = _spread(Scales.read(fields, count), element, padded)
    tokens = np.empty(padded, np.uint8)
    tokens[count:] = steps.SAME
    read_symbols(fields, tokens[:count], _indexes(known, spread, recipe)[:count])
    low, cuts = (np.frombuffer(fields.sized(CODE).toreadonly(), np.uint8) for _ in range(2))
    (low_states, low_end), (cut_states, cuts_end) = read_states(low), read_states(cuts)
    states, cursors = (low_states, cut_states), (low_end, cuts_end)
    out = data if padded == count else np.empty(padded * element.width, np.uint8)
    low_end, cuts_end = steps.join(out, known, tokens, (low, cuts), cursors, states, spread, recipe)
    check_end(low_states, low_end)
    check_end(cut_states, cuts_end)
    if out is not data:
        data[:] = out[: len(data)]

"""Code tokens by the transformer's logits, corrected by what the text has shown so far.

The logits get a learned scale (an inverse temperature) and a learned bias for each token. Their
softmax is mixed with the unigram frequencies so far, and with the candidates of `match_model.py`.
All streams teach one model and share one range coder: they take turns, a token each.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.coders import range_steps
from kraft.coders.batch_steps import finish_one
from kraft.coders.range_steps import LOW, SPAN, Buffer, Coder
from kraft.jit import Array, Record, f32, i32, i64, inline, kernel, u64
from kraft.jit.lanes import WIDTH, convert, load, splat, store
from kraft.jit.moves import lane, load_padded, total
from kraft.models.llm import match_model
from kraft.models.llm.header import Tuning
from kraft.models.llm.match_model import LEVELS, LONGEST, ORDERS, mass_of, power_of_two, surprisal
from kraft.models.llm.neighbours import NEIGHBOUR
from kraft.models.transformer.shape import LOG2_E

MAX_TOKEN_BYTES = 4
_SLOTS = 2.0**30
"""The mixture is shared out in about so many slots, and each symbol gets one more."""
_RUN = 256
"""The slots of so many symbols are summed together, which shortens the search."""
_LOGIT_LIMIT = 1024.0
_MAX_HEAD_BITS = 22

_STATE = np.dtype(
    [
        ("matcher", match_model.MATCH_MODEL),
        ("unigram", "f4", (LEVELS, LEVELS)),
        ("coded", "i8"),
        *[(name, "f4") for name in ("logit_scale", "logit_scale_rate", "unigram_penalty")],
        *[(name, "f4") for name in ("bias_rate", "bias_boost", "bias_damping")],
    ],
    align=True,
)


class _Symbols(NamedTuple):
    """A number for each symbol, padded to whole runs."""

    biases: Array
    errors: Array
    counts: Array
    probabilities: Array
    slots: Array
    run_slots: Array


class _Places(NamedTuple):
    """The streams end to end, each after a margin, and the chains through them."""

    history: Array
    surprisals: Array
    heads: Array
    links: Array


@inline
def _logits_at(logits: Array, start: int) -> Array:
    """Symbols past the transformer's vocabulary have the lowest logit."""
    if start >= len(logits):
        return splat(f32(-_LOGIT_LIMIT))
    return min(max(load_padded(logits, start, -_LOGIT_LIMIT), -_LOGIT_LIMIT), _LOGIT_LIMIT)


@inline
def _softmax(state: Record, symbols: _Symbols, logits: Array) -> tuple[float, float]:
    """Fill in the probabilities. Return the greatest, and the mean logit."""
    probabilities, gain = symbols.probabilities, state.logit_scale * f32(LOG2_E)
    peaks = splat(f32(-np.inf))
    for start in range(0, len(probabilities), WIDTH):
        exponents = _logits_at(logits, start) * gain + load(symbols.biases, start)
        store(probabilities, start, exponents)
        peaks = max(peaks, exponents)
    peak = lane(peaks, 0)
    for index in range(1, WIDTH):
        peak = max(peak, lane(peaks, index))
    sums = moments = splat(f32(0))
    for start in range(0, len(probabilities), WIDTH):
        powers = power_of_two(load(probabilities, start) - peak)
        store(probabilities, start, powers)
        sums, moments = sums + powers, moments + powers * _logits_at(logits, start)
    greatest = f32(1) / total(sums)
    for start in range(0, len(probabilities), WIDTH):
        store(probabilities, start, load(probabilities, start) * greatest)
    return greatest, total(moments) * greatest


@inline
def _share_slots(matcher: Record, symbols: _Symbols, per_count: float, all_mass: float) -> int:
    """Give each symbol its slots, and return their number, which is below 2**31."""
    scale, slots = f32(_SLOTS) / all_mass, 0
    for run in range(len(symbols.run_slots)):
        sums = splat(i32(0))
        for start in range(run * _RUN, (run + 1) * _RUN, WIDTH):
            masses = load(symbols.probabilities, start) + load(symbols.counts, start) * per_count
            shares = convert(masses * scale, i32) + 1
            store(symbols.slots, start, shares)
            sums += shares
        symbols.run_slots[run] = total(sums)
        slots += symbols.run_slots[run]
    for index in range(matcher.count):
        candidate = matcher.candidates[index]
        share = i64(candidate.mass * scale)
        symbols.slots[candidate.token] += share
        symbols.run_slots[candidate.token // _RUN] += share
        slots += share
    return slots


@inline
def _code_symbol(symbols: _Symbols, slots: int, coder: Coder, buffer: Buffer, symbol: int) -> int:
    """Write `symbol`, or read one if it is negative, and return it."""
    decoding, unit = symbol < 0, coder[SPAN] // u64(slots)
    # The search stops at the symbol or at the slot, whichever is known.
    wanted = i64(min(coder[LOW] // unit, u64(slots - 1))) if decoding else slots
    last, found, skipped = len(symbols.slots) if decoding else symbol, 0, 0
    while found + _RUN <= last and skipped + symbols.run_slots[found // _RUN] <= wanted:
        skipped, found = skipped + symbols.run_slots[found // _RUN], found + _RUN
    while found < last and skipped + symbols.slots[found] <= wanted:
        skipped, found = skipped + symbols.slots[found], found + 1
    size = unit * u64(symbols.slots[found])
    range_steps.narrow(coder, buffer, unit * u64(skipped), size, decoding)
    range_steps.renormalise(coder, buffer, decoding)
    return found


@inline
def _train_biases(state: Record, symbols: _Symbols, symbol: int, responsibility: float) -> None:
    """Gradient descent, by steps that shrink as a symbol's errors add up."""
    symbols.probabilities[symbol] -= f32(1)
    responsibility = max(responsibility, f32(2.0**-20))  # Keeps the products clear of subnormals.
    for start in range(0, len(symbols.probabilities), WIDTH):
        excess = load(symbols.probabilities, start) * responsibility
        errors = load(symbols.errors, start) + max(excess, 0.0 - excess)
        store(symbols.errors, start, errors)
        rates = state.bias_boost / (errors + state.bias_damping) + state.bias_rate
        store(symbols.biases, start, load(symbols.biases, start) - excess * rates)


@inline
def _train_logit_scale(
    state: Record, logits: Array, symbol: int, mean: float, responsibility: float
) -> None:
    if symbol < len(logits):
        surplus = min(max(logits[symbol] - mean, f32(-16)), f32(16))
        moved = state.logit_scale + surplus * responsibility * state.logit_scale_rate
        state.logit_scale = min(max(moved, f32(0.25)), f32(4))


@inline
def _place(history: Array, streams: int, turn: int) -> int:
    return turn % streams * (len(history) // streams) + LONGEST + turn // streams


@kernel
def _code_tokens(
    states: Array,
    symbols: _Symbols,
    places: _Places,
    logits: Array,
    neighbours: Array,
    streams: int,
    coder: Coder,
    buffer: Buffer,
    odds: Array,
) -> None:
    """Code the next tokens in turn, one for each row of `logits`."""
    state, (history, surprisals, heads, links) = states[0], places
    matcher = state.matcher
    if state.coded == 0:
        range_steps.start(coder, buffer, history[LONGEST] < 0)
    for row in range(len(logits)):
        place, found = _place(history, streams, state.coded), neighbours[row]
        greatest, mean = _softmax(state, symbols, logits[row])
        uncertainty, last_surprisal = (
            min(surprisal(greatest * greatest), LEVELS - 1),
            surprisals[place - 1] >> 1,
        )
        match_model.collect(matcher, history, heads, links, place)
        for rank in range(len(found)):
            if found[rank].similarity > 0:
                earlier = _place(history, streams, found[rank].turn)
                match_model.add_neighbour(matcher, history, earlier, found, rank)
        matched = match_model.weigh(matcher, symbols.probabilities, surprisals, place, uncertainty)
        unigram = mass_of(state.unigram[uncertainty, last_surprisal] - state.unigram_penalty)
        per_count, all_mass = unigram / f32(max(state.coded, 1)), f32(1) + unigram + matched

        slots = _share_slots(matcher, symbols, per_count, all_mass)
        symbol = _code_symbol(symbols, slots, coder, buffer, i64(history[place]))
        odds[row] = slots / symbols.slots[symbol]

        probability, counted = symbols.probabilities[symbol], symbols.counts[symbol] * per_count
        own_mass = probability + counted + match_model.mass_for(matcher, symbol)
        match_model.learn(matcher, symbol, own_mass, all_mass)
        state.unigram[uncertainty, last_surprisal] += (
            counted / own_mass - unigram / all_mass
        ) * matcher.rates[0]
        _train_logit_scale(state, logits[row], symbol, mean, probability / own_mass)
        _train_biases(state, symbols, symbol, (probability + counted) / own_mass)
        history[place], surprisals[place] = symbol, surprisal(probability)
        match_model.remember(matcher, heads, links, place)
        symbols.counts[symbol] += f32(1)
        state.coded += 1


def _head_count(places: int) -> int:
    return 1 << min(places.bit_length() + 1, _MAX_HEAD_BITS)


def memory_needed(streams: int, length: int) -> int:
    places = streams * (LONGEST + length)
    return places * (5 + 4 * len(ORDERS)) + 4 * len(ORDERS) * _head_count(places)


class TokenCoder:
    """Codes a grid of streams by positions, in which a decoder has -1 for each token."""

    def __init__(
        self, grid: NDArray[np.int32], alphabet: int, tuning: Tuning, window: int, buffer: Buffer
    ) -> None:
        # No two margins are alike, so a match ends where either stream begins.
        margins = np.repeat(-2 - np.arange(len(grid), dtype=np.int32)[:, None], LONGEST, 1)
        rows = np.hstack([margins, grid])
        self.grid = rows[:, LONGEST:]
        heads = np.zeros((len(ORDERS), _head_count(rows.size)), np.int32)
        links = np.zeros((len(ORDERS), rows.size), np.int32)
        self._places = _Places(rows.ravel(), np.zeros(rows.size, np.uint8), heads, links)
        runs = -(-alphabet // _RUN)
        biases, errors, counts, probabilities = np.zeros((4, runs * _RUN), np.float32)
        slots = np.zeros(runs * _RUN, np.int32), np.zeros(runs, np.int64)
        self._symbols = _Symbols(biases, errors, counts, probabilities, *slots)
        self._coder, self._buffer = np.zeros(3, np.uint64), buffer

        self._states = np.zeros(1, _STATE)
        state = self._states[0]
        match_model.configure(state["matcher"], tuning, window)
        for name in "logit_scale", "bias_rate", "bias_boost":
            state[name] = getattr(tuning, name) / 1024
        state["logit_scale_rate"] = tuning.logit_scale_rate / 65536
        state["bias_damping"] = (tuning.bias_damping + 1) / 16
        state["unigram_penalty"] = tuning.unigram_penalty / 64

    def code(
        self, logits: NDArray[np.float32], neighbours: NDArray[np.void] | None = None
    ) -> NDArray[np.float64]:
        """Code the next tokens, position by position, given a row for each. Return their bits."""
        odds, model = np.empty(len(logits)), (self._states, self._symbols, self._places)
        found = np.empty((len(logits), 0), NEIGHBOUR) if neighbours is None else neighbours
        _code_tokens(*model, logits, found, len(self.grid), self._coder, self._buffer, odds)
        return np.log2(odds)

    def finish(self) -> bytes:
        """The encoder's range code."""
        return self._buffer[: finish_one(self._coder, self._buffer)].tobytes()

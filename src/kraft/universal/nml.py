"""Exact normalised maximum likelihood (Shtarkov, 1987), with a payload.

Its normalising sum over K symbols is C(K, n). C(1, n) = 1, C(2, n) is one more than Ramanujan's
Q(n), and Kontkanen and Myllymäki's recurrence gives the rest:
C(K + 2, n) = C(K + 1, n) + n C(K, n) / K. For example, C(3, 3) = 26/9 + 3 = 53/9.

For independent symbols, the counts are sent and then their order. The alphabet is halved again and
again. If n symbols fall in a part whose halves have A and B letters, m fall in the first with a
probability in proportion to G(A, m) G(B, n - m), where G(K, m) = C(K, m) m^m / (m! e^m).
"""

import functools
import math

import numpy as np

from kraft.errors import LimitError
from kraft.jit import f64, inline, kernel
from kraft.jit.lanes import select
from kraft.universal.arithmetic import LOG2_E, Reals, log2, logs_of
from kraft.universal.channel import (
    SLICE,
    Channel,
    Integers,
    State,
    Symbols,
    code_draws,
    code_index,
    sum_tree,
)
from kraft.universal.classes import MAX_LENGTH, checked_int, require_memory
from kraft.universal.code import Code

_MAX_ALPHABET = 1 << 24
_SERIES_FROM = 2000  # from here on, the asymptotic series is exact to 13 digits

_MOST_SEQUENCES = 1 << 22
_MOST_STEPS = 1 << 36  # symbols times the alphabet's size, which is about a minute
_BATCH = 512
_RESCALE = 512


def binary_sum(length: int) -> float:
    """C(2, length). Kernels compile this too."""
    if length < _SERIES_FROM:
        total = term = 1.0
        for step in range(length):
            term = term * (length - step) / length
            total += term
            if term < 1e-20:
                break
        return total
    inverse = 1 / length
    odd = 1 + inverse * (1 / 12 + inverse / 288)
    return math.sqrt(math.pi / 2 * length) * odd + 2 / 3 + inverse * (inverse * 8 / 2835 - 4 / 135)


def nml_complexity(alphabet_size: int, length: int) -> float:
    """log2 C(K, n): the least worst-case regret of any code for n symbols from K, in bits."""
    alphabet_size = checked_int(alphabet_size, "alphabet's size", 1, _MAX_ALPHABET)
    length = checked_int(length, "length", 0, 1 << 62)
    bits, growth = 0.0, binary_sum(length) - 1
    for size in range(1, alphabet_size):
        bits += math.log1p(growth)
        growth = length / (size * (1 + growth))
    return bits / math.log(2)


_binary_sum = inline(binary_sum)


@inline
def _log_stirling(count: int) -> float:
    """log2 of m^m / (m! e^m)."""
    if count < 64:
        product = 1.0
        for factor in range(1, count + 1):
            product *= count / factor
        return log2(product) - count * LOG2_E
    inverse = 1 / count
    series = inverse * (1 / 12 - inverse * inverse * (1 / 360 - inverse * inverse / 1260))
    return -0.5 * log2(2 * math.pi * count) - series * LOG2_E


@kernel
def _fill_masses(masses: Reals, first: int, letters: int, work: Reals) -> None:
    """log2 G(letters, m) for each m from `first` on, by the recurrence for C."""
    earlier, later, scales = work[0], work[1], work[2]
    for index in range(len(masses)):
        earlier[index], scales[index] = 1.0, 0.0
        later[index] = _binary_sum(first + index) if letters > 1 else 1.0
    for size in range(1, letters - 1):
        inverse = 1 / size
        for index in range(len(masses)):
            following = later[index] + f64(first + index) * inverse * earlier[index]
            large = following > 2.0**_RESCALE
            factor = select(large, 2.0**-_RESCALE, 1.0)
            earlier[index], later[index] = later[index] * factor, following * factor
            scales[index] += select(large, f64(_RESCALE), 0.0)
    for index in range(len(masses)):
        masses[index] = log2(later[index]) + scales[index] + _log_stirling(first + index)


def _log_masses(letters: int, most: int) -> Reals:
    masses, work = np.empty(most + 1), np.empty((3, _BATCH))
    for first in range(0, most + 1, _BATCH):
        _fill_masses(masses[first : first + _BATCH], first, letters, work)
    return masses


def _transmit_counts(state: State, counts: Integers, length: int) -> None:
    parts = [(0, len(counts), length)]
    before = np.append(0, counts.cumsum())
    counts[:] = 0
    while parts:
        most, halves = max(total for _, _, total in parts), []
        masses = functools.cache(functools.partial(_log_masses, most=most))
        for low, high, total in parts:
            if high - low == 1:
                counts[low] = total
                continue
            middle = (low + high) // 2
            logs = masses(middle - low)[: total + 1] + masses(high - middle)[total::-1]
            lower = code_index(state, logs, before[middle] - before[low])
            halves += [(low, middle, lower), (middle, high, total - lower)]
        parts = [part for part in halves if part[2]]


@kernel
def _fill_likelihoods(
    logs: Reals, size: int, length: int, first: int, counts: Integers, gains: Reals
) -> None:
    """The log2 maximum likelihood of every sequence, numbered with its first symbol lowest.

    `counts[context]` has a column for each symbol and one for their total. `gains[c]` is how much
    c log2 c grows with one more.
    """
    for sequence in range(len(logs)):
        total = 0.0
        for change in (1, -1):
            context, rest = first, sequence
            for _ in range(length):
                symbol, rest = rest % size, rest // size
                if change > 0:
                    total += gains[counts[context, symbol]] - gains[counts[context, size]]
                counts[context, symbol] += change
                counts[context, size] += change
                context = (context * size + symbol) % len(counts)
        logs[sequence] = total


@functools.lru_cache(2)
def _likelihoods(size: int, order: int, first: int, length: int) -> Reals:
    if length >= _MOST_SEQUENCES.bit_length() or size**length > _MOST_SEQUENCES:
        raise LimitError(
            f"exact NML for a Markov chain lists all sequences, and {size}**{length} are too "
            "many; use SequentialNML or KrichevskyTrofimov"
        )
    logs, every = np.empty(size**length), np.arange(length + 2)
    contexts = size ** (order if first else min(order, max(length - 1, 0)))
    require_memory(8 * contexts * (size + 1), "the counts", "choose a lower order")
    counts = np.zeros((contexts, size + 1), np.int64)
    gains = np.diff(every * logs_of(np.maximum(every, 1)))
    _fill_likelihoods(logs, size, length, first, counts, gains)
    return logs


class NML(Code):
    """Exact normalised maximum likelihood: the code whose worst-case regret is least.

    For a Markov chain it raises `LimitError` if there are over 2**22 sequences of the length.
    """

    def complexity(self, length: int) -> float:
        """The regret of every sequence of this length."""
        length = checked_int(length, "length", 0, MAX_LENGTH)
        if self.model.contexts == 1:
            return nml_complexity(self.model.alphabet_size, length)
        return math.log2(np.exp2(self._likelihoods(length)).sum())

    def _likelihoods(self, length: int) -> Reals:
        model = self.model
        return _likelihoods(model.alphabet_size, model.order, model._first_context(), length)

    def _bits(self, symbols: Symbols) -> float:
        return self.complexity(len(symbols)) + self.model._count(symbols).ml_bits()

    def _transmit(self, channel: Channel, symbols: Symbols) -> None:
        size, length = self.model.alphabet_size, len(symbols)
        state = self._reserve(channel, symbols)
        if self.model.contexts > 1:
            logs, digits = self._likelihoods(length), size ** np.arange(length)
            symbols[:] = code_index(state, logs, int(symbols @ digits)) // digits % size
            return
        remedy = "use SequentialNML or KrichevskyTrofimov"
        if size * length > _MOST_STEPS:
            raise LimitError(
                f"an NML payload of {length} symbols from {size} is too slow; {remedy}"
            )
        require_memory(48 * length, "the distribution of the counts", remedy)
        counts = np.bincount(symbols, minlength=size)
        _transmit_counts(state, counts, length)
        urn = sum_tree(counts)
        for start in range(0, length, SLICE):
            code_draws(state, symbols[start : start + SLICE], urn)

"""Model classes, which universal codes compete with, and the checks on what a code is given."""

import operator
from dataclasses import dataclass

import numpy as np

from kraft.coders.inputs import Values, as_integers, as_weights, refuse_symbols
from kraft.errors import DistributionError, LimitError, SymbolError
from kraft.support.workers import usable_memory
from kraft.universal.arithmetic import Reals, ordered_sum
from kraft.universal.channel import Integers, Symbols

MAX_LENGTH = (1 << 31) - 1

MAX_ALPHABET = 1 << 16
MAX_ORDER = 256


def checked_int(value: int, name: str, low: int, high: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = low - 1
    if not low <= number <= high:
        raise DistributionError(
            f"the {name} must be an integer from {low} to {high}, not {value!r}"
        )
    return number


def spare_memory() -> int:
    """What one table may take. The other half is left to everything else."""
    return usable_memory() // 2


def require_memory(size: int, table: str, remedy: str) -> None:
    if size > spare_memory():
        raise LimitError(f"{table} would not fit in memory; {remedy}")


def as_symbols(data: Values, alphabet_size: int) -> Symbols:
    """A new array of the symbols in `data`, each checked to be in the alphabet."""
    if isinstance(data, str):
        raise SymbolError("symbols are integers or bytes, not str; encode the text first")
    symbols = as_integers(data)
    if symbols.ndim != 1:
        raise SymbolError(f"the symbols must form one sequence, not an array of {symbols.shape}")
    outside = symbols.view(np.uint32) >= alphabet_size
    refuse_symbols(symbols, outside, f"is outside 0 to {alphabet_size - 1}")
    return symbols.copy()


def weighted_logs(counts: Integers) -> float:
    """The sum of n log2 n over positive counts."""
    repeated = counts[counts > 1]
    return float((repeated * np.log2(repeated)).sum())


@dataclass(frozen=True)
class Counts:
    """The transitions that occur, by context and then by symbol.

    Those of one context run from one of `starts` to the next, and add up to its `totals`.
    """

    contexts: Integers
    symbols: Integers
    counts: Integers
    starts: Integers
    totals: Integers

    def ml_bits(self) -> float:
        return max(weighted_logs(self.totals) - weighted_logs(self.counts), 0.0)


def _run_starts(ordered: Integers) -> Integers:
    starts = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts.nonzero()[0]


class Markov:
    """Chains over the symbols 0 to `alphabet_size` - 1, in which each depends on the last `order`.

    A sequence is taken to follow `order` zeros. A context is numbered by its symbols as digits, the
    oldest first.
    """

    def __init__(self, alphabet_size: int, order: int) -> None:
        self.alphabet_size = checked_int(alphabet_size, "alphabet's size", 1, MAX_ALPHABET)
        self.order = checked_int(order, "order", 0, MAX_ORDER)
        self.contexts: int = self.alphabet_size**self.order
        self._past: Symbols = np.zeros(self.order, np.int32)
        """The symbols that a sequence follows. Only `SparseAlphabet` sets others."""

    def __repr__(self) -> str:
        return f"Markov({self.alphabet_size}, {self.order})"

    @property
    def dimension(self) -> int:
        """The number of free parameters: the k in (k/2) log n."""
        return self.contexts * (self.alphabet_size - 1)

    def ml_bits(self, data: Values) -> float:
        """The length of `data` under the member of the class that suits it best."""
        return self._count(as_symbols(data, self.alphabet_size)).ml_bits()

    def _first_context(self) -> int:
        return sum(int(x) * self.alphabet_size**back for back, x in enumerate(self._past[::-1]))

    def _count(self, symbols: Symbols) -> Counts:
        """Contexts whose numbers would pass 63 bits are numbered in the same order, but densely."""
        size, length = self.alphabet_size, len(symbols)
        keys, span = np.zeros(length, np.int64), 1
        history = np.concatenate([self._past, symbols])
        for first in range(self.order + 1):
            if span * size >= 1 << 63:
                keys, span = np.unique(keys, return_inverse=True)[1], length
            keys *= size
            keys += history[first : first + length]
            span *= size
        if span <= length:
            table = np.bincount(keys)
            keys = table.nonzero()[0]
            counts = table[keys]
        else:
            keys.sort()
            firsts = _run_starts(keys)
            keys, counts = keys[firsts], np.diff(firsts, append=length)
        contexts = keys // size
        starts = _run_starts(contexts)
        totals = np.diff(np.append(0, counts.cumsum())[starts], append=length)
        return Counts(contexts, keys - contexts * size, counts, starts, totals)

    def _members(self, parameters: Values) -> Reals:
        """Checked probabilities, of shape (members, contexts, symbols)."""
        weights = as_weights(parameters, "parameters")
        if (
            weights.ndim < 2
            or weights.shape[-1] != self.alphabet_size
            or not len(weights)
            or weights[0].size != self.contexts * self.alphabet_size
        ):
            raise DistributionError(
                f"parameters of shape {weights.shape} do not suit {self}: give for each member a "
                f"row of {self.alphabet_size} probabilities in each of {self.contexts} contexts"
            )
        weights = weights.reshape(len(weights), -1, self.alphabet_size)
        return weights / ordered_sum(weights)[..., None]


class Multinomial(Markov):
    """Independent symbols from 0 to `alphabet_size` - 1."""

    def __init__(self, alphabet_size: int) -> None:
        super().__init__(alphabet_size, 0)


class Bernoulli(Multinomial):
    """Independent bits. A member may be given as its probability of a one."""

    def __init__(self) -> None:
        super().__init__(2)

    def _members(self, parameters: Values) -> Reals:
        if np.ndim(parameters) == 1:
            ones = np.asarray(parameters, np.float64)
            parameters = np.stack([1 - ones, ones], 1)
        return super()._members(parameters)

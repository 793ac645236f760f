"""Codes built on finitely many members of a class: two-part codes and their mixture."""

import math

import numpy as np

from kraft.coders.counting import apportion
from kraft.coders.inputs import Values, as_weights
from kraft.errors import DistributionError
from kraft.jit import i64, kernel
from kraft.universal.arithmetic import Reals, log_total, logs_of, ordered_sum
from kraft.universal.channel import (
    ENCODING,
    SLICE,
    Channel,
    Integers,
    State,
    Symbols,
    code_bit_by_logs,
    code_draws,
    code_index,
    sum_tree,
)
from kraft.universal.classes import Counts, Markov, require_memory
from kraft.universal.code import Code, TwoPartCode


@kernel
def _walk(
    state: State,
    symbols: Symbols,
    trees: Reals,
    posterior: Reals,
    sides: Reals,
    context: int,
    size: int,
) -> int:
    """Code symbols by a mixture, and return the next context. All weights are logarithms.

    `trees[context, node, member]` is the member's probability of the symbols under that node.
    """
    leaves = trees.shape[1] // 2
    for place in range(len(symbols)):
        node, half = 1, leaves // 2
        while half:
            for member in range(len(posterior)):
                sides[0, member] = posterior[member] + trees[context, 2 * node, member]
                sides[1, member] = posterior[member] + trees[context, 2 * node + 1, member]
            bit = i64(symbols[place] & half != 0)
            node = 2 * node + code_bit_by_logs(state, log_total(sides[0]), log_total(sides[1]), bit)
            half //= 2
        symbols[place] = min(node - leaves, size - 1)
        top = -math.inf
        for member in range(len(posterior)):
            posterior[member] += trees[context, node, member]
            top = max(top, posterior[member])
        for member in range(len(posterior)):
            posterior[member] -= top
        context = (context * size + symbols[place]) % len(trees)
    return context


def _transmit_by(
    state: State, model: Markov, symbols: Symbols, members: Reals, log_prior: Reals
) -> None:
    trees, posterior = logs_of(sum_tree(members).transpose(1, 2, 0)), log_prior.copy()
    sides, context = np.empty((2, len(members))), model._first_context()
    for start in range(0, len(symbols), SLICE):
        part = symbols[start : start + SLICE]
        context = _walk(state, part, trees, posterior, sides, context, members.shape[2])


class _Listed(Code):
    def __init__(self, model: Markov, parameters: Values, prior: Values = None) -> None:
        super().__init__(model)
        self.parameters = model._members(parameters)
        count = len(self.parameters)
        weights = np.ones(count) if prior is None else as_weights(prior, "prior's weights")
        if weights.shape != (count,):
            raise DistributionError(f"the prior needs a weight for each of {count} members")
        self.prior = weights / ordered_sum(weights)
        self._log_prior, self._logs = logs_of(self.prior), logs_of(self.parameters)

    def _data_bits(self, symbols: Symbols) -> Reals:
        """The length of the data under each member."""
        seen = self.model._count(symbols)
        bits: Reals = 0.0 - (self._logs[:, seen.contexts, seen.symbols] * seen.counts).sum(1)
        return bits


class Mixture(_Listed):
    """The Bayesian mixture of a finite list of members. `prior` defaults to equal weights.

    Each of `parameters` is a row of probabilities, or for a chain a row for each context.
    """

    def _bits(self, symbols: Symbols) -> float:
        return 0.0 - float(np.logaddexp2.reduce(self._log_prior - self._data_bits(symbols)))

    def _transmit(self, channel: Channel, symbols: Symbols) -> None:
        state = self._reserve(channel, symbols)
        _transmit_by(state, self.model, symbols, self.parameters, self._log_prior)


class TwoPart(_Listed, TwoPartCode):
    """Names the best of a list of members, then codes by it. It takes what `Mixture` does."""

    def choice(self, data: Values) -> int:
        """The index of the member that gives the shortest total."""
        return int(np.argmin(self._data_bits(self._symbols(data)) - self._log_prior))

    def _parts(self, symbols: Symbols) -> tuple[float, float]:
        data_bits = self._data_bits(symbols)
        best = np.argmin(data_bits - self._log_prior)
        return 0.0 - float(self._log_prior[best]), float(data_bits[best])

    def _transmit(self, channel: Channel, symbols: Symbols) -> None:
        state = self._reserve(channel, symbols)
        best = self.choice(symbols) if channel.mode == ENCODING else 0
        best = code_index(state, self._log_prior, best)
        _transmit_by(state, self.model, symbols, self.parameters[best : best + 1], np.zeros(1))


@kernel
def _round_rows(steps: Integers, counts: Integers, starts: Integers, total: int) -> None:
    for row in range(len(starts) - 1):
        first, stop = starts[row], starts[row + 1]
        apportion(steps[first:stop].reshape(1, -1), counts[first:stop].reshape(1, -1), total)


class QuantizedTwoPart(TwoPartCode):
    """Sends every context's probabilities in steps of 1/√n, then codes by them.

    The steps are finer only where there would be too few to give one to each symbol.
    """

    def _grid(self, length: int) -> int:
        return max(math.isqrt(max(length - 1, 0)) + 1, min(self.model.alphabet_size, length))

    def _rounded(self, symbols: Symbols) -> tuple[Counts, Integers]:
        seen = self.model._count(symbols)
        steps, edges = np.empty_like(seen.counts), np.append(seen.starts, len(seen.counts))
        _round_rows(steps, seen.counts, edges, self._grid(len(symbols)))
        return seen, steps

    def _parts(self, symbols: Symbols) -> tuple[float, float]:
        if not len(symbols):
            return 0.0, 0.0
        seen, steps = self._rounded(symbols)
        grid, bars = self._grid(len(symbols)), self.model.alphabet_size - 1
        rows = float(self.model.contexts) if self.model.contexts < 1 << 1000 else math.inf
        data_bits = float((seen.counts * np.log2(grid / steps)).sum())
        return rows * math.log2(math.comb(grid + bars, bars)), data_bits

    def _transmit(self, channel: Channel, symbols: Symbols) -> None:
        if not len(symbols):
            return
        size, grid = self.model.alphabet_size, self._grid(len(symbols))
        remedy = "choose a lower order, or a code that learns, such as KrichevskyTrofimov"
        require_memory(96 * size * self.model.contexts, f"the table of {self.model}", remedy)
        table = np.zeros((self.model.contexts, size), np.int64)
        table[:, 0] = grid
        if channel.mode == ENCODING:
            seen, steps = self._rounded(symbols)
            table[seen.contexts] = 0
            table[seen.contexts, seen.symbols] = steps
        state, bars = self._reserve(channel, symbols), np.arange(size - 1)
        urn = sum_tree(np.array([grid, size - 1]))
        for row in table:
            # A row is written as stars and bars, and every arrangement of them is equally likely.
            marks = np.zeros(grid + size - 1, np.int32)
            marks[row.cumsum()[:-1] + bars] = 1
            code_draws(state, marks, urn.copy())
            row[:] = np.diff(marks.nonzero()[0], prepend=-1, append=len(marks)) - 1
        _transmit_by(state, self.model, symbols, table[None] / grid, np.zeros(1))

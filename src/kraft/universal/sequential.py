"""Codes that predict each symbol from the counts so far in its context.

A symbol's weight is a prior weight plus what its occurrences have earned. Each context keeps these
in a binary tree that grows only along the symbols it sees, so any order fits in memory.
"""

import math

import numpy as np
from numpy.typing import NDArray

from kraft.coders.inputs import Values, as_reals
from kraft.errors import DistributionError
from kraft.jit import f64, i64, inline, kernel, u64
from kraft.universal.arithmetic import Reals
from kraft.universal.channel import (
    MEASURING,
    SLICE,
    Channel,
    Integers,
    State,
    Symbols,
    code_bit,
    sum_tree,
)
from kraft.universal.classes import Counts, Markov, require_memory
from kraft.universal.code import Code

Links = NDArray[np.int32]

_ADDITIVE, _PLUG_IN, _NORMALISED = range(3)
# A node's links are its two halves and its number of symbols seen. A leaf's first is its count.
_COUNT, _SEEN = 0, 2
_LEAST_ALPHA, _MOST_ALPHA = 1e-9, 1e6
_MULTIPLIER = 0x9E3779B97F4A7C15 - (1 << 64)
_MAX_NODES = (1 << 31) - 1


@inline
def _find_slot(table: Links, history: Symbols, place: int, order: int) -> int:
    """The row of `table` for the context at `place`. It has the root and the first place."""
    key = 0
    for back in range(order):
        key = (key + history[place + back] + 1) * _MULTIPLIER
        key ^= key >> 32 & 0xFFFFFFFF
    slot = key & len(table) - 1
    while table[slot, 0]:
        same = 0
        while same < order and history[table[slot, 1] + same] == history[place + same]:
            same += 1
        if same == order:
            break
        slot = slot + 1 & len(table) - 1
    return slot


@inline
def _shtarkov(count: int) -> float:
    """(c + 1)^(c + 1) / c^c: how the maximum likelihood grows with one more of a symbol."""
    weight, power = f64(count + 1), 1 + 1 / max(count, 1)
    while count:
        weight *= power if count & 1 else 1.0
        power, count = power * power, count >> 1
    return weight


@kernel
def _walk(
    state: State,
    history: Symbols,
    start: int,
    stop: int,
    order: int,
    rule: int,
    prior: Reals,
    table: Links,
    links: Links,
    earned: Reals,
    path: Links,
    used: int,
) -> tuple[float, int]:
    """Code the symbols after the first `order` in `history`. Return their bits and nodes in use.

    Node 0 stands for every empty subtree.
    """
    leaves, bits = len(prior) // 2, 0.0
    for place in range(start, stop):
        slot = _find_slot(table, history, place, order)
        if not table[slot, 0]:
            table[slot, 0], table[slot, 1], used = used, place, used + 1
        node, branch, half, depth, probability = table[slot, 0], 1, leaves // 2, 0, 1.0
        # The plug-in code shares one count among the symbols that it has not seen.
        share = 1 / max(prior[1] - links[node, _SEEN], 1.0) if rule == _PLUG_IN else 1.0
        path[depth] = node
        while half:
            zero, one = prior[2 * branch], prior[2 * branch + 1]
            if rule == _PLUG_IN:
                zero, one = zero - links[links[node, 0], _SEEN], one - links[links[node, 1], _SEEN]
            zero, one = zero * share + earned[links[node, 0]], one * share + earned[links[node, 1]]
            bit = code_bit(state, zero, one, i64(history[place + order] & half != 0))
            probability *= (one if bit else zero) / (zero + one)
            if not links[node, bit]:
                links[node, bit], used = used, used + 1
            node, branch, half, depth = links[node, bit], 2 * branch + bit, half // 2, depth + 1
            path[depth] = node
        history[place + order], count = branch - leaves, i64(links[node, _COUNT])
        gain = _shtarkov(count + 1) - _shtarkov(count) if rule == _NORMALISED else 1.0
        links[node, _COUNT] += 1
        for step in range(depth + 1):
            earned[u64(path[step])] += gain
            links[u64(path[step]), _SEEN] += count == 0
        bits -= math.log2(probability)
    return bits, used


class _Sequential(Code):
    _rule = _ADDITIVE

    def __init__(self, model: Markov) -> None:
        super().__init__(model)
        self._weights = np.ones(model.alphabet_size)

    def _bits(self, symbols: Symbols) -> float:
        return self._run(Channel(MEASURING), symbols)

    def _transmit(self, channel: Channel, symbols: Symbols) -> None:
        self._run(channel, symbols)

    def _run(self, channel: Channel, symbols: Symbols) -> float:
        order, length, prior = self.model.order, len(symbols), sum_tree(self._weights)
        contexts, depth = min(self.model.contexts, length), len(prior).bit_length() - 2
        nodes = 1 + min(contexts + length * depth, contexts * len(prior))
        size = 20 * nodes + 32 * contexts if nodes <= _MAX_NODES else 1 << 62
        require_memory(size, f"the counts of {self.model}", "choose a lower order or less data")
        table = np.zeros((2 << contexts.bit_length(), 2), np.int32)
        links, path = np.zeros((nodes, 3), np.int32), np.empty(depth + 1, np.int32)
        trees = prior, table, links, np.zeros(nodes), path
        history, bits, used = np.concatenate([self.model._past, symbols]), 0.0, 1
        for start in range(0, length, SLICE):
            stop = min(start + SLICE, length)
            state = channel.kernel_state(96 * (stop - start))
            cost, used = _walk(state, history, start, stop, order, self._rule, *trees, used)
            bits += cost
        symbols[:] = history[order:]
        return bits


class PlugIn(_Sequential):
    """Predicts by the maximum-likelihood estimate so far.

    Until a context has seen every symbol, those it has not seen share one extra count.
    """

    _rule = _PLUG_IN


class SequentialNML(_Sequential):
    """Normalises the maximum likelihood over the next symbol alone, so it needs no horizon."""

    _rule = _NORMALISED


@kernel
def _log_rising(bases: Reals, which: Integers, counts: Integers) -> float:
    """The sum of log2 a (a + 1) ... (a + count - 1), with a from `bases`. Its error is carried."""
    total = error = first = 0.0
    base = -1.0
    for index in range(len(counts)):
        if bases[min(which[index], len(bases) - 1)] != base:
            base = bases[min(which[index], len(bases) - 1)]
            first = math.log(base)
        count = counts[index]
        term = (first if count == 1 else math.lgamma(base + count) - math.lgamma(base)) - error
        error, total = (total + term - total) - term, total + term
    return total / math.log(2)


class Dirichlet(_Sequential):
    """The Bayesian mixture under a Dirichlet prior: `alpha` is added to each count.

    It is one number, or one for each symbol.
    """

    def __init__(self, model: Markov, alpha: Values) -> None:
        super().__init__(model)
        given = as_reals(alpha, "alpha")
        sound = ((given >= _LEAST_ALPHA) & (given <= _MOST_ALPHA)).all()
        if not sound or given.shape not in ((), self._weights.shape):
            raise DistributionError(
                f"alpha must be one number or {model.alphabet_size}, "
                f"from {_LEAST_ALPHA:g} to {_MOST_ALPHA:g}"
            )
        self._weights *= given

    def split(self, data: Values) -> tuple[float, float]:
        seen = self.model._count(self._symbols(data))
        return self._bits_of(seen) - (best := seen.ml_bits()), best

    def _bits(self, symbols: Symbols) -> float:
        return self._bits_of(self.model._count(symbols))

    def _bits_of(self, seen: Counts) -> float:
        totals = _log_rising(self._weights.sum(keepdims=True), seen.totals, seen.totals)
        return max(totals - _log_rising(self._weights, seen.symbols, seen.counts), 0.0)


class Laplace(Dirichlet):
    """The mixture under the uniform prior: the rule of succession."""

    def __init__(self, model: Markov) -> None:
        super().__init__(model, 1.0)


class KrichevskyTrofimov(Dirichlet):
    """The mixture under Jeffreys' prior, which adds a half to each count."""

    def __init__(self, model: Markov) -> None:
        super().__init__(model, 0.5)

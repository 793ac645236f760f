"""Context-tree weighting (Willems, Shtarkov and Tjalkens, 1995).

Each node of the tree is a context, and mixes its own estimate with the prediction of the longer
context below it. It keeps the odds between the two, which is all that the sequential form needs.
A symbol of several bits is a series of binary decisions, each with a tree of its own.
"""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kraft.coders.inputs import Values
from kraft.errors import DistributionError, LimitError
from kraft.jit import i64, inline, kernel, u64
from kraft.jit.lanes import prefetch
from kraft.universal.arithmetic import Reals
from kraft.universal.channel import MEASURING, Channel, Integers, State, Symbols, code_bit
from kraft.universal.classes import MAX_ORDER, Markov, checked_int, spare_memory
from kraft.universal.code import Code
from kraft.universal.pruning import Tree, prune

Links = NDArray[np.int32]
Settings = tuple[float, float, float]
"""A `ContextTreeWeighting`'s alpha, limit and odds."""

_SLICE = 1 << 15
# A node is its zeros, its ones, its odds, and two int32: the nodes after a zero and a one.
_ODDS, _NEXT = 2, 6
_NODE_BYTES = 36
# Odds beyond 2**200 decide nothing, so their excess is kept aside in units of 2**300.
_DECISIVE, _UNIT, _SPILL = 2.0**200, 2.0**300, 2.0**600


@inline
def _kept_in_range(odds: float, before: float, spills: Links, node: int) -> float:
    if odds > _SPILL or (odds > 1 / _DECISIVE >= before and spills[node] < 0):
        spills[node] += 1
        return odds / _UNIT
    if odds < 1 / _SPILL or (odds < _DECISIVE <= before and spills[node] > 0):
        spills[node] -= 1
        return odds * _UNIT
    return odds


@inline
def _predict(nodes: Reals, path: Integers, probabilities: Reals, alpha: float) -> None:
    """A depth's row gets its node's own probabilities of a zero and a one, then the weighted."""
    zero = one = 0.0
    for depth in range(len(probabilities) - 1, -1, -1):
        node = nodes[u64(path[depth])]
        scale = 1 / (node[0] + node[1] + 2 * alpha)
        own_zero, own_one = (node[0] + alpha) * scale, (node[1] + alpha) * scale
        longer = 1 / (1 + node[_ODDS]) if depth < len(probabilities) - 1 else 0.0
        own = node[_ODDS] * longer if depth < len(probabilities) - 1 else 1.0
        zero, one = own * own_zero + longer * zero, own * own_one + longer * one
        probabilities[depth, 0], probabilities[depth, 1] = own_zero, own_one
        probabilities[depth, 2], probabilities[depth, 3] = zero, one


@inline
def _learn(
    nodes: Reals, spills: Links, path: Integers, probabilities: Reals, bit: int, limit: float
) -> None:
    for depth in range(len(probabilities)):
        node = nodes[u64(path[depth])]
        node[u64(bit)] += 1
        if depth < len(probabilities) - 1:
            own, longer = probabilities[depth, u64(bit)], probabilities[depth + 1, u64(2 + bit)]
            odds = min(max(node[_ODDS] * own / longer, 1 / limit), limit)
            node[_ODDS] = _kept_in_range(odds, node[_ODDS], spills, path[depth])


@inline
def _follow(
    nodes: Reals, links: Links, path: Integers, count: int, bit: int, used: int, odds: float
) -> int:
    """Move the first `count` nodes of `path` on by one bit. Return the number of nodes in use."""
    for depth in range(count):
        node = u64(path[depth])
        if not links[node, u64(_NEXT + bit)]:
            links[node, u64(_NEXT + bit)], nodes[u64(used), _ODDS], used = used, odds, used + 1
        path[depth] = links[node, u64(_NEXT + bit)]
        prefetch(nodes, 4 * path[depth])
    return used


@kernel
def _walk(
    state: State,
    symbols: Symbols,
    learning: bool,
    width: int,
    settings: Settings,
    nodes: Reals,
    links: Links,
    spills: Links,
    path: Integers,
    probabilities: Reals,
    used: int,
) -> tuple[float, int]:
    """Code symbols, or only pass them as context. Return their bits, and the nodes in use.

    `path[d]` is the node for the last d symbols and this one's bits so far. After its last bit,
    that is the node for the last d + 1 symbols. Requires room for every node that may be added.
    """
    alpha, limit, odds = settings
    bits, deepest = 0.0, len(path) - 1
    for place in range(len(symbols)):
        symbol, probability = 0, 1.0
        for shift in range(width - 1, -1, -1):
            bit = i64(symbols[place] >> shift & 1)
            if learning:
                _predict(nodes, path, probabilities, alpha)
                bit = code_bit(state, probabilities[0, 2], probabilities[0, 3], bit)
                probability *= probabilities[0, 2 + bit]
                _learn(nodes, spills, path, probabilities, bit, limit)
            symbol = 2 * symbol + bit
            used = _follow(nodes, links, path, deepest + (shift > 0), bit, used, odds)
        for depth in range(deepest, 0, -1):
            path[depth] = path[depth - 1]
        symbols[place], path[0] = symbol, 0
        bits -= math.log2(probability)
    return bits, used


class ContextTreeWeighting(Code):
    """The mixture of all context trees up to `depth` symbols, with an estimator at each leaf.

    The defaults give the method as published. `past` is what came before the data, oldest first,
    and zeros come before that. Regret is against the Markov chains of order `depth`.

    Args:
        alphabet_size: a power of two.
        alpha: what an estimator adds to each count.
        limit: the most by which a node may favour its own estimate over longer contexts, or those
            over its own.
        odds: the prior odds that a node is a leaf.
    """

    def __init__(
        self,
        depth: int,
        alphabet_size: int = 2,
        *,
        past: Values = (),
        alpha: float = 0.5,
        limit: float = math.inf,
        odds: float = 1.0,
    ) -> None:
        super().__init__(Markov(alphabet_size, checked_int(depth, "depth", 0, MAX_ORDER)))
        size = self.model.alphabet_size
        if size & size - 1:
            raise DistributionError(f"the alphabet's size must be a power of two, not {size}")
        if not (1e-6 <= alpha <= 1e6 and limit >= 1 and 1e-6 <= odds <= 1e6):
            raise DistributionError("alpha and odds must be from 1e-6 to 1e6, and limit 1 or more")
        self._settings = float(alpha), float(limit), float(odds)
        self._width = size.bit_length() - 1
        known = np.concatenate([np.zeros(depth, np.int32), self._symbols(past)])
        self._past = known[len(known) - depth :]

    @classmethod
    def for_bytes(cls, depth: int = 7) -> Self:
        """Settings that suit text and other files, whose statistics are skewed and drift."""
        return cls(depth, 256, alpha=1 / 8, limit=2000.0)

    def _bits(self, symbols: Symbols) -> float:
        return self._run(Channel(MEASURING), symbols)

    def _transmit(self, channel: Channel, symbols: Symbols) -> None:
        self._run(channel, symbols)

    def _run(self, channel: Channel, symbols: Symbols) -> float:
        depth, width = self.model.order, self._width
        if not width:
            return 0.0
        # Pages are only taken as nodes are used.
        full = 1 << width * (depth + 1)
        room = min(full, 1 + (len(symbols) + depth) * width * (depth + 1))
        room = min(room, spare_memory() // _NODE_BYTES, (1 << 31) - 1)
        nodes, path = np.zeros((room, 4)), np.zeros(depth + 1, np.int64)
        nodes[0, _ODDS] = self._settings[2]
        tree = nodes, nodes.view(np.int32), np.zeros(room, np.int32), path, np.empty((depth + 1, 4))
        bits, used = 0.0, 1
        parts = [symbols[start : start + _SLICE] for start in range(0, len(symbols), _SLICE)]
        for number, part in enumerate([self._past.copy(), *parts]):
            if min(full, used + len(part) * width * (depth + 1)) > room:
                raise LimitError("the context tree would not fit in memory; choose a lower depth")
            state = channel.kernel_state(64 * width * len(part))
            cost, used = _walk(state, part, number > 0, width, self._settings, *tree, used)
            bits += cost
        return bits

    def most_probable_tree(self, data: Values, after: str = "") -> Tree:
        """The tree with the greatest posterior, which is also the shortest in two parts.

        For symbols of several bits, it is the tree for the bit that follows the leading bits
        `after`, such as "011". `limit` plays no part.
        """
        if len(after) >= self._width or set(after) - {"0", "1"}:
            raise DistributionError(f"`after` must be a string of fewer than {self._width} bits")
        symbols = self._symbols(data)
        shift = self._width - len(after) - 1
        places = np.flatnonzero(symbols >> shift + 1 == int("0" + after, 2))
        history, bits = np.concatenate([self._past, symbols]), symbols[places] >> shift & 1
        alpha, _, odds = self._settings
        return prune(history, places + self.model.order, bits, self.model, alpha, odds)

"""A code for data that uses few of its alphabet's symbols, as DNA uses four of the 256 bytes."""

import math
from collections.abc import Callable

import numpy as np

from kraft.universal.channel import Channel, Symbols, code_draws, sum_tree
from kraft.universal.classes import Markov
from kraft.universal.code import Code, TwoPartCode
from kraft.universal.sequential import KrichevskyTrofimov


def naming_bits(alphabet_size: int, used: int) -> float:
    """The cost of saying how many symbols occur, and then which."""
    return math.log2(alphabet_size * math.comb(alphabet_size, used))


class SparseAlphabet(TwoPartCode):
    """Names the symbols that occur, then codes their ranks by `code` for that smaller alphabet.

    The first `order` ranks are sent plainly, and start the chain. A made-up start would put a false
    transition into a real context, and only a higher order could be rid of it.
    """

    def __init__(self, model: Markov, code: Callable[[Markov], Code] = KrichevskyTrofimov) -> None:
        super().__init__(model)
        self._code = code

    def _occurring(self, symbols: Symbols) -> Symbols:
        """A 1 for each symbol of the alphabet that occurs, and a 0 for the others."""
        return (np.bincount(symbols, minlength=self.model.alphabet_size) > 0).astype(np.int32)

    def _after(self, start: Symbols, used: int) -> Code:
        chain = Markov(used, self.model.order)
        chain._past[: len(start)] = start
        return self._code(chain)

    def _parts(self, symbols: Symbols) -> tuple[float, float]:
        if not len(symbols):
            return 0.0, 0.0
        ranks = self._occurring(symbols).cumsum(dtype=np.int32) - 1
        used = int(ranks[-1]) + 1
        start, rest = np.split(ranks[symbols], [self.model.order])
        model_bits, data_bits = self._after(start, used).split(rest)
        return naming_bits(len(ranks), used) + len(start) * math.log2(used) + model_bits, data_bits

    def _transmit(self, channel: Channel, symbols: Symbols) -> None:
        if not len(symbols):
            return
        size, occurring = self.model.alphabet_size, self._occurring(symbols)
        ranks = (occurring.cumsum(dtype=np.int32) - 1)[symbols]
        used = channel.uniform([occurring.sum() - 1], [size]).item() + 1
        code_draws(channel.kernel_state(size), occurring, sum_tree(np.array([size - used, used])))
        start, rest = np.split(ranks, [self.model.order])
        start[:] = channel.uniform(start, np.full(len(start), used))
        self._after(start, used)._transmit(channel, rest)
        symbols[:] = np.flatnonzero(occurring)[ranks]

"""Choose among models by the length of the whole description."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from kraft.coders.inputs import Values
from kraft.universal.alphabets import SparseAlphabet, naming_bits
from kraft.universal.classes import MAX_ALPHABET, MAX_ORDER, Markov, as_symbols, checked_int
from kraft.universal.code import Code
from kraft.universal.reals import Histogram, RealCode, as_series
from kraft.universal.regression import MAX_DEGREE, Polynomial
from kraft.universal.sequential import KrichevskyTrofimov

_MOST_BINS = 1 << 12
_EVIDENCE_BITS = 10  # chance saves so many bits at most once in 1,024 times


class Row(NamedTuple):
    """One candidate: its order, degree or number of bins, its lengths and its code."""

    choice: int
    model_bits: float
    data_bits: float
    bits: float
    code: Code | RealCode


class Ranking(list[Row]):
    """Candidates from the shortest up, the simpler first in a tie. It prints as a table."""

    def __init__(
        self, name: str, codes: Iterable[tuple[int, Code | RealCode]], data: Values
    ) -> None:
        parts = [(choice, code.split(data), code) for choice, code in codes]
        rows = [Row(choice, *split, sum(split), code) for choice, split, code in parts]
        super().__init__(sorted(rows, key=lambda row: round(row.bits, 6)))
        self.name = name

    @property
    def best(self) -> Row:
        """The first row."""
        return self[0]

    def __repr__(self) -> str:
        cells = [(self.name, "model bits", "data bits", "total bits")]
        cells += [
            (str(row.choice), f"{row.model_bits:,.1f}", f"{row.data_bits:,.1f}", f"{row.bits:,.1f}")
            for row in self
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.rjust, line, widths)) for line in cells)


def select_markov_order(
    data: Values,
    max_order: int = 6,
    *,
    alphabet_size: int | None = None,
    code: Callable[[Markov], Code] = KrichevskyTrofimov,
) -> Ranking:
    """Rank the orders from 0 up. The alphabet defaults to the symbols that occur.

    Unless those are all bytes, or all numbers up to the largest, each code pays for naming them.
    """
    symbols = as_symbols(data, MAX_ALPHABET)
    if alphabet_size is None:
        is_bytes = isinstance(data, bytes | bytearray | memoryview)
        counts = np.bincount(symbols, minlength=256 if is_bytes else 1)
        size, used = len(counts), int(np.count_nonzero(counts)) or len(counts)
    else:
        size = used = alphabet_size
    orders = range(checked_int(max_order, "highest order", 0, MAX_ORDER) + 1)
    models = [Markov(size, order) for order in orders]
    codes = [code(each) if used == size else SparseAlphabet(each, code) for each in models]
    ranking = Ranking("order", enumerate(codes), symbols)
    # A chain that meets each context about once is only the uniform code. On noise that is the
    # shortest, but it is no evidence of memory.
    naming = naming_bits(size, used) if used < size else 0
    plain = naming + len(symbols) * math.log2(used) - _EVIDENCE_BITS
    unlearnable = {order for order in orders[1:] if Markov(used, order).dimension > len(symbols)}
    ranking.sort(key=lambda row: row.choice in unlearnable and row.bits > plain)
    return ranking


def select_polynomial_degree(
    values: Values, max_degree: int = 10, *, precision: float, x: Values = None
) -> Ranking:
    """Rank the degrees from 0 up, for `values` at the points `x`."""
    degrees = range(checked_int(max_degree, "highest degree", 0, MAX_DEGREE) + 1)
    codes = [(degree, Polynomial(degree, precision, x)) for degree in degrees]
    return Ranking("degree", codes, as_series(values, "values"))


def select_histogram_bins(values: Values, max_bins: int = 100, *, precision: float) -> Ranking:
    """Rank the numbers of equal bins from 1 up."""
    counts = range(1, checked_int(max_bins, "highest number of bins", 1, _MOST_BINS) + 1)
    codes = [(bins, Histogram(bins, precision)) for bins in counts]
    return Ranking("bins", codes, as_series(values, "values"))

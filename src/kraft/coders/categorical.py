"""A probability for each symbol of an alphabet."""

from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from kraft.coders.batch_steps import Batch, Intervals
from kraft.coders.distribution import (
    MAX_ALPHABET,
    MAX_FLOAT,
    Int32s,
    Shape,
    as_floats,
    range_from,
    spread,
)
from kraft.coders.inputs import Values
from kraft.coders.row_steps import TABLE_SPARE, Row, Rows, fill_table, read_by_rows, row_intervals
from kraft.coders.table_steps import STARTS, Tables
from kraft.coders.tables import Tabulated
from kraft.errors import DistributionError
from kraft.jit import readonly
from kraft.jit.lanes import WIDTH

_INT64 = np.dtype(np.int64)
_SAMPLES = 61


class Categorical(Tabulated):
    """Probabilities, counts or `logits` along the last axis, for the symbols from `low` on.

    They need not add up to one. A single row is quantised at once. Several rows are not copied:
    each is checked and quantised as it is used, so leave them unchanged until then.
    """

    _places = np.zeros(1, np.int64)
    _rows: NDArray[np.floating] | None = None

    def __init__(
        self, probabilities: Values = None, *, logits: Values = None, low: int = 0
    ) -> None:
        self._logits = probabilities is None
        if self._logits == (logits is None):
            raise DistributionError("give either probabilities or logits")
        self._name = "logits" if self._logits else "probabilities"
        array = as_floats(logits if self._logits else probabilities, self._name)
        shape = array.shape
        count = shape[-1] if shape else 0
        if not 0 < count <= MAX_ALPHABET:
            raise DistributionError(f"a row of {self._name} needs 1 to {MAX_ALPHABET} numbers")
        self.shape = shape[:-1]
        # A model may make one for each symbol, so the usual `low` skips the checks.
        self.low, self.high = range_from(low, count) if low else (0, count - 1)
        if array.size == count:
            self._row = array.flatten()
            self._tables = self._only_table = self._tabulate(self._row, 0)
        else:
            self._rows = readonly(array).reshape(-1, count)
            self._places = np.arange(len(self._rows), dtype=np.int64).reshape(self.shape)
            self._sample = _sample_of(self._rows)

    def frequencies(self) -> NDArray[np.int64]:
        if self._rows is None:
            tables = [self._tables]
        else:
            tables = [self._tabulate(row, number) for number, row in enumerate(self._rows)]
        count = self.high - self.low + 1
        sizes = [np.diff(table[STARTS : STARTS + count + 1]) for table in tables]
        return np.array(sizes, np.int64).reshape(*self.shape, count)

    def _log_weights(self) -> NDArray[np.float64]:
        if self._rows is not None:
            self._check_unchanged(self._rows)
            for number, row in enumerate(self._rows):
                self._tabulate(row, number)  # It refuses a bad row.
        given = (self._row if self._rows is None else self._rows).astype(np.float64)
        logs: NDArray[np.float64] = given / np.log(2) if self._logits else np.log2(given)
        return logs.reshape(*self.shape, self.high - self.low + 1)

    def _tabulate(self, row: Row, number: int) -> Tables:
        table = np.empty(len(row) * 3 // 2 + TABLE_SPARE, _INT64)
        if not fill_table(table, row, self._logits, self.low):
            self._refuse_row(row, number)
        return table

    def _fill(self, intervals: Intervals, symbols: Int32s, layout: Shape) -> int:
        if self._rows is None:
            return super()._fill(intervals, symbols, layout)
        given = self._given(self._rows, layout)
        return self._checked(row_intervals(intervals, symbols, given), given)

    def _read(self, batch: Batch, symbols: Int32s, layout: Shape) -> int:
        if self._rows is None:
            return super()._read(batch, symbols, layout)
        given = self._given(self._rows, layout)
        return self._checked(read_by_rows(batch, symbols, given), given)

    def _check_unchanged(self, rows: NDArray[np.floating]) -> None:
        if _sample_of(rows) != self._sample:
            raise DistributionError(
                f"the {self._name} have changed since this Categorical was made: give it a copy"
            )

    def _given(self, rows: NDArray[np.floating], layout: Shape) -> Rows:
        self._check_unchanged(rows)
        weights = np.empty(rows.shape[1] + WIDTH, np.float32)
        return rows, spread(self._places, layout), weights, self._logits, self.low

    def _checked(self, status: int, given: Rows) -> int:
        """A kernel's status, unless its fault lies in a row."""
        if status >= 0:
            rows, picks = given[:2]
            self._tabulate(rows[picks[status]], picks[status])
        return status

    def _refuse_row(self, row: Row, number: int) -> NoReturn:
        if np.isnan(row).any():
            cause = "hold NaN"
        elif row.max() > MAX_FLOAT:
            cause = "hold an infinity, or a number too large for float32"
        elif self._logits:
            cause = "are all minus infinity: one at least must be finite"
        elif row.min() < 0:
            cause = "hold a negative number: if they are logits, pass them as logits="
        elif not row.any():
            cause = "are all zero: one at least must be positive"
        else:
            cause = f"add up to {row.sum(dtype=np.float64):g}: divide them by their sum"
        raise DistributionError(
            f"the {self._name}{f' in row {number}' if self.shape else ''} {cause}"
        )


def _sample_of(rows: NDArray[np.floating]) -> bytes:
    """Enough of the rows to notice that their memory was filled anew, at no cost in time."""
    return rows.ravel()[:: rows.size // _SAMPLES | 1].tobytes()

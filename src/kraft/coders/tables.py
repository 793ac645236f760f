"""Distributions that are looked up in tables of cumulative slots."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.coders.batch_steps import Batch, Intervals
from kraft.coders.distribution import Distribution, Int32s, Shape, checked_range, range_from, spread
from kraft.coders.inputs import MAX_SYMBOL, MIN_SYMBOL, Values, as_integers, as_reals
from kraft.coders.steps import PRECISION, TOTAL
from kraft.coders.table_steps import (
    COUNT,
    GUIDE_BITS,
    LOWEST,
    OUTLIER_INTERVALS,
    STARTS,
    Places,
    Tables,
    read_by_tables,
    table_intervals,
)
from kraft.errors import CorruptError, DistributionError

_MAX_GUIDE_BITS = 10
_WORTH_A_GUIDE = 2000


class Tabulated(Distribution):
    """Each element has the table that begins at its place."""

    _tables: Tables
    _places: Places

    def _fill(self, intervals: Intervals, symbols: Int32s, layout: Shape) -> int:
        return table_intervals(intervals, symbols, self._tables, spread(self._places, layout))

    def _read(self, batch: Batch, symbols: Int32s, layout: Shape) -> int:
        tables = self._tables
        if len(symbols) > _WORTH_A_GUIDE and self._only_table is not None:
            tables = _guided(tables)
        status = read_by_tables(batch, symbols, tables, spread(self._places, layout))
        if status >= 0:
            raise CorruptError(
                f"symbol {status} escapes to a number beyond int32, so these tables did not "
                "code it; to sample from other bytes, give the TableSet escape=0"
            )
        return status


def _guided(table: Tables) -> Tables:
    """A copy of one table, with a guide."""
    count = table.item(COUNT)
    bits, starts = min(count.bit_length() + 2, _MAX_GUIDE_BITS), table[STARTS : STARTS + count + 1]
    owners = starts[1:].searchsorted(np.arange(1 << bits) << PRECISION - bits, "right")
    guided = np.concatenate([table[:STARTS], starts, owners])
    guided[GUIDE_BITS] = bits
    return guided


def _tables_of(cdfs: NDArray[np.uint64], low: int, slots: int, floor: Any) -> Tables:
    """A row of `Tables` for each cdf, scaled to `slots`. `floor` gives each symbol one first."""
    count = cdfs.shape[1] - 1
    floor = np.asarray(floor, np.uint64)
    tables = np.empty((len(cdfs), STARTS + count + 1), np.int64)
    tables[:, LOWEST], tables[:, COUNT], tables[:, GUIDE_BITS] = low, count, 0
    tables[:, STARTS:] = cdfs * (slots - floor * count) // cdfs[:, -1:]
    tables[:, STARTS:] += (floor * np.arange(count + 1, dtype=np.uint64)).astype(np.int64)
    tables[:, -1] = slots  # The one product that can reach 2**64.
    return tables


class IntegerCdf(Tabulated):
    """Your own cumulative counts: symbol `low + i` owns `cdf[..., i]` up to `cdf[..., i + 1]`.

    A row rises from 0 to any total up to 2**32. If the total is a power of two and no symbol is
    empty, the probabilities are kept exactly.
    """

    def __init__(self, cdf: Values, *, low: int = 0) -> None:
        array = as_reals(cdf, "cdf")
        if array.dtype.kind not in "iu" or array.ndim == 0 or array.shape[-1] < 2:
            raise DistributionError("a cdf needs integers: a 0, and one more for each symbol")
        rows = array.reshape(-1, array.shape[-1]).astype(np.uint64)
        rises = (rows[:, 1:] >= rows[:, :-1]).all() and rows[:, -1].all()
        if not rises or rows[:, 0].any() or rows.max(initial=0) > TOTAL:
            raise DistributionError("a cdf must start at 0, never fall, and end at 1 to 2**32")
        self.low, self.high = range_from(low, rows.shape[1] - 1)
        self.shape = array.shape[:-1]
        has_empty = (rows[:, 1:] == rows[:, :-1]).any(1, keepdims=True)
        tables = _tables_of(rows, self.low, TOTAL, has_empty)
        self._tables = tables.ravel()
        self._places = np.arange(0, tables.size, tables.shape[1]).reshape(self.shape)
        self._only_table = self._tables if len(tables) == 1 else None
        self._cdfs = rows

    def _log_weights(self) -> NDArray[np.float64]:
        counts = np.diff(self._cdfs).reshape(*self.shape, self.high - self.low + 1)
        return np.log2(counts, dtype=np.float64)


class Indexed(Tabulated):
    """Tables from a `TableSet`, one for each element."""

    _ragged = True

    def __init__(self, tables: Tables, places: Places, escapes: bool) -> None:
        self._tables, self._places = tables, places
        self._intervals_each = (1, OUTLIER_INTERVALS) if escapes else (1,)
        self.shape, self.low, self.high = places.shape, MIN_SYMBOL, MAX_SYMBOL


class TableSet:
    """Distributions tabulated once. `tables[indexes]` then picks one for each symbol.

    Each may have its own range, and one with a shape adds a table for each of its elements. With
    probability `escape`, a symbol lies outside its table's range, and then it may be any int32.
    With `escape=0`, such a symbol is an error.
    """

    def __init__(
        self, distributions: Distribution | Iterable[Distribution], *, escape: float = 2**-16
    ) -> None:
        given = [distributions] if isinstance(distributions, Distribution) else list(distributions)
        if not given or not all(isinstance(each, Distribution) for each in given):
            raise DistributionError("a TableSet needs distributions, such as Categorical(row)")
        if not 0 <= escape <= 0.5:
            raise DistributionError(f"the escape's probability is {escape}, outside 0 to 0.5")
        self._escapes = bool(escape > 0)
        slots = TOTAL - max(int(float(np.float32(escape)) * TOTAL), self._escapes)
        rows: list[Tables] = []
        for each in given:
            checked_range(each.low, each.high)
            sizes = each.frequencies().reshape(-1, each.high - each.low + 1)
            cdfs = np.pad(sizes.cumsum(1), ((0, 0), (1, 0))).astype(np.uint64)
            rows.extend(map(_guided, _tables_of(cdfs, each.low, slots, self._escapes)))
        self._tables = np.concatenate(rows)
        self._places = np.cumsum([0, *map(len, rows[:-1])], dtype=np.int64)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, indexes: Values) -> Indexed:
        """The distribution that gives each symbol the table of its index."""
        chosen = as_integers(indexes, "indexes")
        if chosen.view(np.uint32).max(initial=0) >= len(self):
            raise DistributionError(f"each index must name a table, from 0 to {len(self) - 1}")
        return Indexed(self._tables, np.asarray(self._places.take(chosen)), self._escapes)

"""Reversible maps from the bits of values to integers that are worth predicting.

Each map may leave something aside: dropped bits, errors, or a list of values. `write` stores that
and replaces the values by their integers. `read` returns the function that undoes it.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.models.arrays import mapping_steps as steps
from kraft.models.arrays.bits import (
    Mask,
    Values,
    pack_low_bits,
    restore_low_bits,
)
from kraft.models.arrays.tokens import estimate
from kraft.support.wire import Fields, varints

MAX_ENTRIES = 1 << 20
MANTISSA_BITS = {16: 10, 32: 23, 64: 52}
# Within these bounds no product or quotient of a `Multiples` is subnormal, even as float32.
_FACTORS = 2.0**-60, 2.0**60

Restore = Callable[[Values], None]


class Node(IntEnum):
    """The stored id of each way to hold a run of integers."""

    CONSTANT = 0
    PREDICTED = 1
    MISSING = 2
    QUOTIENTS = 3
    FLOATS = 4
    MULTIPLES = 5
    RANKS = 6
    LISTED = 7
    ADAPTIVE = 8


class Writer(Protocol):
    def beside(self, values: Values) -> bytes:
        """Store one more integer for each value."""

    def apart(self, values: Values, float_bits: int) -> bytes:
        """Store a list of another length."""


class Reader(Protocol):
    @property
    def fields(self) -> Fields: ...

    @property
    def missing(self) -> Mask: ...

    def beside(self) -> Values: ...

    def apart(self, count: int) -> Values: ...


class Mapping:
    """The base of all maps, which leaves integers as they are."""

    def trial(self, patches: Values, places: Values, count: int) -> tuple[Values, float]:
        """The integers for `patches`, the values at `places`, and the bits each left aside."""
        return patches, 0.0

    def write(self, values: Values, writer: Writer) -> bytes:
        return b""


@dataclass(frozen=True)
class Quotients(Mapping):
    """The integers of the map `before`, where they mostly differ by multiples of `step`."""

    step: int
    before: Mapping

    def trial(self, patches: Values, places: Values, count: int) -> tuple[Values, float]:
        integers, aside = self.before.trial(patches, places, count)
        remainders, earlier = integers[:2] % self.step
        usual = np.sort(remainders)[len(remainders) // 2]
        aside += min(estimate(remainders - guess, 2, count) for guess in (usual, earlier))
        return integers // self.step, aside

    def write(self, values: Values, writer: Writer) -> bytes:
        head = self.before.write(values, writer) + varints(Node.QUOTIENTS, self.step)
        remainders = values.copy()
        values //= self.step
        remainders -= values * self.step
        return head + writer.beside(remainders)

    @staticmethod
    def read(reader: Reader) -> Restore:
        step = reader.fields.number("step", 2, (1 << 63) - 1)
        remainders = reader.beside()

        def restore(values: Values) -> None:
            values *= step
            values += remainders

        return restore


@dataclass(frozen=True)
class Floats(Mapping):
    """Floats of `bits` bits, the lowest `unused` of them zero, on a scale that bends at `knee`."""

    bits: int
    unused: int
    knee: int

    def _shape(self) -> tuple[int, int, int]:
        return self.bits - 1 - self.unused, MANTISSA_BITS[self.bits] - self.unused, self.knee

    def _widths(self, values: Values) -> NDArray[np.uint8]:
        widths = np.empty(len(values), np.uint8)
        steps.measure_floats(widths, values, *self._shape())
        return widths

    def trial(self, patches: Values, places: Values, count: int) -> tuple[Values, float]:
        levels = patches >> self.unused
        dropped = int(self._widths(levels[0]).sum()) / patches.shape[1]
        steps.flatten_floats(levels.ravel(), *self._shape())
        return levels, dropped

    def write(self, values: Values, writer: Writer) -> bytes:
        if self.unused:
            values >>= self.unused
        dropped = pack_low_bits(values, self._widths(values))
        steps.flatten_floats(values, *self._shape())
        return varints(Node.FLOATS, self.bits, self.unused, self.knee) + dropped

    @staticmethod
    def read(reader: Reader) -> Restore:
        bits = reader.fields.choice("size of float", MANTISSA_BITS)
        unused = reader.fields.number("number of unused bits", 0, MANTISSA_BITS[bits])
        knee = reader.fields.number("knee", 1, (1 << bits - 1 - MANTISSA_BITS[bits]) - 1)
        dropped = reader.fields.sized("the dropped bits")

        def restore(values: Values) -> None:
            widths = np.empty(len(values), np.uint8)
            steps.raise_floats(values, widths, *Floats(bits, unused, knee)._shape())
            restore_low_bits(values, widths, dropped)
            if unused:
                values <<= unused

        return restore


@dataclass(frozen=True)
class Multiples(Mapping):
    """Floats near multiples of `step / divisor`, as decimals are, rounded as `form` says."""

    step: float
    divisor: float
    form: int

    def split(self, values: Values) -> Values:
        """Replace `values` by their multiples, and return the errors in their bits."""
        errors = np.empty_like(values)
        steps.split_multiples(values.ravel(), errors.ravel(), self.step, self.divisor, self.form)
        return errors

    def trial(self, patches: Values, places: Values, count: int) -> tuple[Values, float]:
        multiples = patches.copy()
        errors = self.split(multiples)[0]
        return multiples, estimate(errors // max(np.gcd.reduce(errors), 1), 2, count)

    def write(self, values: Values, writer: Writer) -> bytes:
        head = varints(Node.MULTIPLES, self.form) + struct.pack("<2d", self.step, self.divisor)
        return head + writer.beside(self.split(values))

    @staticmethod
    def read(reader: Reader) -> Restore:
        form = reader.fields.choice("form of multiple", range(3))
        step, divisor = struct.unpack("<2d", reader.fields.take(16))
        if not all(_FACTORS[0] <= factor <= _FACTORS[1] for factor in (step, divisor)):
            raise CorruptError("an array's step is out of bounds")
        errors = reader.beside()
        return lambda values: steps.join_multiples(values, errors, step, divisor, form)


@dataclass(frozen=True)
class Ranks(Mapping):
    """Few different values, each replaced by its place among the sorted `entries`.

    The values are known by their `numbers`, and `ranks` gives the place of each number.
    """

    entries: Values
    counts: Values
    numbers: NDArray[np.uint32]
    ranks: Values
    float_bits: int
    entry_bits: float

    def trial(self, patches: Values, places: Values, count: int) -> tuple[Values, float]:
        ranks = self.numbers.take(places).astype(np.int64)
        steps.look_up_values(ranks.ravel(), self.ranks)
        return ranks, (len(self.entries) * self.entry_bits + 200) / count

    def write(self, values: Values, writer: Writer) -> bytes:
        values[:] = self.numbers
        steps.look_up_values(values, self.ranks)
        stored = writer.apart(self.entries.copy(), self.float_bits)
        return varints(Node.RANKS, len(self.entries)) + stored

    @staticmethod
    def read(reader: Reader) -> Restore:
        most = min(len(reader.missing), MAX_ENTRIES)
        entries = reader.apart(reader.fields.number("number of entries", 1, most))
        return lambda values: steps.look_up_values(values, entries)


READERS: dict[int, Callable[[Reader], Restore]] = {
    Node.QUOTIENTS: Quotients.read,
    Node.FLOATS: Floats.read,
    Node.MULTIPLES: Multiples.read,
    Node.RANKS: Ranks.read,
}

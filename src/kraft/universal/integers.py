"""Prefix codes for positive integers of any size."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

from kraft.coders.inputs import Payload
from kraft.errors import CorruptError, LimitError, SymbolError
from kraft.universal.classes import MAX_LENGTH, checked_int

Take = Callable[[int], int]
"""Reads so many bits as a number, the highest first."""

_LONGEST_UNARY = 1 << 24


def _binary(number: int, width: int) -> str:
    return f"{number:0{width}b}" if width else ""


def _positive(number: int) -> int:
    try:
        if (checked := operator.index(number)) >= 1:
            return checked
    except TypeError:
        pass
    raise SymbolError(f"an integer code takes integers from 1 up, not {number!r}")


def _zeros_before_a_one(take: Take) -> int:
    zeros = 0
    while not take(1):
        zeros += 1
    return zeros


class IntegerCode(ABC):
    """A code for the integers from 1 up. Each method takes one of them or several."""

    def codeword(self, number: int) -> str:
        """The code for one number, as zeros and ones."""
        return self._word(_positive(number))

    def _words(self, numbers: int | Iterable[int]) -> Iterator[str]:
        return map(self.codeword, numbers if isinstance(numbers, Iterable) else [numbers])

    def bits(self, numbers: int | Iterable[int]) -> int:
        """The length of all their codewords."""
        return sum(map(len, self._words(numbers)))

    def encode(self, numbers: int | Iterable[int]) -> bytes:
        """The codewords in a row, with zeros to fill the last byte."""
        digits = "".join(self._words(numbers))
        return (int("0" + digits, 2) << -len(digits) % 8).to_bytes((len(digits) + 7) // 8)

    def decode(self, payload: Payload, count: int) -> list[int]:
        """The `count` numbers of `payload`."""
        stored, position = bytes(payload), 0
        digits = _binary(int.from_bytes(stored), 8 * len(stored))

        def take(width: int) -> int:
            nonlocal position
            position += width
            if position > len(digits):
                raise CorruptError(f"the payload ends before its {count} numbers do")
            return int("0" + digits[position - width : position], 2)

        numbers = [self._read(take) for _ in range(checked_int(count, "count", 0, MAX_LENGTH))]
        if len(digits) - position >= 8 or "1" in digits[position:]:
            raise CorruptError(f"the payload goes on after {count} numbers")
        return numbers

    @abstractmethod
    def _word(self, number: int) -> str: ...

    @abstractmethod
    def _read(self, take: Take) -> int:
        """Read one codeword from any source of bits."""


class EliasGamma(IntegerCode):
    """A zero for each digit after the leading one, then the number: 2 log n + 1 bits."""

    def _word(self, number: int) -> str:
        return _binary(number, 2 * number.bit_length() - 1)

    def _read(self, take: Take) -> int:
        width = _zeros_before_a_one(take)
        return take(width) | 1 << width


class EliasDelta(EliasGamma):
    """The number of digits in the gamma code, then the rest: log n + 2 log log n + O(1) bits."""

    def _word(self, number: int) -> str:
        return super()._word(number.bit_length()) + f"{number:b}"[1:]

    def _read(self, take: Take) -> int:
        width = super()._read(take) - 1
        return take(width) | 1 << width


class EliasOmega(IntegerCode):
    """Each group of digits gives the length of the next: close to Rissanen's log* n bits."""

    def _word(self, number: int) -> str:
        word = "0"
        while number > 1:
            word, number = f"{number:b}{word}", number.bit_length() - 1
        return word

    def _read(self, take: Take) -> int:
        number = 1
        while take(1):
            number = take(number) | 1 << number
        return number


class Fibonacci(IntegerCode):
    """Zeckendorf's digits, the lowest first, and then a one: 1.44 log n + O(1) bits."""

    def _word(self, number: int) -> str:
        term, following, digits = 1, 2, ["1"]
        while following <= number:
            term, following = following, term + following
        while following > 1:
            digits.append("01"[term <= number])
            number, term, following = number % term, following - term, term
        return "".join(reversed(digits))

    def _read(self, take: Take) -> int:
        number, term, following, last = 0, 1, 2, 0
        while not ((bit := take(1)) and last):
            number, term, following, last = number + bit * term, following, term + following, bit
        return number


class Golomb(IntegerCode):
    """The quotient of n - 1 by `divisor` in unary, then the remainder. Best for geometric data.

    A divisor of 1 gives the unary code, and a power of two gives Rice's.
    """

    def __init__(self, divisor: int) -> None:
        self.divisor = checked_int(divisor, "divisor", 1, 1 << 62)
        self._width = self.divisor.bit_length() - 1
        self._short = (2 << self._width) - self.divisor  # so many remainders need no extra bit

    def _word(self, number: int) -> str:
        quotient, remainder = divmod(number - 1, self.divisor)
        if quotient > _LONGEST_UNARY:
            raise LimitError("a codeword would have over 2**24 bits; choose a larger divisor")
        long = remainder >= self._short
        return "0" * quotient + "1" + _binary(remainder + long * self._short, self._width + long)

    def _read(self, take: Take) -> int:
        quotient, remainder = _zeros_before_a_one(take), take(self._width)
        if remainder >= self._short:
            remainder = 2 * remainder + take(1) - self._short
        return quotient * self.divisor + remainder + 1

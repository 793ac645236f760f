"""The stored numbers of the adaptive model that corrects the transformer."""

from dataclasses import dataclass
from typing import Self

from kraft.support.parameters import bounded, read_numbers, write_numbers
from kraft.support.wire import Fields

_LARGEST = 4095


@dataclass(frozen=True)
class Tuning:
    """The defaults are part of the format."""

    # The search for earlier places with the same last tokens.
    depth: int = bounded(16, 0, _LARGEST)
    # Rates, in units of 2**-10, and the patience of the biases in 16ths.
    sharpness: int = bounded(1024, 0, _LARGEST)
    sharpness_rate: int = bounded(4, 0, _LARGEST)
    bias_rate: int = bounded(20, 0, _LARGEST)
    bias_boost: int = bounded(2000, 0, _LARGEST)
    bias_patience: int = bounded(32, 0, _LARGEST)
    table_rate: int = bounded(200, 0, _LARGEST)
    # The base-2 logarithm of a guess's mass starts as a sum of these, in 64ths.
    common_doubt: int = bounded(672, 0, _LARGEST)
    guess_doubt: int = bounded(352, 0, _LARGEST)
    per_length: int = bounded(32, 0, _LARGEST)
    per_vote: int = bounded(32, 0, _LARGEST)
    per_rival: int = bounded(24, 0, _LARGEST)
    per_evidence: int = bounded(16, 0, _LARGEST)
    per_surprise: int = bounded(16, 0, _LARGEST)
    per_unlikeliness: int = bounded(48, 0, _LARGEST)
    per_sight: int = bounded(128, 0, _LARGEST)
    per_hesitation: int = bounded(8, 0, _LARGEST)

    def to_bytes(self) -> bytes:
        return write_numbers(self, Tuning())

    @classmethod
    def read(cls, fields: Fields) -> Self:
        return read_numbers(fields, cls())

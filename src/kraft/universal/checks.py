"""The checks that all universal codes make of what they are given."""

import operator

from kraft.errors import DistributionError, LimitError
from kraft.support.workers import usable_memory

MAX_LENGTH = (1 << 31) - 1


def whole(value: int, name: str, low: int, high: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = low - 1
    if not low <= number <= high:
        raise DistributionError(
            f"the {name} must be an integer from {low} to {high}, not {value!r}"
        )
    return number


def spare_memory() -> int:
    """What one table may take. The other half is left to everything else."""
    return usable_memory() // 2


def require_memory(size: int, table: str, remedy: str) -> None:
    if size > spare_memory():
        raise LimitError(f"{table} would not fit in memory; {remedy}")

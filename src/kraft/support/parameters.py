"""Dataclasses of bounded numbers, stored as their differences from one that both sides know.

The order and the defaults of the fields are part of the format. A new field goes last, with the
default under which decoding stays as it was. So any constant of a model can become a parameter.
"""

import dataclasses
from typing import Any, TypeVar

from kraft.errors import NewerFormatError
from kraft.support.wire import LARGEST_VARINT, Fields, varints

Parameters = TypeVar("Parameters")


def bounded(default: int, low: int, high: int) -> Any:
    """A field that a reader refuses unless it lies from `low` to `high`."""
    return dataclasses.field(default=default, metadata={"bounds": (low, high)})


def bounds(parameters: Any) -> dict[str, tuple[int, int]]:
    """The least and the greatest value of each bounded field, in order."""
    fields = dataclasses.fields(parameters)
    return {each.name: each.metadata["bounds"] for each in fields if each.metadata}


def write_numbers(parameters: Parameters, base: Parameters) -> bytes:
    """A number with a bit for each bounded field that differs from `base`'s, then those fields."""
    pairs = [(getattr(parameters, name), getattr(base, name)) for name in bounds(base)]
    changed = sum((own != usual) << index for index, (own, usual) in enumerate(pairs))
    return varints(changed, *(own for own, usual in pairs if own != usual))


def read_numbers(fields: Fields, base: Parameters) -> Parameters:
    limits = bounds(base)
    changed = fields.number("set of changed parameters", 0, LARGEST_VARINT)
    if changed >> len(limits):
        raise NewerFormatError(f"its model has a parameter number {changed.bit_length() - 1}")
    changes = {
        name: fields.number(name.replace("_", " "), *limits[name])
        for index, name in enumerate(limits)
        if changed >> index & 1
    }
    return dataclasses.replace(base, **changes)  # type: ignore[type-var]

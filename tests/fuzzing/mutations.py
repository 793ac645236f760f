"""Ways to damage bytes, and to forge the fields that a decoder reads from them."""

import contextlib
import re
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from kraft.support import parameters
from kraft.support.wire import Fields, varints

_CHANGED_PARAMETERS = "set of changed parameters"
_number, _choice, _take, _bounds = Fields.number, Fields.choice, Fields.take, parameters.bounds


class Target(NamedTuple):
    case: Callable
    """From a `random.Random` to the outcome in a word."""
    cases: int
    """How many the campaign runs."""


def awkward_number(draw, near=0, bits=64):
    power = 1 << draw.randint(0, bits)
    choices = 0, 1, near - 1, near + 1, 2 * near, near // 2, power - 1, power, draw.randrange(power)
    return draw.choice(choices) % (1 << bits)


def _place(draw, size):
    """Headers and trailers get more than their share."""
    near = min(int(draw.expovariate(1 / draw.choice([8, 40, 200]))), size)
    return draw.choice([near, near, size - near, draw.randint(0, size), draw.randint(0, size)])


def _edit(draw, data):
    at, width = _place(draw, len(data)), draw.choice([1, 2, 4, 8, 32])
    old, order = data[at : at + width], draw.choice(["little", "big"])
    match draw.randrange(12):
        case 0 | 1 | 2 if old:
            data[at] ^= 1 << draw.randrange(8)
        case 3 | 4:
            data[at : at + width] = draw.randbytes(len(old))
        case 5 | 6:
            number = awkward_number(draw, int.from_bytes(old, order), 8 * len(old))
            data[at : at + width] = number.to_bytes(len(old), order)
        case 7:
            data[at : at + 1] = varints(awkward_number(draw))
        case 8:
            del data[at : at + width]
        case 9:
            data[at:at] = data[_place(draw, len(data)) :][: width * draw.randint(1, 4)]
        case 10:
            data[at:] = draw.choice([b"", bytes(len(data) - at), draw.randbytes(len(data) - at)])
        case _:
            data[at : at + width] = draw.choice([b"\0", b"\xff", b"\x7f", b"\x80"]) * len(old)


def damaged(draw, data):
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 1, 2, 3, 6])):
        _edit(draw, data)
    return bytes(data)


def reworded(draw, text, words):
    """`text` with an awkward number or one of `words` in place of one of its own."""
    if not (found := list(re.finditer(rb"\d+|\"[^\"]*\"|'[^']*'|[A-Za-z]+|[][(){}]", text))):
        return text
    numbers = [each for each in found if each[0].isdigit()]
    if numbers and draw.random() < 0.6:
        old = draw.choice(numbers)
        new = b"%d" % awkward_number(draw, int(old[0]), draw.choice([4, 12, 32, 70]))
    else:
        old, new = draw.choice(found), draw.choice(words)
    return text[: old.start()] + new + text[old.end() :]


def _reading(**methods):
    replaced = {
        name: (lambda *arguments, call=each: call(*arguments)) for name, each in methods.items()
    }
    return mock.patch.multiple(Fields, **replaced)


def fields_read_by(decode):
    """For each kind of field that `decode` reads, the places where it does, at any depth."""
    found = {}

    def number(fields, name, low, high):
        found.setdefault(name, {})[name, fields.position, fields.remaining] = None
        return _number(fields, name, low, high)

    def take(fields, count):
        kind = "bytes" if count < 20 else "code"
        found.setdefault(kind, {})[count, fields.position, fields.remaining] = None
        return _take(fields, count)

    with _reading(number=number, take=take):
        decode()
    found.pop("number", None)  # That of a record's head, which its CRC guards.
    return {name: list(places) for name, places in found.items()}


def _within(draw, value, low, high):
    """A value that passes the field's own test, so that it gets further."""
    near = awkward_number(draw, value, int(high).bit_length())
    return min(max(draw.choice([low, high, draw.randint(low, high), near]), low), high)


def _some_bits(draw, count):
    return draw.getrandbits(count) & draw.getrandbits(count)


class _Forger:
    """Stands in for the methods of `Fields`. A header that is read twice gives the same values."""

    def __init__(self, draw, chosen):
        self._draw, self._chosen, self._values = draw, chosen, {}
        self._parameter_count, self._invented = 0, []

    def _once(self, place, make, *arguments):
        if place not in self._values:
            self._values[place] = make(self._draw, *arguments)
        return self._values[place]

    def bounds(self, base):
        self._parameter_count = len(limits := _bounds(base))
        return limits

    def number(self, fields, name, low, high):
        place = name, fields.position, fields.remaining
        if self._invented and self._invented.pop():
            return self._once(place, _within, low, low, high)
        value = _number(fields, name, low, high)
        if place not in self._chosen:
            return value
        if name != _CHANGED_PARAMETERS:
            return self._once(place, _within, value, low, high)
        # Parameters that the file leaves at their defaults get values too.
        more = value | self._once(place, _some_bits, self._parameter_count)
        bits = reversed(range(self._parameter_count))
        self._invented = [not value >> bit & 1 for bit in bits if more >> bit & 1]
        return more

    def choice(self, fields, name, known):
        place = name, fields.position, fields.remaining
        value = _choice(fields, name, range(1 << 70) if place in self._chosen else known)
        return value if value in known else sorted(known)[value % len(known)]

    def take(self, fields, count):
        place, stored = (count, fields.position, fields.remaining), _take(fields, count)
        if place not in self._chosen:
            return stored
        return memoryview(self._once(place, damaged, stored).ljust(count, b"\0")[:count])


@contextlib.contextmanager
def forged_fields(draw, found):
    """While this lasts, a few of the fields in `found` read as if the file held other values.

    That needs no knowledge of any format: lengths and checks around a field stay right, even inside
    a nested frame.
    """
    kinds = [*found, *(each for each in ("code", _CHANGED_PARAMETERS) * 3 if each in found)]
    chosen = {draw.choice(found[draw.choice(kinds)]) for _ in range(draw.choice([1, 1, 2, 4]))}
    forger = _Forger(draw, chosen)
    with (
        _reading(number=forger.number, choice=forger.choice, take=forger.take),
        mock.patch.object(parameters, "bounds", forger.bounds),
    ):
        yield

"""Recipes: all that may be tuned in the engine, as bounded data. See docs/format/mixing.md."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeVar

from kraft.errors import NewerFormatError
from kraft.support.parameters import bounded, read_numbers, write_numbers
from kraft.support.wire import Fields, varints

MAX_CONTEXTS, MAX_SELECTORS, MAX_MATCHES, MAX_RECALLS, MAX_TERMS = 48, 12, 4, 8, 3
ALL_BITS = 2**64 - 1

Item = TypeVar("Item")


class Feature(IntEnum):
    """A 64-bit summary of the past. `features.py` computes most and gives their layouts."""

    BYTES = 0
    OLDER = 1
    CLASSES = 2
    WORD = 3
    WORD1 = 4
    WORD2 = 5
    TOKEN = 6
    MARKS = 7
    NUMBER = 8
    PLACE = 9
    FIELD = 10
    FIELD1 = 11
    SKELETON = 12
    LINE = 13
    NESTING = 14
    TAGS = 15
    COLUMN = 16
    ABOVE = 17
    ABOVE2 = 18
    SAMPLE = 19
    BASES = 20
    X86 = 21
    MATCH = 22
    STEP = 23
    RECALL = 24
    """The first of `MAX_RECALLS` features, one for each of a recipe's recalls."""


FEATURE_COUNT = Feature.RECALL + MAX_RECALLS


class Term(NamedTuple):
    feature: int
    mask: int


Key = tuple[Term, ...]
"""Masked features that are hashed together."""


@dataclass(frozen=True)
class Context:
    """A key under which the engine counts what comes next."""

    key: Key
    inverse_rate_square: int = bounded(4, 0, 1023)
    """How far the counts slow down as they fill, in 64ths. Zero follows change the fastest."""


@dataclass(frozen=True)
class Match:
    """A pointer to the last place where a key occurred, which guesses that the past repeats."""

    key: Key
    shortest: int = bounded(5, 0, 32)
    """How many bytes before a candidate must equal those just coded."""
    settled: int = bounded(16, 0, 256)
    """The length from which no better candidate is sought."""


@dataclass(frozen=True)
class Recipe:
    """A whole model, short of its symbol tree. The defaults are part of the format."""

    contexts: tuple[Context, ...]
    selectors: tuple[Key, ...] = ()
    """Keys that each choose a set of mixer weights."""
    matches: tuple[Match, ...] = ()
    recalls: tuple[Key, ...] = ()
    """Keys under which the bytes that followed are kept, to serve as features."""
    gate: Key = ()
    """The key under which the first match's record of hits is kept."""
    classes: tuple[tuple[int, int], ...] = ()
    """Bytes whose class differs from the default, each with its class."""

    gate_length: int = bounded(8, 1, 256)
    """The match length from which the gate is consulted."""
    gate_probability: int = bounded(0, 0, 65535)
    """One flag codes a byte when the match errs at most this often in 65,536."""
    stride: int = bounded(1, 1, 65535)
    sample_bytes: int = bounded(1, 1, 8)

    slot_bits: int = bounded(22, 8, 25)
    set_bits: int = bounded(10, 1, 14)
    match_bits: int = bounded(22, 8, 24)
    recall_bits: int = bounded(16, 8, 22)

    # Rates are in units of 2**-16 and other factors in 16ths.
    start_weight: int = bounded(26, 0, 255)
    guess_logit: int = bounded(8, 0, 63)
    own_rate: int = bounded(33, 0, 4095)
    own_boost: int = bounded(130, 0, 4095)
    vote_rate: int = bounded(128, 0, 4095)
    set_rate: int = bounded(26, 0, 4095)
    set_boost: int = bounded(400, 0, 4095)
    set_settling: int = bounded(15, 1, 4095)
    bias_rate: int = bounded(127, 0, 4095)
    inverse_rate_start: int = bounded(20, 16, 255)
    inverse_rate_linear: int = bounded(10, 0, 255)

    def all_keys(self) -> list[Key]:
        keyed: tuple[Context | Match, ...] = (*self.contexts, *self.matches)
        return [*(each.key for each in keyed), *self.selectors, *self.recalls, self.gate]

    def to_bytes(self) -> bytes:
        return b"".join(
            [
                _write_list(self.contexts, _write_keyed),
                _write_list(self.selectors, _write_key),
                _write_list(self.matches, _write_keyed),
                _write_list(self.recalls, _write_key),
                _write_key(self.gate),
                _write_list(self.classes, bytes),
                write_numbers(self, Recipe(())),
            ]
        )

    @classmethod
    def read(cls, fields: Fields, features: int = FEATURE_COUNT) -> "Recipe":
        """The recipe of a model that has so many `features`."""

        def listed(name: str, most: int, read: Callable[[], Item]) -> tuple[Item, ...]:
            return tuple(read() for _ in range(fields.number(f"number of {name}", 0, most)))

        def key() -> Key:
            return listed("terms", MAX_TERMS, lambda: _read_term(fields, features))

        recipe = cls(
            listed("contexts", MAX_CONTEXTS, lambda: read_numbers(fields, Context(key()))),
            listed("selectors", MAX_SELECTORS, key),
            listed("matches", MAX_MATCHES, lambda: read_numbers(fields, Match(key()))),
            listed("recalls", MAX_RECALLS, key),
            key(),
            listed("classes", 256, lambda: (fields.take(1)[0], fields.number("class", 0, 15))),
        )
        return read_numbers(fields, recipe)


def _write_keyed(item: Context | Match) -> bytes:
    return _write_key(item.key) + write_numbers(item, type(item)(item.key))


def _write_list(items: Iterable[Item], write: Callable[[Item], bytes]) -> bytes:
    written = [write(each) for each in items]
    return varints(len(written)) + b"".join(written)


def _write_key(key: Key) -> bytes:
    return _write_list(key, _write_term)


# How a term stores its mask: not at all, as a map of its 0xFF bytes, or as its non-zero bytes.
_WHOLE, _FULL_BYTES, _LISTED_BYTES = range(3)


def _write_term(term: Term) -> bytes:
    if term.mask == ALL_BITS:
        return varints(term.feature * 3 + _WHOLE)
    mask = term.mask.to_bytes(8, "little")
    present = bytes([sum(bool(byte) << index for index, byte in enumerate(mask))])
    if set(mask) <= {0, 255}:
        return varints(term.feature * 3 + _FULL_BYTES) + present
    return varints(term.feature * 3 + _LISTED_BYTES) + present + mask.replace(b"\0", b"")


def _read_term(fields: Fields, features: int) -> Term:
    feature, form = divmod(fields.number("feature", 0, 65535), 3)
    if feature >= features:
        raise NewerFormatError(f"its recipe uses feature {feature}")
    present = 255 if form == _WHOLE else fields.take(1)[0]
    mask = sum(
        (fields.take(1)[0] if form == _LISTED_BYTES else 255) << 8 * index
        for index in range(8)
        if present >> index & 1
    )
    return Term(feature, mask)

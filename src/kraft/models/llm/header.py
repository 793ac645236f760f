"""The start of a language model's payload. Reading it needs neither the extra nor the model."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from kraft.errors import CorruptError
from kraft.models.transformer.pattern import Pattern
from kraft.support.parameters import bounded, read_numbers, write_numbers
from kraft.support.wire import Fields, varints

_LARGEST = 4095

DIGEST_BYTES = 16
MAX_NAME_BYTES = 200
MAX_STREAMS = 1024
MAX_SIZE = 1 << 26
_NAME = re.compile(rb"\w[\w./-]*")
"""A name is shown as part of a command, so it holds nothing that a shell or terminal acts on."""


@dataclass(frozen=True)
class Tuning:
    """The adaptive model's parameters. Their defaults are part of the format."""

    # The search for earlier places with the same last tokens.
    depth: int = bounded(16, 0, _LARGEST)
    # Rates, in units of 2**-10, and the damping of the biases in 16ths.
    logit_scale: int = bounded(1024, 0, _LARGEST)
    logit_scale_rate: int = bounded(4, 0, _LARGEST)
    bias_rate: int = bounded(20, 0, _LARGEST)
    bias_boost: int = bounded(2000, 0, _LARGEST)
    bias_damping: int = bounded(32, 0, _LARGEST)
    table_rate: int = bounded(200, 0, _LARGEST)
    # The base-2 logarithm of a candidate's mass starts as a sum of these, in 64ths.
    unigram_penalty: int = bounded(672, 0, _LARGEST)
    match_penalty: int = bounded(352, 0, _LARGEST)
    per_length: int = bounded(32, 0, _LARGEST)
    per_vote: int = bounded(32, 0, _LARGEST)
    per_rival: int = bounded(24, 0, _LARGEST)
    per_evidence: int = bounded(16, 0, _LARGEST)
    per_old_surprisal: int = bounded(16, 0, _LARGEST)
    per_surprisal: int = bounded(48, 0, _LARGEST)
    per_visible: int = bounded(128, 0, _LARGEST)
    per_uncertainty: int = bounded(8, 0, _LARGEST)
    # The search for similar states, within so many times 1,024 tokens, and the masses it gives.
    neighbour_reach: int = bounded(0, 0, _LARGEST)
    neighbours: int = bounded(64, 0, _LARGEST)
    neighbour_rate: int = bounded(100, 0, _LARGEST)
    neighbour_penalty: int = bounded(560, 0, _LARGEST)
    neighbour_per_similarity: int = bounded(16, 0, _LARGEST)
    neighbour_per_rank: int = bounded(12, 0, _LARGEST)
    neighbour_per_old_surprisal: int = bounded(44, 0, _LARGEST)
    neighbour_per_surprisal: int = bounded(64, 0, _LARGEST)
    neighbour_per_visible: int = bounded(64, 0, _LARGEST)

    def to_bytes(self) -> bytes:
        return write_numbers(self, Tuning())

    @classmethod
    def read(cls, fields: Fields) -> Self:
        return read_numbers(fields, cls())


class Identity(NamedTuple):
    """A model as an archive names it. The digest alone decides whether a model is the right one."""

    name: str
    revision: str
    """The hub's commit in hex. A model from a folder has none."""
    digest: bytes

    def __str__(self) -> str:
        revision = f"revision {self.revision[:12]}, " if self.revision else ""
        return f"{self.name} ({revision}hash {self.digest.hex()[:12]})"

    def to_bytes(self) -> bytes:
        texts = self.name.encode(), bytes.fromhex(self.revision)
        return b"".join(varints(len(each)) + each for each in texts) + self.digest

    @classmethod
    def read(cls, fields: Fields) -> Self:
        name = bytes(fields.take(fields.number("length of a model's name", 1, MAX_NAME_BYTES)))
        if not _NAME.fullmatch(name):
            raise CorruptError("the name of its model has characters that no name has")
        revision = fields.take(fields.number("length of a revision", 0, 32))
        return cls(name.decode(), revision.hex(), bytes(fields.take(DIGEST_BYTES)))


@dataclass(frozen=True)
class Plan:
    """How a text's tokens are shared among streams and predicted."""

    tokens: int
    streams: int
    pattern: Pattern
    tuning: Tuning

    @property
    def length(self) -> int:
        """The tokens in the longest stream. The others have as many, or one fewer."""
        return -(-self.tokens // self.streams)


@dataclass(frozen=True)
class Header:
    model: Identity
    plan: Plan
    mebibytes: int
    """The memory that decoding needs beside the model."""
    layout: memoryview

    def to_bytes(self) -> bytes:
        plan = self.plan
        counts = varints(plan.tokens, plan.streams)
        models = plan.pattern.to_bytes() + plan.tuning.to_bytes()
        sizes = varints(self.mebibytes, len(self.layout))
        return self.model.to_bytes() + counts + models + sizes + self.layout

    @classmethod
    def read(cls, fields: Fields, size: int) -> Self:
        if size > MAX_SIZE:
            raise CorruptError(f"a piece declares {size} bytes, more than its model can hold")
        model, tokens = Identity.read(fields), fields.number("number of tokens", 1, size)
        streams = fields.number("number of streams", 1, min(tokens, MAX_STREAMS))
        plan = Plan(tokens, streams, Pattern.read(fields), Tuning.read(fields))
        mebibytes = fields.number("memory", 0, 1 << 24)
        layout = fields.take(fields.number("length of the layout", 1, fields.remaining))
        return cls(model, plan, mebibytes, layout)

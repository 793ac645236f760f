"""The things that an explanation is made of. Sizes and costs are in bytes unless they say bits."""

from dataclasses import dataclass
from typing import NamedTuple

from kraft.models.costs import Bits, Part
from kraft.models.piece import Bytes


@dataclass(frozen=True)
class Piece:
    """Bytes that one model coded. They lie between `start` and `stop`, with gaps if `size` is less.

    An unpacked piece has the `pieces` of its content, and its three costs include theirs.
    """

    model: str
    detail: str
    start: int
    stop: int
    size: int
    description: int
    data: int
    overhead: int = 0
    members: tuple[str, ...] = ()
    pieces: tuple["Piece", ...] = ()
    parts: tuple[Part, ...] = ()

    @property
    def cost(self) -> int:
        return self.description + self.data + self.overhead


@dataclass(frozen=True)
class MemberCost:
    """A file in an archive, or a tensor in a checkpoint."""

    name: str
    start: int
    size: int
    bits: float


@dataclass(frozen=True)
class Baseline:
    """A length for `size` bytes of the input, which are a sample if it has more."""

    name: str
    size: int
    model_bits: float
    data_bits: float

    @property
    def bits_per_byte(self) -> float:
        return (self.model_bits + self.data_bits) / max(self.size, 1)


class Excerpt(NamedTuple):
    name: str
    start: int
    data: bytes
    bits: Bits
    is_text: bool


class Picture(NamedTuple):
    """`colours` and `bits` may be scaled down from `width` by `height`."""

    name: str
    width: int
    height: int
    colours: Bytes
    bits: Bits


class Stretch(NamedTuple):
    start: int
    stop: int
    bits: float
    model: str
    """The model of its middle byte."""


@dataclass(frozen=True)
class View:
    """The costs along the input, or along the content of an unpacked piece."""

    name: str
    size: int
    profile: list[Stretch]
    members: list[MemberCost]
    excerpts: list[Excerpt]


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The public attributes of an `Explanation`, which describes them."""

    name: str
    level: int
    original_size: int
    compressed_size: int
    overhead: int
    pieces: list[Piece]
    members: list[MemberCost]
    baselines: list[Baseline]
    bits: Bits
    cell: int

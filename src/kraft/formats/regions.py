"""What a parser says about a stream.

A parser is a generator. It yields a `Peek` to be sent bytes, and a `Region` for each stretch that
has a model of its own. Whatever it leaves out is plain bytes, so it gives up by returning. It only
moves forward: nothing that it yields starts before its last peek, or inside an earlier region.
It also yields a `Named` for each member, in any order.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, ClassVar, NamedTuple, Self, TypeVar

from kraft.formats.tensors import Tensor
from kraft.models.piece import Bytes, ImageCoder, Piece, Progress
from kraft.models.tensors.references import Counterpart

LONGEST = 1 << 26
"""The most bytes in one peek or one region, since each must fit in a block."""
UNKNOWN_END = 1 << 63
MAX_UNPACKED = 1 << 28
"""The most bytes that one region unpacks to."""
UNPACKED_PER_BYTE = 64
_MAX_LAYERS, _MAX_FRAMES = 2, 4

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job:
    """How the regions of a block are to be coded."""

    level: int
    """The effort, from 1 to 9, of the models of tensors and arrays."""
    pixel_effort: int
    progress: Progress
    counterpart: Callable[[Tensor, int, int], Counterpart | None] | None
    """With a base, finds there the rows of a tensor from an offset on, given their size."""
    nest: Callable[[Bytes, "Parser[int]", int, Progress], bytes]
    """Compresses data as a frame, given its parser and the memory that is in use beside it."""
    images: ImageCoder | None = None


@dataclass(frozen=True)
class Region:
    """A stretch of the stream that stays whole in one block. Each format has a subclass."""

    start: int
    stop: int
    reports_progress: ClassVar[bool] = False
    """Whether `encode_all` counts the bytes of its pieces as it goes."""
    finds_own_base: ClassVar[bool] = False
    """Whether its model uses the base, so that matches from there would only get in the way."""
    may_hold_images: ClassVar[bool] = False
    """Whether a model of images should be tried on it, if its size fits."""
    most_matched: ClassVar[float] = 0.5
    """Matches take its place once they make up this share of it."""

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        """Pieces for all of a block's regions of this class, which now count from `data`.

        Each piece must decode to its spans. Bytes that no piece takes are coded as plain bytes.
        """
        raise NotImplementedError

    def memory(self) -> int:
        """The most bytes that coding this region allocates."""
        return 8 * (self.stop - self.start)

    def reach(self) -> int:
        """For how many bytes after its end an equal region is worth looking for."""
        return 0

    def likeness(self) -> tuple[object, ...]:
        """What two regions must share, beside their bytes, to be deduplicated."""
        return (type(self),)

    def extended(self, following: "Region") -> "Region | None":
        """One region in place of this one, the next and the plain bytes between, if that pays."""
        return None

    def may_end_block(self) -> bool:
        """Whether nothing is lost if the regions after it go to another block."""
        return True


@dataclass(frozen=True)
class Peek:
    """Asks for bytes. Fewer arrive only at the end of the stream."""

    start: int
    stop: int

    def read(self, file: IO[bytes]) -> bytes:
        file.seek(self.start)
        return file.read(self.stop - self.start)


class Glance(Peek):
    """A peek that never moves a block's end: it gets a view, which stops there at the latest."""


class Named(NamedTuple):
    """A file in an archive, or a tensor in a checkpoint."""

    start: int
    stop: int
    name: str


Parser = Generator[Peek | Region | Named, Any, Result]


@dataclass
class Allowance:
    """How many bytes a stream's parsers may still unpack, which keeps bombs from taking long."""

    balance: int = 0
    per_byte: int = 0
    layer: int = 0
    """How many of the frames around this one hold more than they replace."""
    frames: int = 0
    share: float = 0
    """What each byte passes on to a content that is no larger than itself."""

    @classmethod
    def full(cls) -> "Allowance":
        return cls(MAX_UNPACKED, UNPACKED_PER_BYTE, share=4 * UNPACKED_PER_BYTE)

    def inside(self, packed: int, content: int) -> "Allowance":
        """For the `content` of `packed` bytes. Screenshots in a .tar.gz still fit."""
        layer, frames = self.layer + (content > packed), self.frames + 1
        balance = int(packed * (4 * UNPACKED_PER_BYTE if content > packed else self.share))
        balance *= layer < _MAX_LAYERS and frames < _MAX_FRAMES
        return Allowance(balance, 0, layer, frames, balance / max(content, 1))

    def left(self, position: int) -> int:
        return self.balance + self.per_byte * position

    def may_nest(self, position: int) -> bool:
        """Whether to open a region whose content is no larger, and holds no files."""
        return 0 < self.frames < _MAX_FRAMES or self.left(position) > 0

    def spend(self, size: int) -> None:
        self.balance -= size


@dataclass(frozen=True)
class Member:
    """A file in the stream: the stream itself, or a file in an archive, at some depth."""

    start: int = 0
    stop: int = UNKNOWN_END
    name: str = ""
    depth: int = 0
    allowance: Allowance = field(default_factory=Allowance, compare=False)
    end_mark: bytes = b""
    """What may follow a file that stops at some unknown place before `stop`."""

    def peek(self, start: int, count: int) -> Parser[bytes]:
        """Up to `count` bytes from `start` of the stream on, within this file."""
        stop = min(start + min(count, LONGEST), self.stop)
        found: bytes = (yield Peek(start, stop)) if start < stop else b""
        return found

    def at(self, start: int) -> "Member":
        """The rest of this file."""
        return Member(start, self.stop, self.name, self.depth, self.allowance, self.end_mark)

    def inner(self, start: int, stop: int, name: str) -> "Member":
        return Member(start, min(stop, self.stop), name, self.depth + 1, self.allowance)


Recogniser = Callable[[Member], Parser[int]]
"""Parses any file. Returns the position after the last byte that it has accounted for."""


def nothing_inside(member: Member) -> Parser[int]:
    """The `Recogniser` for a caller that wants only the members of the outermost file."""
    yield from ()
    return member.start


@dataclass
class Trail:
    """Where parsers have been, so that another can go on after them."""

    floor: int = 0
    """Nothing that is yielded from now on may start before this."""
    farthest: int = 0
    regions: int = 0

    def follow(self, parser: Parser[int], *, named: bool = True) -> Parser[int]:
        """Pass on what `parser` yields, but its members only if they are `named`."""
        answer = None
        while True:
            try:
                event = parser.send(answer)
            except StopIteration as end:
                position: int = end.value
                return position
            if isinstance(event, Named):
                answer = (yield event) if named else None
                continue
            is_region = isinstance(event, Region)
            self.floor = event.stop if is_region else event.start
            self.farthest, self.regions = max(self.farthest, event.stop), self.regions + is_region
            answer = yield event


def events(
    parser: Parser[Result], read: Callable[[Peek], bytes]
) -> Generator[Peek | Region | Named, None, Result]:
    """Run a parser over data that is all at hand."""
    answer = None
    while True:
        try:
            event = parser.send(answer)
        except StopIteration as end:
            result: Result = end.value
            return result
        yield event
        answer = read(event) if isinstance(event, Peek) else None


def result_of(parser: Parser[Result], read: Callable[[Peek], bytes]) -> Result:
    """What a parser returns, without what it finds on the way."""
    running = events(parser, read)
    while True:
        try:
            next(running)
        except StopIteration as end:
            result: Result = end.value
            return result

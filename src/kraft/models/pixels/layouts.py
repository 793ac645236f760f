"""How a raster lies in bytes: rows from the top, pixels from the left, and channels in turn."""

from dataclasses import dataclass, field
from enum import IntEnum

from kraft.errors import CorruptError
from kraft.support.wire import Fields, varints

MAX_CHANNELS = 4
MAX_PIXELS = 1 << 23
"""In one payload."""


class Sample(IntEnum):
    """The stored id of each type of sample. Single bits are packed with the first one highest."""

    U8 = 0
    U16 = 1
    U16_BIG = 2
    I8 = 3
    I16 = 4
    I16_BIG = 5
    BIT = 6

    @property
    def bits(self) -> int:
        return 1 if self == Sample.BIT else 16 if self % 3 else 8

    @property
    def dtype(self) -> str:
        """The unsigned type with the same bytes."""
        return ("u1", "<u2", ">u2")[self % 3]

    @property
    def sign(self) -> int:
        """Flipping this bit puts signed samples in order."""
        return (Sample.I8 <= self <= Sample.I16_BIG) << self.bits - 1


@dataclass(frozen=True)
class Layout:
    height: int
    width: int
    channels: int
    sample: Sample
    blue_first: bool = field(default=False, compare=False)
    """For the encoder, which codes red before blue. It is not stored."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        """In bytes. A row of single bits must fill its last one."""
        return self.pixels * self.channels * self.sample.bits // 8

    def to_bytes(self) -> bytes:
        return varints(self.height, self.width, self.sample * MAX_CHANNELS + self.channels - 1)

    @classmethod
    def read(cls, fields: Fields) -> "Layout":
        height, width = (fields.number(name, 1, MAX_PIXELS) for name in ("height", "width"))
        pixel = fields.choice("type of pixel", range(len(Sample) * MAX_CHANNELS))
        sample, channels = divmod(pixel, MAX_CHANNELS)
        if sample == Sample.BIT and width % 8:
            raise CorruptError("a row of single bits does not fill its last byte")
        return cls(height, width, channels + 1, Sample(sample))

"""The stored ids of the model families and transforms, and the table from each to its decoder.

A new family is an id in `Codec`, a module with a `Family`, and a row here. Rows name their modules
as text, so reading an archive imports only the families that it uses, and `-l` needs no NumPy.
"""

import pkgutil
from enum import IntEnum
from typing import NamedTuple

from kraft.support.wire import Fields

MAX_PIECES = 1 << 16
MAX_SPANS = 1 << 18
NEEDS_BYTES = 256
"""So much of the start of a payload is enough for `model_needed`."""


class Codec(IntEnum):
    """The stored id of each model family."""

    STORED = 0
    MIXING = 1
    TENSOR_PLANES = 2
    TENSOR_SCALED = 3
    TENSOR_DELTA = 4
    TENSOR_QUANTISED = 5
    LZ_ANS = 6
    ZSTD = 7
    ARRAY = 8
    ARRAY_HEADER = 9
    PIXELS = 10
    COLUMNS = 11
    DEFLATE = 12
    PNG = 13
    JPEG = 14
    DCT = 15
    PRIMED = 16
    BYTE_TRANSFORMER = 17
    LANGUAGE = 18
    FIELDS = 19
    TYPE1 = 20
    DEFLATE_RUNS = 21
    BASE64 = 22


class _Row(NamedTuple):
    family: str
    model_needed: str = ""
    """A function from the fields of a payload to the name of its outside model."""
    needs_base: bool = False


FAMILIES: dict[int, _Row] = {
    Codec.STORED: _Row("table:STORED"),
    Codec.MIXING: _Row("mixing.family:FAMILY"),
    Codec.TENSOR_PLANES: _Row("tensors.family:FAMILY"),
    Codec.TENSOR_SCALED: _Row("tensors.family:FAMILY"),
    Codec.TENSOR_DELTA: _Row("tensors.family:FAMILY", needs_base=True),
    Codec.TENSOR_QUANTISED: _Row("tensors.family:FAMILY"),
    Codec.LZ_ANS: _Row("lz_ans.codec:FAMILY"),
    Codec.ZSTD: _Row("zstd:FAMILY"),
    Codec.ARRAY: _Row("arrays.family:FAMILY"),
    Codec.ARRAY_HEADER: _Row("arrays.family:HEADER"),
    Codec.PIXELS: _Row("pixels.family:FAMILY"),
    Codec.COLUMNS: _Row("columns.family:FAMILY"),
    Codec.DCT: _Row("jpeg.family:FAMILY"),
    Codec.PRIMED: _Row("primed.family:FAMILY", "primed.family:model_needed"),
    Codec.BYTE_TRANSFORMER: _Row("primed.family:FAMILY", "primed.family:model_needed"),
    Codec.LANGUAGE: _Row("llm.codec:FAMILY", "llm.codec:model_needed"),
    Codec.FIELDS: _Row("fields:FAMILY"),
}
TRANSFORMS: dict[int, str] = {
    Codec.DEFLATE: "deflate.transform:TRANSFORM",
    Codec.PNG: "png.transform:TRANSFORM",
    Codec.JPEG: "jpeg.transform:TRANSFORM",
    Codec.TYPE1: "type1:TRANSFORM",
    Codec.DEFLATE_RUNS: "deflate.runs:TRANSFORM",
    Codec.BASE64: "base64:TRANSFORM",
}


def model_needed(codec: int, start: memoryview) -> str | None:
    """The outside model of a piece whose payload has this `start`. Imports no Numba or PyTorch."""
    if not (row := FAMILIES.get(codec)) or not row.model_needed:
        return None
    return str(pkgutil.resolve_name(f"kraft.models.{row.model_needed}")(codec, Fields(start)))


def needs_base(codec: int) -> bool:
    return codec in FAMILIES and FAMILIES[codec].needs_base

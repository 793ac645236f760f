"""From a stored codec id to its decoder. A family is imported when it is first needed."""

from typing import TYPE_CHECKING

import numpy as np

from kraft.errors import CorruptError, NewerFormatError
from kraft.models.piece import Bytes, Codec, OutsideModel, Progress

if TYPE_CHECKING:
    from kraft.models.tensors.references import BaseTensors

_TENSORS = range(Codec.TENSOR_PLANES, Codec.TENSOR_QUANTISED + 1)


def decode_piece(
    codec: int,
    payload: memoryview,
    size: int,
    progress: Progress,
    base: "BaseTensors",
    model: OutsideModel | None,
    threads: int,
    out: Bytes | None = None,
) -> Bytes:
    """The `size` bytes that `payload` holds. The caller checks them against a checksum.

    A family that can decode in place fills and returns `out`.
    """
    if codec == Codec.STORED:
        if len(payload) != size:
            raise CorruptError(f"a stored piece has {len(payload)} bytes in place of {size}")
        progress(size)
        return np.frombuffer(payload, np.uint8)
    if codec == Codec.MIXING:
        from kraft.models.mixing import codec as mixing

        return mixing.decode(payload, size, progress)
    if codec in (Codec.PRIMED, Codec.LEARNED):
        from kraft.models.primed import pieces as trained

        return trained.decode(codec, payload, size, progress, model, threads)
    if codec == Codec.LANGUAGE:
        from kraft.models.llm import codec as neural

        return neural.decode(payload, size, progress, model, threads)
    if codec == Codec.DENSE:
        from kraft.models.lz_ans import codec as dense

        return dense.decode(payload, size, progress)
    if codec == Codec.ARRAY:
        from kraft.models.arrays import codec as arrays

        return arrays.decode(payload, size, progress)
    if codec == Codec.PIXELS:
        from kraft.models.pixels import codec as pixels

        return pixels.decode(payload, size, progress)
    if codec == Codec.ARRAY_HEADER:
        from kraft.models.arrays import header

        progress(size)
        return header.decode(payload, size)
    if codec in _TENSORS:
        from kraft.models.tensors import codec as tensors

        out = np.empty(size, np.uint8) if out is None else out
        tensors.decode_into(out, codec, payload, base)
        progress(size)
        return out
    raise NewerFormatError(f"it uses model family {codec}")


def decoding_memory(codec: int, payload: memoryview, size: int) -> int:
    """The bytes that `decode_piece` allocates, read from the payload's header alone."""
    if codec == Codec.MIXING:
        from kraft.models.mixing import codec as mixing

        return mixing.decoding_memory(payload, size)
    if codec == Codec.LANGUAGE:
        from kraft.models.llm import codec as neural

        return neural.decoding_memory(payload, size)
    if codec == Codec.DENSE:
        from kraft.models.lz_ans import codec as dense

        return dense.decoding_memory(size)
    if codec == Codec.ARRAY:
        from kraft.models.arrays import codec as arrays

        return arrays.decoding_memory(size)
    if codec == Codec.PIXELS:
        from kraft.models.pixels import codec as pixels

        return pixels.decoding_memory(payload, size)
    if codec in _TENSORS:
        from kraft.models.tensors import codec as tensors

        return tensors.decoding_memory(codec, size)
    return 0

"""Compress and decompress data that is all in memory."""

import contextlib
import ctypes
import io
import sys
from typing import TYPE_CHECKING

import numpy as np

from kraft.api.bases import BasePath, resources_with
from kraft.api.buffers import ReadableBuffer, byte_view, within_memory
from kraft.api.models import ModelSource, resolve_model
from kraft.container.frames import PaddedInput, read_records
from kraft.container.reader import decode_into
from kraft.container.records import CHECK_BYTES, Kind, read_head
from kraft.container.resources import Resources
from kraft.container.transport import MemoryInput
from kraft.encoder.writer import FrameWriter
from kraft.errors import KraftError

if TYPE_CHECKING:
    from kraft.formats.lossy import Lossy

_HUGE_PAGE = 2 << 20
_MADV_HUGEPAGE = 14  # Linux's value. Some builds of Python lack it in `mmap`.


def _reserved(size: int, *, filled_quickly: bool) -> io.BytesIO:
    """`size` zeros that take no memory until they are written. `getvalue` does not copy them.

    Touching fresh memory 4 KiB at a time takes longer than decoding a checkpoint does. Slow work
    gains little from huge pages, and a virtual machine may be slow to supply them.
    """
    result = io.BytesIO(bytes(size))
    if sys.platform == "linux" and filled_quickly and size >= 2 * _HUGE_PAGE:
        address = np.frombuffer(result.getbuffer(), np.uint8).ctypes.data
        skip = -address % _HUGE_PAGE
        start, length = ctypes.c_void_p(address + skip), ctypes.c_size_t(size - skip)
        ctypes.CDLL(None).madvise(start, length, _MADV_HUGEPAGE)
    return result


@within_memory
def write_frame(
    data: ReadableBuffer, level: int, resources: Resources, lossy: "Lossy | None" = None
) -> bytes:
    view = byte_view(data)
    quick = not (lossy or resources.base.files)
    result = _reserved(len(view) + len(view) // 1024, filled_quickly=quick)
    FrameWriter(result.write, level, resources, lossy=lossy).finish(view)
    resources.check_unchanged()
    result.truncate()
    return result.getvalue()


def compress(
    data: ReadableBuffer,
    level: int = 6,
    *,
    model: ModelSource = None,
    embed_model: bool = False,
    base: BasePath = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> bytes:
    """Compress `data` into one frame. Level 1 is the fastest, and 9 the smallest.

    `model` is a model from `train` or `load_model`, or its path. Decompressing needs it too.

    With `embed_model`, decompressing needs no model: the frame holds it if that is smaller in all
    than doing without, and otherwise does not use it. Whoever has the frame can then read the
    samples that the model was trained on.

    `base` is the path of an earlier version of the data, or of a folder of checkpoint shards. Only
    what differs is stored, and decompressing needs the same base. It may be compressed. If it is a
    delta itself, give a list: the base, then its base, and so on.

    `threads` defaults to the cores that this process may use, and fewer run if they would need
    more than `memory_limit` bytes. Neither changes the result.
    """
    resources = resources_with(threads, memory_limit, base, resolve_model(model), embed_model)
    return write_frame(data, level, resources)


def _declared_size(stored: memoryview) -> int:
    """What the heads add up to, as far as they can be read."""
    source, size = PaddedInput(MemoryInput(stored).read), 0
    with contextlib.suppress(KraftError):
        while head := read_head(source.read):
            source.read(head.body_length + CHECK_BYTES)
            size += head.size
            if head.kind != Kind.BLOCK:
                source.skip_zeros()
    return size


@within_memory
def decompress(
    blob: ReadableBuffer,
    *,
    model: ModelSource = None,
    base: BasePath = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> bytes:
    """Restore the data of one or more frames, or raise a `KraftError`.

    Raises `LimitError`, before any decoding, if the result is over `memory_limit` bytes, and also
    if the decoder would need more than that. The default is the memory that this process may use.
    """
    resources = resources_with(threads, memory_limit, base, resolve_model(model))
    stored = byte_view(blob)
    # Each record is checked just before it is decoded, so that it is read from memory only once.
    records, size = read_records(MemoryInput(stored).read), _declared_size(stored)
    resources.require(size, "the result", "raise the limit, or read it in parts with kraft.open")
    result = _reserved(size, filled_quickly=not resources.base.files)
    decode_into(np.frombuffer(result.getbuffer(), np.uint8), records, resources)
    return result.getvalue()

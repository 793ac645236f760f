"""Codes of known size for text with CR LF line ends, which a model may know only with LF.

Such a code starts as a stored one does, but is too short to be one.
"""

import numpy as np

from kraft.errors import CorruptError
from kraft.models.costs import Bits
from kraft.models.piece import Bytes, Progress
from kraft.models.primed.primed import Primed
from kraft.support.wire import Fields, varints

_MARK = b"\xff"
_LF, _CRLF = b"\n", b"\r\n"
_GLANCE = 1 << 18


def _knows_crlf(primed: Primed) -> bool:
    samples: bytes = primed.engine.tables.history[:_GLANCE].tobytes()
    return 2 * samples.count(_CRLF) >= samples.count(_LF)


def encode(primed: Primed, data: bytes, progress: Progress, threads: int) -> bytes:
    lines = data.count(_CRLF)
    if lines and lines == data.count(_LF) and not _knows_crlf(primed):
        text = data.replace(_CRLF, _LF)
        code = primed.encode(text, sized=True, progress=progress, threads=threads)
        progress(lines)
        code = _MARK + varints(lines) + code
        return code if len(code) <= len(data) else _MARK + data
    return primed.encode(data, sized=True, progress=progress, threads=threads)


def _split(code: memoryview, size: int) -> tuple[int, memoryview]:
    """The number of CRs that were taken out, and the code of the rest."""
    if code[:1] != _MARK or len(code) > size:
        return 0, code
    fields = Fields(code[1:])
    return fields.number("number of line ends", 1, size // 2), fields.rest()


def decode(primed: Primed, code: memoryview, size: int, progress: Progress, threads: int) -> bytes:
    lines, code = _split(code, size)
    text = primed.decode(bytes(code), size - lines, progress, threads)
    if not lines:
        return text
    if text.count(_LF) != lines:
        raise CorruptError("its text does not have the lines that it declares")
    progress(lines)
    return text.replace(_LF, _CRLF)


def meter(primed: Primed, code: memoryview, data: Bytes, progress: Progress) -> Bits | None:
    """What each byte of `data` cost, unless it was stored. A CR that was taken out is free."""
    lines, code = _split(code, len(data))
    if not lines:
        return primed.meter(code, data, progress)
    places = np.flatnonzero(data == ord(_LF)) - 1
    bits = primed.meter(code, np.delete(data, places), progress)
    progress(lines)
    return None if bits is None else np.insert(bits, places - np.arange(lines), 0)

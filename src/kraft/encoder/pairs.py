"""Choose the byte pairs that are better written as one: wide characters and CRLF."""

import numpy as np
from numpy.typing import NDArray

from kraft.jit import i64, kernel, readonly, u64
from kraft.models.mixing.classes import DEFAULT_CLASSES, HIGH, NEWLINE, OTHER
from kraft.models.mixing.transforms import Pairs
from kraft.models.piece import Bytes

_CR, _LF, _SPACE = b"\r\n "
_CRLF = _CR << 8 | _LF
_LEADS = slice(0xC2, 0xE2)
"""Lead bytes of the alphabets in UTF-8. Chinese and Japanese have too many characters to gain."""
_MIN_USES = 64


@kernel
def _count_pairs(data: Bytes, counts: NDArray[np.int64]) -> None:
    for at in range(1, len(data)):
        counts[u64(i64(data[at - 1]) << 8 | data[at])] += 1


def is_wide(counts: NDArray[np.int64]) -> bool:
    """Whether these byte counts look like UTF-16 in an alphabet: half low bytes, some spaces."""
    total, low = counts.sum(), counts[:8].sum()
    return bool(0.45 * total < low < 0.51 * total and counts[_SPACE] > 0.02 * total)


def _class_of(pair: int, wide: bool) -> int:
    if pair == _CRLF:
        return NEWLINE
    character = pair.to_bytes(2).decode("utf-16-le" if wide else "utf-8", "ignore")
    if character and character.isascii():
        return int(DEFAULT_CLASSES[ord(character)])
    return HIGH if not character or character.isalpha() else OTHER


def choose_pairs(data: Bytes, counts: NDArray[np.int64]) -> tuple[Pairs, dict[int, int]] | None:
    """The transform for text with these byte counts, and the class of each of its codes."""
    wide, total = is_wide(counts), counts.sum()
    if not wide and counts[_LEADS].sum() * 20 < total and counts[_CR] * 200 < total:
        return None
    found = np.zeros((256, 256), np.int64)
    _count_pairs(readonly(data), found.ravel())
    wanted = np.zeros((256, 256), bool)
    if wide:
        wanted[8:, :8] = True
    else:
        wanted[_CR, _LF] = wanted[_LEADS, 0x80:0xC0] = True
    uses = (found * wanted).ravel()
    common = np.flatnonzero(uses >= _MIN_USES)
    unused = np.flatnonzero(counts == 0)[::-1].tolist()
    pairs = sorted(common[np.argsort(-uses[common], kind="stable")][: len(unused)].tolist())
    codes = tuple(zip(sorted(unused[: len(pairs)]), pairs, strict=True))
    return (Pairs(codes), {code: _class_of(pair, wide) for code, pair in codes}) if codes else None

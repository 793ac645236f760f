"""Choose the byte pairs that are better written as one: wide characters, CRLF and blanks."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.jit import i64, kernel, readonly, u64
from kraft.jit.lanes import select
from kraft.models.mixing.classes import DEFAULT_CLASSES, HIGH, NEWLINE, OTHER, SPACE
from kraft.models.mixing.transforms import Pairs
from kraft.models.piece import Bytes

_CR, _LF, _SPACE, _TAB = b"\r\n \t"
_CRLF = _CR << 8 | _LF
_LEADS = slice(0xC2, 0xE2)
"""Lead bytes of the alphabets in UTF-8. Chinese and Japanese have too many characters to gain."""
_MIN_USES = 64
_LONGEST_RUN = 8
_RUN_ROUNDS = [(2,), (3, 4), (5, 6, 7, 8)]
"""Each transform makes runs from two halves that the earlier ones have made."""
_PROBES = 4096


class Joined(NamedTuple):
    """Text after some transforms, with the class of each code that they brought in."""

    data: Bytes
    unused: list[int]
    """The bytes that are still free to be codes."""
    transforms: tuple[Pairs, ...] = ()
    classes: Mapping[int, int] = {}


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


def join_characters(data: Bytes, counts: NDArray[np.int64]) -> Joined:
    """Give codes to the common wide characters and CRLF of text with these byte counts."""
    wide, total = is_wide(counts), counts.sum()
    unused = np.flatnonzero(counts == 0)[::-1].tolist()
    if not wide and counts[_LEADS].sum() * 20 < total and counts[_CR] * 200 < total:
        return Joined(data, unused)
    found = np.zeros((256, 256), np.int64)
    _count_pairs(readonly(data), found.ravel())
    wanted = np.zeros((256, 256), bool)
    if wide:
        wanted[8:, :8] = True
    else:
        wanted[_CR, _LF] = wanted[_LEADS, 0x80:0xC0] = True
    uses = (found * wanted).ravel()
    common = np.flatnonzero(uses >= _MIN_USES)
    pairs = sorted(common[np.argsort(-uses[common], kind="stable")][: len(unused)].tolist())
    if not pairs:
        return Joined(data, unused)
    transform = Pairs(tuple(zip(sorted(unused[: len(pairs)]), pairs, strict=True)))
    classes = {code: _class_of(pair, wide) for code, pair in transform.codes}
    return Joined(transform.apply(data), unused[len(pairs) :], (transform,), classes)


@kernel
def _join_runs(data: Bytes, codes: Bytes, out: Bytes) -> int:
    """Write a run of `n` times `codes[0]` as `codes[n - 1]`, and return the new length."""
    blank, length, run = codes[0], 0, 0
    for byte in data:
        grows = (byte == blank) & (run > 0) & (run < len(codes))
        run = select(grows, run + 1, i64(byte == blank))
        length += not grows
        out[u64(length - 1)] = select(grows, codes[u64(max(run - 1, 0))], byte)
    return length


def join_blanks(text: Joined) -> Joined:
    """Give codes to runs of spaces or tabs, so that contexts see past indentation."""
    data, new, unused = text.data, text.unused[: _LONGEST_RUN - 1], text.unused[_LONGEST_RUN - 1 :]
    probes = np.arange(_PROBES) ** 2 * 7919**2 % len(data)  # Even steps might keep to one column.
    doubled = data[probes][data[probes] == data[probes - 1]]
    uses, blank = max((np.count_nonzero(doubled == each), each) for each in (_SPACE, _TAB))
    if uses * 50 < _PROBES or len(new) < _LONGEST_RUN - 1:
        return text
    code = dict(enumerate([blank, *new], 1))
    rounds = tuple(
        Pairs(tuple((code[run], code[run - run // 2] << 8 | code[run // 2]) for run in runs))
        for runs in _RUN_ROUNDS
    )
    out = np.empty(len(data), np.uint8)
    length = _join_runs(readonly(data), np.array([blank, *new], np.uint8), out)
    classes = {**text.classes, **dict.fromkeys(new, SPACE)}
    return Joined(out[:length], unused, text.transforms + rounds, classes)

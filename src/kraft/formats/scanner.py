"""Search bytes of no known format for zlib streams, base64 text and embedded files.

So PDF, git, `pg_dump`, HDF5, TIFF, mail and JSON need no parsers of their own.
"""

import functools

import numpy as np

from kraft.formats import base64, deflated, signatures
from kraft.formats.recognise import EMBEDDED, SIGNATURE_BYTES, format_of, parser_for
from kraft.formats.regions import Glance, Member, Parser, Recogniser, Trail
from kraft.transforms.deflate.streams import Check

_WINDOW, _OVERLAP = 1 << 20, 128
_ZLIB_HEADER_BYTES = 2
_CHUNK_LENGTHS = range(1 << 8, 1 << 20)
# Bytes that were read in vain are a debt, of which each byte that is passed repays a few. A false
# start also costs a fixed time. Beyond its credit the scanner skips ahead, so its time is linear.
_FALSE_START, _REPAID_PER_BYTE, _CREDIT = 1 << 15, 8, 1 << 22
_FIRST_PEEKS = 1 << 16
"""A parser may ask for this much before it knows how small its file is."""


@functools.cache
def _signatures(end_mark: bytes) -> tuple[int, ...]:
    """Always as many, so that one kernel serves."""
    return tuple(
        int.from_bytes(each[:3], "little") for each in (*EMBEDDED, end_mark or EMBEDDED[0])
    )


def _zlib(member: Member, recognise: Recogniser, method: int, chunk: int) -> Parser[int]:
    """RFC 1950. `method` is its first byte, and `chunk` a length that may precede it."""
    start, chunks = member.start + _ZLIB_HEADER_BYTES, deflated.Chunks()
    if chunk in _CHUNK_LENGTHS:
        chunks = deflated.Chunks(chunk, chunk - _ZLIB_HEADER_BYTES)
    wrapper = deflated.Wrapper(Check.ZLIB, True, 256 << (method >> 4), chunks)
    return (yield from deflated.parse(member.at(start), recognise, wrapper))[0]


def _file(member: Member, recognise: Recogniser) -> Parser[int]:
    if name := format_of((yield from member.peek(member.start, SIGNATURE_BYTES))):
        return (yield from parser_for(name)(member, recognise))
    return member.start


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    position, mark, debt = member.start, member.end_mark, -_CREDIT
    sought, texts = _signatures(mark), np.empty(1, signatures.TEXT)
    while position < member.stop:
        if not (window := (yield Glance(position, min(position + _WINDOW, member.stop)))):
            break
        data = np.frombuffer(memoryview(window).toreadonly(), np.uint8)
        at, kind = signatures.find(data, sought, texts)
        if kind == signatures.NOTHING:
            position += len(window) - _OVERLAP * (len(window) == _WINDOW)
            continue
        rest, trail = member.at(position + at), Trail()
        if kind == signatures.ZLIB:
            chunk = deflated.chunk_length(window[max(at - deflated.LENGTH_BYTES, 0) : at])
            parser = _zlib(rest, recognise, window[at], chunk)
        elif kind == signatures.BASE64:
            parser = base64.parse(rest, recognise)
        elif mark and window[at : at + len(mark)] == mark:
            return rest.start
        else:
            parser = _file(rest, recognise)
        position = max((yield from trail.follow(parser, named=False)), trail.floor, rest.start + 1)
        in_vain = trail.farthest - position
        debt += max(in_vain - _FIRST_PEEKS, 0) if trail.regions else max(in_vain, _FALSE_START)
        position = max(position, member.start + debt // _REPAID_PER_BYTE)
    return min(position, member.stop)

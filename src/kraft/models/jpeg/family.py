"""The payload of the family of DCT coefficients: a recipe, the strips' headers, a range code."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from kraft.errors import CorruptError
from kraft.models.costs import Costs, Part, counted, spread
from kraft.models.jpeg.engine import Engine, memory_needed
from kraft.models.jpeg.recipe import Recipe
from kraft.models.jpeg.strips import Header, Strip
from kraft.models.piece import Bytes, Progress, scaled
from kraft.models.table import Context, Family, StoredPiece
from kraft.support.wire import Fields, varints

MAX_STRIPS = 1 << 13


def _through_blocks(progress: Progress, headers: list[Header]) -> Progress:
    blocks, size = sum(each.block_count for each in headers), sum(x.strip_size for x in headers)
    return scaled(progress, blocks, size)


def encode(strips: list[Strip], recipe: Recipe, progress: Progress) -> bytes:
    """If the payload would be longer than the strips, it is cut short."""
    headers = [each.header for each in strips]
    code = np.empty(sum(each.strip_size for each in headers), np.uint8)
    engine = Engine(recipe, headers, code, _through_blocks(progress, headers), decoding=False)
    for header, lengths, values in strips:
        engine.code(Strip(header, lengths.copy(), values.copy()))
    listed = (
        each.to_bytes(before) for each, before in zip(headers, [None, *headers], strict=False)
    )
    return b"".join(
        [recipe.to_bytes(), varints(len(headers)), *listed, code[: engine.finish()].data]
    )


def _read_header(fields: Fields, size: int) -> tuple[Recipe, list[Header]]:
    recipe, headers = Recipe.read(fields), list[Header]()
    for _ in range(fields.number("number of strips", 1, MAX_STRIPS)):
        headers.append(Header.read(fields, headers[-1] if headers else None))
    if sum(each.strip_size for each in headers) != size:
        raise CorruptError("the strips of a piece do not fit it")
    return recipe, headers


def _decoded(fields: Fields, size: int, progress: Progress) -> Iterator[tuple[Strip, list[float]]]:
    """Each strip, with the bits of each of its components."""
    recipe, headers = _read_header(fields, size)
    code = np.array(fields.rest())
    engine = Engine(recipe, headers, code, _through_blocks(progress, headers), decoding=True)
    for header in headers:
        lengths = np.zeros(header.block_count, np.uint8)
        strip = Strip(header, lengths, np.zeros(header.value_count, np.int16))
        bits = engine.code(strip)
        strip.check()
        yield strip, bits


def _decode(piece: StoredPiece, context: Context) -> Bytes:
    strips = _decoded(Fields(piece.payload), piece.size, context.progress)
    return np.concatenate([part for strip, _ in strips for part in strip.parts()])


def _memory(piece: StoredPiece) -> int:
    recipe, headers = _read_header(Fields(piece.payload), piece.size)
    return memory_needed(recipe, headers) + 2 * piece.size + len(piece.payload)


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    """Read off the range coder while the payload is decoded."""
    _read_header(described := Fields(piece.payload), piece.size)
    blocks, spent, totals, sizes = Counter[int](), defaultdict[int, float](float), [], []
    for strip, bits in _decoded(Fields(piece.payload), piece.size, context.progress):
        for index, count in enumerate(strip.header.block_counts):
            blocks[index] += count
            spent[index] += bits[index]
        totals.append(sum(bits))
        sizes.append(strip.header.strip_size)
    parts = (Part(f"component {n + 1}", "a row is a block", blocks[n], spent[n]) for n in blocks)
    shares = spread(np.array(totals, np.float32), np.array(sizes))
    detail = counted(len(sizes), "strip")
    return Costs("model of DCT coefficients", detail, described.position, shares, tuple(parts))


FAMILY = Family(_decode, _memory, _costs)

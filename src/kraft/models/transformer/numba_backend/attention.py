"""The attention of `torch_backend.attention`, for one position and the queries of one key head.

Both products take panels. A panel of keys is a tile of sixteen slots, with the channels as its
terms. A panel of values is sixteen channels, with all slots of the head as its terms.
"""

import math
from typing import NamedTuple

from kraft.jit import Array, Record, f32, f64, i16, i32, i64, inline, outline, u64
from kraft.jit.lanes import convert, load, select, splat, store
from kraft.jit.moves import count_true, lane_numbers, total
from kraft.jit.products import greatest, panel_products, rounded
from kraft.models.transformer.numba_backend.arithmetic import exp2, make_whole
from kraft.models.transformer.numba_backend.layout import Batch, KvCache
from kraft.models.transformer.shape import BYTE_LEVELS, SHARES, WEIGHT_BITS

TILE = 16
_LOW_BITS = 15
"""A share has 17 bits. Few have the upper two, so those take a product of their own."""


class View(NamedTuple):
    """What a position sees of one key head."""

    base: int
    """The head's first slot in the cache. The other slots count from it."""
    own: int
    runs: Array
    size: int
    """The channels, with their padding."""


@outline
def rotate(twice: Array, row: Array, start: int, size: int, table: Array, place: int) -> None:
    """Turn a head by the cosines from `place` on, which the sines follow."""
    padded = size + 15 & -16
    for copy in 0, size:
        for index in range(0, size, 16):
            store(twice, copy + index, load(row, start + index))
    for index in range(0, size, 16):
        turned = load(twice, size // 2 + index) * load(table, place + padded + index)
        store(row, start + index, turned + load(row, start + index) * load(table, place + index))


@inline
def _key_place(view: View, slot: int, channel: int) -> int:
    tile = (view.base + (slot & -TILE)) * view.size
    return u64(tile + (channel & -2) * TILE + (slot & TILE - 1) * 2 + (channel & 1))


@inline
def _value_place(cache: KvCache, view: View, slot: int, channel: int) -> int:
    panel = view.base * view.size + (channel & -16) * cache.slots
    return u64(panel + (slot & -2) * 16 + (channel & 15) * 2 + (slot & 1))


@inline
def keep_key(cache: KvCache, view: View, slot: int, row: Array, start: int, wholes: Array) -> None:
    cache.key_steps[view.base + slot] = make_whole(row, start, view.size, BYTE_LEVELS, 1, wholes, 0)
    first = i64(_key_place(view, slot, 0))
    for channel in range(0, view.size, 2):
        cache.keys[u64(first + channel * TILE)] = wholes[u64(channel)]
        cache.keys[u64(first + channel * TILE + 1)] = wholes[u64(channel + 1)]


@inline
def keep_value(cache: KvCache, view: View, row: Array, start: int, wholes: Array) -> float:
    step = make_whole(row, start, view.size, BYTE_LEVELS, 1, wholes, 0)
    cache.value_steps[view.base + view.own] = step
    for channel in range(0, view.size, 16):
        first = i64(_value_place(cache, view, view.own, channel))
        for index in range(16):
            cache.values[u64(first + 2 * index)] = wholes[u64(channel + index)]
    return step


@inline
def move_globals(
    cache: KvCache, view: View, scratch: Record, count: int, size: int, table: Array, place: int
) -> None:
    """Copy the first `count` slots to the first run, with their keys turned as `place` says."""
    for source in range(count):
        target, step = view.runs[0, 0] + source, cache.key_steps[view.base + source]
        cache.value_steps[view.base + target] = cache.value_steps[view.base + source]
        for channel in range(view.size):
            value = cache.values[_value_place(cache, view, source, channel)]
            cache.values[_value_place(cache, view, target, channel)] = value
            scratch.head[u64(channel)] = f32(cache.keys[_key_place(view, source, channel)]) * step
        rotate(scratch.twice, scratch.head, 0, size, table, place)
        keep_key(cache, view, target, scratch.head, 0, scratch.wholes)


@inline
def _run(view: View, index: int) -> tuple[int, int]:
    """The slots of the position's own block that come after it are not seen."""
    start, stop = view.runs[index, 0], view.runs[index, 1]
    return start, view.own + 1 if start <= view.own < stop else stop


@inline
def _score(cache: KvCache, view: View, batch: Batch, part: int, queries: int) -> int:
    """Score each tile in view by the queries in `wholes`, list it, and return the slots scored."""
    scratch, scores, seen = batch.scratch[part], batch.scores[part], 0
    span, size = TILE * batch.tiles.shape[1], view.size
    for index in range(len(view.runs)):
        start, stop = _run(view, index)
        for tile in range(start & -TILE, stop, TILE):
            slot, numbers = view.base + tile, lane_numbers() + tile
            products = panel_products(
                cache.keys, slot * size, size, scratch.wholes, 0, size, queries
            )
            visible, steps = (numbers >= start) & (numbers < stop), load(cache.key_steps, slot)
            for query in range(queries):
                scaled = convert(products[query], f32) * steps * scratch.steps[u64(query)]
                store(scores, query * span + seen, select(visible, scaled, f32(-math.inf)))
            batch.tiles[u64(part), u64(seen // TILE)] = tile
            seen += TILE
    return seen


@inline
def _weigh(scores: Array, start: int, seen: int) -> float:
    """Turn scores into whole weights, and return their sum."""
    peaks, sums = splat(f32(-math.inf)), splat(f64(0))
    for index in range(start, start + seen, TILE):
        peaks = max(peaks, load(scores, index))
    best = greatest(peaks)
    for index in range(start, start + seen, TILE):
        weights = rounded(exp2(load(scores, index) - best + WEIGHT_BITS))
        store(scores, index, weights)
        sums += convert(weights, f64)
    return f32(total(sums))


@inline
def _share(
    cache: KvCache, view: View, batch: Batch, part: int, query: int, seen: int, unit: float
) -> None:
    """Write a query's shares, less their upper bits, whose products start its `sums`."""
    scratch, scores, first = batch.scratch[part], batch.scores[part], query * view.size
    start = query * TILE * batch.tiles.shape[1]
    divisor = _weigh(scores, start, seen) * unit
    for channel in range(0, view.size, 16):
        store(scratch.sums, first + channel, splat(i32(0)))
    for index in range(0, seen, TILE):
        tile = batch.tiles[u64(part), u64(index // TILE)]
        weighed = load(scores, start + index) * load(cache.value_steps, view.base + tile)
        shares = convert(rounded(weighed / divisor), i32)
        store(batch.shares[part], start + index, convert(shares & (1 << _LOW_BITS) - 1, i16))
        if count_true(shares >= 1 << _LOW_BITS):
            store(scratch.upper, 0, convert(shares >> _LOW_BITS, i16))
            for channel in range(0, view.size, 16):
                place = _value_place(cache, view, tile, channel)
                upper = panel_products(cache.values, place, TILE, scratch.upper, 0, 0, 1)[0]
                sums = load(scratch.sums, first + channel) + (upper << _LOW_BITS)
                store(scratch.sums, first + channel, sums)


@inline
def _mix(cache: KvCache, view: View, batch: Batch, part: int, queries: int) -> None:
    """Add the values in view, times each query's shares, to its `sums`."""
    sums, shares, seen = batch.scratch[part].sums, batch.shares[part], 0
    span = TILE * batch.tiles.shape[1]
    for index in range(len(view.runs)):
        start, stop = _run(view, index)
        count = (stop + TILE - 1 & -TILE) - (start & -TILE)
        for channel in range(0, view.size if count else 0, 16):
            place = _value_place(cache, view, start & -TILE, channel)
            products = panel_products(cache.values, place, count, shares, seen, span, queries)
            for query in range(queries):
                at = query * view.size + channel
                store(sums, at, load(sums, at) + products[query])
        seen += count


@inline
def attend(
    sizes: Record,
    cache: KvCache,
    view: View,
    batch: Batch,
    part: int,
    source: int,
    target: int,
    queries: int,
    peak: float,
) -> None:
    """From the queries at `source` of `result` to their attention at `target` of `operand`."""
    scratch, size, unit = batch.scratch[part], view.size, peak * f32(1 / SHARES)
    for query in range(queries):
        at, levels = query * size, sizes.query_levels
        step = make_whole(batch.result, source + at, size, levels, 1, scratch.wholes, at)
        scratch.steps[query] = step * sizes.score_scale
    seen = _score(cache, view, batch, part, queries)
    for query in range(queries):
        _share(cache, view, batch, part, query, seen, unit)
    _mix(cache, view, batch, part, queries)
    for index in range(0, queries * size, 16):
        store(batch.operand, target + index, convert(load(scratch.sums, index), f32) * unit)

"""The forward pass of `torch_backend.forward`, with the same bits, as phases that threads share.

Each matrix takes two phases: its rows are prepared, and then multiplied. Attention takes one more.
"""

from kraft.jit import Array, Record, f32, i16, i32, i64, inline, outline
from kraft.jit.lanes import Vector, convert, load, select, splat, store
from kraft.jit.moves import lane_numbers, total
from kraft.jit.products import TILE_ROWS, panel_products, rounded
from kraft.models.transformer.numba_backend import attention
from kraft.models.transformer.numba_backend.arithmetic import (
    exp2,
    make_whole,
    mean,
    root_mean_square,
)
from kraft.models.transformer.numba_backend.attention import View
from kraft.models.transformer.numba_backend.layout import ABSENT, Batch, KvCache, Packed, Schedule
from kraft.models.transformer.shape import BYTE_LEVELS, GELU_CUBIC, GELU_LINEAR, LIMB, LOG2_E

LAYER_PHASES, OUTPUT_PHASES = 9, 2
_ATTENTION, _DOWN = 2, 3
_EXACT_SIZES = (1 << 24) // BYTE_LEVELS
"""Limbs whose sizes add up to no more have products that float32 holds exactly."""


@outline
def _layer_norm(
    sizes: Record, matrix: Record, reals: Array, state: Array, out: Array, start: int
) -> None:
    centre = mean(state, start, sizes.width)
    for index in range(0, sizes.width, 16):
        centred = load(state, start + index) - centre
        store(out, start + index, select(lane_numbers() < sizes.width - index, centred, f32(0)))
    spread = root_mean_square(out, start, sizes.width, sizes.epsilon)
    for index in range(0, sizes.width, 16):
        gained = load(out, start + index) / spread * load(reals, matrix.gains + index)
        store(out, start + index, gained + load(reals, matrix.shifts + index))


@inline
def _activate(sizes: Record, batch: Batch, start: int, hidden: int) -> None:
    if sizes.gelu:
        for index in range(start, start + hidden, 16):
            inputs = load(batch.result, index)
            exponents = (inputs * inputs * GELU_CUBIC + GELU_LINEAR) * inputs
            store(batch.operand, index, inputs / (exp2(exponents) + 1.0))
    else:
        for index in range(start, start + hidden, 16):
            gates = load(batch.result, start + index)
            signals = load(batch.result, start + hidden + index)
            store(batch.operand, index, gates / (exp2(gates * -LOG2_E) + 1.0) * signals)


@inline
def _limbs(operand: Array, index: int, step: float) -> tuple[Vector, Vector]:
    scaled = load(operand, index) / step
    high = rounded(scaled)
    return convert(high, i32), convert(rounded((scaled - high) * LIMB), i32)


@outline
def _split(operand: Array, start: int, count: int, step: float, wholes: Array) -> bool:
    """Write a row's limbs apart, and return True, if the sum of either's products might round.

    Otherwise the sum for both at once has the same bits, and stays below 2**31.
    """
    highs = lows = splat(i32(0))
    for index in range(start, start + count, 16):
        high, low = _limbs(operand, index, step)
        highs, lows = highs + max(high, 0 - high), lows + max(low, 0 - low)
    if max(total(highs) + total(lows) // LIMB + 1, total(lows)) <= _EXACT_SIZES:
        return False
    for index in range(start, start + count, 16):
        high, low = _limbs(operand, index, step)
        store(wholes, index, convert(low, i16))
        store(wholes, len(wholes) // 2 + index, convert(high, i16))
    return True


@inline
def _prepare(packed: Packed, number: int, batch: Batch, row: int) -> None:
    """Make a row of `operand`, unless attention has, and round it to whole numbers."""
    sizes, matrix, reals, divisor = packed.sizes[0], packed.matrices[number], packed.reals, f32(1)
    inputs, start = matrix.inputs, row * matrix.inputs
    if matrix.shifts != ABSENT:
        _layer_norm(sizes, matrix, reals, batch.state, batch.operand, start)
    elif matrix.gains != ABSENT:
        for index in range(0, inputs, 16):
            gained = load(batch.state, start + index) * load(reals, matrix.gains + index)
            store(batch.operand, start + index, gained)
        divisor = root_mean_square(batch.state, start, sizes.width, sizes.epsilon)
    elif number % 4 == _DOWN:
        _activate(sizes, batch, start, inputs)
    # Rounded to 1 / LIMB, a number is its two limbs at once.
    step = make_whole(batch.operand, start, inputs, BYTE_LEVELS, LIMB, batch.wholes, start)
    long = inputs * LIMB > _EXACT_SIZES
    batch.split[row] = long and _split(batch.operand, start, inputs, step, batch.wholes)
    batch.steps[row] = step / divisor


@inline
def _multiply(
    packed: Packed, matrix: Record, batch: Batch, column: int, first: int, rows: int
) -> None:
    """A tile of the product. A matrix with gains writes `result`, and the others add to `state`."""
    (_, _, panels, reals), wholes, inputs = packed, batch.wholes, matrix.inputs
    panel = matrix.panels + column * inputs
    sums = panel_products(panels, panel, inputs, wholes, first * inputs, inputs, rows)
    for index in range(rows):
        row, outputs = first + index, convert(sums[index], f32) * (1 / LIMB)
        if batch.split[row]:
            high = len(wholes) // 2 + row * inputs
            outputs += convert(panel_products(panels, panel, inputs, wholes, high, 0, 1)[0], f32)
        outputs = outputs * batch.steps[row] * load(reals, matrix.steps + column)
        if matrix.bias != ABSENT:
            outputs += load(reals, matrix.bias + column)
        place = row * matrix.outputs + column
        if matrix.gains != ABSENT:
            store(batch.result, place, outputs)
        else:
            store(batch.state, place, load(batch.state, place) + outputs)


@inline
def _turn(
    packed: Packed,
    matrix: Record,
    schedule: Schedule,
    position: int,
    scratch: Record,
    row: Array,
    start: int,
    is_key: bool,
) -> None:
    """Normalise a query or key head if the model does that, and rotate it by its position."""
    sizes, size = packed.sizes[0], packed.sizes[0].padded_head
    if matrix.head_gains != ABSENT:
        spread = root_mean_square(row, start, sizes.head_size, sizes.epsilon)
        for index in range(0, size, 16):
            gains = load(packed.reals, matrix.head_gains + is_key * size + index)
            store(row, start + index, load(row, start + index) / spread * gains)
    place = 2 * size * (position - schedule.first)
    attention.rotate(scratch.twice, row, start, sizes.head_size, schedule.rotations, place)


@inline
def _attend(
    packed: Packed,
    schedule: Schedule,
    cache: KvCache,
    batch: Batch,
    part: int,
    layer: int,
    stream: int,
    head: int,
    row: int,
    position: int,
) -> None:
    """From a key head and its queries in a row of `result` to their attention in `operand`."""
    sizes, matrix, scratch = packed.sizes[0], packed.matrices[4 * layer], batch.scratch[part]
    size, sharing, start = sizes.padded_head, sizes.heads // sizes.key_heads, row * matrix.outputs
    block, offset = divmod(position, schedule.block)
    block -= schedule.first // schedule.block
    number = (stream * sizes.layers + layer) * sizes.key_heads + head
    view = View(
        number * cache.slots, schedule.own[block] + offset, schedule.runs[block, layer], size
    )
    if offset == 0 and view.runs[0, 0]:
        count, place = schedule.global_slots, 2 * size * block
        attention.move_globals(cache, view, scratch, count, sizes.head_size, schedule.shifts, place)

    key = start + (sizes.heads + head) * size
    _turn(packed, matrix, schedule, position, scratch, batch.result, key, True)
    attention.keep_key(cache, view, view.own, batch.result, key, scratch.wholes)
    step = attention.keep_value(
        cache, view, batch.result, key + sizes.key_heads * size, scratch.wholes
    )
    peak = cache.peaks[number] = max(cache.peaks[number], step) if position else step
    for first in range(head * sharing, (head + 1) * sharing, TILE_ROWS):
        queries, source = min((head + 1) * sharing - first, TILE_ROWS), start + first * size
        for query in range(source, source + queries * size, size):
            _turn(packed, matrix, schedule, position, scratch, batch.result, query, False)
        target = (row * sizes.heads + first) * size
        attention.attend(sizes, cache, view, batch, part, source, target, queries, peak)


@inline
def _portion(count: int, part: int, parts: int) -> range:
    return range(count * part // parts, count * (part + 1) // parts)


@inline
def run_part(
    packed: Packed,
    schedule: Schedule,
    cache: KvCache,
    batch: Batch,
    streams: int,
    position: int,
    count: int,
    phase: int,
    part: int,
    parts: int,
) -> None:
    """One part of a phase, for `count` positions of each stream. A stream's rows lie together.

    The layers' phases take the embeddings in `state` to the last states. Those of the output then
    leave the logits in `result`. Requires that the positions before have been run, in order.
    Position 0 empties the cache.
    """
    (layer, stage), rows = divmod(phase, LAYER_PHASES), streams * count
    number, multiplying = divmod(8 * layer + stage - i64(stage > _ATTENTION), 2)
    if stage == _ATTENTION:
        heads = packed.sizes[0].key_heads
        for task in _portion(streams * heads, part, parts):
            stream, head = divmod(task, heads) if streams > 1 else (0, task)
            for step in range(count):
                row, at = stream * count + step, position + step
                _attend(packed, schedule, cache, batch, part, layer, stream, head, row, at)
    elif multiplying:
        matrix = packed.matrices[number]
        for panel in _portion(matrix.outputs // 16, part, parts):
            for first in range(0, rows, TILE_ROWS):
                _multiply(packed, matrix, batch, 16 * panel, first, min(rows - first, TILE_ROWS))
    else:
        for row in _portion(rows, part, parts):
            _prepare(packed, number, batch, row)

"""The step for one byte: the mixing engine's own, with the blend in place of its coder."""

from typing import NamedTuple

from kraft.coders.range_steps import Buffer, Coder, bits_spent
from kraft.jit import Array, Record, f32, i64, inline, kernel, u64
from kraft.jit.lanes import splat, store
from kraft.models.byte_transformer import bias_correction, blend
from kraft.models.byte_transformer.blend import DEEP, FIRST, FIRST_OTHER, GATE
from kraft.models.byte_transformer.executor import Stream, Tapped, predict
from kraft.models.mixing import gate, network
from kraft.models.mixing import step as engine
from kraft.models.mixing.features import STEP
from kraft.models.mixing.journal import Journal
from kraft.models.mixing.memory import NO_BYTE
from kraft.models.mixing.step import Tables
from kraft.models.mixing.tree import FIRST_PAGE
from kraft.models.piece import Bytes
from kraft.models.primed.workspace import UNFINISHED, Framing, code_flag
from kraft.models.transformer.numba_backend.layout import Schedule

_OTHERS = 16 - FIRST_OTHER


class Walker(NamedTuple):
    """All that changes from byte to byte."""

    tables: Tables
    journal: Journal
    stream: Stream
    blender: Array
    short: bool
    """Whether the engine's weights rest, and the journal keeps all its other changes."""


@inline
def _ask_gate(walker: Walker, coder: Coder, buffer: Buffer, byte: int, decoding: bool) -> int:
    """As `gate.ask`. A guess that proves wrong loses its mass."""
    state, blender = walker.tables.state[0], walker.blender[0]
    match = state.memory.matches[0]
    if match.length < state.gate.length:
        return gate.UNASKED
    probability = gate.miss_probability(
        state.gate, walker.tables.records, state.tracker.features, match
    )
    if probability > state.gate.probability or match.expected == NO_BYTE:
        return gate.OPEN
    own, blender.masses[match.expected] = blender.masses[match.expected], 0
    store(blender.inputs, 0, splat(f32(0)))
    masses, missed = (blend.weigh_pages(blender), own), i64(match.expected != byte)
    odds = f32(probability) * f32(2.0**-16)
    return gate.HIT + blend.decide(
        blender, odds, masses, GATE, 0, 0, coder, buffer, missed, decoding
    )


@inline
def _evidence(state: Record, node: int) -> int:
    """The first match's confidence if it predicts this bit, and how many contexts have counts."""
    net, known = state.net, 0
    contexts = i64(net.context_count)
    for context in range(min(contexts, 32)):
        known += i64(state.tracker.features[STEP]) >> 32 + context & 1
    backed = net.input_count > contexts and net.votes[contexts * 16 + node] != 0
    confidence = 1 + (i64(state.memory.matches[0].confidence) >> 4) if backed else 0
    return confidence * 8 + min(max(7 - contexts + known, 0), 7)


@inline
def _code_symbol(
    walker: Walker, page: int, coder: Coder, buffer: Buffer, symbol: int, decoding: bool
) -> int:
    state, blender = walker.tables.state[0], walker.blender[0]
    net, node, place = state.net, 1, DEEP if page else FIRST
    store(net.mixed, 0, network.mix(net, walker.tables.weights))
    blend.weigh_page(blender, page)
    count = i64(net.input_count)
    for depth in range(4):
        for other in range(min(count, _OTHERS)):
            blender.inputs[FIRST_OTHER + other] = net.inputs[(count - 1 - other) * 16 + node]
        masses = blender.nodes[2 * node + 1], blender.nodes[2 * node]
        bit = symbol >> 3 - depth & 1
        evidence, probability = _evidence(state, node), net.mixed[node]
        node += node + blend.decide(
            blender, probability, masses, place, node, evidence, coder, buffer, bit, decoding
        )
    net.symbol = node - 16
    return node - 16


@inline
def _code_by_tree(walker: Walker, coder: Coder, buffer: Buffer, byte: int, decoding: bool) -> int:
    tables, page = walker.tables, 0
    state = tables.state[0]
    blend.weigh_pages(walker.blender[0])
    while True:
        if walker.short:
            engine.learn(state.net, tables.slots, tables.weights, walker.journal)
        else:
            network.learn(state.net, tables.slots, tables.weights)
        engine.prepare(tables, page)
        symbol = i64(state.routes[u64(page), u64(byte)])
        symbol = _code_symbol(walker, page, coder, buffer, symbol, decoding)
        target = i64(state.targets[page, symbol])
        if target < FIRST_PAGE:
            return target
        page = target - FIRST_PAGE
        engine.aim_at_page(state.net, tables.slots, page)


@inline
def _code_byte(walker: Walker, coder: Coder, buffer: Buffer, byte: int, decoding: bool) -> int:
    match = walker.tables.state[0].memory.matches[0]
    guess = i64(match.expected)
    verdict = _ask_gate(walker, coder, buffer, byte, decoding)
    if verdict == gate.HIT:
        byte = guess
    else:
        engine.refute(match, verdict)
        byte = _code_by_tree(walker, coder, buffer, byte, decoding)
    engine.take_in(walker.tables, byte, guess, verdict, walker.journal)
    if not walker.short:
        walker.journal.places[0] = 0
    return byte


@kernel
def code_stretch(
    walker: Walker,
    packed: Tapped,
    data: Bytes,
    schedule: Schedule,
    start: int,
    stop: int,
    framing: Framing,
    length: int,
    coder: Coder,
    buffer: Buffer,
    decoding: bool,
    spent: Array,
) -> int:
    """Encode `data[start:stop]` or decode into it. Return where a record ends, if it does here.

    An encoder puts the terminator at `length`. If `spent` has room, it gets the bits so far.
    """
    origin, blender = start - schedule.first, walker.blender[0]
    if start == origin:
        bias_correction.forget(blender.correction)
    for index in range(start, stop):
        # The engine's slots arrive from memory while the network runs.
        engine.aim_at_first_page(walker.tables.state[0], walker.tables.slots)
        predict(packed, schedule, walker.stream, data, origin, index - origin)
        bias_correction.weigh_bytes(blender.correction, walker.stream.batch.result, blender.masses)
        byte = i64(data[index]) if index < length else max(framing.terminator, 0)
        byte = data[index] = _code_byte(walker, coder, buffer, byte, decoding)
        bias_correction.count(blender.correction, byte)
        if index < len(spent):
            spent[index] = bits_spent(coder)
        if byte == framing.terminator and code_flag(
            coder, buffer, framing.end_probability, index == length, decoding
        ):
            return index
    return UNFINISHED

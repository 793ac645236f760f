"""The model's step for one byte, which serves encoding, decoding, priming and counting bits."""

from typing import NamedTuple

import numpy as np

from kraft.coders.range_steps import Buffer, Coder
from kraft.jit import Array, Record, f32, i64, inline, u64
from kraft.jit.lanes import select
from kraft.models.mixing import features, gate, memory, network
from kraft.models.mixing.features import STEP
from kraft.models.mixing.journal import Journal, keep
from kraft.models.mixing.keys import KEY, hash_key
from kraft.models.mixing.network import NO_SYMBOL
from kraft.models.mixing.recipe import MAX_CONTEXTS, MAX_SELECTORS
from kraft.models.mixing.tree import FIRST_PAGE, MAX_PAGES

_PAGE_SALT = np.uint64(0xD6E8FEB86659FD93)
_REFUTED = 1
"""A match that the gate has shown to be wrong gets the confidence of one that has just missed."""

STATE = np.dtype(
    [
        ("net", network.NETWORK),
        ("tracker", features.TRACKER),
        ("memory", memory.MEMORY),
        ("gate", gate.GATE),
        ("contexts", KEY, MAX_CONTEXTS),
        ("selectors", KEY, MAX_SELECTORS),
        ("targets", "u2", (MAX_PAGES, 16)),
        ("routes", "u1", (MAX_PAGES, 257)),
        ("guess_logit", "f4"),
        ("position", "u4"),
    ],
    align=True,
)


class Tables(NamedTuple):
    """All that the engine has learned."""

    state: Array
    slots: Array
    weights: Array
    seen: Array
    recalled: Array
    records: Array
    history: Array


@inline
def _read_inputs(state: Record, slots: Array, page: int) -> None:
    """Gather the inputs. STEP gets a byte from each match, then a bit for each known context."""
    net, deep, step = state.net, min(page, 1), 0
    contexts = i64(net.context_count)
    for context in range(contexts):
        step |= network.read_slot(net, slots, context, deep) << context
    step <<= 32
    for index in range(i64(state.memory.match_count)):
        match = state.memory.matches[index]
        way, confidence = i64(state.routes[u64(page), match.expected]), i64(match.confidence)
        logit = state.guess_logit * f32(1 + (confidence >> 2))
        network.offer_guess(net, contexts + index, way, logit, deep * 64 + confidence)
        step |= select(way == NO_SYMBOL, 0, way << 4 | confidence >> 2) << 8 * index
    state.tracker.features[STEP] = step


@inline
def learn(net: Record, slots: Array, weights: Array, journal: Journal | None) -> None:
    """A record is too short to teach the weights anything, so under a journal they stay."""
    if journal is None:
        network.learn(net, slots, weights)
    else:
        for context in range(i64(net.context_count)):
            keep(journal, slots, net.places[context])
        network.train_slots(net, slots)


@inline
def aim_at_first_page(state: Record, slots: Array) -> None:
    net, f = state.net, state.tracker.features
    for context in range(i64(net.context_count)):
        network.aim(net, slots, context, hash_key(state.contexts[context], f, context))


@inline
def aim_at_page(net: Record, slots: Array, page: int) -> None:
    for context in range(i64(net.context_count)):
        network.aim(net, slots, context, net.hashes[context] + u64(page) * u64(_PAGE_SALT))


@inline
def prepare(tables: Tables, page: int) -> None:
    """Choose the inputs and the weights for a page that has been aimed at."""
    state = tables.state[0]
    net, f = state.net, state.tracker.features
    if page == 0:
        memory.seek_matches(state.memory, tables.history, tables.seen, i64(state.position))
    _read_inputs(state, tables.slots, page)
    for index in range(i64(net.selector_count)):
        network.choose_set(net, index, hash_key(state.selectors[index], f, index << 8 | page))


@inline
def _binarise(
    tables: Tables, coder: Coder, buffer: Buffer, byte: int, decoding: bool, journal: Journal | None
) -> int:
    """Code a byte as its path through the symbol tree, and return it.

    Memory is far away, so all that can wait is done between aiming at the slots and reading them.
    """
    state, slots, weights, page = tables.state[0], tables.slots, tables.weights, 0
    aim_at_first_page(state, slots)
    while True:
        learn(state.net, slots, weights, journal)
        prepare(tables, page)
        way = i64(state.routes[u64(page), u64(byte)])
        way = network.code_symbol(state.net, weights, coder, buffer, way, decoding)
        target = i64(state.targets[u64(page), u64(way)])
        if target < FIRST_PAGE:
            return target
        page = target - FIRST_PAGE
        aim_at_page(state.net, slots, page)


@inline
def refute(match: Record, verdict: int) -> None:
    match.confidence = select(verdict == gate.MISS, _REFUTED, match.confidence)


@inline
def take_in(tables: Tables, byte: int, guess: int, verdict: int, journal: Journal | None) -> None:
    """Add a byte to the history, given the guess that the gate was asked about and its verdict."""
    states, _, _, seen, recalled, records, history = tables
    state = states[0]
    if verdict != gate.UNASKED:
        keep(journal, records, state.gate.place)
        gate.teach(state.gate, records, guess == byte)
    history[state.position] = byte
    position = state.position = i64(state.position) + 1
    features.track(state.tracker, history, position, byte)
    f = state.tracker.features
    memory.follow_matches(state.memory, f, history, seen, position, byte, journal)
    memory.follow_recalls(state.memory, f, recalled, byte, journal)


@inline
def code_byte(
    tables: Tables, coder: Coder, buffer: Buffer, byte: int, decoding: bool, journal: Journal | None
) -> int:
    """Write `byte` or read one, add it to the history, and return it."""
    state = tables.state[0]
    f, match = state.tracker.features, state.memory.matches[0]
    guess = i64(match.expected)
    verdict = gate.ask(state.gate, tables.records, f, match, coder, buffer, byte, decoding)
    if verdict == gate.HIT:
        byte = guess
    else:
        refute(match, verdict)
        byte = _binarise(tables, coder, buffer, byte, decoding, journal)
    take_in(tables, byte, guess, verdict, journal)
    return byte

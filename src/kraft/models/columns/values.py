"""The model of one column, which serves encoding, decoding and the search for its plan.

The values of the parents pick a slot, which remembers the last few values under them. A value is
coded as its rank: one of those, or a new one, or else the size of its distance from a prediction,
which the bits of that distance then follow.
"""

from typing import NamedTuple

import numpy as np

from kraft.coders.range_steps import bits_spent
from kraft.jit import Array, Record, arenas, i64, inline, outline, u64
from kraft.jit.integers import bit_length, unzigzag, zigzag
from kraft.jit.lanes import select
from kraft.models.columns import symbols
from kraft.models.columns.binarising import FIRST_BITS, RUN_BITS, bucket_of, code_rank, code_size
from kraft.models.columns.links import CHUNK, follow_links
from kraft.models.columns.symbols import Adaptive, Feature, Mixer
from kraft.models.columns.tree import (
    HINT,
    LINKS,
    OTHER_PARENT,
    PARENT,
    RECENTS,
    REFERENCE,
    SELECTOR,
    Prediction,
    Tree,
)
from kraft.models.mixing.keys import scramble

_HISTORY_BITS = 21
_TOP_BIT = -1 << 63
"""A size is unsigned, so this bit must not spread as a sign does."""
_LINKS = len(LINKS)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_UNKNOWN, _RUN = 32, 48
"""A state is a slot's level of surprise, or the previous rank if the slot is new, or a run's."""

SLOT = np.dtype(
    [
        ("recent", "i8", RECENTS),
        ("tag", "u8"),
        *[(name, "i8") for name in ("average", "ranks")],
        ("level", "i4"),
        ("stamp", "u4"),
    ]
)
_PAST = np.dtype(
    [(name, "i8") for name in ("previous", "history", "highest", "ranks", "slot", "shift", "table")]
)


class Model(NamedTuple):
    adaptive: Adaptive
    slots: Array
    seen: Array
    """What each link sees, for the cells of a chunk."""
    values: Array
    """Those of a chunk, less their references and, if they are differenced, their predecessors."""
    past: Array


def _layout(slot_bits: int) -> arenas.Layout:
    return [(1 << slot_bits, SLOT), (_LINKS * CHUNK, np.int64), (CHUNK, np.int64), (1, _PAST)]


def model_memory(slot_bits: int) -> int:
    """With the tables and stamps of its adaptive coder."""
    return arenas.bytes_needed([*_layout(slot_bits), (symbols.TABLES, (np.int16, 18))])


def new_model(adaptive: Adaptive, slot_bits: int) -> Model:
    return Model(adaptive, *arenas.allocate(_layout(slot_bits))[1])


@inline
def _plus(value: int, step: int) -> int:
    """A sum that wraps, where the compiler may assume that a signed one does not."""
    return i64(u64(value) + u64(step))


@inline
def _predict(column: Record, past: Record, slot: Record) -> int:
    if column.prediction == Prediction.RECENT:
        return i64(slot.recent[0])
    if column.prediction == Prediction.AVERAGE:
        return i64(slot.average >> 3)
    prediction = select(column.prediction == Prediction.HIGHEST, i64(past.highest), 0)
    return i64(select(column.prediction == Prediction.PREVIOUS, i64(past.previous), prediction))


@inline
def _residual(value: int, prediction: int, column: Record) -> int:
    """Below the highest value, distances count downward."""
    difference = u64(value) - u64(prediction)
    return i64(u64(0) - difference if column.prediction == Prediction.HIGHEST else difference)


@inline
def _restore(residual: int, prediction: int, column: Record) -> int:
    downward = column.prediction == Prediction.HIGHEST
    return i64(u64(prediction) - u64(residual) if downward else u64(prediction) + u64(residual))


@inline
def _hit(value: int, column: Record, past: Record, slot: Record) -> int:
    """The rank of a recent or a new value, or else the first rank after those."""
    is_new = (column.novelty != 0) & (value == _plus(past.highest, 1))
    rank = column.recents + column.novelty - is_new
    for place in range(RECENTS - 1, -1, -1):
        rank = select((place < column.recents) & (value == slot.recent[place]), place, rank)
    return i64(rank)


@inline
def _key(model: Model, column: Record, index: int) -> int:
    past, seen = model.past[0], model.seen
    key = u64(seen[u64(PARENT * CHUNK + index)])
    if column.other_parent:
        key += scramble(seen[u64(OTHER_PARENT * CHUNK + index)])
    if column.history:
        key += scramble(u64(past.history) << u64(64 - _HISTORY_BITS * column.history) >> u64(1))
    return u64(key * _GOLDEN)


@inline
def _remember(slot: Record, source: Record, value: int, rank: int, column: Record) -> None:
    """Move a value to the front. A new slot takes the others from the `source` before it."""
    moved = select(rank < column.recents, rank, RECENTS)
    for place in range(RECENTS - 1, 0, -1):
        slot.recent[place] = source.recent[u64(place - (place <= moved))]
    slot.recent[0] = value
    if column.prediction == Prediction.AVERAGE:
        slot.average = u64(source.average) + u64(value << 1) - u64(source.average >> 2)


@inline
def _show(mixer: Mixer, model: Model, slot: Record, index: int, own: tuple[int, ...]) -> None:
    """Give the mixer its features. Those that differ between columns are offset by the column."""
    state, slot_ranks, tag, anchor = own
    features, past = mixer.state[0].features, model.past[0]
    salt = features[Feature.COLUMN.value]
    features[Feature.STATE.value], features[Feature.KEY.value] = state, tag
    features[Feature.RANKS.value], features[Feature.SLOT_RANKS.value] = past.ranks, slot_ranks
    features[Feature.PREVIOUS.value] = salt + u64(past.previous)
    features[Feature.HISTORY.value] = salt ^ u64(past.history)
    features[Feature.RECENT.value] = salt + u64(slot.recent[0])
    features[Feature.RECENT1.value] = salt + u64(slot.recent[1])
    features[Feature.ANCHOR.value] = salt + u64(anchor)
    for link in range(_LINKS):
        features[Feature.PARENT.value + link] = salt + u64(model.seen[u64(link * CHUNK + index)])


@inline
def _state(column: Record, past: Record, slot: Record, known: bool) -> int:
    level, rank = min(slot.level + 31 >> 5, _UNKNOWN - 1), min(past.ranks & 255, 15)
    return i64(select(column.memory != 0, select(known, level, _UNKNOWN + rank), 0))


@inline
def _code_by_symbols(
    model: Model,
    mixer: Mixer | None,
    column: Record,
    index: int,
    state: int,
    coded: tuple[int, int],
    decoding: bool,
) -> tuple[int, int]:
    """Write or read a rank and a residual. The rank of a miss also tells the residual's bucket."""
    (rank, size), past, hits = coded, model.past[0], column.recents + column.novelty
    signed = column.prediction >= Prediction.ZERO
    if not decoding:
        size = zigzag(size) if signed else size
        rank += select(rank < hits, 0, bucket_of(size, column.scale))
    selector = i64(min(u64(model.seen[u64(SELECTOR * CHUNK + index)]), u64(15)))
    like, past.table = past.table, 16 * state + selector
    rank = code_rank(model.adaptive, mixer, state, past.table, like, rank, decoding)
    if rank >= hits:
        form, table = (column.scale, column.depth, i64(signed)), FIRST_BITS + 16 * (rank - hits)
        size = code_size(model.adaptive, mixer, form, table + selector, rank - hits, size, decoding)
    return rank, unzigzag(size) ^ size & _TOP_BIT if signed else size


@inline
def _code_in_bulk(
    codes: Array, column: Record, index: int, coded: tuple[int, int], decoding: bool
) -> tuple[int, int]:
    """As one number for a static table, in which residuals from 0 up make way for the hits.

    An encoder's values are at most 2**60 in size, so no residual comes that near to 2**63.
    """
    (rank, residual), hits = coded, column.recents + column.novelty
    if not decoding:
        codes[u64(index)] = select(rank < hits, rank, residual + hits * (residual >= 0))
    code = i64(codes[u64(index)])
    return i64(min(u64(code), u64(hits))), code - select(code >= 0, i64(hits), 0)


@inline
def _code_value(
    model: Model,
    mixer: Mixer | None,
    codes: Array | None,
    start: int,
    column: Record,
    index: int,
    decoding: bool,
) -> None:
    """Write or read the value at `index` of the chunk."""
    past, key = model.past[0], _key(model, column, index)
    place, tag = i64(key >> u64(past.shift)), key ^ u64(model.adaptive.ans[0].stamp)
    slot = model.slots[u64(place)]
    known = (slot.tag == tag) & (slot.stamp == model.adaptive.ans[0].stamp)
    source = model.slots[u64(select(known, place, i64(past.slot)))]
    value, prediction, coded = model.values[u64(index)], _predict(column, past, source), (0, 0)
    if not decoding:
        coded = _hit(value, column, past, source), _residual(value, prediction, column)
    if codes is not None:
        rank, residual = _code_in_bulk(codes, column, start + index, coded, decoding)
    else:
        state, ranks = _state(column, past, slot, known), select(known, i64(slot.ranks), -1)
        if mixer is not None:
            anchor = select(column.recents != 0, i64(source.recent[0]), prediction)
            _show(mixer, model, source, index, (state, ranks, i64(tag), anchor))
        rank, residual = _code_by_symbols(model, mixer, column, index, state, coded, decoding)
        level_rate = select(known, max(column.memory - 1, 0), 0)
        slot.level += 64 * rank - slot.level >> level_rate
        slot.ranks = ranks << 8 | rank
    if decoding:
        value = select(
            rank < column.recents, i64(source.recent[u64(rank & 3)]), _plus(past.highest, 1)
        )
        is_hit = rank < column.recents + column.novelty
        value = model.values[u64(index)] = select(
            is_hit, value, _restore(residual, prediction, column)
        )
    _remember(slot, source, value, rank, column)
    slot.stamp = model.adaptive.ans[0].stamp
    slot.tag, past.slot, past.ranks = tag, place, past.ranks << 8 | rank
    past.history = past.history << _HISTORY_BITS | i64(
        u64(value) * _GOLDEN >> u64(64 - _HISTORY_BITS)
    )
    past.previous, past.highest = value, max(past.highest, value)


@inline
def _code_run(model: Model, column: Record, values: Array, index: int, decoding: bool) -> int:
    """Code how many values after `index` keep equal, or keep counting, and fill them in."""
    past, step, length = model.past[0], column.runs - 1, 0
    room = len(values) - index - 1
    while not decoding and length < room:
        if values[u64(index + length + 1)] != _plus(values[u64(index + length)], step):
            break
        length += 1
    # The commonest run in a steady column is all that is left, so that has the rank 0.
    size, state = select(length == room, 0, length + 1), _RUN + min(past.ranks & 255, 7)
    bucket = code_rank(
        model.adaptive, None, state, 16 * state, 16 * _RUN, bucket_of(size, 0), decoding
    )
    size = code_size(model.adaptive, None, (0, 1, 0), RUN_BITS + bucket, bucket, size, decoding)
    length = i64(min(u64(size) - u64(1), u64(room)))
    for each in range(length):
        values[u64(index + each + 1)] = _plus(past.previous, step * (each + 1))
    past.previous = _plus(past.previous, step * length)
    past.highest = max(past.highest, past.previous)
    return length


@inline
def _spent(model: Model, mixer: Mixer | None) -> float:
    if mixer is None:
        return float(model.adaptive.ans[0].bits)
    return float(model.adaptive.ans[0].bits + bits_spent(mixer.coder))


@inline
def _begin(model: Model, mixer: Mixer | None, column: Record, highest: int) -> None:
    """Forget the last column."""
    past, slot = model.past[0], model.slots[0]
    symbols.begin_column(model.adaptive, column.rate)
    past.previous = past.history = past.ranks = past.slot = past.table = 0
    past.shift = 64 - min(bit_length(column.count) + 1, bit_length(len(model.slots) - 1))
    past.highest, slot.average = highest, 0
    for place in range(RECENTS):
        slot.recent[place] = 0
    if mixer is not None:
        features = mixer.state[0].features
        features[Feature.COLUMN.value] = scramble(model.adaptive.ans[0].stamp)
        form = column.recents | column.novelty << 8 | column.prediction << 16 | column.scale << 24
        features[Feature.FORM.value] = form


@inline
def is_plain(column: Record) -> bool:
    """Whether a static column's codes are its values, so that its slots are of no use."""
    unpredicted = column.prediction == Prediction.NONE or column.prediction == Prediction.ZERO
    return bool(unpredicted and not column.recents and not column.novelty)


@inline
def _code_chunk(
    model: Model,
    mixer: Mixer | None,
    codes: Array | None,
    start: int,
    column: Record,
    ranks: Array,
    decoding: bool,
) -> None:
    index = 0
    if codes is not None and decoding and is_plain(column):
        for index in range(len(ranks)):
            model.values[index] = codes[u64(start + index)]
        return
    while index < len(ranks):
        _code_value(model, mixer, codes, start, column, index, decoding)
        ranks[u64(index)] = model.past[0].ranks
        if codes is None and column.runs:
            index += _code_run(model, column, model.values[: len(ranks)], index, decoding)
        index += 1


@outline
def code_cells(
    tree: Tree,
    column: Record,
    model: Model,
    mixer: Mixer | None,
    codes: Array | None,
    cells: tuple[int, int, int],
    decoding: bool,
) -> float:
    """Write or read some cells, and return their bits if they were written.

    With `codes`, the column is static: they take the place of a coder, and no bits are counted.
    `cells` is the first, the end, and the highest value before the first, which is -1 at the start.
    """
    first, stop, highest = cells
    base, before, references = u64(0), _spent(model, mixer), model.seen[REFERENCE * CHUNK :]
    _begin(model, mixer, column, highest)
    for start in range(first, stop, CHUNK):
        count, cell = min(stop - start, CHUNK), column.first + start
        values, ranks = tree.values[cell : cell + count], tree.ranks[cell : cell + count]
        links = HINT if mixer is None else _LINKS
        follow_links(tree, column, model.seen, links, start, count, start == first)
        if decoding:
            _code_chunk(model, mixer, codes, start, column, ranks, True)
            for index in range(count):
                values[index] = u64(model.values[index]) + u64(references[index])
            for index in range(count * column.differenced):
                values[index], base = u64(values[index]) + base, u64(model.values[index]) + base
        else:
            for index in range(count):
                model.values[index], ranks[index] = u64(values[index]) - u64(references[index]), 0
            for index in range(count * column.differenced):
                model.values[index], base = (
                    u64(model.values[index]) - base,
                    u64(model.values[index]),
                )
            _code_chunk(model, mixer, codes, start, column, ranks, False)
    return _spent(model, mixer) - before

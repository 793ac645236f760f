"""The gate: where the first match has proved almost certain, one flag codes the whole byte.

Under the gate's key, a byte holds the current run of hits and the misses so far. That record and
the match's length choose a cell, which has learned how often such a match is right.
"""

import numpy as np

from kraft.coders.range_steps import Buffer, Coder, code_bit, renormalise
from kraft.jit import Array, Record, f32, i64, inline
from kraft.jit.lanes import select
from kraft.models.mixing.keys import KEY, hash_key, key_record
from kraft.models.mixing.recipe import Recipe

UNASKED, OPEN, HIT, MISS = range(4)

_RUN, _MISSES_SHIFT = 63, 6
_CELLS, _CELL_MEMORY = 256, 2048
_RUN_LEVEL = np.searchsorted([1, 2, 4, 8, 16, 32, 63], np.arange(256) & _RUN, side="right")
_RECORD_CELL = ((np.arange(256) >> _MISSES_SHIFT) * 64 + _RUN_LEVEL * 8).astype(np.uint8)
_LENGTH_CELL = np.searchsorted([4, 8, 16, 24, 32, 64, 255], np.arange(256), "right").astype(
    np.uint8
)

GATE = np.dtype(
    [
        ("key", KEY),
        ("hit_rates", "f4", _CELLS),
        ("counts", "f4", _CELLS),
        ("shift", "u8"),
        *[(name, "u4") for name in ("length", "probability", "place", "cell")],
    ],
    align=True,
)


def configure(gate: Record, recipe: Recipe) -> None:
    gate["key"], gate["shift"] = key_record(recipe.gate), 64 - recipe.recall_bits
    gate["length"], gate["probability"] = recipe.gate_length, recipe.gate_probability


@inline
def miss_probability(gate: Record, records: Array, f: Array, match: Record) -> int:
    """How often in 65,536 a match that is long enough for the gate will be wrong."""
    place = gate.place = hash_key(gate.key, f, 0) >> gate.shift
    cell = gate.cell = _RECORD_CELL[records[place]] + _LENGTH_CELL[match.length]
    return i64((f32(1) - gate.hit_rates[cell]) * f32(65534)) + 1


@inline
def ask(
    gate: Record,
    records: Array,
    f: Array,
    match: Record,
    coder: Coder,
    buffer: Buffer,
    byte: int,
    decoding: bool,
) -> int:
    """Code the flag if the match is sure enough, and give its outcome, or why there is none."""
    if match.length < gate.length:
        return UNASKED
    probability = miss_probability(gate, records, f, match)
    if probability > gate.probability:
        return OPEN
    missed = code_bit(coder, buffer, probability, i64(match.expected) != byte, decoding)
    renormalise(coder, buffer, decoding)
    return HIT + missed


@inline
def teach(gate: Record, records: Array, hit: bool) -> None:
    """Learn whether the match that was last asked about was right."""
    record, cell = i64(records[gate.place]), gate.cell
    after_miss = min((record >> _MISSES_SHIFT) + 1, 3) << _MISSES_SHIFT
    records[gate.place] = select(hit, record + (record & _RUN < _RUN), after_miss)
    count = gate.counts[cell] = min(gate.counts[cell] + f32(1), f32(_CELL_MEMORY))
    # The goal for a miss stays above zero, so that a rate never sinks to a subnormal.
    goal = select(hit, f32(1), f32(2.0**-16))
    gate.hit_rates[cell] += (goal - gate.hit_rates[cell]) / (count + f32(1))

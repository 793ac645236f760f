"""Code a pixel as one of a few candidate colours, which is how drawn images mostly go.

Candidates come from the nearest neighbours, from tables of what followed the same surroundings, and
from two pointers that copy from a fixed distance back: one runs along the row, and each column has
its own. Where the pointers have proved almost certain, one flag codes the pixel.
"""

import numpy as np

from kraft.coders.range_steps import code_bit, renormalise
from kraft.jit import Array, Record, f32, i32, i64, inline, outline, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import convert, load, prefetch, select, splat
from kraft.jit.moves import count_true, lane_numbers
from kraft.models.mixing.keys import scramble
from kraft.models.mixing.network import SIGNS
from kraft.models.pixels import stages
from kraft.models.pixels.recipe import MAX_ORDER, MAX_TABLES, ChoiceFeature, Recipe
from kraft.models.pixels.tables import Tables
from kraft.models.pixels.window import NEIGHBOURS

_LEFT, _UP, _RANKS, _CONFIDENCE, _TEXTURE, _HISTORY, _PLACE, _ORDER, *_ = map(int, ChoiceFeature)

POSITION_BITS = 24
ESCAPE = 15
_POSITION = (1 << POSITION_BITS) - 1
_NONE = 16
_REFUTED = -1
"""The run of a pointer that the gate has just shown to be wrong."""
# Sources, in the order in which they get their ranks. W, N, NE and NW come first.
_ACROSS, _DOWN, _PLANE, _SIGHTINGS = 4, 5, 6, 7
_SOURCES = _SIGHTINGS + 2 * MAX_TABLES
_GATE_CELLS, _GATE_MEMORY = 2048, 4096
_IMPOSSIBLE = 2.0**-10

CHOOSER = np.dtype(
    [
        ("stage", stages.STAGE),
        ("candidates", "i8", 16),
        ("ranks", "i8", _SOURCES),
        ("distances", "i8", MAX_ORDER),
        *[(name, "i8", MAX_TABLES) for name in ("orders", "places", "entries")],
        *[(name, "f4", _GATE_CELLS) for name in ("hit_rates", "counts")],
        *[
            (name, "i8")
            for name in ("table_count", "table_bits", "gate_probability", "least_order")
        ],
        *[(name, "i8") for name in ("across", "run", "misses", "count", "cell", "history")],
        ("guess_logit", "f4"),
    ],
    align=True,
)

COLUMN = np.dtype([(name, "i4") for name in ("distance", "run", "outcomes")])
"""A column's pointer, that pointer's run of hits, and the last four outcomes."""


def guess_count(recipe: Recipe) -> int:
    return 3 + len(recipe.orders)


def configure(chooser: Record, recipe: Recipe) -> None:
    stages.configure(chooser["stage"], recipe.choices, guess_count(recipe))
    chooser["table_count"], chooser["guess_logit"] = len(recipe.orders), recipe.guess_logit / 256
    chooser["orders"][: len(recipe.orders)] = recipe.orders
    for name in "table_bits", "gate_probability", "least_order":
        chooser[name] = getattr(recipe, name)


def begin_image(chooser: Record, columns: Array, width: int) -> None:
    right, up = np.array(NEIGHBOURS[1 : MAX_ORDER + 1]).T
    chooser["distances"] = np.maximum(up * width - right, 1)
    chooser["across"], chooser["run"] = 1, 0
    columns[:width] = width, 0, 0


@inline
def _level(run: int) -> int:
    """The number of binary digits of a run, up to 7."""
    return min(bit_length(run), 7)


@inline
def _gate_cell(chooser: Record, column: Record, around: Array, guess: int) -> int:
    west, north, northeast, northwest = around[0], around[1], around[2], around[3]
    texture = (guess == west) + 2 * (guess == north)
    texture += 4 * (north == northeast) + 8 * (west == northwest)
    runs = _level(chooser.run >> 1) * 8 + _level(column.run)
    return i64(runs * 32 + 2 * texture + (chooser.misses & 0xFFFFFF == 0))


@inline
def _remember(chooser: Record, column: Record, across: bool, down: bool, source: int) -> None:
    """Keep whether each pointer was right, and the source: W, a neighbour, another or none."""
    outcome = (not across) + 2 * (not down) + 4 * source
    chooser.run, column.run = (chooser.run + 1) * across, (column.run + 1) * down
    chooser.misses = chooser.misses << 1 | (not across)
    chooser.history = chooser.history << 4 | outcome
    column.outcomes = (column.outcomes << 4 | outcome) & 0xFFFF


@inline
def ask_gate(chooser: Record, tables: Tables, cursor: Record) -> bool:
    """Code the flag if the pointers agree and are sure enough. Tell whether it gave the pixel."""
    colours, column, position = tables.colours, tables.columns[cursor.x], cursor.position
    guess = colours[u64(position - chooser.across)]
    chooser.cell = -1
    if guess != colours[u64(position - column.distance)]:
        return False
    cell = chooser.cell = _gate_cell(chooser, column, cursor.around, guess)
    probability = i64((f32(1) - chooser.hit_rates[u64(cell)]) * f32(65534)) + 1
    if probability > chooser.gate_probability:
        return False
    missed = code_bit(
        cursor.coder, tables.code, probability, guess != cursor.wanted, cursor.decoding
    )
    renormalise(cursor.coder, tables.code, cursor.decoding)
    if missed:
        chooser.run = _REFUTED
        return False
    colours[u64(position)] = guess
    _teach_gate(chooser, True)
    _remember(chooser, column, True, True, 0)
    return True


@inline
def _teach_gate(chooser: Record, hit: bool) -> None:
    cell = u64(chooser.cell)
    count = chooser.counts[cell] = min(chooser.counts[cell] + f32(1), f32(_GATE_MEMORY))
    goal = select(hit, f32(1), f32(2.0**-16))
    chooser.hit_rates[cell] += (goal - chooser.hit_rates[cell]) / (count + f32(0.25))


@inline
def _look_up(chooser: Record, colours: Array, sightings: Array, position: int) -> int:
    """Fetch each table's entry, or zero. Return which neighbours equal W and which equal N.

    An entry has the positions of the last two colours seen, 4 bits of their record, and a check.
    """
    hashed, start, texture = u64(0), 0, 0
    west, north = colours[u64(position - 1)], colours[u64(position - chooser.distances[1])]
    for table in range(chooser.table_count):
        for index in range(start, chooser.orders[table]):
            neighbour = colours[u64(position - chooser.distances[index])]
            hashed = scramble(hashed + u64(neighbour) + u64(1))
        start = chooser.orders[table]
        chooser.stage.features[_ORDER + table] = hashed
        slot = i64(hashed >> u64(64 - chooser.table_bits))
        chooser.places[table] = table << chooser.table_bits | slot
        prefetch(sightings, chooser.places[table])
    for index in range(24):
        colour = colours[u64(position - chooser.distances[index])]
        texture |= (colour == west) + 2 * (colour == north) << 2 * index
    for table in range(chooser.table_count):
        entry = sightings[chooser.places[table]]
        check = i64(chooser.stage.features[_ORDER + table]) & 0x7FF
        chooser.entries[table] = entry if entry >> 52 == check else 0
    return texture


@inline
def _enlist(chooser: Record, source: int, colour: int) -> None:
    """Give a source the rank of its colour, which joins the candidates if it is new."""
    count = chooser.count
    chooser.candidates[count], rank = colour, 0
    while chooser.candidates[u64(rank)] != colour:
        rank += 1
    chooser.ranks[source] = rank if rank < ESCAPE else _NONE
    chooser.count = min(max(count, rank + 1), ESCAPE)


@inline
def _plane(west: int, north: int, northwest: int, top: int) -> int:
    """W + N - NW in each channel."""
    colour = 0
    for shift in range(0, 64, 16):
        value = (west >> shift & 0xFFFF) + (north >> shift & 0xFFFF) - (northwest >> shift & 0xFFFF)
        colour |= min(max(value, 0), top) << shift
    return colour


@inline
def _gather(chooser: Record, colours: Array, column: Record, cursor: Record) -> None:
    """List the candidates, the likelier ones first."""
    around, position = cursor.around, cursor.position
    chooser.count, tables = 0, chooser.table_count
    for source in range(4):
        _enlist(chooser, source, around[source])
    for step in range(2 * tables):
        second, table = step >= tables, tables - 1 - step + tables * (step >= tables)
        seen = chooser.entries[table] >> POSITION_BITS * second & _POSITION
        source = _SIGHTINGS + MAX_TABLES * second + table
        chooser.ranks[source] = _NONE
        if seen:
            _enlist(chooser, source, colours[u64(seen)])
        if step == tables - 1:
            _enlist(chooser, _ACROSS, colours[u64(position - chooser.across)])
            _enlist(chooser, _DOWN, colours[u64(position - column.distance)])
            _enlist(chooser, _PLANE, _plane(around[0], around[1], around[3], cursor.top))


@inline
def _vote(chooser: Record, index: int, source: int, confidence: int) -> None:
    stages.guess(
        chooser.stage,
        index,
        load(SIGNS, 16 * chooser.ranks[source]) * chooser.guess_logit,
        confidence,
    )


@inline
def _advise(chooser: Record, column: Record) -> None:
    """Offer each source's vote, and set RANKS and CONFIDENCE, which have 4 bits for each source.

    RANKS starts with the number of candidates, then has N, NE, NW and so on, as far as the tables'
    first colours. CONFIDENCE has the two pointers, then the tables.
    """
    stage, refuted = chooser.stage, chooser.run == _REFUTED
    stumbling = (chooser.misses & 0xFF != 0) * (chooser.run < 64)
    across, down = 15 if refuted else _level(chooser.run) + 8 * stumbling, _level(column.run)
    misses = count_true(convert(splat(i32(chooser.misses)) >> lane_numbers() & 1, i32) == 1)
    agree = chooser.ranks[_DOWN] == chooser.ranks[_ACROSS]
    is_north = chooser.ranks[_DOWN] == chooser.ranks[1]
    _vote(chooser, 0, _ACROSS, across * 8 + min(misses, 7))
    _vote(chooser, 1, _DOWN, down + 8 * agree + 16 * refuted + 32 * is_north)
    confidences, ranks, above = across | down << 4, chooser.count, _NONE
    for table in range(chooser.table_count - 1, -1, -1):
        record, rank = chooser.entries[table] >> 48 & 15, chooser.ranks[_SIGHTINGS + table]
        company = 0 if above == _NONE else 1 + (above == rank)
        _vote(chooser, 3 + table, _SIGHTINGS + table, record + 16 * company + 64 * refuted)
        confidences |= record << 8 + 4 * table
        above = rank if above == _NONE else above
    for source in range(1, _SIGHTINGS + chooser.table_count):
        ranks |= min(chooser.ranks[source], ESCAPE) << 4 * source
    stage.features[_RANKS], stage.features[_CONFIDENCE] = ranks, confidences
    # An even share for each symbol that can occur rules out the others.
    number, wrong = lane_numbers(), chooser.ranks[_ACROSS] if refuted else _NONE
    masses = select((number < chooser.count) | (number == ESCAPE), 1.0, splat(f32(_IMPOSSIBLE)))
    masses = select(number == wrong, _IMPOSSIBLE, masses)
    stages.guess(stage, 2, stages.logits(masses), chooser.count + 16 * refuted)


@outline
def choose(chooser: Record, tables: Tables, cursor: Record) -> int:
    """Write which candidate is the wanted colour, or read it. Return its rank, or `ESCAPE`."""
    stage, column, features = chooser.stage, tables.columns[cursor.x], chooser.stage.features
    features[_TEXTURE] = _look_up(chooser, tables.colours, tables.sightings, cursor.position)
    features[_LEFT], features[_UP] = cursor.around[0], cursor.around[1]
    features[_PLACE] = cursor.y << 32 | cursor.x
    above = column.outcomes | i64(tables.columns[cursor.x + 1].outcomes) << 16
    features[_HISTORY] = chooser.history & 0xFFFF | above << 16
    _gather(chooser, tables.colours, column, cursor)
    _advise(chooser, column)
    way, kind = ESCAPE, 2 * (chooser.run == _REFUTED)
    for rank in range(chooser.count):
        way = rank if chooser.candidates[rank] == cursor.wanted else way
    slots, weights = tables.choice_slots, tables.choice_weights
    way = stages.code(stage, slots, weights, cursor, tables.code, kind, 0, way)
    return way if way < chooser.count else ESCAPE


@inline
def _sighted(entry: int, colours: Array, position: int, colour: int) -> int:
    """An entry after `colour`. Its record is 1 to 7 for a run of the only colour it has seen, and
    from 8 on once it has seen two: 8 after a new colour, 9 after a swap, then up with the run.
    """
    first, second, record = entry & _POSITION, entry >> POSITION_BITS & _POSITION, entry >> 48 & 15
    if not first:
        record = 1
    elif colours[u64(first)] == colour:
        record = min(record + 1, 7) if record < 8 else min(max(record + 1, 10), 15)
    else:
        record, second = 8 + (second > 0 and colours[u64(second)] == colour), first
    return record << 48 | second << POSITION_BITS | position


@inline
def _update_tables(chooser: Record, colours: Array, sightings: Array, position: int) -> int:
    """Return the distance to where the longest context that was right saw the pixel, or zero."""
    colour, found = colours[u64(position)], 0
    for table in range(chooser.table_count):
        entry = chooser.entries[table]
        heeded = table >= chooser.least_order or chooser.misses & 3 == 3
        for seen in (entry >> POSITION_BITS & _POSITION, entry & _POSITION):
            if heeded and seen and colours[u64(seen)] == colour:
                found = position - seen
        check = i64(chooser.stage.features[_ORDER + table]) & 0x7FF
        entry = _sighted(entry, colours, position, colour)
        sightings[chooser.places[table]] = check << 52 | entry
    return found


@outline
def learn(chooser: Record, tables: Tables, cursor: Record, way: int) -> None:
    """Update the tables, the gate and the pointers with the finished pixel."""
    colours, column, position = tables.colours, tables.columns[cursor.x], cursor.position
    found = _update_tables(chooser, colours, tables.sightings, position)
    across = colours[u64(position - chooser.across)] == colours[u64(position)]
    down = colours[u64(position - column.distance)] == colours[u64(position)]
    if chooser.cell >= 0:
        _teach_gate(chooser, across)
    if not across and (down or found):
        chooser.across = column.distance if down and (column.run > 1 or not found) else found
    if not down and (across or found):
        column.distance = chooser.across
    neighbours = max(chooser.ranks[1], chooser.ranks[2], chooser.ranks[3])
    _remember(chooser, column, across, down, (way > 0) + (way > neighbours) + (way == ESCAPE))

"""Guess the next token from earlier places, in any stream, that follow the same tokens.

The transformer sees a window of one stream. This memory spans all that has been coded, so names
and repeats are cheap wherever they first occurred. Each guess gets a mass, relative to the
transformer's total of one, from a sum of tables that learn by gradient descent.
"""

import numpy as np

from kraft.jit import Array, Record, f32, i32, i64, inline, u64
from kraft.jit.lanes import Vector, convert, leading_zeros, reinterpret, splat
from kraft.jit.moves import lane
from kraft.models.llm.tuning import Tuning
from kraft.models.mixing.keys import scramble

ORDERS = (1, 2, 4, 12)
"""Each order has a chain through the places whose last so many tokens have the same hash."""
LONGEST = 48
"""The longest match that is measured, and so the margin before each stream."""
MAX_DEPTH = 64
LEVELS = 16

LENGTH, VOTES, RIVALS, EVIDENCE, SURPRISE, UNLIKELINESS, SIGHT, HESITATION = range(8)
_TRAITS = 8
_PARTNERS = (RIVALS, RIVALS, SIGHT, RIVALS, UNLIKELINESS, SIGHT, LENGTH, UNLIKELINESS)
"""Each trait indexes a table together with its partner."""

_GUESS = np.dtype(
    [
        *[(name, "i8") for name in ("token", "place", "length", "votes")],
        ("traits", "i8", _TRAITS),
        ("mass", "f4"),
    ],
    align=True,
)
GUESSES = np.dtype(
    [
        ("guesses", _GUESS, len(ORDERS) * MAX_DEPTH),
        ("tables", "f4", (_TRAITS, LEVELS, LEVELS)),
        ("slopes", "f4", _TRAITS),
        ("buckets", "i8", len(ORDERS)),
        ("matches", "i8", LONGEST + 2),
        ("evidence", "i8", LONGEST + 1),
        *[(name, "i8") for name in ("count", "depth", "window")],
        *[(name, "f4") for name in ("doubt", "rate")],
    ],
    align=True,
)


def configure(memory: Record, tuning: Tuning, window: int) -> None:
    """Set up zeroed `GUESSES`, for a transformer that sees its last `window` tokens."""
    t = tuning
    memory["depth"], memory["window"] = min(t.depth, MAX_DEPTH), window
    memory["doubt"], memory["rate"] = t.guess_doubt / 64, t.table_rate / 1024
    slopes = t.per_length, t.per_vote, -t.per_rival, t.per_evidence, t.per_surprise
    memory["slopes"] = np.array([*slopes, -t.per_unlikeliness, -t.per_sight, t.per_hesitation]) / 64


@inline
def power_of_two(exponents: Vector) -> Vector:
    """Within 6% of 2**x, for x from -40 to 20: a float's bits are a piecewise linear logarithm."""
    clamped = min(max(exponents, -40.0), 20.0)
    return reinterpret(convert(clamped * 2.0**23, i32) + 0x3F800000, f32)


@inline
def mass_of(exponent: float) -> float:
    return lane(power_of_two(splat(f32(exponent))), 0)  # type: ignore[no-any-return]


@inline
def rarity(chance: float) -> int:
    """The whole bits that a chance costs, from 0 to 31."""
    scaled = i64(min(chance * f32(2.0**32), f32(2.0**31)))
    return i64(leading_zeros(u64(scaled | 1))) - 32


@inline
def _level(count: int) -> int:
    """A scale for counts with two levels to each doubling: 0 1 2 3 4 4 5 5 6 6 6 6 7 and so on."""
    bits = 63 - i64(leading_zeros(u64(count | 1)))
    return min(count if count < 2 else 2 * bits + (count >> bits - 1 & 1), LEVELS - 1)


@inline
def _match_length(history: Array, place: int, earlier: int) -> int:
    length = 0
    while length < LONGEST and history[place - 1 - length] == history[earlier - 1 - length]:
        length += 1
    return length


@inline
def _vote(memory: Record, token: int, earlier: int, length: int) -> None:
    index = 0
    while index < memory.count and memory.guesses[index].token != token:
        index += 1
    guess = memory.guesses[index]
    if index == memory.count:
        guess.token, guess.length, guess.votes = token, 0, 0
        memory.count += 1
    if length > guess.length:
        guess.place, guess.length = earlier, length
    guess.votes += 1
    memory.matches[length] += 1


@inline
def collect(memory: Record, history: Array, heads: Array, links: Array, place: int) -> None:
    """Find the guesses for `place`. An earlier place votes in the highest order that it matches."""
    memory.count, hashed, hashed_tokens = 0, u64(0), 0
    for length in range(LONGEST + 2):
        memory.matches[length] = 0
    for chain, order in enumerate(ORDERS):
        while hashed_tokens < order:
            hashed_tokens += 1
            hashed = scramble(hashed + u64(i64(history[place - hashed_tokens]) + 1))
        memory.buckets[chain] = i64(hashed & u64(heads.shape[1] - 1))
        earlier = i64(heads[chain, memory.buckets[chain]])
        beyond = ORDERS[chain + 1] if chain + 1 < len(ORDERS) else LONGEST + 1
        for _ in range(memory.depth):
            if earlier == 0:
                break
            length = _match_length(history, place, earlier)
            if order <= length < beyond:
                _vote(memory, i64(history[earlier]), earlier, length)
            earlier = i64(links[chain, earlier])


@inline
def weigh(memory: Record, chances: Array, rarities: Array, place: int, hesitation: int) -> float:
    """Give each guess its mass, and return their sum. `chances` are the transformer's."""
    for length in range(LONGEST):
        memory.matches[LONGEST - length] += memory.matches[LONGEST - length + 1]
        memory.evidence[length + 1] = memory.evidence[length] + rarities[place - 1 - length]
    masses = f32(0)
    for index in range(memory.count):
        guess = memory.guesses[index]
        traits = guess.traits
        traits[LENGTH], traits[VOTES] = _level(guess.length), _level(guess.votes)
        traits[RIVALS] = _level(memory.matches[guess.length] - 1)
        traits[EVIDENCE] = _level(memory.evidence[guess.length])
        traits[SURPRISE] = rarities[guess.place] >> 1
        traits[UNLIKELINESS] = rarity(chances[guess.token]) >> 1
        traits[SIGHT], traits[HESITATION] = 0 < place - guess.place < memory.window, hesitation
        exponent = -memory.doubt
        for trait, partner in enumerate(_PARTNERS):
            exponent += memory.slopes[trait] * f32(traits[trait])
            exponent += memory.tables[trait, traits[trait], traits[partner]]
        guess.mass = mass_of(exponent)
        masses += guess.mass
    return masses


@inline
def mass_for(memory: Record, token: int) -> float:
    for index in range(memory.count):
        if memory.guesses[index].token == token:
            return memory.guesses[index].mass  # type: ignore[no-any-return]
    return f32(0)


@inline
def learn(memory: Record, token: int, token_mass: float, all_mass: float) -> None:
    """Move each mass toward its share in what happened, and away from its share in what might."""
    for index in range(memory.count):
        guess = memory.guesses[index]
        credit = guess.mass / token_mass if guess.token == token else f32(0)
        change = (credit - guess.mass / all_mass) * memory.rate
        for trait, partner in enumerate(_PARTNERS):
            memory.tables[trait, guess.traits[trait], guess.traits[partner]] += change


@inline
def remember(memory: Record, heads: Array, links: Array, place: int) -> None:
    for chain in range(len(ORDERS)):
        links[chain, place] = heads[chain, memory.buckets[chain]]
        heads[chain, memory.buckets[chain]] = place

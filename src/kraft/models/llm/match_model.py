"""A match model over tokens: hash chains find earlier places that follow the same tokens.

The transformer sees a window of one stream. The chains span all that has been coded, so names and
repeats are cheap wherever they first occurred. Each candidate token gets a mass, relative to the
transformer's total of one, from a sum of tables that learn by gradient descent. The tokens that
`neighbours.py` finds are candidates of a second kind, with slopes and tables of their own.
"""

import numpy as np

from kraft.jit import Array, Record, f32, i32, i64, inline, u64
from kraft.jit.lanes import Vector, convert, leading_zeros, reinterpret, splat
from kraft.jit.moves import lane
from kraft.models.llm.header import Tuning
from kraft.models.llm.neighbours import MOST_NEIGHBOURS
from kraft.models.mixing.keys import scramble

ORDERS = (1, 2, 4, 12)
"""Each order has a chain through the places whose last so many tokens have the same hash."""
LONGEST = 48
"""The longest match that is measured, and so the margin before each stream."""
MAX_DEPTH = 64
LEVELS = 16

LENGTH, VOTES, RIVALS, EVIDENCE, OLD_SURPRISAL, SURPRISAL, VISIBLE, UNCERTAINTY = range(8)
_FEATURES = 8
_MATCH, _NEIGHBOUR = range(2)
_PARTNERS = (RIVALS, RIVALS, VISIBLE, RIVALS, SURPRISAL, VISIBLE, LENGTH, SURPRISAL)
"""Each feature indexes a table together with its partner."""

_CANDIDATE = np.dtype(
    [
        *[(name, "i8") for name in ("kind", "token", "place", "length", "votes")],
        ("features", "i8", _FEATURES),
        ("mass", "f4"),
    ],
    align=True,
)
MATCH_MODEL = np.dtype(
    [
        ("candidates", _CANDIDATE, len(ORDERS) * MAX_DEPTH + MOST_NEIGHBOURS),
        ("tables", "f4", (2, _FEATURES, LEVELS, LEVELS)),
        ("slopes", "f4", (2, _FEATURES)),
        ("buckets", "i8", len(ORDERS)),
        ("matches", "i8", LONGEST + 2),
        ("evidence", "i8", LONGEST + 1),
        *[(name, "i8") for name in ("count", "depth", "window")],
        *[(name, "f4", 2) for name in ("penalties", "rates")],
    ],
    align=True,
)


def configure(matcher: Record, tuning: Tuning, window: int) -> None:
    """Set up zeroed `MATCH_MODEL`, for a transformer that sees its last `window` tokens."""
    t = tuning
    matcher["depth"], matcher["window"] = min(t.depth, MAX_DEPTH), window
    matcher["penalties"] = t.match_penalty / 64, t.neighbour_penalty / 64
    matcher["rates"] = t.table_rate / 1024, t.neighbour_rate / 1024
    slopes = matcher["slopes"]
    slopes[_MATCH, :OLD_SURPRISAL] = t.per_length, t.per_vote, -t.per_rival, t.per_evidence
    slopes[_MATCH, OLD_SURPRISAL:] = (
        t.per_old_surprisal,
        -t.per_surprisal,
        -t.per_visible,
        t.per_uncertainty,
    )
    slopes[_NEIGHBOUR, :RIVALS] = t.neighbour_per_similarity, -t.neighbour_per_rank
    slopes[_NEIGHBOUR, OLD_SURPRISAL:UNCERTAINTY] = (
        t.neighbour_per_old_surprisal,
        -t.neighbour_per_surprisal,
        -t.neighbour_per_visible,
    )
    slopes /= 64


@inline
def power_of_two(exponents: Vector) -> Vector:
    """Within 6% of 2**x, for x from -40 to 20: a float's bits are a piecewise linear logarithm."""
    clamped = min(max(exponents, -40.0), 20.0)
    return reinterpret(convert(clamped * 2.0**23, i32) + 0x3F800000, f32)


@inline
def mass_of(exponent: float) -> float:
    return lane(power_of_two(splat(f32(exponent))), 0)  # type: ignore[no-any-return]


@inline
def surprisal(probability: float) -> int:
    """The whole bits that a probability costs, from 0 to 31."""
    scaled = i64(min(probability * f32(2.0**32), f32(2.0**31)))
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
def _vote(matcher: Record, token: int, earlier: int, length: int) -> None:
    index = 0
    while index < matcher.count and matcher.candidates[index].token != token:
        index += 1
    candidate = matcher.candidates[index]
    if index == matcher.count:
        candidate.kind, candidate.token, candidate.length, candidate.votes = _MATCH, token, 0, 0
        matcher.count += 1
    if length > candidate.length:
        candidate.place, candidate.length = earlier, length
    candidate.votes += 1
    matcher.matches[length] += 1


@inline
def collect(matcher: Record, history: Array, heads: Array, links: Array, place: int) -> None:
    """Find the candidates for `place`. An earlier place votes in its highest matching order."""
    matcher.count, hashed, hashed_tokens = 0, u64(0), 0
    for length in range(LONGEST + 2):
        matcher.matches[length] = 0
    for chain, order in enumerate(ORDERS):
        while hashed_tokens < order:
            hashed_tokens += 1
            hashed = scramble(hashed + u64(i64(history[place - hashed_tokens]) + 1))
        matcher.buckets[chain] = i64(hashed & u64(heads.shape[1] - 1))
        earlier = i64(heads[chain, matcher.buckets[chain]])
        beyond = ORDERS[chain + 1] if chain + 1 < len(ORDERS) else LONGEST + 1
        for _ in range(matcher.depth):
            if earlier == 0:
                break
            length = _match_length(history, place, earlier)
            if order <= length < beyond:
                _vote(matcher, i64(history[earlier]), earlier, length)
            earlier = i64(links[chain, earlier])


@inline
def add_neighbour(matcher: Record, history: Array, place: int, found: Array, rank: int) -> None:
    """Its similarity, its rank and the best similarity stand for a match's first three features."""
    candidate = matcher.candidates[matcher.count]
    candidate.kind, candidate.token, candidate.place = _NEIGHBOUR, history[place], place
    features = candidate.features
    features[LENGTH] = min(i64(found[rank].similarity * f32(LEVELS)), LEVELS - 1)
    features[RIVALS] = min(i64(found[0].similarity * f32(LEVELS)), LEVELS - 1)
    features[VOTES], features[EVIDENCE] = _level(rank), 0
    matcher.count += 1


@inline
def weigh(
    matcher: Record, probabilities: Array, surprisals: Array, place: int, uncertainty: int
) -> float:
    """Give each candidate its mass, and return their sum. `probabilities` are the transformer's."""
    for length in range(LONGEST):
        matcher.matches[LONGEST - length] += matcher.matches[LONGEST - length + 1]
        matcher.evidence[length + 1] = matcher.evidence[length] + surprisals[place - 1 - length]
    masses = f32(0)
    for index in range(matcher.count):
        candidate = matcher.candidates[index]
        features, kind = candidate.features, candidate.kind
        if kind == _MATCH:
            features[LENGTH], features[VOTES] = _level(candidate.length), _level(candidate.votes)
            features[RIVALS] = _level(matcher.matches[candidate.length] - 1)
            features[EVIDENCE] = _level(matcher.evidence[candidate.length])
        features[OLD_SURPRISAL] = surprisals[candidate.place] >> 1
        features[SURPRISAL] = surprisal(probabilities[candidate.token]) >> 1
        features[VISIBLE], features[UNCERTAINTY] = (
            0 < place - candidate.place < matcher.window,
            uncertainty,
        )
        exponent = -matcher.penalties[kind]
        for feature, partner in enumerate(_PARTNERS):
            exponent += matcher.slopes[kind, feature] * f32(features[feature])
            exponent += matcher.tables[kind, feature, features[feature], features[partner]]
        candidate.mass = mass_of(exponent)
        masses += candidate.mass
    return masses


@inline
def mass_for(matcher: Record, token: int) -> float:
    mass = f32(0)
    for index in range(matcher.count):
        if matcher.candidates[index].token == token:
            mass += matcher.candidates[index].mass
    return mass


@inline
def learn(matcher: Record, token: int, token_mass: float, all_mass: float) -> None:
    """Move each mass toward its share in what happened, and away from its share in what might."""
    for index in range(matcher.count):
        candidate = matcher.candidates[index]
        credit = candidate.mass / token_mass if candidate.token == token else f32(0)
        kind, features = candidate.kind, candidate.features
        change = (credit - candidate.mass / all_mass) * matcher.rates[kind]
        for feature, partner in enumerate(_PARTNERS):
            matcher.tables[kind, feature, features[feature], features[partner]] += change


@inline
def remember(matcher: Record, heads: Array, links: Array, place: int) -> None:
    for chain in range(len(ORDERS)):
        links[chain, place] = heads[chain, matcher.buckets[chain]]
        heads[chain, matcher.buckets[chain]] = place

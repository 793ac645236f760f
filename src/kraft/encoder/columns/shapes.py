"""Split the cells of a field into their shapes, which are templates, and the numbers in them."""

from typing import NamedTuple

import numpy as np

from kraft.encoder.columns import characters as ch
from kraft.encoder.columns.alphabets import NOT_A_DIGIT, Alphabet, choose_alphabet
from kraft.encoder.columns.characters import end_of, has, value_of
from kraft.encoder.columns.interning import hash_of
from kraft.encoder.columns.writing import (
    Writer,
    child_for,
    end_template,
    new_writer,
    overflowed,
    put_byte,
    put_gap,
    put_literals,
    put_number,
    written_text,
)
from kraft.jit import Array, Record, f32, f64, i64, inline, kernel, outline, u32, u64
from kraft.jit.lanes import reinterpret, splat
from kraft.jit.moves import lane
from kraft.models.columns.numerals import print_float32
from kraft.models.columns.templates import MAX_PLACES, SAME_NUMBER, SLACK, Mark
from kraft.models.mixing.keys import scramble
from kraft.models.piece import Bytes

_MAX_CHILDREN, _LONGEST_LIST = 256, 24
_MOST_DIGITS, _SPELLED_DIGITS, _HEAD_PLACES, _FLOAT_PLACES = 18, 12, 6, 9
_SAMPLE, _MOST_NUMBERS = 256, 1 << 22
_POWERS = 10 ** np.arange(_MOST_DIGITS + 1)
_MONTH_WORDS = np.concatenate([ch.MONTHS[-3:], ch.MONTHS])
_COLON, _COMMA, _MINUS, _POINT, _SEMICOLON, _X = b":,-.;x"
_WORDS, _SPELLED, _TAIL, _FLOAT = (each << 40 for each in range(1, 5))
"""Added to a key, so that numbers of different natures go to different children."""

_STYLE = np.dtype(
    [
        ("votes", "i4", MAX_PLACES + 2),
        *[(name, "i4") for name in ("seen", "floats", "least", "width", "padded", "places")],
        *[(name, "i4") for name in ("inexact", "cents")],
    ]
)
"""How a child's numbers are usually spelled. `votes` counts those with each number of decimals.

Prices that went through a float32, as in 2007.709961, are `cents` but for a rounding error. Their
fractions are few, so they stay in the templates.
"""
_STATE = np.dtype([("key", "u8"), ("ordinal", "i8"), ("first", "f8"), ("learning", "i8")])


class _Shaper(NamedTuple):
    state: Array
    text: Array
    writer: Writer
    alphabet: Alphabet
    styles: Array
    printed: Array


@outline
def _put_step(
    writer: Writer, mark: int, child: int, value: int, width: int, divisor: int, modulus: int
) -> None:
    """A fraction has its places and its point for the last two.

    It prints the same number again if `child` is negative.
    """
    if child >= 0:
        put_gap(writer, mark, child, value)
    else:
        put_byte(writer, mark)
        put_number(writer, SAME_NUMBER)
    put_number(writer, width)
    put_number(writer, divisor)
    put_number(writer, modulus)


@inline
def _put_words(writer: Writer, size: int, words: Array) -> None:
    put_number(writer, size)
    for byte in words:
        put_byte(writer, byte)


@outline
def _next_child(shaper: _Shaper, nature: int) -> int:
    state = shaper.state[0]
    return child_for(
        shaper.writer, state.key + u64(min(state.ordinal, _LONGEST_LIST)) + u64(nature), -1
    )


@inline
def _take_identifier(shaper: _Shaper, at: int, stop: int) -> None:
    """Digits of the field's alphabet, as many numbers as they need."""
    writer, alphabet = shaper.writer, shaper.alphabet
    put_literals(writer, shaper.text, at)
    for start in range(at, stop, alphabet.width):
        end, number = min(start + alphabet.width, stop), 0
        for index in range(start, end):
            number = number * len(alphabet.words) + i64(alphabet.digits[shaper.text[u64(index)]])
        child = _next_child(shaper, _WORDS)
        _put_step(writer, Mark.WORDS.value, child, number, end - start, 1, len(alphabet.words))
        _put_words(writer, 1, alphabet.words)
        if np.isnan(shaper.state[0].first):
            shaper.state[0].first = number
        shaper.state[0].ordinal += 1
    writer.state[0].literal = stop


@inline
def _identifier(shaper: _Shaper, at: int, stop: int, goes_on: bool) -> tuple[int, int, bool]:
    """The run of letters and digits at `at`, and whether it is a number in the field's alphabet."""
    text, digits = shaper.text, shaper.alphabet.digits
    prefixed = text[at] == ch.ZERO and text[at + 1] == _X and len(shaper.alphabet.words) == 16
    start = end = min(at + 2 * prefixed, stop)
    fits, lettered = True, False
    while end < stop and (has(text, end, ch.ALPHANUMERIC) or digits[text[u64(end)]] != NOT_A_DIGIT):
        fits &= digits[text[u64(end)]] != NOT_A_DIGIT
        lettered |= not has(text, end, ch.DIGIT)
        end += 1
    opens_uuid = end - at == 8 and text[end] == text[end + 5] == text[end + 10] == _MINUS
    marked = prefixed or goes_on or opens_uuid or shaper.alphabet.takes_all
    return start, end, fits and end > start and (marked or (lettered and end - at >= 8))


@inline
def _observe(style: Record, places: int, width: int, padded: bool, is_float: bool) -> None:
    style.least = min(style.least, places) if style.seen else places
    style.width = min(style.width, width) if style.seen else width
    style.votes[min(places, MAX_PLACES + 1)] += 1
    style.seen, style.floats, style.padded = (
        style.seen + 1,
        style.floats + is_float,
        style.padded | padded,
    )


@inline
def _observe_rounding(style: Record, tail: int) -> None:
    """`tail` is the four decimals after the cents."""
    style.inexact += tail != 0
    style.cents += tail != 0 and not 100 <= tail < 9900


@inline
def _settle(style: Record) -> None:
    """All numbers of a child get the same places. Further digits become a number of their own."""
    style.places = _HEAD_PLACES
    for places in range(MAX_PLACES + 1):
        if 8 * style.votes[places] >= style.seen > 2 * style.votes[MAX_PLACES + 1]:
            style.places = places
    style.cents = 4 * style.cents > style.seen and 8 * style.cents > 7 * style.inexact
    style.places *= not style.cents
    style.width = style.width if style.padded else 1
    style.floats = 2 * style.floats > style.votes[MAX_PLACES + 1] > 0


@outline
def _float32_bits(shaper: _Shaper, start: int, stop: int, value: float) -> int:
    """The bits of the float32 that prints as this text, or 0."""
    bits = i64(lane(reinterpret(splat(f32(min(value, 1e7))), u32), 0))
    if print_float32(shaper.printed, 0, bits) != stop - start:
        return 0
    for index in range(stop - start):
        if shaper.printed[index] != shaper.text[start + index]:
            return 0
    return bits


@inline
def _put_spelling(
    shaper: _Shaper, spelling: int, at: int, stop: int, child: int, number: int, unit: int
) -> None:
    writer = shaper.writer
    for part in ch.PARTS[spelling]:
        if at >= stop:
            break
        if part.weight:
            put_literals(writer, shaper.text, at)
            mark = Mark.DIGITS.value if part.width else Mark.WORDS.value
            _put_step(
                writer, mark, child, number, max(part.width, 1), part.weight * unit, part.radix
            )
            if not part.width:
                _put_words(writer, 3, _MONTH_WORDS)
            child = -1
        at = ch.read_part(part, shaper.text, at, stop)[0]
        if part.weight:
            writer.state[0].literal = at


@inline
def _digits_end(text: Array, at: int, stop: int) -> int:
    """It looks no further than shows that they are too many for one number."""
    return end_of(text, at, min(stop, at + _MOST_DIGITS + 2), ch.DIGIT)


@inline
def _fraction_end(text: Array, at: int, stop: int, alone: bool) -> int:
    """A comma is a decimal point only if the number is `alone` in its cell."""
    end = _digits_end(text, at + 1, stop)
    if at + 1 >= stop or end == at + 1 or end - at > _MOST_DIGITS + 1:
        return at
    follows = end + 1 < stop and text[end] == text[at] and has(text, end + 1, ch.DIGIT)
    return end if not follows and (text[at] == _POINT or (text[at] == _COMMA and alone)) else at


@inline
def _put_decimals(shaper: _Shaper, point: int, stop: int, places: int, least: int) -> None:
    """The decimals of the number that was just put, and a number of its own for any past those."""
    writer, text, count = shaper.writer, shaper.text, max(stop - point - 1, 0)
    if places and (count or not least):
        usual = count >= least and (not count or text[stop - 1] != ch.ZERO) and count <= places
        width = least if usual else min(count, places)
        _put_step(
            writer, Mark.FRACTION.value, -1, 0, width, places, text[point] if count else _POINT
        )
        writer.state[0].literal = min(stop, point + 1 + places)
    if count > places:
        start = point + 1 + places
        put_literals(writer, text, start)
        child = _next_child(shaper, _TAIL + (stop - start << 32))
        _put_step(writer, Mark.DIGITS.value, child, value_of(text, start, stop), stop - start, 1, 0)
    writer.state[0].literal = stop


@outline
def _take_number(shaper: _Shaper, first: int, at: int, stop: int) -> int:
    """A time, an address or a decimal at `at` of the cell from `first` on. Return its end."""
    state, text, writer = shaper.state[0], shaper.text, shaper.writer
    point, spelling, whole = _digits_end(text, at, stop), -1, 0
    if point - at <= 8 and point + 2 < stop:
        spelling, end, whole = ch.match_spelling(text, at, stop)
        point = end if spelling >= 0 else point
    if point == at:
        return at
    digits = _SPELLED_DIGITS if spelling >= 0 else point - at
    if spelling < 0:
        point = min(point, at + _MOST_DIGITS)
        whole = value_of(text, at, point)
    alone = spelling >= 0 or (at <= first + 2 and _digits_end(text, point + 1, stop) >= stop - 1)
    end = (
        _fraction_end(text, point, stop, alone) if digits <= _MOST_DIGITS - _HEAD_PLACES else point
    )
    count = max(end - point - 1, 0)
    value = f64(whole) + f64(value_of(text, point + 1, end)) / f64(_POWERS[count])
    signed = at > writer.state[0].literal and text[at - 1] == _MINUS and spelling < 0
    signed &= at - 1 == first or not has(text, at - 2, ch.ALPHANUMERIC)
    sign = 1 - 2 * signed
    if np.isnan(state.first):
        state.first = sign * value

    child = _next_child(shaper, _SPELLED * (spelling >= 0))
    style, padded = shaper.styles[child], text[at] == ch.ZERO and digits > 1
    tries_float = count >= _FLOAT_PLACES if state.learning else style.floats != 0
    bits = _float32_bits(shaper, at, end, value) if tries_float and spelling < 0 else 0
    if state.learning:
        _observe(style, count, digits, padded, bits != 0)
        if _HEAD_PLACES <= count < _FLOAT_PLACES:
            _observe_rounding(style, value_of(text, point + 3, point + 7))
    elif bits:
        put_literals(writer, text, at - signed)
        put_gap(writer, Mark.FLOAT32.value, _next_child(shaper, _FLOAT), sign * bits)
    else:
        places = min(
            style.places if style.seen else min(count, _HEAD_PLACES), max(_MOST_DIGITS - digits, 0)
        )
        kept, unit = min(count, places), _POWERS[places]
        number = whole * unit + value_of(text, point + 1, point + 1 + kept) * _POWERS[places - kept]
        put_literals(writer, text, at - (signed and number != 0))
        if spelling >= 0:
            _put_spelling(shaper, spelling, at, point, child, number, unit)
        else:
            width = min(digits, _MOST_DIGITS) if padded else max(min(style.width, point - at), 1)
            _put_step(writer, Mark.DIGITS.value, child, sign * number, width, unit, 0)
        writer.state[0].literal = point
        if style.cents:
            put_literals(writer, text, end)
        else:
            _put_decimals(shaper, point, end, places, min(style.least, places))
    writer.state[0].literal, state.ordinal = end, state.ordinal + 1
    return end


@inline
def _shape(shaper: _Shaper, first: int, stop: int) -> None:
    state, text, at, checked, identifier_end = shaper.state[0], shaper.text, first, first, -2
    state.key, state.ordinal, state.first = 0, 0, np.nan
    while at < stop:
        opens = (
            has(text, at, ch.ALPHANUMERIC) or shaper.alphabet.digits[text[u64(at)]] != NOT_A_DIGIT
        )
        if opens and at >= checked:
            goes_on = identifier_end == at - 1 and text[identifier_end] == _MINUS
            start, checked, is_identifier = _identifier(shaper, at, stop, goes_on)
            if is_identifier:
                _take_identifier(shaper, start, checked)
                at = identifier_end = checked
                continue
        end = at
        if has(text, at, ch.DIGIT) or (has(text, at, ch.UPPER) and checked == at + 3):
            end = _take_number(shaper, first, at, stop)
        if end == at and has(text, at, ch.LETTER):
            end = end_of(text, at, stop, ch.LETTER)
            if end - at > 1:
                state.key, state.ordinal = scramble(hash_of(text, at, end - at, 0)), 0
        elif end == at and (text[u64(at)] == _COLON or text[u64(at)] == _SEMICOLON):
            state.key, state.ordinal = scramble(state.key + u64(1)), 0
        at = max(end, at + 1)


@kernel
def _split(
    shaper: _Shaper, starts: Array, stops: Array, ids: Array, firsts: Array, values: Array
) -> bool:
    """Learn the styles from a sample, then split every cell. Tell whether the templates fitted."""
    state, written = shaper.state[0], shaper.writer.state[0]
    for learning in (1, 0):
        state.learning, written.gaps, written.at = learning, 0, 0
        for cell in range(0, len(starts), len(starts) // _SAMPLE + 1 if learning else 1):
            written.literal, firsts[cell] = starts[cell], written.gaps
            if written.gaps + stops[cell] - starts[cell] > len(shaper.writer.gap_values):
                return False
            _shape(shaper, starts[cell], stops[cell])
            if learning:
                written.at = written.next_child = 0
                continue
            ids[cell], values[cell] = (
                end_template(shaper.writer, shaper.text, stops[cell]),
                state.first,
            )
            if overflowed(shaper.writer):
                return False
        for child in range(written.children * learning):
            _settle(shaper.styles[child])
    firsts[-1] = written.gaps
    return True


@kernel
def _escape(writer: Writer, text: Array, starts: Array, stops: Array) -> None:
    for cell in range(len(starts)):
        writer.state[0].literal = starts[cell]
        put_literals(writer, text, stops[cell])
        put_byte(writer, Mark.END.value)
    writer.state[0].kept = writer.state[0].at


def literal_templates(text: Bytes, starts: Array, stops: Array, size: int) -> Bytes:
    """A template without gaps for each of the cells, which have `size` bytes in all."""
    writer = new_writer(2 * size + len(starts) + SLACK, 0, 0, 0)
    _escape(writer, text, starts, stops)
    return written_text(writer)


class Shapes(NamedTuple):
    writer: Writer
    ids: Array
    firsts: Array
    """Each cell's first gap in the writer."""
    values: Array
    """About the first number of each cell, or NaN if it has none."""


def split(text: Bytes, starts: Array, stops: Array, size: int, room: int) -> Shapes | None:
    """None if the cells have too few digits, or their shapes take more than `room` bytes."""
    if not (
        alphabet := choose_alphabet(
            text, starts, stops, len(starts) // _SAMPLE + 1, 0.5 if len(starts) < 64 else 0.05
        )
    ):
        return None
    writer = new_writer(room, len(starts), _MAX_CHILDREN, min(size, _MOST_NUMBERS))
    styles, printed = np.zeros(_MAX_CHILDREN, _STYLE), np.empty(SLACK, np.uint8)
    shaper = _Shaper(np.zeros(1, _STATE), text, writer, alphabet, styles, printed)
    ids, firsts = np.empty(len(starts), np.int64), np.empty(len(starts) + 1, np.int64)
    values = np.empty(len(starts))
    return (
        Shapes(writer, ids, firsts, values)
        if _split(shaper, starts, stops, ids, firsts, values)
        else None
    )

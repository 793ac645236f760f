"""Cut text into rows, and each row into a template and the cells of its fields.

In a delimited table, a cell's field is its position. In any other text, such as JSON, SQL or a
log, a cell is a token that is likely to vary, and its field follows from the words before it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kraft.encoder.columns import characters as ch
from kraft.encoder.columns import dialects
from kraft.encoder.columns.characters import has
from kraft.encoder.columns.dialects import CR, LF, SPACE
from kraft.encoder.columns.interning import Strings, hash_of, intern, new_strings
from kraft.encoder.columns.tokens import (
    OPENERS,
    PATH,
    is_listed,
    names_object,
    opens_next_item,
    opens_string,
    spelled_end,
    string_end,
    token_at,
)
from kraft.encoder.columns.writing import (
    Writer,
    child_for,
    end_template,
    new_writer,
    overflowed,
    put_gap,
    put_literals,
    values_of_children,
    written_text,
)
from kraft.jit import Array, Record, i64, inline, kernel, outline, u64
from kraft.models.columns.templates import SLACK, Mark
from kraft.models.mixing.keys import scramble
from kraft.models.piece import Bytes

MAX_FIELDS = 1 << 12
START = 8
"""Where the text starts in its buffer, after line feeds, so that kernels can look back."""

_COLON, _EQUALS = b":="
_LONGEST_LIST, _MOST_NAMESAKES = 128, 8
_LITERAL, _RECORD_ID = 0, 1
_NUMBER, _STRING, _WORD = range(3)
_WORD_BITS, _CONTEXT_BITS = 16, 12
_LONG_ID, _TELLING = 14, 6
_KEPT_APART, _WIDE = 9, 256
"""In a table that is wider than it is long, such as VCF, all fields but the first few are one."""
_VARIED, _NOVELTY = 16, 24
"""Words vary after a context that has had so many, and a new one at least every so often."""

_STATE = np.dtype(
    [
        *[
            (name, "i8")
            for name in ("stop", "line_end", "longest", "widest", "rows", "in_row", "ordinal")
        ],
        *[(name, "u8") for name in ("word", "context")],
        *[(name, "?") for name in ("full", "keyed")],
    ],
    align=True,
)


class _Cutter(NamedTuple):
    state: Array
    text: Array
    writer: Writer
    cells: Strings
    rows: Array
    last_rows: Array
    """For each field, 1 plus the last row that it was in."""
    homes: Array
    """For the hash of a cell, 16 more of its bits and 1 plus its last field."""
    words: Array
    contexts: Array
    """For each context, how many words followed it, and how many distinct ones."""
    separators: Array
    counts: Array


@outline
def _end_row(cutter: _Cutter, stop: int) -> None:
    state, writer = cutter.state[0], cutter.writer
    if stop > writer.state[0].literal or state.in_row:
        cutter.rows[state.rows] = end_template(writer, cutter.text, stop)
        state.rows, state.in_row = state.rows + 1, 0
        crowded = cutter.cells.counts[-1] + state.longest > len(cutter.cells.strings)
        filled = max(writer.state[0].gaps, state.rows) + state.longest > len(cutter.rows)
        state.full = (
            crowded or filled or writer.templates.counts[0] == len(writer.templates.strings)
        )
        state.full |= overflowed(writer)


@inline
def _add_cell(cutter: _Cutter, start: int, stop: int, field: int) -> None:
    state, writer = cutter.state[0], cutter.writer
    put_literals(writer, cutter.text, start)
    put_gap(
        writer,
        Mark.TEXT.value,
        field,
        intern(cutter.cells, cutter.text, start, stop - start, field),
    )
    writer.state[0].literal, cutter.last_rows[u64(field)] = stop, state.rows + 1
    state.in_row += 1
    if state.in_row >= state.longest:
        _end_row(cutter, stop)


@inline
def _cut_delimited(cutter: _Cutter, at: int, dialect: int, names: bool) -> tuple[int, bool]:
    """Return the end of the line, and whether it had the dialect's number of cells.

    A line of `names` is left as a template without gaps.
    """
    state, text, separator, position = cutter.state[0], cutter.text, dialect & 255, 0
    while not state.full:
        end = dialects.cell_end(text, at, state.stop, separator, state.line_end)
        last = end >= state.stop or text[u64(end)] != separator
        if (position or not last) and not names:
            folded = position >= _KEPT_APART and dialect >> 8 >= state.widest
            key = separator if folded else dialect << 24 | position
            _add_cell(cutter, at, end, child_for(cutter.writer, key, -1))
            if folded and not state.full:
                _end_row(cutter, end)
        at, position = end + 1, position + 1
        if last:
            at += text[u64(end)] == CR and text[u64(at)] == LF
            break
    return min(at, state.stop), 0 <= position - 1 - (dialect >> 8) <= 2


@inline
def _varies(cutter: _Cutter, word: int) -> bool:
    """Whether new words keep coming after this context, as names of users or packages do."""
    context = cutter.state[0].context + u64(cutter.state[0].ordinal)
    counts = cutter.contexts[scramble(context) >> u64(64 - _CONTEXT_BITS)]
    if counts[1] >= _VARIED and counts[1] * _NOVELTY >= counts[0]:
        return True
    pair = scramble(scramble(context) + word)
    place, check = pair >> u64(64 - _WORD_BITS), i64(pair) & 0xFFFF
    counts[0] += 1
    counts[1] += cutter.words[place] != check
    cutter.words[place] = check
    return False


@inline
def _add_keyed(cutter: _Cutter, start: int, stop: int, key: int) -> None:
    """A new key joins the field that last had the same cell. No field is in a row twice."""
    state, place, known_field = cutter.state[0], u64(0), -1
    telling = stop - start >= _TELLING and not state.keyed
    if telling:
        place = hash_of(cutter.text, start, stop - start, 0)
        seen = cutter.homes[place >> u64(64 - _WORD_BITS)]
        if (
            seen >> 16 == i64(place) & 0xFFFF
            and seen & 0xFFFF
            and cutter.last_rows[(seen & 0xFFFF) - 1] <= state.rows
        ):
            known_field = i64(seen & 0xFFFF) - 1
    for _ in range(_MOST_NAMESAKES):
        field, key = child_for(cutter.writer, key, known_field), scramble(key + u64(1))
        if cutter.last_rows[u64(field)] <= state.rows:
            break
    if telling:
        cutter.homes[place >> u64(64 - _WORD_BITS)] = i64(place) << 16 | field + 1
    _add_cell(cutter, start, stop, field)


@inline
def _key_in_context(state: Record, flavour: int) -> int:
    """After a JSON key, a value has the same field whatever it looks like."""
    state.ordinal += 1
    place = 4 * min(state.ordinal, _LONGEST_LIST) + flavour * (not state.keyed)
    return u64(state.context + u64(place))


@inline
def _take_string(cutter: _Cutter, at: int) -> tuple[int, int, int]:
    """As `_take_token`."""
    state, text = cutter.state[0], cutter.text
    end = string_end(text, at, state.stop, state.line_end)
    if end and text[end + (text[end] == SPACE)] != _COLON:
        return at, end, _key_in_context(state, _NUMBER if is_listed(text, at, end) else _STRING)
    if not end:
        return at, at + 1, u64(_LITERAL)
    key, state.ordinal, state.keyed = hash_of(text, at, end - at, 0), 0, True
    if not (names_object(text, end) and _varies(cutter, key)):
        state.context = key
        return at, end, u64(_LITERAL)
    # In a map from ids to records, each id is the first cell of a row.
    if not state.in_row:
        return at, end, u64(_RECORD_ID)
    _end_row(cutter, at)
    return at, at, u64(_LITERAL)


@inline
def _take_token(cutter: _Cutter, at: int) -> tuple[int, int, int]:
    """Return its start, its end, and the key of its field or else _LITERAL."""
    state, text = cutter.state[0], cutter.text
    end, digits, joiners = token_at(text, at, state.stop)
    if end == at:
        return at, at + 1, u64(_LITERAL)
    listed, start = is_listed(text, at, end), at
    may_be_time = has(text, at, ch.DIGIT) and (digits < end - at or digits == 4)
    if may_be_time or (end == at + 3 and has(text, at, ch.UPPER)):
        spelling, spelled = spelled_end(text, at, state.stop, listed)
        if spelling >= 0:
            end, digits, joiners = spelled, _LONG_ID, spelling + 1
    # Spaces that align a cell are part of it.
    while (
        start - 2 >= cutter.writer.state[0].literal and text[start - 1] == text[start - 2] == SPACE
    ):
        start -= 1
    if state.keyed or listed:
        return start, end, _key_in_context(state, _NUMBER)
    if digits >= _LONG_ID:
        return start, end, scramble(joiners + 1)
    if digits or joiners & PATH or text[at - 1] == _EQUALS:
        return start, end, _key_in_context(state, _NUMBER if digits >= end - at - 2 else _WORD)
    word = hash_of(text, at, end - at, 0)
    if _varies(cutter, word):
        return at, end, _key_in_context(state, _WORD)
    state.context, state.word, state.ordinal = scramble(state.word) + word, word, 0
    return at, end, u64(_LITERAL)


@inline
def _cut_free(cutter: _Cutter, at: int) -> int:
    """Return the end of the line."""
    state, text = cutter.state[0], cutter.text
    state.ordinal, state.keyed = 0, False
    if text[at] != OPENERS[0] and text[at - 2] != OPENERS[1]:
        state.word = state.context = 0
    while at < state.stop and text[u64(at)] != state.line_end and not state.full:
        if has(text, at, ch.WORD | ch.JOINER):
            start, at, key = _take_token(cutter, at)
        elif opens_string(text, at):
            start, at, key = _take_string(cutter, at)
        else:
            if text[u64(at)] != SPACE and opens_next_item(text, at):
                _end_row(cutter, at)
                state.ordinal = 0
            start, at, key = at, at + 1, u64(_LITERAL)
        if key != _LITERAL:
            _add_keyed(cutter, start, at, key)
            if state.ordinal >= _LONGEST_LIST and not state.full:
                _end_row(cutter, at)
    return min(at + 1, state.stop)


@kernel
def _cut(cutter: _Cutter) -> int:
    """Return how far the rows go. The lines are sniffed again after one that did not fit."""
    state, writer = cutter.state[0], cutter.writer
    at = next_sniff = writer.state[0].literal = START
    dialect, fits, backoff, expects_names = 0, False, 0, False
    while at < state.stop and not state.full:
        if not fits and at >= next_sniff:
            found, end = dialects.sniff(
                cutter.text,
                at,
                state.stop,
                state.line_end,
                dialect,
                cutter.separators,
                cutter.counts,
            )
            backoff = min(backoff + 1, 32) if found == dialect else 1
            expects_names |= found != dialect
            dialect, next_sniff = found, at + (end - at) * backoff // 4
        templates = writer.templates.counts[0]
        if dialect:
            names = expects_names and dialects.holds_names(
                cutter.text, at, state.stop, dialect & 255, state.line_end
            )
            at, fits = _cut_delimited(cutter, at, dialect, names)
            expects_names &= not fits
        else:
            at = _cut_free(cutter, at)
        if not state.full:
            _end_row(cutter, at)
        if not dialect:
            fits = templates == writer.templates.counts[0]
    return -1 if overflowed(writer) else i64(writer.state[0].literal) - START


class Field(NamedTuple):
    ids: Array
    """For each cell, which of the distinct ones it is."""
    starts: Array
    stops: Array


@dataclass(frozen=True)
class Cut:
    size: int
    """How many bytes the rows hold, which is less than all if there were too many cells."""
    text: Bytes
    rows: Array
    template_count: int
    templates: Bytes
    fields: list[Field]


def cut(data: Bytes, most_cells: int, longest_row: int = MAX_FIELDS) -> Cut | None:
    """None if the templates are as long as the data. A row has up to `longest_row` cells."""
    text = np.empty(START + len(data) + SLACK, np.uint8)
    text[:START], text[START:-SLACK], text[-SLACK:] = LF, data, LF
    cells = min(len(data), most_cells) + longest_row + 4
    distinct = min(len(data) // 3, most_cells // 2) + longest_row + 4
    head = data[: 1 << 16].tobytes()
    cutter = _Cutter(
        np.zeros(1, _STATE),
        text,
        new_writer(2 * len(data) + SLACK, distinct // 4 + 4, MAX_FIELDS, cells),
        new_strings(distinct, MAX_FIELDS),
        np.empty(cells, np.int64),
        np.zeros(MAX_FIELDS, np.int32),
        np.zeros(1 << _WORD_BITS, np.uint32),
        np.zeros(1 << _WORD_BITS, np.uint16),
        np.zeros((1 << _CONTEXT_BITS, 2), np.int32),
        dialects.separator_table(head[: 1 << 13].splitlines()[1:-1][: 4 * dialects.LINES]),
        np.empty((dialects.LINES, dialects.SEPARATORS + 2), np.int64),
    )
    state = cutter.state[0]
    state["line_end"] = CR if head.count(CR) > 2 * head.count(LF) else LF
    state["stop"], state["longest"] = START + len(data), longest_row
    middle = data[len(data) // 2 :][: 1 << 17]
    lines = np.count_nonzero(middle == state["line_end"]) * len(data) // len(middle)
    state["widest"] = max(_WIDE, lines // 2)
    if (size := _cut(cutter)) < 0:
        return None
    writer, (_, strings, counts) = cutter.writer, cutter.cells
    strings = strings[: counts[-1]]
    order = strings["group"].astype(np.int16).argsort(kind="stable")
    starts = strings["start"][order].astype(np.int64)
    stops = starts + strings["length"][order]
    ids = values_of_children(writer, np.array([0, writer.state[0]["gaps"]]), np.zeros(1, np.int64))
    edges = [0, *counts[: len(ids)].cumsum().tolist()]
    fields = [
        Field(own, starts[first:last], stops[first:last])
        for own, first, last in zip(ids, edges, edges[1:], strict=False)
    ]
    rows, count = cutter.rows[: state["rows"]], int(writer.templates.counts[0])
    return Cut(size, text, rows, count, written_text(writer), fields)

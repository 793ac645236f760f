"""Write the templates of one column, and collect what their gaps hold for its children."""

from typing import NamedTuple

import numpy as np

from kraft.encoder.columns.characters import below
from kraft.encoder.columns.interning import Strings, intern, new_strings
from kraft.jit import Array, i64, inline, kernel, outline, u64
from kraft.jit.integers import zigzag
from kraft.jit.lanes import load_word
from kraft.jit.moves import store_word
from kraft.models.columns.templates import Mark, is_mark
from kraft.models.mixing.keys import scramble
from kraft.models.piece import Bytes

_STATE = np.dtype(
    [(name, "i8") for name in ("kept", "at", "literal", "next_child", "children", "gaps", "keys")]
)
_CHILD = np.dtype([("key", "u8"), ("ordinal", "i8")])


class Writer(NamedTuple):
    state: Array
    """Known templates end at `kept`, and the open one at `at`. `literal` is in the source."""
    text: Array
    templates: Strings
    children: Array
    """A hash table from a key to 1 plus the ordinal of its child."""
    gap_children: Array
    gap_values: Array


def new_writer(text: int, templates: int, children: int, gaps: int) -> Writer:
    """With room for so many of each. `children` is a power of two."""
    return Writer(
        np.zeros(1, _STATE),
        np.empty(text, np.uint8),
        new_strings(templates),
        np.zeros(2 * children, _CHILD),
        np.empty(gaps, np.int32),
        np.empty(gaps, np.int64),
    )


def written_text(writer: Writer) -> Bytes:
    text: Bytes = writer.text[: writer.state[0]["kept"]]
    return text


@inline
def child_for(writer: Writer, key: int, fallback: int) -> int:
    """The ordinal of the child with this key. A new key gets a new child, or else `fallback`.

    Once the table is half full, new keys share the children that there are.
    """
    state, children = writer.state[0], writer.children
    place = scramble(key) >> u64(32)
    while True:
        child = children[place & u64(len(children) - 1)]
        if child.ordinal and child.key == u64(key):
            return i64(child.ordinal - 1)
        if not child.ordinal:
            if 2 * state.keys == len(children):
                return i64(u64(key) % u64(state.children))
            state.children, state.keys = state.children + (fallback < 0), state.keys + 1
            child.key, child.ordinal = key, state.children if fallback < 0 else fallback + 1
            return i64(child.ordinal - 1)
        place += u64(1)


@inline
def put_byte(writer: Writer, byte: int) -> None:
    """What does not fit is dropped but counted."""
    state = writer.state[0]
    writer.text[u64(min(state.at, len(writer.text) - 1))] = byte
    state.at += 1


@inline
def put_number(writer: Writer, number: int) -> None:
    while number > 127:
        put_byte(writer, number & 127 | 128)
        number >>= 7
    put_byte(writer, number)


@inline
def put_literals(writer: Writer, source: Array, stop: int) -> None:
    """All of the source that is waiting, up to `stop`."""
    state, text = writer.state[0], writer.text
    at, start, state.literal = state.at, state.literal, stop
    if at + 2 * (stop - start) + 8 >= len(text):
        at, start = len(text), stop
    while start < stop:
        word = load_word(source, start)
        if stop - start > 2 and not below(word, Mark.END.value + 1):
            store_word(text, at, word)
            count = min(stop - start, 8)
            at, start = at + count, start + count
            continue
        byte, start = source[u64(start)], start + 1
        if is_mark(byte):
            text[u64(at)], at = Mark.ESCAPE.value, at + 1
        text[u64(at)], at = byte, at + 1
    state.at = at


@inline
def put_gap(writer: Writer, mark: int, child: int, value: int) -> None:
    """Requires room for one more gap."""
    state = writer.state[0]
    distance = child - state.next_child
    put_byte(writer, mark)
    put_number(writer, 1 + zigzag(distance))
    writer.gap_children[u64(state.gaps)], writer.gap_values[u64(state.gaps)] = child, value
    state.next_child, state.gaps = child + 1, state.gaps + 1


@inline
def overflowed(writer: Writer) -> bool:
    return bool(writer.state[0].at + 8 >= len(writer.text))


@outline
def end_template(writer: Writer, source: Array, stop: int) -> int:
    """Close the open template at `stop` of the source, and return its id."""
    state, known = writer.state[0], writer.templates.counts[0]
    put_literals(writer, source, stop)
    put_byte(writer, Mark.END.value)
    if overflowed(writer):
        return 0
    template = intern(writer.templates, writer.text, state.kept, state.at - state.kept, 0)
    state.kept = state.at = state.at if template == known else state.kept
    state.next_child = 0
    return template


@kernel
def _deal(
    out: Array, cursors: Array, children: Array, values: Array, firsts: Array, picks: Array
) -> None:
    """Append to each child its values among the gaps of each picked cell. No `out` only counts."""
    for pick in picks:
        for gap in range(firsts[u64(pick)], firsts[u64(pick + 1)]):
            child = u64(children[u64(gap)])
            if len(out):
                out[u64(cursors[child])] = values[u64(gap)]
            cursors[child] += 1


def values_of_children(writer: Writer, firsts: Array, picks: Array) -> list[Array]:
    """`firsts` has the first gap of each cell that was written, and then the end of the last."""
    counts = np.zeros(writer.state[0]["children"], np.int64)
    gaps = writer.gap_children, writer.gap_values, firsts, picks
    _deal(counts[:0], counts, *gaps)
    stops, out = counts.cumsum(), np.empty(counts.sum(), np.int64)
    _deal(out, stops - counts, *gaps)
    return [
        out[stop - count : stop]
        for stop, count in zip(stops.tolist(), counts.tolist(), strict=True)
    ]

"""Code what each space and line feed of a flowed text stood for.

The whole text is known by then, so the mixing network sees whether the next word would have fitted
on the line. Evenly wrapped text costs next to nothing.
"""

import numpy as np

from kraft.coders import range_steps
from kraft.coders.range_steps import Buffer, Coder
from kraft.errors import CorruptError
from kraft.jit import Array, Record, i64, inline, kernel, readonly, u64
from kraft.models.llm.flow import LINE_FEED, MAX_FORM_BYTES, MAX_FORMS, SPACE, Flowed
from kraft.models.mixing import network
from kraft.models.mixing.keys import KEY, hash_key, key_record
from kraft.models.mixing.recipe import (
    FEATURE_COUNT,
    MAX_CONTEXTS,
    MAX_SELECTORS,
    Context,
    Key,
    Recipe,
    Term,
)
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

# The features that a layout recipe's keys draw on. Byte 0 of each is the lowest.
BEFORE = 0
"""The last eight bytes of the flowed text."""
AFTER = 1
"""The byte after the gap, then whether that is no lower-case letter."""
LINE = 2
"""The column, the column at the end of the next word, and that less three earlier lines' widths."""
CHOICES = 3
"""The latest forms of a wrap in this paragraph, of any wrap, and of the last two line feeds."""

_PLAIN, _PRESET, _INLINE = range(3)
_MAX_SLOT_BITS = 20
_LONGEST_WORD = 64

_STATE = np.dtype(
    [
        ("net", network.NETWORK),
        ("contexts", KEY, MAX_CONTEXTS),
        ("selectors", KEY, MAX_SELECTORS),
        ("features", "u8", FEATURE_COUNT),
        ("forms", "u1", (2, MAX_FORMS, 1 + MAX_FORM_BYTES)),
        ("recent", "i8", 4),
        *[(name, "i8") for name in ("column", "last_width", "widest", "usual_width", "written")],
    ],
    align=True,
)


def _key(*terms: tuple[int, int]) -> Key:
    return tuple(Term(*each) for each in terms)


PRESET = Recipe(
    contexts=tuple(
        Context(_key(*terms), inverse_rate_square=16)
        for terms in [
            [(LINE, 0xFF00)],
            [(LINE, 0xFF0000), (CHOICES, 0xFF)],
            [(LINE, 0xFF000000), (CHOICES, 0xFF00FF)],
            [(LINE, 0xFF00000000), (CHOICES, 0xFFFF)],
            [(LINE, 0xF000000000), (BEFORE, 0xFF), (AFTER, 0xFF00)],
            [(BEFORE, 0xFFFF), (AFTER, 0xFF00)],
            [(BEFORE, 0xFFFFFFFF)],
            [(AFTER, 0xFF), (CHOICES, 0xFFFF0000)],
            [(LINE, 0xFF)],
        ]
    ),
    selectors=(_key((LINE, 0xF000000000)),),
    slot_bits=16,
    set_bits=6,
    start_weight=26,
    own_rate=100,
    own_boost=800,
    vote_rate=128,
    set_rate=100,
    set_boost=680,
    set_settling=15,
    bias_rate=127,
    inverse_rate_start=20,
    inverse_rate_linear=2,
)
"""It has an id, so it is part of the format. A better recipe travels inline."""


@inline
def _is_gap(byte: int) -> bool:
    return byte == 32 or byte == 10


@inline
def _starts_character(byte: int) -> int:
    return i64(byte & 0xC0 != 0x80)


@inline
def _excess(reach: int, width: int) -> int:
    """From 0 to 31, where 16 and more means that `reach` is past `width`."""
    return min(max(reach - width + 15, 0), 31)


@inline
def _describe_gap(state: Record, text: Bytes, position: int) -> None:
    reach = state.column + 1
    for ahead in range(position + 1, min(position + 1 + _LONGEST_WORD, len(text))):
        if _is_gap(text[ahead]):
            break
        reach += _starts_character(text[ahead])
    following = i64(text[position + 1]) if position + 1 < len(text) else 0
    features, recent = state.features, state.recent
    features[AFTER] = following | i64(not 97 <= following <= 122) << 8
    features[CHOICES] = recent[0] | recent[1] << 8 | recent[2] << 16 | recent[3] << 24
    features[LINE] = (
        min(state.column, 255)
        | min(reach, 255) << 8
        | _excess(reach, state.last_width) << 16
        | _excess(reach, state.widest) << 24
        | _excess(reach, state.usual_width >> 4) << 32
    )


@inline
def _code_form(
    state: Record, slots: Array, weights: Array, coder: Coder, buffer: Buffer, hard: int, form: int
) -> int:
    """Write `form`, or read one if it is negative."""
    net = state.net
    for index in range(i64(net.context_count)):
        salt = index << 1 | hard
        network.aim(net, slots, index, hash_key(state.contexts[index], state.features, salt))
    network.learn(net, slots, weights)
    for index in range(i64(net.context_count)):
        network.read_slot(net, slots, index, hard)
    for index in range(i64(net.selector_count)):
        salt = index << 1 | hard
        network.choose_set(net, index, hash_key(state.selectors[index], state.features, salt))
    return network.code_symbol(net, weights, coder, buffer, form, form < 0)


@inline
def _write(state: Record, out: Bytes, byte: int) -> None:
    if state.written < len(out):
        out[state.written] = byte
    state.written += 1
    state.column = 0 if byte == 10 else state.column + _starts_character(byte)


@inline
def _write_gap(state: Record, out: Bytes, hard: int, form: int) -> None:
    width, stored, wraps = state.column, state.forms[hard, form], False
    for index in range(i64(stored[0])):
        _write(state, out, stored[1 + index])
        wraps |= stored[1 + index] == 10
    if hard:
        state.recent[0], state.recent[2], state.recent[3] = 0, form, state.recent[2]
        state.last_width = state.widest = 0
    elif wraps:
        state.recent[0] = state.recent[1] = form
        state.last_width, state.widest = width, max(state.widest, width)
        # In 16ths: the width of the widest recent line, which is slowly forgotten.
        state.usual_width = max(state.usual_width - 1, width << 4 | 15)


@kernel
def _walk(
    states: Array,
    slots: Array,
    weights: Array,
    text: Bytes,
    choices: Bytes,
    coder: Coder,
    buffer: Buffer,
    out: Bytes,
) -> int:
    """Lay `text` out, encoding `choices` or, if there are none, decoding them."""
    state, decoding, gaps = states[0], len(choices) == 0, 0
    range_steps.start(coder, buffer, decoding)
    for position, byte in enumerate(text):
        if _is_gap(byte):
            hard, form = i64(byte == 10), -1 if decoding else i64(choices[gaps])
            _describe_gap(state, text, position)
            form = _code_form(state, slots, weights, coder, buffer, hard, form)
            _write_gap(state, out, hard, form)
            gaps += 1
        else:
            _write(state, out, byte)
        state.features[BEFORE] = state.features[BEFORE] << u64(8) | u64(byte)
    return 0 if decoding else range_steps.finish(coder, buffer)


def _run(recipe: Recipe, flowed: Flowed, buffer: Buffer, out: Bytes) -> tuple[int, int]:
    """The length of the code, and of the text when laid out."""
    states, inputs = np.zeros(1, _STATE), len(recipe.contexts)
    state = states[0]
    network.configure(state["net"], recipe, inputs)
    for index, context in enumerate(recipe.contexts):
        state["contexts"][index] = key_record(context.key)
    for index, key in enumerate(recipe.selectors):
        state["selectors"][index] = key_record(key)
    for hard, forms in enumerate(flowed.forms):
        for index, form in enumerate(forms):
            state["forms"][hard, index, : 1 + len(form)] = [len(form), *form]
    slots = np.zeros(network.slot_words(recipe), np.int16)
    weights = np.zeros(network.weight_count(recipe, inputs), np.float32)
    text, coder = np.frombuffer(flowed.text, np.uint8), np.zeros(3, np.uint64)
    length = _walk(states, slots, weights, text, readonly(flowed.choices), coder, buffer, out)
    return length, int(state["written"])


def encode(flowed: Flowed, recipe: Recipe = PRESET) -> bytes:
    """All that `decode` needs beside the flowed text."""
    forms = b"".join(
        varints(len(forms)) + b"".join(varints(len(each)) + each for each in forms)
        for forms in flowed.forms
    )
    if all(len(each) == 1 for each in flowed.forms):
        return varints(_PLAIN) + (b"" if flowed.forms == ([SPACE], [LINE_FEED]) else forms)
    buffer = np.empty(8 * len(flowed.choices) + 8, np.uint8)
    length, _ = _run(recipe, flowed, buffer, np.empty(0, np.uint8))
    model = varints(_PRESET) if recipe == PRESET else varints(_INLINE) + recipe.to_bytes()
    return model + forms + buffer[:length].tobytes()


def _read_forms(fields: Fields) -> list[bytes]:
    return [
        bytes(fields.take(fields.number("length of a gap", 1, MAX_FORM_BYTES)))
        for _ in range(fields.number("number of gaps", 1, MAX_FORMS))
    ]


def decode(stored: memoryview, text: bytes, size: int) -> Bytes:
    """The `size` bytes that `text` was flowed from."""
    fields = Fields(stored)
    kind = fields.choice("layout model", (_PLAIN, _PRESET, _INLINE))
    recipe = Recipe.read(fields, CHOICES + 1) if kind == _INLINE else PRESET
    if recipe.slot_bits > _MAX_SLOT_BITS:
        raise CorruptError("the table of a layout model is too large")
    forms = (
        (_read_forms(fields), _read_forms(fields)) if len(stored) > 1 else ([SPACE], [LINE_FEED])
    )
    out = np.empty(size, np.uint8)
    if kind == _PLAIN:
        (space, *_), (line_feed, *_) = forms
        length = len(text) + text.count(SPACE) * (len(space) - 1)
        length += text.count(LINE_FEED) * (len(line_feed) - 1)
        if length == size:
            lines = (line.replace(SPACE, space) for line in text.split(LINE_FEED))
            out[:] = np.frombuffer(line_feed.join(lines), np.uint8)
    else:
        unknown = Flowed(text, forms, np.empty(0, np.uint8))
        _, length = _run(recipe, unknown, np.array(fields.rest(), np.uint8), out)
    if length != size:
        raise CorruptError(f"a piece has {length} bytes in place of {size}")
    return out

"""Choose how to model some bytes: their counts suggest a few kinds, and a sample decides."""

import dataclasses
import itertools
import re
from dataclasses import dataclass

import numpy as np

from kraft.encoder.levels import Level, MixingEffort
from kraft.encoder.pairs import is_wide, join_blanks, join_characters
from kraft.encoder.recipes import TEXT_CONTENTS, Content, recipe_for
from kraft.encoder.strides import find_layout
from kraft.encoder.survey import Counts
from kraft.encoder.trees import build_tree
from kraft.models.mixing.classes import DEFAULT_CLASSES, NEWLINE, OTHER, SEPARATOR, class_table
from kraft.models.mixing.codec import Description
from kraft.models.mixing.engine import Engine
from kraft.models.mixing.presets import PRESETS, SMALL_BINARY, SMALL_TEXT
from kraft.models.mixing.transforms import Calls, Transform
from kraft.models.mixing.tree import NIBBLES
from kraft.models.piece import Bytes

TINY = 4096
"""Below this size, describing a recipe costs more than choosing one gains."""
SMALL = 32_000
"""Below this size the same holds for a tree, and for ordinary text."""
_MIN_SAMPLE, _MAX_SAMPLE, _MAX_STRETCHES, _STRETCH_ROWS = 3_000, 150_000, 8, 6
_PERCENT_AT_LENGTH = {Content.TABLE: 92, Content.LOG: 93}
"""A sample flatters the kinds that learn fast, so the others get this allowance."""
_RIVAL_PERCENT = {Content.RECORD: 20, Content.BINARY: 20}
"""The allowance for a choice in use, 4 if not listed. A database's pages teach each other much."""
_CACHED_SLOT_BITS, _MOST_BITS_CUT = 18, 2
"""A step takes half as long again in a table over 8 MiB. A quarter of the slots cost about 3%."""

_UNPRINTABLE = [byte for byte in range(1, 32) if byte not in b"\t\n\f\r\x1b"]
_EDGES = [(255 << shift & 255) ^ colour for shift in range(1, 8) for colour in (0, 255)]
"""The bytes whose eight pixels change colour once."""
_CR, _LF = b"\r\n"
_NUMBERED = re.compile(rb".{0,22}\d\d")
_PROBE_BYTES = 24_000


@dataclass(frozen=True)
class Choice:
    kind: Content
    separator: int = ord(",")
    stride: int = 1
    sample_bytes: int = 1


NEAR_NOISE = Choice(Content.PACKED, 0)
"""Binary data with even counts, as another compressor leaves it."""


def is_text(counts: Counts) -> bool:
    """Zeros are neutral up to a point, since tar pads text with them."""
    total = counts.sum()
    printable = counts[_UNPRINTABLE].sum() * 100 < total - counts[0] and counts[0] * 2 < total
    return bool(printable or is_wide(counts))


def _line_end(counts: Counts) -> int:
    """Some spreadsheets and old Macs end lines with a carriage return alone."""
    return _CR if counts[_CR] > 2 * counts[_LF] else _LF


def _has_rows(lines: list[bytes], separator: int) -> bool:
    """Whether most lines have as many cells as the line before, or start with a number or a time.

    Byte counts cannot tell: C headers have as many digits and tabs as a log.
    """
    cells = [line.count(separator) for line in lines]
    alike = sum(first == second > 0 for first, second in itertools.pairwise(cells))
    return 2 * max(alike, sum(bool(_NUMBERED.match(line)) for line in lines)) > len(lines)


def _text_choices(data: Bytes, counts: Counts) -> list[Choice]:
    def percent(members: bytes) -> int:
        return int(100 * counts[list(members)].sum() // counts.sum())

    probe, line_end = _sample(data, _PROBE_BYTES, 1).tobytes(), _line_end(counts)
    indented = 4 * probe.count(b"\n\t") > probe.count(b"\n")
    separator = max(b",;|" if indented else b",\t;|", key=counts.__getitem__)
    lines = counts[line_end]
    digits, separators = percent(b"0123456789"), percent(bytes([separator]))
    if percent(b"ACGTNacgtn\r\n") >= 95:
        return [Choice(Content.DNA)]
    if counts @ counts * 50 < counts.sum() ** 2 and not counts[128:].any():  # As even as base64.
        return [Choice(Content.DENSE)]
    if digits < 4 and separators < 4 and not percent(b"<>{}=_\0"):
        return [Choice(Content.PROSE)]
    choices = [Choice(Content.MARKUP)]
    if percent(b" ") < 2 and separators < 1:
        choices.append(Choice(Content.DENSE))
    if digits + separators >= 4 and _has_rows(probe.split(bytes([line_end])), separator):
        if digits >= 4:
            choices.append(Choice(Content.LOG, ord(" ")))
        if counts[separator] >= lines * 9 // 10:
            choices.append(Choice(Content.TABLE, separator))
    if lines * 1000 < counts.sum():
        stride, rows = find_layout(data)[0], data[len(data) // 2 :][:_MAX_SAMPLE]
        if 2 * np.count_nonzero(rows[stride:] == rows[:-stride]) > len(rows):
            choices.append(Choice(Content.RECORD, 0, stride))
    return choices


def _binary_choices(data: Bytes, counts: Counts) -> list[Choice]:
    stride, sample_bytes = find_layout(data)
    # Even bytes in no rows are not worth a slower model.
    if stride <= 4 and counts @ counts * 256 * 2 < 3 * counts.sum() ** 2:
        return [NEAR_NOISE]
    choices = [Choice(kind, 0, stride, sample_bytes) for kind in (Content.RECORD, Content.RASTER)]
    choices.append(Choice(Content.BINARY, 0))
    if counts[_EDGES].sum() * 3 > counts[1:255].sum():
        choices.append(Choice(Content.BITMAP, 0, stride))
    # The commonest opcodes are the two moves, and the call.
    if counts[[0x89, 0x8B]].sum() * 64 > counts.sum() and counts[0xE8] * 512 > counts.sum():
        choices.append(Choice(Content.X86))
    # Text among binary fields, or among the zeros with which tar pads small files.
    if counts[32:127].sum() > min(counts.sum() * 3 // 4, counts[1:].sum() * 9 // 10):
        choices.append(Choice(Content.MARKUP))
    return choices


def _table_bits(updates: int, effort: MixingEffort) -> tuple[int, int]:
    """The sizes of the tables of slots and of matches."""
    bits = max(updates // effort.updates_per_slot, 1 << 15).bit_length()
    if effort.quick and bits <= _CACHED_SLOT_BITS + _MOST_BITS_CUT:
        return min(bits, _CACHED_SLOT_BITS), min(bits - 1, _CACHED_SLOT_BITS)
    return bits, bits + 1


def describe(
    data: Bytes, counts: Counts, choice: Choice, effort: MixingEffort, small: bool
) -> tuple[Bytes, Description]:
    """Transform `data`, whose byte counts these are, and describe its model."""
    size, classes = len(data), {}
    transforms: list[Transform] = []
    if choice.separator not in (0, ord(",")):
        classes = {ord(","): OTHER, choice.separator: SEPARATOR}
    if choice.kind == Content.X86:
        data, transforms = Calls().apply(data), [Calls()]
    if choice.kind in TEXT_CONTENTS:
        classes[_line_end(counts)] = NEWLINE
        running = choice.kind in (Content.PROSE, Content.MARKUP)
        joined = join_characters(data, counts)
        if small and running and not joined.transforms:
            return data, Description(PRESETS[SMALL_TEXT])
        if running:
            joined = join_blanks(joined)
        data, transforms = joined.data, [*joined.transforms]
        classes |= joined.classes
    changes = tuple(each for each in sorted(classes.items()) if DEFAULT_CLASSES[each[0]] != each[1])
    recipe = recipe_for(choice.kind, effort)
    slot_bits, match_bits = _table_bits(len(data) * len(recipe.contexts), effort)
    recipe = dataclasses.replace(
        recipe,
        classes=changes,
        stride=choice.stride,
        sample_bytes=choice.sample_bytes,
        slot_bits=min(recipe.slot_bits, slot_bits),
        match_bits=min(recipe.match_bits, match_bits),
    )
    tree, quick_code = NIBBLES, effort.quick and choice.kind == Content.X86
    if not small and (choice.kind in TEXT_CONTENTS or quick_code):
        tree = build_tree(count_bytes(data) if transforms else counts, class_table(changes))
    return data, Description(recipe, tree, tuple(transforms), size - len(data))


def describe_tiny(data: Bytes) -> Description:
    return Description(PRESETS[SMALL_TEXT if is_text(count_bytes(data)) else SMALL_BINARY])


def count_bytes(data: Bytes) -> Counts:
    # In slices, since NumPy widens its input to eight bytes each.
    counts = np.zeros(256, np.int64)
    for start in range(0, len(data), 1 << 16):
        counts += np.bincount(data[start : start + (1 << 16)], minlength=256)
    return counts


def _sample(data: Bytes, size: int, stride: int) -> Bytes:
    """A few stretches from across `data`, made of whole rows."""
    parts = min(max(size // max(_STRETCH_ROWS * stride, 2 * _MIN_SAMPLE), 1), _MAX_STRETCHES)
    length = -(-size // parts // (2 * stride)) * 2 * stride
    middles = [len(data) * (2 * part + 1) // (2 * parts) for part in range(parts)]
    starts = [max(middle - length // 2, 0) // (2 * stride) * 2 * stride for middle in middles]
    return np.concatenate([data[start : start + length] for start in starts])


def choose(data: Bytes, counts: Counts, level: Level, rivals: list[Choice]) -> Choice:
    """The best choice for `data`. One of `rivals`, being in use already, wins a near tie."""
    text = is_text(counts)
    own = _text_choices(data, counts) if text else _binary_choices(data, counts)
    alike = [each for each in rivals if (each.kind in TEXT_CONTENTS) == text and each != NEAR_NOISE]
    rivals = [each for each in rivals if each in alike or each in own]
    choices = list(dict.fromkeys(rivals + own))
    if len(choices) == 1 or own == [NEAR_NOISE]:
        return own[0]
    size = min(max(len(data) // (level.trial_share * len(choices)), _MIN_SAMPLE), _MAX_SAMPLE)
    sample = _sample(data, size, max(choice.stride for choice in own))
    sample_counts = count_bytes(sample)

    def cost(choice: Choice) -> int:
        transformed, description = describe(
            sample, sample_counts, choice, level.trial or level.mixing, len(data) < SMALL
        )
        engine = Engine(description.recipe, description.tree, len(transformed))
        weight = _PERCENT_AT_LENGTH.get(choice.kind, 100) if choice in own else 100
        weight -= _RIVAL_PERCENT.get(choice.kind, 4) * (choice in rivals)
        return engine.measure(transformed) * weight

    return min(choices, key=cost)

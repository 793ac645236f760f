"""A scan as its reader and its writer see it: the order of its blocks, and its Huffman codes."""

import functools

import numpy as np

from kraft.jit import Array, Record, i64, inline
from kraft.transforms.jpeg.markers import Frame, Scan

ZERO_RUN = 0xF0
"""The symbol for sixteen zeros."""
_MOST_CORRECTIONS = 937

CODE = np.dtype(
    [
        # For each length from 1 to 16: the first 16-bit window past its codes, and what turns
        # one of its codes into an index of `symbols`.
        ("limits", "i4", 16),
        ("offsets", "i4", 16),
        ("symbols", "u1", 256),
        # For each symbol: its code times 32 plus its length, or zero.
        ("words", "u4", 256),
    ]
)
UNIT = np.dtype([(name, "i8") for name in ("first", "per_column", "per_row", "component")])
"""One of the blocks of an MCU: its index in the first MCU, and how that moves with the MCU."""
SCAN = np.dtype(
    [
        ("codes", CODE, 8),
        ("units", UNIT, 64),
        ("last_dc", "i8", 4),
        *[(name, "i8") for name in ("unit_count", "columns", "rows", "restart_interval")],
        *[(name, "i8") for name in ("first", "last", "refines", "shift", "longest_run")],
        # The state: the bit buffer, the run of end-of-band blocks and the correction bits in it.
        *[(name, "i8") for name in ("bits", "bit_count", "position", "failed", "padding")],
        *[
            (name, "i8")
            for name in ("run", "run_bits", "pending", "invented", "mcu", "exception_count")
        ],
    ],
    align=True,
)


@functools.lru_cache(64)
def _code(definition: bytes) -> Array:
    """A table that is missing or overfull has no codes."""
    code, word, index = np.zeros((), CODE), 0, 0
    symbols, words = definition[16:], [0] * 256
    for length, count in enumerate(definition[:16], 1):
        if word + count > 1 << length or index + count > 256:
            return np.zeros((), CODE)
        code["offsets"][length - 1] = index - word
        for rank, symbol in enumerate(symbols[index : index + count]):
            words[symbol] = (word + rank) * 32 + length
        code["limits"][length - 1] = word + count << 16 - length
        word, index = 2 * (word + count), index + count
    code["symbols"][:index], code["words"] = list(symbols), words
    return code


def _units(frame: Frame, scan: Scan) -> tuple[int, int, list[tuple[int, ...]]]:
    """The columns and rows of the scan's MCUs, and their `UNIT`s."""
    units: list[tuple[int, ...]] = []
    for index, component in enumerate(scan.components):
        across, down = frame.samplings[component]
        first, width = sum(frame.block_counts[:component]), frame.columns * across
        if len(scan.components) == 1:
            widest, tallest = map(max, zip(*frame.samplings, strict=True))
            columns = -(-frame.width * across // (8 * widest))
            return columns, -(-frame.height * down // (8 * tallest)), [(first, 1, width, 0)]
        places = (first + y * width + x for y in range(down) for x in range(across))
        units += ((place, across, down * width, index) for place in places)
    return frame.columns, frame.rows, units


def prepare(frame: Frame, scan: Scan) -> Array:
    """An array of one `SCAN`, in its first state."""
    prepared = np.zeros(1, SCAN)
    own = prepared[0]
    own["columns"], own["rows"], units = _units(frame, scan)
    own["units"][: len(units)], own["unit_count"] = units, len(units)
    for index, definition in enumerate(scan.tables):
        own["codes"][index] = _code(definition)
    for name in "first", "last", "refines", "shift", "restart_interval":
        own[name] = getattr(scan, name)
    run_words = own["codes"][1]["words"][:ZERO_RUN:16].tolist()
    sizes = (size for size, word in enumerate(run_words) if word and scan.first)
    own["longest_run"] = (2 << max(sizes, default=0)) - 1
    return prepared


@inline
def block_of(unit: Record, row: int, column: int) -> int:
    return i64(unit.first + row * unit.per_row + column * unit.per_column)


@inline
def restart_is_due(scan: Record) -> bool:
    return bool(scan.restart_interval and scan.mcu and not scan.mcu % scan.restart_interval)


@inline
def restart_marker(scan: Record) -> int:
    return i64(0xD0 + (scan.mcu // scan.restart_interval - 1 & 7))


@inline
def run_is_full(scan: Record) -> bool:
    """Whether libjpeg would end the run here. It also counts the correction bits afresh."""
    full = scan.run_bits > _MOST_CORRECTIONS
    if full:
        scan.run_bits = 0
    return bool(full or scan.run >= scan.longest_run)

"""Decode the Huffman code of a scan into blocks of 64 coefficients, in zigzag order.

Only an encoder runs this. It notes the choices that the writer could not guess, and it may
misread odd data, since the result is written again and compared.
"""

from kraft.jit import Array, Record, i64, inline, kernel, outline
from kraft.jit.lanes import load
from kraft.jit.moves import count_true
from kraft.transforms.jpeg import scans
from kraft.transforms.jpeg.scans import ZERO_RUN

SAW_ZEROS, _SAW_ONES = 1, 2
"""The flags that are left in `padding`."""


@outline
def _fill(scan: Record, data: Array) -> None:
    """Take bytes up to a marker or the end. `invented` counts the zero bits from there on."""
    while scan.bit_count <= 48:
        position, byte = scan.position, 0
        if position < len(data) and data[position] != 0xFF:
            byte, scan.position = i64(data[position]), position + 1
        elif position + 1 < len(data) and not data[position + 1]:
            byte, scan.position = 0xFF, position + 2
        else:
            scan.invented += 8
        scan.bits, scan.bit_count = scan.bits << 8 | byte, scan.bit_count + 8


@inline
def _take(scan: Record, data: Array, count: int) -> int:
    """Requires a count of at most 16."""
    if scan.bit_count < 16:
        _fill(scan, data)
    scan.bit_count -= count
    return i64(scan.bits >> scan.bit_count & (1 << count) - 1)


@inline
def _symbol(scan: Record, data: Array, code: Record) -> int:
    window = _take(scan, data, 16)
    shorter = count_true(load(code.limits, 0) <= window)
    if shorter == 16:
        scan.failed = 1
        return 0
    scan.bit_count += 15 - shorter
    return i64(code.symbols[code.offsets[shorter] + (window >> 15 - shorter)])


@inline
def _signed(scan: Record, data: Array, size: int) -> int:
    value = _take(scan, data, size)
    return value if 2 * value >> size else value + 1 - (1 << size)


@inline
def _read_dc(scan: Record, data: Array, block: Array, component: int) -> None:
    if scan.refines:
        block[0] |= _take(scan, data, 1) << scan.shift
    else:
        size = _symbol(scan, data, scan.codes[2 * component]) & 15
        scan.last_dc[component] += _signed(scan, data, size)
        block[0] = scan.last_dc[component] << scan.shift


@inline
def _skip(scan: Record, data: Array, block: Array, k: int, zeros: int) -> int:
    """The place that follows so many zeros from `k` on. Earlier values get a correction bit."""
    if not scan.refines:
        return k + zeros
    while k <= scan.last and (block[k] or zeros):
        if block[k]:
            bit = _take(scan, data, 1) << scan.shift
            block[k] += bit if block[k] > 0 else -bit
            scan.run_bits += 1
        else:
            zeros -= 1
        k += 1
    return k


@inline
def _note_exception(scan: Record, exceptions: Array) -> None:
    exceptions[scan.exception_count] = scan.mcu
    scan.exception_count += 1


@inline
def _read_ac(
    scan: Record, data: Array, block: Array, code: Record, left: int, exceptions: Array
) -> int:
    """Read a block, given and returning how many blocks are `left` of an end-of-band run."""
    k = first = max(scan.first, 1)
    if left and scans.run_is_full(scan):
        _note_exception(scan, exceptions)
    while not left and k <= scan.last:
        symbol = _symbol(scan, data, code)
        zeros, size = symbol >> 4, symbol & 15
        if size or symbol == ZERO_RUN:
            value = _signed(scan, data, size) << scan.shift
            k, scan.run = _skip(scan, data, block, k, zeros) + 1, 0
            if k > scan.last + 1:
                scan.failed = 1
            elif size:
                block[k - 1] = value
        else:
            left = (1 << zeros) + _take(scan, data, zeros)
            if k == first and scan.run and not scans.run_is_full(scan):
                _note_exception(scan, exceptions)
            scan.run = scan.run_bits = 0
    if not left:
        return 0
    _skip(scan, data, block, k, 64)
    scan.run += 1
    return left - 1


@inline
def _align(scan: Record, data: Array) -> None:
    """Drop the bits that pad a byte, and note whether any were ones."""
    count = scan.bit_count & 7
    scan.padding |= _SAW_ONES if _take(scan, data, count) else SAW_ZEROS * (count > 0)


@inline
def _restart(scan: Record, data: Array) -> None:
    _align(scan, data)
    _fill(scan, data)
    after = scan.position + 2
    if scan.bit_count != scan.invented or after > len(data):
        scan.failed = 1
    else:
        scan.failed |= data[after - 1] != scans.restart_marker(scan)
        scan.position, scan.bit_count, scan.invented, scan.run = after, 0, 0, 0
        scan.last_dc[:] = 0


@kernel
def read_scan(prepared: Array, data: Array, blocks: Array, exceptions: Array) -> None:
    """Add a scan to `blocks`, up to where it fails. `exceptions` needs room for every MCU."""
    scan, left = prepared[0], 0
    for row in range(scan.rows):
        for column in range(scan.columns):
            if scans.restart_is_due(scan):
                _restart(scan, data)
                left = 0
            for index in range(scan.unit_count):
                if scan.failed or scan.bit_count < scan.invented:
                    scan.failed = 1
                    return
                unit = scan.units[index]
                block = blocks[scans.block_of(unit, row, column)]
                if not scan.first:
                    _read_dc(scan, data, block, unit.component)
                if scan.last:
                    code = scan.codes[2 * unit.component + 1]
                    left = _read_ac(scan, data, block, code, left, exceptions)
                    scan.failed |= left > 0 and not scan.first
            scan.mcu += 1
    _align(scan, data)


@kernel
def drop_zeros(blocks: Array, lengths: Array) -> None:
    """Find how many values each block has before it ends in zeros, at least one."""
    for index in range(len(blocks)):
        length = 0
        for k in range(64):
            length = max(length, k if blocks[index, k] else 0)
        lengths[index] = length + 1


@kernel
def gather_values(blocks: Array, lengths: Array, values: Array) -> None:
    position = 0
    for index in range(len(blocks)):
        for k in range(lengths[index]):
            values[position + k] = blocks[index, k]
        position += lengths[index]

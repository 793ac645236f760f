"""Write the Huffman code of a scan from its coefficients, as libjpeg would.

A sequential scan is a first DC scan and a first AC scan in one, whose runs are one block long.
"""

from kraft.jit import Array, Record, i64, inline, kernel, outline, u64
from kraft.jit.integers import bit_length
from kraft.transforms.jpeg import scans
from kraft.transforms.jpeg.scans import ZERO_RUN

MOST_PENDING = 63 << 15
"""The correction bits of the longest run."""


@inline
def _put_byte(scan: Record, out: Array, byte: int) -> None:
    if scan.position < len(out) and not scan.failed:
        out[u64(scan.position)] = byte
        scan.position += 1


@outline
def _drain(scan: Record, out: Array) -> None:
    while scan.bit_count >= 8:
        scan.bit_count -= 8
        byte = scan.bits >> scan.bit_count & 0xFF
        _put_byte(scan, out, byte)
        if byte == 0xFF:
            _put_byte(scan, out, 0)


@inline
def _put(scan: Record, out: Array, value: int, count: int) -> None:
    """The low `count` bits of `value`, at most 17."""
    scan.bits = scan.bits << count | value & (1 << count) - 1
    scan.bit_count += count
    if scan.bit_count > 40:
        _drain(scan, out)


@inline
def _put_symbol(scan: Record, out: Array, code: Record, symbol: int) -> None:
    word = i64(code.words[u64(symbol & 255)])
    if not word:
        _drain(scan, out)
        scan.failed = 1
    _put(scan, out, word >> 5, word & 31)


@inline
def _put_value(scan: Record, out: Array, code: Record, zeros: int, value: int) -> None:
    size = bit_length(abs(value))
    _put_symbol(scan, out, code, 16 * zeros + size)
    _put(scan, out, value - (value < 0), size)


@inline
def _put_corrections(scan: Record, out: Array, pending: Array) -> None:
    for index in range(scan.pending):
        _put(scan, out, i64(pending[index]), 1)
    scan.pending = 0


@outline
def _end_run(scan: Record, out: Array, code: Record, pending: Array) -> None:
    if scan.run:
        size = bit_length(scan.run) - 1
        _put_symbol(scan, out, code, 16 * size)
        _put(scan, out, scan.run, size)
        _put_corrections(scan, out, pending)
    scan.run = scan.run_bits = 0


@inline
def _write_dc(scan: Record, out: Array, value: int, component: int) -> None:
    if scan.refines:
        _put(scan, out, value, 1)
    else:
        _put_value(scan, out, scan.codes[2 * component], 0, value - scan.last_dc[component])
        scan.last_dc[component] = value


@inline
def _magnitude(scan: Record, block: Array, k: int) -> int:
    return abs(i64(block[u64(k)])) >> i64(scan.shift)


@inline
def _is_new(scan: Record, magnitude: int) -> bool:
    return magnitude == 1 if scan.refines else magnitude > 0


@inline
def _run_ends(scan: Record, exceptions: Array) -> bool:
    """Whether the run ends before a block that could join it."""
    index = scan.exception_count
    excepted = index < len(exceptions) and exceptions[index] == scan.mcu
    scan.exception_count += excepted
    return bool(scans.run_is_full(scan) != excepted or scan.run >= scan.longest_run)


@inline
def _write_ac(
    scan: Record, out: Array, block: Array, code: Record, pending: Array, exceptions: Array
) -> None:
    first, stop = max(scan.first, 1), min(scan.last + 1, len(block))
    end, zeros = max(stop, first), 0
    while end > first and not _is_new(scan, _magnitude(scan, block, end - 1)):
        end -= 1
    if scan.run and (end > first or _run_ends(scan, exceptions)):
        _end_run(scan, out, code, pending)
    for k in range(first, end):
        magnitude = _magnitude(scan, block, k)
        if not magnitude:
            zeros += 1
            continue
        while zeros > 15:
            _put_symbol(scan, out, code, ZERO_RUN)
            _put_corrections(scan, out, pending)
            zeros -= 16
        if _is_new(scan, magnitude):
            _put_value(scan, out, code, zeros, magnitude if block[u64(k)] > 0 else -magnitude)
            _put_corrections(scan, out, pending)
            zeros = 0
        else:
            pending[scan.pending] = magnitude
            scan.pending += 1
    if end <= scan.last:
        scan.run += 1
        for k in range(end, stop):
            if _magnitude(scan, block, k):
                pending[scan.pending] = _magnitude(scan, block, k)
                scan.pending, scan.run_bits = scan.pending + 1, scan.run_bits + 1
        if not scan.first:
            _end_run(scan, out, code, pending)


@inline
def _align(scan: Record, out: Array, pending: Array) -> None:
    _end_run(scan, out, scan.codes[1], pending)
    _put(scan, out, scan.padding, -scan.bit_count & 7)
    _drain(scan, out)


@kernel
def write_scan(
    prepared: Array,
    blocks: tuple[Array, Array, Array],
    exceptions: Array,
    pending: Array,
    out: Array,
) -> int:
    """Write until `out` is full, the scan ends or a symbol has no code. Return the length.

    `blocks` has the start and the length of each block, and the values that these point to.
    """
    scan, (starts, lengths, values) = prepared[0], blocks
    for row in range(scan.rows):
        for column in range(scan.columns):
            if scan.failed or scan.position == len(out):
                return i64(scan.position)
            if scans.restart_is_due(scan):
                _align(scan, out, pending)
                _put_byte(scan, out, 0xFF)
                _put_byte(scan, out, scans.restart_marker(scan))
                scan.last_dc[:] = 0
            for index in range(scan.unit_count):
                unit = scan.units[index]
                place = scans.block_of(unit, row, column)
                block = values[starts[place] : starts[place] + lengths[place]]
                if not scan.first:
                    _write_dc(scan, out, i64(block[0]) >> scan.shift, unit.component)
                if scan.last:
                    code = scan.codes[2 * unit.component + 1]
                    _write_ac(scan, out, block, code, pending, exceptions)
            scan.mcu += 1
    _align(scan, out, pending)
    return i64(scan.position)

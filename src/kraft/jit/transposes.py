"""Transpose a matrix, a tile of SIMD vectors at a time."""

from typing import Any

from numba import types

from kraft.jit.compiler import Array, kernel
from kraft.jit.lanes import WIDTH, Lanes, address_of, intrinsic
from kraft.jit.moves import constants

_HALF = WIDTH // 2


@intrinsic
def _move_tile(_: Any, target: Any, to: Any, rows: Any, source: Any, at: Any, columns: Any) -> Any:
    """Interleaving the upper rows with the lower, four times over, transposes sixteen of them."""
    lanes, index = Lanes(source.dtype), types.int64

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        def addresses(kind: Any, array: Any, first: Any, stride: Any) -> list[Any]:
            starts = (builder.add(first, builder.mul(stride, stride.type(k))) for k in range(WIDTH))
            return [address_of(context, builder, kind, array, each, lanes) for each in starts]

        tile = [builder.load(each, align=1) for each in addresses(source, *args[3:])]
        halves = [[first + k // 2 + k % 2 * WIDTH for k in range(WIDTH)] for first in (0, _HALF)]
        for _ in range(4):
            pairs = zip(tile[:_HALF], tile[_HALF:], strict=True)
            tile = [builder.shuffle_vector(*x, constants(half)) for x in pairs for half in halves]
        for row, address in zip(tile, addresses(target, *args[:3]), strict=True):
            builder.store(row, address, align=1)

    return types.void(target, index, index, source, index, index), build


@kernel
def transpose(target: Array, source: Array, rows: int) -> None:
    """`source` has so many `rows`. Both are flat and contiguous, and equal in type and length."""
    columns = len(source) // rows
    if min(rows, columns) < WIDTH:
        for index in range(len(source)):
            target[index % columns * rows + index // columns] = source[index]
        return
    # The last tiles overlap those before them.
    for top in range(0, rows, WIDTH):
        for left in range(0, columns, WIDTH):
            row, column = min(top, rows - WIDTH), min(left, columns - WIDTH)
            _move_tile(target, column * rows + row, rows, source, row * columns + column, columns)

"""What a column's links see: for each of its cells, the latest cell of an earlier column."""

from kraft.jit import Array, Record, inline, outline, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import select
from kraft.models.columns.tree import NO_LINK, ROOT_LINK, Tree, View

CHUNK = 2048
"""Links are followed for so many cells at a time. A run ends with its chunk."""
_VIEWS = len(View)


@inline
def _magnitude(value: int) -> int:
    """A value's sign, its bit length and the two bits after its first."""
    sign = value >> 63
    width = max(bit_length(value ^ sign) - 3, 0)
    return 4 * width + ((value ^ sign) >> width) ^ sign


@inline
def latest(rows: Array, cell: int, stop: int, row: int) -> int:
    """The last cell from `cell` on that is in `row` or before it, or else `cell`. It gallops."""
    stride = 1
    while cell + stride < stop and rows[u64(cell + stride)] <= row:
        cell, stride = cell + stride, 2 * stride
    while stride > 1:
        stride >>= 1
        ahead = min(cell + stride, stop - 1)
        cell = select(rows[u64(ahead)] <= row, ahead, cell)
    return cell


@outline
def _follow(tree: Tree, column: Record, link: int, start: int, seen: Array) -> None:
    """Fill `seen` with what a link sees from the column's cell `start` on."""
    distance, view = divmod(link + 1, _VIEWS)
    source = tree.columns[0 if link == ROOT_LINK else column.index - distance]
    if link == NO_LINK or not source.count:
        for index in range(len(seen)):
            seen[index] = 0
        return
    if source.count == column.count:
        first = source.first + start
        for index in range(len(seen)):
            seen[index] = first + index
    else:
        cell, stop = source.first, source.first + source.count
        for index in range(len(seen)):
            row = tree.rows[u64(column.first + start + index)]
            seen[index] = cell = row if link == ROOT_LINK else latest(tree.rows, cell, stop, row)
    for index in range(len(seen)):
        if link == ROOT_LINK or view == View.VALUE:
            seen[index] = tree.values[u64(seen[index])]
        elif view == View.RANK:
            seen[index] = tree.ranks[u64(seen[index])]
        else:
            seen[index] = _magnitude(tree.values[u64(seen[index])])


@outline
def follow_links(
    tree: Tree, column: Record, seen: Array, links: int, start: int, count: int, first: bool
) -> None:
    """Follow the first few links for a chunk. What an unused one sees stays 0 after the `first`."""
    codes = (
        column.parent,
        column.other_parent,
        column.selector,
        column.reference,
        column.hint,
        column.hint1,
        column.hint2,
        column.hint3,
    )
    for link in range(links):
        if codes[link] or first:
            _follow(tree, column, codes[link], start, seen[link * CHUNK : link * CHUNK + count])

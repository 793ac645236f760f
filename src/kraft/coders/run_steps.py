"""The range coder for a run of intervals, with its state in registers and no branch to mispredict.

These steps change no byte of a payload. Near the ends of a buffer, and for a certain or very rare
symbol or a long carry, a kernel takes those of `steps.py`.
"""

from kraft.coders.range_steps import CURSOR, FULL_SPAN, LOW, SPAN, WINDOW_BYTES, Buffer, Coder
from kraft.coders.steps import MAX_BYTES, PRECISION, TOTAL, range_put
from kraft.jit import Array, i64, inline, kernel, u64
from kraft.jit.lanes import leading_zeros, load_word, select
from kraft.jit.moves import store_word, swap_bytes

State = tuple[int, int, int, int]
"""A coder's `low`, its span before renormalising, the width of a slot, and its cursor."""


@inline
def take_out(coder: Coder) -> State:
    return coder[LOW], coder[SPAN], coder[SPAN] >> u64(PRECISION), i64(coder[CURSOR])


@inline
def _shift(span: int) -> int:
    """How many bits renormalising moves the window on: 0, 16 or 32."""
    return u64(leading_zeros(span) & 48)


@inline
def put_back(coder: Coder, state: State) -> None:
    low, span, _, cursor = state
    coder[LOW], coder[SPAN], coder[CURSOR] = low, span << _shift(span), cursor


@inline
def _joined(upper: int, lower: int, shift: int) -> int:
    """The upper of two words, after both are shifted left."""
    return upper << shift | lower >> u64(1) >> (shift ^ u64(63))


@inline
def _renormalised(low: int, span: int, cursor: int, incoming: int) -> State:
    """The next symbol waits only for the width of a slot, so that does not wait for `_shift`.

    The mask keeps LLVM from turning the choice into a slower shift by a variable.
    """
    slot = select(span >> u64(48) == 0, span >> u64(16) & u64(TOTAL - 1), span >> u64(PRECISION))
    return _joined(low, incoming, _shift(span)), span, slot, cursor + i64(_shift(span) >> u64(3))


@inline
def _goes_on(state: State) -> bool:
    """After a move of 32 bits, the slot's width is wrong, and the state must be put back."""
    return state[1] >> u64(PRECISION) > 0


@inline
def _put_run(coder: Coder, buffer: Buffer, starts: Array, sizes: Array, picks: Array) -> int:
    """As `write_picks`, as far as it can. Return how many that was."""
    state, cursor, done = take_out(coder), i64(coder[CURSOR]), 0
    if not WINDOW_BYTES <= cursor <= len(buffer) - MAX_BYTES * len(picks):
        return 0
    # The last eight bytes written take the carries, as long as they have a zero bit.
    written = swap_bytes(load_word(buffer, cursor - WINDOW_BYTES))
    if written == FULL_SPAN:
        return 0
    for pick in picks:
        low, _, slot, cursor = state
        skip, span = slot * u64(starts[pick]), slot * u64(sizes[pick])
        low += skip
        written += u64(low < skip)
        store_word(buffer, cursor - WINDOW_BYTES, swap_bytes(written))
        state = _renormalised(low, span, cursor, u64(0))
        written, done = _joined(written, low, _shift(span)), done + 1
        if written == FULL_SPAN or not _goes_on(state):
            break
    put_back(coder, state)
    store_word(buffer, state[3] - WINDOW_BYTES, swap_bytes(written))
    return done


@kernel
def write_picks(coder: Coder, buffer: Buffer, starts: Array, sizes: Array, picks: Array) -> None:
    """Encode the intervals at `picks`, which are not certain."""
    position = 0
    while position < len(picks):
        range_put(coder, buffer, starts[picks[position]], sizes[picks[position]])
        position += 1 + _put_run(coder, buffer, starts, sizes, picks[position + 1 :])


@inline
def may_take(state: State, buffer: Buffer) -> bool:
    return _goes_on(state) and state[3] + 2 * WINDOW_BYTES <= len(buffer)


@inline
def peek_in_run(state: State) -> int:
    """A slot of the next symbol, or 2**32 or more if the payload is damaged."""
    return i64(state[0] // state[2])


@inline
def take_in_run(state: State, buffer: Buffer, start: int, size: int) -> State:
    """Requires `may_take`, and that `size` is below 2**32."""
    offset, _, slot, cursor = state
    incoming = swap_bytes(load_word(buffer, cursor + WINDOW_BYTES))
    return _renormalised(offset - slot * u64(start), slot * u64(size), cursor, incoming)

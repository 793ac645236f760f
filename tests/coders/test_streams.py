"""The range coder and the ANS stack: alone, in batches, in one call and from users' kernels."""

import copy
import io
import itertools

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kraft.coders import (
    AnsStack,
    BatchAnsStack,
    BatchRangeDecoder,
    BatchRangeEncoder,
    Bernoulli,
    Categorical,
    IntegerCdf,
    QuantizedGaussian,
    RangeDecoder,
    RangeEncoder,
    Uniform,
    decode,
    encode,
    range_steps,
    steps,
)
from kraft.errors import CorruptError, KraftError, SymbolError, TruncatedError

TOTAL = 2**32
ZIPF = 1 / np.arange(1, 257) / (1 / np.arange(1, 257)).sum()
quick = settings(deadline=None, derandomize=True, database=None, max_examples=150)
edges = st.one_of(st.integers(0, 3), st.integers(0, TOTAL - 1), st.integers(TOTAL - 4, TOTAL - 1))
intervals = st.lists(st.tuples(edges, edges).map(lambda e: (min(e), max(e) + 1 - min(e))))


def reference_range_payload(parts):
    """The range coder in Python's integers, which need no carry. A part gives (skip, span)."""
    low, span, length = 0, 2**64 - 1, 8
    for part in parts:
        skip, span = part(span)
        low += skip
        while span < 2**48:
            low, span, length = low << 16, span << 16, length + 2
    for dropped in 8, 7, 6:
        point = -(-low >> 8 * dropped)
        if point << 8 * dropped < low + span:
            return point.to_bytes(length - dropped, "big")


def reference_ans_payload(pushed, state):
    words = b""
    for start, size in pushed:
        while state >> 32 >= size:
            words, state = words + (state & 0xFFFF).to_bytes(2, "little"), state >> 16
        state = (state // size << 32) + state % size + start
    return words + state.to_bytes(8, "little").rstrip(b"\0")


def owning(start, size):
    """A distribution in which the symbol 0 has this interval."""
    return IntegerCdf(sorted({0, start, start + size, TOTAL}), low=-(start > 0))


@quick
@given(intervals)
def test_range_coder_follows_the_reference(message):
    encoder = RangeEncoder()
    for interval in message:
        encoder.encode(0, owning(*interval))
    parts = [lambda s, a=a, n=n: ((s >> 32) * a, (s >> 32) * n) for a, n in message if n < TOTAL]
    assert encoder.finish() == reference_range_payload(parts)
    decoder = RangeDecoder(encoder.finish())
    assert [decoder.decode(owning(*interval)) for interval in message] == [0] * len(message)
    assert decoder.bits == encoder.bits and decoder.at_end


@quick
@given(intervals, st.integers(TOTAL, 2**64 - 1))
def test_ans_follows_the_reference(message, state):
    stack = AnsStack(state.to_bytes(8, "little"))
    for interval in message:
        stack.push(0, owning(*interval))
    assert stack.to_bytes() == reference_ans_payload(message, state)
    stack = AnsStack(stack.to_bytes())
    assert [stack.pop(owning(*interval)) for interval in message[::-1]] == [0] * len(message)
    assert int.from_bytes(stack.to_bytes(), "little") == state


def test_small_states_are_ranked_by_their_mirror_images():
    start, size = 1_234_567_890, 987_654_321
    inside = [n for n in range(2000) if start <= int(f"{n:032b}"[::-1], 2) < start + size]
    for rank, state in enumerate(inside):
        stack = AnsStack(rank.to_bytes(2, "little"))
        stack.push(0, owning(start, size))
        assert int.from_bytes(stack.to_bytes(), "little") == state


@numba.njit
def code_bits(buffer, chances, bits, decoding):
    coder = np.empty(3, np.uint64)
    range_steps.start(coder, buffer, decoding)
    for index in range(len(bits)):
        bits[index] = range_steps.code_bit(coder, buffer, chances[index], bits[index], decoding)
        range_steps.renormalise(coder, buffer, decoding)
    return 0 if decoding else range_steps.finish(coder, buffer)


@quick
@given(st.lists(st.tuples(st.sampled_from([1, 2, 999, 2**15, 2**16 - 1]), st.integers(0, 1))))
def test_bit_steps_follow_the_reference_and_stay_in_their_buffer(message):
    def part(chance, bit):
        return lambda s: (
            (0, (s >> 16) * chance) if bit else ((s >> 16) * chance, s - (s >> 16) * chance)
        )

    chances, bits = np.array(message, np.int64).reshape(-1, 2).T.copy()
    expected = reference_range_payload(itertools.starmap(part, message))
    buffer = np.zeros(len(expected) + 4, np.uint8)
    assert code_bits(buffer[: len(expected) // 2], chances, bits, False) == len(expected)
    assert not buffer[len(expected) // 2 :].any()
    assert buffer[: code_bits(buffer, chances, bits, False)].tobytes() == expected
    read = np.zeros_like(bits)
    code_bits(buffer[: len(expected)], chances, read, True)
    assert np.array_equal(read, bits)


def test_every_short_message_is_restored():
    for distribution in Categorical([0.6, 0.3, 0.1]), Uniform(3), Categorical([0, 1, 0]):
        for length in range(7):
            for message in map(list, itertools.product(range(3), repeat=length)):
                payload, stack = encode(message, distribution), AnsStack()
                assert decode(payload, distribution, length).tolist() == message
                stack.push(message, distribution)
                assert stack.pop(distribution, length).tolist() == message and stack.bits == 0


def test_short_messages_waste_under_a_byte():
    excess = []
    for message in np.random.default_rng(0).choice(256, (300, 20), p=ZIPF):
        stack = AnsStack()
        stack.push(message, Categorical(ZIPF))
        payloads = encode(message, Categorical(ZIPF)), stack.to_bytes()
        excess.append([len(each) + np.log2(ZIPF[message]).sum() / 8 for each in payloads])
    assert np.mean(excess, 0).max() < 1 and np.max(excess) < 2


@pytest.mark.parametrize("count", [2**16 - 1, 2**16, 300_001, 2_000_000])
@pytest.mark.parametrize(
    "distribution",
    [
        Categorical(ZIPF),
        Categorical(np.arange(1, 9999) ** -2.0),
        QuantizedGaussian(0.3, 3, -128, 127),
        Bernoulli(1e-4),
        Uniform(5000),
    ],
    ids=repr,
)
def test_long_messages_stay_near_the_ideal_length(distribution, count):
    p = distribution.frequencies() / TOTAL
    symbols = np.random.default_rng(count).choice(len(p), count, p=p) + distribution.low
    payload, ideal = encode(symbols, distribution), distribution.bits(symbols) / 8
    assert abs(len(payload) - ideal) <= 0.0005 * ideal + 2
    assert np.array_equal(decode(payload, distribution, count), symbols)


def test_a_long_message_is_in_vectors_and_refuses_damage():
    p = ZIPF**2 / (ZIPF**2).sum()
    distribution = Categorical(np.append(p, 0), low=-3)
    symbols = np.random.default_rng(1).choice(256, 1_500_000, p=p) - 3
    symbols[7] = distribution.high
    payload = encode(symbols, distribution)
    assert payload[:2] == bytes([12, 22])  # The precision, and a cutoff that pools rare symbols.
    assert np.array_equal(decode(payload, distribution, len(symbols)), symbols)
    headers = [bytes([precision, cutoff]) for precision in (1, 10, 16) for cutoff in (0, 32, 99)]
    for damaged in [b"", payload[:1], payload[:-1], *(each + payload[2:] for each in headers)]:
        with pytest.raises(KraftError):
            decode(damaged, distribution, len(symbols))
    symbols[9] = -4
    with pytest.raises(SymbolError, match="symbol -4 at position 9"):
        encode(symbols, distribution)


def test_a_wrong_count_or_distribution_is_refused():
    symbols = np.arange(100) % 7
    payload = encode(symbols, Uniform(7))
    with pytest.raises(TruncatedError):
        decode(payload, Uniform(7), 120)
    with pytest.raises(CorruptError):
        decode(payload, Uniform(7), 80)
    with pytest.raises(SymbolError, match="count"):
        decode(payload, Uniform(7))
    checked = encode(symbols, Uniform(7), checked=True)
    assert np.array_equal(decode(checked, Uniform(7), 100, checked=True), symbols)
    with pytest.raises(CorruptError, match="checksum"):
        decode(checked, Categorical([1] * 6 + [1.0001]), 100, checked=True)


def test_a_failed_call_changes_nothing():
    encoder, rows = RangeEncoder(), np.ones((50, 9))
    encoder.encode([8] * 50, Categorical(rows))
    payload, rows[49] = encoder.finish(), 0
    for symbols, distribution in ([1] * 50, Categorical(rows)), (9, Categorical(rows[0])):
        with pytest.raises(KraftError):
            encoder.encode(symbols, distribution)
    assert encoder.finish() == payload
    decoder = RangeDecoder(payload)
    for distribution in Categorical(rows), Uniform(2**30):
        with pytest.raises(KraftError):
            decoder.decode(distribution, 50)
    assert decoder.decode(Categorical(rows[0]), 50).tolist() == [8] * 50
    with pytest.raises(TruncatedError):
        for _ in range(20):
            bits = decoder.bits
            decoder.decode(Categorical(rows[0]))
    assert decoder.bits == bits


def test_single_symbols_give_the_bytes_of_an_array():
    rows = np.random.default_rng(4).random((600, 256))
    symbols, encoder = np.arange(600) % 256 - 7, RangeEncoder()
    forms = itertools.cycle([int, np.int16, np.atleast_1d, float])
    for symbol, row in zip(symbols, rows, strict=True):
        encoder.encode(next(forms)(symbol), Categorical(row, low=-7))
    assert encoder.finish() == encode(symbols, Categorical(rows, low=-7))
    decoder = RangeDecoder(encoder.finish())
    assert [decoder.decode(Categorical(row, low=-7)) for row in rows] == symbols.tolist()
    for stranger in -8, 249, 2**40, 2**70, np.uint64(2**63):
        with pytest.raises(SymbolError):
            encoder.encode(stranger, Categorical(rows[0], low=-7))


@pytest.mark.parametrize(
    "source",
    [np.random.default_rng(0).bytes(6000), b"\x80" + bytes(300) + b"\xff" * 100 + bytes(9000)],
    ids=["noise", "long carries"],
)
@pytest.mark.parametrize("weights", [[5, 3, 1, 1], [1, 1e-9, 1, 1e-6, 1]])
def test_a_run_in_registers_gives_the_bytes_and_symbols_of_single_steps(source, weights):
    distribution, single, run = (
        Categorical(weights, low=-2),
        RangeEncoder(),
        RangeEncoder(),
    )
    stepper = RangeDecoder(source)
    symbols = [stepper.decode(distribution) for _ in range(2100)]
    assert RangeDecoder(source).decode(distribution, 2100).tolist() == symbols
    symbols += np.random.default_rng(1).integers(-2, len(weights) - 2, 500).tolist()
    for symbol in symbols:
        single.encode(symbol, distribution)
    run.encode(symbols, distribution)
    assert run.finish() == single.finish()
    assert decode(run.finish(), distribution, len(symbols)).tolist() == symbols


def test_a_copy_goes_its_own_way():
    encoder = RangeEncoder()
    encoder.encode(1, Categorical(ZIPF))
    other = copy.deepcopy(encoder)
    other.encode(2, Categorical(ZIPF))
    other.encode([3], Categorical(ZIPF))
    assert encoder.finish() == encode([1], Categorical(ZIPF))
    assert other.finish() == encode([1, 2, 3], Categorical(ZIPF))


def test_an_unbounded_stream_goes_through_a_file():
    chunks = np.random.default_rng(2).choice([0, 128, 255], (4000, 40), p=[0.1, 0.1, 0.8])
    whole, drained, file = RangeEncoder(), RangeEncoder(), io.BytesIO()
    whole.encode(chunks, Uniform(256))
    for chunk in chunks:
        drained.encode(chunk, Uniform(256))
        file.write(drained.drain())
        assert len(drained.finish()) < 100
    file.write(drained.finish())
    assert file.getvalue() == whole.finish() and drained.bits == whole.bits
    file.seek(0)
    decoder = RangeDecoder(file)
    assert file.tell() < chunks.size
    assert np.array_equal([decoder.decode(Uniform(256), 40) for _ in chunks], chunks)
    assert decoder.at_end
    with pytest.raises(TruncatedError):
        decoder.decode(Uniform(256), 4)


def test_a_batch_is_its_streams_side_by_side():
    random = np.random.default_rng(3)
    rows, first = random.random((4, 30)), random.integers(30, size=4)
    runs, some = random.integers(99, size=(2, 500)), [3, 1]
    encoder, stacks = BatchRangeEncoder(4), BatchAnsStack(4)
    for write in encoder.encode, stacks.push:
        write(first, Categorical(rows))
        write(runs, Uniform(99), streams=some)
    for stream in range(4):
        alone, stack = RangeEncoder(), AnsStack()
        for write in alone.encode, stack.push:
            write(first[stream], Categorical(rows[stream]))
            write(runs[some.index(stream)] if stream in some else [], Uniform(99))
        assert (encoder.finish()[stream], encoder.bits[stream]) == (alone.finish(), alone.bits)
        assert (stacks.to_bytes()[stream], stacks.bits[stream]) == (stack.to_bytes(), stack.bits)
    decoder, stacks = BatchRangeDecoder(encoder.finish()), BatchAnsStack(stacks.to_bytes())
    assert np.array_equal(decoder.decode(Categorical(rows)), first)
    assert np.array_equal(decoder.decode(Uniform(99), runs.shape, streams=some), runs)
    assert np.array_equal(stacks.pop(Uniform(99), runs.shape, streams=some), runs)
    assert np.array_equal(stacks.pop(Categorical(rows)), first)
    assert stacks.pop(Uniform(9), streams=[]).shape == (0,)
    for streams in None, [0, 0], [0, 4], [-1, 0], [True, False]:
        with pytest.raises(SymbolError, match="streams"):
            encoder.encode([1, 2], Uniform(9), streams=streams)


@numba.njit
def push_and_pop_bytes(coder, buffer, pushed, popped):
    for byte in pushed:
        steps.ans_push(coder, buffer, np.int64(byte) << 24, 1 << 24)
    for index in range(len(popped)):
        popped[index] = steps.ans_peek(coder) >> 24
        steps.ans_pop(coder, buffer, np.int64(popped[index]) << 24, 1 << 24)


def test_a_users_kernel_shares_a_stack():
    stack, data, popped = AnsStack(), np.arange(1000).astype(np.uint8), np.empty(3, np.uint8)
    push_and_pop_bytes(*stack.kernel_state(len(data)), data, popped)
    assert np.array_equal([*popped, *stack.pop(Uniform(256), 997)], data[::-1])
    small = AnsStack()
    push_and_pop_bytes(*small.kernel_state(1), data, popped)
    with pytest.raises(ValueError, match="reserved"):
        small.to_bytes()

import numpy as np
import pytest
from archives import BLOCK, noise, prose
from hypothesis import given, settings
from hypothesis import strategies as st

import kraft
from kraft.container.matches import History, assemble, pack_table, unpack_table
from kraft.encoder.levels import LEVELS
from kraft.encoder.matches import RepeatFinder
from kraft.models.lz77 import take_literals
from kraft.support import spill
from kraft.support.wire import varints

SEEDED = settings(deadline=None, derandomize=True, max_examples=60)
ROW = st.tuples(st.integers(0, 300), st.integers(1, 300), st.integers(1, 1 << 50))


@SEEDED
@given(st.lists(ROW, min_size=1))
def test_a_table_is_three_columns_of_varints(rows):
    gaps, lengths, distances = np.array(rows).T
    stops = np.cumsum(gaps + lengths)
    matches = np.column_stack([stops - lengths, stops, distances])
    changes = [2 * n if n >= 0 else -2 * n - 1 for n in np.diff(distances, prepend=0).tolist()]
    table = pack_table(matches)
    assert table.tobytes() == varints(*gaps.tolist(), *lengths.tolist(), *changes)
    assert (unpack_table(table, len(rows), stops[-1], 1 << 50) == matches).all()


@SEEDED
@given(st.lists(st.tuples(st.binary(min_size=1, max_size=9), st.integers(1, 50), st.integers(0))))
def test_assembling_equals_copying_byte_by_byte(steps):
    data, matches = bytearray(), []
    for literals, length, choice in steps:
        data += literals
        distance = 1 + choice % len(data)
        matches.append((len(data), len(data) + length, distance))
        for _ in range(length):
            data.append(data[-distance])
    matches = np.array(matches, np.int64).reshape(-1, 3)
    literals = take_literals(np.frombuffer(data, np.uint8), matches)
    assert literals.tobytes() == b"".join(step[0] for step in steps)
    assert assemble(literals, matches, 0, None).tobytes() == data


def test_history_holds_each_block_for_as_long_as_it_asks():
    history, block = History(), np.arange(10, dtype=np.uint8)
    for position, keep in (0, 1000), (10, 11), (20, 0):
        history.add(position, block, keep)
    data, copies = np.zeros(7, np.uint8), [[0, 1, 20], [1, 4, 12], [4, 7, 8]]
    assert history.fill(data, np.array(copies)).tolist() == [[4, 7, 8], [0, 1, 20]]
    assert data.tolist() == [0, 2, 3, 4, 0, 0, 0]
    history.add(30, block, 0)
    assert (0 in history, 10 in history, history.memory) == (True, False, 10)


@pytest.mark.parametrize("spilled", [False, True])
@pytest.mark.parametrize("count", [9, 4000])
def test_copies_from_earlier_blocks_equal_slices(monkeypatch, spilled, count):
    monkeypatch.setattr(spill, "_MEMORY_BEFORE_DISK", 0 if spilled else 1 << 20)
    history, earlier = History(), np.frombuffer(noise(2000), np.uint8)
    for position in 0, 1000:
        history.add(position, earlier[position : position + 1000], 1 << 40)
    origins, data = (
        5 * np.random.default_rng(0).integers(400, size=count),
        np.zeros(5 * count, "u1"),
    )
    starts = 5 * np.arange(count)
    assert not len(history.fill(data, np.column_stack([starts, starts + 5, origins])))
    assert data.tobytes() == b"".join(earlier[at : at + 5].tobytes() for at in origins)


PARTS = [noise(3000, 1), noise(70, 2), prose(5000), bytes(6000), b"ab" * 2500, b"x"]
PARTS += [prose(5000).replace(b"\n", b"--"), prose(5000)[:-9]]


@SEEDED
@given(st.lists(st.lists(st.sampled_from(PARTS), min_size=1, max_size=6), max_size=5))
def test_every_copy_found_is_true_and_in_reach(blocks):
    finder, stream, starts = RepeatFinder(LEVELS[6]), b"", []
    for parts in blocks:
        block, position = b"".join(parts), len(stream)
        stream += block
        starts.append(position)
        find_matches, done = finder.add_block(np.frombuffer(block, np.uint8), position, 9000), 0
        for start, stop, distance in find_matches():
            origin = position + start - distance
            assert done <= start < stop <= len(block) and 0 <= origin < position + start
            assert stream[origin : origin + stop - start] == block[start:stop]
            if origin < position:
                source_end = min(each for each in starts if each > origin)
                assert origin + stop - start <= source_end and position < source_end + 9000
            done = stop


@pytest.mark.parametrize("period", [1, 2, 3, 7, 100, 1000, 5000])
def test_runs_and_short_periods_become_matches(period):
    data = noise(period, period) * (2_000_000 // period)
    blob = kraft.compress(data, 1)
    assert len(blob) < len(data) // 300
    assert kraft.decompress(blob) == data


def test_repeats_inside_noise_are_found():
    unique = noise(200_000)
    data = unique + b"".join(unique[n : n + 1000] for n in range(199_000, 0, -2000))
    blob = kraft.compress(data, 1)
    assert len(blob) < len(unique) + 1500
    assert kraft.decompress(blob) == data


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("old", "new"), [(b"\n", b"\r\n"), (b"\n ", b"\n"), (b"\n", b"!")])
def test_a_stretch_with_an_edit_in_each_line_is_copied(old, new):
    first = prose(2 * BLOCK)
    data = first + first.replace(old, new)
    blob = kraft.compress(data)
    assert len(blob) < 1.25 * len(kraft.compress(first))
    assert kraft.decompress(blob) == data


def test_lines_of_one_template_are_left_to_the_model():
    line = b"%08x INFO the scheduler has accepted a request and put it into the queue for %03d\n"
    finder = RepeatFinder(LEVELS[6])
    for position in 0, 1:
        numbers = np.frombuffer(noise(8000, position), "<u4").tolist()
        block = np.frombuffer(b"".join(line % (n, n % 7) for n in numbers), np.uint8)
        assert not len(finder.add_block(block, position * len(block), 1 << 20)())


@pytest.mark.usefixtures("small_blocks")
def test_matches_chain_far_beyond_the_window():
    data = noise(3 * BLOCK - 100) * 20
    blob = kraft.compress(data, 1)
    assert len(blob) < 3.5 * BLOCK
    assert kraft.decompress(blob) == data


def test_data_that_repeats_20_mb_apart_is_stored_once():
    data = noise(20_000_000) * 3
    assert len(data) > 3 * LEVELS[6].block_size
    blob = kraft.compress(data)
    assert len(blob) < 20_001_000
    assert kraft.decompress(blob) == data

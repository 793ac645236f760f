import array
import gc
import threading

import numpy as np
import pytest
from archives import BLOCK, noise, prose, records_of

import kraft
from kraft.container.records import MAX_BLOCK
from kraft.encoder.levels import LEVELS
from kraft.models.table import StoredPiece


@pytest.mark.parametrize("level", [1, 6, 9])
@pytest.mark.parametrize("make", [bytes, noise, prose])
def test_every_length_to_300(level, make):
    data = make(300)
    for length in range(301):
        assert kraft.decompress(kraft.compress(data[:length], level)) == data[:length]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("make", [bytes, noise, prose])
@pytest.mark.parametrize("length", [BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK, 2 * BLOCK + 1])
def test_lengths_around_a_block(make, length):
    data = make(length)
    blob = kraft.compress(data)
    assert kraft.decompress(blob) == data
    assert len(records_of(blob)) == (1 if length <= BLOCK else -(-length // BLOCK) + 1)


@pytest.mark.parametrize("level", [6, 9])
@pytest.mark.parametrize("extra", [-1, 0, 1])
def test_lengths_around_the_real_blocks(level, extra):
    data = bytes(LEVELS[level].block_size + extra)
    assert kraft.decompress(kraft.compress(data, level)) == data


def test_the_largest_block_of_the_format(monkeypatch):
    monkeypatch.setitem(LEVELS, 1, LEVELS[1]._replace(block_size=MAX_BLOCK, window=0))
    data = noise(MAX_BLOCK // 2) * 2
    blob = kraft.compress(data, 1)
    assert len(records_of(blob)) == 1
    assert kraft.decompress(blob) == data


@pytest.mark.parametrize("size", [0, 1, 127, 1000, 16_384, 100_000, 3_000_000, 17_000_000])
def test_noise_grows_by_at_most_24_bytes_and_a_ten_thousandth(size):
    assert len(kraft.compress(noise(size))) <= size + 24 + size // 10_000


def test_frames_concatenate():
    a, b = prose(3000), noise(3000)
    assert kraft.decompress(kraft.compress(a) + kraft.compress(b"") + kraft.compress(b)) == a + b


@pytest.mark.usefixtures("small_blocks")
def test_threads_change_no_byte():
    data = (prose(40_000) + noise(9000)) * 3
    (blob,) = {kraft.compress(data, 1, threads=threads) for threads in (1, 2, 7, 0, None)}
    assert {kraft.decompress(blob, threads=threads) for threads in (1, 2, 7)} == {data}


GRID = np.arange(6000, dtype=np.float32).reshape(60, 100)


@pytest.mark.parametrize(
    "data",
    [bytearray(b"abc"), array.array("i", range(9)), GRID, GRID.T, GRID[::-2], GRID[:0], GRID[0, 0]],
)
def test_any_buffer_is_taken_as_its_bytes(data):
    restored = kraft.decompress(np.frombuffer(kraft.compress(data, 1), np.uint8))
    assert type(restored) is bytes
    assert restored == memoryview(data).tobytes()


@pytest.mark.parametrize("data", ["text", 5, None, np.array([{}]), np.zeros(1, [("a", "O")])])
def test_other_data_is_refused(data):
    with pytest.raises(TypeError):
        kraft.compress(data)


@pytest.mark.parametrize(
    "options", [{"level": 0}, {"level": 10}, {"threads": -1}, {"memory_limit": 0}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        kraft.compress(b"", **options)


def test_every_public_name_exists():
    assert all(hasattr(kraft, name) and name in dir(kraft) for name in kraft.__all__)
    assert not hasattr(kraft, "no_such_name")


@pytest.mark.usefixtures("small_blocks")
def test_the_input_is_let_go_without_the_garbage_collector():
    data = bytearray(prose(100_000))
    gc.disable()
    try:
        kraft.compress(data, threads=1)
        data.clear()  # Raises BufferError while anything holds a view.
    finally:
        gc.enable()


def test_the_pieces_of_one_block_share_the_threads_and_give_the_same_bytes(monkeypatch):
    data = prose(40_000) + np.arange(20_000, dtype="<u2").tobytes() + noise(20_000)
    blob, threads, decode = kraft.compress(data, threads=1), set(), StoredPiece.decode
    assert kraft.compress(data, threads=2) == blob
    second_started = threading.Event()

    def spy(*arguments):
        threads.add(threading.get_ident())
        if len(threads) > 1:
            second_started.set()
        second_started.wait(30)
        return decode(*arguments)

    monkeypatch.setattr(StoredPiece, "decode", spy)
    assert (kraft.decompress(blob, threads=2), len(threads) > 1) == (data, True)

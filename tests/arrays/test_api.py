import io

import numpy as np
import pytest

import kraft

RANDOM = np.random.default_rng(0)
GRID = RANDOM.normal(size=(24, 30, 20)).cumsum(0).cumsum(1)
PADDED = np.dtype([("flag", "?"), ("höhe", ">f8"), ("名", "U3"), ("xy", "i2", (2, 3))], align=True)


def any_bits(dtype, count=500):
    return np.frombuffer(RANDOM.bytes(count * np.dtype(dtype).itemsize), dtype)


def strange_floats(dtype):
    info, word = np.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    values = GRID.round(2).astype(dtype).ravel()
    values[::50][:6] = -0.0, np.inf, -np.inf, info.smallest_subnormal, -info.tiny / 4, info.max
    values.view(word)[7::90] = np.array(np.inf, dtype).view(word) + np.arange(1, 161, dtype=word)
    return values


ARRAYS = {
    "C order": GRID,
    "Fortran order": np.asfortranarray(GRID),
    "permuted": GRID.transpose(1, 0, 2),
    "reversed": GRID[::-1, :, ::-1],
    "strided": GRID[::2, 1::3],
    "broadcast": np.broadcast_to(GRID[0, 0], (40, 20)),
    "big-endian": GRID.astype(">f4"),
    "unaligned": np.frombuffer(b"\0" + GRID.tobytes(), "f8", offset=1),
    "0-d": np.array(2.5),
    "empty": np.empty((3, 0, 2), "i2"),
    "no bytes each": np.empty(5, []),
    "40 axes": GRID.reshape((1,) * 37 + GRID.shape),
    "bool": GRID > 0,
    "bool of any byte": any_bits("?"),
    "complex": GRID + 1j * GRID[::-1],
    "long double": GRID.astype(np.longdouble),
    "datetime": np.append(np.arange("2020-01", "2023-01", dtype="M8[D]"), np.datetime64("NaT")),
    "timedelta": (GRID * 100).astype("i8").astype("m8[ms]"),
    "bytes": GRID.astype("S7"),
    "text": GRID.astype("U7"),
    "structured": np.zeros(300, PADDED),
    "nested": any_bits([("a", [("b", "u1"), ("c", "<c8")], 2), ("d", "V3")]),
    "many fields": any_bits([(f"column number {each}", "u1") for each in range(3000)], 3),
    "extremes": any_bits("u8"),
    **{f"strange {dtype}": strange_floats(dtype) for dtype in ("f2", "f4", "f8")},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ARRAYS)
def test_every_kind_of_array_comes_back_bit_for_bit(name):
    array = ARRAYS[name]
    before = array.tobytes()
    blob = kraft.compress_array(array)
    restored = kraft.decompress_array(blob)
    assert (restored.dtype, restored.shape) == (array.dtype, array.shape)
    assert restored.tobytes() == array.tobytes() == before
    assert restored.flags.writeable and restored.flags.aligned
    assert restored.flags.f_contiguous or not array.flags.f_contiguous
    loaded = np.load(io.BytesIO(kraft.decompress(blob)), max_header_size=1 << 20)
    assert (loaded.dtype, loaded.shape) == (array.dtype, array.shape)


@pytest.mark.parametrize("name", ["C order", "Fortran order", "0-d", "datetime", "nested"])
def test_the_frame_is_that_of_the_saved_file(name):
    saved = io.BytesIO()
    np.save(saved, ARRAYS[name])
    assert kraft.compress_array(ARRAYS[name]) == kraft.compress(saved.getvalue())


def test_small_arrays_have_small_frames():
    assert len(kraft.compress_array(np.zeros((100, 100), "f4"))) < 70


def test_lists_and_numpys_own_subclasses_are_taken(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "i4", (3,))
    mapped[:] = 1, 2, 3
    for value in mapped, [1, 2, 3]:
        assert kraft.decompress_array(kraft.compress_array(value)).tolist() == [1, 2, 3]


class WithUnits(np.ndarray):
    unit = "m"


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([1, "a", None]), "never pickles"),
        (np.zeros(2, [("a", "O")]), "never pickles"),
        (np.array(["a"], np.dtypes.StringDType()), "fixed width"),
        (np.ma.masked_less(GRID, 0), "masked array"),
        (GRID.view(WithUnits), "WithUnits"),
        (np.zeros(2, "i4,f8")[["f1", "f0"]], "repack_fields"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(array, cause):
    with pytest.raises(kraft.ArrayError, match=cause):
        kraft.compress_array(array)


def test_data_that_is_not_one_array_is_refused():
    pickled = io.BytesIO()
    np.save(pickled, np.array([print], object))
    one = kraft.compress_array(GRID)
    cut = kraft.decompress(one)[:-1]
    for blob in *map(kraft.compress, [b"", b"text", cut, pickled.getvalue()]), one + one:
        with pytest.raises(kraft.ArrayError, match=r"kraft\.decompress"):
            kraft.decompress_array(blob)
    with pytest.raises(kraft.TruncatedError):
        kraft.decompress_array(one[:-1])


def test_a_large_array_is_cut_into_blocks_whatever_the_threads():
    rows = RANDOM.integers(-3, 4, (1500, 2001)).cumsum(0).cumsum(1)
    blob = kraft.compress_array(rows, threads=1)
    assert blob == kraft.compress_array(rows, threads=3)
    assert 8 * len(blob) < (np.log2(7) + 0.1) * rows.size
    assert np.array_equal(kraft.decompress_array(blob, threads=3), rows)
    with pytest.raises(kraft.LimitError):
        kraft.decompress_array(blob, memory_limit=rows.nbytes // 2)


def test_odd_floats_raise_nothing_that_the_caller_asked_numpy_for():
    table = np.random.default_rng(0).normal(size=(1000, 3)).astype(np.float32)
    table.flat[::7], table.flat[3::11] = np.nan, np.inf
    with np.errstate(all="raise"):
        assert kraft.decompress_array(kraft.compress_array(table)).tobytes() == table.tobytes()


def test_tables_and_foreign_types_are_refused_with_a_remedy():
    import pandas as pd
    import torch

    for table in pd.DataFrame({"a": [1 << 60 | 1], "b": [0.5]}), pd.DataFrame({"a": ["text"]}):
        with pytest.raises(kraft.ArrayError, match=r"DataFrame.*to_numpy"):
            kraft.compress_array(table)
    with pytest.raises(kraft.ArrayError, match=r"view\(torch.int16\)"):
        kraft.compress_array(torch.ones(3, dtype=torch.bfloat16))


def test_metadata_is_not_dropped_in_silence():
    marked = np.dtype("i4", metadata={"enum": {"red": 0}})
    for dtype in marked, np.dtype([("a", "f4"), ("b", marked, 2)]):
        with pytest.raises(kraft.ArrayError, match="drop_metadata"):
            kraft.compress_array(np.zeros(3, dtype))

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kraft.errors import CorruptError, KraftError
from kraft.jit.transposes import transpose
from kraft.models.arrays import bits, choices, codec, header, lists, mapping_steps
from kraft.models.arrays.entropy import entropy
from kraft.models.arrays.prediction import Predictor, Stage
from kraft.support.wire import Fields, varints


def bits_each(array, level=6):
    """Restore the array, and return the bits that each of its elements took."""
    payload = codec.encode(array, level)
    assert codec.decode(memoryview(payload), array.nbytes).tobytes() == array.tobytes()
    return 8 * len(payload) / array.size


def surface(*shape):
    axes = np.meshgrid(*(np.linspace(0, 3, length) for length in shape), indexing="ij")
    return np.sin(sum(axes)) * np.cos(axes[-1] ** 2)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def gaussian_bits(scale):
    return np.log2(scale * np.sqrt(2 * np.pi * np.e))


@pytest.mark.parametrize("level", [1, 3, 6, 9])
def test_a_random_walk_costs_the_entropy_of_its_steps(level):
    walk = np.rint(noise(100_000) * 50).astype(np.int64).cumsum()
    assert bits_each(walk, level) < gaussian_bits(50) + 0.08


@pytest.mark.parametrize("shape", [(300, 400), (40, 50, 60), (12, 14, 24, 30)])
def test_a_grid_summed_along_its_last_axes_costs_its_steps(shape):
    grid = np.rint(noise(*shape) * 20).astype(np.int32).cumsum(-1).cumsum(-2)
    assert bits_each(grid) < gaussian_bits(20) + 0.4


def test_level_1_keeps_its_contexts_for_wide_residuals():
    steps = noise(200_000) * np.repeat(2.0 ** np.random.default_rng(7).uniform(8, 24, 200), 1000)
    walk = steps.astype(np.int64).cumsum()
    assert bits_each(walk, 1) < 1.02 * bits_each(walk, 2)


def test_fitted_weights_beat_differences_on_a_resonance():
    signal = np.rint(1e6 * np.sin(np.arange(50_000) * 0.7) + noise(50_000) * 4).astype(np.int32)
    assert bits_each(signal) < gaussian_bits(4) + 1 < bits_each(signal, 1) - 10


@pytest.mark.parametrize(
    "store",
    [
        lambda whole: whole / 100,
        lambda whole: whole * 0.01,
        lambda whole: (whole / 1000).astype("f4"),
        lambda whole: (whole / 1000).astype("f4").astype("f8"),
        lambda whole: whole.astype("f4") * np.float32(0.1),
        lambda whole: whole / 64,
        lambda whole: whole.astype(">f8"),
        lambda whole: (whole * 10**9 + 17 * 10**17).astype("M8[ns]"),
    ],
)
def test_decimals_and_steps_cost_no_more_than_their_integers(store):
    whole = np.rint(noise(40_000) * 300).astype(np.int64).cumsum()
    assert bits_each(store(whole)) < bits_each(whole) + 0.05


def test_a_few_exceptions_do_not_spoil_decimals():
    prices = np.rint(noise(40_000) * 30).cumsum() / 100
    spoiled = prices.copy()
    spoiled[::997] = np.pi
    assert bits_each(spoiled) < bits_each(prices) + 0.4


def test_each_plane_may_have_its_own_offset():
    whole = np.rint(surface(20, 40, 50) * 500 + noise(20, 40, 50))
    packed = (whole / 8 + 300 + noise(20, 1, 1)).astype("f4")
    assert bits_each(packed) < bits_each(whole) + 1


def test_floats_around_zero_cost_their_entropy():
    values = noise(100_000).astype("f4")
    ideal = gaussian_bits(1) - np.log2(np.spacing(np.abs(values))).mean()
    assert bits_each(values) < ideal + 0.05
    assert bits_each(values.astype("f8")) < ideal + 0.05


@pytest.mark.parametrize("marker", [np.nan, -9999.0, 1e36])
def test_missing_values_cost_less_than_a_bit(marker):
    field = (surface(8, 90, 120) * 20 + noise(8, 90, 120) / 100).astype("f4")
    land = surface(90, 120) > 0.2
    assert (
        bits_each(np.where(land, np.float32(marker), field)) < bits_each(field) * (~land).mean() + 1
    )


def test_a_sparse_array_costs_its_values_and_their_places():
    random = np.random.default_rng(1)
    sparse = np.where(random.random(400_000) < 0.01, random.random(400_000), 0)
    assert bits_each(sparse) < 0.081 + 0.01 * 53 + 0.03


def test_few_values_cost_their_entropy():
    random = np.random.default_rng(2)
    probabilities = random.dirichlet(np.ones(300))
    drawn = random.choice(random.normal(size=300), 200_000, p=probabilities)
    assert bits_each(drawn) < -(probabilities * np.log2(probabilities)).sum() + 0.16
    assert bits_each(random.random(200_000) < 0.1) < 0.469 + 0.01
    assert bits_each(np.full((500, 500), np.e)) < 0.001


def test_a_period_is_found():
    assert bits_each(np.tile(np.random.default_rng(3).integers(0, 1 << 40, 365), 100)) < 1


def test_columns_and_fields_are_modelled_apart():
    table = np.stack([np.arange(20_000.0), np.rint(noise(20_000) * 9) / 10, noise(20_000)], axis=1)
    apart = sum(bits_each(column.copy()) for column in table.T)
    assert 3 * bits_each(table) < apart + 0.1
    assert bits_each(table.view("f8,f8,f8")) < apart + 0.1


def test_slabs_end_between_rows_and_report_progress(monkeypatch):
    monkeypatch.setitem(choices.EFFORTS, 6, choices.Effort(256, (4, 4, 9, 16), 1, 0, 1, 1, 0, 1000))
    grid, reports = surface(3, 70, 30), []
    payload = codec.encode(grid, 6, reports.append)
    assert reports == [24 * 240, 24 * 240, 22 * 240] * 3
    assert codec.decode(memoryview(payload), grid.nbytes).tobytes() == grid.tobytes()


@pytest.mark.parametrize("knee", range(1, 32))
def test_every_half_float_survives_every_scale_in_order(knee):
    halves = np.arange(-(1 << 15), 1 << 15)
    levels, (dropped, restored) = halves.copy(), np.empty((2, len(halves)), np.uint8)
    mapping_steps.measure_floats(dropped, levels, 15, 10, knee)
    mapping_steps.flatten_floats(levels, 15, 10, knee)
    assert (np.diff(levels[halves >= 0x400]) >= 0).all()
    mapping_steps.raise_floats(levels, restored, 15, 10, knee)
    assert (restored == dropped).all()
    assert (levels | halves & (1 << dropped.astype(int)) - 1 == halves).all()


def wrapped(number):
    return (number + 2**63) % 2**64 - 2**63


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(0, 2**32), st.sets(st.integers(1, 40), max_size=9), st.integers(0, 30))
def test_prediction_matches_its_plain_definition(seed, distances, shift):
    random = np.random.default_rng(seed)
    values = random.integers(-(2**63), 2**63, 100) >> random.integers(64)
    taps = tuple((each, int(random.integers(-(2**20), 2**20))) for each in sorted(distances))
    start, centre = max(distances, default=1), int(values[7])
    predictor, plain = Predictor(centre, (Stage(start, taps, shift),)), values.tolist()
    expected = [wrapped(value - centre) for value in plain[:start]]
    for at in range(start, 100):
        total = sum(weight * (plain[at - back] - centre) for back, weight in taps)
        expected.append(
            wrapped(plain[at] - plain[at - 1] - (wrapped(total + 2**shift // 2) >> shift))
        )
    predictor.subtract(values, np.zeros(100, bool))
    assert values.tolist() == expected
    predictor.add(values, np.zeros(100, bool))
    assert values.tolist() == plain


@pytest.mark.parametrize("reach", [1, 20])
@pytest.mark.parametrize(
    "taps", [(), ((1, 1), (2, -1)), ((1, -1), (20, 1)), ((20, 1), (21, -1)), ((1, -1), (2, 0))]
)
def test_plain_differences_are_undone_around_missing_values(taps, reach):
    random = np.random.default_rng(6)
    values, missing = random.integers(-(2**63), 2**63, 300), np.zeros(300, bool)
    missing[[0, 50, 51, 299, *range(100, 140)]] = True
    predictor, residuals = Predictor(7, (Stage(21, taps),), reach), values.copy()
    predictor.fill(values, missing)
    assert values[50] == wrapped(
        int(values[49]) + (wrapped(int(values[50 - reach]) - int(values[49])) >> 1)
    )
    predictor.subtract(residuals, missing)
    residuals[missing] = 0
    predictor.add(residuals, missing)
    assert (residuals == values).all()


@pytest.mark.parametrize("widest", [0, 3, 14, 15, 28, 29, 31, 32, 56, 63])
def test_low_bits_are_packed_from_the_lowest_up(widest):
    random = np.random.default_rng(widest)
    values = random.integers(-(2**63), 2**63, 203)
    widths = np.minimum(random.integers(0, 2 * widest + 1, 203), widest).astype(np.uint8)
    widths[:16], widths[48:80] = widest, 0
    low, number = values & (1 << widths.astype(int)) - 1, 0
    for value, width in zip(low[::-1].tolist(), widths[::-1].tolist(), strict=True):
        number = number << width | value
    expected = number.to_bytes(-(-int(widths.sum()) // 8), "little")
    assert bits.pack_low_bits(values, widths) == varints(len(expected)) + expected
    bits.restore_low_bits(restored := values - low, widths, memoryview(expected))
    assert (restored == values).all()


def test_a_list_holds_the_varints_of_its_steps():
    values = np.array([0, -1, 63, 2**63 - 1, -(2**63), 0, 300])
    stored = bits.signed_varints(*np.diff(values, prepend=0).tolist())
    assert lists.write_list(values) == stored
    assert (lists.read_list(fields := Fields(stored + b"x"), 7) == values).all()
    assert fields.remaining == 1
    for unsound in stored[:-1], varints(1 << 64) + stored:
        with pytest.raises(CorruptError, match="list"):
            lists.read_list(Fields(unsound), 7)


@pytest.mark.parametrize("shape", [(1, 1), (16, 5), (5, 16), (16, 16), (37, 32), (64, 101)])
def test_tokens_are_dealt_to_lanes_by_transposing(shape):
    matrix = np.arange(np.prod(shape), dtype=np.int16)
    transpose(dealt := np.empty_like(matrix), matrix, shape[0])
    assert (dealt == matrix.reshape(shape).T.ravel()).all()


def test_the_quick_entropy_is_near_the_exact_one():
    assert entropy(np.array([2, 2, 2, 0, 1, 1])) == pytest.approx(8 * 2.25, abs=1e-4)
    assert entropy(np.array([999_997, 3])) == pytest.approx(59.368, abs=0.2)
    assert entropy(np.arange(1, 100)) == pytest.approx(31_471.14, rel=1e-5)


def awkward_array(random):
    """A seeded mix of the shapes, types and contents that steer the search different ways."""
    shape = tuple(random.choice([1, 2, 3, 5, 17, 40], random.integers(1, 5)))
    shape = (*shape[:2], int(random.integers(1, 300))) if random.random() < 0.5 else shape
    dtype = np.dtype(
        random.choice(["u1", "i1", "i2", ">u2", "i4", "u8", "i8", "f2", "f4", ">f4", "f8"])
    )
    values = surface(*shape) * 10.0 ** random.integers(-3, 9)
    values += random.normal(size=shape) * 10.0 ** random.integers(-9, 3)
    if random.random() < 0.5:
        values = values.round(random.integers(-2, 4))
    with np.errstate(all="ignore"):
        array = values.astype(dtype)
    any_bits = np.frombuffer(random.bytes(array.nbytes), dtype).reshape(shape)
    for strange in any_bits, any_bits.flat[0], 0:
        if random.random() < 0.35:
            where = random.random(shape) < random.choice([0.001, 0.05, 0.5, 0.99, 1])
            where = (
                np.sort(where, axis=None)[:: random.choice([1, -1])].reshape(shape)
                if random.random() < 0.3
                else where
            )
            array = np.where(where, strange, array).astype(dtype)
    return array


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [1, 6, 9])
def test_awkward_arrays_are_restored(level):
    for seed in range(60 if level == 9 else 300):
        assert bits_each(awkward_array(np.random.default_rng([level, seed])), level) > 0


def test_damaged_payloads_raise_or_give_bytes_for_the_checksum_to_refuse():
    random, refused = np.random.default_rng(4), 0
    for _ in range(40):
        array = awkward_array(random).ravel()[:3000]
        payload = codec.encode(array, 6)
        with pytest.raises(KraftError):
            codec.decode(memoryview(payload[: random.integers(len(payload))]), array.nbytes)
        for _ in range(60):
            damaged = bytearray(payload)
            damaged[random.integers(min(len(payload), random.choice([30, 200, 9999])))] = (
                random.integers(256)
            )
            try:
                assert len(codec.decode(memoryview(damaged), array.nbytes)) == array.nbytes
            except KraftError:
                refused += 1
    assert refused > 1000


def test_a_usual_header_takes_a_few_bytes_and_any_other_is_left_alone(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((300, 0, 2), "<f4"))
    saved = (tmp_path / "a.npy").read_bytes()
    assert header.encode(saved) == b"\x06\xac\x02\x00\x02'<f4'"
    assert header.decode(memoryview(header.encode(saved)), 128).tobytes() == saved
    assert header.encode(saved.replace(b"300, 0", b"300 ,0")) is None


def test_high_differences_serve_computed_curves():
    assert bits_each(np.sin(np.linspace(0, 10, 50_000))) < 14
    assert bits_each(np.arange(50_000) ** 3) < 0.05


def test_clusters_cost_their_choice_and_their_spread():
    random = np.random.default_rng(5)
    clustered = random.choice(random.integers(0, 1 << 50, 16), 100_000)
    assert bits_each(clustered + random.integers(0, 1 << 16, 100_000)) < 4 + 16 + 0.6

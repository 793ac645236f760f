import contextlib
import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kraft
from kraft import universal as u
from kraft.errors import DistributionError, SymbolError
from kraft.explanation.baselines import baselines

RANDOM = np.random.default_rng(0)
X = np.sort(RANDOM.uniform(-2, 3, 400))
CUBIC = 2 - X + 0.5 * X**3 + RANDOM.normal(0, 0.3, 400)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (u.EliasGamma(), {1: "1", 2: "010", 5: "00101", 17: "000010001"}),
        (u.EliasDelta(), {1: "1", 2: "0100", 10: "00100010", 17: "001010001"}),
        (u.EliasOmega(), {1: "0", 2: "100", 4: "101000", 17: "10100100010"}),
        (u.Fibonacci(), {1: "11", 2: "011", 4: "1011", 12: "101011", 65: "0100100011"}),
        (u.Golomb(3), {1: "10", 2: "110", 3: "111", 4: "010"}),
        (u.Golomb(1), {1: "1", 4: "0001"}),
    ],
)
def test_codewords_are_the_published_ones_and_none_begins_another(code, words):
    assert {number: code.codeword(number) for number in words} == words
    ordered = sorted(code.codeword(number) for number in range(1, 600))
    assert not any(b.startswith(a) for a, b in itertools.pairwise(ordered))


@settings(deadline=None, derandomize=True, max_examples=50)
@given(st.lists(st.integers(1, 1 << 70) | st.integers(1, 9), max_size=20))
def test_integers_are_restored_from_exactly_their_bits(numbers):
    for code in u.EliasGamma(), u.EliasDelta(), u.EliasOmega(), u.Fibonacci(), u.Golomb(3**39):
        payload = code.encode(numbers)
        assert code.decode(payload, len(numbers)) == numbers
        assert len(payload) == math.ceil(code.bits(numbers) / 8)


def test_bad_integers_and_payloads_are_refused():
    for bad in 0, -1, 1.5, [1, math.nan]:
        with pytest.raises(SymbolError):
            u.EliasDelta().encode(bad)
    for code in u.EliasDelta(), u.EliasOmega(), u.Fibonacci():
        for payload in b"", b"\xff" * 40:
            with pytest.raises(kraft.CorruptError):
                code.decode(payload, 1)
    with pytest.raises(kraft.LimitError):
        u.Golomb(1).bits(10**18)


SERIES = {
    "empty": [],
    "one": [3.7],
    "two": [-1e6, 5],
    "constant": np.full(5000, 21.5),
    "line": np.arange(3000) * 0.25,
    "finer than the precision": RANDOM.normal(7, 0.004, 5000),
    "one step": np.arange(5000) // 4999 * 0.01,
    "noise": RANDOM.normal(1e6, 3, 5000),
    "wide": RANDOM.normal(0, 1e12, 500),
    "an outlier": np.append(RANDOM.normal(size=5000), 1e7),
    "cubic": CUBIC,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SERIES)
@pytest.mark.parametrize("code", [u.Gaussian(0.01), u.Polynomial(4, 0.01), u.Histogram(13, 0.01)])
def test_real_payloads_have_the_reported_length(code, name):
    values = np.array(SERIES[name], float)
    payload, bits = code.encode(values), code.bits(values)
    assert np.array_equal(code.decode(payload, len(values)), np.rint(values / 0.01) * 0.01)
    assert abs(8 * len(payload) - bits) <= 16 + 1e-4 * bits


@pytest.mark.parametrize("precision", [1, 1e-3, 1e-9])
def test_a_gaussian_costs_its_differential_entropy_less_the_log_of_the_precision(precision):
    values = np.random.default_rng(1).normal(50, 8, 10_000)
    model_bits, data_bits = u.Gaussian(precision).split(values)
    ideal = len(values) * math.log2(values.std() * math.sqrt(2 * math.pi * math.e) / precision)
    assert data_bits == pytest.approx(ideal, abs=25) and 15 < model_bits < 40


def test_a_constant_series_costs_only_its_value():
    for code in u.Gaussian(0.1), u.Histogram(10, 0.1):
        assert code.bits(SERIES["constant"]) < 45
    assert u.select_polynomial_degree(SERIES["constant"], precision=0.1).best.choice == 0
    assert u.select_histogram_bins(SERIES["constant"], precision=0.1).best.choice == 1
    assert u.select_markov_order([3] * 100).best.choice == 0


def test_selection_finds_the_true_degree():
    table = u.select_polynomial_degree(CUBIC, precision=0.001, x=X)
    assert table.best.choice == 3 and len(table) == 11
    assert [row.bits for row in table] == sorted(row.model_bits + row.data_bits for row in table)
    assert table.best.code.fitted(CUBIC) == pytest.approx(2 - X + 0.5 * X**3, abs=0.2)
    assert str(table).splitlines()[0].split() == [
        "degree",
        "model",
        "bits",
        "data",
        "bits",
        "total",
        "bits",
    ]
    assert u.select_polynomial_degree(SERIES["line"], precision=0.01).best.choice == 1


def test_selection_finds_the_true_bins():
    random = np.random.default_rng(2)
    values = random.choice(5, 4000, p=[0.1, 0.4, 0.05, 0.3, 0.15]) + random.random(4000)
    assert u.select_histogram_bins(values, 40, precision=0.001).best.choice == 5


@pytest.mark.parametrize("code", [u.KrichevskyTrofimov, u.QuantizedTwoPart, u.SequentialNML])
def test_selection_finds_the_true_order(code):
    random, chain = np.random.default_rng(3), [0, 0]
    for noise in random.choice(3, 5000, p=[0.8, 0.1, 0.1]):
        chain.append((chain[-1] + chain[-2] + noise) % 3)
    table = u.select_markov_order(chain, code=code)
    assert table.best.choice == 2
    assert abs(8 * len(table.best.code.encode(chain)) - table.best.bits) <= 16


@pytest.mark.parametrize("code", [u.KrichevskyTrofimov, u.QuantizedTwoPart])
def test_the_alphabet_is_the_letters_that_occur(code):
    random, chain = np.random.default_rng(3), [0, 0]
    for noise in random.choice(4, 1498, p=[0.55, 0.15, 0.15, 0.15]):
        chain.append((chain[-1] + chain[-2] + noise) % 4)
    letters = bytes(b"ACGT"[each] for each in chain)
    best = u.select_markov_order(letters, 4, code=code).best
    assert best.choice == u.select_markov_order(list(letters), 4, code=code).best.choice == 2
    naming = 8 + math.log2(256 * 255 * 254 * 253 / 24)
    assert best.bits == pytest.approx(naming + 4 + code(u.Markov(4, 2)).bits(chain[2:]))
    assert u.select_markov_order(b"abcd" * 500, 3, code=code).best.choice == 1
    for data in letters, b"other letters", b"z", b"":
        payload = best.code.encode(data)
        assert abs(8 * len(payload) - best.code.bits(data)) <= 16
        restored = u.SparseAlphabet(u.Markov(256, 2), code).decode(payload, len(data))
        assert restored.tolist() == list(data)
    found = {
        each.name: each.bits_per_byte for each in baselines(np.frombuffer(letters, "u1"), 2**30)
    }
    assert found["Markov order 2 (the best order)"] < 1.9
    assert 2 < found["NML of the bytes that occur"] < 2.04


@pytest.mark.parametrize("code", [u.NML, u.PlugIn, u.Laplace])
def test_a_sparse_alphabets_code_is_complete(code):
    sparse = u.SparseAlphabet(u.Markov(3, 2), code)
    for data in itertools.product(range(3), repeat=5):
        payload = sparse.encode(data)
        assert tuple(sparse.decode(payload, 5)) == data
    # Given its first two symbols and that both letters occur, the rest adds up to one.
    masses = [2 ** -sparse.bits((2, 1, *rest)) for rest in itertools.product((1, 2), repeat=5)]
    assert sum(masses) == pytest.approx(1 / (3 * 3 * 4))


def test_a_sparse_alphabets_payload_is_fixed():
    assert u.SparseAlphabet(u.Markov(256, 1)).encode(b"GATTACA").hex() == "03b15693593279"


def test_noise_has_no_memory():
    random = np.random.default_rng(5)
    for data in random.bytes(5000), random.bytes(200), *random.integers(0, 4, (10, 1000)):
        assert u.select_markov_order(data).best.choice == 0


def test_selection_on_no_data_prefers_the_simplest():
    assert u.select_markov_order([]).best[:4] == (0, 0, 0, 0)
    assert u.select_polynomial_degree([], precision=1).best[:4] == (0, 0, 0, 0)
    assert u.select_histogram_bins([], precision=1).best[:4] == (1, 0, 0, 0)


def test_masked_values_are_not_taken_for_data():
    gappy = np.ma.array([1, 0, 1], mask=[0, 1, 0])
    for call in u.Gaussian(0.1).bits, u.select_markov_order:
        with pytest.raises(SymbolError, match="masked"):
            call(gappy)
    assert u.Gaussian(0.1).bits(np.ma.array([1, 0])) == u.Gaussian(0.1).bits([1, 0])


def test_bad_reals_are_refused():
    for values, cause in (
        ([1, math.nan], "position 1"),
        ([math.inf], "finite"),
        ([1e300], "coarser"),
    ):
        with pytest.raises(SymbolError, match=cause):
            u.select_polynomial_degree(values, precision=1e-9)
    for precision in 0, -1, math.nan, math.inf:
        with pytest.raises(DistributionError, match="precision"):
            u.Gaussian(precision)
    with pytest.raises(DistributionError, match="points x"):
        u.Polynomial(1, 0.1, x=[1, 2]).bits([1, 2, 3])


@pytest.mark.filterwarnings("error")
def test_any_bytes_decode_to_values_or_an_error():
    random = np.random.default_rng(4)
    for code in u.Polynomial(2, 1), u.Histogram(7, 1):
        for size in range(200):
            with contextlib.suppress(kraft.KraftError):
                assert np.isfinite(code.decode(random.bytes(size), 30)).all()

"""Every distribution through every coder, and the quantiser against outside values."""

import contextlib

import numpy as np
import pytest
import torch
from scipy import special, stats

from kraft import CorruptError
from kraft.coders import (
    AnsStack,
    Bernoulli,
    Categorical,
    IntegerCdf,
    Mixture,
    QuantizedGaussian,
    QuantizedLaplace,
    QuantizedLogistic,
    TableSet,
    Uniform,
    decode,
    encode,
)
from kraft.errors import DistributionError, KraftError, SymbolError

TOTAL = 2**32
SHAPE = (20, 30)
CURVES = [
    (QuantizedGaussian, stats.norm),
    (QuantizedLaplace, stats.laplace),
    (QuantizedLogistic, stats.logistic),
]


def examples():
    random = np.random.default_rng(0)
    mean, scale = random.normal(0, 30, SHAPE), np.exp(random.normal(0, 2, SHAPE))
    parts = [family(mean * k, scale, -99, 99) for k, (family, _) in enumerate(CURVES)]
    tables = [QuantizedGaussian(0, [0.3, 2], -3, 3), Uniform(5, low=7), Categorical([1])]
    indexes = random.integers(4, size=SHAPE)
    return {
        "one row": Categorical(random.random(300) ** 9, low=-5),
        "rows": Categorical(random.random((*SHAPE, 601)) ** 9),
        "broadcast rows": Categorical(random.random((20, 1, 3)), low=4),
        "logits": Categorical(logits=random.normal(0, 5, (*SHAPE, 17)).astype(np.float32)),
        "bits": Bernoulli(random.random(SHAPE) ** 4),
        "uniform": Uniform(random.integers(1, 2**31, SHAPE) >> indexes * 10 | 1, low=-9),
        "gaussian": parts[0],
        "laplace": parts[1],
        "logistic": parts[2],
        "channels": QuantizedGaussian(mean[:, :1], scale[0], -(2**20), 2**20),
        "mixed families": Mixture(random.random((*SHAPE, 3)), parts),
        "mixture axis": Mixture([1, 0, 3], QuantizedLogistic([0, 5, 200], 2, 0, 255)),
        "cdfs": IntegerCdf(np.pad(random.integers(3, size=(30, 40)).cumsum(1), ((0, 0), (1, 0)))),
        "table set": TableSet(tables, escape=0.1)[indexes],
    }


EXAMPLES = examples()
each_example = pytest.mark.parametrize("distribution", EXAMPLES.values(), ids=EXAMPLES)


def restored(symbols, distribution):
    return decode(encode(symbols, distribution), distribution, np.shape(symbols))


def assert_restored(symbols, distribution):
    assert np.array_equal(restored(symbols, distribution), symbols)
    stack = AnsStack()
    stack.push(symbols, distribution)
    assert np.array_equal(AnsStack(stack.to_bytes()).pop(distribution, np.shape(symbols)), symbols)


def unless_an_escape_overflows(distribution):
    return contextlib.suppress(*[CorruptError] * (distribution is EXAMPLES["table set"]))


def sample(distribution):
    if distribution is EXAMPLES["table set"]:  # Some of its sampled escapes would pass int32.
        random = np.random.default_rng(1)
        return random.integers(-(2**31), 2**31, SHAPE) >> random.integers(0, 64, SHAPE).clip(0, 31)
    return AnsStack(np.random.default_rng(1).bytes(4000)).pop(distribution, SHAPE)


@each_example
def test_payload_costs_what_the_distribution_predicts(distribution):
    symbols = sample(distribution)
    assert_restored(symbols, distribution)
    ideal = distribution.bits(symbols) / 8
    assert ideal - 2 <= len(encode(symbols, distribution)) <= ideal + 1.1


@each_example
def test_pushing_undoes_popping(distribution):
    for seed in b"\1", b"kraft!!", b"nine byte", np.random.default_rng(2).bytes(4000) + b"\1":
        stack = AnsStack(seed)
        with unless_an_escape_overflows(distribution):
            stack.push(stack.pop(distribution, SHAPE), distribution)
        assert stack.to_bytes() == seed


@each_example
def test_damaged_payloads_raise_or_stay_in_range(distribution):
    random = np.random.default_rng(3)
    payload = encode(sample(distribution), distribution, checked=True)
    noise = [random.bytes(size) for size in (1, 9, 100, 5000)]
    flipped = [payload[:at] + bytes([payload[at] ^ 16]) + payload[at + 1 :] for at in (0, 9, -1)]
    for damaged in [b"", payload[:-1], payload + b"...", b"\xff" * 3000, *noise, *flipped]:
        with pytest.raises(KraftError):
            decode(damaged, distribution, SHAPE, checked=True)
        with unless_an_escape_overflows(distribution):
            symbols = AnsStack(damaged).pop(distribution, SHAPE)
            assert distribution.low <= symbols.min() and symbols.max() <= distribution.high


@pytest.mark.parametrize("name", [n for n, e in EXAMPLES.items() if not e._ragged and e.high < 999])
def test_every_slot_has_one_owner(name):
    sizes = EXAMPLES[name].frequencies()
    assert sizes.min() >= 1 and (sizes.sum(-1) == TOTAL).all()


def reference_sizes(row):
    """The quantiser for a row of probabilities, as the docs state it."""
    weights = np.maximum(np.pad(np.float32(row), (0, -len(row) % 16)), np.float32(2**-100))
    sums = np.zeros(16)
    for group in range(0, len(weights), 256):
        sums += weights[group : group + 256].reshape(-1, 16).cumsum(0)[-1]
    while len(sums) > 1:
        sums = sums[: len(sums) // 2] + sums[len(sums) // 2 :]
    scale = np.float32((TOTAL - 2**13 - len(row)) / sums[0])
    sizes = (weights[: len(row)] * scale).astype(np.int64) + 1
    sizes[-1] += TOTAL - sizes.sum()
    return sizes


@pytest.mark.parametrize("alphabet", [1, 2, 15, 16, 17, 255, 256, 257, 5000, 2**20])
def test_rows_follow_the_reference(alphabet):
    rows = np.random.default_rng(alphabet).random((3, alphabet)) ** 20
    rows[2] = 1 / 3
    expected = np.array([reference_sizes(row) for row in rows])
    assert expected.min() >= 1
    assert np.array_equal(Categorical(rows).frequencies(), expected)
    symbols = [0, alphabet // 2, alphabet - 1]
    costs = 32 - np.log2(expected[range(3), symbols])
    assert np.array_equal(Categorical(rows).costs(symbols), costs)
    assert_restored(symbols, Categorical(rows))


def test_logits_give_the_softmax():
    logits = np.random.default_rng(4).normal(50, 4, 1000)
    sizes = Categorical(logits=logits).frequencies()
    assert np.allclose(sizes[:-1] / TOTAL, special.softmax(logits)[:-1], rtol=2e-4, atol=1e-9)


@pytest.mark.parametrize(("family", "reference"), CURVES)
@pytest.mark.parametrize(("mean", "scale"), [(0.3, 0.2), (-7, 3), (120, 40), (500, 1)])
def test_curves_match_scipy(family, reference, mean, scale):
    edges = reference.cdf(np.arange(-127.5, 127), mean, scale)
    expected = np.diff(edges, prepend=0, append=1)
    sizes = family(mean, scale, -128, 127).frequencies()
    assert np.allclose(sizes / TOTAL, expected, rtol=0.02, atol=1e-9)
    assert stats.entropy(expected, sizes, base=2) < 2e-5


def test_a_mixture_is_the_weighted_sum():
    parts = [QuantizedGaussian(-3, 1, -20, 20), QuantizedLaplace(4, 2, -20, 20)]
    expected = (parts[0].frequencies() + 3 * parts[1].frequencies()) / 4
    assert np.allclose(Mixture([1, 3], parts).frequencies(), expected, rtol=0, atol=3)


def test_a_dyadic_cdf_is_kept_exactly():
    assert IntegerCdf([0, 4, 6, 7, 8]).costs([0, 1, 2, 3]).tolist() == [1, 2, 3, 3]
    assert IntegerCdf([0, 1, TOTAL]).frequencies().tolist() == [1, TOTAL - 1]


def test_impossible_symbols_and_extreme_parameters_are_restored():
    assert_restored([0, 1, 2], Categorical([0, 1, -0.0]))
    assert_restored([0, 1, 2, 3], Categorical(logits=[[1e4, -1e4, 0, -np.inf]] * 4))
    assert_restored([0, 1, 2], IntegerCdf([0, 0, 5, 5]))
    assert_restored([1, 0, 0, 1], Bernoulli([0, 1, 0, 1]))
    for family, _ in CURVES:
        for mean in -3e38, -128.5, 0.5, 127, 1e9:
            for scale in 1e-300, 1e-9, 3e38:
                assert_restored([-128, 127, 0, 1, -127], family(mean, scale, -128, 127))
        assert_restored([2**31 - 1, 2**31 - 9], family(0, 1, 2**31 - 9, 2**31 - 1))
        assert_restored([5, 5], family(0, 1, 5, 5))


def test_uniform_alphabets_of_every_size():
    for size in [*range(1, 600), 2**16 + 1, 2**24 - 1, 2**31 - 1, 2**31]:
        symbols = [0, size - 1, size // 2, size // 3]
        assert np.array_equal(restored(symbols, Uniform(size)), symbols)
        assert Uniform(size).bits(symbols) == pytest.approx(4 * np.log2(size), rel=0.02)


def test_outliers_escape():
    tables = TableSet([QuantizedGaussian(0, 1, -2, 2), Uniform(2, low=2**31 - 2)])
    symbols = [0, 3, -3, 1000, -(2**31), 2**31 - 1]
    for index in 0, 1:
        assert_restored(symbols, tables[index])
    assert tables[0].costs([3, -4, 1000]).tolist() == [22, 23, 31]
    with pytest.raises(SymbolError, match="symbol 3 at position 1"):
        encode(symbols, TableSet(Uniform(3), escape=0)[0])


def test_float32_and_float64_agree():
    random = np.random.default_rng(5)
    rows, symbols = random.random((500, 40)), random.integers(40, size=500)
    for make in (
        lambda values: Categorical(values),
        lambda values: Categorical(values[0]),
        lambda values: Categorical(logits=values),
        lambda values: QuantizedLaplace(values[:, 0], values[:, 1], 0, 39),
        lambda values: Mixture(values[:, :3], QuantizedGaussian(values[:, 3:6], 9, 0, 39)),
    ):
        assert encode(symbols, make(rows)) == encode(symbols, make(rows.astype(np.float32)))


def test_symbols_of_any_type_and_shape():
    symbols, distribution = np.arange(12).reshape(3, 4) % 2, Categorical([3, 1])
    kinds = [bool, "u1", "i1", ">i2", "u4", "i8", ">u8", "f2", "f8"]
    forms = [symbols.tolist(), torch.tensor(symbols), np.asfortranarray(symbols, np.int32)]
    forms += [bytes(symbols.ravel().tolist()), bytearray(symbols.ravel().tolist())]
    for form in [*forms, *map(symbols.astype, kinds), symbols.repeat(2, 1)[:, ::2]]:
        assert encode(form, distribution) == encode(symbols, distribution)
    assert restored([], distribution).shape == (0,)
    assert restored(1, distribution) == 1
    assert restored(np.empty((0, 3)), Categorical(np.empty((0, 3, 5)))).shape == (0, 3)


def test_probabilities_of_any_type():
    rows = np.array([[1, 2, 5], [4, 0, 4]])
    tensor = torch.tensor(rows, dtype=torch.float32, requires_grad=True)
    forms = [rows.tolist(), tensor, tensor.bfloat16(), tensor.half(), np.asfortranarray(rows / 8)]
    for form in [*forms, rows.astype(">f4"), rows.astype(np.uint8), rows.astype(np.longdouble)]:
        assert np.array_equal(Categorical(form).frequencies(), Categorical(rows).frequencies())


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([1, np.nan], "NaN"),
        ([1, np.inf], "infinity"),
        ([2, -1e-9], "negative"),
        ([0, 0], "all zero"),
        ([1e-200, 1e-200], "divide"),
    ],
)
def test_bad_probabilities_are_named(row, cause):
    with pytest.raises(DistributionError, match=cause):
        Categorical(row)
    with pytest.raises(DistributionError, match=f"row 1 .*{cause}"):
        encode([0, 0], Categorical([[1, 1], row]))
    with pytest.raises(DistributionError, match=f"row 1 .*{cause}"):
        decode(b"", Categorical([[1, 1], row]))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Categorical(logits=[0, np.nan]), "NaN"),
        (lambda: Categorical(logits=[0, np.inf]), "infinity"),
        (lambda: Categorical(logits=[-np.inf] * 2), "minus infinity"),
        (lambda: Categorical([]), "needs 1 to"),
        (lambda: Categorical([[1, 2], [3]]), "array of numbers"),
        (lambda: Categorical(["a"]), "real numbers"),
        (lambda: Categorical(), "either"),
        (lambda: QuantizedGaussian(0, [1, 0], 0, 9), "scale at position 1 is 0.0"),
        (lambda: QuantizedGaussian(0, np.float32(0), 0, 9), "scale"),
        (lambda: QuantizedGaussian(np.nan, 1, 0, 9), "mean"),
        (lambda: QuantizedGaussian(0, 1, 9, 0), "range"),
        (lambda: QuantizedGaussian(0, 1, 0.5, 9), "whole"),
        (lambda: QuantizedGaussian([0, 0], [1, 1, 1], 0, 9), "broadcast"),
        (lambda: Mixture([0, 0], QuantizedGaussian([0, 1], 1, 0, 9)), "all zero"),
        (lambda: Mixture([1], QuantizedGaussian([0, 1], 1, 0, 9)), "2 components"),
        (lambda: Mixture([1, 1], [QuantizedLaplace(0, 1, 0, n) for n in (8, 9)]), "one range"),
        (lambda: Bernoulli(1.5), "from 0 to 1"),
        (lambda: Uniform(0), "size"),
        (lambda: IntegerCdf([0, 3, 2]), "never fall"),
        (lambda: IntegerCdf([0, -1]), "end at"),
        (lambda: IntegerCdf([0, 0.5, 1]), "integers"),
        (lambda: TableSet([Uniform(2)])[[0, -1]], "index"),
        (lambda: encode([0, 1, 0], Bernoulli([0.5, 0.5])), "broadcast"),
        (lambda: encode(np.zeros((2, 3)), Bernoulli(np.ones((3, 2)))), "broadcast"),
        (lambda: encode([0], [0.5, 0.5]), "Categorical"),
    ],
)
def test_bad_parameters_are_named(make, cause):
    with pytest.raises(DistributionError, match=cause):
        make()


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name != "table set"])
def test_a_symbol_out_of_range_is_named(name):
    for stranger in EXAMPLES[name].low - 1, EXAMPLES[name].high + 1:
        symbols = sample(EXAMPLES[name])
        symbols[1, 2] = stranger
        with pytest.raises(SymbolError, match=f"symbol {stranger} at position 32"):
            encode(symbols, EXAMPLES[name])


@pytest.mark.parametrize("symbols", [[0.5], [np.nan], [2**32], [2**70], "01", [[0], [0, 1]]])
def test_other_things_are_not_symbols(symbols):
    with pytest.raises(SymbolError):
        encode(symbols, Uniform(2))


def test_reusing_the_memory_of_rows_is_noticed():
    rows = np.ones((100, 8), np.float32)
    one, many = Categorical(rows[0]), Categorical(rows)
    rows[:] = np.arange(8)
    assert one.bits([0]) == pytest.approx(3, abs=1e-4)
    with pytest.raises(DistributionError, match="changed"):
        many.bits([0] * 100)

import numpy as np
import pytest
from scipy import integrate, optimize, spatial, stats

from kraft import coders, info
from kraft.coders import Categorical, QuantizedGaussian, QuantizedLaplace
from kraft.errors import DistributionError

P, Q = np.random.default_rng(0).dirichlet(np.ones(9), (2, 5))
FAMILIES = {"gaussian": stats.norm, "laplace": stats.laplace, "logistic": stats.logistic}


def test_exact_values():
    assert info.entropy([1 / 4, 1 / 4, 1 / 4, 1 / 8, 1 / 8]) == 2.25
    assert info.entropy([4, 2, 1, 1, 0]) == 1.75
    assert str(info.entropy([1, 0])) == "0.0"
    assert info.entropy([1e308, 1e308]) == info.kl([1, 0], [1, 1]) == 1
    assert info.kl([1, 1], [1, 0]) == info.cross_entropy([1, 1], [1, 0]) == np.inf
    assert info.jensen_shannon([1, 0], [0, 1]) == info.total_variation([1, 0], [0, 1]) == 1
    assert info.kraft_sum([1, 2, 3, 0]) == 0.875 and info.kraft_sum([1, 1, 1], radix=3) == 1
    assert info.expected_length([1, 1, 0], [1, 2, 0]) == 1.5
    assert info.expected_length([1, 1], [1, 0]) == np.inf
    assert info.kl_uniform(2, 8) == 2 and info.kl_uniform(8, 2) == np.inf


def test_discrete_measures_match_scipy():
    entropy, kl = stats.entropy(P, base=2, axis=1), stats.entropy(P, Q, base=2, axis=1)
    assert np.allclose(info.entropy(P), entropy)
    assert np.allclose(info.kl(P, 7 * Q), kl)
    assert np.allclose(info.kl(Categorical(P), Categorical(Q)), kl)
    assert np.allclose(info.cross_entropy(P, Q), entropy + kl)
    assert np.allclose(info.f_divergence(P, Q, lambda t: t * np.log2(t)), kl)
    distance = spatial.distance.jensenshannon(P, Q, base=2, axis=1)
    assert np.allclose(info.jensen_shannon(P, Q), distance**2)
    assert np.isclose(info.total_variation(P[0], Q[0]), spatial.distance.cityblock(P[0], Q[0]) / 2)
    assert np.isclose(info.kl_bernoulli(0.2, 0.7), stats.entropy([2, 8], [7, 3], base=2))


def test_distributions_are_measured_before_they_are_rounded_to_slots():
    near, far, remote = (QuantizedGaussian(mean, 1, -50, 50) for mean in (0, 10, 45))
    assert info.kl(near, far) == pytest.approx(68.4, abs=0.05)
    assert info.f_divergence(near, far, lambda t: t * np.log2(t)) == pytest.approx(68.4, abs=0.05)
    assert 1400 < info.kl(near, remote) < info.kl_gaussian(0, 1, 45, 1)
    assert info.jensen_shannon(near, remote) == pytest.approx(1)
    with pytest.raises(DistributionError, match="beyond"):
        info.f_divergence(near, remote, lambda t: t * np.log2(t), at_zero=0, slope=np.inf)
    assert info.kl(Categorical([1, 1]), Categorical(logits=[0, -1e4])) == pytest.approx(7212.475)
    assert info.kl([1, 1], coders.Bernoulli(1 - 2**-40)) == pytest.approx(19)
    assert info.entropy(coders.Uniform(3)) == pytest.approx(np.log2(3))
    assert info.kl(near, [0] + [1] * 100) == np.inf
    for certain in Categorical([1, 0]), coders.Bernoulli(0), coders.IntegerCdf([0, 5, 5]):
        assert info.entropy(certain) == 0 and info.expected_length(certain, [1, 0]) == 1
        assert info.kl(Categorical([1, 1]), certain) == np.inf
        assert info.cross_entropy([1, 1], certain) == np.inf


@pytest.mark.parametrize("family", FAMILIES)
def test_the_bins_of_a_quantised_density_match_scipy(family):
    quantized, density = getattr(coders, f"Quantized{family.title()}"), FAMILIES[family]
    for mean, scale in (0.25, 2), (-50, 1), (0, 2.0**70):
        bits = info.cross_entropy(np.eye(7), quantized(mean, scale, -3, 3))
        tails = np.append(0, density.logsf(np.arange(-2.5, 3), mean, scale))
        if scale < 10:
            expected = tails + np.log(-np.expm1(np.diff(tails, append=-np.inf)))
            assert np.allclose(bits, -expected / np.log(2), rtol=1e-9)
        else:
            assert np.allclose(bits, [1, *[70 - np.log2(density.pdf(0))] * 5, 1])
    mixture = coders.Mixture([[1, 3], [1, 0]], [quantized(0, 2, -3, 3), quantized(1, 1, -3, 3)])
    assert np.allclose(info.total_variation(mixture, mixture.frequencies()), 0, atol=1e-5)


def test_joint_measures_match_scipy():
    joint = np.vstack([P * np.arange(1, 6)[:, None], np.zeros(9)])
    x, y, both = (stats.entropy(p, base=2) for p in (joint.sum(1), joint.sum(0), joint.ravel()))
    assert np.isclose(info.conditional_entropy(joint), both - x)
    assert np.allclose(info.mutual_information([joint, 2 * joint]), x + y - both)


def test_f_divergences_at_zeros():
    def f(t):
        return t * np.log2(t)

    assert info.f_divergence([1, 0, 0], [1, 1, 0], f, at_zero=0) == 1
    assert info.f_divergence([1, 1], [1, 0], f, slope=np.inf) == np.inf
    assert info.f_divergence([1, 0], [0, 1], lambda t: abs(t - 1) / 2, slope=0.5) == 1
    for p, q, remedy in ([1, 0], [1, 1], "at_zero"), ([1, 1], [1, 0], "slope"):
        with pytest.raises(DistributionError, match=remedy):
            info.f_divergence(p, q, f)


def test_closed_forms_match_integration():
    def integrated(p, q):
        def term(x):
            return p.pdf(x) * (p.logpdf(x) - q.logpdf(x)) / np.log(2)

        return pytest.approx(integrate.quad(term, -90, 90, points=[-1, 2])[0])

    assert info.kl_gaussian(2, 3, -1, 0.5) == integrated(stats.norm(2, 3), stats.norm(-1, 0.5))
    assert info.kl_laplace(2, 3, -1, 0.5) == integrated(stats.laplace(2, 3), stats.laplace(-1, 0.5))
    assert info.kl_logistic(2, -1, 3) == integrated(stats.logistic(2, 3), stats.logistic(-1, 3))
    assert info.kl_logistic(1, 1, 3) == 0


@pytest.mark.parametrize("family", FAMILIES)
def test_fits_match_scipy(family):
    fit, random = getattr(info, f"fit_{family}"), np.random.default_rng(1)
    for samples in random.gumbel(50, 3, 1000), random.standard_cauchy(99), [0, 0, 0, 0, 1]:
        assert np.allclose(fit(samples), FAMILIES[family].fit(samples), rtol=1e-5)
    assert np.allclose(fit([1, 2, 7], weights=[1, 3, 1]), fit([1, 2, 2, 2, 7]))
    assert fit([0.1] * 7) == (0.1, 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_mixture_is_recovered(family):
    draw = FAMILIES[family].rvs
    samples = np.concatenate([draw(-5, 1, 1000, random_state=2), draw(9, 2, 3000, random_state=3)])
    fit = info.fit_mixture(samples, 2, family)
    assert np.allclose(fit, [[0.25, 0.75], [-5, 9], [1, 2]], rtol=0.08)
    assert info.fit_mixture([3] * 9, 2, family).scales.min() > 0


def test_a_quantised_fit_matches_a_censored_one():
    symbols = np.rint(np.random.default_rng(4).normal(1.7, 0.6, 5000)).clip(-2, 2).astype(int)

    def nats(fit):
        p = np.diff(stats.norm.cdf([-np.inf, -1.5, -0.5, 0.5, 1.5, np.inf], *fit))
        return -np.log(p[symbols + 2]).sum()

    expected = optimize.minimize(nats, [1.5, 0.5], method="Nelder-Mead").x
    assert np.allclose(info.fit_quantized(symbols, QuantizedGaussian, -2, 2), expected, rtol=0.01)
    constant = info.fit_quantized([4] * 9, QuantizedLaplace, 0, 9)
    assert QuantizedLaplace(*constant, 0, 9).bits([4] * 9) < 1e-6


def test_discrete_fits():
    assert info.fit_categorical(b"\0\2\2\2", 4).tolist() == [0.25, 0, 0.75, 0]
    assert info.fit_bernoulli([True, False, False, False]) == 0.25
    assert info.fit_uniform([3, -2, 0]) == (6, -2)


@pytest.mark.parametrize(
    "call",
    [
        lambda: info.entropy([]),
        lambda: info.entropy([0, 0]),
        lambda: info.entropy([1, np.nan]),
        lambda: info.kl([1, -1], [1, 1]),
        lambda: info.kl([1, 1], [1]),
        lambda: info.kl(Categorical([1, 1]), Categorical([1, 1], low=1)),
        lambda: info.mutual_information([1, 1]),
        lambda: info.kl_gaussian(0, 0, 0, 1),
        lambda: info.kl_bernoulli(2, 0.5),
        lambda: info.kraft_sum([-1]),
        lambda: info.fit_gaussian([]),
        lambda: info.fit_logistic([1, np.inf]),
        lambda: info.fit_mixture([1, 2], 3),
    ],
)
def test_bad_input_is_named(call):
    with pytest.raises(DistributionError):
        call()


def test_masked_values_are_not_taken_for_data():
    gappy = np.ma.array([1, 1000, 1], mask=[0, 1, 0])
    for call in info.entropy, info.fit_gaussian, info.fit_uniform, Categorical([1] * 2000).bits:
        with pytest.raises(ValueError, match="masked"):
            call(gappy)

"""The payloads of `kraft.coders` and `kraft.universal`.

Such a payload holds neither its code nor its length, so those below never change either.
"""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from golden.parts import Golden

from kraft import coders, universal
from kraft.coders.interleaved import read_tables
from kraft.support.wire import Fields


def numbers(name, *shape):
    """Multiples of 2**-16 below one, from no random generator that a library could change."""
    noise = hashlib.shake_128(name.encode()).digest(2 * int(np.prod(shape)))
    return (np.frombuffer(noise, "<u2") / np.float32(2**16)).astype(np.float32).reshape(shape)


class Code(NamedTuple):
    values: Any
    encode: Callable[[Any], bytes]
    decode: Callable[[bytes, int], Any]


ROWS, MEANS, SCALES = numbers("rows", 300, 300), numbers("means", 300, 2), numbers("scales", 300, 2)
SKEWED = (ROWS[0] * ROWS[1] * 20).astype(int)
RARE = (numbers("rare", 1 << 16) < 0.02) * np.resize(SKEWED, 1 << 16)
CHAIN = np.cumsum(ROWS[2] < 0.2) % 3
CURVE = np.arange(300) ** 2 // 900 + SKEWED


def _messages(distribution, values=SKEWED, checked=False):
    return Code(
        values,
        lambda values: coders.encode(values, distribution, checked=checked),
        lambda payload, count: coders.decode(payload, distribution, count, checked=checked),
    )


def _in_vectors(distribution):
    def encode(values):
        """Left alone, the encoder takes vectors only for payloads of over 100 kB."""
        with mock.patch("kraft.coders.messages._TOLERANCE", 0.2):
            payload = coders.encode(values, distribution)
        assert payload[0]
        return payload

    return _messages(distribution, RARE)._replace(encode=encode)


def _stack(distribution):
    def encode(values):
        (stack := coders.AnsStack()).push(values, distribution)
        return stack.to_bytes()

    return Code(SKEWED, encode, lambda x, count: coders.AnsStack(x).pop(distribution, count))


def _interleaved(lanes, precision, tables):
    indexes = np.arange(len(SKEWED)) % tables if tables > 1 else None

    def encode(values):
        counts = coders.count_symbols(values, 20, indexes, tables)
        coder = coders.InterleavedAns.from_counts(counts, precision)
        return coder.to_bytes() + coder.encode(values, indexes, lanes=lanes)

    def decode(payload, count):
        fields = Fields(payload)
        return read_tables(fields).decode(fields.rest(), count, indexes)

    return Code(SKEWED, encode, decode)


def _prefix():
    def encode(values):
        code = coders.huffman_code(np.bincount(values))
        return bytes([len(code.to_bytes())]) + code.to_bytes() + code.encode(values)

    def decode(payload, count):
        table, code = payload[1 : 1 + payload[0]], payload[1 + payload[0] :]
        return coders.PrefixCode.from_bytes(table).decode(code, count)

    return Code(SKEWED, encode, decode)


def _codec(codec, values):
    return Code(values, codec.encode, lambda payload, _: codec.decode(payload))


def _with_latents(size):
    grid = coders.LatentGrid(step=2**-6, limit=8)
    return coders.BitsBack(
        prior=coders.Symbols(grid.distribution(0, 1), size),
        likelihood=lambda z: coders.QuantizedGaussian(12 * grid.values(z), 5, -99, 99),
        posterior=lambda x: grid.distribution(12 * x / 169, 5 / 13),
    )


def _flow(items):
    def small(*shape):
        return coders.Symbols(coders.QuantizedLaplace(0, 5, -40, 40), (items, *shape))

    layers = [
        coders.Squeeze(),
        coders.Coupling([1, 3], lambda others: others / 2),
        coders.FactorOut(3, lambda _: small(3, 1, 3)),
    ]
    return coders.Flow(layers, small(1, 1, 3))


def _universal(code, values=CHAIN):
    return Code(values, code.encode, code.decode)


GAUSSIANS = coders.QuantizedGaussian(MEANS[:, 0], 9 * SCALES[:, 0] + 0.01, -20, 20)
LAPLACE = coders.QuantizedLaplace(-MEANS[:, 1], SCALES[:, 1] + 0.01, -20, 20)
LOGISTIC = coders.QuantizedLogistic(5, 2, -20, 20)
MARKOV, DIE = universal.Markov(3, 1), universal.Multinomial(3)
MEMBERS = [[0.5, 0.25, 0.25], [0.125, 0.125, 0.75], [0.3, 0.3, 0.4]]

CODES = {
    "coders-probabilities": _messages(coders.Categorical(ROWS * ROWS * ROWS)),
    "coders-logits": _messages(coders.Categorical(logits=9 * ROWS), checked=True),
    "coders-gaussian": _messages(GAUSSIANS),
    "coders-mixture": _messages(coders.Mixture(MEANS, [LAPLACE, LOGISTIC])),
    "coders-bernoulli": _messages(coders.Bernoulli(ROWS[3]), SKEWED % 2),
    "coders-uniform": _messages(coders.Uniform(21, low=-1)),
    "coders-cdf": _messages(coders.IntegerCdf(np.arange(21) ** 2)),
    "coders-cdf-with-gaps": _messages(coders.IntegerCdf(np.arange(21) // 2)),
    "coders-escapes": _messages(coders.TableSet(LOGISTIC, escape=0.2)[0], (SKEWED - 4) ** 3),
    "coders-long": _messages(coders.QuantizedLaplace(0, 0.2, -20, 20), RARE // 12),
    "coders-long-vectors": _in_vectors(coders.Categorical([900] + [1] * 19)),
    "coders-long-pooled": _in_vectors(coders.QuantizedLaplace(0, 0.2, -3000, 3000)),
    "coders-stack": _stack(GAUSSIANS),
    **{f"coders-{16 << n}-lanes": _interleaved(16 << n, 15 - n, 1 + n % 3) for n in range(5)},
    "coders-prefix": _prefix(),
    "coders-bits-back": _codec(coders.Chain(_with_latents, len(SKEWED)), SKEWED),
    "coders-flow": _codec(coders.Repeat(_flow(5), 5), SKEWED.reshape(5, 5, 1, 2, 6)),
    "universal-two-part": _universal(universal.TwoPart(DIE, MEMBERS)),
    "universal-quantized-two-part": _universal(universal.QuantizedTwoPart(MARKOV)),
    "universal-mixture": _universal(universal.Mixture(DIE, MEMBERS, [0.5, 0.25, 0.25])),
    "universal-dirichlet": _universal(universal.Dirichlet(MARKOV, [0.1, 1, 3])),
    "universal-laplace": _universal(universal.Laplace(MARKOV)),
    "universal-krichevsky-trofimov": _universal(universal.KrichevskyTrofimov(MARKOV)),
    "universal-nml": _universal(universal.NML(universal.Multinomial(20)), SKEWED),
    "universal-nml-chain": _universal(universal.NML(MARKOV), CHAIN[:9]),
    "universal-sequential-nml": _universal(universal.SequentialNML(MARKOV)),
    "universal-plug-in": _universal(universal.PlugIn(MARKOV)),
    "universal-trees": _universal(universal.ContextTreeWeighting(3, past=[0, 1, 0]), CHAIN % 2),
    "universal-byte-trees": _universal(universal.ContextTreeWeighting.for_bytes(), CHAIN * 85),
    "universal-gamma": _universal(universal.EliasGamma(), CURVE[::9] + 1),
    "universal-delta": _universal(universal.EliasDelta(), CURVE[::9] + 1),
    "universal-omega": _universal(universal.EliasOmega(), CURVE[::9] + 1),
    "universal-fibonacci": _universal(universal.Fibonacci(), CURVE[::9] + 1),
    "universal-golomb": _universal(universal.Golomb(11), CURVE[::9] + 1),
    "universal-gaussian": _universal(universal.Gaussian(0.25), CURVE * 99),
    "universal-polynomial": _universal(universal.Polynomial(2, 1.0), CURVE),
    "universal-histogram": _universal(universal.Histogram(7, 0.5), CURVE),
}


def _content(values):
    return np.asarray(values, "<f8").tobytes()


def decode(name, payload):
    code = CODES[name.removesuffix(".payload")]
    return _content(code.decode(payload, len(code.values)))


def files():
    for name, code in CODES.items():
        yield Golden(f"{name}.payload", bytes(code.encode(code.values)), _content(code.values))

"""The stored forms follow docs/format/byte-transformer.md, and damage to them is an error."""

import contextlib
import dataclasses
import random

import numpy as np
import pytest
from archives import flipped, noise, prose
from mixing.reference import Bits, Decoder, Reader, real
from networks import LETTERS, architecture, chain, random_network, tiny_model

import kraft
from kraft.models.byte_transformer.blend import SETS, Blend, Rates
from kraft.models.byte_transformer.executor import Executor
from kraft.models.byte_transformer.network import Network
from kraft.models.byte_transformer.stored import network_to_bytes, read_network
from kraft.models.mixing.presets import PRESETS, SMALL_TEXT
from kraft.models.primed import file
from kraft.models.primed.primed import Primed
from kraft.models.primed.workspace import Framing
from kraft.support.wire import Fields
from kraft.training.neural.building import build_model
from kraft.training.search import tree_for


def exp2(x):
    n = ((np.clip(real(x), -60, 60) + 127) * real(2**23)).astype(np.int32)
    d = (n & 0x7FFFFF).astype(real) - real(125 * 2**15)
    return (d * d + real(1046 * 2**38)) * real(59 * 2**-54) * n.view(real)


def log(v):
    bits = real(v).view(np.int32)
    f = real(bits & 0x7FFFFF) * real(2**-23)
    return real((bits >> 23) - 127) + (f + f * (1 - f) * real(0.34375))


def sigmoid(v):
    return 1 / (exp2(np.clip(-v, -16, 16)) + 1)


def total(x):
    terms = sum(x.reshape(-1, 16))
    while len(terms) > 1:
        terms = terms[: len(terms) // 2] + terms[len(terms) // 2 :]
    return terms[0]


def normal(x):
    return x * (1 / total(x))


def grade(v):
    return int(min(max(v, 0), 7))


class SlowBlend(Bits):
    """Stands between the plain decoder of the mixing engine and its range decoder."""

    def __init__(self, code, decoder, blend):
        super().__init__(code)
        self.decoder, self.rates = decoder, blend.rates
        self.weights = blend.weights.astype(real) / 128
        self.squares, self.lead = np.zeros_like(self.weights), real(0)
        self.counts, self.expected = np.zeros((2, 256), real)
        self.odds, self.gates = real(-blend.rates.mild_lead), 0

    def plain_flag(self, odds):
        bit = Bits.bit(self, odds)
        self.renormalise()
        return bit

    def byte(self, logits):
        rates, fading = self.rates, real(1 - 2.0**-self.rates.memory_bits)
        own = normal(exp2((logits - logits.max()) * real(1.4426950408889634)))
        mild, sharp = (
            normal(own * (self.counts + prior / 16) / (self.expected + prior / 16))
            for prior in (rates.mild_prior, rates.sharp_prior)
        )
        self.masses = mild * (1 - sigmoid(self.odds)) + sharp * sigmoid(self.odds)
        self.page, self.node = 0, 1
        y = self.decoder.byte(self)
        self.expected = self.expected * fading + own
        self.counts = np.maximum(self.counts * fading, 2.0**-40) + (np.arange(256) == y)
        self.odds = np.clip(self.odds + (log(sharp[y]) - log(mild[y])), -16, 16)
        return y

    def nodes(self, page):
        tree, nodes = self.decoder.tree, np.zeros(32, real)
        for way, target in tree[page].items():
            nodes[16 + way] = self.masses[target] if target < 256 else self.nodes(target - 256)[1]
        for n in range(15, 0, -1):
            nodes[n] = nodes[2 * n] + nodes[2 * n + 1]
        return nodes

    def flag(self, odds):
        expected, self.gates = self.decoder.matches[0].expected, self.gates + 1
        lost, self.masses[expected] = self.masses[expected], 0
        return self.decide(real(odds) * real(2**-16), self.nodes(0)[1], lost, 2, 0, 0, [])

    def bit(self, _):
        step, node, nodes = self.decoder.previous, self.node, self.nodes(self.page)
        unknown = sum(not slot[1][1] for _, slot in step.found)
        votes = step.inputs[len(step.found)][1]
        backing = 1 + (self.decoder.matches[0].confidence >> 4) if votes[node] else 0
        others = [x[node] for x, _, _ in step.inputs[::-1][:13]]
        where = min(self.page, 1), node, 8 * backing + max(7 - unknown, 0)
        bit = self.decide(step.p[node], nodes[2 * node + 1], nodes[2 * node], *where, others)
        self.node = 2 * node + bit
        if self.node >= 16:
            self.page, self.node = self.decoder.tree[self.page][self.node - 16] - 256, 1
        return bit

    def decide(self, p, one, zero, place, node, evidence, others):
        x = np.zeros(16, real)
        x[: 3 + len(others)] = log(p) - log(1 - p), log(one) - log(zero), 1, *others
        x = np.clip(x, -16, 16)
        agreement = grade((x[0] - x[1] if x[0] < 0 else x[1] - x[0]) + 4)
        sets = [
            8 * place + grade(self.lead * real(0.25) + 4),
            24 + 8 * grade(abs(x[0]) * real(0.75)) + agreement,
            88 + evidence,
            128 + node + 16 * (place == 1),
        ]
        q = sigmoid(total(sum(self.weights[each] for each in sets) * x))
        bit = self.plain_flag(int(q * 65534) + 1)
        g, s, rates = x * (bit - q), 2 * bit - 1, self.rates
        self.squares[sets] += g * g
        step = real(rates.boost / 2**10) / (self.squares[sets] + rates.damping) + rates.rate / 2**20
        self.weights[sets] = np.clip(self.weights[sets] + g * step, -16, 16)
        self.lead = self.lead * real(127 / 128) + (log(sigmoid(x[1] * s)) - log(sigmoid(x[0] * s)))
        return bit


@pytest.mark.parametrize("long", [False, True])
def test_codes_follow_the_specification(long):
    text, network = prose(900) + b"ab" * 150, random_network(architecture())
    recipe = dataclasses.replace(PRESETS[SMALL_TEXT], gate_length=6, gate_probability=30_000)
    primed, body = Primed.prime(text, recipe, tree_for(text, recipe), Framing(10, 60_000, 0))
    weights = Blend.even().weights + np.random.default_rng(0).integers(-5, 6, (SETS, 16), np.int8)
    blend = Blend(weights, Rates(1000, 900, 30, 40, 20, 1, 6))
    learned = build_model(network, blend, primed, body)._model.primed
    data = text[300:400] + b"ab" * 30 + noise(20) + prose(1000)[900:]
    values = np.frombuffer(bytearray(data), np.uint8)

    fields = Reader(body)
    size = [fields.varint() for _ in range(4)][-1]
    decoder = Decoder(fields.recipe(), fields.tree(), size)
    decoder.decode(Bits(fields.rest()), size)
    if long:
        code = learned._encode_long(values, lambda _: None, 1)
        assert code[0] == 1
        bits = SlowBlend(code[1:], decoder, blend)
    else:
        decoder.frozen, bits = True, SlowBlend(learned.encode(data, sized=True), decoder, blend)
        assert (bits.plain_flag(0xFE00), bits.plain_flag(4096)) == (1, 0)
    assert bytes(map(bits.byte, Executor(network).logits(values))) == data
    assert bits.gates > 20


def test_a_network_is_stored_exactly_and_near_its_entropy():
    network, draw = random_network(architecture(width=128, hidden=256)), np.random.default_rng(0)
    for tensor in network.tensors.values():
        if tensor.dtype == np.int8:
            tensor[...] = draw.choice([-2, -1, 0, 0, 0, 0, 1, 2], tensor.shape)  # Two bits each.
        elif tensor.dtype == np.float32:
            tensor[...] = 2.0 ** draw.integers(-4, 0, tensor.shape)
    stored = network_to_bytes(network)
    assert len(stored) < 1.04 * network.architecture.parameters * 2 / 8
    restored = read_network(Fields(stored))
    assert restored.architecture == network.architecture
    assert all(np.array_equal(restored.tensors[k], v) for k, v in network.tensors.items())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("output.steps", each) for each in (np.nan, 0, -1, 33, 1e-20)],
        *[("0.up.gains", each) for each in (np.nan, np.inf, 5000, 1e-40)],
        ("0.down", -128),
        ("angles", 1 << 40),
    ],
)
def test_numbers_that_could_differ_between_processors_are_refused(name, value):
    network = random_network(architecture())
    network.tensors[name].flat[3] = value
    with pytest.raises(kraft.ModelError, match=name):
        Network(network.architecture, network.tensors)
    with pytest.raises(kraft.CorruptError):
        read_network(Fields(network_to_bytes(network)))


@pytest.mark.parametrize("image", [None, (4, 5, 3)])
def test_a_forged_model_is_an_error_or_still_restores(image):
    _, fields = file.unseal(tiny_model(b"some samples\n" * 9, image).to_bytes())
    body, draw, loaded = bytes(fields.rest()), random.Random(0), 0
    places = [*range(70), *draw.sample(range(len(body)), 40), *range(len(body) - 700, len(body), 9)]
    forgeries = [flipped(body, place, draw.randrange(8)) for place in places]
    for forgery in forgeries + [body[:place] for place in places[::8]]:
        with contextlib.suppress(kraft.CorruptError, kraft.NewerFormatError):
            model = kraft.Model.from_bytes(file.seal(file.BYTE_TRANSFORMER, forgery))
            if model._model.memory(0) < 1 << 27:
                record, loaded = (b"some samples " * 5)[:60], loaded + 1
                blob = model.compress_record(record)
                try:
                    assert model.decompress_record(blob) == record
                except kraft.KraftError as error:
                    pytest.fail(str(error))
    assert 20 < loaded < len(places) - 20


def test_a_forged_code_is_an_error_or_has_the_right_size(model, image_model):
    draw = random.Random(0)
    for each in model._model.primed, image_model._model.primed:
        code = each.encode(chain(LETTERS, 480), sized=True)
        codes = [flipped(code, draw.randrange(len(code))) for _ in range(10)]
        codes += [b"", b"\xfe", b"\xfe\0", b"\xfe\2\0", b"\xfe\1", b"\xfe\1" + noise(99), b"\xff"]
        for forgery in codes:
            with contextlib.suppress(kraft.CorruptError):
                assert len(each.decode(forgery, 480)) == 480
        for forgery in b"", b"\xfe\2\xff\xff\x7f", b"\xfe\3":
            with pytest.raises(kraft.CorruptError):
                each.decode(forgery, 1 << 17)

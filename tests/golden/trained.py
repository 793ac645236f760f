"""Model files, primed and learned, with their records and their archives."""

import itertools
from unittest import mock

import numpy as np
import samples
from archives import blocks_of, noise
from golden.parts import Golden, of_pieces
from golden.reading import listed, model_of
from mixing.recipes import UNUSUAL, every_feature
from networks import architecture, primed_on, random_network
from pictures import photo

import kraft
from kraft.encoder import embedding
from kraft.models.byte_transformer import predictor
from kraft.models.byte_transformer.blend import Blend, Rates
from kraft.models.byte_transformer.network import Architecture
from kraft.models.byte_transformer.taps import CHANNEL, COLUMN, ROW, Tap
from kraft.models.mixing.tree import NIBBLES
from kraft.models.primed import file
from kraft.models.primed.family import NAME_BYTES
from kraft.models.primed.primed import Primed
from kraft.models.primed.workspace import Framing
from kraft.training.neural.building import build_model

EVENT, OTHER = samples.events(2, seed=1)
LINES = [EVENT, OTHER + b"\n", EVENT + b"\r\n", b"", EVENT + b"\n" + OTHER]
"""Each line end, and a terminator inside."""
STORED, LONG = noise(40), EVENT * 300
IMAGE = 6, 5, 3


def _with_uses(stem, stored, records, pieces=None):
    """A model file, `records` under it, and an archive of `pieces` or else of the records."""
    name = f"{stem}.kmodel"
    yield Golden(name, stored, file.model_id(stored).hex().encode())
    model = model_of(name, None)
    for suffix, check in ("records", True), ("unchecked.records", False):
        blobs = listed(model.compress_records(records, check=check))
        yield Golden(f"{stem}.{suffix}", blobs, listed(records), model=name)
    yield _archive(stem, name, pieces or filter(None, records))


def _archive(stem, name, contents):
    model = model_of(name, None)
    primed = model._model.primed
    start = bytes.fromhex(model.id)[: NAME_BYTES[primed.codec]]
    coded = [(primed.codec, start + primed.encode(each, sized=True), each) for each in contents]
    return of_pieces(f"{stem}.kft", coded, model=name)


def _primed():
    uses = [*LINES, STORED, LONG], [LINES[-1], noise(20), LONG]
    trained = kraft.train(samples.events(100), minutes=0)
    yield from _with_uses("trained-events", trained.to_bytes(), *uses)
    crlf = kraft.compress(2 * LINES[2], model=model_of("trained-events.kmodel", None))
    yield Golden("trained-crlf.kft", crlf, 2 * LINES[2], model="trained-events.kmodel")
    text = b"".join(each + b"\n" for each in samples.events(8))
    _, body = Primed.prime(text, every_feature(**UNUSUAL), NIBBLES, Framing(ord("}"), 50_000, 2))
    yield from _with_uses("trained-unusual", file.seal(file.PRIMED_MIXING, body), *uses)


def _learned_model(architecture, primed, rates):
    """Its weights are random, and every input of its blend counts."""
    even = Blend.even().weights
    weights = even // 2 + np.random.default_rng(0).integers(-2, 3, even.shape, np.int8)
    network = random_network(architecture)
    return build_model(network, Blend(weights, rates), *primed).to_bytes()


def _learned():
    trained = kraft.train(samples.events(30), minutes=0)
    primed = trained._model.primed, bytes(file.unseal(trained.to_bytes())[1].rest())
    stored = _learned_model(architecture(layers=2, hidden=16), primed, Rates())
    yield from _with_uses("learned-text", stored, [*LINES, STORED, LONG, samples.markup(2000)])
    with mock.patch.object(predictor, "_TEXT_SEGMENT", predictor.SHORTEST_SEGMENT):
        segments = _archive("learned-segments", "learned-text.kmodel", [EVENT * 1800])
    yield segments

    usual = architecture(IMAGE, heads=1, hidden=16)
    taps = [Tap.pixel(0, -1), Tap(((-1, 1, 0), (0, 0, -1)), 23)]
    taps += [Tap.coordinate(axis, 4) for axis in (ROW, COLUMN, CHANNEL)]
    images = [photo(*IMAGE, seed=seed).tobytes() for seed in range(30)]
    own = Architecture(usual.shape, usual.pattern, tuple(taps), IMAGE)
    stored = _learned_model(own, primed_on(b"".join(images[:6])), Rates(90, 300, 200, 50, 9, 1, 5))
    yield from _with_uses(
        "learned-images", stored, [*images[5:9], b"".join(images), images[1][:50]]
    )


def _embedded():
    """Frames of one block and of several, which carry models that are too large to pay."""
    data = b"\n".join(samples.events(12, seed=2))
    for stem, block in ("learned-text", 1 << 20), ("trained-events", len(data) // 3 + 1):
        with (
            mock.patch.object(embedding, "_LONGER_VARINTS", -(1 << 20)),
            mock.patch.object(embedding.Embedder, "may_pay", return_value=True),
            blocks_of(block, 4 * block),
        ):
            blob = kraft.compress(data, model=model_of(f"{stem}.kmodel", None), embed_model=True)
        yield Golden(f"{stem}-embedded.kft", blob, data)


def files():
    return itertools.chain(_primed(), _learned(), _embedded())

"""Sound archives to start from. The golden files have every id of the format between them."""

import dataclasses
import fnmatch
import functools
import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from archives import blocks_of, forged, noise
from fuzzing.mutations import fields_read_by
from golden.reading import ENTRIES, FILES, digest, model_of, path_of
from weights import saved

import kraft
from kraft.models.piece import Codec
from kraft.support.wire import varints

GOLDEN = {
    Codec.STORED: "container-*",
    Codec.MIXING: "mixing-*",
    Codec.TENSOR_PLANES: "tensors-planes* tensors-base*",
    Codec.TENSOR_SCALED: "tensors-scaled*",
    Codec.TENSOR_DELTA: "tensors-delta*",
    Codec.TENSOR_QUANTISED: "tensors-lossy*",
    Codec.LZ_ANS: "dense-*",
    Codec.ZSTD: "zstd-*",
    Codec.COLUMNS: "columns-*",
    Codec.ARRAY: "arrays-*",
    Codec.ARRAY_HEADER: "arrays-*.npy*",
    Codec.FIELDS: "fields-*",
    Codec.PIXELS: "pixels-*",
    Codec.DEFLATE: "deflate-*",
    Codec.PNG: "png-*",
    Codec.JPEG: "jpeg-*",
    Codec.DCT: "dct-*",
    Codec.TYPE1: "type1-*",
    Codec.DEFLATE_RUNS: "runs-*",
    Codec.BASE64: "base64-*",
    Codec.PRIMED: "trained-*",
    Codec.BYTE_TRANSFORMER: "learned-*",
}
_LARGEST = 100_000


@dataclasses.dataclass
class Seed:
    data: bytes
    blob: bytes
    options: dict

    @functools.cached_property
    def fields(self):
        return fields_read_by(lambda: kraft.decompress(self.blob, threads=1, **self.options))


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


def file_of(name, data):
    (path := Path(_folder().name, name)).write_bytes(data)
    return path


def compressed(data, level=6, **options):
    return Seed(data, kraft.compress(data, level, threads=1, **options), options)


def zipped(members, method=zipfile.ZIP_DEFLATED, file=None, **options):
    with zipfile.ZipFile(file := file or io.BytesIO(), "w") as archive:
        for name, data in members.items():
            (info := zipfile.ZipInfo(name)).compress_type = method
            with archive.open(info, "w", **options) as member:
                member.write(data)
    return file.getvalue()


@functools.cache
def golden_model(name):
    return model_of(name, _folder().name)


def _golden(name):
    entry, blob, options = ENTRIES[name], (FILES / name).read_bytes(), {}
    if "base" in entry:
        options["base"] = path_of(entry["base"], tempfile.mkdtemp(dir=_folder().name))
    if "model" in entry:
        options["model"] = golden_model(entry["model"])
    data = kraft.decompress(blob, threads=1, **options)
    assert digest(data) == entry["sha256"]
    return Seed(data, blob, options)


def _language():
    """Far shorter than the golden ones, since each token takes a millisecond."""
    from language_models import seeded_model

    model = seeded_model()
    for text, level in (b"the\r\n and\nin", 6), (b"on  the~\xff", 9):
        body = varints(2, Codec.LANGUAGE) + model.encode(text, level).payload
        yield Seed(text, forged(text, body), {"model": model})


@functools.cache
def seeds_of(family):
    if family == Codec.LANGUAGE:
        return list(_language())
    names = [name for each in GOLDEN[family].split() for name in fnmatch.filter(ENTRIES, each)]
    seeds = [_golden(name) for name in names if name.endswith(".kft") and "embedded" not in name]
    return [seed for seed in seeds if len(seed.data) < _LARGEST]


@functools.cache
def embedding():
    return [_golden(name) for name in fnmatch.filter(ENTRIES, "*-embedded.kft")]


@functools.cache
def indexed():
    """Its fields are those that listing reads."""
    seed = _golden("container-members.kft")
    seed.fields = fields_read_by(lambda: kraft.list_members(io.BytesIO(seed.blob)))
    return seed


@functools.cache
def frames():
    """Several blocks, with several pieces, and matches within and between them and from a base."""
    base = noise(700, 1)
    repeats = b"".join(noise(9, n) + noise(300, n % 3) + bytes(n * 30) for n in range(9))
    with blocks_of(1024, 4096):
        return [
            compressed(repeats, 3),
            compressed(noise(2100), 1),
            compressed(saved(np.save, np.eye(2)) + noise(400) * 6, 1),
            compressed(base[:300] + b"edit" + base + noise(900), 1, base=file_of("base", base)),
        ]


def pick(draw, seeds):
    """Short ones more often, so that each gets a like share of the time."""
    return draw.choices(seeds, [1 / (len(seed.data) + 2000) for seed in seeds])[0]

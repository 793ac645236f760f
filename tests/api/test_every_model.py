"""Short, awkward and block-sized data under each model. `test_oneshot.py` has the plain one."""

import gzip

import numpy as np
import pytest
from archives import BLOCK, noise, prose
from fuzzing.seeds import file_of, golden_model
from pictures import png
from weights import safetensors, saved

import kraft
from kraft.models.arrays import codec as arrays
from kraft.models.piece import no_progress
from kraft.models.pixels import codec as pixels
from kraft.models.pixels.layouts import Layout, Sample
from kraft.models.pixels.selection import encode_rasters
from kraft.models.tensors import family as tensors
from kraft.models.tensors import lossless
from kraft.models.tensors.elements import ELEMENTS, SMALLEST_COUNT
from kraft.support.wire import Fields


def checkpoint(data):
    return safetensors({"w": ("F8_E4M3", [len(data)], data)})


def row(data):
    return np.frombuffer(data, np.uint8).reshape(1, len(data), 1)


def trained_model():
    return golden_model("trained-events.kmodel")


FORMS = {
    "trained": lambda data: (data, {"model": trained_model()}),
    "learned": lambda data: (data, {"model": golden_model("learned-text.kmodel")}),
    "base": lambda data: (data, {"base": file_of("bytes", data[1:])}),
    "array": lambda data: (saved(np.save, row(data)), {}),
    "tensor": lambda data: (checkpoint(data), {}),
    "delta": lambda data: (checkpoint(data), {"base": file_of("tensors", checkpoint(data[::-1]))}),
    "pgm": lambda data: (b"P5 %d 1 255\n" % len(data) + data, {}),
    "png": lambda data: (png(row(data), 0), {}),
    "gzip": lambda data: (gzip.compress(data, mtime=0), {}),
}


def assert_restored(data, options):
    assert kraft.decompress(kraft.compress(data, 2, **options), **options) == data


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("make", [bytes, noise, prose])
def test_short_lengths_and_those_around_a_block(form, make):
    overhead = len(FORMS[form](make(BLOCK))[0]) - BLOCK
    around = {size + extra for size in (BLOCK, BLOCK - max(overhead, 0)) for extra in (-1, 0, 1)}
    for length in *range(20), *range(20, 301, 14), 255, 256, 257, *around:
        assert_restored(*FORMS[form](make(length)))


@pytest.mark.parametrize("make", [bytes, noise])
def test_every_length_to_300_under_the_models_that_short_data_is_not_given(make):
    for length in range(1, 301):
        data = np.frombuffer(make(length), np.uint8)
        assert np.array_equal(arrays.decode(memoryview(arrays.encode(data, 1)), length), data)
        dim = data & 3  # The pixel model declines what it cannot shrink.
        ((_, payload),) = encode_rasters([Layout(1, length, 1, Sample.U8)], [dim], 1, no_progress)
        assert payload or length < 100
        assert not payload or np.array_equal(pixels.decode(payload, length, no_progress), dim)
        for level in (1, 9) if length >= SMALLEST_COUNT else ():
            codec, payload = lossless.encode(data, ELEMENTS["F8_E4M3"], length, level)
            tensors.decode_into(restored := data * 0, codec, Fields(bytes(payload)), None)
            assert np.array_equal(restored, data)


TEXTS = {
    "all bytes": bytes(range(256)),
    "cut UTF-8": "привет €".encode()[:-1],
    "BOM and CRLF": "one\r\ntwo\r\n".encode("utf-8-sig"),
    "UTF-16": "the end\r\n".encode("utf-16"),
    "decomposed accents": "cafe\u0301 caf\u00e9".encode(),
    "spaces": b"a" + b" " * 300 + b"\t",
    "special token": b"a<|endoftext|>b",
}


@pytest.mark.parametrize("name", TEXTS)
def test_awkward_text(name):
    text = TEXTS[name]
    for data in text, text.join(prose(9000).splitlines()):
        assert_restored(data, {})
        assert_restored(*FORMS["trained"](data))
    assert trained_model().decompress_record(trained_model().compress_record(text)) == text

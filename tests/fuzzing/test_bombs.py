"""Small forgeries that could take long, take more memory than they declare, or crash."""

import contextlib
import io
import struct
import zipfile

import numpy as np
import pytest
from archives import attribute, forged
from fuzzing.costs import bounded
from fuzzing.seeds import golden_model, zipped
from weights import safetensors

import kraft
from kraft.coders import InterleavedAns
from kraft.coders.number_lists import pack_numbers
from kraft.container.attributes import Attribute
from kraft.container.records import Head, Kind, checksum, seal
from kraft.container.resources import Resources
from kraft.container.salvage import Loss, salvage
from kraft.container.transport import FileInput
from kraft.models.mixing.recipe import Recipe
from kraft.models.mixing.tree import NIBBLES
from kraft.models.piece import Codec, no_progress
from kraft.models.primed.file import seal as seal_model
from kraft.support.wire import varints


def piece(codec, size, payload):
    return forged(b"", varints(2, codec) + payload, size=size)


def nested_ranks():
    """One value, looked up in six lists of a million entries."""
    return piece(
        Codec.ARRAY, 1, varints(1, 1, 0, 1) + varints(6, 1 << 20, 0, 0) * 6 + varints(0, 0)
    )


def many_tables():
    tables = InterleavedAns(np.full((1024, 1), 1 << 15)).to_bytes()
    code = struct.pack("<16IB", *[1 << 16] * 16, 0)
    head = varints(2, 7, 0) + varints(9, 1, 0, 3, 0, 1) + varints(16, 500, 0, 0)
    return piece(Codec.TENSOR_SCALED, 32, head + tables + varints(len(code)) + code)


def levels_for_each_pixel():
    levels = pack_numbers(np.ones(1 << 16, int), wide=True)
    first = varints(3, 1, 1, 4) + varints(4, (1 << 17) - 1) + levels
    return piece(Codec.PIXELS, 2 * 8000, varints(1, 8000) + first + bytes(7999))


def constant_of_a_wider_raster():
    wide, narrow = varints(3, 1, 1, 4, 4 + 300, 0), varints(1, 1, 1, 0)
    return piece(Codec.PIXELS, 3, varints(1, 2) + wide + narrow)


def thin_png(height=1 << 19, width=1):
    """Black, with every filter tried on each row."""
    header = b"IHDR" + varints(1, 0, 13) + struct.pack(">IIB4x", width, height, 8)
    chunks = header + b"IDAT" + varints(1, 0, 0) + b"IEND" + varints(1, 0, 0)
    note = chunks + b"xx" + varints(0, 5, 0, 1, 2, 3, 4, 0, 0) + varints(1)
    pixels, notes = bytes(height * width), varints(height * width, len(note)) + note
    payload = varints(len(pixels), len(notes)) + kraft.compress(pixels + notes, 1)
    return piece(Codec.PNG, 20_000, payload)


def model_of_endless_samples():
    body = varints(10, 1, 0, 32 << 20) + Recipe(()).to_bytes() + NIBBLES.to_bytes()
    return forged(b"", varints(1, 1) + attribute(Attribute.MODEL, seal_model(0, body)))


BOMBS = {
    "a model of endless samples": model_of_endless_samples,
    "nested ranks": nested_ranks,
    "many tables": many_tables,
    "levels for each pixel": levels_for_each_pixel,
    "a constant of a wider raster": constant_of_a_wider_raster,
    "a thin PNG": thin_png,
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_within_what_it_declared(name):
    blob = BOMBS[name]()
    for measure in contextlib.nullcontext(), bounded(tracing=True):  # The first may compile.
        with measure, pytest.raises(kraft.CorruptError):
            kraft.decompress(blob)


def test_a_short_piece_cannot_ask_for_a_copy_of_the_model():
    model = golden_model("trained-events.kmodel")
    with pytest.raises(kraft.CorruptError, match="code of a long one"):
        kraft.decompress(piece(Codec.PRIMED, 1, bytes.fromhex(model.id + "fe")), model=model)


def test_damage_in_a_nested_frame_is_explained_once():
    payload = varints(0, 1) + forged(b"a", varints(2, 0) + b"b")
    with pytest.raises(kraft.CorruptError) as error:
        kraft.decompress(piece(Codec.DEFLATE, 9, payload))
    assert str(error.value).count("damaged") == str(error.value).count("salvage") == 1


def test_salvage_fills_a_long_gap_in_little_memory():
    body = checksum(b"a", seed=1 << 32) + varints(2, 0) + b"a"
    blob = b"".join(seal(Head(Kind.BLOCK, b"tag!", 1 << 32, 1, len(body)), [body]))
    with bounded(tracing=True):
        events = salvage(FileInput(io.BytesIO(blob)), Resources(1), no_progress)
        assert sum(len(each) for each in events if not isinstance(each, Loss)) == (1 << 32) + 1


def test_an_empty_tensor_with_endless_axes_is_no_tensor():
    blob = kraft.compress(safetensors({"e": ("I8", [0, 1 << 62, 4], b"")}))
    assert kraft.list_tensors(io.BytesIO(blob)) == {}


def test_a_base_whose_zip_directory_points_before_its_start(tmp_path):
    file = bytearray(zipped({"a.npy": b"data"}, zipfile.ZIP_STORED))
    file[-6] += 9
    (base := tmp_path / "base").write_bytes(file)
    assert kraft.decompress(kraft.compress(file, base=base), base=base) == file

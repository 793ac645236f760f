"""Archives that carry their model."""

import functools
import gzip
import io
import sys

import pytest
from archives import BLOCK, attribute, flipped, forged, noise
from networks import LETTERS, architecture, chain, primed_on, random_network, tiny_model
from processes import finish, start

import kraft
from kraft.container.resources import Resources
from kraft.container.salvage import Loss, salvage
from kraft.container.transport import FileInput
from kraft.encoder import embedding
from kraft.models.byte_transformer.blend import Blend
from kraft.models.piece import no_progress
from kraft.models.transformer.pattern import Pattern
from kraft.training.neural.building import build_model

TEXT = chain(LETTERS, 14 * BLOCK)


@functools.cache
def embedded(model):
    return kraft.compress(TEXT, 1, model=model, embed_model=True)


@pytest.fixture
def blob(model, small_blocks):
    return embedded(model)


def test_the_model_is_stored_once_when_only_many_blocks_pay_for_it(model, blob):
    assert blob.count(model.to_bytes()) == 1
    assert len(blob) < len(kraft.compress(TEXT, 1))
    assert len(blob) <= len(kraft.compress(TEXT, 1, model=model)) + len(model.to_bytes()) + 14 * 12
    assert kraft.decompress(blob) == kraft.decompress(blob, model=tiny_model()) == TEXT
    short = TEXT[:BLOCK]
    assert kraft.compress(short, 1, model=model, embed_model=True) == kraft.compress(short, 1)


@pytest.mark.parametrize("data", [b"", b"abc", noise(3 * BLOCK), TEXT[: BLOCK + 9]], ids=len)
def test_a_model_that_does_not_pay_leaves_an_ordinary_archive(model, small_blocks, data):
    assert kraft.compress(data, 1, model=model, embed_model=True) == kraft.compress(data, 1)


def test_a_writer_holds_only_so_much_back(model, small_blocks, monkeypatch):
    monkeypatch.setattr(embedding, "HELD_BYTES", 1000)
    compressor = kraft.Compressor(1, model=model, embed_model=True, threads=1)
    early = compressor.compress(TEXT)
    assert early
    assert early + compressor.flush() == kraft.compress(TEXT, 1)


def test_streams_give_the_same_frame_and_read_it_in_parts(model, blob):
    with kraft.open(
        file := io.BytesIO(), "wb", level=1, model=model, embed_model=True, threads=3
    ) as out:
        out.write(TEXT)
    assert file.getvalue() == blob
    decompressor = kraft.Decompressor()
    parts = [decompressor.decompress(blob[at : at + 999]) for at in range(0, len(blob), 999)]
    assert b"".join(parts) == TEXT


def test_seeking_finds_the_model_of_each_frame(blob):
    other = tiny_model()
    frames = carrying(other.to_bytes()), blob, kraft.compress(b"middle"), blob
    whole = b"abc" + TEXT + b"middle" + TEXT
    with kraft.open(io.BytesIO(b"".join(frames))) as file:
        for position in len(whole) - 50, 0, 5 * BLOCK, len(TEXT):
            file.seek(position)
            assert file.read(40) == whole[position : position + 40]


def test_frames_inside_pieces_use_the_model(model, small_blocks):
    packed = gzip.compress(TEXT)
    blob = kraft.compress(packed, model=model, embed_model=True)
    assert blob.count(model.to_bytes()) == 1
    assert kraft.decompress(blob) == packed


def test_salvage_without_the_first_block_needs_the_model(model, blob):
    def salvaged(model):
        source = FileInput(io.BytesIO(flipped(blob, 100)))
        events = salvage(source, Resources(model=model), no_progress)
        return b"".join(each.tobytes() for each in events if not isinstance(each, Loss))

    assert salvaged(None) == bytes(len(TEXT))
    assert salvaged(model._model) == bytes(BLOCK) + TEXT[BLOCK:]


def carrying(file):
    return forged(b"abc", b"\3\1" + attribute(6, file) + b"\0abc")


def test_a_forged_model_is_damage(model):
    file = model.to_bytes()
    assert kraft.decompress(carrying(file)) == b"abc"
    for wrong in b"", file[-16:-8], file[:-1], flipped(file, 50):
        with pytest.raises(kraft.CorruptError, match="model in it"):
            kraft.decompress(carrying(wrong))


def test_a_model_is_refused_before_it_takes_memory_or_time():
    def file(**sizes):
        network = random_network(architecture(**sizes))
        return build_model(network, Blend.even(), *primed_on(b""))

    with pytest.raises(kraft.LimitError, match="its model needs"):
        kraft.decompress(carrying(file(width=256, hidden=1024).to_bytes()), memory_limit=1 << 20)
    slow = file(pattern=Pattern(256, 4, 0, 0, 4), heads=64, layers=2)
    with pytest.raises(kraft.CorruptError, match="too large"):
        kraft.decompress(carrying(slow.to_bytes()))
    with pytest.raises(kraft.ModelError, match="too large to embed"):
        kraft.compress(b"", model=slow, embed_model=True)


def test_embedding_no_model_fails_before_a_file_is_emptied(tmp_path):
    (path := tmp_path / "old").write_bytes(b"old")
    with pytest.raises(kraft.ModelError, match="kraft-train"):
        kraft.open(path, "wb", embed_model=True)
    assert path.read_bytes() == b"old"


def test_the_command_embeds_through_pipes_and_restores_without_pytorch(model, tmp_path):
    model.save(path := tmp_path / "letters.kmodel")
    status, blob, _ = finish(start("-1", "--model", path, "--embed-model"), TEXT)
    assert (status, blob.count(model.to_bytes())) == (0, 1)
    assert b'"original_size": 229376' in finish(start("-l", "--json"), blob)[1]
    assert b"(holds a model)" in finish(start("-l"), kraft.compress(b"first") + blob)[1]
    script = "import sys; sys.modules['torch'] = None; from kraft.cli.main import main; main()"
    assert finish(start("-d", command=[sys.executable, "-c", script]), blob)[:2] == (0, TEXT)
    as_tar_does = start("--model", path, "--embed-model", "-d")
    assert finish(as_tar_does, kraft.compress(b"tar"))[:2] == (0, b"tar")
    status, _, message = finish(start("--embed-model"), b"")
    assert (status, "goes with --model" in message) == (1, True)

"""Language models through `model=` and `--model`: loading, caching, falling back and refusing."""

import json
import logging
import os
import random
import shutil
import sys
from pathlib import Path

import huggingface_hub
import pytest
import torch
from language_models import PROSE, TINY, float_tensors, save_checkpoint, seeded_weights
from processes import usual
from safetensors.torch import save_file

import kraft
from kraft.api.models import open_model
from kraft.cli import batch, options
from kraft.cli.display import Display
from kraft.jit.cache import prune
from kraft.models.llm import checkpoint, sources
from kraft.models.llm.walk import Walk

COMMIT = "0123456789abcdef" * 2 + "01234567"
NORM = "model.norm.weight"


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch, reader):
    """A hub that has `reader` as some/reader. The list has the name of each file that it gave."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    snapshot, given = tmp_path / "hub/models--some--reader/snapshots" / COMMIT, []

    def download(name, file, revision):
        if name != "some/reader" or revision not in (None, COMMIT):
            raise FileNotFoundError(name)
        given.append(file)
        for folder in snapshot, snapshot.parents[1] / "refs":
            folder.mkdir(parents=True, exist_ok=True)
        (folder / "main").write_text(COMMIT)
        return shutil.copy(reader / file, snapshot)

    def download_all(name, revision, allow_patterns):
        for pattern in allow_patterns:
            for file in reader.glob(pattern):
                download(name, file.name, revision)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_all)
    return given


@pytest.fixture
def command(capfd):
    def call(line):
        display = Display(0)
        batch.run(options.parse(line.split()[1:]), display)
        return display.status, usual(capfd.readouterr().err)

    yield call
    logging.getLogger("kraft.jit").handlers.clear()


def test_a_model_makes_text_smaller_and_decoding_finds_it_in_the_cache(reader):
    blob = kraft.compress(PROSE, model=reader)
    assert len(blob) < len(kraft.compress(PROSE)) / 2
    assert kraft.decompress(blob) == PROSE
    assert str(reader.parent).encode() not in blob


def test_files_and_incremental_objects_take_a_model(reader):
    model = kraft.load_model(reader)
    with kraft.open("a.kft", "wb", model=model) as file:
        file.write(PROSE)
    blob = Path("a.kft").read_bytes()
    assert blob == kraft.compress(PROSE, model=model, threads=1)
    assert kraft.Decompressor(model=model).decompress(blob) == PROSE


@pytest.mark.parametrize(
    "data", [b"", b"a", b"ab" * 150, PROSE[::-1], PROSE.decode().encode("utf-16")]
)
def test_the_mixing_engine_is_used_where_it_is_smaller(reader, data):
    assert kraft.compress(data, model=reader) == kraft.compress(data)


def test_binary_data_never_reaches_the_transformer(reader, monkeypatch):
    monkeypatch.setattr(Walk, "run", None)
    data = bytes(random.Random(0).choices(range(0, 256, 5), k=50_000))
    assert kraft.compress(data, model=reader) == kraft.compress(data)


def test_an_archive_never_downloads_but_gives_the_command(command, downloads, model_cache):
    Path("book").write_bytes(PROSE)
    assert command("kraft --rm --model some/reader book")[0] == 0
    shutil.rmtree(model_cache)
    downloads.clear()
    assert command("kraft -t book.kft")[0] == 0  # The hub's own cache still has it.
    for folder in model_cache, "hub":
        shutil.rmtree(folder)
    status, message = command("kraft -d book.kft")
    assert (status, downloads, Path("book").exists()) == (1, [], False)
    assert "book.kft" in message and f"some/reader (revision {COMMIT[:12]}, hash " in message
    assert command(message.partition("run: ")[2].replace("FILE", "book.kft"))[0] == 0
    assert Path("book").read_bytes() == PROSE


def test_a_hub_model_is_downloaded_and_quantised_once(downloads, monkeypatch):
    first = open_model("some/reader")
    downloads.clear()
    monkeypatch.setattr(checkpoint, "quantise_checkpoint", None)
    assert open_model("some/reader").identity == first.identity
    assert (downloads, first.identity[:2]) == ([], ("some/reader", COMMIT))


@pytest.mark.parametrize("change", ["weights", "tokenizer", "first token"])
def test_another_model_is_refused_and_the_right_one_named(reader, change):
    right = kraft.load_model(reader)
    blob, other = kraft.compress(PROSE, model=right), Path(shutil.copytree(reader, "other"))
    assert kraft.decompress(blob, model=other) == PROSE
    if change == "weights":
        save_file(float_tensors(TINY), other / "model.safetensors")
    elif change == "tokenizer":
        tokenizer = other / "tokenizer.json"
        tokenizer.write_bytes(tokenizer.read_bytes().replace(b"endoftext", b"end"))
    else:
        config = other / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"bos_token_id": 5}))
    with pytest.raises(kraft.ModelMismatchError, match="not other") as error:
        kraft.decompress(blob, model=other)
    assert right.id in str(error.value)


@pytest.mark.parametrize("cut", [True, False])
def test_a_damaged_cache_is_made_again(reader, model_cache, cut):
    blob = kraft.compress(PROSE, model=reader)
    (entry,) = model_cache.glob("*.safetensors")
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-9] if cut else whole[:-9] + bytes(9))
    with pytest.raises(kraft.ModelMismatchError, match="--model FOLDER"):
        kraft.decompress(blob)
    assert kraft.decompress(blob, model=reader) == kraft.decompress(blob) == PROSE


@pytest.mark.parametrize("change", [(b'"F32"', b'"I32"'), (b"merges", b"merger")])
def test_a_cached_model_is_checked_beyond_its_hash(reader, model_cache, change):
    blob = kraft.compress(PROSE, model=reader)
    (entry,) = model_cache.glob("*.safetensors")
    whole = entry.read_bytes()
    entry.write_bytes(whole.replace(*change))
    assert entry.read_bytes() != whole
    assert kraft.compress(PROSE, model=reader) == blob


def test_only_models_that_have_long_been_unused_are_pruned(reader, model_cache):
    open_model(reader)
    used = set(model_cache.iterdir())
    old = {model_cache / f"{0:032}.{kind}" for kind in ("safetensors", "source")}
    for path in used | old:
        path.touch()
        os.utime(path, (0, 0))
    prune.cache_clear()
    open_model(reader)
    open_model(save_checkpoint(Path("other")))
    assert used < set(model_cache.iterdir()) and not any(each.exists() for each in old)


def test_a_cache_that_cannot_be_written_is_done_without(reader, model_cache):
    model_cache.parent.write_text("a file in the folder's place")
    assert kraft.decompress(kraft.compress(PROSE, model=reader), model=reader) == PROSE


def test_sharded_and_half_precision_weights_load():
    tensors = {name: each.bfloat16() for name, each in float_tensors(TINY).items()}
    whole = save_checkpoint(Path("whole"), TINY, {name: x.float() for name, x in tensors.items()})
    sharded = save_checkpoint(Path("-a b; c"), TINY, {NORM: tensors.pop(NORM)})
    (sharded / "model.safetensors").rename(sharded / "model-00001-of-00002.safetensors")
    save_file(tensors, sharded / "model-00002-of-00002.safetensors")
    model = open_model(sharded)
    assert model.identity == ("_a_b__c", "", open_model(whole).identity.digest)


def test_quantising_gives_the_same_weights_everywhere(tiny):
    assert seeded_weights().digest().hex()[:16] == "5de31f0db4447cae"
    assert tiny.identity.digest.hex()[:16] == "57cffb10e9d7ddad"


@pytest.mark.parametrize(
    "source", ["a.kmodel", "no/a.kmodel", "here/typo", "./a/b", Path("some/reader")]
)
def test_a_mistyped_path_is_not_found_and_nothing_is_downloaded(source, monkeypatch):
    Path("here").mkdir()
    monkeypatch.setattr(sources, "from_hub", None)
    with pytest.raises(FileNotFoundError):
        kraft.load_model(source)


@pytest.mark.parametrize("name", ["some/typo", "some/reader@nothing"])
def test_a_name_that_the_hub_lacks_is_not_found(name):
    with pytest.raises(kraft.ModelError, match=f"{name}: it was not found"):
        kraft.load_model(name)


@pytest.mark.parametrize(
    ("config", "tensors", "cause"),
    [
        ({"model_type": "bert"}, {}, "architecture is 'bert', and kraft runs only"),
        ({"hidden_act": "gelu"}, {}, "activation is 'gelu'"),
        ({"model_type": "gpt2", "activation_function": "relu"}, {}, "activation is 'relu'"),
        ({"model_type": "gpt2", "scale_attn_weights": False}, {}, "does not scale"),
        ({"mlp_bias": True}, {}, "mlp_bias"),
        ({"rope_scaling": {"type": "yarn"}}, {}, "yarn"),
        ({"rope_scaling": "linear"}, {}, "config.json"),
        ({"rope_theta": 0}, {}, "config.json"),
        ({"hidden_size": None}, {}, "config.json"),
        ({"num_hidden_layers": 10**9}, {}, "layers"),
        ({"num_hidden_layers": 3}, {}, "lack model.layers.2"),
        ({"intermediate_size": 95}, {}, "shape"),
        ({"bos_token_id": 999}, {}, "first token"),
        ({}, {NORM: torch.full((64,), torch.nan)}, "NaN"),
        ({}, {NORM: torch.ones(64, dtype=torch.int8)}, "already quantised"),
        ({}, {NORM: torch.ones(64).to(torch.float8_e4m3fn)}, "already quantised"),
    ],
)
def test_an_unsuitable_checkpoint_is_refused(config, tensors, cause):
    folder = save_checkpoint(Path("odd"), TINY | config, float_tensors(TINY) | tensors)
    with pytest.raises(kraft.ModelError, match=f"model odd: .*{cause}"):
        kraft.load_model(folder)


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_cut_or_missing_file_is_named(file):
    path = save_checkpoint(Path("odd")) / file
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(kraft.ModelError, match=f"{file}|weights are damaged"):
        kraft.load_model("odd")
    path.unlink()
    with pytest.raises(kraft.ModelError, match=f"has no {path.stem}"):
        kraft.load_model("odd")


def test_a_missing_device_is_named(reader):
    with pytest.raises(kraft.ModelError, match="no device 'cuda:99'"):
        kraft.load_model(reader, device="cuda:99")


def test_without_the_extra_the_error_says_how_to_install_it(reader, monkeypatch):
    blob = kraft.compress(PROSE, model=reader)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    for attempt in lambda: kraft.load_model(reader), lambda: kraft.decompress(blob):
        with pytest.raises(kraft.ModelError, match=r"pip install '\.\[llm\]'"):
            attempt()


def test_the_models_files_are_never_removed_or_overwritten(reader, command):
    shutil.copytree(reader, "own")
    Path("book").write_bytes(PROSE)
    assert command("kraft --model own -r --rm own")[0] == 2
    assert command("kraft --model own -f book -o own/config.json")[0] == 1
    assert open_model("own").identity.digest == open_model(reader).identity.digest


def test_progress_adds_up_in_small_steps(reader, command, monkeypatch):
    steps = []
    monkeypatch.setattr(Display, "advance", lambda _, count: steps.append(count))
    Path("book").write_bytes(PROSE)
    command(f"kraft --model {reader} book")
    assert sum(steps) == len(PROSE) > max(steps)
    steps.clear()
    command("kraft -t book.kft")
    assert max(steps) <= 2 and sum(steps) > 0.7 * Path("book.kft").stat().st_size

"""Unusual folders load as in transformers, and what kraft 0.1.0 wrote with them still decodes."""

import json

import pytest
import torch
from language_models import GPT2, PROSE, TINY, float_tensors, save_checkpoint, seeded_model
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

import kraft
from kraft.api.models import open_model
from kraft.models.llm import checkpoint, codec
from kraft.models.llm.quantising import quantise_checkpoint
from kraft.models.piece import no_progress

EMBEDDING, OUTPUT = "model.embed_tokens.weight", "lm_head.weight"
TENSORS = float_tensors(TINY)
OTHERS = {name: -each for name, each in TENSORS.items()}


def edit_tokenizer(folder, change):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    (folder / "tokenizer.json").write_text(json.dumps(change(tokenizer)))


def no_decoder(folder):
    edit_tokenizer(folder, lambda tokenizer: tokenizer | {"decoder": None})


def own_output(folder):
    save_file(TENSORS | {OUTPUT: OTHERS[EMBEDDING]}, folder / "model.safetensors")


def equal_output(folder):
    save_file(TENSORS | {OUTPUT: TENSORS[EMBEDDING].clone()}, folder / "model.safetensors")


def only_output(folder):
    tensors = {OUTPUT if name == EMBEDDING else name: each for name, each in TENSORS.items()}
    save_file(tensors, folder / "model.safetensors")


def base_model(folder):
    tensors = {name.removeprefix("model."): each for name, each in TENSORS.items()}
    save_file(tensors, folder / "model.safetensors")


def stray_file(folder):
    save_file(OTHERS, folder / "model_init.safetensors")


def stray_shard(folder):
    shard = (folder / "model.safetensors").rename(folder / "model-00001-of-00001.safetensors")
    save_file(OTHERS, folder / "model-00002-of-00002.safetensors")
    index = {
        "metadata": {},
        "weight_map": dict.fromkeys(TENSORS, shard.name),
    }
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def word_suffix(folder):
    edit_tokenizer(folder, lambda x: x | {"model": x["model"] | {"end_of_word_suffix": "</w>"}})


@pytest.mark.parametrize(
    "change",
    [no_decoder, own_output, equal_output, only_output, base_model, stray_file, stray_shard],
)
def test_the_model_is_the_one_that_transformers_loads(tmp_path, change):
    change(folder := save_checkpoint(tmp_path / "odd"))
    theirs = AutoModelForCausalLM.from_pretrained(folder).state_dict()
    config = TINY | {"tie_word_embeddings": torch.equal(theirs[EMBEDDING], theirs[OUTPUT])}
    expected = seeded_model(weights=quantise_checkpoint(config, theirs.__getitem__))
    for model in open_model(folder), open_model(folder):  # The second comes from the cache.
        assert model.identity.digest == expected.identity.digest
        assert (model.vocabulary.tokenise(PROSE) == expected.vocabulary.tokenise(PROSE)).all()


@pytest.mark.parametrize(
    ("change", "first_digest"),
    [
        (no_decoder, "f7128a914f2fc9d2cf676bfb3c9b1f58"),
        (own_output, "57cffb10e9d7ddad903f717870f57c85"),
        (stray_file, "83d36f1866824743b48348200537544f"),
        (word_suffix, "57cffb10e9d7ddad903f717870f57c85"),
    ],
)
def test_a_payload_of_the_first_release_decodes(tmp_path, change, first_digest):
    change(folder := save_checkpoint(tmp_path / "odd"))
    first = type(seeded_model())(*checkpoint.read_as_first_release(folder), "odd")
    assert first.identity.digest.hex() == first_digest
    payload = memoryview(first.encode(b"the tide", 1).payload)
    assert codec.decode(payload, 8, no_progress, open_model(folder), 1).tobytes() == b"the tide"


def test_gpt2_loads_as_it_was_published_and_as_it_is_saved_now(tmp_path):
    bare = {name.removeprefix("transformer."): x for name, x in float_tensors(GPT2).items()}
    bare["h.0.attn.bias"] = torch.ones(1, 1, 128, 128, dtype=torch.bool)
    AutoModelForCausalLM.from_pretrained(
        published := save_checkpoint(tmp_path / "published", GPT2, bare)
    ).save_pretrained(saved := save_checkpoint(tmp_path / "saved"))
    digests = {open_model(each).identity.digest for each in (published, saved, saved)}
    assert digests == {seeded_model(GPT2).identity.digest}


def test_a_tokenizer_whose_tokens_are_not_plain_text_is_refused(tmp_path):
    word_suffix(folder := save_checkpoint(tmp_path / "odd"))
    with pytest.raises(kraft.ModelError, match=r"odd: .*end_of_word_suffix"):
        kraft.compress(PROSE, model=folder)

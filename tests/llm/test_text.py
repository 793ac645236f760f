"""Any bytes survive flowing, tokenising and coding, at the cost that the model reports."""

import contextlib
import dataclasses
import random
import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from language_models import GPT2, PROSE, WITHOUT_TOKEN, noise, seeded_model
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

import kraft
from kraft.errors import CorruptError, KraftError
from kraft.models.llm import layout
from kraft.models.llm.flow import flow
from kraft.models.llm.header import Header, Tuning
from kraft.models.llm.token_coder import TokenCoder
from kraft.models.llm.vocabulary import Vocabulary
from kraft.models.llm.walk import LEVELS, MAX_CACHE_BYTES, memory_needed, plan_for
from kraft.models.transformer.shape import Shape
from kraft.support.wire import Fields

AWKWARD = {
    "one byte": b"a",
    "all bytes": bytes(range(256)),
    "cut UTF-8": "naïve 日本".encode()[:-1],
    "BOM": b"\xef\xbb\xbfThe end",
    "line ends": b"one\r\ntwo\nthree\rfour\r\r\n\n",
    "UTF-16": "the end".encode("utf-16"),
    "decomposed accents": "cafe\u0301 caf\u00e9 \u2581\ufb01".encode(),
    "spaces": b"   the" + b" " * 70 + b"\t end ",
    "special token": b"a<|endoftext|>b <s>",
    "no token": f"a{WITHOUT_TOKEN}b".encode(),
    "surrogate": b"\xed\xa0\x80",
}
GAPS = st.lists(
    st.sampled_from([b" ", b"  ", b"\n", b"\r\n", b"\r", b"\t", b"ab", b"\xc3", b" " * 70])
)


def laid_out(data, recipe=layout.PRESET):
    flowed = flow(data)
    stored = layout.encode(flowed, recipe)
    assert layout.decode(memoryview(stored), flowed.text, len(data)).tobytes() == data
    assert flowed.original_positions(np.array([len(flowed.text)])) == len(data)
    return flowed, stored


def sentencepiece_vocabulary(metaspace):
    names = ["<s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁the", "▁t", "he", "▁the"]
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he")]
    tokenizer = Tokenizer(
        models.BPE({x: i for i, x in enumerate(names)}, merges, byte_fallback=True)
    )
    if metaspace:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    else:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.decoder = decoders.ByteFallback()
    return Vocabulary(tokenizer.to_str(), len(names), 0)


@settings(deadline=None, derandomize=True)
@given(GAPS, st.booleans())
def test_any_white_space_is_restored(parts, wrapped):
    laid_out(PROSE * wrapped + b"".join(parts) * 3)


def test_more_kinds_of_gap_than_there_are_forms():
    lines = (PROSE * 10).split(b"\n")
    flowed, _ = laid_out(b"".join(x + b"\n" + b" " * (i % 40) for i, x in enumerate(lines)))
    assert len(flowed.forms[0]) == 16


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n    "])
def test_even_wrapping_is_undone_and_nearly_free(line_end):
    words = random.Random(1).choices(PROSE.decode().split(), k=8000)
    lines = textwrap.wrap(" ".join(words), 70, break_on_hyphens=False)
    flowed, stored = laid_out(line_end.join(lines).encode())
    assert flowed.text == " ".join(words).encode()
    assert 8 * len(stored) < 0.7 * len(lines)


def test_a_layout_recipe_can_travel_inline():
    laid_out(PROSE, dataclasses.replace(layout.PRESET, contexts=layout.PRESET.contexts[:2]))


def test_code_keeps_its_lines():
    code = b"def f(x):\n    y = x + 1\n    return y\n\n" * 20
    assert laid_out(code)[0].text == code
    assert len(laid_out(code)[1]) == 1
    assert laid_out(code.replace(b"\n", b"\r\n"))[0].text == code


@pytest.mark.parametrize("metaspace", [False, True])
def test_sentencepiece_tokens_spell_any_bytes(metaspace):
    vocabulary = sentencepiece_vocabulary(metaspace)
    assert [vocabulary.token_bytes[x] for x in vocabulary.tokenise(b"he the")] == [b"he", b" the"]
    for data in AWKWARD.values():
        assert vocabulary.detokenise(vocabulary.tokenise(data).tolist()) == data


@given(st.binary() | st.text().map(str.encode))
def test_byte_level_tokens_spell_any_bytes(tiny, data):
    tokens = tiny.vocabulary.tokenise(data).tolist()
    assert tiny.vocabulary.detokenise(tokens) == data and 0 not in tokens


def test_long_text_is_cut_between_words(tiny):
    assert len(tiny.vocabulary.tokenise(b" the and" * 9001)) == 18002


@pytest.mark.parametrize("data", AWKWARD.values(), ids=AWKWARD)
def test_any_bytes_are_restored(tiny, data):
    assert tiny.decode(memoryview(tiny.encode(data, 6).payload), len(data)).tobytes() == data


@pytest.mark.parametrize("size", [255, 256, 257, 385, 1031])
def test_streams_of_unequal_length_are_restored_at_the_reported_cost(tiny, size):
    data, steps = random.Random(size).randbytes(size).hex()[:size].replace("e", "x").encode(), []
    coded = tiny.encode(data, 1, steps.append)
    fields = Fields(coded.payload)
    assert Header.read(fields, size).plan.streams == size // 128
    assert fields.remaining == pytest.approx(coded.token_bits.sum() / 8, abs=2)
    assert tiny.decode(memoryview(coded.payload), size, steps.append).tobytes() == data
    assert sum(steps) == 2 * size


def test_learned_positions_start_afresh_at_the_trained_length():
    model = seeded_model(GPT2)
    payload = model.encode(PROSE, 6).payload
    assert Header.read(Fields(payload), len(PROSE)).plan.length > 4 * GPT2["n_positions"]
    assert model.decode(memoryview(payload), len(PROSE)).tobytes() == PROSE


def test_level_nine_restores_what_it_codes_with_neighbours(tiny):
    payload = tiny.encode(PROSE, 9).payload
    assert Header.read(Fields(payload), len(PROSE)).plan.tuning.neighbour_reach
    assert tiny.decode(memoryview(payload), len(PROSE)).tobytes() == PROSE


def test_a_repeat_in_another_stream_costs_little(tiny):
    once = random.Random(0).randbytes(700).hex().encode()
    model = kraft.LanguageModel(tiny)
    assert model.bits(once + b"..." + once + b"!" + once, 1) < 1.25 * model.bits(once, 1)


def test_costs_lie_on_the_bytes_that_cause_them(tiny):
    before = PROSE.replace(b"\n", b"\r\n") * 2
    costs = tiny.costs(before + b"QXZJ")
    assert len(costs) == len(before) + 4
    assert costs[-4:].min() > 4 > 1 > costs[-100:-4].mean()
    assert kraft.LanguageModel(tiny).bits("") == 0


def coded_bits(logits, tokens, tuning):
    buffer, alphabet = np.zeros(4 * len(tokens) + 8, np.uint8), logits.shape[1] + 256
    encoder = TokenCoder(tokens[None], alphabet, tuning, 16, buffer)
    bits = encoder.code(logits)
    code = np.frombuffer(encoder.finish(), np.uint8).copy()
    decoder = TokenCoder(np.full_like(tokens[None], -1), alphabet, tuning, 16, code)
    decoder.code(logits)
    assert (decoder.grid == tokens).all()
    return bits.sum()


def test_adapting_costs_little_when_the_logits_are_right():
    logits = noise("logits", 4000, 500).numpy() * 3
    tokens = (logits + np.random.default_rng(0).gumbel(size=logits.shape)).argmax(1)
    ideal = (np.log2(np.exp(logits).sum(1)) - logits[np.arange(4000), tokens] / np.log(2)).sum()
    assert coded_bits(logits, tokens.astype(np.int32), Tuning()) < 1.02 * ideal


@pytest.mark.parametrize("number", [0, 4095])
def test_absurd_logits_and_tunings_still_decode(number):
    rng = np.random.default_rng(0)
    logits = rng.choice(np.array([np.nan, np.inf, -np.inf, 1e4, -1e4, 0], np.float32), (300, 21))
    tuning = Tuning(*[number] * len(dataclasses.fields(Tuning)))
    assert Tuning.read(Fields(tuning.to_bytes())) == tuning
    assert coded_bits(logits, rng.integers(0, 24, 300, np.int32), tuning) < 31 * 300


def test_a_damaged_payload_is_refused_or_has_the_right_size(tiny):
    """The container's checksum catches what decodes to other bytes."""
    data = b"one  two\r\nthree\nfour"
    payload = tiny.encode(data, 6).payload
    for index in range(len(tiny.identity.to_bytes()), len(payload)):
        flipped = payload[:index] + bytes([payload[index] ^ 1 << index % 8]) + payload[index + 1 :]
        for damaged in payload[:index], flipped:
            with contextlib.suppress(KraftError):
                assert len(tiny.decode(memoryview(damaged), len(data))) == len(data)


def test_absurd_headers_are_refused_before_the_work(tiny):
    size, payload = 1 << 24, tiny.encode(PROSE[:200], 6).payload
    with pytest.raises(CorruptError, match="ends too early"):
        tiny.decode(memoryview(payload[:-60]), 200)
    header = Header.read(Fields(payload), size)
    plan = dataclasses.replace(header.plan, tokens=size, streams=1000)
    for changes, cause in [
        ({"plan": plan, "mebibytes": 1}, "more memory than it declares"),
        ({"plan": dataclasses.replace(plan, pattern=LEVELS[9].pattern)}, "trained for"),
        ({"model": header.model._replace(name="x; rm -r ~")}, "characters that no name has"),
    ]:
        with pytest.raises(CorruptError, match=cause):
            tiny.decode(memoryview(dataclasses.replace(header, **changes).to_bytes()), size)


@pytest.mark.parametrize("level", LEVELS)
def test_plans_bound_their_memory_for_any_length(level):
    smol = Shape(49152, 576, 1536, 30, 9, 3, 64, 8192)
    assert memory_needed(smol, plan_for(level, 1 << 25, smol)) < 2 * MAX_CACHE_BYTES
    assert plan_for(level, 1, smol).streams == 1

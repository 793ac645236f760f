import contextlib
import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from weights import matrix, stored_as, tuned

from kraft.errors import CorruptError, NewerFormatError
from kraft.formats.bases import NO_BASE
from kraft.jit import readonly
from kraft.models.piece import Codec
from kraft.models.tensors import family, lossless, planes, quantised, scaled
from kraft.models.tensors.conversions import from_float32, to_float32
from kraft.models.tensors.elements import (
    BFLOAT16,
    BFLOAT16_IN_32,
    ELEMENTS,
    FLOAT16,
    FLOAT16_IN_32,
    FLOAT32,
)
from kraft.support.wire import Fields

KINDS = sorted(set(ELEMENTS.values()), key=repr)
FLOATS = [each for each in KINDS if each.mantissa]


def as_bytes(values):
    return readonly(np.ascontiguousarray(values).reshape(-1).view(np.uint8))


def decoded(decode, payload, size, *base):
    fields, data = Fields(bytes(payload)), np.empty(size, np.uint8)
    decode(fields, data, *base)
    assert not fields.remaining
    return data


def patterns(element, count, seed):
    """Any bits at all, thinned out so that zeros, subnormals and repeats are common."""
    draw = np.random.default_rng(seed)
    data = draw.integers(0, 256, (count, element.width), np.uint8)
    data &= draw.choice([0, 3, 128, 255, 255], element.width).astype(np.uint8)
    data[draw.random(count) < draw.choice([0, 0.3, 0.95]), :-1] = 0
    return as_bytes(data)


@settings(deadline=None, max_examples=150, derandomize=True)
@given(st.sampled_from(KINDS), st.integers(16, 3000), st.integers(0, 1 << 30))
def test_planes_restore_any_bits(element, count, seed):
    data = patterns(element, count, seed)
    payload = planes.encode(data, element)
    assert np.array_equal(decoded(planes.decode, payload, len(data)), data)
    assert len(payload) <= len(data) + 3 + element.width


@settings(deadline=None, max_examples=300, derandomize=True)
@given(st.sampled_from(FLOATS), st.integers(4, 40), st.integers(4, 40), st.integers(0, 1 << 30))
def test_the_scaled_model_restores_any_bits_given_any_base(element, rows, columns, seed):
    data = patterns(element, rows * columns, seed)
    base = patterns(element, rows * columns, seed + 1) if seed % 2 else None
    payload = scaled.encode(data, element, columns, base, rounds=2)
    assert np.array_equal(decoded(scaled.decode, payload, len(data), base), data)


@pytest.mark.parametrize("element", [BFLOAT16, FLOAT16])
@pytest.mark.parametrize("shift", [None, 1, 300, 1 << 15])
def test_every_16_bit_float_is_restored(element, shift):
    words = np.arange(1 << 16, dtype="<u2")
    base = None if shift is None else as_bytes(np.roll(words, shift))
    payload = scaled.encode(as_bytes(words), element, 64, base, rounds=1)
    assert np.array_equal(decoded(scaled.decode, payload, words.nbytes, base).view("<u2"), words)


def test_every_finite_float16_is_found_in_a_float32():
    halves = np.arange(1 << 16, dtype="<u2").view("<f2")
    data = as_bytes(halves[np.isfinite(halves)].astype("<f4"))
    assert lossless.narrowest(data, FLOAT32) == FLOAT16_IN_32
    assert np.array_equal(
        decoded(planes.decode, planes.encode(data, FLOAT16_IN_32), len(data)), data
    )


@pytest.mark.parametrize("stranger", [2.0**-25, 1 + 2.0**-11, 1e-42, 1e30, np.nan, np.inf])
def test_one_value_beyond_float16_keeps_the_others_wide(stranger):
    values = np.full(100, 1 + 2.0**-10, np.float32)
    values[-1] = stranger
    assert lossless.narrowest(as_bytes(values), FLOAT32) == FLOAT32


def test_bfloat16_is_found_in_a_float32():
    words = matrix(64, 64).view("u4") & 0xFFFF0000
    assert lossless.narrowest(as_bytes(words), FLOAT32) == BFLOAT16_IN_32


def test_planes_cost_the_entropy_of_the_exponents():
    data = np.frombuffer(stored_as("BF16", matrix(512, 512))[2], np.uint8)
    shares = np.unique(data.view("<u2") >> 7 & 255, return_counts=True)[1] / 512**2
    ideal = 512**2 * (8 - shares @ np.log2(shares)) / 8
    assert ideal < len(planes.encode(data, BFLOAT16)) < 1.003 * ideal


def test_scales_make_rows_and_columns_as_cheap_as_one_gaussian():
    def size(spread):
        return len(scaled.encode(as_bytes(matrix(512, 512, spread=spread)), FLOAT32, 512, None, 2))

    # A Gaussian in float32 has 23 bits of mantissa, a sign, and 2.46 bits beside them.
    assert 26.4 < 8 * size(0) / 512**2 < 26.52
    assert size(1) < 1.003 * size(0)


def test_a_delta_costs_the_entropy_of_the_change():
    base = matrix(512, 512, spread=0)
    values = tuned(base, size=0.01)
    deviation, steps = (values - base).std(), np.spacing(np.abs(values))
    ideal = np.log2(deviation * np.sqrt(2 * np.pi * np.e) / steps).sum() / 8
    assert (
        ideal
        < len(scaled.encode(as_bytes(values), FLOAT32, 512, as_bytes(base), 1))
        < 1.005 * ideal
    )


def test_rounding_agrees_with_torch():
    import torch

    values = np.random.default_rng(0).integers(0, 1 << 32, 1 << 16, np.uint32).view(np.float32)
    for element, dtype in (BFLOAT16, torch.bfloat16), (FLOAT16, torch.float16):
        expected = torch.from_numpy(values).to(dtype).float().numpy()
        found = to_float32(from_float32(values, element), element)
        assert np.isfinite(found).all()
        assert np.array_equal(found[np.isfinite(expected)], expected[np.isfinite(expected)])


def _exact_weights():
    """Integer arithmetic alone, so that they are the same everywhere."""
    mixed = np.frombuffer(hashlib.shake_128(b"weights").digest(1 << 14), np.int8).reshape(64, 64, 4)
    return (mixed.sum(2) * (1 + np.arange(64)[:, None] % 7) / 4096).astype(np.float32)


PAYLOADS = {
    Codec.TENSOR_PLANES: lambda data: bytes(planes.encode(data, FLOAT32)),
    Codec.TENSOR_SCALED: lambda data: scaled.encode(data, FLOAT32, 64, None, 2),
    Codec.TENSOR_QUANTISED: lambda data: b"".join(
        quantised.encode(data, FLOAT32, 64, 4, "uniform")
    ),
}


@pytest.mark.parametrize(
    ("kind", "offset"), [*((kind, 0) for kind in PAYLOADS), (Codec.TENSOR_QUANTISED, -0.5)]
)
def test_a_damaged_payload_raises_or_decodes_within_bounds(kind, offset):
    weights = _exact_weights()
    data, draw = as_bytes(weights + offset * np.abs(weights).max()), np.random.default_rng(0)
    payload, out = PAYLOADS[kind](data), np.empty(len(data), np.uint8)
    for cut in range(0, len(payload), 97):
        with pytest.raises(CorruptError):
            family.decode_into(out, kind, Fields(bytes(payload[:cut])), NO_BASE)
    for place in [*range(120), *draw.integers(0, len(payload), 200)]:
        damaged = bytearray(payload)
        damaged[place] ^= draw.integers(1, 256)
        with contextlib.suppress(CorruptError, NewerFormatError):
            family.decode_into(out, kind, Fields(bytes(damaged)), NO_BASE)


@pytest.mark.parametrize("kind", PAYLOADS)
def test_flushing_subnormals_changes_no_byte(kind):
    import torch

    values = _exact_weights()
    values[::3] *= np.float32(2.0**-130)
    data, results = as_bytes(values), []
    for flush in True, False:
        torch.set_flush_denormal(flush)
        payload, out = PAYLOADS[kind](data), np.empty(len(data), np.uint8)
        family.decode_into(out, kind, Fields(bytes(payload)), NO_BASE)
        results.append((payload, out.tobytes()))
    assert results[0] == results[1]


def test_the_payloads_are_pinned():
    data = as_bytes(quantised.pruned(as_bytes(_exact_weights()), FLOAT32, 0.3))
    payloads = b"".join(encode(data) for encode in PAYLOADS.values())
    assert hashlib.sha256(payloads).hexdigest()[:16] == "abfa1a6473d519a3"


def test_a_plain_processor_with_bounds_checks_agrees():
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "pinned or damaged"]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout

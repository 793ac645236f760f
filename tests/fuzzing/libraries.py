"""Model files, records, and the payloads of `kraft.coders` and `kraft.universal`."""

import fnmatch
import functools
from unittest import mock

import samples
from fuzzing.costs import MEMORY_LIMIT, allow
from fuzzing.decoders import outcome
from fuzzing.mutations import Target, damaged, fields_read_by, forged_fields
from fuzzing.seeds import golden_model
from golden import codes
from golden.reading import ENTRIES, FILES

import kraft
from kraft.models.primed import file, primed

MODELS = fnmatch.filter(ENTRIES, "*.kmodel")
RECORDS = [samples.events(1, 5)[0], b"", samples.events(1, 6)[0] + b"\r\n", bytes(range(0, 256, 4))]


def _with_small_limits():
    """Samples and records take time in proportion to the size that they declare."""
    return mock.patch.multiple(primed, MAX_PRIMING=1 << 16, MAX_DATA=1 << 15)


@functools.cache
def _model_file(name):
    stored = (FILES / name).read_bytes()
    return stored, fields_read_by(lambda: kraft.Model.from_bytes(stored))


def _use_model(stored):
    allow(MEMORY_LIMIT)  # Loading a model takes no limit.
    with _with_small_limits():
        model = kraft.Model.from_bytes(stored)
    assert model.decompress_records(model.compress_records(RECORDS)) == RECORDS


def model_file_case(draw):
    stored, fields = _model_file(draw.choice(MODELS))
    if draw.random() < 0.6:
        with forged_fields(draw, fields):
            return outcome(_use_model, stored)
    kind, body = file.unseal(stored)
    forged = file.seal(kind, damaged(draw, body.rest()))
    return outcome(_use_model, forged if draw.random() < 0.8 else damaged(draw, stored))


def record_case(models, records, draw):
    model, record = golden_model(draw.choice(models)), draw.choice(records)
    check, sound = draw.random() < 0.2, model.compress_record(record)
    blob = damaged(draw, model.compress_record(record, check=check))

    def read():
        with _with_small_limits():
            assert model.decompress_record(blob, check=check) == record or not check

    result = outcome(read)
    assert model.decompress_record(sound) == record
    return result


def payload_case(names, draw):
    """A payload has no checksum, so any values of the right number will do."""
    name = draw.choice(names)
    allow(MEMORY_LIMIT)
    return outcome(codes.decode, name, damaged(draw, (FILES / name).read_bytes()) or b"\0")


_LANGUAGE_MODELS = fnmatch.filter(ENTRIES, "language-*.folder.kft")
_TEXTS = b"the tide and the tide and the tide", b"the tide and the wind " * 20
TARGETS = {
    "model_file": Target(model_file_case, 3000),
    "record": Target(functools.partial(record_case, MODELS, RECORDS), 3000),
    "language_record": Target(functools.partial(record_case, _LANGUAGE_MODELS, _TEXTS), 1000),
} | {
    name: Target(functools.partial(payload_case, fnmatch.filter(ENTRIES, f"{name}-*")), 6000)
    for name in ("coders", "universal")
}

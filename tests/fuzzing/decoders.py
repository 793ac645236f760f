"""Damaged and forged archives give their data or a `KraftError`, through every reader."""

import contextlib
import dataclasses
import functools
import io
from unittest import mock

from fuzzing.costs import MEMORY_LIMIT
from fuzzing.mutations import Target, awkward_number, damaged, forged_fields
from fuzzing.seeds import embedding, frames, indexed, pick, seeds_of

import kraft
from kraft.api.bases import resources_with
from kraft.cli.listing import as_json, as_table, member_line, read_listing
from kraft.container.frames import Frame, read_records
from kraft.container.members import pack_table
from kraft.container.records import CHECK_BYTES, Kind, seal
from kraft.container.salvage import Loss, salvage
from kraft.container.transport import FileInput, MemoryInput
from kraft.formats.recognise import is_tar_header
from kraft.models.piece import Codec, no_progress

LIMITS = {"threads": 1, "memory_limit": MEMORY_LIMIT}


def _forged_record(draw, head, body):
    """Time may grow with the decoded size, so only an index or a refusal gets a large one."""
    if draw.random() < 0.8:
        body = damaged(draw, body) if draw.random() < 0.1 else body[:4] + damaged(draw, body[4:])
        return dataclasses.replace(head, body_length=len(body)), body
    changes = {
        "size": draw.choice([awkward_number(draw, head.size, 12), 1 << draw.randint(27, 63)]),
        "position": awkward_number(draw, head.position, draw.choice([12, 63])),
        "kind": draw.randrange(4),
    }
    name = draw.choice(["size", *changes] if head.tag else ["size"])
    return dataclasses.replace(head, **{name: changes[name]}), body


def resealed(draw, blob):
    """An archive with one record changed, and with its checks and its index made to fit."""
    records = [(each.head, bytes(each.body)) for each in read_records(MemoryInput(blob).read)]
    chosen, frame, parts = draw.randrange(len(records)), Frame(), []
    records[chosen] = _forged_record(draw, *records[chosen])
    for number, (head, body) in enumerate(records):
        parts += (
            frame.index() if head.kind == Kind.INDEX and number > chosen else seal(head, [body])
        )
        frame.add_block(head, body[:CHECK_BYTES])
        frame = frame if head.kind == Kind.BLOCK else Frame()
    return b"".join(parts)


def forgery(draw, seed, read):
    """Give `read` a forged `seed`, and the data that it must match if the content checks are on."""
    blob, data = seed.blob, seed.data
    with contextlib.ExitStack() as stack:
        if draw.random() < 0.6:
            stack.enter_context(forged_fields(draw, seed.fields))
        else:
            blob = resealed(draw, blob)
        # A forger can make those fit too. Wrong bytes then reach matches and packed formats.
        if draw.random() < 0.25:
            data = None
            stack.enter_context(mock.patch("kraft.container.blocks.checksum", _any_check))
        return outcome(read, draw, blob, data, seed.options)


def _any_check(*_, **__):
    return mock.ANY


def outcome(read, *arguments):
    try:
        read(*arguments)
    except kraft.KraftError as error:
        return "decoded and refused" if "decodes wrongly" in str(error) else "refused"
    return "read"


def whole(draw, blob, data, options):
    restored = kraft.decompress(blob, **LIMITS, **options)
    assert data in (None, restored)


def streamed(draw, blob, data, options):
    decompressor, step, restored = (
        kraft.Decompressor(**LIMITS, **options),
        draw.randint(9, 999),
        b"",
    )
    for start in range(0, len(blob), step):
        if not decompressor.eof:
            restored += decompressor.decompress(blob[start : start + step])
        assert data is None or data.startswith(restored)
    assert data in (None, restored) or not decompressor.eof


def sought(draw, blob, data, options):
    with kraft.open(io.BytesIO(blob), **LIMITS, **options) as file:
        for _ in range(3):
            start, count = draw.randrange(4000), draw.choice([1, 100, 3000])
            file.seek(start)
            part = file.read(count)
            assert data is None or part == data[start : start + count]


def salvaged(draw, blob, data, options):
    resources, position, lost = resources_with(**LIMITS, **options), 0, []
    for event in salvage(FileInput(io.BytesIO(blob)), resources, no_progress):
        if isinstance(event, Loss):
            lost.append(event)
            continue
        if data is not None and all(each.size for each in lost):
            expected = bytearray(data)
            for each in lost:
                expected[each.start : each.start + each.size] = bytes(each.size)
            assert event.tobytes() == expected[position : position + len(event)]
        position += len(event)
    assert data is None or lost or position == len(data)


def listed(draw, blob, data, options):
    listing = read_listing(io.BytesIO(blob), "name")
    assert as_json([listing]) and as_table([listing])
    assert data is None or listing.original_size == len(data)


def members_read(draw, blob, data, options):
    for member in kraft.list_members(io.BytesIO(blob), **LIMITS):
        assert member_line(member)
        with contextlib.suppress(kraft.MissingMemberError):
            kraft.open_member(io.BytesIO(blob), member.name, **LIMITS).read(1 << 16)


def members_case(draw):
    """An index that is damaged or forged, even with its own check, or a tar that is."""
    seed = indexed()
    if draw.random() < 0.3:
        records = [seed.data[at : at + 512] for at in range(0, len(seed.data), 512)]
        record = bytearray(damaged(draw, records[chosen := draw.randrange(13)]).ljust(512)[:512])
        if is_tar_header(records[chosen]):
            record[148:156] = b"%06o\0 " % (sum(record) - sum(record[148:156]) + 256)
        records[chosen] = record
        return outcome(members_read, draw, kraft.compress(b"".join(records), 1), None, {})
    if draw.random() < 0.5:
        return forgery(draw, seed, members_read)

    def forged_table(members):
        sections = list(pack_table(members))
        chosen = draw.randrange(len(sections))
        sections[chosen] = damaged(draw, sections[chosen]) or sections[chosen]
        return sections

    with mock.patch("kraft.encoder.members.pack_table", forged_table):
        blob = kraft.compress(seed.data, 1)
    return outcome(members_read, draw, blob, None, {})


def family_case(family, draw):
    return forgery(draw, pick(draw, seeds_of(family)), whole)


def embedded_case(draw):
    """The model's own checksum passes, as it is taken before its fields are read."""
    seed = pick(draw, embedding())
    return forgery(draw, seed, whole)


def reader_case(read, draw, checks_content):
    """Readers that skip part of a block rely on the record's check, which a forger repairs."""
    seed = draw.choice(frames())
    if draw.random() < 0.4:
        return outcome(read, draw, damaged(draw, seed.blob), seed.data, seed.options)
    if checks_content:
        return forgery(draw, seed, read)
    return forgery(draw, seed, lambda draw, blob, _, options: read(draw, blob, None, options))


_READERS = {"stream": streamed, "seek": sought, "salvage": salvaged, "list": listed}
_CASES = {
    Codec.MIXING: 8000,
    Codec.ARRAY: 10_000,
    Codec.COLUMNS: 10_000,
    Codec.PIXELS: 6000,
    Codec.BYTE_TRANSFORMER: 1500,
    Codec.LANGUAGE: 1500,
}
FAMILIES = {
    family.name.lower(): Target(functools.partial(family_case, family), _CASES.get(family, 4000))
    for family in Codec
} | {"embedded": Target(embedded_case, 1000)}
TARGETS = FAMILIES | {
    name: Target(functools.partial(reader_case, read, checks_content=read is streamed), 3000)
    for name, read in _READERS.items()
}
TARGETS["members"] = Target(members_case, 3000)

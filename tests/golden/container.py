"""Frames, blocks, pieces, attributes and matches."""

import io
import random
import tarfile
import tempfile
from unittest import mock

from archives import BLOCK, attribute, blocks_of, forged, noise
from golden.parts import Golden, compressed
from golden.reading import decoded, path_of
from samples import sentences
from weights import tar_of

import kraft
from kraft.support.wire import varints


def _shuffled_repeats():
    """Enough matches, within blocks and between them, for their table to get a model."""
    parts = [noise(600, seed) for seed in range(3)]
    draw = random.Random(0)
    return b"".join(draw.choice(parts)[draw.randrange(100) :] for _ in range(200))


def _every_member():
    """Each type, extended headers, a name that comes twice, and times that fall and rise."""
    kinds = {"hard": b"1", "soft": b"2", "tty": b"3", "disk": b"4", "pipe": b"6"}
    rows = [("top", b"5", b""), ("top/file", b"0", b"first")]
    rows += [(name, kind, b"") for name, kind in kinds.items()]
    rows += [("\udcff\né" * 40, b"0", noise(513)), ("top/file", b"0", b"second")]
    with tarfile.open(fileobj=(stored := io.BytesIO()), mode="w", encoding="utf-8") as archive:
        for number, (name, kind, data) in enumerate(rows):
            info = tarfile.TarInfo(name)
            info.type, info.size, info.mode = kind, len(data), 0o7777 >> number
            info.mtime, info.linkname = (-31) ** number, "top/file" * (kind in b"12")
            archive.addfile(info, io.BytesIO(data))
    return stored.getvalue()


def files():
    yield compressed("container-empty.kft", b"")
    yield compressed("container-stored.kft", noise(100))

    with blocks_of(4 * BLOCK, 8 * BLOCK):
        blocks = compressed("container-copies.kft", _shuffled_repeats() + b"the end")
    yield blocks
    yield compressed("container-full-blocks.kft", noise(251) * 70_000)

    with blocks_of(BLOCK, BLOCK):
        contents = b"first", b"", bytes(2 * BLOCK) + b"!", b"last"
        frames = b"".join(map(kraft.compress, contents))
    yield Golden("container-frames.kft", frames, b"".join(contents))

    with mock.patch("kraft.encoder.members.MAX_MEMBERS", 6):
        members = compressed("container-members.kft", _every_member())
    yield members
    names = "a.d/one.c", "a.d/one.h", "a.d/only", "a.d/.hidden", "a.d/two.tar.gz", "end."
    yield compressed("container-extensions.kft", tar_of(dict.fromkeys(names, b"text")))

    first, second = varints(0, 2, 0, 1, 2, 1, 2) + b"ad", varints(0, 1, 1, 2, 2) + b"bc"
    yield Golden("container-spans.kft", forged(b"abcd", varints(4) + first + second), b"abcd")
    ignored = attribute(0, varints(0) + b"spare") + attribute(2**32 - 1, b"unknown")
    body = varints(3, 2) + ignored + varints(0) + b"abc"
    yield Golden("container-ignored-attributes.kft", forged(b"abc", body), b"abc")

    yield (base := compressed("container-base.kft", sentences(6000)))
    old = decoded(base.name)
    new = old[3000:] + b"A line that is new.\n" + old[:2000] + old[2010:3000]
    with tempfile.TemporaryDirectory() as scratch:
        patch = kraft.compress(new, base=path_of(base.name, scratch))
    yield Golden("container-patch.kft", patch, new, base=base.name)

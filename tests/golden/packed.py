"""Deflate streams under each preset and in runs, base64, PNG files, and frames inside pieces."""

import contextlib
import io
import itertools
import zipfile
import zlib
from unittest import mock

from archives import noise, prose
from golden.parts import compressed
from pictures import CHANNELS, chunk, photo, png, scanlines
from weights import bytes_by_codec, tar_of
from wrappings import SPELLINGS, git_pack, pfb, pg_dump, type1_font
from zlib_ng import zlib_ng
from zopfli import gzip as zopfli

from kraft.formats import deflated, gzip
from kraft.models.piece import Codec
from kraft.transforms.deflate import reconstruction
from kraft.transforms.deflate.settings import PRESETS

CONTENT = prose(9000) + bytes(1000) + scanlines(photo(20, 30))
DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}


def _gzipped(data, level=6, memory=8, strategy=0, library=zlib):
    packer = library.compressobj(level, zlib.DEFLATED, 31, memory, strategy)
    return packer.compress(data) + packer.flush()


def _opened(name, content, codec):
    with contextlib.ExitStack() as changes:
        if codec == Codec.DEFLATE:  # Each gzip member is then a region with settings of its own.
            changes.enter_context(mock.patch.object(gzip, "_LATER", gzip._FIRST))
            changes.enter_context(mock.patch.object(deflated.Run, "extended", return_value=None))
        golden = compressed(name, content)
    assert bytes_by_codec(golden.stored)[codec] > 0.9 * len(content)
    return golden


def _presets():
    """Each member comes from the encoder that its preset follows."""
    members = [zopfli.compress(CONTENT, numiterations=2)]
    for library, level in itertools.product((zlib, zlib_ng), range(1, 10)):
        # Equal streams would become copies.
        members.append(_gzipped(CONTENT[20 * len(members) :], level, library=library))
    with (
        mock.patch.object(reconstruction, "_guess_settings", side_effect=PRESETS),
        mock.patch.object(reconstruction, "_TRIAL_BYTES", 0),
    ):
        return _opened("deflate-presets.kft", b"".join(members), Codec.DEFLATE)


def _flushed():
    """Small blocks of all three types."""
    packer, parts = zlib.compressobj(wbits=31), []
    modes = zlib.Z_SYNC_FLUSH, zlib.Z_PARTIAL_FLUSH, zlib.Z_FULL_FLUSH, zlib.Z_BLOCK
    for number, part in enumerate([CONTENT[:3000], b"ab", noise(300), CONTENT[2000:5000]] * 3):
        parts += packer.compress(part), packer.flush(modes[number % 3 + number % 2])
    return b"".join(parts) + packer.flush()


def _in_parts():
    """With lower limits, so that later parts have a full window of history."""
    packer = zlib.compressobj(wbits=31)
    parts = [packer.compress(CONTENT[n:]) + packer.flush(zlib.Z_SYNC_FLUSH) for n in range(5)]
    with mock.patch.multiple(deflated, MAX_UNPACKED=50_000, _PART_CONTENT=2000):
        return _opened("deflate-parts.kft", b"".join(parts) + packer.flush(), Codec.DEFLATE)


def _runs():
    """Each check, insertions before and inside streams, and the parts of a long one."""
    parts = [CONTENT[at : at + 400 + at % 7] for at in range(0, 2000, 400)]
    members = b"".join(map(_gzipped, parts))
    dump = pg_dump([zlib.compress(CONTENT[5000:7000])], 256)
    yield _opened("runs-checks.kft", members + git_pack(parts) + dump, Codec.DEFLATE_RUNS)
    packer = zlib.compressobj()
    parts = [packer.compress(CONTENT[n:]) + packer.flush(zlib.Z_SYNC_FLUSH) for n in range(2)]
    with mock.patch.multiple(deflated, MAX_UNPACKED=23_000, _PART_CONTENT=2000):
        dump = pg_dump([b"".join(parts) + packer.compress(CONTENT[:500]) + packer.flush()], 1024)
        yield _opened("runs-parts.kft", dump, Codec.DEFLATE_RUNS)


def _zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("member"), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def _pngs():
    for colour_type, depths in DEPTHS.items():
        for depth in depths:
            samples = photo(9, 11, CHANNELS[colour_type], depth)
            opacities = chunk(b"tRNS", noise(2)) * (colour_type == 3)
            yield png(samples, colour_type, depth, depth in (2, 8), before=opacities)


def _odd_png():
    """Spare bits that are set, split data, wrong checks and bytes after the stream."""
    samples = photo(20, 21, 1, 2)
    data = zlib.compress(scanlines(samples, 2, spare=1))[:-1] + b"tail"
    split = chunk(b"IDAT", data[:9]) + chunk(b"IDAT", data[9:18]) + chunk(b"IDAT", data[18:], 5)
    return png(samples, 0, 2, data=split, after=chunk(b"tEXt", b"Title\0Waves") * 2)


def _pillow_png():
    """Pillow picks the filter of each row by its sum, as the note expects."""
    from PIL import Image

    Image.fromarray(photo(24, 24)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def files():
    yield _presets()
    strategies = zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED
    members = [_gzipped(CONTENT[6000:], memory=2, strategy=each) for each in strategies]
    counts = [1, 2]
    while len(counts) < 20:
        counts.append(counts[-1] + counts[-2])
    too_deep = b"".join(bytes([symbol]) * count for symbol, count in enumerate(counts))
    members += _gzipped(too_deep, memory=9, strategy=zlib.Z_HUFFMAN_ONLY), _flushed()
    yield _opened("deflate-blocks.kft", b"".join(members), Codec.DEFLATE)

    yield _in_parts()
    yield from _runs()
    spelled = (spell(noise(800 + n, n)) for n, spell in enumerate(SPELLINGS.values()))
    yield _opened("base64-layouts.kft", b"\0".join(spelled), Codec.BASE64)
    # The second has the other name for `RD`, and charstrings that spell it.
    glyphs = [CONTENT[at : at + at % 101] for at in range(0, 6000, 70)]
    fonts = b"".join(type1_font(glyphs)[:2]) + pfb(type1_font([b" 9 -| ", *glyphs[::2]], b"-|"))
    yield _opened("type1-fonts.kft", fonts, Codec.TYPE1)

    pictures = {f"{number}.png": file for number, file in enumerate(_pngs())}
    yield (golden := compressed("png-types.kft", tar_of(pictures)))
    assert bytes_by_codec(golden.stored)[Codec.PNG] == sum(map(len, pictures.values()))
    yield _opened("png-odd.kft", _odd_png(), Codec.PNG)
    yield _opened("png-pillow.kft", _pillow_png(), Codec.PNG)
    layers = _gzipped(tar_of({"a.zip": _zipped(_pillow_png()), "b": CONTENT[:2000]}))
    yield _opened("deflate-layers.kft", layers, Codec.DEFLATE)

"""Zlib streams, base64 text, fonts and embedded files, found inside bytes of any format."""

import base64
import gzip
import io
import random
import zipfile
import zlib

import numpy as np
import pytest
from archives import as_array, blocks_of, flipped, forged, noise, prose, size_of
from jpeg.files import by_pillow
from pictures import photo, png
from weights import bytes_by_codec, saved, tar_of
from wrappings import SPELLINGS, git_pack, lines, pdf, pfb, pg_dump, type1_font

import kraft
from kraft.formats import base64 as base64_format
from kraft.formats import cutter, deflated, signatures
from kraft.formats.packed import Packed
from kraft.formats.recognise import recognise
from kraft.formats.regions import Allowance, Member, Peek, events
from kraft.models.piece import Codec
from kraft.support.wire import varints
from kraft.transforms.deflate import reconstruction

TEXT = prose(60_000)
PAGES = [TEXT[at : at + 6000] for at in range(0, len(TEXT), 6000)]
PICTURE = png(photo(40, 40))
GLYPHS = [TEXT[at : at + 100] for at in range(0, 9000, 100)]
FONT = type1_font(GLYPHS)


def met(data):
    whole = Member(0, len(data), allowance=Allowance.full())
    return list(events(recognise(whole), lambda peek: data[peek.start : peek.stop]))


def contents(data):
    return [each.content_size for each in met(data) if isinstance(each, Packed)]


class Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


def zipped(files, method, file_type=io.BytesIO):
    with zipfile.ZipFile(file := file_type(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def test_the_objects_of_a_git_pack_cost_what_their_content_does():
    objects = [TEXT[at : at + 300 + at % 77] for at in range(0, len(TEXT), 400)]
    assert size_of(git_pack(objects)) < 1.05 * size_of(b"".join(objects))


@pytest.mark.parametrize("window", [9, 12, 14, 15])
@pytest.mark.parametrize("level", [1, 6, 9])
def test_a_pdf_costs_what_it_does_unpacked(level, window):
    file = pdf([zlib.compress(each, level, window) for each in PAGES])
    assert size_of(file) < 1.03 * size_of(pdf(PAGES))


def test_the_kernel_passes_every_stream_that_zlib_writes():
    draw, texts = random.Random(0), np.empty(1, signatures.TEXT)
    for size in range(1, 700):
        content = draw.choice([TEXT[size:], noise(700), bytes(700), TEXT[: 1 + size // 9] * 700])
        packer = zlib.compressobj(size % 10, wbits=draw.randint(9, 15), strategy=draw.randrange(5))
        stream = packer.flush(draw.randrange(3)) + packer.compress(content[:size]) + packer.flush()
        data = as_array(bytes(size % 40) + stream + bytes(40))
        assert signatures.find(data, (1,) * 4, texts) == (size % 40, signatures.ZLIB)


@pytest.mark.parametrize("spare", range(-5, 3))
def test_the_chunks_of_a_dump_may_end_anywhere_in_a_stream_or_its_check(spare):
    stream = zlib.compress(TEXT[:9000])
    file = pg_dump([stream, zlib.compress(b""), zlib.compress(PAGES[5])], len(stream) + spare)
    assert contents(file) == [9000, 6000]
    assert size_of(file) < size_of(TEXT[:9000] + PAGES[5]) + 130


def test_a_table_past_the_limit_is_opened_in_parts(monkeypatch):
    monkeypatch.setattr(deflated, "MAX_UNPACKED", 120_000)
    monkeypatch.setattr(deflated, "_PART_PEEK", 16_000)
    text, packer = prose(300_000), zlib.compressobj(memLevel=1)
    file = pg_dump([packer.compress(text) + packer.flush()])
    assert len(contents(file)) > 5
    assert bytes_by_codec(blob := kraft.compress(file))[Codec.DEFLATE_RUNS] > len(file) - 40
    assert kraft.decompress(blob) == file


@pytest.mark.parametrize("failing", [{0}, {1}, {3}, {2, 3}, {0, 1, 2, 3}])
def test_a_stream_that_is_not_rebuilt_stays_packed_in_its_run(monkeypatch, failing):
    objects, record = [TEXT[: 900 + n] for n in range(4)], reconstruction.Describer.record

    def wrong(self, stream, content, *rest):
        return b"\1\0" if len(content) - 900 in failing else record(self, stream, content, *rest)

    monkeypatch.setattr(reconstruction.Describer, "record", wrong)
    assert kraft.decompress(blob := kraft.compress(file := git_pack(objects))) == file
    assert (Codec.DEFLATE_RUNS in bytes_by_codec(blob)) == (len(failing) < 4)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("spare", range(3))
def test_base64_costs_what_its_attachment_does(spelling, spare):
    attachment = PICTURE + noise(spare)
    file = SPELLINGS[spelling](attachment)
    assert contents(file) == [len(attachment)]
    assert size_of(file) < size_of(attachment) + 140


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_base64_that_is_cut_or_damaged_is_restored(spelling):
    file, draw = SPELLINGS[spelling](noise(1200)), random.Random(0)
    for place in range(len(file) - 40, len(file)):
        damaged = flipped(file, draw.randrange(len(file)), draw.randrange(8))
        assert max(size_of(file[:place]), size_of(damaged)) < len(file)


def test_base64_past_the_limit_stays_in_step(monkeypatch):
    monkeypatch.setattr(base64_format, "LONGEST", 1 << 12)
    assert contents(b"," + base64.b64encode(noise(9000))) == [3072, 3072, 2856]


def _in_pdf(font):
    return pdf([zlib.compress(b"".join(font[:2])), zlib.compress(bytes(9000))])


FONTS = {
    "alone": b"".join,
    "pfb": pfb,
    "in a PDF, without its trailer": _in_pdf,
    "where nothing more may be unpacked": lambda font: gzip.compress(b"\0" * 900 + _in_pdf(font)),
}


@pytest.mark.parametrize("name", FONTS)
def test_a_type_1_font_costs_what_its_glyphs_do(name):
    assert size_of(FONTS[name](FONT)) < size_of(b"".join(GLYPHS)) + 1000 < len(FONT[1]) / 2


def test_fonts_that_start_alike_are_both_decrypted():
    other = [PAGES[5][at : at + 100] for at in range(0, 4000, 100)]
    file = _in_pdf(FONT) + _in_pdf(type1_font(GLYPHS + other))
    assert size_of(file) < size_of(b"".join(GLYPHS + other)) + 1400


def test_the_fast_levels_leave_fonts_alone():
    assert Codec.TYPE1 not in bytes_by_codec(kraft.compress(pfb(FONT), 2))


def _logged(size):
    return b"".join(b"GET /?t=%s 200\n" % base64.b64encode(noise(size, n)) for n in range(50))


LOOK_ALIKES = {
    "fields of a log": _logged(700),
    "a table of keys": b"".join(b'"%s",\n' % base64.b64encode(noise(48, n)) for n in range(99)),
    "hexadecimal": noise(5000).hex().encode() + noise(5000).hex("\n", 32).upper().encode(),
    "base 32": base64.b32encode(noise(5000)),
    "genes": bytes(b"ACGTacgtN"[each % 9] for each in noise(5000)),
    "a wrong check": pdf([zlib.compress(TEXT)[:-1] + b"?"]),
    "a damaged stream": pdf([flipped(zlib.compress(TEXT), 900, 1)]),
    "a cut stream": pdf([zlib.compress(TEXT)])[:9000],
    "a cut check": pdf([]) + zlib.compress(TEXT)[:-2],
    "an encrypted PDF": pdf([noise(9000, n) for n in range(99)]),
    "a cut font": b"".join(FONT)[:5000],
    "a font in hexadecimal": FONT[0] + FONT[1].hex().encode() + FONT[2],
    "signatures alone": b"text \x1f\x8b\x08 \x89PNG\r\n\x1a\n \xff\xd8\xff\xe0 x\x9c" * 50,
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_stay_plain_bytes(name):
    assert not contents(LOOK_ALIKES[name])


def test_what_follows_a_cut_stream_is_found():
    assert contents(pdf([zlib.compress(TEXT)[:9000], zlib.compress(PAGES[0])])) == [6000]


def test_noise_has_few_false_starts():
    assert sum(type(each) is Peek for each in met(noise(4 << 20))) < 12


FALSE_STARTS = {
    # Each stored block ends where the header of another starts, so each start reads to the end.
    "zlib": b"x\x9c\0\x09\0\xf6\xff\0\0",
    "gzip": b"\x1f\x8b\x08\0\0\0\0\0\0\0\0\x0a\0\xf5\xff",
    "a gzip name": b"\x1f\x8b\x08\x08name",
    "gzip after gzip": gzip.compress(b"a", mtime=0)
    + b"\x1f\x8b\x08\0"
    + bytes(7)
    + b"\x1f\0\xe0\xff",
    "PNG": PICTURE[:33] + b"\0\0\0\x1dtEXt",
}


@pytest.mark.parametrize("name", FALSE_STARTS)
def test_false_starts_take_linear_time(name):
    def bytes_read(size):
        data = b"?" + FALSE_STARTS[name] * (size // len(FALSE_STARTS[name]))
        peeks = [each for each in met(data) if type(each) is Peek]
        assert len(peeks) < size // 50
        return sum(each.stop - each.start for each in peeks)

    assert bytes_read(3 << 20) < 3.5 * bytes_read(1 << 20)


def test_files_are_found_inside_other_bytes():
    files = PICTURE, gzip.compress(PAGES[0]), by_pillow(200, 200)
    assert [each.codec for each in met(pdf(files)) if isinstance(each, Packed)] == [13, 21, 14]
    assert size_of(pdf(files)) < sum(map(size_of, files)) + 200


def test_many_small_files_are_no_false_starts():
    assert len(contents(pdf([by_pillow()] * 400))) == 400


NOTEBOOK = SPELLINGS["one line"](PICTURE)
ARCHIVES = {
    "tar": tar_of,
    "tar.gz": lambda files: gzip.compress(tar_of(files)),
    "zip": lambda files: zipped(files, zipfile.ZIP_DEFLATED),
    "stored zip": lambda files: zipped(files, zipfile.ZIP_STORED),
    "stored zip from a pipe": lambda files: zipped(files, zipfile.ZIP_STORED, Pipe),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_all_is_found_inside_archives(name):
    array = saved(np.save, np.cumsum(np.frombuffer(noise(3000), np.int8), dtype=np.int64) / 100)
    files = {"a.ipynb": NOTEBOOK, "b.pdf": pdf(map(zlib.compress, PAGES)), "c.npy": array}
    assert size_of(ARCHIVES[name](files)) < sum(map(size_of, [PICTURE, TEXT, array])) + 900


def test_base64_nests_no_deeper_than_frames_may():
    file = PICTURE
    for _ in range(6):
        file = lines(file)
    # Four layers are taken off, and each of the other two adds a third.
    assert len(PICTURE) < size_of(file) < 1.9 * len(PICTURE)


def test_base64_gives_a_bomb_no_further_layer():
    allowance = Allowance.full().inside(1000, 50_000)
    assert allowance.inside(50_000, 37_000).balance <= allowance.balance == 256_000
    assert not allowance.inside(50_000, 37_000).inside(100, 9000).balance


def test_the_members_of_a_bgzf_file_are_one_text(monkeypatch):
    monkeypatch.setattr(cutter, "_TYPED_BLOCK", 5000)
    file = b"".join(gzip.compress(each, mtime=0) for each in [*PAGES, b""])
    assert size_of(file) < size_of(TEXT) + 160


def test_more_members_than_a_block_has_regions_share_a_model(monkeypatch):
    monkeypatch.setattr(cutter, "_MAX_REGIONS", 8)
    files = {f"{at}": TEXT[at : at + 200] for at in range(0, len(TEXT), 200)}
    stored = size_of(zipped(files, zipfile.ZIP_STORED))
    assert size_of(zipped(files, zipfile.ZIP_DEFLATED)) < 1.05 * stored


def test_the_bytes_depend_neither_on_how_they_arrive_nor_on_what_came_before():
    file = git_pack([TEXT[: 50 * n] for n in range(40)]) + NOTEBOOK + pg_dump([zlib.compress(TEXT)])
    with blocks_of(1 << 14, 1 << 16):
        whole, compressor = kraft.compress(file, threads=1), kraft.Compressor(threads=2)
        parts = [compressor.compress(file[at : at + 999]) for at in range(0, len(file), 999)]
        assert b"".join(parts) + compressor.flush() == whole
    assert kraft.decompress(whole) == file


def test_a_thread_goes_on_when_its_matcher_runs_out_of_positions():
    file = git_pack(PAGES)
    blob = kraft.compress(file, threads=1)
    reconstruction._WORKSPACE.states[0]["matcher"]["origin"] = (1 << 32) - 200_000
    assert kraft.compress(file, threads=1) == blob


def _layout(width=0, indent=0, line_break=b"\n", plus=b"+", slash=b"/"):
    spellings = (varints(len(each)) + each for each in (line_break, plus, slash))
    return varints(width, indent) + b"".join(spellings)


def _piece(file, codec, content, note):
    notes = varints(len(content), len(note)) + note
    payload = varints(len(content), len(notes)) + kraft.compress(content + notes, 1)
    return forged(file, varints(2, codec) + payload)


def test_pieces_written_from_the_specification():
    text = b"YWJjZGVmZ2hpam--tsbW5vcHFyc3R1dv--_%2B"
    content = b"abcdefghijklmnopqrstuv\xff\xfe"
    note = _layout(16, 2, b"--", b"%2B", b"_")
    assert kraft.decompress(_piece(text, Codec.BASE64, content, note)) == text
    # Family 12's note for one fixed block, an Adler-32, and insertions before and inside it.
    own = b"\0" + reconstruction.describe(as_array(b"K\4\0"), as_array(b"a"))
    note = varints(0, 1, len(own)) + own + varints(2, 0, 2) + b"x\x9c" + varints(5, 1) + b"!"
    file = b"x\x9cK\4\0\0b!\0b"
    assert kraft.decompress(_piece(file, Codec.DEFLATE_RUNS, b"a", note)) == file


@pytest.mark.parametrize(
    "note", [_layout(1), _layout(plus=b"\0"), _layout(16, 17), _layout(16, 0, b"-" * 64), b"\0"]
)
def test_forged_layouts_are_refused(note):
    with pytest.raises(kraft.CorruptError, match=r"base64|indent|header"):
        kraft.decompress(_piece(bytes(999), Codec.BASE64, bytes(600), note))

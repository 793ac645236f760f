"""Whatever a file looks like, it is compressed, and it is restored exactly."""

import contextlib
import functools
import io
import json
import struct
import tarfile
import zipfile
import zlib

import media
import numpy as np
from archives import noise, prose
from fuzzing.costs import allow
from fuzzing.mutations import Target, awkward_number, damaged, reworded
from fuzzing.seeds import file_of, zipped
from jpeg.mutants import jpeg_file
from pictures import CHANNELS, chunk, photo, png, scanlines
from weights import matrix, safetensors, saved, stored_as, tar_of, torch_zip
from wrappings import SPELLINGS, pdf, pfb, pg_dump, type1_font

import kraft

TEXT = prose(500)
JSON_WORDS = (
    b'"F32" "BF16" "F8_E4M3" "I64" "C128" "F4" "" "\\ud800" null true -1 1.0 1e999 [] {} [[1]]'
)
PYTHON_WORDS = (
    b"'<f2' '>i8' '|b1' '<c32' '<M8[s]' '<U0' '|V0' '|S3' '|O' 'T' 'a5' '(2,)i4' '(0,)f4' 'i4,f4' "
    b"'<U999999999999' '' '\\d' [] () {} True None -1 1.5 1j ... [('a','<f4',(0,))] [('','|V4')] "
    b"[(('t','a'),'<i2',(2,3))] [('a',[])] ('<i4',2) ('<i4',()) b'x' 1if {[]:1} 9**9"
)
PICKLE_WORDS = b"HalfStorage UntypedStorage ComplexDoubleStorage storage uint16 ( t R Q \x85 h\0"


def _at_times(draw):
    return draw.random() < 0.3


def _sometimes(draw, data, chance=0.3):
    return damaged(draw, data) if draw.random() < chance else data


def _with_number(draw, data, at, width, order="little"):
    number = awkward_number(draw, int.from_bytes(data[at : at + width], order), 8 * width)
    return data[:at] + number.to_bytes(width, order) + data[at + width :]


def _text(draw, text, words):
    for _ in range(draw.choice([0, 1, 1, 1, 2, 3])):
        text = reworded(draw, text, words.split())
    return _sometimes(draw, text, 0.1)


@functools.cache
def _checkpoint(rows):
    tensors = {"w": matrix(rows, 64), "v": stored_as("BF16", matrix(3, 64)), "s": matrix(1, 1)}
    return safetensors(tensors | {"e": ("I8", [0, 2], b""), "i": ("I16", [8, 20], noise(320))})


def safetensors_file(draw, rows=2):
    file = _checkpoint(rows)
    end = 8 + int.from_bytes(file[:8], "little")
    header = file[8:end]
    if draw.random() < 0.3:  # Another type or shape that still fits its bytes.
        entries, width = json.loads(header), draw.choice([1, 2, 4, 8, 16])
        entry = entries[draw.choice(list(entries))]
        count = (entry["data_offsets"][1] - entry["data_offsets"][0]) // width
        first = draw.choice(
            [each for each in (1, 2, 5, 16, 64, count or 2**62) if not count % each]
        )
        entry["dtype"] = {1: "F8_E5M2", 2: "F16", 4: "F32", 8: "F64", 16: "C128"}[width]
        entry["shape"] = [first, *[1] * draw.choice([0, 1, 62, 70]), count // first]
        header = json.dumps(entries).encode()
    header = _text(draw, header, JSON_WORDS)
    return _sometimes(draw, struct.pack("<Q", len(header)) + header + file[end:])


@functools.cache
def _torch_members():
    import torch

    w = torch.from_numpy(matrix(8, 16))
    state = {"w": w, "t": w.T, "row": w[2], "nested": [w.half(), torch.arange(3)]}
    with zipfile.ZipFile(io.BytesIO(torch_zip(state))) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "/data" in name}


def pytorch_file(draw):
    members = dict(_torch_members())
    name = next(each for each in members if each.endswith(".pkl"))
    pickled = members[name]
    if draw.random() < 0.6:  # One of its small integers: an offset, a length or a stride.
        at = draw.choice([at for at, byte in enumerate(pickled) if byte == ord("K")])
        number = awkward_number(draw, pickled[at + 1], draw.choice([4, 8, 72]))
        pickled = pickled[:at] + b"\x8a\x09" + number.to_bytes(9, "little") + pickled[at + 2 :]
    members[name] = _sometimes(
        draw, _text(draw, pickled, PICKLE_WORDS) if _at_times(draw) else pickled
    )
    return _sometimes(draw, zipped(members, zipfile.ZIP_STORED), 0.2)


def npy_file(draw):
    dtype = draw.choice(["<f4", ">i2", "<f8", "<c8", "u1,<f2", "<U2", "?"])
    values = np.resize(np.arange(50) ** 2, draw.choice([(0, 3), (), (4, 5), (33, 8)]))
    file = saved(np.save, values.astype(dtype, draw.choice("CF")))
    end = 10 + int.from_bytes(file[8:10], "little")
    header, version = _text(draw, file[10:end], PYTHON_WORDS), draw.choice([1, 1, 2, 3])
    length = len(header).to_bytes(2 if version == 1 else 4, "little")
    return _sometimes(draw, file[:6] + bytes([version, 0]) + length + header + file[end:])


def _member(draw):
    makers = npy_file, pnm_file, gzip_file, safetensors_file, png_file, lambda _: TEXT[:99]
    return draw.choice(makers)(draw)


def tar_file(draw):
    members = {draw.choice(["a", "\xe9" * 60, "a.npy"]): _member(draw), "b": TEXT[:50]}
    file = bytearray(tar_of(members, draw.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])))
    del file[len(file.rstrip(b"\0")) + 600 :]
    at = draw.choice([at for at in range(0, len(file), 512) if file[at + 257 :][:5] == b"ustar"])
    size = awkward_number(draw, int(file[at + 124 : at + 135], 8), draw.choice([11, 33]))
    match draw.randrange(5):
        case 0:
            file[at + 124 : at + 135] = b"%011o" % size
        case 1:
            file[at + 124 : at + 136] = b"\x80" + (size << draw.choice([0, 55])).to_bytes(11)
        case 2:
            file[at + 156] = draw.choice(b"\x0012357gxLKS")
        case 3:
            file[at + 156], file[at + 512 : at + 540] = ord("x"), b"28 size=%019d\n" % size
    file[at + 148 : at + 156] = b" " * 8
    file[at + 148 : at + 155] = b"%06o\0" % sum(file[at : at + 512])
    return _sometimes(draw, bytes(file))


class _Pipe(io.BytesIO):
    """Makes zipfile write each size after its data."""

    def seek(self, *_):
        raise OSError


def zip_file(draw):
    members = {draw.choice(["a.npy", "x/data.pkl"]): _member(draw), "b": TEXT[:300]}
    method, sink = draw.choice([0, zipfile.ZIP_DEFLATED]), draw.choice([io.BytesIO, _Pipe])()
    file = zipped(members, method, sink, force_zip64=_at_times(draw))
    for _ in range(draw.randrange(3)):
        start = draw.choice([at for at in range(len(file)) if file.startswith(b"PK", at)] or [0])
        file = _with_number(draw, file, start + 2 * draw.randint(2, 24), draw.choice([1, 2, 4]))
    return _sometimes(draw, file)


def _deflated(draw, content, bits=-15):
    packer = zlib.compressobj(
        draw.randint(0, 9), wbits=bits, memLevel=draw.choice([1, 8]), strategy=draw.randrange(5)
    )
    cut, flush = draw.randint(0, len(content)), draw.choice([0, 0, 1, 2, 3, zlib.Z_BLOCK])
    return (
        packer.compress(content[:cut])
        + packer.flush(flush)
        + packer.compress(content[cut:])
        + packer.flush()
    )


def deflate_file(draw):
    """Most changes to a stream leave none, so some are tried again until one inflates."""
    stream = _deflated(draw, TEXT + bytes(draw.choice([0, 600])) + noise(draw.choice([0, 99])))
    for _ in range(draw.choice([1, 20, 20])):
        with contextlib.suppress(zlib.error):
            zlib.decompress(changed := damaged(draw, stream), -15)
            break
    return b"\x1f\x8b\x08" + bytes(7) + changed + bytes(8)


def gzip_file(draw):
    flags = draw.randrange(32)
    optional = {4: b"\2\0xy", 8: b"name\0", 16: b"remark\0", 2: b"ck"}
    header = b"\x1f\x8b\x08" + bytes([flags]) + bytes(6)
    header += b"".join(part for flag, part in optional.items() if flags & flag)
    content = _member(draw) if _at_times(draw) else TEXT[:300]
    file = _sometimes(draw, header, 0.5) + _deflated(draw, content) + bytes(8)
    return _sometimes(draw, file * draw.randint(1, 2))


def zlib_file(draw):
    contents = (_member(draw) if _at_times(draw) else TEXT for _ in range(draw.randint(1, 3)))
    streams = [_sometimes(draw, _deflated(draw, x, draw.randint(9, 15)), 0.2) for x in contents]
    if _at_times(draw):
        return _sometimes(draw, pg_dump(streams, draw.randint(250, 300)))
    return _sometimes(draw, pdf([*streams, _member(draw)]))


def base64_file(draw):
    content = _member(draw) + noise(draw.randint(700, 1100))
    return _sometimes(draw, draw.choice(list(SPELLINGS.values()))(content), 0.6)


def type1_file(draw):
    font = type1_font([noise(draw.randrange(60), n) for n in range(draw.randrange(9))])
    return _sometimes(draw, pfb(font) if _at_times(draw) else b"".join(font), 0.6)


def png_file(draw):
    """With its CRCs right, unless the last step damages them."""
    kind = draw.choice(list(CHANNELS))
    depth = draw.choice({0: [1, 2, 4, 8, 16], 3: [1, 2, 4, 8]}.get(kind, [8, 16]))
    samples = photo(draw.randint(1, 10), draw.randint(1, 14), CHANNELS[kind], depth)
    interlaced = _at_times(draw)
    rows = _sometimes(draw, scanlines(samples, depth, interlaced, draw.randrange(2)), 0.2)
    header = png(samples, kind, depth, interlaced, data=b"")[16:29]
    if _at_times(draw):
        header = _with_number(draw, header, *draw.choice([(0, 4), (4, 4), (8, 1), (9, 1)]), "big")
    stream = _sometimes(draw, _deflated(draw, rows, draw.randint(9, 15)), 0.2)
    cut = draw.randint(0, len(stream))
    chunks = [
        (b"IHDR", header),
        (b"PLTE", noise(draw.choice([0, 5, 3 << min(depth, 8), 800]))),
        (b"tRNS", noise(draw.choice([0, 3, 300]))),
        (b"IDAT", stream[:cut]),
        (b"IDAT", stream[cut:]),
        (b"IEND", b""),
    ]
    if _at_times(draw):
        at = draw.randrange(len(chunks))
        chunks[at : at + draw.randrange(2)] = draw.sample(chunks, draw.randrange(3))
    return _sometimes(draw, b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks), 0.15)


def pnm_file(draw):
    header = draw.choice(
        [
            b"P4 19 40\n",
            b"P5\n#c\n20 9\n255\n",
            b"P6 5 6 65535\n",
            b"P7\nWIDTH 9\nHEIGHT 5\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n",
        ]
    )
    image = _text(draw, header, b"# P4 P7 DEPTH WIDTH ENDHDR -1") + photo(9, 20, 1).tobytes()
    return _sometimes(draw, image * draw.randint(1, 2))


def media_file(kind, draw):
    """Its numbers lie in its first bytes, or for TIFF in its last."""
    file = draw.choice(media.small_files()[kind])
    for _ in range(draw.randrange(4)):
        at = min(draw.randrange(draw.choice([40, 250])), len(file) - 8)
        at = len(file) - 8 - at if _at_times(draw) else at
        order = draw.choice(["little", "big"])
        file = _with_number(draw, file, at, draw.choice([1, 1, 2, 4, 8]), order)
    return _sometimes(draw, file)


def _tensors_are_read(draw, blob):
    with contextlib.suppress(kraft.KraftError):
        kraft.decompress_array(blob, threads=1)
    for name in list(kraft.list_tensors(io.BytesIO(blob)))[:6]:
        with contextlib.suppress(kraft.KraftError):
            kraft.read_tensor(io.BytesIO(blob), name, threads=1)


def restored_case(make, draw):
    file, level = make(draw), draw.choice([1, 2, 2, 2, 6, 6, 9])
    base = file_of("other", make(draw)) if draw.random() < 0.15 else None
    blob = kraft.compress(file, level, threads=1, base=base)
    assert kraft.decompress(blob, threads=1, base=base) == file
    if draw.random() < 0.1:
        allow(1 << 27)  # A block's buffer, and the room for whatever a header promises.
        compressor, step = kraft.Compressor(level, threads=1, base=base), draw.randint(1, 300)
        parts = [compressor.compress(file[at : at + step]) for at in range(0, len(file), step)]
        assert b"".join(parts) + compressor.flush() == blob
    if not base and draw.random() < 0.5:
        _tensors_are_read(draw, blob)
    return "restored"


def lossy_case(draw):
    file = safetensors_file(draw, rows=64)
    try:
        blob, _ = kraft.compress_lossy(file, draw.randint(1, 12), level=1, threads=1)
    except kraft.LossyError:
        return "refused"
    assert len(kraft.decompress(blob, threads=1)) == len(file)
    return "approximated"


def explain_case(draw):
    file = draw.choice(list(FILES.values()))(draw)
    allow(8 << 20)  # The counts for its baselines.
    explanation = kraft.explain(file, draw.choice([1, 2, 6]), threads=1)
    assert str(explanation).encode() and explanation.to_html().encode()
    assert json.dumps(explanation.to_dict(), allow_nan=False)
    return "explained"


FILES = {
    "safetensors_file": safetensors_file,
    "pytorch_file": pytorch_file,
    "npy_file": npy_file,
    "tar_file": tar_file,
    "zip_file": zip_file,
    "gzip_file": gzip_file,
    "deflate_file": deflate_file,
    "zlib_file": zlib_file,
    "base64_file": base64_file,
    "type1_file": type1_file,
    "png_file": png_file,
    "jpeg_file": jpeg_file,
    "pnm_file": pnm_file,
    **{f"{kind}_file": functools.partial(media_file, kind) for kind in media.KINDS},
}
TARGETS = {
    name: Target(functools.partial(restored_case, make), 2500) for name, make in FILES.items()
} | {"lossy": Target(lossy_case, 500), "explain": Target(explain_case, 1000)}

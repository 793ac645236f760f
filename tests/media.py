"""Write small files of sound, of raw pixels, and of GGUF and ONNX weights."""

import functools
import struct
import zlib

import numpy as np
from pictures import photo
from weights import matrix

from kraft.support.wire import varints

KINDS = ["wav", "aiff", "bmp", "tga", "tiff", "dicom", "gguf", "onnx"]


def chord(count, channels=2, bits=16, seed=0):
    """Eight tones, under noise of two steps."""
    draw, time = np.random.default_rng(seed), np.arange(count)[:, None, None]
    tones = np.sin(time * draw.uniform(0.02, 2, (8, 1)) + draw.uniform(0, 6, (8, channels))).sum(1)
    return np.rint(tones * 2.0 ** (bits - 5) + draw.normal(0, 2, tones.shape)).astype(np.int64)


def pcm(values, width, order):
    words = values.astype("<i8", order="C").view("u1").reshape(-1, 8)[:, :width]
    return (words if order == "<" else words[:, ::-1]).tobytes()


def _chunk(name, body, order, size=None):
    return (
        name
        + struct.pack(f"{order}I", len(body) if size is None else size)
        + body
        + bytes(len(body) % 2)
    )


def wav(values, width=2, order="<", tag=1, size=None, data=None):
    channels = values.shape[1]
    form = struct.pack(
        f"{order}HHIIHH", tag, channels, 8000, 8000 * channels * width, channels * width, 8 * width
    )
    form += struct.pack(f"{order}HHIH14x", 22, 8 * width, 0, 1) * (tag == 0xFFFE)
    data = data or pcm(values + 128 * (width == 1), width, order)
    chunks = (
        _chunk(b"fmt ", form, order)
        + _chunk(b"LIST", b"odd", order)
        + _chunk(b"data", data, order, size)
    )
    return _chunk(b"RIFF" if order == "<" else b"RIFX", b"WAVE" + chunks, order)


def aiff(values, width=2, encoding=b""):
    common = struct.pack(">HIH10x", values.shape[1], len(values), 8 * width) + encoding
    data = struct.pack(">II2x", 2, 0) + pcm(values, width, "<" if encoding == b"sowt" else ">")
    chunks = _chunk(b"COMM", common, ">") + _chunk(b"SSND", data, ">")
    return _chunk(b"FORM", (b"AIFC" if encoding else b"AIFF") + chunks, ">")


def bmp(pixels):
    height, width, channels = pixels.shape
    rows = pixels[::-1, :, ::-1].reshape(height, -1)
    data = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4))).tobytes()
    return (
        struct.pack(
            "<2sI4xIIiiHH24x", b"BM", 54 + len(data), 54, 40, width, height, 1, 8 * channels
        )
        + data
    )


def tga(pixels):
    height, width, channels = pixels.shape
    header = struct.pack("<BxB9xHHBx", 2, 2 + (channels == 1), width, height, 8 * channels)
    return header + b"id" + pixels[::-1, :, ::-1].tobytes()


def tiff(pages, order="<", big=False, stack=False, tile=0):
    """Two strips a page, and then its directory. A stack has all directories but one at its end.

    With the size of a `tile`, which must divide the page's, there are tiles in place of strips.
    """
    word, counter = ("Q", "Q") if big else ("I", "H")
    size = struct.calcsize(word)
    file = bytearray(b"II" if order == "<" else b"MM")
    file += struct.pack(f"{order}HHH", 43, 8, 0) if big else struct.pack(f"{order}H", 42)
    link, starts = len(file), []
    file += bytes(size)

    def parts(page):
        bands = np.split(page, len(page) // tile if tile else [len(page) // 2])
        return [x for band in bands for x in np.hsplit(band, page.shape[1] // tile if tile else 1)]

    def add_directory(page, start):
        nonlocal link
        _, width, channels = page.shape
        tags = {256: width, 257: len(page), 258: 8 * page.itemsize, 259: 1, 277: channels}
        tags[339] = 1 + "uif".index(page.dtype.kind)
        tags |= {322: tile, 323: tile} if tile else {}
        sizes = [each.nbytes for each in parts(page)]
        count, starts = len(sizes), start + np.cumsum([0, *sizes[:-1]])
        entries = [(tag, 1, value) for tag, value in tags.items()]
        entries += [(324 if tile else 273, count, len(file))]
        entries += [(325 if tile else 279, count, len(file) + count * size)]
        file.extend(struct.pack(f"{order}{2 * count}{word}", *starts, *sizes))
        struct.pack_into(order + word, file, link, len(file))
        file.extend(struct.pack(order + counter, len(entries)))
        for tag, count, value in sorted(entries):
            file.extend(struct.pack(f"{order}HH2{word}", tag, 16 if big else 4, count, value))
        link = len(file)
        file.extend(bytes(size))

    if stack:
        add_directory(pages[0], 512)
        file += bytes(512 - len(file))
    for page in pages:
        starts.append(len(file))
        file += b"".join(
            map(np.ndarray.tobytes, parts(page.astype(page.dtype.newbyteorder(order))))
        )
        if not stack:
            add_directory(page, starts[-1])
    for page, start in zip(pages[1:], starts[1:], strict=True) if stack else ():
        add_directory(page, start)
    return bytes(file)


def dicom(pixels, syntax=b"1.2.840.10008.1.2.1\0", planar=False, half_chroma=False):
    """With an icon of another width, in a sequence that has no length."""
    order = ">" if syntax.endswith(b".2.2\0") else "<"

    def element(group, number, kind, value, length=None):
        own, length = "<" if group == 2 else order, len(value) if length is None else length
        if not kind or (group != 2 and syntax.endswith(b".1.2\0")):
            return struct.pack(f"{own}HHI", group, number, length) + value
        tail = "2xI" if kind in (b"OW", b"SQ") else "H"
        return struct.pack(f"{own}HH2s{tail}", group, number, kind, length) + value

    def image(numbers):
        return b"".join(
            element(0x28, tag, b"US", struct.pack(f"{order}H", value))
            for tag, value in numbers.items()
        )

    height, width, channels = pixels.shape
    numbers = {2: channels, 6: planar, 0x10: height, 0x11: width, 0x100: 8 * pixels.itemsize}
    pixels = pixels.transpose(2, 0, 1) if planar else pixels
    icon = image({0x11: 3}) + element(0x7FE0, 0x10, b"OW", bytes(6))
    item = element(0xFFFE, 0xE000, b"", icon, 2**32 - 1) + element(0xFFFE, 0xE00D, b"", b"")
    elements = [
        element(8, 8, b"CS", b"ORIGINAL") + element(8, 0x16, b"UI", b"1.2\0"),
        element(0x28, 4, b"CS", b"YBR_FULL_422") * half_chroma,
        image(
            numbers
            | {0x103: pixels.dtype.kind == "i"}
            | ({2: 3, 0x11: 2 * width} if half_chroma else {})
        ),
        element(0x88, 0x200, b"SQ", item + element(0xFFFE, 0xE0DD, b"", b""), 2**32 - 1),
        element(0x7FE0, 0x10, b"OW", pixels.astype(pixels.dtype.newbyteorder(order)).tobytes()),
    ]
    start = bytes(128) + b"DICM" + element(2, 0x10, b"UI", syntax)
    body = b"".join(elements)
    return start + (zlib.compress(body, wbits=-15) if syntax.endswith(b".99") else body)


def q4_0(weights):
    """The entry of a GGUF tensor: its type, shape and blocks."""
    groups = weights.reshape(-1, 32)
    scales = np.abs(groups).max(1, keepdims=True) / 7
    nibbles = np.rint(groups / scales + 8).astype("u1")
    blocks = np.hstack([scales.astype("<f2").view("u1"), nibbles[:, :16] | nibbles[:, 16:] << 4])
    return 2, weights.shape, blocks.tobytes()


def gguf(tensors, words=3):
    def text(value):
        return struct.pack("<Q", len(value)) + value

    header = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), 2)
    header += text(b"general.alignment") + struct.pack("<II", 4, 64)
    header += text(b"tokens") + struct.pack("<IIQ", 9, 8, words)
    header += b"".join(text(b"%d" % each) for each in range(words))
    data = b""
    for name, (kind, shape, values) in tensors.items():
        header += text(name.encode())
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, len(data))
        data += values + bytes(-len(values) % 64)
    return header + bytes(-len(header) % 64) + data


def onnx(initialiser, listed, constant):
    """Tensors of float32: one raw, one as a list before its name, and one in a subgraph's node."""

    def sized(number, body):
        return varints(8 * number + 2, len(body)) + body

    def tensor(array, *fields):
        return b"".join([*(varints(8, each) for each in array.shape), varints(16, 1), *fields])

    inner = tensor(constant, sized(8, b"constant"), sized(9, constant.tobytes()))
    graph = sized(
        1, sized(5, sized(6, sized(1, sized(4, b"Constant") + sized(5, sized(5, inner)))))
    )
    graph += sized(5, tensor(initialiser, sized(8, b"raw"), sized(9, initialiser.tobytes())))
    graph += sized(5, tensor(listed, sized(4, listed.tobytes()), sized(8, b"listed")))
    return varints(8, 9) + sized(2, b"test") + sized(7, graph) + sized(8, varints(16, 17))


@functools.cache
def small_files():
    colour, deep = photo(12, 13).astype("u1"), photo(12, 14, 1, 16).astype("u2")
    weights = {"q": q4_0(matrix(8, 64)), "f": (0, (2, 40), matrix(2, 40).tobytes())}
    return {
        "wav": [
            wav(chord(300)),
            wav(chord(400, 1, 24), 3, ">"),
            wav(chord(400, 3, 8), 1, tag=0xFFFE),
        ],
        "aiff": [aiff(chord(300)), aiff(chord(200, 2, 24), 3, b"sowt")],
        "bmp": [bmp(colour), bmp(colour[..., :1])],
        "tga": [tga(colour), tga(colour[..., :1])],
        "tiff": [
            tiff([colour, deep]),
            tiff([colour[:, :12]], tile=4),
            tiff([deep] * 3, ">", stack=True),
            tiff([deep.astype("f4")] * 2, big=True),
        ],
        "dicom": [dicom(colour), dicom(colour, planar=True), dicom(deep, b"1.2.840.10008.1.2\0")],
        "gguf": [gguf(weights)],
        "onnx": [onnx(matrix(4, 20), matrix(1, 70), matrix(9, 32))],
    }

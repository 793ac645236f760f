"""Zlib streams, fonts and base64 text as other formats hold them."""

import base64
import json
import zlib


def git_pack(objects):
    def entry(content):
        size = len(content)
        head = [0xB0 | size & 15, 0x80 | size >> 4 & 127, size >> 11]
        return bytes(head) + zlib.compress(content)

    return b"PACK\0\0\0\2" + len(objects).to_bytes(4) + b"".join(map(entry, objects)) + bytes(20)


def pdf(streams):
    objects = (
        b"%d 0 obj\n<< /Length %d >>\nstream\n%s\nendstream\nendobj\n" % (number, len(each), each)
        for number, each in enumerate(streams, 1)
    )
    return b"%PDF-1.5\n" + b"".join(objects) + b"trailer\n<< /Root 1 0 R >>\n%%EOF\n"


def pg_dump(streams, chunk=4096):
    """The data of the custom format: each stream in chunks that follow their lengths."""
    parts = [b"PGDMP"]
    for stream in streams:
        for part in [*(stream[at : at + chunk] for at in range(0, len(stream), chunk)), b""]:
            parts += b"\0", len(part).to_bytes(4, "little"), part
    return b"".join(parts)


def encrypted(plain, key):
    cipher = bytearray()
    for byte in plain:
        cipher.append(byte ^ key >> 8)
        key = ((cipher[-1] + key) * 52845 + 22719) % 65536
    return bytes(cipher)


def type1_font(glyphs, read=b"RD"):
    """The clear part, the encrypted part and the trailer."""
    entries = (
        b"/g%d %d %s %s ND\n" % (number, len(each), read, encrypted(each, 4330))
        for number, each in enumerate(glyphs)
    )
    private = b"\0\0\0\0dup /Private\n" + b"".join(entries) + b"mark currentfile closefile\n"
    clear = b"%!PS-AdobeFont-1.0: Sample\ncurrentfile eexec\n"
    return clear, encrypted(private, 55665), b"0" * 64 + b"\ncleartomark\n"


def pfb(parts):
    segments = zip(b"\1\2\1", parts, strict=True)
    return b"".join(b"\x80%c%s%s" % (n, len(x).to_bytes(4, "little"), x) for n, x in segments)


def lines(data, width=76, end=b"\n", indent=0):
    text = b" " * indent + base64.b64encode(data)
    return b"".join(text[at : at + width] + end for at in range(0, len(text), width)).lstrip()


def _json(value, **options):
    return json.dumps({"data": value, "text": "next"}, **options).encode()


SPELLINGS = {
    "mail": lambda data: b"Encoding: base64\r\n\r\n" + lines(data, end=b"\r\n") + b"\r\n--end--",
    "PEM": lambda data: b"-----BEGIN X-----\n" + lines(data, 64) + b"-----END X-----\n",
    "vCard": lambda data: b"PHOTO;BASE64:" + lines(data, 74, b"\r\n ", 12),
    "one line": lambda data: _json(base64.b64encode(data).decode()),
    "escaped lines": lambda data: _json("header\n\n" + lines(data, 60, b"\r\n").decode()),
    "a list of lines": lambda data: _json(lines(data).decode().splitlines(True), indent=1),
    "escaped slashes": lambda data: _json(lines(data).decode()).replace(b"/", b"\\/"),
    "for URLs, unpadded": lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
}

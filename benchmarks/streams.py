"""Streams and base64 inside other files, beside the same content unpacked, and what finding costs.

    python benchmarks/streams.py sizes FILE...        # PDF, git packs, HDF5, TIFF, pg_dump -Fc
    python benchmarks/streams.py base64 FILE...       # each as an attachment
    python benchmarks/streams.py members TEXT         # its start as 10,000 tiny members
    python benchmarks/streams.py scanning FILE...     # files with nothing to find, and noise

`sizes` replaces each zlib stream with its content to get the file unpacked. For a dump, whose
streams are in chunks, put the plain SQL in a file of the same name plus `.unpacked`. Fonts are
only decrypted inside streams, so a PDF that has them costs less than it does unpacked.
Everything runs on one thread at the default level, and every result is decoded and compared.
"""

import argparse
import base64
import contextlib
import email.message
import email.policy
import gzip
import io
import json
import random
import re
import zipfile
import zlib
from pathlib import Path

from measuring import best_of, measured, print_table, timed

import kraft
from kraft.formats.cutter import Cutter
from kraft.formats.recognise import recognise
from kraft.formats.regions import Allowance, Member

HEADERS = re.compile(rb"[\x08\x18\x28\x38\x48\x58\x68\x78]")
MEMBERS = 10_000


def unpacked(data):
    parts, taken, view = [], 0, memoryview(data)
    for start in (each.start() for each in HEADERS.finditer(data)):
        if start < taken or int.from_bytes(data[start : start + 2]) % 31:
            continue
        inflater, content, stop = zlib.decompressobj(), [], start
        with contextlib.suppress(zlib.error):
            while not inflater.eof and (more := view[stop : stop + 4096]):
                content.append(inflater.decompress(more))
                stop += len(more) - len(inflater.unused_data)
        if inflater.eof:
            parts += data[taken:start], *content
            taken = stop
    return b"".join([*parts, data[taken:]])


def sizes(paths):
    rows = []
    for path in paths:
        data, given = path.read_bytes(), Path(f"{path}.unpacked")
        size, *seconds = measured(data)
        bare = measured(given.read_bytes() if given.exists() else unpacked(data))[0]
        figures = f"{len(data):,}", f"{size:,}", f"{size / len(data):.3f}", f"{size / bare:.3f}"
        rows.append([path.name, *figures, *(f"{len(data) / each / 1e6:.1f}" for each in seconds)])
    header = "file", "bytes", "kraft", "of the file", "of it unpacked", "MB/s in", "MB/s out"
    print_table(header, rows)


def in_mail(data):
    message = email.message.EmailMessage(email.policy.SMTP)
    message.add_attachment(data, "application", "octet-stream", filename="attachment")
    message.set_boundary("boundary")
    return message.as_bytes()


WRAPPERS = {
    "mail": in_mail,
    "JSON": lambda data: json.dumps({"data": base64.b64encode(data).decode()}).encode(),
    "JSON with `\\n`": lambda data: json.dumps([base64.encodebytes(data).decode()]).encode(),
    "a list of lines": lambda data: json.dumps(
        base64.encodebytes(data).decode().splitlines(keepends=True), indent=1
    ).encode(),
}


def attachments(paths):
    rows = []
    for path in paths:
        alone = measured(data := path.read_bytes())[0]
        shares = (f"{measured(wrap(data))[0] / alone:.4f}" for wrap in WRAPPERS.values())
        rows.append([path.name, f"{alone:,}", *shares])
    print_table(["attachment", "alone", *WRAPPERS], rows)


def zipped(parts, method):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for number, part in enumerate(parts):
            archive.writestr(zipfile.ZipInfo(f"{number}.txt"), part, method)
    return file.getvalue()


def members(paths):
    text, rows = paths[0].read_bytes(), []
    for length in 100, 300, 1000:
        parts = [text[at : at + length] for at in range(0, MEMBERS * length, length)]
        _, *usual = measured(b"".join(parts), runs=2)
        for name, file in [
            ("gzip", b"".join(gzip.compress(each, mtime=0) for each in parts)),
            ("zip", zipped(parts, zipfile.ZIP_DEFLATED)),
            ("zip, stored", zipped(parts, zipfile.ZIP_STORED)),
        ]:
            size, *seconds = measured(file, runs=2)
            shares = (f"{a / b:.2f}" for a, b in zip(usual, seconds, strict=True))
            rows.append([name, f"{length:,}", f"{size:,}", f"{seconds[0]:.2f}", *shares])
    header = "members", "bytes each", "kraft", "seconds", "of the content's speed, in", "out"
    print_table(header, rows)


def scan(data):
    cutter = Cutter(16 << 20, recognise(Member(allowance=Allowance.full())))
    view = memoryview(data)
    while len(view):
        view = view[cutter.cut(view, final=True)[0] :]


def scanning(paths):
    files = {path.name: path.read_bytes() for path in paths}
    rows = []
    for name, data in (files | {"noise": random.Random(0).randbytes(48 << 20)}).items():
        whole, own = timed(kraft.compress, data, threads=1)[1], best_of(3, scan, data)[1]
        speeds = (f"{len(data) / each / 1e6:,.0f}" for each in (whole, own))
        rows.append([name, *speeds, f"{own / whole:.1%}"])
    print_table(["file", "kraft, MB/s", "the scanner, MB/s", "its share"], rows)


def main():
    jobs = {"sizes": sizes, "base64": attachments, "members": members, "scanning": scanning}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=jobs)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    # Loads the kernels.
    measured(in_mail(zlib.compress(Path(__file__).read_bytes() * 20) + random.randbytes(50_000)))
    jobs[arguments.job](arguments.files)


if __name__ == "__main__":
    main()

import csv
import io
import os
import random
import sys
import tarfile

import pandas as pd
import pytest
from archives import BLOCK, flipped, noise, prose, records_of
from processes import finish, start

import kraft
from kraft.container.blocks import StoredBlock

pytestmark = pytest.mark.usefixtures("small_blocks")

DATA = prose(BLOCK) + noise(2 * BLOCK) + prose(BLOCK + 7)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.kft"


@pytest.fixture
def decoded(monkeypatch):
    """The numbers of the blocks whose models have run."""
    numbers, literals = [], StoredBlock.literals

    def watched(block, progress):
        numbers.append(block.head.position // BLOCK)
        return literals(block, progress)

    monkeypatch.setattr(StoredBlock, "literals", watched)
    return numbers


class Trickle(io.RawIOBase):
    """A pipe that moves a few bytes at a time."""

    def __init__(self, stored=b""):
        self.inner = io.BytesIO(stored)

    def read(self, size):
        return self.inner.read(min(size, 777))

    def write(self, data):
        return self.inner.write(data[:777])


@pytest.mark.parametrize("data", [b"", DATA], ids=len)
@pytest.mark.parametrize("form", [str, os.fsencode, lambda path: path])
def test_a_file_holds_what_compress_gives(path, data, form):
    with kraft.open(form(path), "wb", level=1) as file:
        assert file.write(data) == file.tell() == len(data)
    assert path.read_bytes() == kraft.compress(data, 1)
    with kraft.open(form(path)) as file:
        assert (file.read(10), file.read(), file.read(1)) == (data[:10], data[10:], b"")


def test_raw_pipes_work_and_stay_open():
    pipe = Trickle()
    with kraft.open(pipe, "w", level=1) as file:
        file.write(DATA)
    with kraft.open(Trickle(pipe.inner.getvalue())) as file:
        assert list(file) == list(io.BytesIO(DATA))
        assert (file.tell(), file.seekable(), pipe.closed) == (len(DATA), False, False)


def test_a_flushed_frame_is_read_from_a_pipe_that_stays_open():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as source, os.fdopen(writing, "wb") as sink:
        sender, receiver = kraft.open(sink, "w", level=1), kraft.open(source, threads=4)
        for line in prose(9000).replace(b"\n", b" ") + b"\n", b"again\n":
            sender.write(line)
            sender.flush()
            assert receiver.readline() == line
        sender.close()


def test_flush_makes_the_data_so_far_readable(path):
    with kraft.open(path, "wt", encoding="utf-8") as file:
        for count in 1, 2:
            file.write("línea\n")
            file.flush()
            assert kraft.decompress(path.read_bytes()).decode() == "línea\n" * count
    assert len(records_of(path.read_bytes())) == 2


def test_append(path):
    for part in DATA, b"more":
        with kraft.open(path, "a", level=1) as file:
            file.write(part)
    assert kraft.decompress(path.read_bytes()) == DATA + b"more"


@pytest.mark.parametrize("data", [b"one block", DATA], ids=len)
@pytest.mark.parametrize("mode", [None, "ab", "r+b"])
def test_append_refuses_an_incomplete_frame(path, data, mode):
    stored = kraft.compress(b"first") + kraft.compress(data, 1)[:-3]
    path.write_bytes(stored)
    refusal = pytest.raises(kraft.TruncatedError, match=r"data\.kft.*cannot append.*--salvage")
    with path.open(mode or "rb") as file, refusal:
        kraft.open(file if mode else path, "a")
    assert path.read_bytes() == stored


@pytest.mark.parametrize(
    ("mode", "options", "error"),
    [
        ("a", {}, kraft.NotKraftError),
        ("x", {}, FileExistsError),
        ("w", {"level": 12}, ValueError),
        ("w", {"encoding": "utf-8"}, ValueError),
        ("wt", {"encoding": "no-such"}, LookupError),
        ("wt", {"preset": 3}, TypeError),
        ("wbt", {}, ValueError),
        ("w+", {}, ValueError),
    ],
)
def test_a_refused_open_leaves_the_file_alone(path, mode, options, error):
    path.write_bytes(b"precious")
    with pytest.raises(error):
        kraft.open(path, mode, **options)
    assert path.read_bytes() == b"precious"


def test_misuse_raises_as_in_other_files(path):
    with kraft.open(path, "w") as writer, pytest.raises(io.UnsupportedOperation):
        writer.read()
    with kraft.open(path) as reader, pytest.raises(io.UnsupportedOperation):
        reader.write(b"x")
    for call in reader.read, reader.tell, writer.flush, lambda: writer.write(b"x"):
        with pytest.raises(ValueError, match="closed"):
            call()


def test_a_failed_write_leaves_no_file_that_looks_whole():
    class FailsOnce(io.BytesIO):
        calls = 0

        def write(self, data):
            self.calls += 1
            if self.calls == 7:
                raise OSError("no space")
            return super().write(data)

    sink = FailsOnce()
    with kraft.open(sink, "w", level=1, threads=1) as file:
        with pytest.raises(OSError, match="no space"):
            file.write(DATA)
        with pytest.raises(ValueError, match="incomplete"):
            file.write(b"more")
    with pytest.raises(kraft.TruncatedError):
        kraft.decompress(sink.getvalue())


def test_an_error_names_the_file_and_never_turns_into_the_end(path):
    path.write_bytes(flipped(kraft.compress(DATA, 1), BLOCK + 9000))
    with kraft.open(path) as file:
        for _ in range(2):
            with pytest.raises(kraft.CorruptError, match=r"data\.kft"):
                file.read()


@pytest.mark.parametrize("threads", [1, 3])
def test_seeks_and_reads_match_a_plain_file(threads):
    draw = random.Random(threads)
    chained = b"".join(noise(2500, draw.randrange(20)) * draw.randint(1, 3) for _ in range(60))
    parts = [chained, b"", b"tiny", bytes(3 * BLOCK), chained[::-1]]
    stored = io.BytesIO(b"header" + b"".join(kraft.compress(part, 1) for part in parts))
    stored.seek(6)
    file, plain = kraft.open(stored, threads=threads), io.BytesIO(b"".join(parts))
    size = len(plain.getvalue())
    for _ in range(100):
        target = draw.choice([draw.randrange(size), min(plain.tell() + BLOCK, size), 0, size])
        whence, origin = draw.choice([(0, 0), (1, plain.tell()), (2, size)])
        assert file.seek(target - origin, whence) == plain.seek(target)
        count = draw.choice([1, 100, 5 * BLOCK])
        assert (file.read(count), file.tell()) == (plain.read(count), plain.tell())
    assert file.seek(size + 10) == size


def test_a_seek_decodes_one_block(decoded):
    data = noise(30 * BLOCK)
    file = kraft.open(io.BytesIO(kraft.compress(data, 1)), threads=4)
    assert (file.seek(0, io.SEEK_END), decoded) == (len(data), [])
    file.seek(20 * BLOCK + 5)
    assert (file.read(10), decoded) == (data[20 * BLOCK + 5 :][:10], [20])


def test_a_seek_through_a_chain_of_matches_decodes_only_its_two_ends(decoded):
    data = b"".join(noise(4000) + bytes([n]) + noise(BLOCK - 4001, n) for n in range(1, 31))
    file = kraft.open(io.BytesIO(kraft.compress(data, 1)), threads=4)
    file.seek(25 * BLOCK)
    assert (file.read(BLOCK), sorted(decoded)) == (data[25 * BLOCK :][:BLOCK], [0, 25])


def test_a_short_read_skips_the_sources_of_the_rest_of_its_block(decoded):
    first = noise(3 * BLOCK)
    data = first + first[:3000] + first[BLOCK:][:3000] + noise(3000, 1) + first[-3000:]
    file = kraft.open(io.BytesIO(kraft.compress(data, 1)))
    file.seek(3 * BLOCK + 7000)
    assert (file.read(5000), sorted(decoded)) == (data[-5000:], [2, 3])


def test_seeking_in_a_cut_file_works_up_to_the_cut():
    data = noise(5 * BLOCK)
    file = kraft.open(io.BytesIO(kraft.compress(data, 1)[:-1000]))
    file.seek(3 * BLOCK)
    assert file.read(BLOCK) == data[3 * BLOCK : 4 * BLOCK]
    for call in lambda: file.read(1), lambda: file.seek(0, io.SEEK_END):
        with pytest.raises(kraft.TruncatedError):
            call()


def test_a_seek_notices_swapped_blocks():
    first, second, third, index = records_of(kraft.compress(noise(3 * BLOCK), 1))
    file = kraft.open(io.BytesIO(first + third + second + index))
    file.seek(2 * BLOCK + 5)
    with pytest.raises(kraft.CorruptError):
        file.read(1)


@pytest.mark.parametrize("separator", [":", "|"])
def test_under_tarfile(path, separator):
    with kraft.open(path, "w", level=1) as file, tarfile.open(None, "w" + separator, file) as tar:
        for name in "ab":
            member = tarfile.TarInfo(name)
            member.size = len(DATA)
            tar.addfile(member, io.BytesIO(DATA))
    with kraft.open(path) as file, tarfile.open(None, "r" + separator, file) as tar:
        assert [tar.extractfile(member).read() for member in tar] == [DATA, DATA]


def test_under_csv_and_pandas(path):
    rows = [["n", "word"], *([str(n), f"wört\r\n{n}"] for n in range(2000))]
    with kraft.open(path, "wt", level=1, encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    with kraft.open(path, "rt", encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == rows
    with kraft.open(path) as file:
        table = pd.read_csv(file, dtype=str)
    assert table.to_numpy().tolist() == rows[1:]
    with kraft.open(path, "wb", level=1) as file:
        table.to_csv(file, index=False)
    with kraft.open(path, "rt", encoding="utf-8", newline="") as file:
        assert pd.read_csv(file, dtype=str).equals(table)


def test_a_file_that_was_left_open_is_whole_after_exit(tmp_path):
    script = """
import atexit, io, kraft
atexit.register(lambda: text.write(" closed"))
text, binary = kraft.open("text.kft", "wt"), kraft.open("binary.kft", "wb")
text.write("never")
binary.write(b"nor this")
wrapped = io.TextIOWrapper(io.BufferedWriter(kraft.open("wrapped.kft", "wb")))
wrapped.write("nor that")
"""
    process = start(script, command=[sys.executable, "-c"], cwd=tmp_path)
    assert finish(process) == (0, b"", "")
    for name, data in ("text", b"never closed"), ("binary", b"nor this"), ("wrapped", b"nor that"):
        assert kraft.decompress((tmp_path / f"{name}.kft").read_bytes()) == data


def test_an_unusable_base_is_refused_before_the_file_is_emptied(tmp_path):
    (path := tmp_path / "old.kft").write_bytes(b"old")
    for base, error in (tmp_path, kraft.BaseError), (b"content", TypeError):
        with pytest.raises(error, match="base"):
            kraft.open(path, "wb", base=base)
    assert path.read_bytes() == b"old"

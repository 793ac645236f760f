import io

import pytest
from archives import BLOCK, noise

import kraft
from kraft.container import index
from kraft.container.index import BlockMap, fault_at_end
from kraft.container.resources import Resources
from kraft.container.salvage import Loss, salvage
from kraft.container.transport import FileInput

pytestmark = pytest.mark.usefixtures("small_blocks")


class Counted(io.BytesIO):
    reads = 0

    def read(self, count):
        self.reads += 1
        return super().read(count)


def opened(blob):
    return FileInput(io.BytesIO(blob))


@pytest.fixture
def frames(small_blocks):
    return [kraft.compress(noise(size), 1) for size in (100, 2 * BLOCK + 1, 0)]


@pytest.mark.parametrize("zeros", [1, 3, 4, 8, 10_000])
def test_zeros_may_follow_any_frame(frames, zeros):
    for order in frames, frames[:2], frames[1:2] * 2:
        plain = BlockMap(opened(b"".join(order)))
        padded = BlockMap(opened(b"".join(each + bytes(zeros) for each in order)))
        assert (padded.fault, padded.frames, padded.size) == (None, len(order), plain.size)
        assert all(padded.read(n) == plain.read(n) for n in range(len(plain.entries)))


def test_zeros_are_no_frame_and_hide_no_junk(frames):
    assert isinstance(BlockMap(opened(bytes(100))).fault, kraft.NotKraftError)
    assert isinstance(BlockMap(opened(frames[0] + bytes(100) + b"x")).fault, kraft.CorruptError)


@pytest.mark.parametrize("zeros", [0, 5])
def test_the_end_is_checked_with_as_few_reads_after_any_number_of_frames(frames, zeros):
    unit = frames[0] * 20 + frames[1] + frames[2] + bytes(zeros)
    short, long = Counted(unit * 5), Counted(unit * 100)
    assert fault_at_end(FileInput(short)) is fault_at_end(FileInput(long)) is None
    assert long.reads < 1.1 * short.reads


@pytest.mark.parametrize("before", [0, 3, 100])
def test_a_cut_is_found_even_where_a_stored_archive_ends(frames, before):
    last = kraft.compress(inner := kraft.compress(noise(300)) + kraft.compress(noise(300, 1)), 1)
    assert inner in last
    for frame in last, frames[1]:
        for cut in [*range(1, 30), len(frame) - 9, len(frame) - 1]:
            fault = fault_at_end(opened(frames[0] * before + frame[:-cut]))
            assert isinstance(fault, kraft.TruncatedError)


@pytest.mark.parametrize("kept", [4, 20, 900])
def test_what_is_appended_far_after_a_cut_is_never_dropped_in_silence_or_lost(kept):
    lines = [b"line %d\n" % number for number in range(140)]
    whole = [kraft.compress(line, 1) for line in lines]
    cut = kraft.compress(noise(9000), 1)[:kept]
    file = io.BytesIO(b"".join([*whole[:70], cut, *whole[70:]]))
    with kraft.open(file, "ab", level=1) as appender:
        appender.write(b"last")
    with pytest.raises(kraft.KraftError):
        kraft.decompress(file.getvalue())
    events = salvage(opened(file.getvalue()), Resources(), lambda _: None)
    found = b"".join(bytes(each) for each in events if not isinstance(each, Loss))
    assert found.replace(b"\0", b"") == b"".join(lines) + b"last"


def test_a_frame_may_end_in_a_zero_of_its_own(frames):
    frame = next(each for n in range(9999) if not (each := kraft.compress(noise(40, n), 1))[-1])
    assert index._ends_in_frames(opened(frames[0] + frame + bytes(9) + frame))


def test_an_empty_file_can_be_appended_to():
    assert fault_at_end(opened(b"")) is None

"""Move one file's data through the container."""

import contextlib
import os
import stat
from collections.abc import Callable
from typing import IO, TYPE_CHECKING

import xxhash

from kraft.cli.display import Display
from kraft.cli.options import Options
from kraft.cli.sources import RefusedError, seekable
from kraft.container.attributes import says_lossy
from kraft.container.frames import read_records
from kraft.container.index import BlockMap
from kraft.container.reader import decode_records
from kraft.container.records import MAGIC, MARKER, Buffer, Read, Record
from kraft.container.resources import Resources
from kraft.container.salvage import Loss, salvage
from kraft.container.transport import FileInput
from kraft.encoder.resuming import EarlierRun
from kraft.encoder.writer import FrameWriter, Sink
from kraft.errors import CorruptError, NotKraftError, TruncatedError
from kraft.support.text import size_text

if TYPE_CHECKING:
    from kraft.formats.lossy import Lossy

_CHUNK = 1 << 20
_MISMATCH = "the output did not read back the same, so the source was kept; check the disk"


class Transfer:
    """Runs the action from a file to a sink, and can check afterwards what the sink stored."""

    def __init__(
        self, name: str, options: Options, display: Display, resources: Resources, *, to_check: bool
    ) -> None:
        self.read_size = self.written_size = 0
        self.is_lossy = options.is_lossy
        self._name, self._options, self._display = name, options, display
        self._resources = resources
        self._digest = xxhash.xxh3_128() if to_check else None

    def _counting(self, sink: Sink) -> Sink:
        def write(part: Buffer) -> None:
            sink(part)
            self.written_size += len(part)

        return write

    def run(self, file: IO[bytes], sink: Sink, earlier: EarlierRun | None = None) -> None:
        write = self._counting(sink)

        def feed(writer: FrameWriter) -> None:
            def take(part: Buffer) -> None:
                self._note_plain(part)
                writer.write(memoryview(part))

            _copy(source, take)
            # Before the frame ends, so that a pipe gets no whole archive either.
            self._check_source(file, before)

        def write_plain(part: Buffer) -> None:
            self._note_plain(part)
            write(part)

        before = os.fstat(file.fileno())
        if self._options.salvage:
            with seekable(file) as stored:
                self._salvage(FileInput(stored), write)
            return
        source = FileInput(file)
        if self._options.action == "compress":
            self.compress(feed, sink, earlier)
        elif self._options.stdout and self._options.force and self._options.action != "test":
            self._decompress_or_copy(source, write)
        else:
            self._decompress(source.read, write_plain, live=not source.seekable)
        if self._options.takes_archives:
            self._check_source(file, before)
        self.read_size = source.offset

    def _check_source(self, file: IO[bytes], before: os.stat_result) -> None:
        """What was read of a log that grew is still a start of it. Any other change spoils it."""
        after = os.fstat(file.fileno())
        if not stat.S_ISREG(after.st_mode):
            return
        if after.st_size > before.st_size:
            self._display.warning(
                f"{self._name}: it grew while it was read; the output may lack its end"
            )
        elif (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            what = "was cut short" if after.st_size < before.st_size else "changed"
            raise RefusedError(f"it {what} while it was read; try again when nothing writes to it")

    def check(self, output: IO[bytes]) -> None:
        """Read `output` back, decoding it if it is compressed, and compare it with the data."""
        output.seek(0)
        source, digest, is_sound = FileInput(output), xxhash.xxh3_128(), True
        if self._options.action == "compress":
            try:
                self._decompress(source.read, digest.update)
            except (CorruptError, NotKraftError, TruncatedError):
                is_sound = False
            finally:
                self._resources.check_unchanged()
        else:
            _copy(source, digest.update)
        if not is_sound or not self._digest or digest.digest() != self._digest.digest():
            output.truncate(0)  # Or `--resume` would take its blocks again.
            raise RefusedError(_MISMATCH)

    def _note_plain(self, part: Buffer) -> None:
        if self._digest:
            self._digest.update(part)

    def _note_lossy(self, record: Record) -> Record:
        self.is_lossy |= says_lossy(record.body)
        return record

    def compress(
        self, feed: Callable[[FrameWriter], None], sink: Sink, earlier: EarlierRun | None
    ) -> None:
        """Make a frame of what `feed` writes."""
        settings, advance = _lossy_settings(self._options), self._display.advance
        level, sink = self._options.level, self._counting(sink)
        writer = FrameWriter(sink, level, self._resources, advance, settings, earlier=earlier)
        try:
            feed(writer)
            writer.finish()
        except BaseException:
            writer.abort()
            raise
        self._resources.check_unchanged()
        if earlier:
            self._report_resuming(earlier)
        if self._resources.base.files and not writer.uses_base:
            self._notice("the base saves under 1%, so it is left out; restoring does not need it")
        if settings:
            _report_losses(settings, self._name, self._display)

    def _report_resuming(self, earlier: EarlierRun) -> None:
        self.written_size += earlier.kept
        done = size_text(earlier.reused)
        if earlier.is_stale:
            self._notice(f"it has changed, so it was compressed anew from {done} on")
        elif earlier.reused:
            self._notice(f"resumed after {done}")

    def _notice(self, message: str) -> None:
        self._display.notice(f"{self._name}: {message}")

    def _decompress(self, read: Read, sink: Sink, *, live: bool = False) -> None:
        records = map(self._note_lossy, read_records(read))
        blocks = decode_records(records, self._resources, self._display.advance, live=live)
        with contextlib.closing(blocks):
            for block in blocks:
                sink(block.data)

    def _decompress_or_copy(self, source: FileInput, sink: Sink) -> None:
        """`-dcf` passes on data that is not ours, as cat would."""
        start = source.read(len(MAGIC))
        if start in (MAGIC, MARKER):
            # The reader's first request is for the marker.
            pending = [start]
            self._decompress(
                lambda count: pending.pop() if pending else source.read(count),
                sink,
                live=not source.seekable,
            )
        else:
            sink(start)
            _copy(source, sink)

    def _salvage(self, source: FileInput, sink: Sink) -> None:
        self.is_lossy = BlockMap(source).is_lossy()
        events = salvage(source, self._resources, self._display.advance)
        with contextlib.closing(events):
            for event in events:
                if not isinstance(event, Loss):
                    sink(event.data)
                elif event.size is None:
                    self._lost(f"an unknown amount may be missing at byte {event.start}")
                else:
                    last = event.start + event.size - 1
                    self._lost(f"bytes {event.start} to {last} are missing; zeros stand for them")
        self.read_size = source.size()

    def _lost(self, message: str) -> None:
        self._display.error(f"{self._name}: {message}")


def _lossy_settings(options: Options) -> "Lossy | None":
    if not options.is_lossy:
        return None
    from kraft.formats.lossy import Lossy

    return Lossy(options.lossy_bits, options.lossy_method or "uniform", options.prune, options.keep)


def _report_losses(lossy: "Lossy", name: str, display: Display) -> None:
    """A line for each tensor, and one for them all."""
    from kraft.formats.lossy import combined

    losses = lossy.losses()
    display.notice(f"{'bits':>6} {'rel. error':>10} {'max. error':>10}  tensor")
    for loss in *losses, combined(f"({len(losses)} lossy tensors of {name})", losses):
        display.notice(f"{loss.bits:6.3f} {loss.relative:10.5f} {loss.largest:10.3g}  {loss.name}")
    for pattern in lossy.unmatched:
        display.notice(f"{name}: no tensor matches --keep {pattern!r}")


def _copy(source: FileInput, sink: Sink) -> None:
    # A short part means the end. Reading again would make a terminal wait for a second Ctrl-D.
    while len(part := source.read(_CHUNK)) == _CHUNK:
        sink(part)
    sink(part)

"""Choose where blocks end, so that each region lies whole in one of them."""

from kraft.formats.regions import Glance, Named, Parser, Peek, Region

_MAX_REGIONS = 1 << 13
# Regions gain little from each other, and small blocks stay in the cache and are quick to seek in.
_TYPED_BLOCK = 4 << 20
_NEGLIGIBLE = 64


def mostly_typed(size: int, typed: int) -> bool:
    """Whether the plain bytes among `size` are too few to be worth searching or modelling."""
    return (size - typed) * _NEGLIGIBLE < size


class Cutter:
    """Runs the parsers over a stream. Its cuts do not depend on how the bytes arrive.

    Attributes:
        wanted: how many bytes `cut` needs before it is worth calling again.
    """

    def __init__(self, block_size: int, parser: Parser[int]) -> None:
        self.wanted = 1
        self._block_size = block_size
        self._parser = parser
        self._event: Peek | Region | None = None
        self._start, self._stop = 0, block_size
        self._regions: list[Region] = []
        self._typed = 0
        self._advance(None)

    def cut(self, data: memoryview, *, final: bool) -> tuple[int, list[Region]] | None:
        """The size and regions of the block that `data` starts with, or None if it is too short.

        A full block waits for one more byte, as it may be the last.
        """
        available = self._start + len(data)
        while (event := self._event) and event.start < self._stop:
            stop = min(event.stop, self._stop) if isinstance(event, Glance) else event.stop
            if stop > self._stop and event.start > self._start:
                self._stop = event.start
            elif stop > available and not final:
                self.wanted = stop - self._start
                return None
            elif isinstance(event, Peek):
                view = data[event.start - self._start : stop - self._start]
                self._advance(view if isinstance(event, Glance) else bytes(view))
            elif stop > available:
                self._event = None
            else:
                self._take(event)
        if self._stop >= available and not final:
            self.wanted = self._stop - self._start + 1
            return None
        block = min(self._stop, available) - self._start, self._regions
        self._begin(self._start + block[0])
        return block

    def _begin(self, start: int) -> None:
        self._start, self._stop = start, start + self._block_size
        self._regions, self._typed, self.wanted = [], 0, 1

    def _take(self, region: Region) -> None:
        start = region.start
        if self._regions and (both := self._regions[-1].extended(region)):
            start, region = self._regions.pop().stop, both
        self._regions.append(region)
        self._typed += region.stop - start
        enough = (
            self._typed >= _TYPED_BLOCK
            and mostly_typed(region.stop - self._start, self._typed)
            and region.may_end_block()
        )
        if enough or len(self._regions) == _MAX_REGIONS or region.stop > self._stop:
            self._stop = region.stop
        self._advance(None)

    def _advance(self, answer: bytes | memoryview | None) -> None:
        try:
            while isinstance(event := self._parser.send(answer), Named):
                answer = None
            self._event = event
        except StopIteration:
            self._event = None

"""`kraft --explain`: tables or JSON on standard output, and a page."""

import contextlib
import dataclasses
import json
import mmap
import os
from typing import IO

from kraft.cli.display import Display
from kraft.cli.options import STANDARD_STREAM, Options
from kraft.cli.sources import Source, open_source, seekable
from kraft.cli.targets import Targets, print_text
from kraft.container.records import MAGIC
from kraft.container.resources import Resources
from kraft.explanation.report import Explanation, explain_buffer

_SMALLEST_MAPPED = 64 << 20


def _content(file: IO[bytes]) -> memoryview:
    """The rest of `file`. A large one is mapped, so that it need not fit in memory."""
    with seekable(file) as stored:
        if os.fstat(stored.fileno()).st_size < _SMALLEST_MAPPED:
            return memoryview(stored.read())
        return memoryview(mmap.mmap(stored.fileno(), 0, access=mmap.ACCESS_READ))[stored.tell() :]


class Explainer:
    """Explains each source of a run. `finish` prints the JSON for them all."""

    def __init__(self, options: Options, display: Display, resources: Resources) -> None:
        self._options, self._display, self._resources = options, display, resources
        self._to_stdout = options.html == STANDARD_STREAM
        output = None if self._to_stdout else options.html
        for_page = dataclasses.replace(options, output=output, stdout=self._to_stdout)
        self._targets = Targets(for_page, resources)
        self._found: list[object] = []
        self._gap = ""

    def explain(self, source: Source) -> None:
        with open_source(source, self._options) as file, contextlib.ExitStack() as stack:
            if self._options.html:
                page = stack.enter_context(self._targets.open(source, file.fileno()))
            explanation = self._measure(_content(file), source.name)
            if self._options.html:
                page.write(explanation.to_html().encode())
        if self._options.json:
            self._found.append(explanation.to_dict())
        elif not self._to_stdout:
            print_text(f"{self._gap}{explanation}\n")
            self._gap = "\n"

    def finish(self) -> None:
        if self._options.json:
            print_text(json.dumps(self._found, indent=2) + "\n")

    def _measure(self, data: memoryview, name: str) -> Explanation:
        if data[: len(MAGIC)] == MAGIC:
            remedy = "for what it holds, run: kraft -dc FILE | kraft --explain"
            self._display.notice(f"{name}: this is an archive; {remedy}")
        level, display = self._options.level, self._display
        with display.working(name, 2 * len(data), in_bytes=False):
            return explain_buffer(data, name, level, self._resources, display.advance)

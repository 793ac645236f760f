"""Records under a language model. Each decodes alone, but many run as the streams of one batch.

A code starts with a varint: its form, or for a short text one more than its number of tokens.
"""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from kraft.coders.range_steps import Buffer
from kraft.errors import CorruptError, LimitError, NewerFormatError
from kraft.models.llm.header import MAX_SIZE, Header, Tuning
from kraft.models.llm.model import LanguageModel, is_text
from kraft.models.llm.token_coder import MAX_TOKEN_BYTES, TokenCoder
from kraft.models.llm.vocabulary import Tokens
from kraft.models.llm.walk import MAX_CACHE_BYTES, inputs_before
from kraft.models.primed.records import Check, batches, mismatch
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.weights import cache_bytes
from kraft.support.wire import Fields, varints
from kraft.support.workers import thread_count

_STORED, _LONG = range(2)
_MOST_TOKENS = 1024
_PATTERN = Pattern(16, 64, 0, 0, 64)
"""A short text sees all of itself."""
_SHORT_BYTES, _STREAMS, _LEVEL = 1 << 14, 32, 6
_MOST_MEBIBYTES = 4096


class Records:
    """Codes records on so many threads, with their check or without."""

    def __init__(self, model: LanguageModel, check: bool, threads: int | None) -> None:
        self._model, self._threads = model, thread_count(threads)
        self._check = Check(model.identity.digest[:8]) if check else None
        self._most_tokens = min(_MOST_TOKENS, model.transformer.shape.trained_length)

    def _run_batch(self, coders: list[TokenCoder]) -> None:
        """Requires that the longest come first, so that those which end are the last streams."""
        transformer, vocabulary = self._model.transformer, self._model.vocabulary
        streams = transformer.streams(_PATTERN, len(coders), coders[0].grid.size, self._threads)
        rows, first = transformer.logits_at_once // vocabulary.size, 0
        while live := [each for each in coders if each.grid.size > first]:
            stride = 1 if live[0].grid[0, first] < 0 else max(rows // len(live), 1)
            stop = min(first + stride, live[-1].grid.size)
            inputs = np.vstack([inputs_before(x.grid, first, stop, 0, vocabulary) for x in live])
            logits = streams.logits(streams.advance(inputs).reshape(inputs.size, -1))
            for coder, own in zip(live, np.split(logits, len(live)), strict=True):
                coder.code(own)
            first = stop

    def _run(self, texts: dict[int, tuple[Tokens, Buffer]]) -> Iterable[tuple[int, TokenCoder]]:
        """Code these tokens, where a decoder has -1 for each. Similar lengths share a batch."""
        model, waiting = self._model, sorted(texts, key=lambda each: -len(texts[each][0]))
        settings = len(model.vocabulary.token_bytes), Tuning(), _MOST_TOKENS
        while waiting:
            each = cache_bytes(model.transformer.shape, _PATTERN, 1, len(texts[waiting[0]][0]))
            count = min(max(MAX_CACHE_BYTES // each, 1), _STREAMS)
            chosen, waiting = waiting[:count], waiting[count:]
            coders = [TokenCoder(texts[x][0][None], *settings, texts[x][1]) for x in chosen]
            with model.turn:
                self._run_batch(coders)
            yield from zip(chosen, coders, strict=True)

    def _encode(self, records: list[bytes]) -> list[bytes]:
        model, short = self._model, {}
        codes = [varints(_STORED) + data if data else b"" for data in records]
        for index, data in enumerate(records):
            if not (data and is_text(data)):
                continue
            tokens = model.vocabulary.tokenise(data) if len(data) <= _SHORT_BYTES else None
            if tokens is not None and len(tokens) <= self._most_tokens:
                short[index] = tokens, np.empty(MAX_TOKEN_BYTES * len(tokens) + 8, np.uint8)
            elif coded := model.encode(data, _LEVEL, threads=self._threads, budget=len(data)):
                unnamed = coded.payload.removeprefix(model.identity.to_bytes())
                codes[index] = varints(_LONG, len(data)) + unnamed
        for index, coder in self._run(short):
            codes[index] = min(codes[index], varints(coder.grid.size + 1) + coder.finish(), key=len)
        return codes

    def _decode_long(self, fields: Fields) -> bytes:
        size = fields.number("size of a record", 1, MAX_SIZE)
        payload = memoryview(self._model.identity.to_bytes() + fields.rest())
        if Header.read(Fields(payload), size).mebibytes > _MOST_MEBIBYTES:
            raise CorruptError("a record declares more memory than any needs")
        return self._model.decode(payload, size, threads=self._threads).tobytes()

    def _decode(self, codes: list[bytes | None]) -> list[bytes | None]:
        """None stands for a damaged one."""
        records, short = codes.copy(), {}
        for index, code in enumerate(codes):
            if not code:
                continue
            fields, records[index] = Fields(code), None
            with contextlib.suppress(CorruptError, NewerFormatError):
                form = fields.number("form of a record", 0, self._most_tokens + 1)
                if form == _STORED:
                    records[index] = bytes(fields.rest())
                elif form == _LONG:
                    records[index] = self._decode_long(fields)
                else:
                    short[index] = np.full(form - 1, -1, np.int32), np.array(fields.rest(), "u1")
        vocabulary = self._model.vocabulary
        for index, coder in self._run(short):
            if coder.grid.max() < len(vocabulary.token_bytes):
                records[index] = vocabulary.detokenise(coder.grid[0].tolist())
        return records

    def encode(self, items: Iterable[Any]) -> list[bytes]:
        self._model.require_encoding()
        blobs: list[bytes] = []
        for records in batches(items):
            for index, data in enumerate(records, len(blobs)):
                if len(data) > MAX_SIZE:
                    raise LimitError(f"record {index} is over 64 MiB; use kraft.compress for it")
            codes = self._encode(records)
            blobs += map(self._check.sealed, codes, records) if self._check else codes
        return blobs

    def decode(self, items: Iterable[Any]) -> list[bytes]:
        check, records = self._check, list[bytes]()
        for blobs in batches(items):
            codes = [check.code_in(blob) if check else blob for blob in blobs]
            for blob, data in zip(blobs, self._decode(codes), strict=True):
                if data is None or (check and not check.covers(blob, data)):
                    raise mismatch(f"record {len(records)}", self._model.id, check is not None)
                records.append(data)
        return records

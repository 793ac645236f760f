"""A codec is a pair of inverse functions on an ANS stack. This is their base, and their payload."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from kraft.coders.ans import AnsStack
from kraft.coders.inputs import Payload, as_array, as_payload
from kraft.errors import CorruptError, DistributionError, KraftError, TruncatedError
from kraft.support.wire import Fields, varints

INITIAL_BYTES = 1 << 20
_CHECK_BYTES = 4
_SHORTEST = 2 + _CHECK_BYTES


class Codec(ABC):
    """Puts a value on a stack and takes it off again. To make your own, define `push` and `pop`.

    Each must undo the other. If one raises, the stack may hold a part of the value.
    """

    @abstractmethod
    def push(self, stack: AnsStack, value: Any) -> None:
        """Put `value` on the stack."""

    @abstractmethod
    def pop(self, stack: AnsStack) -> Any:
        """Take a value off the stack. From random bytes, that is a sample of the model."""

    def encode(self, value: Any, *, verify: bool = True) -> bytes:
        """A payload that holds `value`, with its length, a checksum and any initial bits.

        `verify` decodes it once, in case a function that you gave does not repeat itself.
        """
        stack = AnsStack(_initial_bytes())
        self.push(stack, value)
        payload = _sealed(stack.to_bytes())
        if verify:
            self._verify(payload, value)
        return payload

    def decode(self, payload: Payload) -> Any:
        """The value in a payload from `encode`. One that is cut short or damaged raises."""
        stack = AnsStack(_unsealed(as_payload(payload).tobytes()))
        value = self.pop(stack)
        if stack.to_bytes() != _initial_bytes():
            raise CorruptError(
                "the payload is whole, but it was encoded by another codec or with other "
                "probabilities: decode it with the very same"
            )
        return value

    def _verify(self, payload: bytes, value: Any) -> None:
        fault = DistributionError(
            "the codec does not give back what it was given: each inverse must undo its function, "
            "and each function must repeat its results exactly, for int32 arguments too"
        )
        try:
            restored = self.decode(payload)
        except KraftError as error:
            raise fault from error
        if not _is_same(restored, value):
            raise fault


@functools.cache
def _initial_bytes() -> bytes:
    """Random bits for the first pops to draw on. A stack drops zeros at its end, hence the 1."""
    return hashlib.shake_128(b"kraft").digest(INITIAL_BYTES - 1) + b"\x01"


def _check(body: bytes) -> bytes:
    return xxhash.xxh3_64_digest(body)[:_CHECK_BYTES]


def _sealed(stack: bytes) -> bytes:
    """The bottom of the initial bytes, which no pop reached, is left out."""
    shared = min(len(stack), INITIAL_BYTES)
    differs = as_payload(stack)[:shared] != as_payload(_initial_bytes())[:shared]
    untouched = int(np.append(differs, True).argmax())
    body = varints(INITIAL_BYTES - untouched) + stack[untouched:]
    return varints(len(body)) + body + _check(body)


def _unsealed(payload: bytes) -> bytes:
    cut = TruncatedError(f"the payload is cut short at {len(payload):,} bytes: copy it again")
    if len(payload) < _SHORTEST:
        raise cut
    fields = Fields(payload)
    length = fields.number("payload's length", 1, 1 << 62)
    extra = fields.remaining - length - _CHECK_BYTES
    if extra < 0:
        raise cut
    if extra:
        raise CorruptError(f"{extra:,} bytes follow the end of the payload: remove them")
    body = payload[fields.position : -_CHECK_BYTES]
    if _check(body) != payload[-_CHECK_BYTES:]:
        raise CorruptError("the payload fails its checksum: copy it again")
    fields = Fields(body)
    borrowed = fields.number("count of initial bytes", 0, INITIAL_BYTES)
    return _initial_bytes()[: INITIAL_BYTES - borrowed] + fields.rest()


def _is_same(restored: Any, given: Any) -> bool:
    """Equality of values, whether they are held in lists, tuples, arrays or tensors."""
    if isinstance(restored, Mapping):
        return restored.keys() == given.keys() and all(
            _is_same(each, given[key]) for key, each in restored.items()
        )
    if isinstance(restored, tuple | list):
        return len(restored) == len(given) and all(map(_is_same, restored, given))
    return np.array_equal(as_array(restored), as_array(given))

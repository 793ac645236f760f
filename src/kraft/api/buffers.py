"""The caller's data as plain bytes, and the lack of memory as an error of kraft's."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from kraft.errors import LimitError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer as ReadableBuffer
else:
    ReadableBuffer = Any

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def within_memory(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Python and its libraries count against `ulimit -v` too, so memory can end below the limit."""

    @functools.wraps(function)
    def guarded(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return function(*args, **options)
        except MemoryError:
            raise LimitError(
                "the system has no more memory for this process; allow it more, use fewer threads, "
                "or take the data in parts with kraft.open"
            ) from None

    return guarded


def byte_view(data: ReadableBuffer) -> memoryview:
    """The bytes of any buffer in C order, copied only if they do not lie that way."""
    if type(data) is bytes:  # The checks below would double the time of a small write.
        return memoryview(data)
    if isinstance(data, str):
        raise TypeError("kraft takes bytes, not str; encode the text, or open a file in text mode")
    view = memoryview(data)
    if any("O" in types for types in view.format.split(":")[::2]):
        raise TypeError(
            "a buffer of Python objects holds only their addresses; serialise them first"
        )
    if not view.c_contiguous or not view.nbytes:
        view = memoryview(view.tobytes())
    return view.cast("B").toreadonly()

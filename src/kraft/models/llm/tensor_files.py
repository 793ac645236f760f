"""Read safetensors files into NumPy, which has no bfloat16 and so is beyond their own library."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from kraft.errors import ModelError

_TYPES = {"F64": "f8", "F32": "f4", "F16": "f2", "BF16": "u2", "I64": "i8", "I8": "i1"}


class Stored(NamedTuple):
    """A tensor in a mapped file."""

    kind: str
    shape: list[int]
    data: NDArray[np.uint8]

    def array(self) -> NDArray[Any]:
        """bfloat16 becomes float32. A type that kraft has no use for stays a row of bytes."""
        if self.kind not in _TYPES:
            return self.data
        array = self.data.view(_TYPES[self.kind]).reshape(self.shape)
        return np.left_shift(array, 16, dtype="u4").view("f4") if self.kind == "BF16" else array


def read_tensors(path: Path) -> tuple[dict[str, Stored], dict[str, str]]:
    """The tensors by name, and the metadata."""
    try:
        safe_open(path, "np")  # It checks the header, and that the data fits it.
    except SafetensorError as error:
        raise ModelError(f"its weights are damaged ({error}); fetch them again") from None
    content = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header, data = json.loads(content[8:start].tobytes()), content[start:]
    metadata = header.pop("__metadata__", {})
    return {
        name: Stored(each["dtype"], each["shape"], data[slice(*each["data_offsets"])])
        for name, each in header.items()
    }, metadata

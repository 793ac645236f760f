"""Seeded weights, checkpoints that hold them, and a look at how an archive codes them."""

import io
import json
import tarfile

import numpy as np

from kraft.api.bases import resources_with
from kraft.container.blocks import StoredBlock
from kraft.container.frames import read_records
from kraft.container.transport import MemoryInput


def matrix(rows, columns, seed=0, spread=0.5):
    """Gaussian float32 whose scale differs from row to row and from column to column."""
    draw = np.random.default_rng(seed)
    scales = np.exp(spread * (draw.normal(size=(rows, 1)) + draw.normal(size=columns)))
    return (0.02 * scales * draw.normal(size=(rows, columns))).astype(np.float32)


def tuned(values, seed=1, size=0.02):
    change = np.random.default_rng(seed).normal(size=values.shape)
    return (values + size * np.abs(values).mean() * change).astype(np.float32)


def stored_as(dtype, values):
    """An entry for `safetensors`. Bfloat16 is cut, not rounded."""
    if dtype == "BF16":
        return dtype, values.shape, (values.view("u4") >> 16).astype("<u2").tobytes()
    return dtype, values.shape, values.astype({"F16": "<f2", "F32": "<f4"}[dtype]).tobytes()


def safetensors(tensors, metadata=None, **spacing):
    """A file of float32 arrays, or of (type, shape, bytes)."""
    header, data = {"__metadata__": metadata} if metadata else {}, bytearray()
    for name, each in tensors.items():
        dtype, shape, stored = each if isinstance(each, tuple) else stored_as("F32", each)
        offsets = [len(data), len(data) + len(stored)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += stored
    text = json.dumps(header, **spacing).encode()
    return len(text).to_bytes(8, "little") + text + bytes(data)


def tar_of(members, format=tarfile.PAX_FORMAT):
    stored = io.BytesIO()
    with tarfile.open(fileobj=stored, mode="w", format=format) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return stored.getvalue()


def saved(save, *arguments, **options):
    """What `save(file, ...)` writes."""
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def torch_zip(value):
    import torch

    return saved(lambda file: torch.save(value, file))


def bytes_by_codec(blob, base=None):
    """How many of the original bytes each codec holds."""
    sizes = {}
    for record in read_records(MemoryInput(blob).read):
        if record.head.size:
            for piece in StoredBlock(record, resources_with(base=base)).pieces:
                sizes[piece.codec] = sizes.get(piece.codec, 0) + piece.size
    return sizes

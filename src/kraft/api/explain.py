"""Explain data that is all in memory."""

from kraft.api.bases import BasePath, resources_with
from kraft.api.buffers import ReadableBuffer, byte_view
from kraft.api.models import ModelSource, resolve_model
from kraft.explanation.report import Explanation, explain_buffer


def explain(
    data: ReadableBuffer,
    level: int = 6,
    *,
    name: str = "data",
    model: ModelSource = None,
    embed_model: bool = False,
    base: BasePath = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> Explanation:
    """Where the bytes go in the archive that `compress` makes with the same arguments.

    `name` is what the tables and the page call the data.
    """
    resources = resources_with(threads, memory_limit, base, resolve_model(model), embed_model)
    return explain_buffer(byte_view(data), name, level, resources)

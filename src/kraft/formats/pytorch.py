"""The members of a PyTorch zip: `data.pkl` names the tensors, and `data/KEY` holds each storage."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kraft.formats.pickles import PERSISTENT, Node, outline
from kraft.formats.regions import LONGEST, Member, Parser
from kraft.formats.slabs import slabs
from kraft.formats.tensors import Tensor, are_sizes, is_shape, tie_reaches
from kraft.models.tensors.elements import ELEMENTS

_PICKLE = "data.pkl"
_PICKLE_PEEKS = 1 << 18, 1 << 22, LONGEST
_LONGEST_NAME = 512
_MOST_BETWEEN_STORAGES = 1 << 13
# Values that share their parts can have exponentially many names.
_MOST_REVISITS = 1 << 18
_REBUILD = "_rebuild_"
_WITH_TYPE = "_rebuild_from_type", "_rebuild_from_type_v2"
_PARAMETERS = "_rebuild_parameter", "_rebuild_parameter_with_state"
_STRIDED = "_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3"

# By the name of a storage's class, or of the type that a tensor gives to an untyped storage.
_TYPES = {
    "DoubleStorage": "F64",
    "FloatStorage": "F32",
    "HalfStorage": "F16",
    "BFloat16Storage": "BF16",
    "LongStorage": "I64",
    "IntStorage": "I32",
    "ShortStorage": "I16",
    "CharStorage": "I8",
    "ByteStorage": "U8",
    "BoolStorage": "BOOL",
    "ComplexFloatStorage": "C64",
    "ComplexDoubleStorage": "C128",
    "QInt8Storage": "I8",
    "QUInt8Storage": "U8",
    "QInt32Storage": "I32",
    "UntypedStorage": "U8",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "uint16": "U16",
    "uint32": "U32",
    "uint64": "U64",
}
# Any other type is coded as one byte an element, and deltas have named their bases by those sizes.
_READABLE_TYPES = _TYPES | {
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
}


@dataclass(frozen=True)
class View(Tensor):
    """A tensor as `torch.load` makes it. `size` bytes of its storage hold all its elements.

    Its `dtype` is PyTorch's name for its type or layout, if that is none of `ELEMENTS`.
    """

    storage: str = ""
    strides: tuple[int, ...] = ()
    conjugated: bool = False
    negated: bool = False
    big_endian: bool = False


class _Strided(NamedTuple):
    """The arguments of a call that makes a tensor of a storage."""

    storage: Node
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    options: list[Node]


@dataclass
class _Storage:
    dtype: str
    size: int
    views: list[Tensor] = field(default_factory=list)
    """Their starts count from the start of the storage."""
    reach: int = 0


def _parts(value: Node | tuple[Any, ...]) -> list[tuple[Any, Any]]:
    """The containers and calls in a value, each with its key. A wrapper adds no key."""
    if isinstance(value, tuple):
        parts: list[tuple[Any, Any]] = list(enumerate(value))
    else:
        parts = _parts(value.arguments) if isinstance(value.arguments, tuple) else []
        if len(parts) == 1 or value.name.startswith(_REBUILD):
            parts = [("", part) for _, part in parts]
        parts += value.items
    return [(key, part) for key, part in parts if isinstance(part, Node | tuple)]


def _untyped(node: Node) -> Node:
    """The call inside one that gives a tensor a subclass or attributes, as for `nn.Buffer`."""
    match node.arguments:
        case (Node() as function, _, tuple(arguments), state) if node.name in _WITH_TYPE:
            return Node(function.name, arguments, [("", state)])
    return node


def _walk(root: Any, revisits: int = 0) -> Iterator[tuple[str, Node]]:
    """Each call in a pickle's outline, with the keys that lead to it joined by dots.

    A value comes under each of its names, until `revisits` parts have been met again.
    """
    pending = [("", root, 0)] if isinstance(root, Node | tuple) else []
    ancestors: dict[int, None] = {}
    seen = set()
    while pending:
        path, value, depth = pending.pop()
        while len(ancestors) > depth:
            ancestors.popitem()
        again = id(value) in seen
        if id(value) in ancestors or (again and revisits <= 0):
            continue
        seen.add(id(value))
        ancestors[id(value)] = None
        if isinstance(value, Node):
            yield path, (value := _untyped(value))
        if again:
            revisits -= len(value.items if isinstance(value, Node) else value)
        for key, part in reversed(_parts(value)):
            printable = isinstance(key, str) or (isinstance(key, int) and abs(key) < 1 << 63)
            step = str(key)[:_LONGEST_NAME] if printable else ""
            pending.append((".".join(filter(None, [path, step]))[-_LONGEST_NAME:], part, depth + 1))


def _storage_id(node: Node) -> tuple[str, str, int] | None:
    """The class of a storage, its key and its number of elements."""
    match node.name, node.arguments:
        case name, ("storage", Node(name=kind), str(key), _, int(count)) if (
            name == PERSISTENT and are_sizes((count,))
        ):
            return kind, key, count
    return None


def _strided(node: Node) -> _Strided | None:
    match node.arguments:
        case (Node() as storage, int(offset), tuple(shape), tuple(strides), *rest) if (
            is_shape(shape)
            and all(map(are_sizes, [[offset], strides]))
            and len(shape) == len(strides)
        ):
            return _Strided(storage, offset, shape, strides, [x for x in rest if type(x) is Node])
    return None


def _view(name: str, node: Node) -> View:
    """What a call to one of PyTorch's `_rebuild_` functions makes."""
    call = _strided(node)
    if not (call and (storage := _storage_id(call.storage))):
        arguments = node.arguments if isinstance(node.arguments, tuple) else ()
        inner = [part for each in arguments if isinstance(each, tuple) for part in (each, *each)]
        sizes = [x.arguments for x in (*arguments, *inner) if type(x) is Node and x.name == "Size"]
        inner = [size[0] for size in sizes if isinstance(size, tuple) and size] + inner
        shape = next((x for x in inner if isinstance(x, tuple) and is_shape(x)), ())
        return View(name, node.name.removeprefix(_REBUILD), shape, 0, 0)
    kind, key, _ = storage
    # After the hooks come the type, in the third version alone, and the lazy signs.
    options = call.options[1:]
    if node.name == _STRIDED[2] and options:
        kind = options.pop(0).name
    flags = [flag for each in options for flag, on in each.items if on]
    if node.name not in _STRIDED or kind not in _READABLE_TYPES:
        return View(name, kind.removesuffix("Storage").lower(), call.shape, 0, 0)
    dtype = _READABLE_TYPES[kind]
    last = sum((length - 1) * step for length, step in zip(call.shape, call.strides, strict=True))
    width, count = ELEMENTS[dtype].width, (last + 1 if all(call.shape) else 0)
    return View(
        name,
        dtype,
        call.shape,
        start=call.offset * width if count else 0,
        size=count * width,
        storage=key,
        strides=call.strides,
        conjugated="conj" in flags,
        negated="neg" in flags and dtype != "BOOL",
    )


def views_of(pickled: bytes) -> Iterator[View]:
    """Each tensor of a pickle, under each of its names. Starts count from those of storages."""
    if found := outline(pickled):
        for name, node in _walk(found[0], _MOST_REVISITS):
            if node.name.startswith(_REBUILD) and node.arguments and node.name not in _PARAMETERS:
                yield _view(name, node)


def _layout(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...] | None:
    """The order of the axes in memory, slowest first, if the elements lie without gaps."""
    axes = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    step = 1
    for axis in reversed(axes):
        if shape[axis] > 1 and strides[axis] != step:
            return None
        step *= shape[axis]
    return tuple(axes)


class Storages:
    """Learns the storages of an archive from its pickle, which PyTorch writes before them."""

    def __init__(self) -> None:
        self._by_member: dict[str, _Storage] = {}

    def knows(self, member: Member) -> bool:
        return member.name.rpartition("/")[2] == _PICKLE or member.name in self._by_member

    def views_in(self, member: Member) -> list[Tensor]:
        """The tensors of a storage, which may overlap."""
        storage = self._by_member.get(member.name)
        views = [each for each in storage.views if each.stop <= storage.size] if storage else []
        return [view.moved(member.start) for view in views]

    def parse(self, member: Member) -> Parser[int]:
        if member.name not in self._by_member:
            return (yield from self._parse_pickle(member))
        storage = self._by_member.pop(member.name)
        position, end = member.start, member.start + storage.size
        if end > member.stop:
            return position
        for view in sorted(storage.views, key=lambda each: (each.start, -each.size)):
            tensor = view.moved(member.start)
            if position <= tensor.start and tensor.stop <= end:
                yield from _unnamed(storage.dtype, position, tensor.start)
                yield from slabs(tensor, storage.reach)
                position = tensor.stop
        yield from _unnamed(storage.dtype, position, end)
        return end

    def _parse_pickle(self, member: Member) -> Parser[int]:
        # The length is not known beforehand, and a long peek would hold the stream back.
        for count in _PICKLE_PEEKS:
            pickled = yield from member.peek(member.start, count)
            if found := outline(pickled):
                for name, node in _walk(found[0]):
                    self._learn(member.name.removesuffix(_PICKLE) + "data/", name, node)
                self._plan_ties(member.depth - 1)
                return member.start + found[1]
            if len(pickled) < count:
                break
        return member.start

    def _plan_ties(self, depth: int) -> None:
        """Storages follow each other in the order in which the pickle first names them."""
        places, position = [], 0
        for storage in self._by_member.values():
            places.append(Tensor("", storage.dtype, (), position, storage.size))
            position += storage.size + _MOST_BETWEEN_STORAGES
        reaches = tie_reaches(places, depth)
        for storage, reach in zip(self._by_member.values(), reaches, strict=True):
            storage.reach = reach

    def _storage(self, folder: str, node: Node) -> _Storage | None:
        kind, key, count = _storage_id(node) or ("", "", 0)
        if kind not in _TYPES:
            return None
        storage = _Storage(_TYPES[kind], count * ELEMENTS[_TYPES[kind]].width)
        return self._by_member.setdefault(folder + key, storage)

    def _learn(self, folder: str, name: str, node: Node) -> None:
        self._storage(folder, node)
        if (
            (call := _strided(node))
            and (storage := self._storage(folder, call.storage))
            and (axes := _layout(call.shape, call.strides)) is not None
        ):
            given = (_TYPES[each.name] for each in call.options if each.name in _TYPES)
            dtype = next(given, storage.dtype)
            width = ELEMENTS[dtype].width
            start, size = call.offset * width, math.prod(call.shape) * width
            storage.views.append(Tensor(name, dtype, call.shape, start, size, axes=axes))


def _unnamed(dtype: str, start: int, stop: int) -> Parser[None]:
    count = (stop - start) // ELEMENTS[dtype].width
    if count:
        yield from slabs(Tensor("", dtype, (count,), start, count * ELEMENTS[dtype].width))

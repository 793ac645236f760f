"""The payload of the mixing family: a description of the model, then the range code."""

from dataclasses import dataclass

from kraft.errors import CorruptError
from kraft.models.mixing.engine import MAX_BYTES, Engine, memory_needed
from kraft.models.mixing.presets import PRESETS
from kraft.models.mixing.recipe import Recipe
from kraft.models.mixing.transforms import Transform, read_transform
from kraft.models.mixing.tree import NIBBLES, Tree
from kraft.models.piece import Bytes, Progress, scaled
from kraft.support.wire import Fields, varints

_INLINE = 0
_MAX_TRANSFORMS = 8


@dataclass(frozen=True)
class Description:
    """All that a decoder needs beside the range code and the size."""

    recipe: Recipe
    tree: Tree = NIBBLES
    transforms: tuple[Transform, ...] = ()
    shrinkage: int = 0
    """How many bytes the transforms took away."""

    def to_bytes(self) -> bytes:
        for number, preset in PRESETS.items():
            if self == Description(preset):
                return varints(number)
        transforms = b"".join(each.to_bytes() for each in self.transforms)
        model = varints(_INLINE) + self.recipe.to_bytes() + self.tree.to_bytes()
        return model + varints(len(self.transforms)) + transforms + varints(self.shrinkage)

    @classmethod
    def read(cls, fields: Fields, size: int) -> "Description":
        if size > MAX_BYTES:
            raise CorruptError(f"a piece declares {size} bytes, more than its model can hold")
        if (number := fields.choice("recipe", [_INLINE, *PRESETS])) != _INLINE:
            return cls(PRESETS[number])
        recipe, tree = Recipe.read(fields), Tree.read(fields)
        count = fields.number("number of transforms", 0, _MAX_TRANSFORMS)
        transforms = tuple(read_transform(fields) for _ in range(count))
        return cls(recipe, tree, transforms, fields.number("shrinkage", 0, size))


def encode(transformed: Bytes, description: Description, progress: Progress) -> bytes | None:
    """The payload for data that has been through its transforms, or None if nothing is gained."""
    coded, size = len(transformed), len(transformed) + description.shrinkage
    engine = Engine(description.recipe, description.tree, coded)
    code = engine.encode(transformed, scaled(progress, coded, size))
    header = description.to_bytes()
    return None if code is None or len(header) + len(code) >= size else header + code.tobytes()


def decode(payload: memoryview, size: int, progress: Progress) -> Bytes:
    fields = Fields(payload)
    description = Description.read(fields, size)
    coded = size - description.shrinkage
    engine = Engine(description.recipe, description.tree, coded)
    data = engine.decode(fields.rest(), coded, scaled(progress, coded, size))
    del engine
    for transform in reversed(description.transforms):
        data = transform.undo(data, size)
    if len(data) != size:
        raise CorruptError(f"a piece has {len(data)} bytes in place of {size}")
    return data


def decoding_memory(payload: memoryview, size: int) -> int:
    return memory_needed(Description.read(Fields(payload), size).recipe, size) + size + len(payload)

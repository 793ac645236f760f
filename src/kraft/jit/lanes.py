"""SIMD vectors as Numba values. LLVM lowers them to AVX-512, AVX2, SSE2 or NEON with equal results.

Operators work lane by lane and keep the vector's type: integers wrap, and a scalar operand is cast
and broadcast. Comparisons give a mask, a vector of booleans, for `select`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

WIDTH = 16

Vector = Any
"""The annotation for a SIMD vector inside a kernel."""

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


class Lanes(types.Type):  # type: ignore[misc]
    """The Numba type of a SIMD vector of `count` numbers."""

    def __init__(self, dtype: Any, count: int = WIDTH) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _is_float(lanes: Lanes) -> bool:
    return isinstance(lanes.dtype, types.Float)


def _broadcast(context: Any, builder: Any, value: Any, source: Any, lanes: Lanes) -> Any:
    """`value` as a vector of type `lanes`. A scalar is broadcast."""
    if isinstance(source, Lanes):
        return value
    scalar = context.cast(builder, value, source, lanes.dtype)
    word = ir.IntType(32)
    first = builder.insert_element(context.get_value_type(lanes)(ir.Undefined), scalar, word(0))
    return builder.shuffle_vector(first, first, ir.VectorType(word, lanes.count)(None))


def address_of(context: Any, builder: Any, kind: Any, array: Any, index: Any, lanes: Lanes) -> Any:
    """A pointer to the vector at `index` of a contiguous array, checked under NUMBA_BOUNDSCHECK."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        last = builder.add(
            index, index.type(lanes.count * lanes.dtype.bitwidth // kind.dtype.bitwidth - 1)
        )
        for end in (index, last):
            cgutils.do_boundscheck(context, builder, end, view.nitems)
    pointer = builder.gep(view.data, [index])
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Sixteen elements from the flat `index` on."""
    lanes = Lanes(array.dtype)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, array, args[0], args[1], lanes), align=1)

    return (lanes(array, types.int64), build) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write a vector of the array's own type from the flat `index` on."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(
            args[2], address_of(context, builder, array, args[0], args[1], lanes), align=1
        )

    fits = array.layout == "C" and array.mutable and array.dtype == lanes.dtype
    return (types.void(array, types.int64, lanes), build) if fits else None


@intrinsic
def load_word(_: Any, array: Any, index: Any) -> Any:
    """Eight bytes from `index` on, as a little-endian uint64."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = address_of(context, builder, array, args[0], args[1], Lanes(types.uint64, 1))
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return (types.uint64(array, types.int64), build) if array.layout == "C" else None


@intrinsic
def leading_zeros(_: Any, value: Any) -> Any:
    """How many of a uint64's bits come before its highest one."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.ctlz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an element into the cache."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        address = address_of(context, builder, array, args[0], args[1], Lanes(array.dtype, 1))
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [builder.bitcast(address, pointer), word(1), word(3), word(1)])

    return types.void(array, types.int64), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Broadcast a scalar to a vector of sixteen of its own type."""
    lanes = Lanes(value)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[0], value, lanes)

    return lanes(value), build


@intrinsic
def with_lane(_: Any, lanes: Any, index: Any, value: Any) -> Any:
    """The vector with `value` in the lane at `index`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.insert_element(args[0], args[2], args[1])

    return lanes(lanes, types.int64, lanes.dtype), build


@intrinsic
def convert(_: Any, lanes: Any, dtype: Any) -> Any:
    """Each lane as `dtype`. Integers wrap. Floats truncate, and must be clamped to fit first."""
    source, target = lanes.dtype, Lanes(dtype.instance_type, lanes.count)
    if _is_float(lanes) != _is_float(target):
        signed = (target.dtype if _is_float(lanes) else source).signed
        name = ("fpto{}i" if _is_float(lanes) else "{}itofp").format("s" if signed else "u")
    elif source == types.boolean:
        name = "zext"
    elif source.bitwidth == target.dtype.bitwidth:
        name = "bitcast"
    elif source.bitwidth > target.dtype.bitwidth:
        name = "fptrunc" if _is_float(lanes) else "trunc"
    else:
        name = "fpext" if _is_float(lanes) else "sext" if source.signed else "zext"

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return getattr(builder, name)(args[0], context.get_value_type(target))

    return target(lanes, dtype), build


@intrinsic
def reinterpret(_: Any, lanes: Any, dtype: Any) -> Any:
    """The same bits as a vector of `dtype`."""
    element = dtype.instance_type
    target = Lanes(element, lanes.count * lanes.dtype.bitwidth // element.bitwidth)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return target(lanes, dtype), build


@intrinsic
def select(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, for scalars or lane by lane, and never as a branch."""
    kind = b if isinstance(b, Lanes) else a

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args[1:], signature.args[1:], strict=True)
        if isinstance(kind, Lanes):
            values = [_broadcast(context, builder, value, source, kind) for value, source in pairs]
        else:
            values = [context.cast(builder, value, source, kind) for value, source in pairs]
        result = builder.select(args[0], *values)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return kind(condition if isinstance(condition, Lanes) else types.boolean, a, b), build


def _vector_among(a: Any, b: Any) -> Lanes | None:
    vectors = {each for each in (a, b) if isinstance(each, Lanes)}
    return vectors.pop() if len(vectors) == 1 else None


def _overload(
    function: Any, emit: Callable[[Any, Lanes, Any, Any], Any], compares: bool = False
) -> None:
    """Teach Numba `function` of two vectors, or of a vector and a scalar."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, _: Any) -> Any:
            if len(args) == 2 and (lanes := _vector_among(*args)):
                return (Lanes(types.boolean, lanes.count) if compares else lanes)(*args)
            return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _vector_among(*signature.args)
        assert lanes is not None
        pairs = zip(args, signature.args, strict=True)
        x, y = (_broadcast(context, builder, value, source, lanes) for value, source in pairs)
        return emit(builder, lanes, x, y)

    infer_global(function)(Typing)
    for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *operands)(build)


def _instruction(on_floats: str, on_signed: str, on_unsigned: str = "") -> Any:
    def emit(builder: Any, lanes: Lanes, x: Any, y: Any) -> Any:
        on_integers = (
            on_signed if getattr(lanes.dtype, "signed", True) else on_unsigned or on_signed
        )
        return getattr(builder, on_floats if _is_float(lanes) else on_integers)(x, y)

    return emit


def _comparison(relation: str) -> Any:
    def emit(builder: Any, lanes: Lanes, x: Any, y: Any) -> Any:
        if _is_float(lanes):
            return builder.fcmp_ordered(relation, x, y)
        return (builder.icmp_signed if lanes.dtype.signed else builder.icmp_unsigned)(
            relation, x, y
        )

    return emit


def _extreme(relation: str) -> Any:
    """`min` or `max`. A NaN in the first operand gives the second, so clamping removes NaN."""
    compare = _comparison(relation)
    return lambda builder, lanes, x, y: builder.select(compare(builder, lanes, x, y), x, y)


for _plain, _in_place, _names in [
    (operator.add, operator.iadd, ("fadd", "add")),
    (operator.sub, operator.isub, ("fsub", "sub")),
    (operator.mul, operator.imul, ("fmul", "mul")),
    (operator.truediv, operator.itruediv, ("fdiv", "")),
    (operator.and_, operator.iand, ("", "and_")),
    (operator.or_, operator.ior, ("", "or_")),
    (operator.xor, operator.ixor, ("", "xor")),
    (operator.lshift, operator.ilshift, ("", "shl")),
    (operator.rshift, operator.irshift, ("", "ashr", "lshr")),
]:
    _overload(_plain, _instruction(*_names))
    _overload(_in_place, _instruction(*_names))

for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _overload(getattr(operator, _name), _comparison(_relation), compares=True)

_overload(min, _extreme("<"))
_overload(max, _extreme(">"))

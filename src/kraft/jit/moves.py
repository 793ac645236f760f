"""SIMD operations across lanes: reductions, masked loads and stores, gather, expand and compress.

Each gives the same result on every processor. Where an instruction set lacks one, the choice of
a substitute is made here, when the kernel is compiled.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kraft.jit.lanes import WIDTH, Lanes, address_of, intrinsic

_BYTE, _SHORT, _INT, _LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_HALF = WIDTH // 2
_WORDS = Lanes(types.uint16)


def has_feature(context: Any, name: str) -> bool:
    """Whether the processor that a kernel is compiled for has a feature, by LLVM's name for it."""
    return f"+{name}" in context.codegen().magic_tuple()[2].split(",")


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call one of LLVM's intrinsic functions."""
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def constants(values: Any, element: Any = _INT) -> Any:
    return ir.VectorType(element, len(values))(list(values))


def _repeated(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, WIDTH)(None), scalar, _INT(0))
    return builder.shuffle_vector(first, first, constants([0] * WIDTH))


def _count(builder: Any, bits: Any) -> Any:
    return builder.ctpop(builder.zext(bits, _LONG))


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0 to 15, as int32."""
    return Lanes(types.int32)(), lambda *_: constants(range(WIDTH))


@intrinsic
def lane(_: Any, lanes: Any, index: Any) -> Any:
    """The number in one lane. Requires an index from 0 to 15."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return lanes.dtype(lanes, types.int64), build


@intrinsic
def count_true(_: Any, mask: Any) -> Any:
    """How many lanes of a comparison hold."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _count(builder, builder.bitcast(args[0], ir.IntType(mask.count)))

    return types.int64(mask), build


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The horizontal sum, in a fixed order: the upper half is added to the lower, repeatedly."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        add = builder.fadd if isinstance(lanes.dtype, types.Float) else builder.add
        vector = args[0]
        while half := vector.type.count // 2:
            halves = (constants(range(first, first + half)) for first in (0, half))
            vector = add(*(builder.shuffle_vector(vector, vector, each) for each in halves))
        return builder.extract_element(vector, _INT(0))

    return lanes.dtype(lanes), build


@intrinsic
def running_total(_: Any, lanes: Any) -> Any:
    """The inclusive prefix sum of a vector of integers."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = args[0]
        for shift in (1, 2, 4, 8):
            earlier = constants(range(WIDTH - shift, 2 * WIDTH - shift))
            vector = builder.add(vector, builder.shuffle_vector(vector.type(None), vector, earlier))
        return vector

    return lanes(lanes), build


def _whole_or_masked(context: Any, builder: Any, kind: Any, args: Any, access: Any) -> None:
    """Call `access(pointer, mask)` for a vector that may overhang its array, unmasked if not."""
    view = context.make_array(kind)(context, builder, args[0])
    vector = context.get_value_type(Lanes(kind.dtype))
    pointer = builder.bitcast(builder.gep(view.data, [args[1]]), vector.as_pointer())
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, args[1], view.nitems)
    left = builder.sub(view.nitems, args[1])
    with builder.if_else(builder.icmp_signed(">=", left, _LONG(WIDTH)), likely=True) as cases:
        with cases[0]:
            access(pointer, None)
        with cases[1]:
            limit = _repeated(builder, builder.trunc(left, _INT))
            access(pointer, builder.icmp_signed("<", constants(range(WIDTH)), limit))


@intrinsic
def load_padded(_: Any, array: Any, index: Any, padding: Any) -> Any:
    """Sixteen elements from `index` on, with `padding` for those past the array's end."""
    lanes = Lanes(array.dtype)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = context.get_value_type(lanes)
        result = cgutils.alloca_once(builder, vector)

        def access(pointer: Any, mask: Any) -> None:
            if mask is None:
                value = builder.load(pointer, align=1)
            else:
                name, rest = f"llvm.masked.load.{_suffix(vector)}.p0", _repeated(builder, args[2])
                value = call(builder, name, vector, pointer, _INT(1), mask, rest)
            builder.store(value, result)

        _whole_or_masked(context, builder, array, args, access)
        return builder.load(result)

    return (lanes(array, types.int64, array.dtype), build) if array.layout == "C" else None


@intrinsic
def store_clipped(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write a vector from `index` on, but not past the array's end. Integers wrap to fit."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        value = args[2]
        if array.dtype.bitwidth < lanes.dtype.bitwidth:
            value = builder.trunc(value, context.get_value_type(Lanes(array.dtype)))

        def access(pointer: Any, mask: Any) -> None:
            if mask is None:
                builder.store(value, pointer, align=1)
            else:
                name = f"llvm.masked.store.{_suffix(value.type)}.p0"
                call(builder, name, ir.VoidType(), value, pointer, _INT(1), mask)

        _whole_or_masked(context, builder, array, args, access)

    fits = array.layout == "C" and array.mutable and array.dtype.bitwidth <= lanes.dtype.bitwidth
    return (types.void(array, types.int64, lanes), build) if fits else None


@intrinsic
def gather(_: Any, array: Any, indices: Any) -> Any:
    """The elements at sixteen flat 32-bit indices, which must lie in the array and below 2**31."""
    lanes = Lanes(array.dtype)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = context.get_value_type(lanes)(None)
        single = Lanes(array.dtype, 1)
        for position in map(_INT, range(WIDTH)):
            index = builder.zext(builder.extract_element(args[1], position), _LONG)
            element = builder.load(address_of(context, builder, array, args[0], index, single))
            result = builder.insert_element(
                result, builder.extract_element(element, _INT(0)), position
            )
        return result

    def build_avx512(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if context.enable_boundscheck or not has_feature(context, "avx512f"):
            return build(context, builder, signature, args)
        data = context.make_array(array)(context, builder, args[0]).data
        vector, every = context.get_value_type(lanes), constants([1] * WIDTH, ir.IntType(1))
        name = "llvm.x86.avx512.mask.gather.dpi.512"
        return call(builder, name, vector, vector(None), data, args[1], every, _INT(4))

    fits = array.layout == "C" and array.dtype in (types.int32, types.uint32)
    return (lanes(array, indices), build_avx512) if fits else None


def _shuffle_words(builder: Any, words: Any, bits: Any, expanding: bool) -> Any:
    """Expand or compress eight words, by a table with a byte shuffle for each of 256 masks."""
    name = f"kraft.{'expand' if expanding else 'compress'}"
    if name not in builder.module.globals:
        shuffles = bytearray()
        for mask in range(256):
            chosen = [each for each in range(_HALF) if mask >> each & 1]
            ranks = [(mask & (1 << each) - 1).bit_count() for each in range(_HALF)]
            for source in ranks if expanding else (chosen + [0] * _HALF)[:_HALF]:
                shuffles += bytes([2 * source, 2 * source + 1])
        cgutils.global_constant(builder.module, name, cgutils.make_bytearray(shuffles))
    sixteen = ir.VectorType(_BYTE, 16)
    table = builder.bitcast(builder.module.globals[name], sixteen.as_pointer())
    shuffle = builder.load(builder.gep(table, [builder.zext(bits, _LONG)]), align=1)
    source = builder.bitcast(words, sixteen)
    moved = call(builder, "llvm.x86.ssse3.pshuf.b.128", sixteen, source, shuffle)
    return builder.bitcast(moved, words.type)


def _parts(builder: Any, pointer: Any, mask: Any, size: int) -> Any:
    """For each run of `size` lanes: its first lane, its bits of the mask and its packed words."""
    cursor, bits = builder.bitcast(pointer, _SHORT.as_pointer()), builder.bitcast(mask, _SHORT)
    for first in range(0, WIDTH, size):
        own = builder.trunc(builder.lshr(bits, _SHORT(first)), ir.IntType(size))
        yield first, own, builder.bitcast(cursor, ir.VectorType(_SHORT, size).as_pointer())
        cursor = builder.gep(cursor, [_count(builder, own)])


@intrinsic
def expand_words(_: Any, array: Any, index: Any, mask: Any) -> Any:
    """Expand the 16-bit words from `index` on to the lanes where `mask` holds, as uint32.

    The other lanes are undefined. Requires 32 readable bytes.
    """
    lanes = Lanes(types.uint32)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = address_of(context, builder, array, args[0], args[1], _WORDS)
        vector = context.get_value_type(lanes)
        if has_feature(context, "avx512f"):
            words = builder.zext(builder.load(pointer, align=1), vector)
            name = "llvm.x86.avx512.mask.expand.v16i32"
            return call(builder, name, vector, words, words, args[2])
        size = _HALF if has_feature(context, "ssse3") else 1
        parts = [
            _shuffle_words(builder, builder.load(source, align=1), bits, expanding=True)
            if size == _HALF
            else builder.load(source, align=1)
            for _, bits, source in _parts(builder, pointer, args[2], size)
        ]
        while len(parts) > 1:
            both = constants(range(2 * parts[0].type.count))
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [builder.shuffle_vector(low, high, both) for low, high in pairs]
        return builder.zext(parts[0], vector)

    return (lanes(array, types.int64, mask), build) if array.layout == "C" else None


@intrinsic
def compress_words(_: Any, array: Any, index: Any, lanes: Any, mask: Any) -> Any:
    """Write, from `index` on, the low 16 bits of each 32-bit lane where `mask` holds.

    Requires 32 writable bytes, and leaves those past the last word undefined.
    """

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = address_of(context, builder, array, args[0], args[1], _WORDS)
        narrow = context.get_value_type(_WORDS)
        if has_feature(context, "avx512f"):
            name = "llvm.x86.avx512.mask.compress.v16i32"
            packed = call(builder, name, args[2].type, args[2], args[2], args[3])
            builder.store(builder.trunc(packed, narrow), pointer, align=1)
            return
        words, size = builder.trunc(args[2], narrow), _HALF if has_feature(context, "ssse3") else 1
        for first, bits, target in _parts(builder, pointer, args[3], size):
            part = builder.shuffle_vector(words, words, constants(range(first, first + size)))
            if size == _HALF:
                part = _shuffle_words(builder, part, bits, expanding=False)
            builder.store(part, target, align=1)

    fits = array.layout == "C" and array.mutable
    return (types.void(array, types.int64, lanes, mask), build) if fits else None


@intrinsic
def swap_bytes(_: Any, word: Any) -> Any:
    """A uint64 with its bytes in reverse order."""
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.bswap(args[0])


@intrinsic
def store_word(_: Any, array: Any, index: Any, word: Any) -> Any:
    """Write a uint64 as eight little-endian bytes from `index` on."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = address_of(context, builder, array, args[0], args[1], Lanes(types.uint64, 1))
        builder.store(args[2], builder.bitcast(pointer, _LONG.as_pointer()), align=1)

    fits = array.layout == "C" and array.mutable
    return (types.void(array, types.int64, types.uint64), build) if fits else None

"""Numba as kraft uses it: cached kernels, the inline steps they are made of, and SIMD vectors."""

from kraft.jit import requirements  # noqa: F401  It must run before Numba is imported.
from kraft.jit.compiler import (
    Array,
    Record,
    f32,
    f64,
    i16,
    i32,
    i64,
    inline,
    kernel,
    outline,
    readonly,
    u8,
    u16,
    u32,
    u64,
)

__all__ = [
    "Array",
    "Record",
    "f32",
    "f64",
    "i16",
    "i32",
    "i64",
    "inline",
    "kernel",
    "outline",
    "readonly",
    "u8",
    "u16",
    "u32",
    "u64",
]

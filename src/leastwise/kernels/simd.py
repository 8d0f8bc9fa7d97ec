"""Vector registers for Numba, whose own vectoriser cannot keep a block of sums in registers.

A value is one register of `LANES` float64 numbers, or a square block of `LANES` registers. The
operators `+ - *` work on both, and repeat a register down a block as NumPy would. Memory is
reached by byte address, so that one compiled kernel serves every array layout.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from leastwise.kernels import emitting
from leastwise.kernels.arrays import FLOAT32, FLOAT64, INT64
from leastwise.kernels.emitting import (
    DOUBLE,
    INT32,
    REGISTER,
    Registers,
    cases,
    instruction,
    pointer,
    shuffle,
    teach,
)

LANES = emitting.LANES
REGISTER_BYTES = 8 * LANES

_PAGE_BYTES = 4096  # or a multiple
_STORED_AS = {FLOAT64: DOUBLE, FLOAT32: ir.FloatType(), INT64: ir.IntType(64)}


_ONE, _BLOCK = Registers(1), Registers(LANES)


def _each(emit: Callable[..., Any], *operands: list[Any]) -> list[Any]:
    count = max(map(len, operands))
    return [emit(*(operand[i % len(operand)] for operand in operands)) for i in range(count)]


def _math(builder: Any, name: str, *operands: list[Any]) -> list[Any]:
    return _each(
        lambda *x: emitting.call(builder, f"llvm.{name}.v{LANES}f64", REGISTER, *x), *operands
    )


def _as_float64(builder: Any, value: Any, kind: int) -> Any:
    wanted = REGISTER if isinstance(value.type, ir.VectorType) else DOUBLE
    return (builder.sitofp if kind == INT64 else builder.fpext)(value, wanted)


def _load_stored(
    builder: Any, address: Any, kind: Any, wanted: Any, read: Callable[[Any], Any]
) -> Any:
    """Load a number or a register, of a kind known only at run time, as float64."""
    result = cgutils.alloca_once(builder, wanted)
    for code in cases(builder, kind, _STORED_AS):
        to = ir.VectorType(_STORED_AS[code], LANES) if wanted is REGISTER else _STORED_AS[code]
        builder.store(_as_float64(builder, read(pointer(builder, address, to)), code), result)
    return builder.load(result)


def _transpose(builder: Any, block: list[Any]) -> list[Any]:
    """Each square of as many lanes as there are registers."""
    block, step = [*block], 1
    while step < len(block):
        for i in (i for i in range(len(block)) if not i & step):
            block[i], block[i + step] = emitting.exchange(builder, block[i], block[i + step], step)
        step *= 2
    return block


teach(operator.add, lambda builder, a, b: _each(builder.fadd, a, b), None, Registers)
teach(operator.sub, lambda builder, a, b: _each(builder.fsub, a, b), None, Registers)
teach(operator.mul, lambda builder, a, b: _each(builder.fmul, a, b), None, Registers)


@instruction(None)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return _math(builder, "fma", a, b, c)


@instruction(None)
def sqrt(builder: Any, a: Any) -> Any:
    return _math(builder, "sqrt", a)


@instruction(None)
def larger_magnitude(builder: Any, peak: Any, a: Any) -> Any:
    """max(peak, |a|)."""
    return _each(
        lambda x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y),
        peak,
        _math(builder, "fabs", a),
    )


@instruction(None)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    """min(a, b), or b where a is NaN."""
    return _each(lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), a, b)


@instruction(None)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """max(a, b), or b where a is NaN."""
    return _each(lambda x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y), a, b)


@instruction(None)
def instead_of_nan(builder: Any, a: Any, b: Any) -> Any:
    """a, or b where a is NaN."""
    return _each(lambda x, y: builder.select(builder.fcmp_ordered("==", x, x), x, y), a, b)


@instruction(None)
def unless_nan(builder: Any, probe: Any, a: Any) -> Any:
    """a, with zero in the lanes where the probe is NaN."""
    zero = ir.Constant(REGISTER, [0.0] * LANES)
    return _each(lambda x, y: builder.select(builder.fcmp_ordered("==", x, x), y, zero), probe, a)


@instruction(_ONE)
def splat(builder: Any, value: Any) -> Any:
    """A register with this float in every lane."""
    return [emitting.splat(builder, value)]


@instruction(_BLOCK)
def fill_block(builder: Any, value: Any) -> Any:
    return [emitting.splat(builder, value)] * LANES


@instruction(_BLOCK)
def spread(builder: Any, address: Any) -> Any:
    """A block whose row i repeats the i-th float at this address."""
    numbers = [emitting.load(builder, address, 8 * i, DOUBLE) for i in range(LANES)]
    return [emitting.splat(builder, number) for number in numbers]


@instruction(_ONE)
def load(builder: Any, address: Any) -> Any:
    return [emitting.load(builder, address)]


@instruction(_BLOCK)
def load_block(builder: Any, address: Any) -> Any:
    return [emitting.load(builder, address, REGISTER_BYTES * i) for i in range(LANES)]


@instruction(Registers(4))
def load_four_columns(builder: Any, address: Any, stride: Any, kind: Any, shift: Any) -> Any:
    """A register for each of four adjacent columns, less the four floats at `shift`."""
    less = emitting.load(builder, shift, kind=ir.VectorType(DOUBLE, 4))
    less = shuffle(builder, less, less, [j % 4 for j in range(LANES)])
    starts = [builder.add(address, builder.mul(stride, stride.type(r))) for r in range(LANES)]
    results = [cgutils.alloca_once(builder, REGISTER) for _ in range(4)]
    for code in cases(builder, kind, _STORED_AS):
        rows = [emitting.load(builder, at, 0, ir.VectorType(_STORED_AS[code], 4)) for at in starts]
        for r, result in enumerate(results):
            joined = shuffle(builder, rows[r], rows[r + LANES - 4], [*range(LANES)])
            builder.store(_as_float64(builder, joined, code), result)
    return _transpose(builder, [builder.fsub(builder.load(result), less) for result in results])


@instruction(_ONE)
def load_as(builder: Any, address: Any, kind: Any) -> Any:
    """A register from numbers stored as FLOAT64, FLOAT32 or INT64."""
    return [_load_stored(builder, address, kind, REGISTER, partial(builder.load, align=1))]


@instruction(_ONE)
def load_first(builder: Any, address: Any, kind: Any, count: Any) -> Any:
    """As `load_as`, but reading only `count` numbers. The other lanes are zero."""
    lanes = ir.Constant(REGISTER, list(map(float, range(LANES))))
    mask = builder.fcmp_ordered("<", lanes, emitting.splat(builder, builder.sitofp(count, DOUBLE)))

    def read(at: Any) -> Any:
        vector = at.type.pointee
        name = f"llvm.masked.load.v{LANES}{vector.element.intrinsic_name}.p0"
        masked = partial(emitting.call, builder, name, vector, at, INT32(1), mask, vector(None))
        if emitting.HAS_AVX2:
            return masked()
        # That would branch on every lane. It is safe to read too much from the same page.
        in_page = builder.and_(address, address.type(_PAGE_BYTES - 1))
        fits = builder.icmp_signed("<=", in_page, address.type(_PAGE_BYTES - REGISTER_BYTES))
        result = cgutils.alloca_once(builder, vector)
        is_safe = builder.and_(fits, builder.icmp_signed(">", count, count.type(0)))
        with builder.if_else(is_safe, likely=True) as (whole, by_lane):
            with whole:
                builder.store(builder.select(mask, builder.load(at, align=1), vector(None)), result)
            with by_lane:
                builder.store(masked(), result)
        return builder.load(result)

    return [_load_stored(builder, address, kind, REGISTER, read)]


@instruction(types.float64)
def load_number(builder: Any, address: Any, kind: Any) -> Any:
    return _load_stored(builder, address, kind, DOUBLE, partial(builder.load, align=1))


@instruction(types.int64)
def load_code(builder: Any, address: Any, size: Any) -> Any:
    """An integer of 1, 2, 4 or 8 bytes. All but the last are taken as unsigned."""
    wanted = ir.IntType(64)
    result = cgutils.alloca_once(builder, wanted)
    for count in cases(builder, size, (1, 2, 4, 8)):
        value = emitting.load(builder, address, kind=ir.IntType(8 * count))
        builder.store(builder.zext(value, wanted), result)
    return builder.load(result)


@instruction(types.none)
def store(builder: Any, address: Any, value: Any) -> None:
    """Write a float, a register or a block."""
    for i, item in enumerate(value if isinstance(value, list) else [value]):
        emitting.store(builder, address, REGISTER_BYTES * i, item)


@instruction(types.none)
def store_rows(builder: Any, address: Any, stride: Any, block: Any) -> None:
    """Write a block into a matrix whose rows are `stride` bytes apart."""
    for row in block:
        emitting.store(builder, address, 0, row)
        address = builder.add(address, stride)


@instruction(_BLOCK)
def push_row(builder: Any, block: Any, register: Any) -> Any:
    """The block without its first row, and with this one at the end."""
    return block[1:] + register


@instruction(_BLOCK)
def transpose(builder: Any, block: Any) -> Any:
    return _transpose(builder, block)


@instruction(_ONE)
def sum_rows(builder: Any, block: Any) -> Any:
    while len(block) > 1:
        block = _each(builder.fadd, block[::2], block[1::2])
    return block


@instruction(types.none)
def prefetch(builder: Any, address: Any) -> None:
    """Start bringing this address into the cache. Any address is safe."""
    emitting.prefetch(builder, address)


@instruction(types.none)
def prefetch_near(builder: Any, address: Any) -> None:
    """As `prefetch`, but into the smallest cache, for what will be read very soon."""
    emitting.prefetch(builder, address, to_first_level=True)


@intrinsic  # type: ignore[untyped-decorator]
def scalar_fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, args: builder.fma(*args)

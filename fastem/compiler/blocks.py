"""What blocked matrix code needs beyond `simd`: stack memory, ragged edges and transposition."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .machine import REGISTER_BYTES
from .memory import DOUBLES
from .simd import VectorsType, read, shuffle

LANES = REGISTER_BYTES // 8
"""float64 values in one register."""

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_REGISTER = ir.VectorType(ir.DoubleType(), LANES)


@intrinsic(prefer_literal=True)
def on_stack(_: Any, count: Any) -> Any:
    """A constant `count` of float64 values, which last until the caller returns."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(ir.DoubleType(), count.literal_value)
        memory.align = 64
        return memory

    return DOUBLES(count), generate


def _register_at(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), _REGISTER.as_pointer())


def _masked(builder: Any, action: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.masked.{action}.v{LANES}f64.p0v{LANES}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _places(builder: Any, pointer: Any, n: Any, count: int) -> list[tuple[Any, Any, Any]]:
    """Each register's address, its alignment, and the mask of its lanes among the first `n`."""
    indices = ir.VectorType(_I64, LANES)
    limit = builder.insert_element(indices(None), n, _I32(0))
    limit = shuffle(builder, limit, limit, [0] * LANES)
    return [
        (
            _register_at(builder, pointer, _I64(first)),
            _I32(8),
            builder.icmp_signed("<", indices(list(range(first, first + LANES))), limit),
        )
        for first in range(0, count * LANES, LANES)
    ]


@intrinsic(prefer_literal=True)
def load_first(_: Any, pointer: Any, n: Any, count: Any) -> Any:
    """`count` registers of up to `n` values and then zeros. Nothing beyond those is read."""
    group = VectorsType(types.float64, count.literal_value)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        places = _places(builder, args[0], args[1], group.count)
        return cgutils.pack_array(
            builder, [_masked(builder, "load", _REGISTER, [*at, _REGISTER(0.0)]) for at in places]
        )

    return group(DOUBLES, types.intp, count), generate


@intrinsic
def store_first(_: Any, pointer: Any, n: Any, group: Any) -> Any:
    """Store no more than the first `n` values of a group of registers."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        places = _places(builder, args[0], args[1], group.count)
        for register, at in zip(cgutils.unpack_tuple(builder, args[2]), places, strict=True):
            _masked(builder, "store", ir.VoidType(), [register, *at])

    return types.none(DOUBLES, types.intp, group), generate


def _row_offsets(builder: Any, step: Any, growth: Any) -> list[Any]:
    offsets = [_I64(0)]
    for _ in range(LANES - 1):
        offsets.append(builder.add(offsets[-1], step))
        step = builder.add(step, growth)
    return offsets


@intrinsic
def copy_transposed(
    _: Any, source: Any, step: Any, growth: Any, target: Any, target_step: Any, target_growth: Any
) -> Any:
    """Copy a square of LANES rows, transposed. Each step between rows is `growth` longer."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        rows = [
            read(builder, builder.gep(args[0], [offset]), 0, LANES)
            for offset in _row_offsets(builder, *args[1:3])
        ]
        for bit in (1 << level for level in range(LANES.bit_length() - 1)):
            low = [j - bit + LANES if j & bit else j for j in range(LANES)]
            high = [j + LANES if j & bit else j + bit for j in range(LANES)]
            rows = [
                shuffle(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low)
                for i in range(LANES)
            ]
        for row, offset in zip(rows, _row_offsets(builder, *args[4:6]), strict=True):
            builder.store(row, _register_at(builder, args[3], offset), align=1)

    return types.none(*(DOUBLES, types.intp, types.intp) * 2), generate

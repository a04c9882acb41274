"""Explicit SIMD for Numba: a value that is a small group of vector registers.

Arithmetic works lane by lane. A single register or a scalar is repeated to fit the other operand.
Each `count` must be known when the caller is compiled.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .machine import CHUNK_BYTES, LINE_STRIDE_BYTES, REGISTER_BYTES
from .memory import DOUBLES

Vectors = Annotated[Any, "a group of vector registers"]

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_counted = intrinsic(prefer_literal=True)


class VectorsType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.lanes = REGISTER_BYTES * 8 // dtype.bitwidth
        element = ir.DoubleType() if dtype == types.float64 else ir.FloatType()
        self.register = ir.VectorType(element, self.lanes)
        super().__init__(f"Vectors({dtype}, {count})")


@register_model(VectorsType)
class _VectorsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, group: VectorsType) -> None:
        super().__init__(manager, group, ir.ArrayType(group.register, group.count))


# Building blocks for the code generators below.


def _known(count: Any) -> int:
    if not isinstance(count, types.IntegerLiteral):
        raise errors.RequireLiteralValue("a count of registers must be a constant")
    return count.literal_value


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(picks))(picks))


def read(builder: Any, pointer: Any, offset: int, count: int) -> Any:
    at = builder.gep(pointer, [_I64(offset)])
    vector = ir.VectorType(pointer.type.pointee, count)
    return builder.load(builder.bitcast(at, vector.as_pointer()), align=1)


def _write(builder: Any, pointer: Any, offset: int, value: Any) -> None:
    at = builder.gep(pointer, [_I64(offset)])
    builder.store(value, builder.bitcast(at, value.type.as_pointer()), align=1)


def _repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _I32(0))
    return shuffle(builder, one, one, [0] * lanes)


def _registers(context: Any, builder: Any, value: Any, kind: Any, like: VectorsType) -> list[Any]:
    """The registers of an operand, repeated to match `like`."""
    if isinstance(kind, VectorsType):
        return cgutils.unpack_tuple(builder, value) * (like.count // kind.count)
    return [
        _repeat(builder, context.cast(builder, value, kind, like.dtype), like.lanes)
    ] * like.count


def _widest(operands: Any) -> VectorsType | None:
    groups = [operand for operand in operands if isinstance(operand, VectorsType)]
    return max(groups, key=lambda group: group.count, default=None)


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            _registers(context, builder, value, kind, signature.return_type)
            for value, kind in zip(args, signature.args, strict=True)
        ]
        results = [emit(builder, *registers) for registers in zip(*operands, strict=True)]
        return cgutils.pack_array(builder, results)

    return generate


def lanewise(emit: Callable[..., Any], *operands: Any) -> Any:
    """An intrinsic's signature and generator, from `emit(builder, a register of each operand)`."""
    return types.unliteral(_widest(operands))(*operands), _generator(emit)


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda left, right: _widest((left, right)))
    generate = _generator(
        lambda builder, *pair: getattr(builder, instruction)(*pair, flags=["contract"])
    )
    lower_builtin(function, VectorsType, types.Any)(generate)
    lower_builtin(function, types.Number, VectorsType)(generate)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)


# Sizes, in values of the type that a pointer points to.


def _values_in(size: int, pointer: Any) -> int:
    return size * 8 // pointer.dtype.bitwidth


@intrinsic
def lanes(_: Any, pointer: Any) -> Any:
    """Values in one register."""
    return types.intp(pointer), lambda *_: _I64(_values_in(REGISTER_BYTES, pointer))


@intrinsic
def chunk(_: Any, pointer: Any) -> Any:
    """Values in WIDE registers."""
    return types.intp(pointer), lambda *_: _I64(_values_in(CHUNK_BYTES, pointer))


@intrinsic
def line(_: Any, tile: Any, index: Any) -> Any:
    """The same place as `tile`, `index` lines further down."""
    stride = _I64(_values_in(LINE_STRIDE_BYTES, tile))
    return tile(tile, types.intp), lambda context, builder, _, args: builder.gep(
        args[0], [builder.mul(args[1], stride)], inbounds=True
    )


# Between memory and registers.


def _loader(pointer: Any, count: Any, step_bytes: int) -> Any:
    group, step = VectorsType(pointer.dtype, _known(count)), _values_in(step_bytes, pointer)
    return group(pointer, count), lambda context, builder, _, args: cgutils.pack_array(
        builder, [read(builder, args[0], i * step, group.lanes) for i in range(group.count)]
    )


def _storer(pointer: Any, group: Any, step_bytes: int) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        for i, register in enumerate(cgutils.unpack_tuple(builder, args[1])):
            _write(builder, args[0], i * _values_in(step_bytes, pointer), register)

    return types.none(pointer, VectorsType(pointer.dtype, group.count)), generate


@_counted
def load(_: Any, pointer: Any, count: Any) -> Any:
    """`count` consecutive registers."""
    return _loader(pointer, count, REGISTER_BYTES)


@_counted
def load_lines(_: Any, tile: Any, count: Any) -> Any:
    """One register from each of `count` lines."""
    return _loader(tile, count, LINE_STRIDE_BYTES)


@intrinsic
def store(_: Any, pointer: Any, group: Any) -> Any:
    return _storer(pointer, group, REGISTER_BYTES)


@intrinsic
def store_lines(_: Any, tile: Any, group: Any) -> Any:
    return _storer(tile, group, LINE_STRIDE_BYTES)


@_counted
def filled(_: Any, like: Any, value: Any, count: Any) -> Any:
    """`count` registers of `like`'s precision with `value` in every lane."""
    group = VectorsType(like.dtype, _known(count))
    return group(like, value, count), lambda context, builder, _, args: cgutils.pack_array(
        builder, _registers(context, builder, args[1], value, group)
    )


@_counted
def broadcast_each(_: Any, like: Any, values: Any, count: Any) -> Any:
    """One register of `like`'s precision for each of the first `count` values."""
    group = VectorsType(like.dtype, _known(count))

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        scalars = [builder.load(builder.gep(args[1], [_I64(i)])) for i in range(group.count)]
        return cgutils.pack_array(
            builder, [_registers(context, builder, s, values.dtype, group)[0] for s in scalars]
        )

    return group(like, values, count), generate


@intrinsic
def store_apart(_: Any, pointer: Any, step: Any, group: Any) -> Any:
    """Store the registers `step` values apart."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        for i, register in enumerate(cgutils.unpack_tuple(builder, args[2])):
            _write(builder, builder.gep(args[0], [builder.mul(args[1], _I64(i))]), 0, register)

    return types.none(pointer, types.intp, group), generate


def _masked(builder: Any, pointer: Any, offset: int, size: Any, lanes: int, value: Any) -> Any:
    """Store `value` from `pointer[offset]` on, or load if it is None, but only below `size`."""
    vector = ir.VectorType(ir.DoubleType(), lanes)
    places = ir.VectorType(_I32, lanes)(list(range(offset, offset + lanes)))
    mask = builder.icmp_signed("<", places, _repeat(builder, builder.trunc(size, _I32), lanes))
    at = builder.bitcast(builder.gep(pointer, [_I64(offset)]), vector.as_pointer())
    if value is None:
        name, result, args = "load", vector, [at, _I32(8), mask, vector(None)]
    else:
        name, result, args = "store", ir.VoidType(), [value, at, _I32(8), mask]
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(result, [arg.type for arg in args]),
        f"llvm.masked.{name}.v{lanes}f64.p0v{lanes}f64",
    )
    return builder.call(function, args)


@_counted
def load_some(_: Any, like: Any, values: Any, size: Any, count: Any) -> Any:
    """`count` registers of `like`'s precision: `size` float64 values, and then zeros."""
    group = VectorsType(like.dtype, _known(count))

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        parts = [
            _masked(builder, args[1], i * group.lanes, args[2], group.lanes, None)
            for i in range(group.count)
        ]
        return cgutils.pack_array(
            builder, [_convert(builder, part, types.float64, group.register) for part in parts]
        )

    return group(like, DOUBLES, types.intp, count), generate


@intrinsic
def add_some(_: Any, sums: Any, size: Any, group: Any, factor: Any) -> Any:
    """Add `factor` times lane i, counting through the registers, to `sums[i]` for i < `size`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        factors = _repeat(builder, args[3], group.lanes)
        for i, register in enumerate(cgutils.unpack_tuple(builder, args[2])):
            place = args[0], i * group.lanes, args[1], group.lanes
            part = _convert(builder, register, group.dtype, factors.type)
            part = builder.fmul(part, factors, flags=["contract"])
            after = builder.fadd(_masked(builder, *place, None), part, flags=["contract"])
            _masked(builder, *place, after)

    return types.none(DOUBLES, types.intp, group, types.float64), generate


@intrinsic
def gather(_: Any, pointer: Any, indices: Any) -> Any:
    """One register of `pointer[indices[0]], pointer[indices[1]], ...`."""
    group = VectorsType(pointer.dtype, 1)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        register = group.register(None)
        for i in range(group.lanes):
            index = builder.load(builder.gep(args[1], [_I64(i)]))
            value = builder.load(builder.gep(args[0], [index]))
            register = builder.insert_element(register, value, _I32(i))
        return cgutils.pack_array(builder, [register])

    return group(pointer, indices), generate


@_counted
def load_transposed(_: Any, like: Any, source: Any, step: Any, count: Any) -> Any:
    """Register j holds value j of consecutive rows, converted to `like`'s precision.

    Rows start at `source`, `step` values apart, and `count` adjacent values are read from each.
    """
    group = VectorsType(like.dtype, _known(count))
    is_dense = getattr(step, "literal_value", None) == group.count

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if is_dense:
            parts = [read(builder, args[1], 0, group.count * group.lanes)]
        else:
            offsets = [builder.mul(args[2], _I64(i)) for i in range(group.lanes)]
            parts = [read(builder, builder.gep(args[1], [o]), 0, group.count) for o in offsets]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        (rows,) = parts
        columns = [
            shuffle(builder, rows, rows, range(j, rows.type.count, group.count))
            for j in range(group.count)
        ]
        return cgutils.pack_array(
            builder, [_convert(builder, c, source.dtype, group.register) for c in columns]
        )

    return group(like, source, step, count), generate


def _convert(builder: Any, vector: Any, dtype: Any, register: Any) -> Any:
    if isinstance(dtype, types.Integer):
        return (builder.sitofp if dtype.signed else builder.uitofp)(vector, register)
    if vector.type == register:
        return vector
    return (builder.fpext if dtype == types.float32 else builder.fptrunc)(vector, register)


# Comparisons. A NaN compares as false.


@intrinsic
def where_above(_: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `value > limit`, else `otherwise`."""
    return lanewise(
        lambda builder, a, b, *picks: builder.select(builder.fcmp_ordered(">", a, b), *picks),
        *(value, limit, then, otherwise),
    )


@intrinsic
def where_known(_: Any, value: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `value` is not NaN, else `otherwise`."""
    return lanewise(
        lambda builder, a, *picks: builder.select(builder.fcmp_ordered("ord", a, a), *picks),
        *(value, then, otherwise),
    )


@intrinsic
def bits_above(_: Any, group: Any, limit: Any) -> Any:
    """An integer with bit i set if lane i, counting through the registers, is above `limit`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits, bound = _I64(0), _registers(context, builder, args[1], limit, group)[0]
        for i, register in enumerate(cgutils.unpack_tuple(builder, args[0])):
            mask = builder.bitcast(
                builder.fcmp_ordered(">", register, bound), ir.IntType(group.lanes)
            )
            bits = builder.or_(bits, builder.shl(builder.zext(mask, _I64), _I64(i * group.lanes)))
        return bits

    return types.int64(group, limit), generate


@intrinsic
def list_bits(_: Any, bits: Any, first: Any, out: Any) -> Any:
    """Write `first` plus the position of each set bit of the lowest byte. It writes 8 indices."""
    row = ir.VectorType(ir.IntType(8), 8)
    positions = bytearray().join(
        bytes(i for i in range(8) if byte >> i & 1).ljust(8, b"\0") for byte in range(256)
    )

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        table = context.insert_unique_const(
            builder.module, "bit_positions", cgutils.make_bytearray(positions)
        )
        at = builder.gep(
            builder.bitcast(table, row.as_pointer()), [builder.and_(args[0], _I64(255))]
        )
        indices = builder.zext(builder.load(at, align=1), ir.VectorType(_I32, 8))
        _write(
            builder,
            args[2],
            0,
            builder.add(indices, _repeat(builder, builder.trunc(args[1], _I32), 8)),
        )

    return types.none(types.int64, types.intp, out), generate


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""
    return bits(bits), lambda context, builder, _, args: builder.cttz(args[0], cgutils.true_bit)


# Across registers and lanes.


def _outer(rows: Any, columns: Any, keep: Callable[[int, int], bool]) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        left, right = (cgutils.unpack_tuple(builder, group) for group in args[1:])
        block = cgutils.unpack_tuple(builder, args[0])
        for j, b in enumerate(right):
            for i, a in enumerate(left):
                if keep(i, j):
                    product = builder.fmul(a, b, flags=["contract"])
                    block[4 * j + i] = builder.fadd(block[4 * j + i], product, flags=["contract"])
        return cgutils.pack_array(builder, block)

    return generate


@intrinsic
def add_outer(_: Any, block: Any, rows: Any, columns: Any) -> Any:
    """`block` with `rows[i] * columns[j]` added to register `4 * j + i`."""
    return block(block, rows, columns), _outer(rows, columns, lambda i, j: True)


@intrinsic
def add_outer_by_rows(_: Any, block: Any, rows: Any, columns: Any) -> Any:
    """As `add_outer`, in an order that needs only one of `rows` in a register at a time."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = args[0]
        for row in range(rows.count):
            add_row = _outer(rows, columns, lambda i, _, row=row: i == row)  # type: ignore[misc]
            result = add_row(context, builder, signature, [result, *args[1:]])
        return result

    return block(block, rows, columns), generate


@intrinsic
def add_lower_outer(_: Any, block: Any, rows: Any, columns: Any) -> Any:
    """As `add_outer`, for j <= i only."""
    return block(block, rows, columns), _outer(rows, columns, lambda i, j: j <= i)


def _fold(builder: Any, group: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    first, *others = cgutils.unpack_tuple(builder, value)
    for register in others:
        first = combine(first, register)
    while (half := first.type.count // 2) > 0:
        low, high = (shuffle(builder, first, first, range(s, s + half)) for s in (0, half))
        first = combine(low, high)
    scalar = builder.extract_element(first, _I32(0))
    return scalar if group.dtype == types.float64 else builder.fpext(scalar, ir.DoubleType())


@intrinsic
def total(_: Any, group: Any) -> Any:
    """The sum of all lanes of all registers."""
    return types.float64(group), lambda context, builder, _, args: _fold(
        builder, group, args[0], builder.fadd
    )


@intrinsic
def largest(_: Any, group: Any) -> Any:
    """The greatest of all lanes of all registers."""
    return types.float64(group), lambda context, builder, _, args: _fold(
        builder, group, args[0], lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@intrinsic
def add_totals(_: Any, sums: Any, group: Any, factor: Any) -> Any:
    """Add `factor` times the sum of register i's lanes to `sums[i]`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        # Summing neighbours of two registers at a time shares the shuffles among all of them.
        parts = cgutils.unpack_tuple(builder, args[1])
        for _ in range(group.lanes.bit_length() - 1):
            parts += [parts[0].type(None)] * (len(parts) % 2)
            parts = [
                builder.fadd(
                    *(shuffle(builder, a, b, range(s, 2 * group.lanes, 2)) for s in (0, 1))
                )
                for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        for i, part in enumerate(parts):
            used = min(group.lanes, group.count - i * group.lanes)
            doubles = ir.VectorType(ir.DoubleType(), used)
            part = _convert(
                builder, shuffle(builder, part, part, range(used)), group.dtype, doubles
            )
            part = builder.fmul(part, _repeat(builder, args[2], used), flags=["contract"])
            before = read(builder, args[0], i * group.lanes, used)
            _write(
                builder, args[0], i * group.lanes, builder.fadd(before, part, flags=["contract"])
            )

    return types.none(DOUBLES, group, types.float64), generate

"""C structs inside flat float64 arrays, readable by field name from Python and compiled code.

A buffer is a header, then its arrays, then the buffers nested in it. The header holds the scalar
fields, and the offset and shape of the others. A checksum seals all of the header that never
changes. A buffer holds no address, so it can be copied, stacked or sent elsewhere.
"""

import inspect
import operator
import typing
import zlib
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from .jit import helper, jitable, portable
from .memory import (
    COUNTERS,
    DOUBLES,
    INDICES,
    MATRIX,
    Counters,
    Doubles,
    Indices,
    Matrix,
    address_of,
)

_Scalar = TypeVar("_Scalar", int, bool)
Fixed = Annotated[_Scalar, "fixed"]
"""A whole number that the plan sets for good, because sizes and bounds depend on it."""

_ALIGNMENT = 8  # float64 values in a cache line
# Every header starts with its checksum, its class's tag, the buffer's size with and without the
# nested buffers, and the length of the part that the checksum covers.
_CHECKSUM, _TAG, _SIZE, _OWN_SIZE, _SEALED, _FIRST_FIELD = range(6)
_VARIABLES = {int: types.intp, float: types.float64, bool: types.boolean}
_SCALARS = _VARIABLES | {Fixed[int]: types.intp, Fixed[bool]: types.boolean}
_ARRAYS = {Doubles: DOUBLES, Indices: INDICES, Counters: COUNTERS, Matrix: MATRIX}


def aligned(size: int) -> int:
    """The values that an array field of this size covers, padding included."""
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _aligned_zeros(size: int) -> np.ndarray:
    memory = np.zeros(size + _ALIGNMENT)
    skip = -memory.ctypes.data // 8 % _ALIGNMENT
    return memory[skip : skip + size]


@dataclass(frozen=True)
class Plan:
    """A buffer not yet allocated: its size, and where its header values go. The rest is zero."""

    size: int
    places: np.ndarray
    values: np.ndarray

    def allocate(self) -> np.ndarray:
        buffer = _aligned_zeros(self.size)
        buffer[self.places] = self.values
        return buffer

    def allocate_many(self, count: int) -> np.ndarray:
        """One buffer a row."""
        buffers = _aligned_zeros(count * self.size).reshape(count, self.size)
        buffers[:, self.places] = self.values
        return buffers


class Buffer:
    """Subclasses annotate their fields. `Subclass(array)` is a view, in either language.

    A field is a scalar, an array, a buffer, or a `list` of buffers of one plan. A view of an array
    from outside must be found `valid` before it is used.
    """

    _fields: ClassVar[dict[str, tuple[int, Any]]]  # each field's header slot and annotation
    _layout: ClassVar[list[tuple[str, int, bool, bool]]]  # annotations are slow to look up
    _sealed: ClassVar[int]
    _header_size: ClassVar[int]
    tag: ClassVar[int]

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __init_subclass__(cls) -> None:
        cls._fields, cls._sealed, slot = {}, _FIRST_FIELD, _FIRST_FIELD
        for name, annotation in sorted(inspect.get_annotations(cls).items(), key=_place_in_header):
            cls._fields[name] = slot, annotation
            setattr(cls, name, _python_field(slot, annotation))
            slot += 1 if annotation in _SCALARS else 3
            if annotation not in _VARIABLES:
                cls._sealed = slot
        cls._layout = [
            (name, at, a in _SCALARS, a in _ARRAYS) for name, (at, a) in cls._fields.items()
        ]
        cls._header_size = aligned(slot)
        cls.tag = zlib.crc32(repr((cls.__name__, *cls._fields)).encode())
        _CLASSES[cls.__name__] = cls
        _define_view(cls)

    @classmethod
    def plan(cls, **fields: Any) -> Plan:
        """Lay out a buffer from each scalar's value, array's shape and nested buffer's plan."""
        size, header, nested = cls.lay_out(fields)
        places, values = [np.arange(len(header))], []
        for start, plans in nested:
            for i, plan in enumerate(plans):
                places.append(plan.places + (start + i * plan.size))
                values.append(plan.values)
        return Plan(size, np.concatenate(places), np.concatenate([header, *values], dtype=float))

    @classmethod
    def lay_out(cls, fields: dict[str, Any]) -> tuple[int, list[float], list[tuple[int, Any]]]:
        """The size, the header, and where each list of nested plans starts.

        The C library gets this, and each function that makes a plan, by way of `symbolic`.
        """
        header: list[float] = [0] * cls._header_size
        end = header[_OWN_SIZE] = cls._header_size
        nested = []
        for name, slot, is_scalar, is_array in cls._layout:
            if is_scalar:
                header[slot] = fields.get(name, 0)
            elif is_array:
                is_matrix = cls._fields[name][1] is Matrix
                rows, columns = fields[name] if is_matrix else (1, fields[name])
                header[slot : slot + 3] = end, rows, columns
                end = header[_OWN_SIZE] = end + aligned(rows * columns)
            else:
                plans = fields[name] if isinstance(fields[name], list) else [fields[name]]
                each = plans[0].size if len(plans) else 0
                header[slot : slot + 3] = end, len(plans), each
                nested.append((end, plans))
                end += len(plans) * each
        header[_TAG], header[_SIZE], header[_SEALED] = cls.tag, end, cls._sealed
        header[_CHECKSUM] = sum(map(operator.mul, range(cls._sealed), header))
        return end, header, nested

    @classmethod
    def checked(cls, array: Any) -> Self:
        """A view of an array from outside, for Python."""
        is_vector = isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype == np.float64
        if not (is_vector and is_whole(array, cls.tag)):
            raise ValueError(f"this is not a {cls.__name__.lower()} as its allocator made it")
        return cls(array)

    @classmethod
    def slot(cls, name: str) -> int:
        """Where in the header a scalar is, or another field's offset, rows and columns are."""
        return cls._fields[name][0]


_CLASSES: dict[str, type[Buffer]] = {}


def _place_in_header(field: tuple[str, Any]) -> int:
    """Fixed scalars and arrays, then nested buffers, then the scalars that are not sealed."""
    _, annotation = field
    return 2 if annotation in _VARIABLES else 0 if annotation in _SCALARS | _ARRAYS else 1


def _element(annotation: Any) -> Any:
    """What a list holds, or what `Fixed` wraps."""
    return (typing.get_args(annotation) or [annotation])[0]


def _python_field(slot: int, annotation: Any) -> property:
    element = _element(annotation)

    def set_scalar(view: Buffer, value: float) -> None:
        view.array[slot] = value

    def get_array(view: Buffer) -> Any:
        start, rows, columns = map(int, view.array[slot : slot + 3].tolist())
        return shaped(view.array[start : start + rows * columns], rows, columns)

    if annotation in _SCALARS:
        return property(lambda view: element(view.array.item(slot)), set_scalar)
    if annotation is Matrix:
        shaped: Any = np.ndarray.reshape
    elif annotation in _ARRAYS:
        shaped = lambda values, *_: values  # noqa: E731
    elif element is annotation:
        shaped = lambda values, *_: element(values)  # noqa: E731
    else:
        shaped = lambda values, *shape: [*map(element, values.reshape(shape))]  # noqa: E731
    return property(get_array)


class _ViewType(types.Type):
    """In compiled code a view is one pointer, to the header. A list is a view of its first."""


@register_model(_ViewType)
class _ViewModel(models.PrimitiveModel):
    def __init__(self, manager: Any, view_type: Any) -> None:
        super().__init__(manager, view_type, manager.lookup(DOUBLES).get_value_type())


def numba_type(annotation: Any) -> Any:
    """The type of a field or an argument with this annotation."""
    if known := (_SCALARS | _ARRAYS).get(annotation):
        return known
    if issubclass(element := _element(annotation), Buffer):
        return _ViewType(element.__name__)
    members = map(numba_type, inspect.get_annotations(annotation).values())
    return types.BaseTuple.from_types(list(members), annotation)


def _field(view_type: Any, name: str) -> tuple[int, Any]:
    slot, annotation = _CLASSES[view_type.name]._fields[name]
    return slot, numba_type(annotation)


def _slot(builder: Any, header: Any, slot: int) -> Any:
    return builder.gep(header, [cgutils.intp_t(slot)])


def _whole_number(builder: Any, header: Any, slot: int) -> Any:
    return builder.fptosi(builder.load(_slot(builder, header, slot)), cgutils.intp_t)


@templates.infer_getattr
class _FieldTypes(templates.AttributeTemplate):
    key = _ViewType

    def generic_resolve(self, view_type: Any, name: str) -> Any:
        return _field(view_type, name)[1]


@lower_getattr_generic(_ViewType)
def _get_field(context: Any, builder: Any, view_type: Any, header: Any, name: str) -> Any:
    slot, kind = _field(view_type, name)
    if kind in _SCALARS.values():
        value = builder.load(_slot(builder, header, slot))
        return context.cast(builder, value, types.float64, kind)
    data = builder.gep(header, [_whole_number(builder, header, slot)])
    if kind != MATRIX:
        return builder.bitcast(data, context.get_value_type(kind))
    return cgutils.make_anonymous_struct(builder, [data, _whole_number(builder, header, slot + 2)])


@lower_setattr_generic(_ViewType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    slot, _ = _field(signature.args[0], name)
    value = context.cast(builder, args[1], signature.args[1], types.float64)
    builder.store(value, _slot(builder, args[0], slot))


@type_callable(operator.getitem)
def _type_item(_: Any) -> Any:
    return lambda views, index: views(views, types.intp) if isinstance(views, _ViewType) else None


@lower_builtin(operator.getitem, _ViewType, types.intp)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [builder.mul(args[1], _whole_number(builder, args[0], _SIZE))])


def _define_view(cls: type[Buffer]) -> None:
    """A view of anything but a writable vector with this class's tag and its own size is null."""
    type_callable(cls)(lambda _: lambda array: _ViewType(cls.__name__))

    @lower_builtin(cls, types.Any)
    def view(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, null = signature.args[0], context.get_constant_null(DOUBLES)
        is_array = isinstance(kind, types.Array) and kind.mutable
        if not (is_array and kind.ndim == 1 and kind.dtype == types.float64):
            return null
        array = context.make_array(kind)(context, builder, args[0])
        stride, size = builder.extract_value(array.strides, 0), array.nitems
        result = cgutils.alloca_once_value(builder, null)
        is_dense = builder.icmp_signed("==", stride, stride.type(8))
        has_header = builder.icmp_signed(">=", size, size.type(cls._header_size))
        with builder.if_then(builder.and_(is_dense, has_header)):
            tag, stated = (builder.load(_slot(builder, array.data, s)) for s in (_TAG, _SIZE))
            is_tagged = builder.fcmp_ordered("==", tag, tag.type(cls.tag))
            is_complete = builder.fcmp_ordered("==", stated, builder.sitofp(size, stated.type))
            with builder.if_then(builder.and_(is_tagged, is_complete)):
                builder.store(array.data, result)
        return builder.load(result)


@portable
def _is_sealed(values: Any) -> bool:
    """Whether every header in a buffer has its checksum. Each one leads to the next."""
    at, size = 0, int(values[_SIZE])
    while at < size:
        checksum, sealed = 0.0, values[at + _SEALED]
        if not _FIRST_FIELD <= sealed <= size - at:
            return False
        for i in range(1, int(sealed)):
            checksum += i * values[at + i]
        if checksum != values[at + _CHECKSUM]:
            return False
        at += int(values[at + _OWN_SIZE])
    return True


@jitable
def is_whole(array: np.ndarray, tag: int) -> bool:
    """`valid` for a vector, in Python or in a user's compiled code."""
    is_tagged = len(array) > _FIRST_FIELD and array[_TAG] == tag and array[_SIZE] == len(array)
    return is_tagged and _is_sealed(array)


@intrinsic
def _header(_: Any, view: Any) -> Any:
    return DOUBLES(view), lambda context, builder, _, args: args[0]


@intrinsic
def extent(_: Any, view: Any) -> Any:
    """A buffer's address and its size in bytes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        size = builder.mul(_whole_number(builder, args[0], _SIZE), cgutils.intp_t(8))
        return cgutils.pack_array(builder, [builder.ptrtoint(args[0], cgutils.intp_t), size])

    return types.UniTuple(types.intp, 2)(view), generate


@helper
def valid(view: Any) -> bool:
    """Whether this is a view of a whole buffer of its class, with undamaged headers."""
    return address_of(_header(view)) != 0 and _is_sealed(_header(view))


@intrinsic
def assign(_: Any, source: Any, target: Any) -> Any:
    """Copy one buffer over another of the same plan."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        cgutils.raw_memmove(builder, args[1], args[0], _whole_number(builder, args[0], _SIZE), 8)

    return types.none(source, source), generate

"""C structs inside flat float64 arrays, readable by field name from Python and compiled code.

A buffer starts with a header: its class's tag, its size, its scalar fields, and the offset and
shape of each array field. It holds no address, so it can be copied, stacked or sent elsewhere.
"""

import inspect
import math
import zlib
from dataclasses import dataclass
from typing import Any, ClassVar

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

from .memory import DOUBLES, INDICES, MATRIX, Doubles, Indices, Matrix

_ALIGNMENT = 8  # float64 values in a cache line
_TAG, _SIZE = 0, 1
_SCALARS = {int: types.intp, float: types.float64, bool: types.boolean}
_ARRAYS = {Doubles: DOUBLES, Indices: INDICES, Matrix: MATRIX}


def _aligned(size: int) -> int:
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

    In compiled code a view of anything but a whole buffer of that class is not `valid`.
    """

    _fields: ClassVar[dict[str, tuple[int, Any]]]  # each field's header slot and annotation
    _header_size: ClassVar[int]
    _tag: ClassVar[float]

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __init_subclass__(cls) -> None:
        cls._fields, slot = {}, _SIZE + 1
        for name, annotation in inspect.get_annotations(cls).items():
            cls._fields[name] = slot, annotation
            setattr(cls, name, _python_field(slot, annotation))
            slot += 1 if annotation in _SCALARS else 3
        cls._header_size = _aligned(slot)
        cls._tag = math.pi * zlib.crc32(repr((cls.__name__, *cls._fields)).encode())
        _CLASSES[cls.__name__] = cls
        _define_view(cls)

    @classmethod
    def plan(cls, **fields: Any) -> Plan:
        """Lay out a buffer from each scalar's value, array's shape and nested buffer's plan."""
        header, end = np.zeros(cls._header_size), cls._header_size
        places, values = [np.arange(end)], [header]
        for name, (slot, annotation) in cls._fields.items():
            if annotation in _SCALARS:
                header[slot] = fields.get(name, 0)
                continue
            shape = fields[name]
            if isinstance(shape, Plan):
                places.append(shape.places + end)
                values.append(shape.values)
                shape = shape.size
            rows, columns = shape if annotation is Matrix else (1, shape)
            header[slot : slot + 3] = end, rows, columns
            end += _aligned(rows * columns)
        header[_TAG], header[_SIZE] = cls._tag, end
        return Plan(end, np.concatenate(places), np.concatenate(values))


_CLASSES: dict[str, type[Buffer]] = {}


def _python_field(slot: int, annotation: Any) -> property:
    def set_scalar(view: Buffer, value: float) -> None:
        view.array[slot] = value

    def get_array(view: Buffer) -> Any:
        start, rows, columns = map(int, view.array[slot : slot + 3].tolist())
        values = view.array[start : start + rows * columns]
        if annotation is Matrix:
            return values.reshape(rows, columns)
        return values if annotation in _ARRAYS else annotation(values)

    if annotation in _SCALARS:
        return property(lambda view: annotation(view.array.item(slot)), set_scalar)
    return property(get_array)


class _ViewType(types.Type):
    """In compiled code a view is one pointer, to the header."""


@register_model(_ViewType)
class _ViewModel(models.PrimitiveModel):
    def __init__(self, manager: Any, view_type: Any) -> None:
        super().__init__(manager, view_type, manager.lookup(DOUBLES).get_value_type())


def _field(view_type: Any, name: str) -> tuple[int, Any]:
    slot, annotation = _CLASSES[view_type.name]._fields[name]
    return slot, (_SCALARS | _ARRAYS).get(annotation) or _ViewType(annotation.__name__)


def _slot(builder: Any, header: Any, slot: int) -> Any:
    return builder.gep(header, [cgutils.intp_t(slot)])


@templates.infer_getattr
class _FieldTypes(templates.AttributeTemplate):
    key = _ViewType

    def generic_resolve(self, view_type: Any, name: str) -> Any:
        return _field(view_type, name)[1]


@lower_getattr_generic(_ViewType)
def _get_field(context: Any, builder: Any, view_type: Any, header: Any, name: str) -> Any:
    slot, kind = _field(view_type, name)
    value = builder.load(_slot(builder, header, slot))
    if kind in _SCALARS.values():
        return context.cast(builder, value, types.float64, kind)
    data = builder.gep(header, [builder.fptosi(value, cgutils.intp_t)])
    if kind != MATRIX:
        return builder.bitcast(data, context.get_value_type(kind))
    columns = builder.fptosi(builder.load(_slot(builder, header, slot + 2)), cgutils.intp_t)
    return cgutils.make_anonymous_struct(builder, [data, columns])


@lower_setattr_generic(_ViewType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    slot, _ = _field(signature.args[0], name)
    value = context.cast(builder, args[1], signature.args[1], types.float64)
    builder.store(value, _slot(builder, args[0], slot))


def _define_view(cls: type[Buffer]) -> None:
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
            is_tagged = builder.fcmp_ordered("==", tag, tag.type(cls._tag))
            is_whole = builder.fcmp_ordered("==", stated, builder.sitofp(size, stated.type))
            with builder.if_then(builder.and_(is_tagged, is_whole)):
                builder.store(array.data, result)
        return builder.load(result)


@intrinsic
def valid(_: Any, view: Any) -> Any:
    return types.boolean(view), lambda context, builder, _, args: cgutils.is_not_null(
        builder, args[0]
    )


@intrinsic
def assign(_: Any, source: Any, target: Any) -> Any:
    """Copy one buffer over another of the same plan."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        size = builder.fptosi(builder.load(_slot(builder, args[0], _SIZE)), cgutils.intp_t)
        cgutils.raw_memmove(builder, args[1], args[0], size, 8)

    return types.none(source, source), generate

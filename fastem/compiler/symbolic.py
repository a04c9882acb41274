"""Run Python arithmetic on numbers that are not yet known, and keep it as C statements.

Overloaded operators record most of it. Python lets no class overload `x if c else y`, `and`, `or`,
`not`, `min` or a tuple's index, so `call` runs a function of this package from its source, with
those rewritten. An `if` statement may depend on an unknown if it only updates variables, as `+=`
does. One that only raises is left out, so the C code must check its arguments beforehand. Any other
statement that depends on an unknown raises TypeError.

Every number becomes a double. That is exact below 2**53, and a larger size cannot wrap around.
"""

import ast
import functools
import inspect
import math
import operator
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from .buffers import Buffer

_PACKAGE = __name__.partition(".")[0] + "."


class Program:
    """Straight-line C, in which each distinct expression is computed once."""

    def __init__(self) -> None:
        self._numbers: dict[str, Number] = {}

    def define(self, template: str, *operands: Any) -> "Number":
        text = template.format(*map(spelt, operands))
        return self._numbers.setdefault(text, Number(self, f"v{len(self._numbers)}"))

    def statements(self) -> list[str]:
        return [f"const double {each.name} = {text};" for text, each in self._numbers.items()]


def spelt(value: Any) -> str:
    """A known or unknown number in C."""
    if isinstance(value, Number):
        return value.name
    return f"({float(value)!r})".replace("inf", "INFINITY")


def _operator(template: str) -> Any:
    return lambda self, *others: self.program.define(template, self, *others)


class Number:
    def __init__(self, program: Program, name: str) -> None:
        self.program, self.name = program, name

    __add__ = __radd__ = _operator("{} + {}")
    __sub__, __rsub__, __neg__ = map(_operator, ("{} - {}", "{1} - {0}", "0 - {}"))
    __mul__, __truediv__, __rtruediv__ = map(_operator, ("{} * {}", "{} / {}", "{1} / {0}"))
    __floordiv__, __rfloordiv__ = map(_operator, ("floor({} / {})", "floor({1} / {0})"))
    __or__ = __ror__ = _operator("(int64_t){} | (int64_t){}")
    __and__ = __rand__ = _operator("(int64_t){} & (int64_t){}")
    __mod__ = _operator("{0} - {1} * floor({0} / {1})")
    __lt__, __le__, __gt__, __ge__ = (_operator(f"{{}} {s} {{}}") for s in ("<", "<=", ">", ">="))
    __eq__, __ne__ = _operator("{} == {}"), _operator("{} != {}")

    def __rmul__(self, other: Any) -> Any:
        return _Repeated(other, self) if isinstance(other, list) else self * other

    def __rshift__(self, bits: int) -> Any:
        return self // 2**bits

    def __pow__(self, exponent: int) -> Any:
        return math.prod([self] * exponent)

    def __bool__(self) -> bool:
        raise TypeError("a statement depends on an unknown number: use `x if condition else y`")


class _Repeated(list):
    """`[item] * times`."""

    def __init__(self, items: list[Any], times: Number) -> None:
        (item,) = items
        super().__init__([item])
        self.times = times


class _Cases:
    """One of some objects that are not numbers. What is done to it is done to each."""

    def __init__(self, index: Number, options: Sequence[Any]) -> None:
        self.index, self.options = index, options

    def each(self, function: Callable[[Any], Any]) -> Any:
        return _pick(self.index, [function(option) for option in self.options])

    def __eq__(self, other: object) -> Any:
        return self.each(lambda option: option == other)

    def __ne__(self, other: object) -> Any:
        return self.each(lambda option: option != other)

    __bool__ = Number.__bool__


def _pick(index: Number, options: Sequence[Any]) -> Any:
    """`options[index]`. An index out of range gives the last."""
    result = options[-1]
    if all(option is result for option in options):
        return result
    if isinstance(result, tuple):
        members = (_pick(index, column) for column in zip(*options, strict=True))
        return getattr(result, "_make", tuple)(members)
    if not isinstance(result, Number | int | float):
        return _Cases(index, options)
    for i, option in enumerate(options):
        if option is not options[-1]:
            result = index.program.define("{} == {} ? {} : {}", index, i, option, result)
    return result


def _choose(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if isinstance(condition, Number):
        return _pick(condition == 0, [if_true(), if_false()])
    return if_true() if condition else if_false()


def _and(first: Any, second: Callable[[], Any]) -> Any:
    return _choose(first, second, lambda: first)


def _or(first: Any, second: Callable[[], Any]) -> Any:
    return _choose(first, lambda: first, second)


def _not(value: Any) -> Any:
    return _choose(value, lambda: False, lambda: True)


def _item(container: Any, index: Any) -> Any:
    if isinstance(container, _Cases):
        return container.each(lambda option: _item(option, index))
    if isinstance(index, _Cases):
        return index.each(lambda option: _item(container, option))
    return _pick(index, container) if isinstance(index, Number) else container[index]


def _attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, _Cases):
        return owner.each(lambda option: _attribute(option, name))
    if isinstance(field := getattr(type(owner), name, None), property):
        return call(field.fget, owner)
    return getattr(owner, name)


def _extreme(is_better: Callable[[Any, Any], Any], *values: Any) -> Any:
    def better(a: Any, b: Any) -> Any:
        return _choose(is_better(b, a), lambda: b, lambda: a)

    return functools.reduce(better, values if len(values) > 1 else values[0])


class Layout:
    """What `Buffer.plan` gives here: a header, and where each nested layout starts and repeats."""

    def __init__(self, kind: type[Buffer], /, **fields: Any) -> None:
        self.size, self.header, nested = call(kind.lay_out, fields)
        self.nested = [(start, plans[0], call(len, plans)) for start, plans in nested if plans]


_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    min: functools.partial(_extreme, operator.lt),
    max: functools.partial(_extreme, operator.gt),
    int: lambda x: x.program.define("trunc({})", x) if isinstance(x, Number) else int(x),
    float: lambda x: x if isinstance(x, Number) else float(x),
    bool: lambda x: x != 0 if isinstance(x, Number) else bool(x),
    len: lambda items: items.times if isinstance(items, _Repeated) else len(items),
    vars(Buffer)["plan"].__func__: Layout,
}


def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Call a function whose arguments may be, or hold, `Number`s."""
    if isinstance(function, _Cases):
        return function.each(lambda option: call(option, *args, **keywords))
    if inspect.ismethod(function):
        return call(function.__func__, function.__self__, *args, **keywords)
    if function in _SUBSTITUTES:
        return _SUBSTITUTES[function](*args, **keywords)
    if not inspect.isclass(function):
        function = inspect.unwrap(getattr(function, "plain", function))  # portable, or cached
    return (_rewritten(function) if inspect.isfunction(function) else function)(*args, **keywords)


@functools.cache
def _rewritten(function: Any) -> Any:
    if not function.__module__.startswith(_PACKAGE):
        return function
    if "<locals>" in function.__qualname__:
        return function  # it was rewritten with the function that holds it
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    definition.decorator_list = []
    definition.body = _Rewriter().visit(ast.Module(definition.body, [])).body
    module = ast.fix_missing_locations(ast.Module([definition], []))
    ast.increment_lineno(module, function.__code__.co_firstlineno - 1)
    hooks = call, _choose, _and, _or, _not, _item, _attribute
    namespace = function.__globals__ | {f"_hook_{hook.__name__}": hook for hook in hooks}
    exec(compile(module, function.__code__.co_filename, "exec"), namespace)
    return namespace[definition.name]


def _hook(hook: Callable[..., Any], *args: Any, keywords: Any = ()) -> ast.Call:
    return ast.Call(ast.Name(f"_hook_{hook.__name__}", ast.Load()), list(args), list(keywords))


def _delayed(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)


def _is_update(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name)


def _updates(condition: ast.expr, if_true: list[Any], if_false: list[Any]) -> list[ast.stmt]:
    """`if c: x += y` becomes `x = x + y if c else x`."""
    statements: list[ast.stmt] = [ast.Assign([ast.Name("_condition", ast.Store())], condition)]
    for update in if_true + if_false:
        old = ast.Name(update.target.id, ast.Load())
        new = ast.BinOp(old, update.op, update.value)
        values = map(_delayed, (new, old) if update in if_true else (old, new))
        choice = _hook(_choose, ast.Name("_condition", ast.Load()), *values)
        statements.append(ast.Assign([update.target], choice))
    return statements


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: Any) -> Any:
        match node := self.generic_visit(node):
            case ast.If(_, [ast.Raise()], []):
                return ast.Pass()
            case ast.If(condition, body, orelse) if all(map(_is_update, body + orelse)):
                return _updates(condition, body, orelse)
            case ast.IfExp(condition, if_true, if_false):
                return _hook(_choose, condition, _delayed(if_true), _delayed(if_false))
            case ast.BoolOp(ast.And(), values):
                return functools.reduce(lambda a, b: _hook(_and, a, _delayed(b)), values)
            case ast.BoolOp(ast.Or(), values):
                return functools.reduce(lambda a, b: _hook(_or, a, _delayed(b)), values)
            case ast.UnaryOp(ast.Not(), value):
                return _hook(_not, value)
            case ast.Call(function, args, keywords):
                return _hook(call, function, *args, keywords=keywords)
            case ast.Attribute(owner, name, ast.Load()):
                return _hook(_attribute, owner, ast.Constant(name))
            case ast.Subscript(container, index, ast.Load()):
                return _hook(_item, container, index)
        return node

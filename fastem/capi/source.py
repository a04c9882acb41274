"""Write the library's C source: set-up from Python's plans, the kernel table, and the exports."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..compiler.symbolic import Layout, Program, call, spelt
from ..compiler.table import row_symbol
from ..core.model.kinds import KINDS
from ..core.status import MESSAGES, NOT_LOADED
from .options import PLANS, Contents, Options, status_of

WRONG_PROCESSOR = -100
_MESSAGES = MESSAGES | {
    WRONG_PROCESSOR: "this library was built for instructions that this processor lacks",
}
_NOT_BUILT = "the library was built without the code for this covariance type or option"
_FAILURES = {"int64_t": "FASTEM_WRONG_PROCESSOR", "double": "NAN", "double *": "NULL"}


def _function(declaration: str, body: Iterable[str]) -> str:
    return "\n    ".join([f"{declaration} {{", *body]) + "\n}"


def _unknown_options(program: Program) -> Any:
    fields = {name: f"options->{name}" for name in Options._fields}
    fields["covariance_type"] = "kind_of(options->covariance_type)"
    return Options._make(map(program.define, fields.values()))


def _writes(layout: Layout, depth: int = 0) -> Iterator[str]:
    """Statements that write all the headers of the buffer at `at<depth>`."""
    for slot, value in enumerate(layout.header):
        if spelt(value) != spelt(0):
            yield f"at{depth}[{slot}] = {spelt(value)};"
    for start, nested, count in layout.nested:
        offset = f"(int64_t)({spelt(start)} + i * {spelt(nested.size)})"
        yield f"for (int64_t i = 0; i < {spelt(count)}; i++) {{"
        yield f"double *at{depth + 1} = at{depth} + {offset};"
        yield from _writes(nested, depth + 1)
        yield "}"


def _lay_out(plan: Callable[[Options], Any]) -> str:
    program = Program()
    layout = call(plan, _unknown_options(program))
    return _function(
        f"static double lay_out_{plan.__name__}(const fastem_options *options, double *at0)",
        [
            *program.statements(),
            "if (at0) {",
            *_writes(layout),
            "}",
            f"return {spelt(layout.size)};",
        ],
    )


def _status(contents: Contents) -> str:
    program = Program()
    status = call(status_of, _unknown_options(program), contents)
    return _function(
        "static int64_t status_of(const fastem_options *options)",
        [*program.statements(), f"return {spelt(status)};"],
    )


def _defaults() -> str:
    values = {name: float(value) for name, value in Options._field_defaults.items()}
    texts = values | {"covariance_type": json.dumps(KINDS[int(values["covariance_type"])].name)}
    return "#define DEFAULTS " + ", ".join(f".{name} = {text}" for name, text in texts.items())


def set_up(contents: Contents, instructions: list[str]) -> str:
    """What `library.c` includes as "set_up.h"."""
    tests = (f'__builtin_cpu_supports("{name}")' for name in instructions)
    messages = _MESSAGES | {NOT_LOADED: _NOT_BUILT}
    return "\n".join(
        [
            f"#define HAS_INSTRUCTIONS ({' && '.join(tests) or 1})",
            "#define KINDS " + ", ".join(json.dumps(kind.name) for kind in KINDS),
            "#define MESSAGES "
            + ", ".join(f"[{-s}] = {json.dumps(m)}" for s, m in messages.items()),
            _defaults(),
            "static int kind_of(const char *name);",
            _status(contents),
            *map(_lay_out, PLANS),
            "",
        ]
    )


def code_symbol(name: str) -> str:
    return f"fastem_code_{name}"


def _wrapper(function: Callable[..., Any], is_built: bool) -> str:
    """Numba's functions take the addresses of their result and of an exception first."""
    types = {name: h.__metadata__[0] for name, h in inspect.get_annotations(function).items()}
    result, code = types.pop("return"), code_symbol(function.__name__)
    parameters = ", ".join(f"{c_type} {name}" for name, c_type in types.items())
    body = [
        f"extern int32_t {code}({result} *, void **, {parameters});",
        f"{result} result;",
        "void *exception;",
        f"{code}(&result, &exception, {', '.join(types)});",
        "return result;",
    ]
    check = f"if (fastem_check_processor()) return {_FAILURES[result]};"
    return _function(
        f"{result} fastem_{function.__name__}({parameters})",
        [check, *(body if is_built else ["return FASTEM_NOT_LOADED;"])],
    )


def _row(name: str, slots: list[str | int]) -> str:
    functions = "".join(f"extern void {slot}(void);\n" for slot in slots if isinstance(slot, str))
    values = ", ".join(f"(intptr_t){slot}" for slot in slots)
    return f"{functions}const intptr_t {row_symbol(name)}[] = {{{values}}};"


def links(is_built: dict[Any, bool], table: dict[str, list[str | int]]) -> str:
    """What `library.c` includes as "links.h". A slot of the table is a symbol or a number."""
    wrappers = (_wrapper(*each) for each in is_built.items())
    return "\n".join([*wrappers, *(_row(*each) for each in table.items()), ""])

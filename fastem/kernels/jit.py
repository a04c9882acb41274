"""The two ways a function is compiled: as an entry for Python, or as a helper inside entries."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

from numba import njit, types
from numba.core import codegen, compiler, registry
from numba.extending import intrinsic

from .cache import PackageCache

Function = TypeVar("Function", bound=Callable[..., Any])

Constant = Annotated[int, "constant"]
"""Annotates an argument whose value is compiled in, so that each value gets its own code."""

_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"contract"},  # more would delete the checks for NaN and infinity
    "_nrt": False,  # without Numba's runtime, code that allocates does not compile
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}


def entry(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = njit(nogil=True, **_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # no cache folder is writable
        dispatcher._cache = PackageCache(function)
    return cast(Function, dispatcher)


def helper(function: Function, inline: bool = False) -> Function:
    """Compile a function that only compiled code calls. It must not raise."""
    signature = inspect.signature(function)
    constant = [p.annotation is Constant for p in signature.parameters.values()]

    def typer(_: Any, *args: Any) -> Any:
        # Numba would compile a copy for every literal that a caller happens to pass.
        wanted = [a if c else types.unliteral(a) for a, c in zip(args, constant, strict=True)]
        compiled = compile_helper(function, tuple(wanted), inline)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            callee = link(context, builder, compiled)
            return call(context, builder, callee, compiled.signature, values)

        return compiled.signature, generate

    return as_intrinsic(typer, function)


def inlined(function: Function) -> Function:
    """A helper that is always compiled into its caller, so that vectors stay in registers."""
    return helper(function, inline=True)


def as_intrinsic(typer: Any, function: Function, *leading: str) -> Function:
    """Make `typer` callable from compiled code with `leading` and then `function`'s arguments."""
    names = ("context", *leading, *inspect.signature(function).parameters)
    typer.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    )
    typer.__name__, typer.__doc__ = function.__name__, function.__doc__
    return cast(Function, intrinsic(prefer_literal=True)(typer))


def link(context: Any, builder: Any, compiled: Any) -> Any:
    """Link a compiled helper into the code being generated, and return its LLVM function."""
    context.add_linking_libs([compiled.library])
    return context.declare_function(builder.module, compiled.fndesc)


def call(context: Any, builder: Any, callee: Any, signature: Any, values: Any) -> Any:
    """Emit a call to a compiled function that cannot raise."""
    _, result = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, values
    )
    return result


class _Unfinished(codegen.JITCodeLibrary):
    """Code that is left for the entry that links it to optimise and assemble.

    Numba would do both at every level of the call tree, which triples the time to compile.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def compile_helper(function: Callable[..., Any], args: tuple[Any, ...], inline: bool) -> Any:
    target, flags = registry.cpu_target, compiler.Flags()
    options = {"nopython": True, "no_cpython_wrapper": True, "forceinline": inline}
    target.options.parse_as_flags(flags, _OPTIONS | options)
    flags.no_compile = True
    library = _Unfinished(target.target_context.codegen(), function.__name__)
    return compiler.compile_extra(
        target.typing_context, target.target_context, function, args, None, flags, {}, library
    )

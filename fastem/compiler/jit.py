"""How a function is compiled: as an entry for Python or C, or as a helper inside entries."""

import contextlib
import functools
import gc
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar, cast

from numba import njit, types
from numba.core import ccallback, codegen, compiler, registry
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


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Searching the compiler's many objects for garbage would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def entry(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = njit(nogil=True, **_OPTIONS, **options)(function)
    dispatcher.compile = _without_collection()(dispatcher.compile)
    with contextlib.suppress(RuntimeError):  # no cache folder is writable
        dispatcher._cache = PackageCache(function)
    return cast(Function, dispatcher)


def c_function(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function that C calls, at its `address`."""
    options = _OPTIONS | {"no_cfunc_wrapper": False}
    callback = ccallback.CFunc(function, (signature.args, signature.return_type), {}, options)
    with contextlib.suppress(RuntimeError):
        callback._cache = PackageCache(function)
    with _without_collection():
        callback.compile()
    return callback


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls. It must not raise.

    LLVM leaves its loops as they are written, which halves the time to compile.
    """
    return _define_helper(function, ("noinline", "optsize"))


def vectorised(function: Function) -> Function:
    """A helper whose scalar loops LLVM should unroll and vectorise."""
    return _define_helper(function, ("noinline",))


def inlined(function: Function) -> Function:
    """A helper that is always compiled into its caller, so that vectors stay in registers."""
    return _define_helper(function, ("alwaysinline",))


def _define_helper(function: Function, attributes: tuple[str, ...]) -> Function:
    signature = inspect.signature(function)
    constant = [p.annotation is Constant for p in signature.parameters.values()]

    def typer(_: Any, *args: Any) -> Any:
        # Numba would compile a copy for every literal that a caller happens to pass.
        wanted = [a if c else types.unliteral(a) for a, c in zip(args, constant, strict=True)]
        compiled = compile_helper(function, tuple(wanted), attributes)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            callee = link(context, builder, compiled)
            return call(context, builder, callee, compiled.signature, values)

        return compiled.signature, generate

    return as_intrinsic(typer, function)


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
    context.add_linking_libs(
        [compiled.library, *dict.fromkeys(compiled.library._linking_libraries)]
    )
    return context.declare_function(builder.module, compiled.fndesc)


def call(context: Any, builder: Any, callee: Any, signature: Any, values: Any) -> Any:
    """Emit a call to a compiled function that cannot raise."""
    _, result = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, values
    )
    return result


class _Unfinished(codegen.JITCodeLibrary):
    """Code that is left for the entry that uses it to link, optimise and assemble.

    Numba would do all three at every level of the call tree, at several times the cost.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


@functools.cache
def compile_helper(
    function: Callable[..., Any], args: tuple[Any, ...], attributes: tuple[str, ...] = ()
) -> Any:
    target, flags = registry.cpu_target, compiler.Flags()
    options = {"nopython": True, "no_cpython_wrapper": True}
    target.options.parse_as_flags(flags, _OPTIONS | options)
    flags.no_compile = True
    library = _Unfinished(target.target_context.codegen(), function.__name__)
    compiled = compiler.compile_extra(
        target.typing_context, target.target_context, function, args, None, flags, {}, library
    )
    for attribute in attributes:
        library.get_function(compiled.fndesc.llvm_func_name).add_function_attribute(attribute)
    return compiled

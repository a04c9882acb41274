"""How a function is compiled: as an entry for Python or C, or as a helper inside entries."""

import contextlib
import functools
import gc
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar, cast

from numba import types
from numba.core import ccallback, cgutils, compiler, config, registry
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import _Intrinsic, intrinsic, register_jitable

from .cache import PackageCache
from .pipeline import Lean, Unfinished

Function = TypeVar("Function", bound=Callable[..., Any])

Constant = Annotated[int, "constant"]
"""Annotates an argument whose value is compiled in, so that each value gets its own code."""

Code = tuple[Any, str]
"""One of Numba's libraries, and the name of a function in it that has Numba's convention."""

NOT_LOADED = -16
"""The status that an entry returns when it meets an empty slot of the kernel table."""

_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"contract"},  # more would delete the checks for NaN and infinity
    "_nrt": False,  # without Numba's runtime, code that allocates does not compile
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """Suspend the garbage collector and NUMBA_DISABLE_JIT.

    Searching the compiler's many objects for garbage would take a tenth of its time. Kernels
    cannot run as Python, and Numba consults that setting for the overloads that they call.
    """
    with global_compiler_lock:
        if config.DISABLE_JIT:
            config.reload_config()  # or a change of environment would restore it in mid-compile
        was_collecting, was_disabled = gc.isenabled(), config.DISABLE_JIT
        gc.disable()
        config.DISABLE_JIT = 0
        try:
            yield
        finally:
            config.DISABLE_JIT = was_disabled or config.DISABLE_JIT
            if was_collecting:
                gc.enable()


def entry(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    options |= _OPTIONS | {"nopython": True, "nogil": True}  # `njit` itself can be disabled
    dispatcher = registry.CPUDispatcher(function, targetoptions=options, pipeline_class=Lean)
    dispatcher.compile = _compiling()(dispatcher.compile)
    dispatcher._cache = PackageCache(function)
    return cast(Function, dispatcher)


def _c_type(name: str) -> Any:
    number = getattr(types, name.removesuffix("*"))
    return types.CPointer(number) if name.endswith("*") else number


def c_function(function: Callable[..., Any], result: str, arguments: list[str]) -> Any:
    """Compile a function that C calls, at its `address`. A type is named like "int64*"."""
    signature = _c_type(result)(*map(_c_type, arguments))
    options = _OPTIONS | {"no_cfunc_wrapper": False}
    callback = ccallback.CFunc(function, (signature.args, signature.return_type), {}, options)
    callback._cache = PackageCache(function)
    with _compiling():
        callback.compile()
    return callback


def code_behind(callback: Any) -> Code:
    """What a `c_function` wraps. The wrapper needs Python, to report exceptions."""
    return callback._library, callback.native_name.removeprefix("cfunc.")


def jitable(function: Function) -> Function:
    """Let a user's compiled code call a Python function. It is compiled with the user's flags."""
    return cast(Function, register_jitable(function))


def expanded(function: Function) -> Function:
    """A function that Numba pastes into its caller. Unlike a helper, it can return an array."""
    options = {"nopython": True, "inline": "always"}
    return cast(Function, registry.CPUDispatcher(function, targetoptions=options))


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


def portable(function: Function) -> Function:
    """An inlined helper that Python can call too, as the plain function that it is."""
    callable_helper: Any = inlined(function)
    callable_helper.__class__, callable_helper.plain = _Portable, function
    return cast(Function, callable_helper)


class _Portable(_Intrinsic):
    def __call__(self, *args: Any) -> Any:
        return self.plain(*args)


def _define_helper(function: Function, attributes: tuple[str, ...]) -> Function:
    signature = inspect.signature(function)
    constant = [p.annotation is Constant for p in signature.parameters.values()]

    def compile_for(*args: Any) -> Any:
        # Numba would compile a copy for every literal that a caller happens to pass.
        wanted = [a if c else types.unliteral(a) for a, c in zip(args, constant, strict=True)]
        return compile_helper(function, tuple(wanted), attributes)

    def typer(_: Any, *args: Any) -> Any:
        compiled = compile_for(*args)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            status, result = call(
                context, builder, link(context, builder, compiled), compiled.signature, values
            )
            if compiled.library.may_abandon:
                abandon_if(context, builder, status.is_error)
            return result

        return compiled.signature, generate

    callable_helper: Any = as_intrinsic(typer, function)
    callable_helper.compile_for = compile_for
    return cast(Function, callable_helper)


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


def call(context: Any, builder: Any, callee: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """Emit a call to a compiled function. Returns Numba's status and the result."""
    return context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, values
    )


def abandon_if(context: Any, builder: Any, condition: Any) -> None:
    """Emit a return through every helper in progress, after which the entry returns NOT_LOADED.

    An entry that can be abandoned does not compile unless it returns a status.
    """
    library = context.active_code_library
    with cgutils.if_unlikely(builder, condition):
        if isinstance(library, Unfinished):
            library.may_abandon = True
            context.call_conv.return_exc(builder)
        else:
            context.call_conv.return_value(builder, cgutils.intp_t(NOT_LOADED))


@functools.cache
def compile_helper(
    function: Callable[..., Any], args: tuple[Any, ...], attributes: tuple[str, ...] = ()
) -> Any:
    target, flags = registry.cpu_target, compiler.Flags()
    options = {"nopython": True, "no_cpython_wrapper": True}
    target.options.parse_as_flags(flags, _OPTIONS | options)
    flags.no_compile = True
    library = Unfinished(target.target_context.codegen(), function.__name__)
    library.attributes = attributes
    return compiler.compile_extra(
        target.typing_context, target.target_context, function, args, None, flags, {}, library, Lean
    )

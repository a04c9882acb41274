"""Build libfastem.so from the code that Numba compiles, with its header and pkg-config file."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..compiler import table
from ..compiler.jit import Code, code_behind
from ..compiler.machine import FEATURES
from ..compiler.objects import object_file
from ..core import needs
from ..core.model.kinds import CODES, KINDS, code_of
from ..core.model.shape import Shape
from ..core.preloading import ALL_WORK, load_for_any_size
from . import include_dir, source
from .functions import FUNCTIONS, LIBRARY_FUNCTIONS, compile_function, furnish
from .options import Contents
from .toolchain import instructions_among, run_compiler

_FILES = "libfastem.so", "fastem.h", "fastem.pc"
_PKG_CONFIG = """\
prefix=${{pcfiledir}}

Name: fastem
Description: Gaussian mixtures fitted by EM
Version: {version}
Cflags: -I${{prefix}}
Libs: -L${{prefix}} -lfastem
"""
_FLAGS = (
    *("-std=c99", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-soname,libfastem.so"),
    "-ffp-contract=off",  # so that a plan's arithmetic rounds as Python's does
    "-Wl,--no-undefined",  # so that nothing of Python's or Numba's can be needed unnoticed
)


def new_contents(covariance_types: Iterable[str] | None, without: Iterable[str]) -> Contents:
    codes = CODES if covariance_types is None else [*map(code_of, covariance_types)]
    kinds = tuple(index for index, kind in enumerate(KINDS) if kind.code in codes)
    return Contents(kinds, **dict.fromkeys(without, False))


def _load_kernels(contents: Contents) -> None:
    for kind in contents.kinds:
        shape = Shape(1, 1, kind, contents.missing, contents.labelled, contents.noise)
        load_for_any_size(shape, True, ALL_WORK & ~needs.PRUNING)


def compile_code(contents: Contents, folder: Path) -> None:
    """Write the object file of all that Numba compiles, and the C that refers to it."""
    _load_kernels(contents)
    symbols = {address: source.code_symbol(str(i)) for i, address in enumerate(table.code)}
    code: dict[str, Code] = {symbols[address]: each for address, each in table.code.items()}
    rows = {name: [symbols.get(s, s) for s in row.tolist()] for name, row in table.rows.items()}

    functions = FUNCTIONS | LIBRARY_FUNCTIONS | {"furnish": furnish}
    del functions["message"]  # the library's is in C, because it must run on any processor
    is_built = {f: contents.labelled or "labelled" not in name for name, f in functions.items()}
    for function in filter(is_built.get, is_built):
        code[source.code_symbol(function.__name__)] = code_behind(compile_function(function))
    (folder / "code.o").write_bytes(object_file(code))
    (folder / "links.h").write_text(source.links(is_built, rows))


def link(contents: Contents, instructions: list[str], folder: Path) -> None:
    """Make the library in the folder that `compile_code` wrote to."""
    (folder / "set_up.h").write_text(source.set_up(contents, instructions))
    inputs = include_dir() / "library.c", folder / "code.o"
    run_compiler(*_FLAGS, "-I", folder, *inputs, "-lm", "-o", folder / "libfastem.so")


def build(folder: Path, contents: Contents, version: str) -> list[Path]:
    """Returns the files. Each replaces an older one whole, since a program may be running that."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.absolute(), prefix=".build") as name:
        scratch = Path(name)
        compile_code(contents, scratch)
        link(contents, instructions_among(FEATURES), scratch)
        shutil.copyfile(include_dir() / "fastem.h", scratch / "fastem.h")
        (scratch / "fastem.pc").write_text(_PKG_CONFIG.format(version=version))
        return [(scratch / file).replace(folder / file) for file in _FILES]

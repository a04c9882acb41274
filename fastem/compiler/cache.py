"""A disk cache for compiled code that never serves stale or damaged code.

Numba's own notices edits only in the file that defines a function, ignores Numba's settings and
trusts whatever it reads. Two processes that compile at once can also swap entries in its index.

Here each compiled signature has one file. Its name stands for all that decides the code apart from
the package's modules, so environments can share a folder. Its header stands for those modules and
for the file's content, so an upgrade replaces the file.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import tempfile
import uuid
import zipfile
import zipimport
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numba.core import caching, compiler, config, serialize
from numba.misc.appdirs import user_cache_dir

from . import notice

_PACKAGE = Path(__file__).absolute().parents[1]
_MODULE_NAME = re.compile(r"\w+\.pyc?")  # which leaves out an editor's locks and backups
_HEADER_BYTES = hashlib.sha256().digest_size

# Any other setting, a future one included, is taken to change the code.
_HARMLESS = re.compile("CACHE|COLOR|CUDA|DISABLE_JIT|DUMP|GDB|HELP|THREAD|TRACE|WARN")
_SETTINGS = sorted(name for name in vars(config) if name.isupper() and not _HARMLESS.search(name))
_TOOLS = (
    (sys.version, sys.flags.optimize),
    (numba.__version__, np.__version__, llvmlite.__version__, binding.llvm_version_info),
    sorted(item for item in os.environ.items() if item[0].startswith("LLVMLITE_")),
)


def _modules(folder: Any) -> Iterator[Any]:
    """The modules under a `pathlib.Path` or a `zipfile.Path`."""
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if _MODULE_NAME.fullmatch(path.name) and path.is_file():
            yield path
        elif path.name.isidentifier() and path.name != "__pycache__" and path.is_dir():
            yield from _modules(path)


def _digest_modules() -> bytes | None:
    """A digest of the package's source or bytecode, or None if that cannot be read."""
    digest = hashlib.sha256()
    try:
        if isinstance(loader := __spec__.loader, zipimport.zipimporter):
            inside = _PACKAGE.relative_to(Path(loader.archive).absolute()).as_posix()
            modules = list(_modules(zipfile.Path(loader.archive, f"{inside}/")))
        else:
            modules = list(_modules(_PACKAGE))
        for module in modules:
            digest.update(module.name.encode() + b"\0" + module.read_bytes())
    except (OSError, zipfile.BadZipFile):
        return None
    return digest.digest() if modules else None


_IMPORTED = _digest_modules()


@functools.cache
def _folders(chosen: str) -> tuple[list[Path], Path | None]:
    """Numba's usual places up to the first that can be written, and that one.

    Those before it are still read, since a read-only cache may have been filled ahead of time.
    """
    own = f"{_PACKAGE.name}_{hashlib.sha256(bytes(_PACKAGE)).hexdigest()[:16]}"
    usual = [_PACKAGE / "__pycache__", Path(user_cache_dir("numba", appauthor=False), own)]
    folders = [Path(chosen, own).absolute(), *usual] if chosen else usual
    for index, folder in enumerate(folders):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folders[: index + 1], folder
    return folders, None


def writable_folder() -> Path | None:
    """Where newly compiled code is kept, if anywhere."""
    return None if _IMPORTED is None else _folders(config.CACHE_DIR)[1]


def _header(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(repr((_IMPORTED, path.name, zlib.crc32(content))).encode()).digest()


def _read(path: Path) -> bytes | None:
    """The content, unless it is absent, stale or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    header, content = stored[:_HEADER_BYTES], stored[_HEADER_BYTES:]
    return content if header == _header(path, content) else None


class PackageCache(caching.NullCache):
    """One function's cache. Whatever goes wrong with it costs a compile, and no more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _name(self, signature: Any, codegen: Any) -> str:
        function, code = self._function, self._function.__code__
        closure = [serialize.dumps(cell.cell_contents) for cell in function.__closure__ or ()]
        key = (
            (function.__module__, code.co_firstlineno, code.co_code, closure, signature),
            (_TOOLS, codegen.magic_tuple(), [getattr(config, name) for name in _SETTINGS]),
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return f"{function.__name__.strip('<>')}.{digest}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._name(signature, context.codegen())
        for folder in _folders(config.CACHE_DIR)[0] if _IMPORTED else ():
            if content := _read(folder / name):
                caching._cache_log("[cache] data loaded from %r", str(folder / name))
                return compiler.CompileResult._rebuild(context, *pickle.loads(content))
        notice.announce(is_kept=writable_folder() is not None)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = writable_folder()
        # After an upgrade under a running process, its code may mix modules of both versions.
        if folder is None or compiled.library.has_dynamic_globals or _digest_modules() != _IMPORTED:
            return
        path = folder / self._name(signature, compiled.codegen)
        content = serialize.dumps(compiled._reduce())
        draft = path.with_suffix(f".{uuid.uuid4().hex[:16]}")
        with contextlib.suppress(OSError):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(_header(path, content) + content)
                draft.replace(path)
                caching._cache_log("[cache] data saved to %r", str(path))
            finally:
                draft.unlink(missing_ok=True)

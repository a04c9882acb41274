"""The commands that compile: `compile` and `build-library`."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from .. import __version__
from ..capi import library, toolchain
from ..compiler import notice
from ..compiler.cache import writable_folder
from . import note
from .tour import compile_common_calls


def compile(_: argparse.Namespace) -> None:
    if (folder := writable_folder()) is None:
        raise RuntimeError("no cache can be written: set NUMBA_CACHE_DIR to a writable folder")
    notice.waive()
    note("compiling whatever is not yet in the cache, which can take a few minutes")
    compile_common_calls()
    print(folder)


def build_library(options: argparse.Namespace) -> None:
    toolchain.find_compiler()
    if options.cpu not in (None, "native"):
        _build_in_new_process(options)
        return
    folder = Path(options.folder)
    folder.mkdir(parents=True, exist_ok=True)
    notice.waive()
    note("building the library, which can take a few minutes")
    contents = library.new_contents(options.covariance, options.without)
    print(*library.build(folder, contents, __version__), sep="\n")


def _build_in_new_process(options: argparse.Namespace) -> None:
    """Numba and the kernels settle on a processor when they are imported."""
    arguments = [f"--covariance={name}" for name in options.covariance or ()]
    arguments += [f"--without={name}" for name in options.without]
    command = [sys.executable, "-m", "fastem", "build-library", *arguments, "--", options.folder]
    environment = os.environ | toolchain.numba_settings(options.cpu)
    if status := subprocess.run(command, env=environment).returncode:
        sys.exit(status)  # it has said why

"""The system's C compiler, and what it knows of processors."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

# Those that LLVM may use unasked, by the names that it shares with `__builtin_cpu_supports`.
_INSTRUCTIONS = (
    *("sse3", "ssse3", "sse4.1", "sse4.2", "sse4a", "popcnt", "avx", "avx2", "fma", "fma4", "xop"),
    *("bmi", "bmi2", "gfni", "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd"),
    *("avx512vbmi", "avx512vbmi2", "avx512ifma", "avx512vnni", "avx512bitalg", "avx512vpopcntdq"),
)


def find_compiler() -> list[str]:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise RuntimeError("the library can be built only on Linux for x86-64")
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(command[0]):
        raise RuntimeError(f"there is no C compiler {command[0]!r}: install one, or name it in CC")
    return command


def run_compiler(*arguments: str | Path) -> str:
    command = [*find_compiler(), *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the C compiler failed: {done.stderr[:2000]}")
    return done.stdout


def numba_settings(cpu: str) -> dict[str, str]:
    """The environment in which Numba compiles for the processor of this name."""
    find_compiler()
    try:
        macros = run_compiler(f"-march={cpu}", "-dM", "-E", "-x", "c", "-").split()
    except RuntimeError:
        raise ValueError(
            f"the C compiler knows no x86-64 processor {cpu!r}: "
            "try x86-64, x86-64-v2, x86-64-v3 or x86-64-v4"
        ) from None
    features = [
        "-+"[f"__{name.upper().replace('.', '_')}__" in macros] + name for name in _INSTRUCTIONS
    ]
    # LLVM only warns of a name that it lacks, provided that it is told the mode.
    return {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ",".join(["+64bit", "+sse2", *features])}


def instructions_among(features: Iterable[str]) -> list[str]:
    """Of LLVM's features, those to look for when the library runs."""
    return [each[1:] for each in features if each[:1] == "+" and each[1:] in _INSTRUCTIONS]

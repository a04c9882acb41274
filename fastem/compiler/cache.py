"""A disk cache for compiled code that never serves stale code.

Numba's own notices edits only in the file that defines a function, and two processes that
compile different signatures at once can swap entries in its index.
"""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching


@functools.cache
def _source_digest() -> bytes:
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


class _FilePerKey(caching.IndexDataCacheFile):
    def _name(self, key: Any) -> str:
        return self._data_name_pattern.replace(
            "{number:d}", hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        )

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), (self._source_stamp, self._dump(data)))

    def load(self, key: Any) -> Any:
        try:
            stamp, data = self._load_data(self._name(key))
        except OSError:
            return None
        return pickle.loads(data) if stamp == self._source_stamp else None


class PackageCache(caching.FunctionCache):
    """One function's cache, void once any source file of the package changes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _FilePerKey(self._cache_path, self._impl.filename_base, _source_digest())

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs a compile next time, no more
            super().save_overload(sig, data)

"""What `fit_many` returns: results by position or by key."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from ..mixture.tabulation import Record, frame_of
from .result import FitResult

_FIGURES = "log_likelihood", "bic", "converged"
_OWN_FIELDS = "component", "weight", "rows", "degenerate", "regularised", *_FIGURES, "error"


class FitResults(Sequence[FitResult]):
    """One result for each data set. Reading one that failed raises its error."""

    def __init__(self, places: list[Any], errors: dict[int, Exception]) -> None:
        self._places = places
        self.errors = errors
        """The cause of each failure, by index."""

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> FitResult: ...
    @overload
    def __getitem__(self, index: slice) -> list[FitResult]: ...
    def __getitem__(self, index: int | slice) -> FitResult | list[FitResult]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[i] for i in chosen]
        if error := self.errors.get(chosen):
            raise type(error)(f"data set {chosen}: {error}") from error
        if isinstance(place := self._places[chosen], FitResult):
            return place
        batch, row, columns = place
        return batch.result(row, columns)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds results, whose form is public, and not batches."""
        return FitResults, (
            [None if i in self.errors else self[i] for i in range(len(self))],
            self.errors,
        )

    def __repr__(self) -> str:
        return f"<{len(self)} fit results, {len(self.errors)} failed>"

    def to_frame(self, library: str | None = None) -> Any:
        """A row for each component of each data set, and one with the `error` of each failure."""
        return self._frame([{"data_set": index} for index in range(len(self))], library)

    def _frame(self, keys: list[Record], library: str | None) -> Any:
        rows = []
        for index, key in enumerate(keys):
            if error := self.errors.get(index):
                rows.append(key | {"error": str(error)})
                continue
            result = self[index]
            figures = {name: getattr(result, name) for name in _FIGURES}
            rows += [key | record | figures for record in result._records()]
        return frame_of(rows, library, ("error",))


class KeyedResults(Mapping[Any, FitResult]):
    """The result of each group that was fitted. Reading a key that failed raises its error."""

    def __init__(
        self,
        results: FitResults,
        keys: list[Any],
        key_columns: tuple[str, ...],
        library: str | None,
    ) -> None:
        self._results, self._keys = results, keys
        self._key_columns, self._library = key_columns, library
        self._indices = {key: i for i, key in enumerate(keys) if i not in results.errors}
        self.errors = {keys[index]: error for index, error in results.errors.items()}
        """The cause of each failure, by key."""

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._indices)

    def __contains__(self, key: object) -> bool:
        return key in self._indices

    def __getitem__(self, key: Any) -> FitResult:
        if error := self.errors.get(key):
            raise type(error)(f"group {key!r}: {error}") from error
        return self._results[self._indices[key]]

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self._indices else default

    def __repr__(self) -> str:
        return f"<fit results by key: {len(self)} fitted, {len(self.errors)} failed>"

    def to_frame(self, library: str | None = None) -> Any:
        """A row for each component of each group, and one with the `error` of each failure."""
        names = [name + "_key" * (name in _OWN_FIELDS) for name in self._key_columns]
        keys = [dict(zip(names, key if names[1:] else [key], strict=True)) for key in self._keys]
        return self._results._frame(keys, library or self._library)

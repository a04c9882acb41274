"""A Gaussian mixture: an immutable set of parameters, and what can be asked of it."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import core
from .checks import Seed, whole_number
from .core import scoring
from .core.buffers import COVARIANCE_TYPES, Model, Shape, model_plan, new_shape
from .generation import draw_rows
from .sources import open_source
from .sources.chunk import as_numbers, raise_for
from .sources.source import Scoring
from .sources.team import Team
from .sources.threads import thread_count


def _public_shape(shape: Shape) -> tuple[int, ...]:
    K, D, kind = shape
    return [(K, D, D), (D, D), (K, D), (K,)][kind]


def _checked_parameters(
    weights: ArrayLike, means: ArrayLike, covariances: ArrayLike, covariance_type: str
) -> tuple[Shape, list[np.ndarray]]:
    given = {"weights": weights, "means": means, "covariances": covariances}
    arrays = [as_numbers(values, name).astype(np.float64) for name, values in given.items()]
    for name, array in zip(given, arrays, strict=True):
        if not np.isfinite(array).all():
            raise ValueError(f"{name} contain NaN or infinity")
    w, mu, cov = arrays
    if w.ndim != 1:
        raise ValueError(f"weights must have shape (components,), not {w.shape}")
    if mu.ndim not in (1, 2) or len(mu) != len(w):
        raise ValueError(f"means must have shape ({len(w)}, columns), not {mu.shape}")
    shape = new_shape(len(w), mu.shape[1] if mu.ndim == 2 else 1, covariance_type)
    wanted = _public_shape(shape)
    if cov.shape != wanted and not (
        shape.D == 1 and cov.ndim <= 1 and cov.size == math.prod(wanted)
    ):
        raise ValueError(f"{covariance_type} covariances must have shape {wanted}, not {cov.shape}")
    if (w < 0).any() or abs(w.sum() - 1) > 1e-6:
        raise ValueError(f"weights must not be negative and must sum to 1, not {w.sum():.8g}: {w}")
    if abs(w.sum() - 1) > 1e-12:
        w /= w.sum()
    cov = cov.reshape(shape.covariances)
    if shape.matrix_side:
        deviations = np.sqrt(abs(np.einsum("kii->ki", cov)))
        skew = abs(cov - cov.mT) > 1e-6 * deviations[:, :, None] * deviations[:, None]
        if skew.any():
            raise ValueError(f"covariance {skew.any(axis=(1, 2)).argmax()} is not symmetric")
        cov = cov / 2 + cov.mT / 2
    return shape, [w, mu.reshape(shape.K, shape.D), cov]


class Mixture:
    """A weighted sum of K normal densities in D columns.

    `weights` is (K,) and `means` (K, D). `covariances` is (K, D, D) if `covariance_type` is "full",
    (D, D) if "tied", (K, D) if "diag" and (K,) if "spherical". For one column, vectors will do.

    The scoring methods take whatever `fastem.fit` takes as `X`, and can write to `out`.
    """

    __slots__ = ("_columns", "_idle_teams", "_model", "_shape")

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        columns: Sequence[str] | None = None,
    ) -> None:
        shape, parameters = _checked_parameters(weights, means, covariances, covariance_type)
        if columns is not None:
            columns = (columns,) if isinstance(columns, str) else tuple(map(str, columns))
            if len(columns) != shape.D or len(set(columns)) != shape.D:
                raise ValueError(f"columns must be {shape.D} different names, not {list(columns)}")
        model = model_plan(shape).allocate()
        core.weights(model)[:], core.means(model)[:], core.covariances(model)[:] = parameters
        if core.prepare(model) == core.BAD_COVARIANCE:
            raise ValueError(f"covariance {Model(model).unfactored} is not positive definite")
        self._adopt(shape, model, columns)

    def _adopt(self, shape: Shape, model: np.ndarray, columns: tuple[str, ...] | None) -> None:
        self._shape, self._model, self._columns = shape, model, columns
        self._idle_teams: dict[bool, Team] = {}

    @classmethod
    def _of(
        cls, shape: Shape, parameters: np.ndarray, columns: tuple[str, ...] | None
    ) -> "Mixture":
        """From a buffer of parameters that `core` made, which needs no checks."""
        model = model_plan(shape).allocate()
        Model(model).parameters.array[:] = parameters
        raise_for(core.prepare(model))
        mixture = cls.__new__(cls)
        mixture._adopt(shape, model, columns)
        return mixture

    @property
    def weights(self) -> np.ndarray:
        return _frozen(core.weights(self._model))

    @property
    def means(self) -> np.ndarray:
        return _frozen(core.means(self._model))

    @property
    def covariances(self) -> np.ndarray:
        return _frozen(core.covariances(self._model).reshape(_public_shape(self._shape)))

    @property
    def covariance_matrices(self) -> np.ndarray:
        """The covariances as (K, D, D), whatever their type."""
        (K, D, _), stored = self._shape, core.covariances(self._model)
        return np.broadcast_to(stored if self._shape.matrix_side else stored * np.eye(D), (K, D, D))

    @property
    def variances(self) -> np.ndarray:
        """The covariances' diagonals as (K, D), whatever their type."""
        (K, D, _), stored = self._shape, core.covariances(self._model)
        return np.broadcast_to(
            stored.diagonal(0, 1, 2) if self._shape.matrix_side else stored[:, 0], (K, D)
        )

    @property
    def covariance_type(self) -> str:
        return COVARIANCE_TYPES[self._shape.kind]

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self._columns

    @property
    def n_components(self) -> int:
        return self._shape.K

    @property
    def n_features(self) -> int:
        return self._shape.D

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixture, (
            self.weights,
            self.means,
            self.covariances,
            self.covariance_type,
            self.columns,
        )

    def __repr__(self) -> str:
        names = f", columns={list(self.columns)}" if self.columns and self.n_features <= 8 else ""
        return f"Mixture(n_components={self.n_components}, n_features={self.n_features}, covariance_type={self.covariance_type!r}{names})"

    def logpdf(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """The log density of each row."""
        return self._score(X, scoring.LOG_DENSITY, out, threads)

    def pdf(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """The density of each row."""
        return self._score(X, scoring.LOG_DENSITY, out, threads, _exp)

    def component_pdf(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """Each component's density times its weight, (N, K). Rows sum to `pdf`."""
        model = Model(self._model)
        log_peaks = model.double_form.peaks * math.log(2) + model.highest_peak
        return self._score(
            X, scoring.DISTANCES, out, threads, functools.partial(_densities, log_peaks)
        )

    def predict(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """The index of each row's likeliest component."""
        return self._score(X, scoring.LABELS, out, threads)

    def predict_proba(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """The probability that each row came from each component, (N, K); float32 if `X` is."""
        return self._score(X, scoring.RESPONSIBILITIES, out, threads)

    def mahalanobis(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """Each row's distance from each mean, (N, K), in standard deviations."""
        return self._score(X, scoring.DISTANCES, out, threads, _root)

    def _score(self, X: Any, result: int, out: Any, threads: int | None, finish: Any = None) -> Any:
        K, D, _ = self._shape
        if D > 1 and not callable(X) and np.ndim(X) == 1:
            X = as_numbers(X, "X")[None]
        source = open_source(X, None, self._columns)
        if source.n_features != D:
            raise ValueError(f"X has {source.n_features} columns, but the mixture has {D}")
        is_single = result == scoring.RESPONSIBILITIES and source.single
        dtype = np.intp if result == scoring.LABELS else np.float32 if is_single else np.float64
        request = Scoring(
            result,
            () if result <= scoring.LABELS else (K,),
            dtype,
            K - 1 if result == scoring.LABELS else None,
            finish,
        )
        if out is not None:
            request.check_output(out, source.n_rows)
        team = Team(self._shape, source.single, thread_count(threads))
        return source.score(team, request, self._model, out)

    def sample(self, n: int, rng: Seed = None) -> tuple[np.ndarray, np.ndarray]:
        """`n` independent rows, (n, D), and the component that each came from."""
        return draw_rows(self._model, whole_number(n, "n", 0), np.random.default_rng(rng))


def _frozen(view: np.ndarray) -> np.ndarray:
    view.flags.writeable = False
    return view


def _exp(values: np.ndarray) -> None:
    np.exp(values, out=values)


def _root(values: np.ndarray) -> None:
    np.sqrt(values, out=values)


def _densities(log_peaks: np.ndarray, distances: np.ndarray) -> None:
    distances *= -0.5
    distances += log_peaks
    np.exp(distances, out=distances)

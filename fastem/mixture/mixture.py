"""A Gaussian mixture: an immutable set of parameters, and what can be asked of it."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import core
from ..core import needs
from ..core.estep.scoring import DISTANCES, LABELS, LOG_COMPONENTS, LOG_DENSITY, RESPONSIBILITIES
from ..core.model.buffers import Model, model_plan
from ..core.model.shape import Shape
from ..core.quantiles import cumulate, invert
from ..core.settings import Seed, whole_number
from ..sources.chunk import raise_for
from ..sources.frames import to_array
from ..sources.source import Scoring
from . import adaptation, conditioning, features, formatting, imputation, quantiles, storage
from .conditioning import Columns
from .evaluation import evaluate, evaluate_few, result_type
from .files import FilePath
from .generation import draw_rows
from .inputs import one_row, open_for_scoring
from .parameters import checked_names, checked_parameters, public_shape
from .tabulation import frame_of, records

_FIRST_NOISE = 0.1  # the weight that it starts with, in a fit from a mixture that has none


class Mixture:
    """A weighted sum of K normal densities in D columns.

    `weights` is (K,) and `means` (K, D). `covariances` is (K, D, D) if `covariance_type` is "full",
    (D, D) if "tied", (K, D) if "diag" and (K,) if "spherical". For one column, vectors will do.
    `columns` and `labels` name the columns and the components. With a `noise_box`, which is (2, D),
    there is also noise, of the density of the uniform distribution between those two corners.

    The scoring methods take whatever `fastem.fit` takes as `X`, and can write to `out`. They
    score a row with missing cells by the cells that it has.
    """

    __slots__ = ("_columns", "_labels", "_model", "_shape")

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        columns: Sequence[str] | None = None,
        labels: Sequence[str] | None = None,
        noise_weight: float = 0.0,
        noise_box: ArrayLike | None = None,
    ) -> None:
        shape, parameters = checked_parameters(
            weights, means, covariances, covariance_type, noise_weight, noise_box
        )
        self._shape, self._columns = shape, checked_names(columns, shape.D, "columns")
        self._labels = checked_names(labels, shape.K, "labels")
        self._model = _model_of(shape, *parameters)

    @classmethod
    def _of(
        cls, shape: Shape, parameters: np.ndarray, columns: tuple[str, ...] | None
    ) -> "Mixture":
        """From a buffer of parameters that `core` made, which needs no checks."""
        shape = shape.plain
        model = model_plan(shape).allocate()
        Model(model).parameters.array[:] = parameters
        return cls._holding(shape, _prepared(shape, model), columns)

    @classmethod
    def _holding(
        cls, shape: Shape, model: np.ndarray, columns: tuple[str, ...] | None
    ) -> "Mixture":
        """From a prepared model, which it keeps unless that has more than a mixture needs."""
        if shape != shape.plain:
            return cls._of(shape, Model(model).parameters.array, columns)
        mixture = cls.__new__(cls)
        mixture._shape, mixture._model, mixture._columns = shape, model, columns
        mixture._labels = None
        return mixture

    def _copy_to(self, model: np.ndarray) -> None:
        target, own = Model(model), Model(self._model).parameters
        if target.noise == self._shape.noise:
            target.parameters.array[:] = own.array
            target.has_noise_box = target.noise and not target.noise_density
        else:
            target.parameters.weights[:] = np.append(own.weights * (1 - _FIRST_NOISE), _FIRST_NOISE)
            target.parameters.means[:] = own.means
            target.parameters.covariances[:] = own.covariances

    @property
    def _stored(self) -> np.ndarray:
        return Model(self._model).parameters.covariances.reshape(self._shape.covariances)

    @property
    def weights(self) -> np.ndarray:
        return _frozen(Model(self._model).parameters.weights[: self._shape.K])

    @property
    def noise_weight(self) -> float:
        """The `weights` sum to 1 less this."""
        return float(self._all_weights[-1]) if self._shape.noise else 0.0

    @property
    def noise_box(self) -> np.ndarray | None:
        return _frozen(Model(self._model).parameters.noise_box) if self._shape.noise else None

    @property
    def noise_density(self) -> float:
        """One over the volume of the box, or 0. It holds outside the box too."""
        box = self.noise_box
        return 0.0 if box is None else float(np.exp(-np.log(box[1] - box[0]).sum()))

    @property
    def _all_weights(self) -> np.ndarray:
        return Model(self._model).parameters.weights

    @property
    def labels(self) -> tuple[str, ...] | None:
        return self._labels

    @property
    def means(self) -> np.ndarray:
        return _frozen(Model(self._model).parameters.means)

    @property
    def covariances(self) -> np.ndarray:
        return _frozen(self._stored.reshape(public_shape(self._shape)))

    @property
    def covariance_matrices(self) -> np.ndarray:
        """The covariances as (K, D, D), whatever their type."""
        (K, D, *_), stored = self._shape, self._stored
        return np.broadcast_to(stored if self._shape.matrix_side else stored * np.eye(D), (K, D, D))

    @property
    def variances(self) -> np.ndarray:
        """The covariances' diagonals as (K, D), whatever their type."""
        (K, D, *_), stored = self._shape, self._stored
        return np.broadcast_to(
            stored.diagonal(0, 1, 2) if self._shape.matrix_side else stored[:, 0], (K, D)
        )

    @property
    def covariance_type(self) -> str:
        return self._shape.covariance_type

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self._columns

    @property
    def n_components(self) -> int:
        return self._shape.K

    @property
    def n_features(self) -> int:
        return self._shape.D

    def _arguments(self) -> tuple[Any, ...]:
        parameters = self.weights, self.means, self.covariances, self.covariance_type
        return *parameters, self.columns, self.labels, self.noise_weight, self.noise_box

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixture, self._arguments()

    def __repr__(self) -> str:
        (K, D, *_), kind = self._shape, self.covariance_type
        names = f", columns={list(self.columns)}" if self.columns and D <= 8 else ""
        names += f", noise_weight={self.noise_weight:.3g}" * self._shape.noise
        return f"Mixture(n_components={K}, n_features={D}, covariance_type={kind!r}{names})"

    def _repr_html_(self) -> str:
        table = formatting.components(self, most_columns=formatting.HTML_COLUMNS)
        return formatting.as_html([formatting.headline(self), *table])

    def to_frame(self, library: str | None = None) -> Any:
        """A row for each component: its weight, and its mean and deviation in each column.

        `library` is "pandas", "polars" or "pyarrow", and by default the first that is installed.
        """
        return frame_of(records(self), library)

    def save(self, path: FilePath) -> None:
        """Write a .npz file, whole or not at all."""
        storage.write(path, *self._arguments())

    @classmethod
    def load(cls, path: FilePath) -> "Mixture":
        arguments = storage.read(path)
        try:
            return cls(*arguments)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error

    def logpdf(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """The log density of each row."""
        return self._score(X, LOG_DENSITY, out, threads)

    def pdf(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """The density of each row."""
        return self._score(X, LOG_DENSITY, out, threads, _exp)

    def component_pdf(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """Each component's density times its weight, (N, K). With any noise, they sum to `pdf`."""
        return self._score(X, LOG_COMPONENTS, out, threads, _exp)

    def component_logpdf(
        self, X: Any, *, out: Any = None, threads: int | None = None
    ) -> np.ndarray:
        """The logarithm of `component_pdf`, which does not underflow."""
        return self._score(X, LOG_COMPONENTS, out, threads)

    def top(self, X: Any, n: int, *, threads: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's `n` likeliest components, likeliest first, and their probabilities: (N, n)."""
        source = open_for_scoring(X, self.n_features, self._columns)
        return features.top_of(source, n, self._model, threads)

    def statistics(
        self, X: Any, sample_weight: Any = None, *, threads: int | None = None
    ) -> features.Statistics:
        """The sums of one E-step: `mass`, `sum`, `scatter` and `log_likelihood`."""
        source = open_for_scoring(X, self.n_features, self._columns, sample_weight)
        return features.statistics_of(source, self._model, threads)

    def predict(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """The index of each row's likeliest component, or -1 for the noise."""
        return self._score(X, LABELS, out, threads)

    def predict_proba(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """The probability that each row came from each component, (N, K); float32 if `X` is.

        What a row lacks of 1 is the probability that it is noise.
        """
        return self._score(X, RESPONSIBILITIES, out, threads)

    def mahalanobis(self, X: Any, *, out: Any = None, threads: int | None = None) -> np.ndarray:
        """Each row's distance from each mean, (N, K), in standard deviations."""
        return self._score(X, DISTANCES, out, threads, _root)

    def _score(self, X: Any, result: int, out: Any, threads: int | None, finish: Any = None) -> Any:
        if out is None and (few := evaluate_few(result, X, self._shape, self._model)) is not None:
            if finish:
                finish(few)
            return few
        K, D, *_ = self._shape
        source, row_shape = open_for_scoring(X, D, self._columns), () if result <= LABELS else (K,)
        scoring = Scoring(
            result,
            row_shape,
            result_type(result, source.single),
            range(-self._shape.noise, K) if result == LABELS else None,
            finish,
        )
        return evaluate(source, scoring, self._shape, self._model, out, threads)

    def impute(
        self, X: Any, rng: Seed = None, *, out: Any = None, threads: int | None = None
    ) -> Any:
        """`X` with its missing cells filled in: by their conditional means or, given `rng`, draws.

        The result is the same kind of table as `X`, and a frame keeps its other columns.
        """
        return imputation.impute(X, self._shape, self._model, self._columns, rng, out, threads)

    def adapt(
        self,
        X: Any,
        relevance: float = 16,
        update: Iterable[str] = ("means",),
        *,
        sample_weight: Any = None,
        threads: int | None = None,
    ) -> "Mixture":
        """The mixture moved towards `X` by MAP adaptation (Reynolds, Quatieri and Dunn, 2000).

        A component that gets `relevance` rows moves halfway. `update` names any of "weights",
        "means" and "covariances".
        """
        source = open_for_scoring(X, self.n_features, self._columns, sample_weight)
        model = adaptation.adapt(source, relevance, update, self._model, threads)
        mixture = Mixture._holding(self._shape, model, self._columns)
        mixture._labels = self._labels
        return mixture

    def sample(self, n: int, rng: Seed = None) -> tuple[np.ndarray, np.ndarray]:
        """`n` independent rows, (n, D), and the component that each came from; -1 is the noise."""
        return draw_rows(self._model, whole_number(n, "n", 0), np.random.default_rng(rng))

    def marginal(self, columns: Columns) -> "Mixture":
        """The mixture of these columns alone, given by name or position, in this order."""
        return self._marginal(self._positions(columns))

    def _marginal(self, kept: list[int]) -> "Mixture":
        return self._over(kept, self._all_weights, self.means[:, kept], self._stored_for(kept))

    def _stored_for(self, kept: list[int]) -> np.ndarray:
        if self._shape.matrix_side:
            return conditioning.submatrices(self._stored, kept)
        return self._stored if self._shape.storage.isotropic else self._stored[..., kept]

    def _over(self, kept: list[int], *parameters: np.ndarray) -> "Mixture":
        """A mixture of some of these columns, from parameters that need no checks."""
        shape = Shape(self._shape.K, len(kept), self._shape.kind, noise=self._shape.noise)
        names, box = self._columns and tuple(self._columns[j] for j in kept), self.noise_box
        model = _model_of(shape, *parameters, None if box is None else box[:, kept])
        mixture = Mixture._holding(shape, model, names)
        mixture._labels = self._labels
        return mixture

    def condition(self, columns: Columns, values: ArrayLike) -> "Mixture":
        """The mixture of the other columns, given that these have these values."""
        given = self._positions(columns)
        rest, known = conditioning.others(given, self.n_features), self._marginal(given)
        row = one_row(values, known.columns)
        if row.size != len(given):
            raise ValueError(f"there are {len(given)} columns but {row.size} values")
        if (is_hole := np.isnan(row[0])).any():
            observed = [j for j, hole in zip(given, is_hole, strict=True) if not hole]
            joint = self._marginal(observed + rest)
            return joint.condition(range(len(observed)), row[0, ~is_hole]) if observed else joint
        weights, means = known.predict_proba(row)[0].astype(np.float64), self.means[:, rest]
        if self._shape.noise:
            weights = np.append(weights, max(1 - weights.sum(), 0.0))
        weights /= weights.sum()  # they are rounded to float32 if the values are
        if not self._shape.matrix_side:
            return self._over(rest, weights, means, self._stored_for(rest))
        moves, covariances = conditioning.condition(self._stored, given, rest, row - known.means)
        return self._over(rest, weights, means + moves, covariances)

    def regress(
        self, columns: Columns, X: Any, *, out: Any = None, threads: int | None = None
    ) -> np.ndarray:
        """The expected value of the other columns, given each row of `X` for these: (N, others)."""
        given = self._positions(columns)
        rest = conditioning.others(given, self.n_features)
        known = self._marginal(given)
        slopes = None
        if self._shape.matrix_side:
            slopes = conditioning.slopes_of(self._stored, given, rest)
        regression = conditioning.Regression(
            RESPONSIBILITIES,
            (len(rest),),
            np.float64,
            None,
            given_means=known.means,
            rest_means=self.means[:, rest],
            slopes=slopes,
            joint=self,
            given=given,
            rest=rest,
        )
        source = open_for_scoring(X, len(given), known.columns)
        return evaluate(source, regression, known._shape, known._model, out, threads)

    def _positions(self, columns: Columns) -> list[int]:
        return conditioning.positions(columns, self.columns, self.n_features)

    def cdf(self, x: ArrayLike) -> Any:
        """The probability below each value, for a mixture of one column."""
        return self._along_column(cumulate, x, "x", -math.inf, math.inf)

    def ppf(self, q: ArrayLike) -> Any:
        """The inverse of `cdf`."""
        return self._along_column(invert, q, "q", 0, 1)

    def _along_column(
        self, function: Callable[..., None], values: ArrayLike, name: str, low: float, high: float
    ) -> Any:
        if self.n_features != 1:
            raise ValueError(
                f"the mixture has {self.n_features} columns; take a marginal of one first"
            )
        if self._shape.noise:
            raise ValueError(
                "the noise has its density everywhere, so the mixture has no quantiles"
            )
        components = np.column_stack([self.weights, self.means, np.sqrt(self.variances)])
        return quantiles.apply(
            function, components, to_array(values, self.columns), name, low, high
        )


def _model_of(shape: Shape, *parameters: Any) -> np.ndarray:
    model, (weights, means, covariances, noise_box) = model_plan(shape).allocate(), parameters
    stored = Model(model).parameters
    stored.weights[:], stored.means[:] = weights, means
    stored.covariances.reshape(covariances.shape)[:] = covariances
    if shape.noise:
        stored.noise_box[:] = noise_box
    return _prepared(shape, model)


def _prepared(shape: Shape, model: np.ndarray) -> np.ndarray:
    needs.load_preparation(shape)
    if (status := core.prepare(model)) == core.BAD_COVARIANCE:
        raise ValueError(f"covariance {Model(model).unfactored} is not positive definite")
    raise_for(status)
    return model


def _frozen(view: np.ndarray) -> np.ndarray:
    view.flags.writeable = False
    return view


def _exp(values: np.ndarray) -> None:
    np.exp(values, out=values)


def _root(values: np.ndarray) -> None:
    np.sqrt(values, out=values)

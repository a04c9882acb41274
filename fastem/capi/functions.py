"""The functions of `fastem_api`, in its order, and then those that only the library has.

Their annotations are their C types.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from .. import core
from ..compiler.buffers import valid
from ..compiler.jit import c_function
from ..compiler.memory import address_of, pointer_to, vector_at
from ..core.model.buffers import Model
from ..core.status import BAD_ARGUMENT, BAD_BUFFER, MESSAGES, OK
from ..core.whole import Fitter
from .structs import buffer, matrix

Buffer = Annotated[Any, "fastem_buffer *", "int64*"]
Matrix = Annotated[Any, "const fastem_matrix *", "int64*"]
Integer = Annotated[int, "int64_t", "int64"]
Integers = Annotated[Any, "int64_t *", "int64*"]
Double = Annotated[float, "double", "float64"]
Doubles = Annotated[Any, "double *", "float64*"]
Text = Annotated[Any, "const char *", "uint8*"]

FUNCTIONS: dict[str, Callable[..., Any]] = {}
LIBRARY_FUNCTIONS: dict[str, Callable[..., Any]] = {}

_TEXTS = np.array([*MESSAGES.values(), "unknown status"], "S127").view(np.uint8).reshape(-1, 127)


def _exported(function: Callable[..., Any]) -> Callable[..., Any]:
    FUNCTIONS[function.__name__] = function
    return function


def _in_library(function: Callable[..., Any]) -> Callable[..., Any]:
    LIBRARY_FUNCTIONS[function.__name__] = function
    return function


@functools.cache
def compile_function(function: Callable[..., Any]) -> Any:
    hints = inspect.get_annotations(function).values()
    *arguments, result = (hint.__metadata__[1] for hint in hints)
    return c_function(function, result, arguments)


@_exported
def message(status: Integer) -> Text:
    row = -status if 1 - len(_TEXTS) < status <= 0 else len(_TEXTS) - 1
    return pointer_to(address_of(_TEXTS[row]), np.uint8)


@_exported
def weights(model: Buffer) -> Doubles:
    view = Model(buffer(model))
    return view.parameters.weights if valid(view) else pointer_to(0, np.float64)


@_exported
def means(model: Buffer) -> Doubles:
    view = Model(buffer(model))
    return view.parameters.means[0] if valid(view) else pointer_to(0, np.float64)


@_exported
def covariances(model: Buffer) -> Doubles:
    view = Model(buffer(model))
    return view.parameters.covariances[0] if valid(view) else pointer_to(0, np.float64)


@_exported
def prepare(model: Buffer) -> Integer:
    return core.prepare(buffer(model))


@_exported
def clear(model: Buffer, statistics: Buffer) -> Integer:
    return core.clear(buffer(model), buffer(statistics))


@_exported
def accumulate(
    X: Matrix, weights: Matrix, model: Buffer, workspace: Buffer, statistics: Buffer
) -> Integer:
    return core.accumulate(
        matrix(X, False),
        matrix(weights, False),
        buffer(model),
        buffer(workspace),
        buffer(statistics),
    )


@_exported
def merge(part: Buffer, whole: Buffer) -> Integer:
    return core.merge(buffer(part), buffer(whole))


@_exported
def maximize(statistics: Buffer, workspace: Buffer, model: Buffer) -> Integer:
    return core.maximize(buffer(statistics), buffer(workspace), buffer(model))


@_exported
def step(
    X: Matrix, weights: Matrix, workspace: Buffer, statistics: Buffer, model: Buffer
) -> Integer:
    return core.step(
        matrix(X, False),
        matrix(weights, False),
        buffer(workspace),
        buffer(statistics),
        buffer(model),
    )


@_exported
def log_likelihood(statistics: Buffer) -> Double:
    return core.log_likelihood(buffer(statistics))


@_exported
def score(X: Matrix, model: Buffer, workspace: Buffer, out: Matrix) -> Integer:
    return core.score(matrix(X, False), buffer(model), buffer(workspace), matrix(out, True))


@_exported
def labels(X: Matrix, model: Buffer, workspace: Buffer, out: Matrix) -> Integer:
    return core.labels(matrix(X, False), buffer(model), buffer(workspace), matrix(out, True))


@_exported
def responsibilities(X: Matrix, model: Buffer, workspace: Buffer, out: Matrix) -> Integer:
    return core.responsibilities(
        matrix(X, False), buffer(model), buffer(workspace), matrix(out, True)
    )


@_exported
def distances(X: Matrix, model: Buffer, workspace: Buffer, out: Matrix) -> Integer:
    return core.distances(matrix(X, False), buffer(model), buffer(workspace), matrix(out, True))


@_exported
def fit(X: Matrix, weights: Matrix, seed: Integer, fitter: Buffer, model: Buffer) -> Integer:
    return core.fit(matrix(X, False), matrix(weights, False), seed, buffer(fitter), buffer(model))


@_exported
def refit(X: Matrix, weights: Matrix, fitter: Buffer, model: Buffer) -> Integer:
    return core.refit(matrix(X, False), matrix(weights, False), buffer(fitter), buffer(model))


@_exported
def outcome(
    fitter: Buffer, log_likelihood: Doubles, n_iter: Integers, converged: Integers
) -> Integer:
    if not (address_of(log_likelihood) and address_of(n_iter) and address_of(converged)):
        return BAD_ARGUMENT
    log_likelihood[0], n_iter[0], converged[0] = core.outcome(buffer(fitter))
    return OK if valid(Fitter(buffer(fitter))) else BAD_BUFFER


@_in_library
def noise_box(model: Buffer) -> Doubles:
    view = Model(buffer(model))
    return view.parameters.noise_box[0] if valid(view) and view.noise else pointer_to(0, np.float64)


@_in_library
def is_degenerate(model: Buffer, k: Integer) -> Integer:
    return core.is_degenerate(buffer(model), k) if valid(Model(buffer(model))) else BAD_BUFFER


@_in_library
def accumulate_labelled(
    X: Matrix, weights: Matrix, labels: Matrix, model: Buffer, workspace: Buffer, statistics: Buffer
) -> Integer:
    rows = matrix(X, False), matrix(weights, False), matrix(labels, False)
    return core.accumulate_labelled(*rows, buffer(model), buffer(workspace), buffer(statistics))


@_in_library
def fit_labelled(
    X: Matrix, weights: Matrix, labels: Matrix, seed: Integer, fitter: Buffer, model: Buffer
) -> Integer:
    rows = matrix(X, False), matrix(weights, False), matrix(labels, False)
    return core.fit_labelled(*rows, seed, buffer(fitter), buffer(model))


@_in_library
def log_components(X: Matrix, model: Buffer, workspace: Buffer, out: Matrix) -> Integer:
    return core.log_components(
        matrix(X, False), buffer(model), buffer(workspace), matrix(out, True)
    )


@_in_library
def top(
    X: Matrix, model: Buffer, workspace: Buffer, indices: Matrix, probabilities: Matrix
) -> Integer:
    outputs = matrix(indices, True), matrix(probabilities, True)
    return core.top(matrix(X, False), buffer(model), buffer(workspace), *outputs)


@_in_library
def moments(
    statistics: Buffer, model: Buffer, mass: Doubles, total: Doubles, scatter: Doubles
) -> Integer:
    view = Model(buffer(model))
    if not valid(view):
        return BAD_BUFFER
    return core.moments(
        buffer(statistics),
        buffer(model),
        vector_at(address_of(mass), view.K, np.float64),
        vector_at(address_of(total), view.K * view.D, np.float64),
        vector_at(address_of(scatter), view.parameters.count * view.parameters.each, np.float64),
    )


def furnish(model: Buffer, reg_covar: Double, noise_density: Double) -> Integer:
    """Give a model that the library has just laid out the values that are in no plan."""
    view = Model(buffer(model))
    view.has_ridge, view.noise_density = reg_covar > 0, noise_density
    for j in range(view.D):
        view.reg_covar[j] = reg_covar
    for k in range(view.K if view.labelled else 0):
        view.classes[k] = k
    return OK

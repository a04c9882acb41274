"""Replace unconstrained covariances by the likeliest that a constrained type allows."""

from ...compiler.jit import helper
from ...compiler.memory import Matrix, copy
from ...compiler.table import alternatives, routine
from ..status import OK
from .buffers import Model, Parameters
from .floor import least_variance, precision_floor
from .orientation import fit_axes, fitted_entry, turn_floors, write_matrices
from .shape import Shape
from .variances import fit_variances, is_held, start_volumes

_MOST_ATTEMPTS = 6  # to find a floor that is high enough for float64


@helper
def _set_floors(model: Model, parameters: Parameters, is_numerical: bool) -> None:
    """Those of the columns. Unless `is_numerical`, they include the data's resolution."""
    out = model.constraint.column_floors
    for k in range(model.K):
        for j in range(model.D):
            floor = least_variance(model, j, parameters.means[k, j])
            floor = max(floor, model.precision_floor[k, j])
            floor = floor if is_numerical else max(floor, model.resolution[j])
            if model.isotropic and j > 0:
                out[0, k] = min(out[0, k], floor)
            else:
                out[j, k] = floor


@helper
def _count_collapsed(model: Model, numerical_floors: Matrix) -> None:
    """A component that the others keep off the floor has not collapsed, whatever its own rows."""
    problem = model.constraint
    for k in range(model.K):
        count = 0
        for j in range(problem.n_axes if is_held(problem, k) else 0):
            count += problem.spreads[j, k] < numerical_floors[j, k]
        model.collapsed[k] = count * model.D if model.isotropic else count


def _along_columns(is_m_step: bool, model: Model, parameters: Parameters) -> int:
    problem, covariances = model.constraint, parameters.covariances
    _set_floors(model, parameters, False)
    for k in range(model.K):
        for j in range(problem.n_axes):
            problem.spreads[j, k] = covariances[k, j]
            problem.floors[j, k] = problem.column_floors[j, k]
    start_volumes(problem, 1)
    fit_variances(problem)
    for k in range(model.K):
        for j in range(problem.n_axes):
            covariances[k, j] = problem.variances[j, k]
    if is_m_step:
        _set_floors(model, parameters, True)
        _count_collapsed(model, problem.column_floors)
    return OK


@helper
def _revise_precision_floors(model: Model, parameters: Parameters, is_fitted: bool) -> bool:
    """Say whether any rose. Once the covariances are fitted, none falls, so attempts end.

    Under equal volumes none ever does: a lower floor would widen the other axes, and so rise again.
    """
    problem, D, has_risen = model.constraint, model.D, False
    for k in range(model.K):
        for j in range(D):
            size = fitted_entry(problem, k, j, j) if is_fitted else problem.previous[k, j * (D + 1)]
            floor = max(least_variance(model, j, parameters.means[k, j]), model.resolution[j])
            old = model.precision_floor[k, j]
            new = precision_floor(old, floor, size, D)
            model.precision_floor[k, j] = (
                max(old, new) if is_fitted or problem.equal_volume else new
            )
            has_risen |= new > old
    return has_risen


def _along_any_axes(is_m_step: bool, model: Model, parameters: Parameters) -> int:
    problem = model.constraint
    _revise_precision_floors(model, parameters, False)
    for _ in range(_MOST_ATTEMPTS):
        _set_floors(model, parameters, False)
        fit_axes(parameters.covariances, problem)
        if not _revise_precision_floors(model, parameters, True):
            break
    write_matrices(problem, parameters.covariances)
    if is_m_step:
        _set_floors(model, parameters, True)
        turn_floors(problem, problem.work)
        _count_collapsed(model, problem.work)
    return OK


_impose = alternatives("impose_constraint", _along_columns, _along_any_axes)


@helper
def impose_constraint(is_m_step: bool, model: Model, parameters: Parameters) -> int:
    """Given the constraint's `weights` and `previous`. One without weight copies the heaviest."""
    problem, covariances, heaviest = model.constraint, parameters.covariances, 0
    for k in range(model.K):
        heaviest = k if problem.weights[k] > problem.weights[heaviest] else heaviest
    for k in range(model.K):
        if not problem.weights[k] > 0:
            copy(covariances[heaviest], parameters.each, covariances[k])
            copy(problem.previous[heaviest], parameters.each, problem.previous[k])
    if not problem.weights[heaviest] > 0:  # every row is noise
        return OK
    return _impose(model.matrices, is_m_step, model, parameters)


@routine
def project(model: Model) -> int:
    """Move the model's covariances to the nearest of its type, by Kullback-Leibler divergence."""
    problem, parameters = model.constraint, model.parameters
    problem.is_start = False
    copy(parameters.weights, model.K, problem.weights)
    copy(parameters.covariances[0], model.K * parameters.each, problem.previous[0])
    return impose_constraint(False, model, parameters)


def load_projection(shape: Shape) -> None:
    fit_variances.load()
    _impose.load(int(shape.storage.matrices))
    project.load()

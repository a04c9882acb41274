"""What each kind of work needs from the kernel table: the one list. Nothing else is compiled."""

import functools

from ..compiler.buffers import Plan
from ..kernels import (
    distances,
    holes,
    linalg,
    mixed,
    moments,
    pack,
    pairs,
    posterior,
    products,
    sparse,
)
from ..kernels.distances import MARGINAL, OBSERVED, OBSERVED_SPHERICAL, SCALED, SPHERICAL
from ..kernels.neighbours import keep_nearest
from .estep.blocks import add_blocks
from .estep.complete import add_complete_rows
from .estep.imputation import impute_rows
from .estep.incomplete import (
    add_expected_moments,
    add_incomplete_rows,
    find_fills,
    measure_incomplete,
    measure_observed,
)
from .estep.labelled import hold_labels
from .estep.mixed import add_in_double
from .estep.moments import add_axis_moments, add_listed, add_matrix_moments, add_pooled_axes
from .estep.pairs import add_pairs, find_pairs
from .estep.scoring import score_rows
from .estep.tiles import load_labels, may_list_pairs, may_list_rows, measure_mixed
from .estep.top import rank_rows
from .model.buffers import most_in_double
from .model.conjugate import add_prior_scatter, measure_prior, settle_prior
from .model.covariances import load_m_step
from .model.marginals import prepare_marginals
from .model.noise import enclose, prepare_noise
from .model.preparation import may_pool_axes
from .model.prior import find_precisions
from .model.shape import Shape
from .model.variational import weigh_posterior
from .pruning import prune
from .settings import Settings
from .solver import note_midway_bound, solve, solve_surrogate, take_in_offset
from .start.clustering import measure_in_single, narrow_centres, narrow_points
from .start.clutter import rate_density, trim
from .start.completion import borrow_values, copy_sample, draw_values
from .start.drawing import may_use_surrogate, take_large_sample
from .start.landmarks import place_landmarks
from .start.matching import make_room, match_labels
from .start.narrowing import single_copier, single_pays
from .start.sample import sample_capacity, search_rows
from .start.sampling import draw_rows, note_reach
from .start.scarcity import find_scarce, rate_scarcity
from .start.search import find_start
from .start.survey import survey
from .whole import fitter_plan, solve_variational

SCORING, E_STEP, M_STEP, SAMPLING, SOLVING, STARTING, LANDMARKS, SURROGATE, IMPUTING = (
    1 << bit for bit in range(9)
)
PRUNING, LARGE_SAMPLE, SINGLE_SEARCH, RANKING = (1 << bit for bit in range(9, 13))
REFITTING = E_STEP | M_STEP | SAMPLING | SOLVING
FITTING = REFITTING | STARTING


@functools.lru_cache
def for_fit(shape: Shape, settings: Settings, has_start: bool, n_rows: int | None) -> int:
    """The work of a whole fit of up to `n_rows`."""
    is_sampled = n_rows is None or n_rows > sample_capacity(shape, not has_start)
    work = REFITTING if has_start else FITTING | LANDMARKS * is_sampled
    if not has_start and single_pays(search_rows(shape, n_rows), shape.row_work, shape.D):
        work |= SINGLE_SEARCH
    if shape.variational:
        work |= 0 if settings.textbook else PRUNING
    else:
        work |= SURROGATE * (is_sampled and may_use_surrogate(shape, settings, n_rows))
    return work | LARGE_SAMPLE * (is_sampled and bool(work & (LANDMARKS | SURROGATE | PRUNING)))


def has_single(single: bool, work: int) -> bool:
    """Whether a workspace must have float32 tiles: for such rows, or for the search."""
    return single or bool(work & SINGLE_SEARCH)


def fitter_plan_for(shape: Shape, single: bool, settings: Settings, work: int) -> Plan:
    return fitter_plan(shape, single, settings, bool(work & LANDMARKS), bool(work & SINGLE_SEARCH))


def _load_moments(shape: Shape, single: bool) -> None:
    (K, D, *_), (matrices, shared, _) = shape, shape.storage
    moments.select_rows.load(single)
    if matrices:
        moments.compact.load(single)
        moments.full_moments.load(single, moments.last_strip(D))
        add_matrix_moments.load()
    if shared or not matrices:
        moments.axis_moments.load(single, not shared)
        add_axis_moments.load()
        if may_list_rows(K, D):
            sparse.to_panels.load(single)
            sparse.listed_moments.load(single, sparse.last_panel(D, single))
            add_listed.load()
    if may_list_pairs(K, D, matrices):
        for step in pairs.KERNELS:
            step.load(single)
        find_pairs.load()
        add_pairs.load()
    if not matrices and may_pool_axes(K, D):
        products.powers.load(single)
        products.add_products.load(single)
        add_pooled_axes.load()


def _load_tile_kernels(shape: Shape, single: bool, work: int) -> None:
    matrices, shared, isotropic = shape.storage
    pack.pad.load(single)
    pack.lay_weights.load(single)
    if work & (SCORING | E_STEP):
        posterior.softmax.load(single)
        posterior.summarise.load(single)
        posterior.nearest.load(single)
        if matrices:
            distances.full_distances.load(single)
        if shared:
            distances.whiten.load(single)
        if shared or not matrices:
            distances.axis_distances.load(single, SPHERICAL if shared or isotropic else SCALED)
    if work & SCORING:
        posterior.finish_densities.load(single)
        posterior.finish_components.load(False)
    if work & RANKING:
        posterior.rank_components.load(single)
        rank_rows.load()
    if work & E_STEP:
        _load_moments(shape, single)
    if single and work & (SCORING | E_STEP) and most_in_double(shape.K, shared):
        mixed.widen.load(True)
        mixed.narrow_costs.load(True)
        measure_mixed.load()
        if work & E_STEP:
            mixed.widen_responsibilities.load(True)
            add_in_double.load()


def load_preparation(shape: Shape) -> None:
    """For `prepare_model` alone."""
    linalg.load_for(shape.matrix_side, solving=shape.missing)
    if shape.missing:
        prepare_marginals.load()
    if shape.noise:
        prepare_noise.load()
    if shape.variational:
        weigh_posterior.load()


def _load_for_holes(shape: Shape, single: bool, work: int) -> None:
    matrices = int(shape.storage.matrices)
    holes.count_holes.load(single)
    if work & (SCORING | E_STEP):
        measure_incomplete.load()
        measure_observed.load(matrices)
        if matrices:
            for step in (holes.list_holes, holes.fill_holes, holes.add_costs, holes.copy_rows):
                step.load(single)
            find_fills.load()
        else:
            distances.axis_distances.load(single, MARGINAL)
    if work & SCORING and not matrices:
        distances.axis_distances.load(single, OBSERVED)
    if work & E_STEP:
        moments.compact.load(single)
        (holes.sum_masses if matrices else holes.observed_moments).load(single)
        add_expected_moments.load(matrices)
        add_incomplete_rows.load()
    if work & (IMPUTING | STARTING):
        holes.list_holes.load(False)
        impute_rows.load()
    if work & SAMPLING:
        distances.axis_distances.load(False, OBSERVED_SPHERICAL)
    if work & STARTING:
        copy_sample.load()
        borrow_values.load()
        draw_values.load()


def _load_for_labels(single: bool, work: int) -> None:
    load_labels.load()
    if work & E_STEP:
        posterior.exclude_others.load(single)
        hold_labels.load()
    if work & SOLVING:
        make_room.load()
    if work & STARTING:
        match_labels.load()


def _load_for_noise(single: bool, work: int) -> None:
    distances.noise_distances.load(single)
    if work & SCORING:
        posterior.mark_noise.load(single)
    if work & SAMPLING:
        note_reach.load()
        enclose.load()
    if work & STARTING:
        keep_nearest.load(False)
        for step in (copy_sample, rate_density, trim):
            step.load()


def _load_for_prior(shape: Shape, work: int) -> None:
    if work & M_STEP:
        settle_prior.load()
        add_prior_scatter.load()
    if work & SOLVING:
        measure_prior.load()
    if work & SOLVING and shape.variational:
        solve_variational.load()
        note_midway_bound.load()
    if work & PRUNING:
        prune.load()


loaded: set[tuple[Shape, bool, int]] = set()


def is_loaded(shape: Shape, single: bool, work: int) -> bool:
    return (shape, single, work) in loaded


def load(shape: Shape, single: bool, work: int) -> None:
    """Compile, or read from the cache, what this work needs for a shape and a precision."""
    if not is_loaded(shape, single, work):
        _load(shape, single, work)
        loaded.add((shape, single, work))


def _load(shape: Shape, single: bool, work: int) -> None:
    for precision in {False, has_single(single, work)}:
        _load_tile_kernels(shape, precision, work)
        if shape.missing:
            _load_for_holes(shape, precision, work)
        if shape.labelled:
            _load_for_labels(precision, work)
        if shape.noise:
            _load_for_noise(precision, work)
    if shape.missing or shape.noise or shape.variational:
        load_preparation(shape)
    if shape.conjugate:
        _load_for_prior(shape, work)
    if work & SAMPLING and (shape.missing or shape.labelled):
        rate_scarcity.load()
        find_scarce.load()
    if work & (M_STEP | SOLVING | STARTING):
        linalg.load_for(shape.matrix_side)
    if work & SCORING:
        score_rows.load()
    if work & E_STEP:
        add_complete_rows.load()
        add_blocks.load()
    if work & M_STEP:
        load_m_step(shape)
    if work & SAMPLING:
        draw_rows.load()
        survey.load()
    if work & (SAMPLING | STARTING):  # for the distances to landmarks and to centres
        distances.axis_distances.load(False, SPHERICAL)
        posterior.nearest.load(False)
    if work & SOLVING:
        solve.load()
        find_precisions.load()
    if work & LANDMARKS:
        place_landmarks.load()
    if work & LARGE_SAMPLE:
        take_large_sample.load()
    if work & SURROGATE:
        solve_surrogate.load()
        take_in_offset.load()
    if work & SINGLE_SEARCH:
        mixed.widen.load(True)
        distances.axis_distances.load(True, SPHERICAL)
        for step in (single_copier, narrow_points, narrow_centres, measure_in_single):
            step.load()
    if work & STARTING:
        find_start.load()
        if shape.storage.matrices:
            distances.whiten.load(False)

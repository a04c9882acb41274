"""Whole fits, and scoring, inside your own compiled code, on buffers allocated beforehand."""

import numpy as np
from numba import get_num_threads, njit, prange

import fastem
from fastem import core


@njit(nogil=True)
def count_anomalies(training, stream, limit, fitter, model, workspace, scores):
    """Fit, then score a stream a window at a time. Returns a status and a count."""
    status = core.fit(training, None, 0, fitter, model)
    anomalies = 0
    for first in range(0, len(stream), len(scores)):
        window = stream[first : first + len(scores)]
        status = status or core.score(window, model, workspace, scores[: len(window)])
        if status != core.OK:
            break
        for row in range(len(window)):
            anomalies += scores[row] < limit
    return status, anomalies


@njit(parallel=True)
def fit_groups(groups, fitters, models, statuses, means):
    """Each thread has its own fitter and model, and takes every so many of the groups."""
    for thread in prange(len(fitters)):
        for group in range(thread, len(groups), len(fitters)):
            statuses[group] = core.fit(groups[group], None, 0, fitters[thread], models[thread])
            means[group] = core.means(models[thread])


training = fastem.datasets.bivariate(rng=0).X
stream = np.vstack([fastem.datasets.bivariate(rng=1).X, np.full((7, 2), 5.0)])
model = core.new_model(n_components=3, n_features=2)
fitter, workspace = core.new_fitter(model), core.new_workspace(model)

status, anomalies = count_anomalies(training, stream, -20.0, fitter, model, workspace, np.empty(64))
assert status == core.OK, core.message(status)
log_likelihood, n_iter, converged = core.outcome(fitter)
print(f"log-likelihood {log_likelihood:.2f}; {anomalies} anomalies")

groups = np.stack([fastem.datasets.bivariate(rng=seed).X for seed in range(100)])
fitters, models = (np.tile(buffer, (get_num_threads(), 1)) for buffer in (fitter, model))
statuses, means = np.empty(len(groups), np.int64), np.empty((len(groups), 3, 2))
fit_groups(groups, fitters, models, statuses, means)
print(f"{np.sum(statuses == core.OK)} groups fitted; means are {abs(means).mean():.2f} from 0")

"""The tests that ship with scikit-learn, run against fastem's estimators."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.mixture.tests import test_bayesian_mixture, test_gaussian_mixture, test_mixture

from fastem.sklearn import BayesianGaussianMixture, GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore")

ESTIMATORS = {
    test_gaussian_mixture: GaussianMixture,
    test_bayesian_mixture: BayesianGaussianMixture,
}
PRIVATE = {
    "test_compare_covar_type",
    "test_gaussian_mixture_precisions_init",
    "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters",
}
MIGRATION_PAGE = Path(__file__).parents[2] / "docs" / "sklearn.md"
DIFFERENT = set(re.findall(r"`(test_\w+)` \|", MIGRATION_PAGE.read_text("utf-8")))


@pytest.fixture(autouse=True)
def with_our_estimators(monkeypatch):
    for module, estimator in ESTIMATORS.items():
        monkeypatch.setattr(module, estimator.__name__, estimator)


@pytest.fixture
def global_dtype():
    return np.float64


@pytest.fixture
def global_random_seed():
    return 42


for module in ESTIMATORS:
    for name, function in vars(module).items():
        if (
            name.startswith("test_")
            and "GaussianMixture(" in inspect.getsource(function)
            and name not in PRIVATE
            and "array_api" not in name
        ):
            globals()[name + "_bayesian" * (name in globals())] = (  # a few names are in both
                pytest.mark.xfail(strict=True)(function) if name in DIFFERENT else function
            )


@pytest.mark.parametrize("name", [name for name in vars(test_mixture) if name.startswith("test_")])
@pytest.mark.parametrize("estimator", ESTIMATORS.values())
def test_for_any_mixture(name, estimator):
    getattr(test_mixture, name)(estimator())

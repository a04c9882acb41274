"""The tests that ship with scikit-learn, run against fastem's estimator."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.mixture.tests import test_gaussian_mixture as theirs
from sklearn.mixture.tests import test_mixture

from fastem.sklearn import GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore")

PRIVATE = {
    "test_gaussian_mixture_precisions_init",
    "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters",
}
MIGRATION_PAGE = Path(__file__).parents[2] / "docs" / "sklearn.md"
DIFFERENT = set(re.findall(r"`(test_\w+)` \|", MIGRATION_PAGE.read_text("utf-8")))


@pytest.fixture(autouse=True)
def with_our_estimator(monkeypatch):
    monkeypatch.setattr(theirs, "GaussianMixture", GaussianMixture)


@pytest.fixture
def global_dtype():
    return np.float64


@pytest.fixture
def global_random_seed():
    return 42


for name, function in vars(theirs).items():
    if (
        name.startswith("test_")
        and "GaussianMixture(" in inspect.getsource(function)
        and name not in PRIVATE
        and "array_api" not in name
    ):
        globals()[name] = (
            pytest.mark.xfail(strict=True)(function) if name in DIFFERENT else function
        )


@pytest.mark.parametrize("name", [name for name in vars(test_mixture) if name.startswith("test_")])
def test_for_any_mixture(name):
    getattr(test_mixture, name)(GaussianMixture())

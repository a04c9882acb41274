import numpy as np
import pandas as pd
import pytest
from helpers import punched
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import KNNImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastem
from fastem.sklearn import GaussianMixture, MixtureClassifier, MixtureImputer


@parametrize_with_checks([MixtureClassifier(), MixtureImputer([1, 2])])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("load", [datasets.load_digits, datasets.load_wine])
def test_the_default_classifier_reaches_97_percent(load):
    X, y = load(return_X_y=True)
    folds = StratifiedKFold(shuffle=True, random_state=0)
    assert cross_val_score(MixtureClassifier(), X, y, cv=folds).mean() >= 0.97


def test_one_tied_component_a_class_is_linear_discriminant_analysis():
    X, y = datasets.load_wine(return_X_y=True)
    ours = MixtureClassifier(covariance_type="tied").fit(X, y)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_bic_sizes_each_class_and_unlabelled_rows_help(kind):
    X, clusters, truth = fastem.datasets.random_dataset(6000, 4, 3, separation=9, rng=0)
    names = np.array(["odd", "even", "even", "even"], object)[clusters]
    y = np.where(np.arange(6000) < 400, names, -1)
    classifier = MixtureClassifier("bic", covariance_type=kind, random_state=0)
    classifier.fit(pd.DataFrame(punched(X, 0.05)), y)
    assert classifier.component_classes_.tolist() == ["even"] * 3 + ["odd"]
    assert classifier.score(pd.DataFrame(X), names) > 0.999
    np.testing.assert_allclose(classifier.mixture_.means[3], truth.means[0], atol=0.08)


def test_the_imputer_beats_nearest_neighbours_on_iris():
    X = datasets.load_iris().data
    errors = np.zeros(2)
    for seed in range(3):
        holed = punched(X, 0.2, seed)
        for i, imputer in enumerate([MixtureImputer(random_state=0), KNNImputer()]):
            errors[i] += ((imputer.fit_transform(holed) - X) ** 2).sum()
    assert errors[0] < 0.8 * errors[1]


def test_each_transform_makes_new_draws():
    frame = pd.DataFrame(punched(datasets.load_iris().data, 0.2), columns=list("abcd"))
    imputer = MixtureImputer(2, sample_posterior=True, random_state=0).set_output(
        transform="pandas"
    )
    first, second = imputer.fit_transform(frame), imputer.transform(frame)
    pd.testing.assert_frame_equal(first != second, frame.isna())
    pd.testing.assert_frame_equal(imputer.fit_transform(frame), first)


@pytest.mark.parametrize(
    "start", [{}, {"init_params": "kmeans"}, {"means_init": [[0] * 4, [5] * 4]}]
)
def test_the_estimator_takes_holes(start):
    X = punched(datasets.load_iris().data, 0.1)
    estimator = GaussianMixture(2, random_state=0, **start).fit(X)
    assert estimator.score(X) == pytest.approx(estimator.score_samples(X).mean())
    assert estimator.score(X) == pytest.approx(estimator.lower_bound_)


def test_a_missing_name_is_an_unknown_label():
    X, y = datasets.load_iris(return_X_y=True)
    names, is_known = np.array(["a", "b", "c"], object)[y], np.arange(len(y)) % 3 == 0
    marked = MixtureClassifier(random_state=0).fit(X, np.where(is_known, names, -1))
    empty = MixtureClassifier(random_state=0).fit(X, pd.Series(names).where(is_known))
    np.testing.assert_array_equal(empty.predict_proba(X), marked.predict_proba(X))


def test_every_way_to_mark_an_unknown_label_gives_one_model():
    X, y = datasets.load_iris(return_X_y=True)
    is_unknown, names = np.arange(150) % 3 == 0, np.array(["a", "b", "c"])[y]
    expected = MixtureClassifier(random_state=0).fit(X, np.where(is_unknown, -1, y))
    for labels in (
        np.ma.masked_array(y * ~is_unknown, is_unknown),
        np.where(is_unknown, "-1", names),
    ):
        found = MixtureClassifier(random_state=0).fit(X, labels)
        np.testing.assert_array_equal(found.predict_proba(X), expected.predict_proba(X))


def test_a_class_without_a_usable_row_leaves_the_others_right():
    X, y = datasets.load_iris(return_X_y=True)
    weightless = MixtureClassifier(2, random_state=0).fit(X, y, sample_weight=y < 2)
    empty = MixtureClassifier(2, random_state=0).fit(np.where(y[:, None] < 2, X, np.nan), y)
    assert weightless.score(X[:100], y[:100]) == empty.score(X[:100], y[:100]) == 1

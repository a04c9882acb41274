"""What earlier releases saved and pickled opens, and scores as it did then."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import each_kind, run_python

import fastem

DATA = Path(__file__).parent / "data"
PICKLES = DATA / "pickles-0.1.0.pkl.gz"

# scikit-learn warns of any estimator that another of its releases pickled.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


@pytest.fixture(params=["as stored", "pickled again"])
def stored(request):
    stored = pickle.loads(gzip.decompress(PICKLES.read_bytes()))
    return stored if request.param == "as stored" else pickle.loads(pickle.dumps(stored))


def assert_scores(score, stored, name):
    np.testing.assert_allclose(score(stored["rows"]), stored["scores"][name], rtol=1e-12)


@each_kind
def test_mixtures(stored, kind):
    for mixture in (stored["mixtures"][kind], fastem.Mixture.load(DATA / f"format-1-{kind}.npz")):
        assert (mixture.covariance_type, mixture.columns) == (kind, ("east", "north"))
        assert_scores(mixture.logpdf, stored, kind)


def test_results(stored):
    selection, many = stored["selection"], stored["many"]
    for name, result in {
        "result": stored["result"],
        "selection": selection.best,
        "many": many[0],
    }.items():
        assert_scores(result.mixture.logpdf, stored, name)
        assert "converged" in repr(result)
    assert stored["figures"] == {
        "result": stored["result"].bic,
        "selection": selection.table[1].score,
        "many": many[2].bic,
    }
    assert "failed" in repr(selection)
    assert list(many.errors) == [1]


def test_estimators(stored):
    def by_name(rows):
        return stored["estimator"].score_samples(pd.DataFrame(rows, columns=["east", "north"]))

    assert_scores(by_name, stored, "estimator")
    assert_scores(stored["streamed estimator"].score_samples, stored, "streamed estimator")


def test_streams_carry_on(stored):
    online, estimator = stored["online"], stored["streamed estimator"]
    assert_scores(online.mixture.logpdf, stored, "online")
    X = fastem.datasets.bivariate(1).X
    best = fastem.fit(X, 3, rng=0).log_likelihood / len(X)
    assert estimator.partial_fit(X).score(X) > best - 0.02
    assert online.update(np.tile(X, (400, 1))).mixture.logpdf(X).mean() > best - 0.02
    assert online.n_rows == 320_000


def test_a_stream_keeps_its_forgetting(stored):
    online = stored["online"]
    before = online.mixture.weights @ online.mixture.means
    mixture = online.update(online.mixture.sample(20_000, rng=0)[0] + 1).mixture
    # A full step has 12,768 of the moved rows, and then 7,232 wait.
    first, remembered = 2**-0.6 * 12_768 / 16_384, 16_384 * (3**0.6 - 1)
    moved = (first * remembered + 7232) / (remembered + 7232)
    np.testing.assert_allclose(mixture.weights @ mixture.means - before, moved, atol=0.03)


def test_a_fitted_estimator_carries_on(stored):
    estimator = stored["estimator"]
    X = pd.DataFrame(estimator.sample(500)[0], columns=["east", "north"])
    before = estimator.score(X)
    assert before < estimator.partial_fit(X).score(X) < before + 0.01


def test_in_a_process_that_has_not_imported_fastem():
    script = "import gzip, pickle, sys; print(pickle.load(gzip.open(sys.argv[1]))['online'].n_rows)"
    assert run_python("-c", script, PICKLES) == "20000\n"

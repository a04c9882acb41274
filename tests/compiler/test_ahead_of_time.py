"""After `fastem compile`, nothing that is common compiles."""

from helpers import run_python

# Whatever `compile` left out would be looked for in the cache, even if another test put it there.
SCRIPT = """
import contextlib, io, pickle, warnings
import dask.array as da, numpy as np, pandas as pd, polars as pl
import fastem
from fastem.cli import main
from fastem.compiler.cache import PackageCache
from fastem.core import needs
from fastem.core.model.kinds import KINDS
from fastem.core.model.shape import Shape
from fastem.sklearn import *

assert main(["compile"]) == 0
load, missed = PackageCache.load_overload, []

def spy(cache, signature, context):
    missed.append(f"{cache._function.__name__}{signature}")
    return load(cache, signature, context)

PackageCache.load_overload = spy
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)

for _ in range(2000):
    K, D = (int(5000 ** rng.random()) for _ in range(2))
    shape = Shape(K, D, rng.integers(len(KINDS)), *(rng.random(5) < 0.5).tolist())
    needs.load(shape, bool(rng.integers(2)), int(rng.integers(2**20)))

def tables(X):
    frozen = X.copy()
    frozen.flags.writeable = False
    yield from (X, np.asfortranarray(X), X[::2], frozen, frozen[:, 0], X[:, 0])
    yield from (pd.DataFrame(X), pl.DataFrame(X))

whole = rng.normal(size=(1200, 3)) + 5 * rng.integers(2, size=(1200, 1))
holed = np.where(rng.random(whole.shape) < 0.05, np.nan, whole)
for values in (whole, holed, whole.astype("f"), holed.astype("f"), (9 * whole).astype(int)):
    for X in tables(values):
        for weights in (None, np.ones(len(X)), pd.Series(np.ones(len(X), int))):
            m = fastem.fit(X, 2, sample_weight=weights, rng=0).mixture
        for method in (m.logpdf, m.predict, m.predict_proba, m.mahalanobis, m.impute, m.adapt):
            method(X)
        m.pdf(X[:3]), m.component_pdf(X), m.sample(3), m.marginal([0]).ppf([0.5])
        m.top(X, 2), m.statistics(X), m.component_logpdf(X), pickle.loads(pickle.dumps(m)).pdf(X)
        fastem.fit_many([X, X], 2)
        fastem.OnlineEM(2).update(X).mixture
    fastem.select(values[:300], range(1, 4))
    fastem.fit(lambda: iter([values, values]), 2)
    lazy = da.from_array(values, (600, 3))
    fastem.fit(lazy, 2, max_iter=2).mixture.predict(lazy).compute()
    for options in ({}, {"forgetting": 0.7}, {"prior": fastem.Prior()}):
        online = fastem.OnlineEM(2, **options)
        for _ in range(30):
            online.update(values)
        online.mixture

labels = (whole[:, 0] > 2.5).astype(int)
for options in ({"noise": True}, {"labels": labels}, {"method": "variational"}, {"init": labels}):
    m = fastem.fit(whole, 2, **options).mixture
    m.sample(5), m.condition([0], [1.0]), m.logpdf(whole)
m.marginal([0]).cdf([1.0])
fastem.fit(rng.normal(size=(300_000, 2)), 2, threads=2, max_iter=3)
fastem.fit(rng.normal(size=(300, 40)), 2, max_iter=3).mixture.sample(2)
for X in (whole, whole.astype("f")):
    for estimator in (GaussianMixture(2), BayesianGaussianMixture(n_components=2)):
        estimator.fit(X).score(X), estimator.predict(X), estimator.sample(2)
    MixtureClassifier().fit(X, labels).predict_proba(X)
MixtureImputer().fit_transform(holed)

np.savetxt("rows.csv", holed, delimiter=",")
with contextlib.redirect_stdout(io.StringIO()):
    assert main("fit rows.csv -k 1-2 -o m.npz".split()) == main("sample m.npz".split()) == 0
    for command in ("predict", "score", "impute"):
        assert main([command, "m.npz", "rows.csv"]) == 0
print("missed:", missed)
"""


def test_no_common_call_compiles_afterwards(tmp_path):
    assert run_python("-c", SCRIPT, cwd=tmp_path).splitlines()[-1] == "missed: []"

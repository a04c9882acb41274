"""The same rows give the same result wherever they live, in memory that does not grow."""

import _thread
import contextlib
import functools
import itertools
import sqlite3
import threading

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import zarr
from helpers import (
    assert_close,
    assert_parameters,
    each_dtype,
    parameters,
    peak_bytes,
    problem,
    steps,
)

import fastem
from fastem.sources import streams


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_VALUES", 30_000)
    monkeypatch.setattr(fastem.sources, "CHUNK_VALUES", 30_000)


def uneven(X, weights=None):
    cuts = [0, 0, 1, 700, 700, len(X) // 2, len(X), len(X)]
    parts = [slice(*ends) for ends in itertools.pairwise(cuts)]
    return lambda: (X[part] if weights is None else (X[part], weights[part]) for part in parts)


def through_one_buffer(X):
    def chunks():
        buffer = np.empty_like(X[:999])
        for first in range(0, len(X), 999):
            rows = X[first : first + 999]
            buffer[: len(rows)] = rows
            yield buffer[: len(rows)]

    return chunks


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def unaligned(X):
    records = np.zeros(len(X), [("flag", "u1"), ("row", X.dtype, X.shape[1:])])
    records["row"] = X
    return records["row"]


def in_hdf5(X, folder):
    return h5py.File(folder / "X.h5", "w").create_dataset("X", data=X, chunks=(1000, 1))


HOMES = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "every other row": lambda X, _: X.repeat(2, axis=0)[::2],
    "every other column": lambda X, _: X.repeat(2, axis=1)[:, ::2],
    "inside a wider array": lambda X, _: np.hstack([X, X * np.nan])[:, : X.shape[1]],
    "backwards": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "byte-swapped": lambda X, _: X.astype(X.dtype.newbyteorder()),
    "unaligned": lambda X, _: unaligned(X),
    "nothing masked": lambda X, _: np.ma.array(X),
    "lists": lambda X, _: X.tolist(),
    "memmap": mapped,
    "pandas": lambda X, _: pd.DataFrame(X, index=range(len(X), 0, -1)),
    "polars": lambda X, _: pl.DataFrame(X),
    "hdf5": in_hdf5,
    "zarr": lambda X, folder: zarr.create_array(str(folder / "X.zarr"), data=X, chunks=(7000, 2)),
    "chunks": lambda X, _: uneven(X),
    "one buffer": lambda X, _: through_one_buffer(X),
}


@pytest.mark.parametrize("home", HOMES)
@each_dtype
@pytest.mark.parametrize("D", [2, 5])
def test_every_home_gives_the_same_fit_and_scores(home, dtype, D, tmp_path):
    X, start = problem(40_001, 3, D, separation=6)
    X, tolerance = X.astype(dtype), 1e-11 if dtype == np.float64 else 1e-5
    rows = HOMES[home](X, tmp_path)
    assert_parameters(steps(rows, start, 2).mixture, steps(X, start, 2).mixture, tolerance)
    assert_parameters(
        fastem.fit(rows, 3, rng=0).mixture, fastem.fit(X, 3, rng=0).mixture, 100 * tolerance
    )
    assert_close(start.predict_proba(rows), start.predict_proba(X), tolerance, scale=1)


@pytest.mark.parametrize(
    "dtype", [bool, np.uint8, np.int8, np.uint16, np.int32, np.uint64, np.float16, np.longdouble]
)
@pytest.mark.parametrize("D", [1, 3, 6])
def test_every_dtype(dtype, D):
    X, start = problem(12_345, 2, D)
    X = (X > 0 if dtype is bool else 20 * abs(X) if np.dtype(dtype).kind == "u" else 5 * X).astype(
        dtype
    )
    tolerance = 1e-5 if dtype == np.float16 else 1e-12
    assert_parameters(
        steps(X, start, 1).mixture, steps(X.astype(float), start, 1).mixture, tolerance
    )


def test_weights_from_every_home(tmp_path):
    X, start = problem(40_001, 3, 2)
    counts = np.random.default_rng(0).integers(4, size=len(X))
    expected = steps(X, start, 2, sample_weight=counts.astype(float)).mixture
    assert_parameters(steps(uneven(X, counts), start, 2).mixture, expected)
    on_disk = h5py.File(tmp_path / "w.h5", "w").create_dataset("w", data=counts)
    for weights in (
        counts.tolist(),
        counts.astype(">f2"),
        pd.Series(counts),
        pl.Series(counts),
        on_disk,
    ):
        assert_parameters(steps(X, start, 2, sample_weight=weights).mixture, expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("n", [300, 40_000])
def test_frames_are_matched_by_name(frame, n):
    X, _ = problem(n, 2, 3)
    X[:, 1] = X[:, 1].round()
    columns = {"a": X[:, 0], "b": X[:, 1].astype(int), "c": X[:, 2]}
    mixture = fastem.fit(frame(columns), 2, rng=0).mixture
    assert mixture.columns == ("a", "b", "c")
    shuffled = frame({"note": ["text"] * n, **dict(reversed(columns.items()))})
    assert_close(mixture.logpdf(shuffled), mixture.logpdf(X), 1e-14)
    assert_close(mixture.logpdf(lambda: [shuffled]), mixture.logpdf(X), 1e-14)
    assert_parameters(steps(shuffled, mixture, 1).mixture, steps(X, mixture, 1).mixture)
    with pytest.raises(ValueError, match="no column 'b'"):
        mixture.predict(frame({"a": X[:, 0], "B": X[:, 1], "c": X[:, 2]}))


def test_numbered_columns_are_matched_too():
    X, _ = problem(300, 2, 2)
    mixture = fastem.fit(pd.DataFrame(X)[[1, 0]], 2, rng=0).mixture
    assert_close(mixture.logpdf(pd.DataFrame(X)), mixture.logpdf(X[:, ::-1]), 1e-14)


def test_scores_go_to_out(tmp_path):
    X, mixture = problem(40_001, 3, 2)
    on_disk = h5py.File(tmp_path / "out.h5", "w").create_dataset("p", (len(X), 3), float)
    for out in (np.empty((len(X), 3), order="F"), np.empty((len(X), 3), np.float32), on_disk):
        assert mixture.component_pdf(uneven(X), out=out) is out
        np.testing.assert_allclose(out, mixture.component_pdf(X), rtol=1e-7, atol=1e-37)
    np.testing.assert_array_equal(
        mixture.predict(X, out=np.empty(len(X), np.uint8)), mixture.predict(X)
    )
    for rows, out, message in [
        (X, np.empty(5), r"shape \(40001,\)"),
        (X, np.empty(len(X), int), "cannot hold"),
        (uneven(X), np.empty(5), "only 5 rows"),
        (uneven(X), np.empty(50_000), "X has 40001"),
    ]:
        with pytest.raises(ValueError, match=message):
            mixture.logpdf(rows, out=out)


def test_chunks_that_change_are_refused():
    X, _ = problem(500, 2, 2)
    used_up, lengths = iter([X]), itertools.count(400)
    for chunks, message in [
        (lambda: used_up, "500 rows on one pass and 0 on the next"),
        (lambda: [X[: next(lengths)]], "400 rows on one pass and 401 on the next"),
        (lambda: [X, X[:, :1]], "chunk at row 500 has 1 columns"),
        (lambda: [], "no rows"),
        (lambda: X, "not one array"),
        (lambda: [(X, [1, 2])], "each of the 500 rows"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fastem.fit(chunks, 2)


def test_chunks_can_come_from_a_cursor_that_is_tied_to_its_thread():
    X, start = problem(900, 2, 2)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE points (x, y)").executemany(
            "INSERT INTO points VALUES (?, ?)", X.tolist()
        )

        def chunks():
            return iter(
                functools.partial(database.execute("SELECT * FROM points").fetchmany, 200), []
            )

        assert_parameters(steps(chunks, start, 2).mixture, steps(X, start, 2).mixture)


def test_reading_overlaps_computing():
    X, start = problem(3000, 2, 2)
    second_is_read = threading.Event()

    def chunks():
        yield X[:1000]
        second_is_read.set()
        yield X[1000:]

    class Out:
        shape, dtype = (len(X),), float

        def __setitem__(self, *_):
            assert second_is_read.wait(60)

    start.logpdf(chunks, out=Out())


@pytest.mark.parametrize("is_sorted", [False, True])
def test_well_separated_data_are_read_few_times(is_sorted):
    X, labels, truth = fastem.datasets.random_dataset(300_000, 8, 6, separation=10, rng=0)
    X, reads = X[labels.argsort()] if is_sorted else X, []
    result = fastem.fit(lambda: reads.append(1) or np.array_split(X, 9), 8, rng=0)
    assert len(reads) == result.n_passes <= 8
    assert result.log_likelihood > truth.logpdf(X).sum()


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, lambda X: X.astype(np.float16), pd.DataFrame]
)
def test_memory_does_not_grow_with_the_rows(convert):
    def peak(n):
        X, start = problem(n, 3, 2, separation=8)
        X, weights, out = convert(X), np.ones(n, np.uint8), np.empty((n, 1))
        fit = peak_bytes(lambda: fastem.fit(X, 3, sample_weight=weights, rng=0, threads=1))
        return fit + peak_bytes(lambda: start.logpdf(X, out=out[:, 0], threads=1))

    assert peak(1_500_000) < peak(300_000) + 400_000  # less than a byte for each further row


def test_ctrl_c_ends_a_pass_that_would_take_hours():
    _, start = problem(1, 8, 16)
    endless = np.lib.stride_tricks.as_strided(
        np.random.default_rng(0).normal(size=10**6), (10**12, 16), (0, 8)
    )
    start.logpdf(endless[:5000])
    out = np.lib.stride_tricks.as_strided(np.empty(1), (len(endless),), (0,))
    steps(endless[:5000], start, 1)
    for action in (
        lambda: steps(endless, start, 1),
        lambda: start.logpdf(endless, out=out),
        lambda: steps(lambda: [endless], start, 1),
    ):
        threading.Timer(0.3, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            action()


def test_checkpoint_resumes_to_the_same_bits(tmp_path):
    X, start = problem(3000, 3, 2)
    steps(X, start, 4, callback=lambda step: step.mixture.save(tmp_path / "checkpoint.npz"))
    resumed = steps(X, fastem.Mixture.load(tmp_path / "checkpoint.npz"), 3)
    assert parameters(resumed.mixture)[1].tobytes() == steps(X, start, 7).mixture.means.tobytes()

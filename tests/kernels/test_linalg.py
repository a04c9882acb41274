import numpy as np
import pytest
from helpers import assert_close
from scipy import linalg as reference

from fastem.compiler.jit import entry, inlined
from fastem.compiler.memory import address_of, matrix, pointer_to
from fastem.compiler.table import rows
from fastem.kernels import eigen, grids, linalg

# Around the edges of a register, a panel's width and depth, and the rows that share a panel.
each_side = pytest.mark.parametrize("D", [1, 2, 3, 8, 15, 16, 17, 33, 64, 131, 290, 661])
GUARD = 7.0


@pytest.fixture(autouse=True)
def _loaded():
    linalg.load_for(linalg.WIDE_SIDE)


@inlined
def at(array):
    return pointer_to(address_of(array), np.float64)


@inlined
def view(array):
    return matrix(at(array), array.strides[0] // 8)


@entry
def factorise(covariance, scales, lower):
    return int(linalg.factorise(view(covariance), len(scales), at(scales), at(lower)))


@entry
def apply(action, scales, lower, columns, values, out):
    s, u, D, v = at(scales), at(lower), len(scales), view(values)
    if action == 0:
        linalg.whiten_columns(s, u, D, columns, v)
    elif action == 1:
        linalg.solve_columns(s, u, D, columns, v)
    elif action == 2:
        linalg.sandwich(s, u, D, v)
    elif action == 3:
        linalg.precision_diagonal(s, u, D, v, at(out))
    elif action == 4:
        linalg.transpose(v, D)
    else:
        linalg.mirror_lower(v, D)
    return 0


WHITEN, SOLVE, SANDWICH, DIAGONAL, TRANSPOSE, MIRROR = range(6)


@entry
def subtract_product(a, b, is_lower, c):
    (m, n), left = c.shape, grids.transposed(grids.dense(view(a)))
    linalg.subtract_product(left, view(b), m, n, len(a), is_lower, view(c))
    return 0


@entry
def small_eigenvectors(lower, limit, values, scratch, vectors):
    D = len(values)
    return eigen.small_eigenvectors(at(lower), D, limit, at(values), at(scratch), view(vectors))


def factored(D):
    X = np.random.default_rng(D).normal(size=(D, 2 * D + 5)) * np.linspace(1, 3, D)[:, None]
    covariance = X @ X.T / D
    scales, lower = np.empty(D), np.full(linalg.triangle(D) + 64, GUARD)
    unread = np.triu(np.full((D, D), np.nan), 1)
    assert factorise(covariance + unread, scales, lower) == 1
    assert (lower[-64:] == GUARD).all()
    return covariance, scales, lower[:-64]


def applied(action, scales, lower, values, margin):
    """Work on the corner of a larger matrix, and check that the rest is left alone."""
    D, columns = values.shape
    whole = np.full((D + 1, columns + margin), GUARD)
    whole[:D, :columns] = values
    assert apply(action, scales, lower, columns, whole, scales) == 0
    assert (whole[D] == GUARD).all()
    assert (whole[:, columns:] == GUARD).all()
    return whole[:D, :columns]


@each_side
def test_factorise(D):
    covariance, scales, lower = factored(D)
    factor = np.linalg.cholesky(covariance)
    assert_close(scales, 1 / factor.diagonal(), 1e-13)
    assert_close(lower, (factor * scales[:, None])[np.tril_indices(D)], 1e-13, scale=1)
    for j in {0, D // 2, D - 1}:
        for value in (0.0, np.nan, np.inf):
            bad = covariance.copy()
            bad[j, j] = value
            assert factorise(bad, scales, lower) == 0


def test_a_wide_matrix_is_factorised_before_anything_is_loaded():
    expected = factored(40)[2]
    rows["blocked_cholesky"][:] = 0
    try:
        assert_close(factored(40)[2], expected, 1e-13, scale=1)
    finally:
        linalg.load_for(40)


@each_side
@pytest.mark.parametrize(("columns", "margin"), [(1, 0), (1, 2), (5, 0), (70, 3)])
def test_whiten_and_solve(D, columns, margin):
    covariance, *factor = factored(D)
    values = np.random.default_rng(0).normal(size=(D, columns))
    whitened = reference.solve_triangular(np.linalg.cholesky(covariance), values, lower=True)
    assert_close(applied(WHITEN, *factor, values, margin), whitened, 1e-12, scale=1)
    solved = np.linalg.solve(covariance, values)
    assert_close(applied(SOLVE, *factor, values, margin), solved, 1e-12, scale=1)


@each_side
def test_sandwich_and_precision_diagonal(D):
    covariance, *factor = factored(D)
    precision, half = np.linalg.inv(covariance), np.random.default_rng(0).normal(size=(D, D))
    product = applied(SANDWICH, *factor, half + half.T, D % 2)
    assert_close(product, precision @ (half + half.T) @ precision, 1e-12, scale=1)
    np.testing.assert_array_equal(product, product.T)
    out = np.full(D + 1, GUARD)
    assert apply(DIAGONAL, *factor, D, np.full((D, D), np.nan), out) == 0
    assert_close(out, [*precision.diagonal(), GUARD], 1e-13)


@each_side
def test_transpose_and_mirror(D):
    square, unused = np.random.default_rng(0).normal(size=(D, D)), np.empty(D)
    np.testing.assert_array_equal(applied(TRANSPOSE, unused, unused, square, 1), square.T)
    mirrored = np.tril(square) + np.tril(square, -1).T
    np.testing.assert_array_equal(applied(MIRROR, unused, unused, square, 1), mirrored)


@each_side
@pytest.mark.parametrize("is_lower", [False, True])
def test_product(D, is_lower):
    rng = np.random.default_rng(0)
    (a, b), c = rng.normal(size=(2, 150, D)), rng.normal(size=(D, D))
    expected = c - (np.tril(a.T @ b) if is_lower else a.T @ b)
    assert subtract_product(a, b, is_lower, c) == 0
    assert_close(c, expected, 1e-12, scale=1)


SPECTRA = {
    "even": lambda D: np.linspace(0.01, 9, D),
    "graded": lambda D: np.geomspace(1e-3, 1e9, D),
    "low rank": lambda D: np.where(np.arange(D) % 4, 0, 1e6 + np.arange(D)),
    "one small": lambda D: np.r_[0.5, 1e3 + np.arange(1, D)],
    "repeated": lambda D: np.resize([1.9, 2.1, -4], D),
    "zero": np.zeros,
}


@pytest.mark.parametrize("D", [1, 2, 3, 9, 64, 131])
@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("is_diagonal", [False, True])
def test_eigenvectors(D, spectrum, is_diagonal):
    expected = SPECTRA[spectrum](D)
    basis = (
        np.eye(D) if is_diagonal else np.linalg.qr(np.random.default_rng(0).normal(size=(D, D))).Q
    )
    a, size = basis * expected @ basis.T, max(1, abs(expected).max())
    values, scratch, vectors = np.empty(D), np.empty(D), a.copy()

    def check(count, wanted):
        found = vectors[:count]
        assert_close(np.sort(values[:count]), np.sort(wanted), 1e-13, size)
        assert_close(found @ found.T, np.eye(count), 1e-13, 1)
        assert_close(found @ a, values[:count, None] * found, 1e-13, size)

    count = small_eigenvectors(a[np.tril_indices(D)], 2.0, values, scratch, vectors)
    check(count, expected[expected < 2])

"""Results as text, as HTML and as frames."""

from xml.etree import ElementTree

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pytest
from helpers import problem

import fastem


@pytest.fixture
def table():
    return pd.DataFrame(problem(300, 2, 3, separation=12)[0], columns=["a", "b", "c"])


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_mixture_as_a_frame(library):
    mixture = fastem.Mixture([0.5, 0.4], [1, 2], [4, 9], "diag", ["t"], ["x", "y"], 0.1, [[0], [9]])
    frame = nw.from_native(mixture.to_frame(library))
    assert str(frame.implementation) == library
    assert frame.columns == ["component", "weight", "t_mean", "t_sd"]
    assert frame.drop_nulls().rows() == [("x", 0.5, 1, 2), ("y", 0.4, 2, 3)]
    assert frame.row(2)[:2] == ("noise", 0.1)
    with pytest.raises(ValueError, match="library must be one of"):
        mixture.to_frame("excel")


def test_the_summary_names_the_model_and_counts_rows(table):
    result = fastem.fit(table, 2, covariance_type="VVI", rng=0)
    headline, _, header, *rows = repr(result).splitlines()
    assert headline.startswith("2 components (VVI) in 3 columns")
    sizes = np.bincount(result.mixture.predict(table))
    assert (header.split()[1], [int(row.split()[2]) for row in rows]) == ("rows", list(sizes))
    np.testing.assert_allclose(result.to_frame().rows, sizes, atol=0.01)


def test_names_stay_text_in_html(table):
    name = "<b>&amp;"
    selected = fastem.select(table.assign(**{name: 1.0}), [2], covariance_type="diag", rng=0)
    for shown in (selected, selected.best, selected.best.mixture):
        page = ElementTree.fromstring(shown._repr_html_())
        assert name in [cell.text for cell in page.iter("th")]
        assert not list(page.iter("b"))
    assert f"one value in column {name!r}" in repr(selected)
    assert "diag (VVI)" in selected.table._repr_html_()


@pytest.mark.parametrize("fit", [fastem.fit, lambda X, K, rng: fastem.fit_many([X], K, rng=rng)[0]])
def test_a_flag_is_explained_by_its_column(table, fit):
    def explanation(X, K=2):
        return repr(fit(X, K, rng=0)).splitlines()[-1]

    assert explanation(table.assign(unit=7.0)).startswith(
        "Components 0 and 1 are degenerate: the rows share one value in column 'unit'."
    )
    assert "one of columns 'a', 'c' and 'sum' follows" in explanation(
        table.assign(sum=1000 * (table.a + table.c))
    )
    first = fit(table, 2, rng=0).mixture.predict(table) == 0
    assert "is degenerate: the rows share one value in column 'n'" in explanation(
        table.assign(n=np.where(first, 0, np.arange(300) % 3))
    )
    assert "a single row" in explanation(np.vstack([table, [1e4] * 3]), 3)
    assert "degenerate: there are too few rows" in explanation(table[:3], 1)


def test_columns_that_do_not_fit_are_named(table):
    wide = table.assign(size=table.a**2, year=table.c**2)
    assert repr(fastem.fit(wide, 1)).endswith("columns not shown: year")

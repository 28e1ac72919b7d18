import numpy as np
import pandas as pd
import pytest

from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.moments import compute_moments, compute_pairwise_moments
from tests.stats.inputs import assert_close, fit_matrix, insert_missing, make_column_names, make_matrix


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(3, 1), (50, 4), (70_001, 9), (2100, 40)])
def test_moments_match_numpy_for_any_shape_and_layout(shape, order):
    values = np.asarray(make_matrix(*shape), order=order)
    moments = compute_moments(values, make_column_names(values))
    assert moments.row_count == shape[0]
    assert_close(moments.mean, values.mean(axis=0), 1e-12)
    assert_close(moments.covariance, np.cov(values.T), 1e-12)
    assert_close(moments.correlation, np.corrcoef(values.T), 1e-12)


@pytest.mark.parametrize("compute", [compute_moments, compute_pairwise_moments])
def test_large_offset_loses_no_precision(compute):
    values = make_matrix(5000, 3).round()
    assert_close(compute(values + 1e12, "abc").covariance, np.cov(values.T), 1e-12)


@pytest.mark.parametrize("compute", [compute_moments, compute_pairwise_moments])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([0.1] * 6, r"'b' is constant \(always 0.1\)"),
        ([0] * 6, "'b' is constant"),
        (np.diff(np.arange(7) * 0.1), "'b' is constant"),
        ([1, 2, np.inf, 4, 5, 6], "'b' contains inf"),
        ([1, 2, 1e200, 4, 5, 6], r"'b' contains 1e\+200"),
    ],
)
def test_constant_or_out_of_range_column_raises(compute, column, message):
    values = make_matrix(6, 3)
    values[:, 1] = column
    with pytest.raises(FitError, match=message):
        compute(values, "abc")


def test_nan_raises_unless_pairwise():
    with pytest.raises(FitError, match="'b' contains nan"):
        compute_moments(np.array([[1, 2], [2, np.nan], [4, 1]]), "ab")


@pytest.mark.parametrize("row_count", [0, 1, 2])
def test_too_few_rows_raises(row_count):
    with pytest.raises(TooFewRowsError, match=f"got {row_count}"):
        compute_moments(make_matrix(row_count, 2), "ab")


def test_pairwise_moments_match_pandas():
    values = insert_missing(make_matrix(300, 5))
    moments, frame = compute_pairwise_moments(values, "abcde"), pd.DataFrame(values)
    assert not moments.is_smoothed
    assert_close(moments.mean, frame.mean())
    assert_close(moments.covariance, frame.cov())
    assert_close(moments.correlation, frame.corr())


@pytest.mark.parametrize("scale", [True, False])
def test_indefinite_pairwise_matrix_is_smoothed(scale):
    x, missing = np.arange(5.0), np.full(5, np.nan)
    values = np.vstack([np.c_[x, x, missing], np.c_[missing, x, x], np.c_[x, missing, -x]])
    pca = fit_matrix(values, scale, pairwise=True)
    assert pca.moments.is_smoothed
    assert pca.rank == 2
    assert_close(pca.shares.sum(), 1)
    assert_close(pca.variable_cos2.sum(axis=1), np.ones(3))
    assert np.isfinite(pca.compute_scores(values)).all()


def test_undefined_pairwise_correlation_raises():
    values = make_matrix(10, 3)
    values[:5, 0] = values[5:, 2] = np.nan
    with pytest.raises(TooFewRowsError, match="'a' and 'c' share values in 0 rows"):
        compute_pairwise_moments(values, "abc")
    values[:, 2] = np.nan
    with pytest.raises(TooFewRowsError, match="'c' has values in 0 rows"):
        compute_pairwise_moments(values, "abc")
    values[5:, 1] = 7
    with pytest.raises(FitError, match="'b' is constant on the rows where 'a'"):
        compute_pairwise_moments(values[:, :2], "ab")

import numpy as np
import pytest

from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.pca.imputation import impute_missing
from tests.r_reference import load_r_matrix
from tests.stats.inputs import (
    assert_close,
    fit_matrix,
    insert_missing,
    make_column_names,
    make_matrix,
    make_permutation,
    reconstruct_rows,
)


def impute_matrix(values, scale=True, **options):
    return impute_missing(values, make_column_names(values), scale=scale, **options)


@pytest.mark.parametrize("scale", [True, False])
def test_imputed_cells_equal_shrunken_reconstruction(scale):
    incomplete = insert_missing(load_r_matrix("mtcars"))
    imputed, is_missing = impute_matrix(incomplete, scale), np.isnan(incomplete)
    pca = fit_matrix(imputed, scale)
    shrinkage = 1 - pca.eigenvalues[2:].mean() / pca.eigenvalues[:2]
    assert (imputed[~is_missing] == incomplete[~is_missing]).all()
    assert_close(
        imputed[is_missing],
        reconstruct_rows(pca, pca.compute_scores(imputed, 2) * shrinkage)[is_missing],
        1e-6,
    )


def test_low_rank_matrix_is_recovered_with_mostly_missing_column():
    values = make_matrix(400, 2) @ np.random.default_rng(2).normal(size=(2, 8))
    incomplete = insert_missing(values, 0.03)
    incomplete[:320, 0] = np.nan
    assert_close(impute_matrix(incomplete), values, 1e-5)


def test_imputation_is_invariant_to_row_order():
    incomplete, order = insert_missing(make_matrix(100, 6)), make_permutation(100)
    assert_close(impute_matrix(incomplete[order]), impute_matrix(incomplete)[order], 1e-7)


def test_component_count_is_capped_below_rank():
    incomplete = insert_missing(make_matrix(40, 2))
    imputed, is_missing = impute_matrix(incomplete, component_count=5), np.isnan(incomplete)
    pca = fit_matrix(imputed)
    expected = reconstruct_rows(
        pca, pca.compute_scores(imputed, 1) * (1 - pca.eigenvalues[1] / pca.eigenvalues[0])
    )
    assert_close(imputed[is_missing], expected[is_missing], 1e-6)
    assert_close(imputed, impute_matrix(incomplete, component_count=1))
    assert impute_matrix(np.array([[1.0], [2], [6], [np.nan]]))[3] == 3


def test_constant_or_empty_column_raises():
    values = insert_missing(make_matrix(20, 3))
    values[:, 1] = np.where(np.isnan(values[:, 1]), np.nan, 4)
    with pytest.raises(FitError, match="'x1' is constant"):
        impute_matrix(values)
    values[:, 1] = np.nan
    with pytest.raises(TooFewRowsError, match="'x1' has fewer than 3"):
        impute_matrix(values)

import numpy as np
import pytest

from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.estimator import Estimator, estimate_moments
from eigenhouse.tasks.stats.pca import cross_validation
from eigenhouse.tasks.stats.pca.cross_validation import assign_folds, cross_validate
from eigenhouse.tasks.stats.pca.fit import decompose_moments
from eigenhouse.tasks.stats.pca.regression import fit_regression
from tests.r_reference import DATASET_NAMES, load_r_matrix, load_r_results
from tests.stats.inputs import assert_close, fit_matrix, make_matrix, make_permutation


def cross_validate_matrix(values, target, scale=True):
    return cross_validate(fit_matrix(values, scale), values, target, "y", seed=1)


@pytest.mark.parametrize("name", DATASET_NAMES)
def test_regression_matches_lm_on_prcomp(name):
    table, r_results = load_r_matrix(name), load_r_results(name)
    column = r_results["columns"].index(r_results["pcr"]["target"])
    values, target = np.delete(table, column, axis=1), table[:, column]
    for component_count, expected in r_results["pcr"]["components"].items():
        actual = fit_regression(fit_matrix(values), values, target, "y", int(component_count))
        estimates, errors, t_values, p_values = np.transpose(expected["coefficients"])
        assert_close(np.abs(actual.estimates), np.abs(estimates))
        assert_close(actual.standard_errors, errors)
        assert_close(np.abs(actual.t_values), np.abs(t_values))
        np.testing.assert_allclose(actual.p_values, p_values, rtol=1e-9, atol=1e-300)
        assert_close([actual.intercept, *actual.slopes], [expected["intercept"], *expected["slopes"]])
        assert_close(
            [actual.r_squared, actual.adjusted_r_squared], [expected["r_squared"], expected["adj_r_squared"]]
        )
        assert_close(actual.sigma, expected["sigma"])
        assert_close(actual.intercept + values[:10] @ actual.slopes, expected["fitted"])


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("shape", [(53, 6), (12, 20)])
def test_cross_validation_equals_refitting_each_fold(shape, scale):
    table = make_matrix(*shape) + 1e4
    values, target = table[:, 1:], table[:, 0]
    actual, folds = cross_validate_matrix(values, target, scale), assign_folds(values, target, 1)
    errors = np.empty((len(target), len(actual.rmse)))
    for fold in np.unique(folds):
        is_training = folds != fold
        for index in range(len(actual.rmse)):
            fit = fit_regression(
                fit_matrix(values[is_training], scale),
                values[is_training],
                target[is_training],
                "y",
                index + 1,
            )
            errors[~is_training, index] = (
                fit.intercept + values[~is_training] @ fit.slopes - target[~is_training]
            )
    assert np.ptp(np.bincount(folds)) == 1
    assert_close(actual.rmse, np.sqrt((errors**2).mean(axis=0)))
    assert actual.best_component_count == actual.rmse.argmin() + 1


def test_folds_are_invariant_to_row_order():
    table = make_matrix(200, 4).round()
    permuted = table[make_permutation(200)]
    assert_close(
        cross_validate_matrix(permuted[:, 1:], permuted[:, 0]).rmse,
        cross_validate_matrix(table[:, 1:], table[:, 0]).rmse,
    )


def test_predictor_varying_in_one_fold_gives_finite_error():
    values = make_matrix(40, 3)
    values[:, 2] = np.arange(40) == 7
    actual = cross_validate_matrix(values, 2 * values[:, 0] - values[:, 1])
    assert np.isfinite(actual.rmse).all()
    assert actual.rmse[2] < 1e-9


def test_invalid_component_count_target_or_row_count_raises():
    values = make_matrix(4, 5)
    pca = fit_matrix(values)
    with pytest.raises(FitError, match="requests 4 components, but the predictors have rank 3"):
        fit_regression(pca, values, values[:, 0], "y", 4)
    with pytest.raises(TooFewRowsError, match="requires 5 rows"):
        fit_regression(pca, values, values[:, 0], "y", 3)
    with pytest.raises(FitError, match="'y' is constant"):
        fit_regression(pca, values, np.ones(4), "y", 1)
    with pytest.raises(TooFewRowsError, match="5 distinct rows"):
        cross_validate_matrix(values, values[:, 0])


@pytest.mark.parametrize("shape", [(90, 51), (56, 90)])
def test_tridiagonal_cross_validation_equals_full_decomposition(shape, monkeypatch):
    table = make_matrix(*shape)
    expected = cross_validate_matrix(table[:, 1:], table[:, 0])
    monkeypatch.setattr(cross_validation, "MIN_LARGE_ORDER", 2)
    assert_close(cross_validate_matrix(table[:, 1:], table[:, 0]).rmse, expected.rmse, 1e-8)


def make_factor_regression(row_count, column_count):
    generator = np.random.default_rng(row_count)
    factors = generator.normal(size=(row_count, 4))
    values = factors @ generator.normal(size=(4, column_count)) + generator.normal(
        size=(row_count, column_count)
    )
    return values + 100, factors.sum(axis=1) + generator.normal(size=row_count)


@pytest.fixture
def validate_with_and_without_lanczos(monkeypatch):
    def validate(values, target, *, scale=True, row_weights=None, required_count=1):
        names = [str(column) for column in range(values.shape[1])]
        pca = decompose_moments(
            estimate_moments(values, names, Estimator(), row_weights), values, scale=scale
        )
        expected = cross_validate(pca, values, target, "y", 1)
        monkeypatch.setattr(cross_validation, "MIN_LANCZOS_RANK", 50)
        monkeypatch.setattr(cross_validation, "LANCZOS_STEP_COUNTS", (20, 40))
        return cross_validate(pca, values, target, "y", 1, required_count).rmse, expected.rmse

    return validate


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
@pytest.mark.parametrize("shape", [(1000, 80), (300, 120), (400, 420)])
def test_lanczos_validates_leading_counts_exactly(
    shape, is_weighted, scale, validate_with_and_without_lanczos
):
    values, target = make_factor_regression(*shape)
    values[:, 0] = np.arange(len(values)) == 7
    row_weights = np.linspace(1, 1.5, len(values)) if is_weighted else None
    actual, expected = validate_with_and_without_lanczos(values, target, scale=scale, row_weights=row_weights)
    assert 4 <= len(actual) < 40
    assert_close(actual, expected[: len(actual)], 1e-8)
    assert actual.min() < 1.01 * expected.min()


@pytest.mark.parametrize("kind", ["dense target", "wide", "small component", "required count", "indicators"])
def test_all_counts_are_validated_if_leading_ones_do_not_suffice(kind, validate_with_and_without_lanczos):
    values, target = make_factor_regression(300, 120)
    generator, options = np.random.default_rng(1), {}
    match kind:
        case "dense target":
            target = values @ generator.normal(size=120)
        case "wide":
            values = generator.normal(size=(150, 250))
            target = values.sum(axis=1)
        case "small component":
            values[:, -1] = values[:, -2] + 1e-5 * target
        case "required count":
            options = {"required_count": 35}
        case "indicators":
            values = np.eye(100)[np.arange(300) % 100]
    actual, expected = validate_with_and_without_lanczos(values, target, **options)
    np.testing.assert_array_equal(actual, expected)

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.factors.confirmatory import fit_confirmatory
from tests.r_reference import compute_matching_signs
from tests.shared_data import ROOT

LAVAAN_RESULTS = json.loads((ROOT / "tests" / "fixtures" / "lavaan" / "results.json").read_text())
MODELS = [name for name in LAVAAN_RESULTS if name != "versions"]
SYNTHETIC = LAVAAN_RESULTS["synthetic_simple"]


def fit_model(covariance, row_count, columns, factors):
    pattern = np.array([[column in members for members in factors.values()] for column in columns])
    return fit_confirmatory(np.array(covariance), row_count, pattern, columns, list(factors))


def fit_synthetic(variable_count, covariance=SYNTHETIC["covariance"], row_count=300, **factors):
    return fit_model(
        np.array(covariance)[:variable_count, :variable_count],
        row_count,
        list("123456789")[:variable_count],
        factors,
    )


@pytest.mark.parametrize("name", MODELS)
def test_fit_matches_lavaan(name):
    expected = LAVAAN_RESULTS[name]
    actual = fit_model(expected["covariance"], expected["rows"], expected["columns"], expected["factors"])
    signs = compute_matching_signs(actual.loadings, expected["loadings"])
    tolerances = {"rtol": 1e-5, "atol": 1e-5}
    assert_allclose(actual.loadings * signs, expected["loadings"], **tolerances)
    assert_allclose(actual.raw_loadings * signs, expected["raw_loadings"], **tolerances)
    assert_allclose(actual.correlations * np.outer(signs, signs), expected["correlations"], **tolerances)
    for key in ("standard_errors", "uniquenesses", "raw_uniquenesses"):
        assert_allclose(getattr(actual, key), expected[key], **tolerances)
    assert list(actual.is_heywood) == [value < 0 for value in expected["uniquenesses"]]
    assert actual.is_admissible == expected["is_admissible"]
    assert (actual.loadings.sum(axis=0) > 0).all()

    measures = expected["measures"]
    assert actual.dof == pytest.approx(measures["df"], abs=1e-6)
    assert actual.chi_square == pytest.approx(measures["chisq"], abs=1e-6)
    assert actual.cfi == pytest.approx(measures["cfi"], abs=1e-6)
    assert actual.srmr == pytest.approx(measures["srmr"], abs=1e-6)
    assert actual.bic == pytest.approx(measures["bic"], abs=1e-6)
    assert actual.p_value == pytest.approx(measures["pvalue"] if actual.dof else None, abs=1e-6)
    assert actual.rmsea == pytest.approx(measures["rmsea"] if actual.dof else None, abs=1e-6)
    assert actual.tli == pytest.approx(measures["tli"] if actual.dof else None, abs=1e-6)


def test_scaling_changes_only_raw_estimates():
    units = 10.0 ** np.arange(-4, 5)
    unscaled = fit_synthetic(9, a="123", b="456", c="789")
    scaled = fit_synthetic(9, SYNTHETIC["covariance"] * np.outer(units, units), a="123", b="456", c="789")
    assert_allclose(scaled.loadings, unscaled.loadings, atol=1e-8)
    assert_allclose(scaled.raw_loadings, unscaled.raw_loadings * units[:, None], rtol=1e-7)


def test_factor_correlation_above_one_is_inadmissible():
    covariance = np.where(np.kron(np.eye(2), np.ones((3, 3))), 0.4, 0.45) + 0.6 * np.eye(6)
    result = fit_synthetic(6, covariance, a="123", b="456")
    assert result.correlations[0, 1] == pytest.approx(0.45 / 0.4)
    assert not result.is_admissible
    assert not result.is_heywood.any()


@pytest.mark.parametrize(
    ("variable_count", "factors", "message"),
    [
        (2, {"a": "12"}, "pattern does not identify 'a'"),
        (6, {"a": "123456", "b": "123456"}, "pattern does not identify 'a', 'b'"),
        (9, {"a": "123", "b": "456789", "c": "456789"}, "pattern does not identify 'b', 'c':"),
        (4, {"a": "123"}, "No factor includes '4'"),
        (3, {"a": "123", "b": ""}, "No variable loads on 'b'"),
    ],
)
def test_invalid_pattern_raises(variable_count, factors, message):
    with pytest.raises(FitError, match=message):
        fit_synthetic(variable_count, **factors)


@pytest.mark.slow
def test_degenerate_data_raises():
    with pytest.raises(FitError, match="These data do not identify 'a', 'b'"):
        fit_synthetic(4, np.kron(np.eye(2), [[1, 0.5], [0.5, 1]]), a="12", b="34")
    with pytest.raises(FitError, match="did not converge"):
        fit_synthetic(3, [[1, 0.4, 0.4], [0.4, 1, -0.3], [0.4, -0.3, 1]], a="123")
    with pytest.raises(FitError, match="correlations of '2' are undefined"):
        fit_synthetic(3, [[1, 0, 0.5], [0, 0, 0], [0.5, 0, 1]], a="123")
    with pytest.raises(TooFewRowsError):
        fit_synthetic(6, row_count=6, a="123", b="456")

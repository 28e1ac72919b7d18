import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.covariance import ledoit_wolf

import eigenhouse
from eigenhouse.errors import WarehouseError
from tests.stats.synthetic_scales import generate_items, get_matrix
from tests.support import query_rows

HOLDINGS_SQL = (
    "WITH holdings(ticker, weight) AS (VALUES ('q01', 0.25), (' Q01', 0.25), ('q05', 0.8), ('q12', -0.3))"
)
WEIGHTS = np.array([0.5, 0, 0, 0, 0.8, 0, 0, 0, 0, 0, 0, -0.3])


@pytest.mark.parametrize(
    ("options", "compute_expected"),
    [
        ({}, lambda frame: frame.cov()),
        ({"scale": False}, lambda frame: frame.cov()),
        ({"covariance": "ewma"}, lambda frame: frame.ewm(halflife=40).cov().tail(12)),
        ({"covariance": "ledoit-wolf", "scale": False}, lambda frame: ledoit_wolf(frame)[0] * 600 / 599),
        ({"missing": "pairwise", "scale": False}, lambda frame: frame.cov()),
    ],
)
def test_covariances_are_those_of_the_estimator(options, compute_expected):
    frame = generate_items(missing_share=0.1 * ("missing" in options))
    covariances = eigenhouse.analyse(frame, **options)["covariances"]
    assert_allclose(
        get_matrix(covariances, "covariance", columns="other_variable"), compute_expected(frame), atol=1e-10
    )


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("component_count", [3, 12])
def test_portfolio_risk_matches_numpy(scale, component_count):
    frame = generate_items()
    eigenhouse.analyse(frame, name="returns", scale=scale, components=component_count)
    covariance, divisor = frame.cov().to_numpy(), frame.std().to_numpy() if scale else np.ones(12)
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(divisor, divisor))
    betas = (vectors * np.sqrt(eigenvalues) * divisor[:, None])[:, ::-1][:, :component_count]
    total_variance, is_held = WEIGHTS @ covariance @ WEIGHTS, WEIGHTS != 0
    shares = (WEIGHTS * (covariance @ WEIGHTS))[is_held] / total_variance
    component_shares = (WEIGHTS[:, None] * betas * (WEIGHTS @ betas))[is_held] / total_variance

    rows = query_rows(f"{HOLDINGS_SQL} FROM portfolio_risk('holdings', model := 'returns') ORDER BY ticker")
    tickers, weights, variances, volatilities, risk, factor, specific, parts = zip(*rows, strict=True)
    assert tickers == ("q01", "q05", "q12")
    assert_allclose(weights, WEIGHTS[is_held])
    assert_allclose(risk, shares)
    assert sum(risk) == pytest.approx(1)
    assert_allclose(variances, shares * total_variance)
    assert_allclose(volatilities, shares * np.sqrt(total_variance))
    assert_allclose(parts, component_shares, atol=1e-12)
    assert_allclose(factor, component_shares.sum(axis=1))
    assert_allclose(specific, shares - factor, atol=1e-12)

    rows = query_rows(
        f"{HOLDINGS_SQL} SELECT label, risk_share FROM portfolio_factor_risk('holdings', model := 'returns')"
    )
    labels, factor_shares = zip(*rows, strict=True)
    assert labels[-2:] == (f"PC{component_count}", "specific")
    assert_allclose(factor_shares, [*component_shares.sum(axis=0), sum(specific)], atol=1e-12)


@pytest.mark.parametrize("macro", ["portfolio_risk", "portfolio_factor_risk"])
@pytest.mark.parametrize(
    ("holding", "model", "message"),
    [
        ("'other', 1", "returns", "other"),
        ("'q01', NULL", "returns", "missing"),
        ("'q01', 1", "absent", "absent"),
    ],
)
def test_invalid_holdings_raise(macro, holding, model, message):
    eigenhouse.analyse(generate_items(), name="returns")
    with pytest.raises(WarehouseError, match=message):
        query_rows(
            f"WITH book(ticker, weight) AS (VALUES ('q02', 1), ({holding})) FROM {macro}('book', model := '{model}')"
        )

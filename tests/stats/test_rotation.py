import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.rotation import search
from eigenhouse.tasks.stats.rotation.components import rotate_components
from eigenhouse.tasks.stats.rotation.methods import ROTATION_METHODS, is_kaiser_normalized, rotate_loadings
from tests.r_reference import load_r_results
from tests.stats.synthetic_scales import load_psych_results
from tests.stats.test_factors_reference import align_columns

INPUTS = [
    ("mtcars", 2), ("mtcars", 3), ("decathlon2", 3), ("sa_returns", 2), ("sa_returns", 3),
    ("dowjones30", 3), ("dowjones30", 4),
]  # fmt: skip


def load_reference(name, factor_count):
    r_result = load_r_results(name)["rotations"][str(factor_count)]
    return np.array(r_result["input"]), r_result["methods"]


def generate_loadings(seed, variable_count=12, factor_count=3):
    return np.random.default_rng(seed).uniform(-0.3, 0.6, (variable_count, factor_count))


def evaluate_criterion(method, loadings, weights=1):
    return ROTATION_METHODS[method].criterion((np.array(loadings) / weights)[None])[0][0]


def assert_rotation_matches(rotated, expected, tolerance):
    rotated = align_columns(rotated, expected["loadings"])
    assert_allclose(rotated.loadings, expected["loadings"], atol=tolerance)
    assert_allclose(rotated.correlations, expected["phi"] or np.eye(len(rotated.matrix)), atol=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "factor_count"), INPUTS)
def test_gradient_rotations_reach_best_r_criterion(name, factor_count):
    loadings, r_results = load_reference(name, factor_count)
    multistart_results = {key: r_result for key, r_result in r_results.items() if "best" in r_result}
    assert len(multistart_results) == len(r_results) - 4
    for key, r_result in multistart_results.items():
        method, best = r_result["method"], r_result["best"]
        weights = np.linalg.norm(loadings, axis=1, keepdims=True) if r_result["normalize"] else 1
        assert evaluate_criterion(method, best["loadings"], weights) == pytest.approx(
            best["criterion"], abs=1e-9
        ), key
        rotated = rotate_loadings(loadings, method, kaiser=r_result["normalize"])
        actual = evaluate_criterion(method, rotated.loadings, weights)
        assert actual < min(best["criterion"], r_result["criterion"]) + 1e-9, key
        if method != "simplimax" or actual > best["criterion"] - 1e-9:
            assert_rotation_matches(rotated, best, 1e-5)


@pytest.mark.parametrize(("name", "factor_count"), INPUTS)
def test_varimax_promax_and_cluster_defaults_match_r(name, factor_count):
    loadings, r_results = load_reference(name, factor_count)
    for key in ("stats_varimax", "stats_promax", "psych_cluster"):
        assert_rotation_matches(
            rotate_loadings(loadings, r_results[key]["method"]), r_results[key]["tight"], 1e-5
        )


def compute_promax(varimax):
    """Apply R's promax step to converged varimax loadings."""
    transform = np.linalg.lstsq(varimax, varimax * np.abs(varimax) ** 3)[0]
    return varimax @ transform * np.sqrt(np.diag(np.linalg.inv(transform.T @ transform)))


@pytest.mark.parametrize(("name", "factor_count"), INPUTS)
def test_psych_promax_normalizes_both_steps(name, factor_count):
    loadings, r_results = load_reference(name, factor_count)
    rotated = rotate_loadings(loadings, "psych-promax")
    assert_rotation_matches(
        rotated, r_results["psych_fa_promax"], 0.02
    )  # R has no converged reference for it
    row_norms = np.linalg.norm(loadings, axis=1, keepdims=True)
    converged = compute_promax(r_results["stats_varimax"]["tight"]["loadings"] / row_norms) * row_norms
    assert_allclose(align_columns(rotated, converged).loadings, converged, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("method", ROTATION_METHODS)
@given(seed=st.integers(0, 999), factor_count=st.integers(1, 4), kaiser=st.booleans())
def test_rotation_preserves_communalities(method, seed, factor_count, kaiser):
    loadings = generate_loadings(seed, factor_count=factor_count)
    rotated = rotate_loadings(loadings, method, kaiser=kaiser)
    assert_allclose(
        rotated.loadings @ rotated.correlations @ rotated.loadings.T, loadings @ loadings.T, atol=1e-10
    )
    assert_allclose(rotated.loadings, loadings @ rotated.matrix, atol=1e-12)
    assert np.trace(rotated.correlations @ rotated.loadings.T @ rotated.loadings) == pytest.approx(
        (loadings**2).sum()
    )
    assert (rotated.loadings.sum(axis=0) > 0).all()
    sorted_part = rotated.loadings[:, ROTATION_METHODS[method].has_general_factor :]
    assert (np.diff((sorted_part**2).sum(axis=0)) <= 1e-7).all()


@pytest.mark.parametrize("method", ROTATION_METHODS)
def test_rotation_is_invariant_to_noise_scale_and_row_order(method):
    loadings = generate_loadings(1)
    rotated = rotate_loadings(loadings, method).loadings
    assert_allclose(
        rotate_loadings(loadings + 1e-11 * generate_loadings(2), method).loadings, rotated, atol=1e-7
    )
    if method == "geomin":  # its δ is absolute for standardized loadings, as in GPArotation
        assert_allclose(rotate_loadings(loadings[::-1], method).loadings[::-1], rotated, atol=1e-7)
        loadings = loadings * 1e9
        rotated = rotate_loadings(loadings, method).loadings
    rescaled = rotate_loadings(loadings[::-1] * 1e-6, method).loadings[::-1] * 1e6
    assert_allclose(rescaled, rotated, atol=1e-7 * np.abs(loadings).max())


@pytest.mark.parametrize("method", ROTATION_METHODS)
def test_zero_rows_and_columns_stay_zero(method):
    loadings = generate_loadings(3, factor_count=4)
    loadings[2], loadings[:, 1] = 0, 0
    rotated = rotate_loadings(loadings, method, kaiser=True)
    assert not rotated.loadings[2].any()
    assert not rotated.loadings[:, -1].any()
    assert_allclose(
        rotated.loadings @ rotated.correlations @ rotated.loadings.T, loadings @ loadings.T, atol=1e-10
    )
    assert not rotate_loadings(np.zeros((4, 2)), method).loadings.any()


def test_symmetric_input_has_deterministic_order_and_signs():
    simple_structure = np.kron(np.eye(2), [[0.7], [-0.7]])
    for angle in np.linspace(0, 6, 13):
        rotation_matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        assert_allclose(
            rotate_loadings(simple_structure @ rotation_matrix, "varimax").loadings,
            simple_structure,
            atol=1e-8,
        )


def test_general_factor_is_first_when_weakest():
    structure = np.hstack([np.full((9, 1), 0.3), np.kron(np.eye(3), [[0.8], [0.7], [0.5]]) * [1, 0.9, 0.8]])
    rotation_matrix = np.linalg.qr(generate_loadings(4, 4, 4)).Q
    assert_allclose(rotate_loadings(structure @ rotation_matrix, "bifactor").loadings, structure, atol=1e-6)


def test_cluster_retains_factor_without_dominant_loading():
    loadings = np.column_stack([np.kron(np.eye(2), np.full((4, 1), 0.8)), np.tile([0.1, -0.1], 4)])
    assert_allclose(rotate_loadings(loadings, "cluster").loadings, loadings, atol=1e-8)


def test_reorder_columns_preserves_model():
    loadings = generate_loadings(5)
    rotated = rotate_loadings(loadings, "oblimin")
    reordered = rotated.reorder_columns([2, 0, 1], [-1, 1, 1])
    assert_array_equal(reordered.loadings[:, 0], -rotated.loadings[:, 2])
    assert_allclose(reordered.loadings, loadings @ reordered.matrix)
    assert_allclose(reordered.loadings @ reordered.correlations @ reordered.loadings.T, loadings @ loadings.T)


def test_kaiser_default_matches_r_unless_overridden():
    assert {m for m in [*ROTATION_METHODS, "none"] if is_kaiser_normalized(m)} == {
        "varimax",
        "promax",
        "psych-promax",
        "cluster",
    }
    assert is_kaiser_normalized("oblimin", True)
    assert not is_kaiser_normalized("varimax", False)


def test_invalid_rotation_raises():
    with pytest.raises(FitError, match="Unknown rotation 'equamax'"):
        rotate_loadings(generate_loadings(1), "equamax")
    with pytest.raises(FitError, match="linearly dependent"):
        rotate_loadings(generate_loadings(1)[:, [0, 1, 1]], "oblimin")
    with pytest.raises(FitError, match="Only 1 of the 2 components"):
        rotate_components(np.array([2.0, 0.0]), np.eye(2), "varimax")


@pytest.mark.parametrize("method", ["varimax", "promax", "oblimin"])
@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_rotated_covariance_components_preserve_reconstruction(method, shape):
    centered = generate_loadings(6, *shape) * np.arange(1, shape[1] + 1)
    centered -= centered.mean(axis=0)
    _, singular_values, axes = np.linalg.svd(centered, full_matrices=False)
    components = rotate_components(singular_values[:3] ** 2 / (shape[0] - 1), axes[:3].T, method)
    components = components.reorder_columns([1, 2, 0], [1, -1, 1])
    scores = centered @ components.weights
    assert_allclose(np.cov(scores.T), components.rotated.correlations, atol=1e-9)
    assert_allclose(scores @ components.loadings.T, centered @ axes[:3].T @ axes[:3], atol=1e-9)


def test_geomin_matches_gparotation():
    expected = load_psych_results()["geomin"]
    assert_rotation_matches(rotate_loadings(np.array(expected["input"]), "geomin"), expected, 1e-5)


def test_simplimax_with_many_factors_beats_the_gradient_search(monkeypatch):
    loadings = generate_loadings(1, 30, 6)
    rotated = rotate_loadings(loadings, "simplimax")
    assert_allclose(
        rotated.loadings @ rotated.correlations @ rotated.loadings.T, loadings @ loadings.T, atol=1e-10
    )
    loadings = generate_loadings(1, 48, 6)
    actual = evaluate_criterion("simplimax", rotate_loadings(loadings, "simplimax").loadings)
    monkeypatch.setattr(search, "MIN_FACTORWISE_FACTORS", 7)
    assert actual < evaluate_criterion("simplimax", rotate_loadings(loadings, "simplimax").loadings)


def test_simplimax_reaches_a_perfect_fit_with_more_factors_than_it_determines():
    generator = np.random.default_rng(0)
    factor_count = generator.integers(6, 13)
    rows = np.arange(generator.integers(2 * factor_count, 120))
    loadings = generator.normal(size=(len(rows), factor_count)) * generator.choice([0.02, 0.1])
    loadings[rows, rows % factor_count] = generator.uniform(0.4, 0.8, len(rows))
    assert len(rows) <= factor_count * (factor_count - 1)
    assert evaluate_criterion("simplimax", rotate_loadings(loadings, "simplimax").loadings) < 1e-8

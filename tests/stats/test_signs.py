import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigenhouse.tasks.stats.pca.rolling import fit_rolling_pca
from eigenhouse.tasks.stats.pca.signs import (
    compute_congruence,
    flag_near_ties,
    orient_by_shape,
    orient_fit,
)
from eigenhouse.tasks.stats.pca.windows import orient_windows
from tests.stats.inputs import assert_close, fit_matrix, load_real_yields, make_permutation, make_windows

TENOR_MONTHS = np.array([1, 2, 3, 6, 12, 24, 36, 60, 84, 120, 240, 360])
PUBLISHED_WEIGHTS = np.transpose([
    [.32, .32, .32, .32, .32, .31, .31, .29, .27, .25, .21, .20],
    [-.38, -.35, -.31, -.23, -.10, .05, .12, .22, .29, .36, .40, .36],
    [-.26, -.21, -.18, -.04, .18, .43, .45, .26, .08, -.16, -.39, -.44],
])  # fmt: skip


def make_rotating_weights(degrees):
    """Return one window per angle. Its second component is slope at 0, curvature at 90 and -slope at 180."""
    basis, triangle = np.linalg.qr(PUBLISHED_WEIGHTS)
    level, slope, curvature = basis.T * np.sign(np.diag(triangle))[:, None]
    return np.array([np.c_[level, np.cos(a) * slope + np.sin(a) * curvature] for a in np.radians(degrees)])


@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, 1, -1), (1, -1, -1)])
def test_shape_overrides_previous_fit_in_any_tenor_order(flips):
    order = make_permutation(12)
    orientation = orient_fit(PUBLISHED_WEIGHTS[order] * flips, TENOR_MONTHS[order], -PUBLISHED_WEIGHTS[order])
    assert orientation.has_shape.all()
    assert tuple(orientation.signs) == flips


def test_reordered_or_single_tenor_components_have_no_shape():
    assert not orient_by_shape(PUBLISHED_WEIGHTS[:, [1, 2, 0]], TENOR_MONTHS).has_shape.any()
    assert not orient_by_shape(np.eye(12), TENOR_MONTHS).has_shape.any()


@pytest.mark.parametrize("tenor_months", [None, TENOR_MONTHS])
def test_shapeless_components_use_previous_then_canonical_signs(tenor_months):
    weights = -PUBLISHED_WEIGHTS[:, [1, 2, 0]]
    assert orient_fit(weights, tenor_months, None).signs.tolist() == [-1, -1, -1]
    previous_weights = weights[:, :2] * [1, -1]
    previous_weights[0] = np.nan
    assert orient_fit(weights, tenor_months, previous_weights).signs.tolist() == [1, -1, -1]


def test_weights_match_published_table():
    table, tenor_months = load_real_yields("yield_levels")
    pca = fit_matrix(table[:"2021-03-05"].to_numpy(), scale=False)
    signed = pca.apply_signs(orient_fit(pca.weights, tenor_months, None).signs)
    np.testing.assert_array_equal(signed.weights[:, :3].round(2), PUBLISHED_WEIGHTS)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("analysis_name", ["yield_levels", "yield_history", "yield_changes", "yield_value"])
def test_real_fits_have_level_slope_and_curvature_shapes(analysis_name, scale):
    table, tenor_months = load_real_yields(analysis_name)
    pca = fit_matrix(table.to_numpy(), scale)
    orientation = orient_fit(pca.weights, tenor_months, None)
    level, slope, curvature = pca.apply_signs(orientation.signs).weights.T[:3]
    assert orientation.has_shape.tolist() == [True] * 3 + [False] * (len(tenor_months) - 3)
    assert level.min() > 0
    assert slope[0] < 0 < slope[-1]
    assert max(curvature[0], curvature[-1]) < 0 < curvature[tenor_months == 36]


def test_continuity_overrides_shape_and_clears_flag_of_inverted_slope():
    weights = make_rotating_weights(range(0, 181, 10))
    orientation = orient_windows(weights, TENOR_MONTHS)
    assert (orientation.signs == 1).all()
    assert orientation.has_shape[[0, 9, 18], 1].tolist() == [True, False, False]
    assert orient_by_shape(weights, TENOR_MONTHS).has_shape[18, 1]


def test_shape_sets_sign_after_discontinuity():
    orientation = orient_windows(make_rotating_weights([0, 80, 100, 140, 180]), TENOR_MONTHS)
    assert orientation.signs[[0, 1, 2, 4], 1].tolist() == [1, 1, 1, -1]
    assert orientation.has_shape[[0, 1, 2, 4], 1].tolist() == [True, False, False, True]


@given(st.integers(0, 10**6), st.sampled_from([None, TENOR_MONTHS]))
def test_window_signs_ignore_input_signs_and_later_windows(seed, tenor_months):
    generator = np.random.default_rng(seed)
    weights = make_rotating_weights(generator.normal(0, 25, 60).cumsum())
    flips = generator.choice([-1, 1], (40, 2))
    full_history, prefix = (
        orient_windows(weights, tenor_months),
        orient_windows(weights[:40] * flips[:, None], tenor_months),
    )
    np.testing.assert_array_equal(prefix.signs * flips, full_history.signs[:40])
    np.testing.assert_array_equal(prefix.has_shape, full_history.has_shape[:40])


def test_no_windows_gives_empty_signs():
    assert orient_windows(np.empty((0, 12, 3)), TENOR_MONTHS).signs.shape == (0, 3)


@pytest.mark.parametrize("analysis_name", ["yield_changes", "yield_value"])
def test_real_history_has_no_sign_flip(analysis_name):
    table, tenor_months = load_real_yields(analysis_name)
    weights = fit_rolling_pca(table.to_numpy(), *make_windows(len(table), 252), 3, scale=False).weights
    orientation = orient_windows(weights, tenor_months)
    signed = weights * orientation.signs[:, None]
    assert (weights[1:] * weights[:-1]).sum(axis=1).min() < -0.9  # canonical signs do flip
    assert (signed[1:] * signed[:-1]).sum(axis=1).min() > -0.9
    assert (signed[:, -1, 1] > signed[:, 0, 1])[orientation.has_shape[:, 1]].all()


def test_near_ties_depend_on_row_count():
    eigenvalues = np.array([10, 2, 1.85, 1])
    assert flag_near_ties(eigenvalues, 200).tolist() == [False, True, True, False]
    assert flag_near_ties(np.array([eigenvalues] * 2), np.array([200, 2000])).sum(axis=1).tolist() == [2, 0]


def test_congruence_is_cosine_of_each_column_pair():
    first, second = np.array([[3.0, 0], [4, 2]]), np.array([[-6.0, 1], [-8, 0]])
    assert_close(compute_congruence(first, second), [[-1, 0.6], [-0.8, 0]])

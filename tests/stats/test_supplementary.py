"""Supplementary rows, variables and categories, and their `dimdesc` tests."""

import numpy as np
import pandas as pd
import pytest

from eigenhouse.tasks.stats.pca.supplementary import (
    SIGNIFICANCE_LEVEL,
    compute_correlation_p_values,
    describe_categories,
    project_categories,
    project_variables,
)
from tests.r_reference import (
    DATASET_NAMES,
    compute_matching_signs,
    load_r_matrix,
    load_r_results,
    load_r_table,
)
from tests.stats.inputs import assert_close, fit_matrix, make_matrix

LABELLED_CASES = [
    ("iris", "supplementary"),
    ("decathlon2", "supplementary"),
    ("decathlon2", "supplementary_all_rows"),
]
SUPPLEMENTARY_COLUMNS = ["Rank", "Points"]


class ReferenceCase:
    """A fit with the signs of one FactoMineR call. Scores times `score_factor` are its coordinates."""

    def __init__(self, name, key):
        self.expected = load_r_results(name)["factominer"][key]
        self.columns = load_r_results(name)["columns"]
        self.values = (
            load_r_table(name)[self.columns].to_numpy() if key.endswith("all_rows") else load_r_matrix(name)
        )
        self.table = load_r_table(name)[: len(self.values)]
        self.component_count = len(self.expected["var"]["cor"][0])
        pca = fit_matrix(self.values, key != "cov")
        self.pca = pca.apply_signs(
            compute_matching_signs(pca.weights[:, : self.component_count], self.expected["var"]["coord"])
        )
        self.scores = self.pca.compute_scores(self.values, self.component_count)
        self.score_factor = 1 if key == "cov" else np.sqrt(pca.row_count / (pca.row_count - 1))

    def project_label(self):
        label = self.table.iloc[:, -1]
        codes, levels = pd.factorize(label, sort=True)
        names = [f"{label.name}={level}" for level in levels]
        return names, project_categories(self.pca, self.values, self.scores, codes)

    def project_columns(self):
        return project_variables(self.pca, self.scores, self.table[SUPPLEMENTARY_COLUMNS].to_numpy(float))


def assert_matches_dimdesc(names, statistics, p_values, dimdesc, column):
    """Assert that `dimdesc` lists exactly the significant `names`, with equal statistics and p-values."""
    dimdesc = dimdesc or {"names": [], column: [], "p.value": []}
    significant_names = {name for name, p in zip(names, p_values, strict=True) if p <= SIGNIFICANCE_LEVEL}
    assert significant_names == set(dimdesc["names"])
    order = [names.index(name) for name in dimdesc["names"]]
    assert_close(statistics[order], dimdesc[column])
    np.testing.assert_allclose(p_values[order], dimdesc["p.value"], rtol=1e-9, atol=1e-300)


def test_supplementary_rows_match_factominer():
    case = ReferenceCase("decathlon2", "supplementary")
    rows, expected = load_r_table("decathlon2")[case.columns][23:].to_numpy(), case.expected["ind_sup"]
    scores, distances = case.pca.compute_scores(rows, case.component_count), case.pca.compute_distances(rows)
    assert_close(scores * case.score_factor, expected["coord"])
    assert_close(distances * case.score_factor, expected["dist"])
    assert_close(case.pca.compute_observation_cos2(scores, distances), expected["cos2"])


@pytest.mark.parametrize(("name", "key"), LABELLED_CASES[1:])
def test_supplementary_variables_match_factominer(name, key):
    case = ReferenceCase(name, key)
    actual, expected = case.project_columns(), case.expected["quanti_sup"]
    assert_close(actual.coordinates, expected["coord"])
    assert_close(actual.correlations, expected["cor"])
    assert_close(actual.cos2, expected["cos2"])


@pytest.mark.parametrize(("name", "key"), LABELLED_CASES)
def test_categories_and_description_match_factominer(name, key):
    case = ReferenceCase(name, key)
    (names, actual), expected = case.project_label(), case.expected["quali_sup"]
    assert_close(actual.coordinates * case.score_factor, expected["coord"])
    assert_close(actual.distances * case.score_factor, expected["dist"])
    assert_close(actual.cos2, expected["cos2"])
    assert_close(actual.v_tests, expected["v.test"])
    assert_close([actual.eta2], expected["eta2"])
    description, label = describe_categories(actual), [case.table.columns[-1]]
    for component, dimdesc in enumerate(case.expected["dimdesc"].values()):
        assert_matches_dimdesc(
            label,
            description.r_squared[[component]],
            description.p_value[[component]],
            dimdesc["quali"],
            "R2",
        )
        estimates, p_values = (
            description.estimates[:, component] * case.score_factor,
            description.category_p_values[:, component],
        )
        assert_matches_dimdesc(names, estimates, p_values, dimdesc["category"], "Estimate")


@pytest.mark.parametrize(
    ("name", "key"), [(n, key) for n in DATASET_NAMES for key in ("cor", "cov")] + LABELLED_CASES
)
def test_variable_p_values_match_dimdesc(name, key):
    case = ReferenceCase(name, key)
    names, correlations = case.columns, case.pca.variable_correlations[:, : case.component_count]
    if case.expected["quanti_sup"]:
        names, correlations = (
            names + SUPPLEMENTARY_COLUMNS,
            np.vstack([correlations, case.project_columns().correlations]),
        )
    p_values = compute_correlation_p_values(correlations, case.pca.row_count)
    for component, dimdesc in enumerate(case.expected["dimdesc"].values()):
        assert_matches_dimdesc(
            names, correlations[:, component], p_values[:, component], dimdesc["quanti"], "correlation"
        )


@pytest.mark.parametrize("scale", [True, False])
def test_duplicate_incomplete_and_constant_supplementary_variables(scale):
    values = make_matrix(30, 4)
    pca = fit_matrix(values, scale)
    scores = pca.compute_scores(values)
    supplementary_values = np.c_[values[:, 0], values[:, 1], np.full(30, 0.1), np.full(30, np.nan)]
    supplementary_values[:8, 1] = np.nan
    actual = project_variables(pca, scores, supplementary_values)
    assert actual.row_counts.tolist() == [30, 22, 30, 0]
    assert_close(actual.coordinates[0], pca.variable_coordinates[0])
    assert_close(actual.correlations[1], np.corrcoef(supplementary_values[8:, 1], scores[8:].T)[0, 1:])
    assert np.isnan(actual.correlations[2:]).all()


def test_unlabelled_rows_and_unused_codes_are_ignored():
    values = make_matrix(30, 3)
    pca, codes = fit_matrix(values), np.array([-1] * 6 + [0, 2] * 12)
    actual = project_categories(pca, values, pca.compute_scores(values), codes)
    labelled = project_categories(pca, values[6:], pca.compute_scores(values[6:]), codes[6:] // 2)
    assert actual.sizes.tolist() == [12, 0, 12]
    assert_close(actual.v_tests[[0, 2]], labelled.v_tests)
    assert_close(describe_categories(actual).p_value, describe_categories(labelled).p_value)


@pytest.mark.parametrize("codes", [np.full(9, -1), np.zeros(9, dtype=int), np.arange(9)])
def test_label_without_degrees_of_freedom_has_nan_p_value(codes):
    values = make_matrix(9, 3)
    pca = fit_matrix(values)
    actual = project_categories(pca, values, pca.compute_scores(values), codes)
    assert np.isnan(describe_categories(actual).p_value).all()

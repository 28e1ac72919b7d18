"""The retention rules, reliability and the other tables of the chosen factor model."""

import io
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenhouse
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.factors.reliability import evaluate_scales
from eigenhouse.tasks.stats.factors.retention import compute_reduced_eigenvalues
from tests.r_reference import load_r_table
from tests.shared_data import ROOT
from tests.stats.synthetic_scales import generate_items, get_matrix, load_psych_results
from tests.support import query_rows, run_cli_checked

PSYCH_OPTIONS = {"factors": 3, "factor_method": "minres", "rotation": "oblimin"}


def get_rule_counts(result):
    return {
        row.rule: None if pd.isna(row.factors) else row.factors for row in result["fa_retention"].itertuples()
    }


@pytest.mark.slow
def test_bfi_counts_match_psych():
    script = "write.csv(psych::bfi[1:25], row.names = FALSE)"
    process = shutil.which("Rscript") and subprocess.run(["Rscript", "-e", script], capture_output=True)
    if not process or process.returncode:
        pytest.skip("requires R with psych")
    result = eigenhouse.analyse(pd.read_csv(io.BytesIO(process.stdout)), factors="auto")
    assert get_rule_counts(result) == {"parallel": 6, "chi-square": 13, "bic": 8}
    assert result["fits"].factors[0] == 6


@pytest.mark.parametrize(("rule", "expected"), [("parallel", 2), ("chi-square", 3), ("bic", 3)])
def test_rule_decides_and_all_counts_are_stored(rule, expected):
    result = eigenhouse.analyse(load_r_table("mtcars"), factors="auto", factor_retention=rule)
    assert get_rule_counts(result) == {"parallel": 2, "chi-square": 3, "bic": 3}
    assert result["fa_retention"].query("is_decisive").rule.tolist() == [rule]
    solution = result["fa_solution"]
    chosen = result["fa_loadings"].query(f"factors == {expected}")
    assert_allclose(get_matrix(solution, "loading"), get_matrix(chosen, "loading"))
    assert solution.is_primary.sum() == 11


def test_parallel_analysis_matches_psych():
    result, expected = eigenhouse.analyse(generate_items(), factors="auto"), load_psych_results()["parallel"]
    assert result["fits"].factors[0] == expected["nfact"] == 3
    assert_allclose(result["fa_eigenvalues"].eigenvalue, expected["fa.values"], atol=1e-4)


def test_reduced_eigenvalues_of_identity_are_zero():
    assert_allclose(compute_reduced_eigenvalues(np.eye(4)[None]), 0)


def test_noise_has_no_common_factor():
    noise = generate_items(correlation=np.eye(8), missing_share=0.4)
    result = eigenhouse.analyse(noise, factors="auto", missing="pairwise")
    assert get_rule_counts(result)["parallel"] == 0
    assert result["fits"].factors_rule[0] == "minimum, where parallel analysis gives 0"
    assert "no common factor" in result["fits"].notes[0]


def test_max_factors_limits_the_chosen_count():
    result = eigenhouse.analyse(generate_items(), factors="auto", max_factors=2)
    assert result["fits"].factors[0] == 2
    assert result["fits"].factors_rule[0] == "maximum, where parallel analysis gives 3"
    assert result["fa_retention"].note.tolist()[1:] == [
        "rejects every count up to 2",
        "at least; no larger count was tested",
    ]


def test_invalid_chi_square_is_null_and_cannot_decide():
    items = generate_items().round().clip(-2, 2)
    result = eigenhouse.analyse(items, factors="auto", correlation="polychoric")
    assert get_rule_counts(result) == {"parallel": 3, "chi-square": None, "bic": None}
    assert result["fa_models"][["chi_square", "p_value", "rmsea", "tli", "bic"]].isna().all(axis=None)
    with pytest.raises(FitError, match=r"`factor_retention = bic` .* polychoric correlations"):
        eigenhouse.analyse(items, factors="auto", correlation="polychoric", factor_retention="bic")


def test_matrix_input_gives_the_same_model_without_scores():
    items = generate_items()
    expected = eigenhouse.analyse(items, factors="auto")
    result = eigenhouse.analyse(items.cov(), factors="auto", matrix="covariance", observations=len(items))
    assert_allclose(result["fa_loadings"].loading, expected["fa_loadings"].loading, atol=1e-7)
    assert_allclose(result["reliability"].alpha, expected["reliability"].alpha)
    assert result["fa_scores"].empty


def test_variance_and_reliability_match_psych():
    result, expected = eigenhouse.analyse(generate_items(), **PSYCH_OPTIONS), load_psych_results()
    assert_allclose(
        result["fa_variance"].query("factors == 3").sum_of_squares,
        expected["complete"]["sums_of_squares"],
        atol=1e-4,
    )
    scales, items = pd.DataFrame(expected["scales"]), result["reliability_items"]
    for column in ("alpha", "standardised_alpha", "omega"):
        assert_allclose(result["reliability"][column], scales[column], atol=1e-5)
    assert items.query("is_reversed").variable.tolist() == ["q03", "q07", "q11"]
    assert_allclose(items.item_rest_correlation, np.concatenate(scales.item_rest), atol=1e-6)
    assert_allclose(items.alpha_if_dropped, np.concatenate(scales.dropped), atol=1e-6)


def test_short_scales_have_only_the_defined_coefficients():
    loadings = np.array([[0.8, 0, 0], [-0.7, 0, 0], [0, 0.5, 0.1]])
    correlation = np.array([[1, -0.5, 0], [-0.5, 1, 0], [0, 0, 1]])
    pair, single, empty = evaluate_scales(loadings, correlation, np.ones(3))
    assert (pair.alpha, pair.omega) == pytest.approx((2 / 3, 2 / 3))
    assert np.isnan([*pair.alphas_if_dropped, single.alpha, empty.omega]).all()
    assert [len(scale.items) for scale in (pair, single, empty)] == [2, 1, 0]


def test_general_factor_scale_has_every_item():
    reliability = eigenhouse.analyse(generate_items(), factors=4, rotation="bifactor")["reliability"]
    assert reliability["items"][0] == reliability["items"][1:].sum() == 12


def test_documented_psych_fa_options_match_psych_on_data_with_gaps():
    page = (ROOT / "docs" / "from-r.md").read_text()
    [options] = re.findall(r"(?m)^\| `psych::fa\(x, 3\)` \| `(.*?)` \|", page)
    generate_items(missing_share=0.1).to_csv("items.csv", index=False)
    run_cli_checked("analyse", "items.csv", "--name", "items", *options.split())
    loadings = query_rows("SELECT loading FROM fa_solution ORDER BY variable, factor")
    assert_allclose(np.reshape(loadings, (12, 3)), load_psych_results()["gaps"]["loadings"], atol=1e-4)

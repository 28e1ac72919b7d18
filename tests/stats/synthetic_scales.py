"""Synthetic questionnaire data with a known factor structure, and psych's stored results for it.

`python -m tests.stats.synthetic_scales` regenerates the results, which requires R with psych and jsonlite.
"""

import json
import subprocess
from functools import cache

import numpy as np
import pandas as pd

from tests.shared_data import ROOT

FIXTURE_DIRECTORY = ROOT / "tests" / "fixtures" / "psych_factors"
# Three scales of four items. One item per scale is negatively keyed.
PATTERN = np.kron(np.diag([1, 0.92, 0.85]), [[0.8], [0.75], [-0.7], [0.6]])
FACTOR_CORRELATIONS = np.full((3, 3), 0.3) + 0.7 * np.eye(3)


def build_population_correlation(factor_correlations=FACTOR_CORRELATIONS):
    correlation = PATTERN @ factor_correlations @ PATTERN.T
    np.fill_diagonal(correlation, 1)
    return correlation


def generate_items(row_count=600, seed=1, missing_share=0.0, correlation=None):
    """Return normal items with unequal variances, named `q01`, `q02` and so on."""
    correlation = build_population_correlation() if correlation is None else correlation
    generator = np.random.default_rng(seed)
    values = generator.standard_normal((row_count, len(correlation))) @ np.linalg.cholesky(correlation).T
    values *= np.linspace(1, 2, len(correlation))
    values[generator.random(values.shape) < missing_share] = np.nan
    return pd.DataFrame(values, columns=[f"q{number:02}" for number in range(1, len(correlation) + 1)])


@cache
def load_psych_results():
    return json.loads((FIXTURE_DIRECTORY / "results.json").read_text())


def get_matrix(table, column, index="variable", columns="factor"):
    """Return `column` of a long result table as a matrix, with sorted rows and columns."""
    return table.pivot(index=index, columns=columns, values=column).to_numpy(dtype=float)


if __name__ == "__main__":
    inputs = pd.concat([generate_items(), generate_items(missing_share=0.1)]).to_csv(index=False)
    subprocess.run(["Rscript", "generate.R"], input=inputs, text=True, cwd=FIXTURE_DIRECTORY, check=True)

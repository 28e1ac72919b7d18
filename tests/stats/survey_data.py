"""Synthetic survey and return data, R's own data sets, and the peers' stored answers on them."""

import io
import json
import shutil
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pytest

from tests.shared_data import ROOT

FIXTURE_DIRECTORY = ROOT / "tests" / "fixtures" / "survey"
RETURN_SHAPES = ((250, 8), (500, 40), (120, 60), (40, 60), (2000, 25))


def make_latent_values(row_count=400, seed=0):
    """Return 8 standard normal variables with two factors of four indicators each."""
    generator = np.random.default_rng(seed)
    loadings = np.kron(np.eye(2), [0.8, 0.7, -0.6, 0.5])
    noise = generator.normal(size=(row_count, 8)) * np.sqrt(1 - (loadings**2).sum(axis=0))
    return generator.normal(size=(row_count, 2)) @ loadings + noise


def make_survey(row_count=400, seed=0):
    """Return the five-level items q1 to q8, a `weight`, an `age` and a `region`."""
    generator, latent = np.random.default_rng([seed, 1]), make_latent_values(row_count, seed)
    items = np.digitize(latent + np.linspace(-0.5, 0.5, 8), [-1.2, -0.4, 0.3, 1.1]) + 1.0
    return pd.DataFrame(items, columns=[f"q{number}" for number in range(1, 9)]).assign(
        weight=generator.lognormal(0, 0.6, row_count).round(3),
        age=(40 + 8 * latent[:, 0] + generator.normal(0, 8, row_count)).round(),
        region=np.array(["east", "north", "west"])[
            np.digitize(latent[:, 4] + generator.normal(size=row_count), [-0.5, 0.5])
        ],
    )


def make_returns(row_count, column_count):
    """Return daily returns with three factors and unequal volatilities."""
    generator = np.random.default_rng([row_count, column_count])
    loadings = generator.normal([[1], [0], [0]], 0.5, (3, column_count))
    values = generator.normal(size=(row_count, 3)) @ loadings + generator.standard_t(
        6, (row_count, column_count)
    )
    return values * generator.uniform(0.005, 0.02, column_count)


@cache
def load_peer_results(peer):
    """Return the stored answers of "r" or "skfolio"."""
    return json.loads((FIXTURE_DIRECTORY / f"{peer}.json").read_text())


@cache
def read_r_dataset(expression):
    """Return a data set of the installed R as a DataFrame, or skip the test."""
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    process = subprocess.run(
        ["Rscript", "-e", f"write.csv({expression})"], capture_output=True, text=True, check=False
    )
    if process.returncode:
        pytest.skip(f"R cannot evaluate {expression}")
    return pd.read_csv(io.StringIO(process.stdout), index_col=0)

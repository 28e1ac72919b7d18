"""Reference inputs and results from R. Tests of a dataset that is not bundled skip if it is absent."""

import json
from functools import cache

import numpy as np
import pandas as pd

from tests.shared_data import ROOT, get_shared_path

BUNDLED_DATASET_NAMES = ("cars", "mtcars", "iris")
DATASET_NAMES = (*BUNDLED_DATASET_NAMES, "decathlon2", "sa_returns", "dowjones30")


def get_reference_path(name, extension):
    """Return the path of the dataset's "csv" input or "json" results."""
    if name in BUNDLED_DATASET_NAMES:
        return ROOT / "tests" / "fixtures" / "r" / f"{name}.{extension}"
    return get_shared_path(f"reference/{name}.{extension}")


@cache
def load_r_results(name):
    """Return R's results for the dataset, keyed by method."""
    return json.loads(get_reference_path(name, "json").read_text())


@cache
def load_r_table(name):
    """Return the whole dataset as a DataFrame."""
    return pd.read_csv(get_reference_path(name, "csv"))


def load_r_matrix(name):
    """Return the active rows and columns that R analysed."""
    results = load_r_results(name)
    values = load_r_table(name)[results["columns"]].to_numpy(dtype=float)
    return np.diff(np.log(values), axis=0) if name == "dowjones30" else values[: results["n"]].copy()


def compute_matching_signs(actual, expected):
    """Return the sign that aligns each column of `actual` with `expected`, because R's signs are arbitrary."""
    return np.sign(np.sum(np.asarray(actual) * np.asarray(expected), axis=0))

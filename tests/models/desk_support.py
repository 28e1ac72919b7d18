"""Synthetic curves, and numpy references for the rates desk's macros."""

import numpy as np
import pandas as pd
from scipy import stats

import eigenhouse
from eigenhouse.tasks.demo.generators import generate_yield_history

YIELDS = generate_yield_history().loc[:, "3 Mo":]
MOVES = 100 * YIELDS.diff().dropna()
MONTHS = np.array([3, 6, 12, 24, 36, 60, 84, 120, 240, 360])
BACKTEST_BOOKS = {
    "outright": {"10 Yr": 10_000},
    "steepener": {"2 Yr": 5000, "10 Yr": -5000},
    "butterfly": {"2 Yr": -2500, "5 Yr": 5000, "10 Yr": -2500},
}


def build_book(positions):
    return pd.DataFrame({"tenor": list(positions), "dv01": np.array(list(positions.values()), dtype=float)})


def generate_curve(row_count=160, seed=0):
    """Return synthetic yields in percent at 1Y to 30Y, whose three factors and noise are all random walks."""
    years, generator = np.array([1, 2, 5, 7, 10, 30]), np.random.default_rng(seed)
    maturity = np.log(years / 5.5) / 1.7
    shapes = np.array([0.05 + 0 * maturity, 0.03 * maturity, 0.02 * (0.5 - maturity**2)])
    moves = generator.normal(size=(row_count, 3)) @ shapes + 0.004 * generator.normal(size=(row_count, 6))
    index = pd.bdate_range("1970-01-01", periods=row_count, name="date")
    return pd.DataFrame(5 + maturity + moves.cumsum(axis=0), index, [f"{year}Y" for year in years])


def analyse_curve(curve, /, name="own", **options):
    """Store a rolling covariance PCA of the changes of `curve`, unless `options` say otherwise."""
    defaults = {"transform": "diff", "scale": False, "rolling": "window", "window": 60}
    eigenhouse.analyse(curve, name=name, **defaults | options)


def compute_eigenvectors(frame):
    return np.linalg.eigh(frame.cov())[1][:, ::-1]


def compute_half_life(series, critical_value):
    """Return the AR(1) half-life, or NaN unless the Dickey-Fuller statistic is below `critical_value`."""
    fit = stats.linregress(series[:-1], series[1:])
    return np.log(0.5) / np.log(fit.slope) if (fit.slope - 1) / fit.stderr < critical_value else np.nan


def compute_butterfly_weights(loadings):
    """Return the weights that neutralise the first two columns of `loadings` (3 legs, components)."""
    weights = np.cross(loadings[:, 0], loadings[:, 1])
    return weights / weights[1]

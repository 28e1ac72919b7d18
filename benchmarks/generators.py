"""Synthetic inputs whose shape and structure are drawn from the benchmark's seed."""

import numpy as np
import pandas as pd

from benchmarks.harness import SEED, draw_size
from eigenhouse.arrays import FloatArray

OPTIONAL_TENOR_YEARS = (1 / 12, 0.25, 0.5, 1, 4, 6, 8, 9, 12, 15, 20, 25)
# The macros' default arguments and the benchmarks' queries name these.
REQUIRED_TENOR_YEARS = (2, 3, 5, 7, 10, 30)


def generate_values(row_count: int, column_count: int) -> FloatArray:
    """Return a matrix (rows, columns) of 2 to 6 common factors plus noise, with a non-zero mean."""
    generator = np.random.default_rng([SEED, row_count, column_count])
    strengths = generator.uniform(0.5, 1.6, (generator.integers(2, 7), 1))
    values = generator.normal(5, generator.uniform(0.7, 1.4, column_count), (row_count, column_count))
    factors = generator.normal(size=(row_count, len(strengths)))
    loadings = generator.normal(size=(len(strengths), column_count)) * strengths
    values += factors @ loadings
    return values


def generate_table(row_count: int) -> pd.DataFrame:
    """Return about 12 numeric columns, indexed by `id`."""
    frame = pd.DataFrame(generate_values(row_count, draw_size(12)).round(6)).add_prefix("x")
    return frame.set_axis(pd.RangeIndex(1, row_count + 1, name="id"))


def generate_ratings(row_count: int) -> pd.DataFrame:
    """Return about 25 items on a scale of 4 to 7 levels, with 1 to 5% of the cells missing."""
    generator = np.random.default_rng(SEED)
    level_count, missing_share = generator.integers(4, 8), generator.uniform(0.01, 0.05)
    values = generate_values(row_count, draw_size(25))
    scores = (values - values.mean(axis=0)) / values.std(axis=0)
    ratings = np.digitize(scores, np.linspace(-1.4, 1.4, level_count - 1)) + 1
    frame = pd.DataFrame(ratings).add_prefix("item").rename_axis("id")
    return frame.mask(generator.random(frame.shape) < missing_share)


def generate_prices(day_count: int) -> pd.DataFrame:
    """Return the closes of about 30 tickers whose returns have common factors, indexed by `date`."""
    values = generate_values(day_count, draw_size(30))
    returns = 0.01 * (values - values.mean(axis=0)) / values.std(axis=0)
    prices = 100 * np.exp(returns.cumsum(axis=0))
    return pd.DataFrame(prices.round(4), _list_weekdays(day_count)).add_prefix("T")


def generate_yields(day_count: int) -> pd.DataFrame:
    """Return 10 to 14 tenors of a noisy Nelson-Siegel curve with mean-reverting factors, in percent, by `date`."""
    generator = np.random.default_rng(SEED)
    optional_years = generator.choice(OPTIONAL_TENOR_YEARS, generator.integers(4, 9), replace=False)
    years = np.sort([*REQUIRED_TENOR_YEARS, *optional_years])
    decay = years / generator.uniform(1, 3)
    slope = -np.expm1(-decay) / decay
    means, half_life = generator.uniform([4, -2, -1], [6, 0, 1]), generator.uniform(100, 300)
    noise_scale = generator.uniform(0.005, 0.02)
    shocks = generator.normal(0, 0.07 * half_life, (day_count, 3))
    shocks[0] = 0
    factors = means + pd.DataFrame(shocks).ewm(halflife=half_life, adjust=False).mean().to_numpy()
    yields = factors @ [np.ones_like(slope), slope, slope - np.exp(-decay)]
    yields += generator.normal(0, noise_scale, yields.shape)
    tenors = [f"{tenor:g}Y" if tenor >= 1 else f"{12 * tenor:g}M" for tenor in years]
    return pd.DataFrame(yields.round(3), _list_weekdays(day_count), tenors)


def _list_weekdays(day_count: int) -> pd.DatetimeIndex:
    return pd.bdate_range(end=pd.Timestamp.today().normalize(), periods=day_count, name="date")

"""Svensson fits of the Treasury history, against the nelson-siegel-svensson package."""

import os
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from nelson_siegel_svensson.calibrate import calibrate_nss_ols

from benchmarks.harness import SEED, Case, Measurement
from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.preprocessing.roles import infer_tenor_months
from eigenhouse.tasks.stats.curves.parametric import fit_parametric_curves
from tests.shared_data import SHARED_DATA_DIRECTORY

HISTORY_PATH = SHARED_DATA_DIRECTORY / "treasury" / "history_1990_2026.csv"
# The peer takes minutes for every date, so its time is extrapolated from a random sample.
PEER_DATE_COUNT = int(os.environ.get("BENCHMARK_PEER_DATES") or 1000)
RMSE_TOLERANCE_PCT = 1e-6
MIN_NO_WORSE_SHARE = 0.99


def fit_with_peer(years: FloatArray, yields: FloatArray) -> FloatArray:
    """Return the RMSE and the smaller decay (dates, 2) of each row of `yields`; NaN where the peer fails."""
    results = np.full((len(yields), 2), np.nan)
    for result, row in zip(results, yields, strict=True):
        maturities, values = years[np.isfinite(row)], row[np.isfinite(row)]
        with warnings.catch_warnings(action="ignore"), suppress(np.linalg.LinAlgError):
            curve, _ = calibrate_nss_ols(maturities, values)
            result[:] = np.sqrt(np.mean((curve(maturities) - values) ** 2)), min(curve.tau1, curve.tau2)
    return results


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield one case if the real history is available. `sizes` does not apply."""
    if not HISTORY_PATH.exists():
        return
    history = pd.read_csv(HISTORY_PATH, index_col=0).dropna(thresh=6)
    years, yields = np.asarray(infer_tenor_months(list(map(str, history)), None)) / 12, history.to_numpy()
    sample = np.random.default_rng(SEED).permutation(len(yields))[:PEER_DATE_COUNT]

    def measure_peer() -> Measurement:
        start_time = time.perf_counter()
        results = fit_with_peer(years, yields[sample])
        return Measurement((time.perf_counter() - start_time) * len(yields) / len(sample), results)

    def check_results(rmse: FloatArray, peer_results: FloatArray) -> None:
        peer_rmse, peer_taus = peer_results.T
        is_worse = rmse[sample] > peer_rmse + RMSE_TOLERANCE_PCT
        is_peer_fitted, has_positive_decays = np.isfinite(peer_rmse), peer_taus > 0
        print(
            f"Of {len(sample):,} dates the peer fails on {np.sum(~is_peer_fitted)} and has a lower RMSE on "
            f"{is_worse.sum()}, {np.sum(is_worse & ~has_positive_decays)} of them with a negative decay. "
            f"Mean RMSE: {100 * rmse[sample][is_peer_fitted].mean():.2f} bp, "
            f"peer {100 * peer_rmse[is_peer_fitted].mean():.2f} bp.",
            file=sys.stderr,
        )
        # A negative decay diverges with maturity, so it is not a Svensson curve.
        assert 1 - is_worse[has_positive_decays].mean() >= MIN_NO_WORSE_SHARE

    yield Case(
        f"Svensson, {len(yields):,} Treasury dates; peer extrapolated from {len(sample):,}",
        lambda: fit_parametric_curves(years, yields, 2).rmse,
        {"nelson-siegel-svensson": measure_peer},
        check_results,
        target_ratio=100,
    )

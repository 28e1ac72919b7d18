"""Seeded synthetic data with a known structure. None of it describes a real market or artist."""

import numpy as np
import pandas as pd

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.sources.calendars import JSE_CALENDAR, US_BOND_CALENDAR, TradingCalendar

TENOR_YEARS = {f"{n} Mo": n / 12 for n in (1, 2, 3, 6)} | {f"{n} Yr": n for n in (1, 2, 3, 5, 7, 10, 20, 30)}

# Daily percent return per unit of a domestic factor, a resources factor and the index's specific noise.
EXPOSURES = {
    "FINI15TR": (1.25, 0.25, 0.45),
    "INDI25TR": (0.75, 0.45, 0.60),
    "JALSHTR": (0.70, 0.70, 0.25),
    "JMOTETR": (0.95, 0.30, 1.30),
    "JNCCGTR": (0.80, 0.20, 0.85),
    "JSAPYTR": (0.85, 0.05, 0.80),
    "JSHRALTR": (0.85, 0.50, 0.25),
    "JSMLCTR": (0.45, 0.20, 0.40),
    "MIDCAPTR": (0.75, 0.30, 0.35),
    "RESI20TR": (0.30, 1.55, 0.55),
}

# Each feature's mean in three styles (club, ballad, rap), then its standard deviation.
FEATURE_PROFILES = {
    "danceability": (0.70, 0.45, 0.80, 0.06),
    "energy": (0.85, 0.30, 0.60, 0.06),
    "loudness": (-4.5, -12.0, -7.5, 1.2),
    "speechiness": (0.07, 0.05, 0.33, 0.025),
    "acousticness": (0.10, 0.78, 0.22, 0.06),
    "instrumentalness": (0.25, 0.10, 0.04, 0.05),
    "liveness": (0.24, 0.14, 0.17, 0.05),
    "valence": (0.72, 0.28, 0.48, 0.09),
    "tempo": (130.0, 88.0, 100.0, 9.0),
}
ARTISTS = (
    "The Eigenvectors", "Scree Plot Sisters", "MC Varimax", "DJ Centroid", "Heywood & the Cases",
    "Lil Residual", "Synthetic Sunrise", "The Null Hypotheses", "Big Sigma", "Orthogonal Disco",
    "Placeholder Trio", "Young Outlier",
)  # fmt: skip
TITLE_ADJECTIVES = (
    "Latent",
    "Rotated",
    "Scaled",
    "Sparse",
    "Singular",
    "Centred",
    "Noisy",
    "Convex",
    "Random",
    "Robust",
)
TITLE_NOUNS = (
    "Heart",
    "Summer",
    "Highway",
    "Midnight",
    "Letter",
    "River",
    "Mirror",
    "Echo",
    "Garden",
    "Signal",
)
TRACKS_PER_RELEASE = 5


def generate_yield_history(start: str = "2019-01-01", end: str = "2024-12-31", seed: int = 1) -> pd.DataFrame:
    """Generate yields in percent, with AR(1) level, slope and curvature factors.

    The frame has a row per US trading day and a column per tenor. A later `end` only appends rows.
    """
    days = _list_trading_days(US_BOND_CALENDAR, start, end)
    shocks = np.random.default_rng(seed).standard_normal((len(days), 3 + len(TENOR_YEARS)))
    level = 4.2 + _simulate_ar1(0.05 * shocks[:, :1], persistence=0.998)
    slope = 0.6 + _simulate_ar1(0.04 * shocks[:, 1:2], persistence=0.99)
    curvature = _simulate_ar1(0.02 * shocks[:, 2:3], persistence=0.97)
    log_maturity = np.log(np.array(list(TENOR_YEARS.values())) / 1.6) / 3  # -1 at 1 Mo, 1 at 30 Yr
    curves = level + slope * log_maturity + curvature * (0.8 - 2 * log_maturity**2) + 0.006 * shocks[:, 3:]
    return pd.DataFrame(curves.clip(0).round(2), index=days, columns=list(TENOR_YEARS))


def generate_real_yield_history(
    start: str = "2022-01-01", end: str = "2024-12-31", seed: int = 4
) -> pd.DataFrame:
    """Generate real yields in percent: those of `generate_yield_history` less an AR(1) breakeven inflation.

    The frame has a row per US trading day from 2019 on, and a column per tenor from 5 years.
    """
    nominal_yields = generate_yield_history(end=end).loc[start:, "5 Yr":]
    shocks = np.random.default_rng(seed).standard_normal((len(nominal_yields), 1 + nominal_yields.shape[1]))
    breakevens = 2.3 + _simulate_ar1(0.025 * shocks[:, :1], persistence=0.99) + 0.004 * shocks[:, 1:]
    return (nominal_yields - breakevens).round(2)


def generate_index_prices(start: str = "2012-01-01", end: str = "2017-12-31", seed: int = 2) -> pd.DataFrame:
    """Generate index levels whose returns have two common factors.

    The frame has a row per JSE trading day and a column per ticker. A later `end` only appends rows.
    """
    days = _list_trading_days(JSE_CALENDAR, start, end)
    exposures = np.array(list(EXPOSURES.values()))
    shocks = np.random.default_rng(seed).standard_normal((len(days), 2 + len(EXPOSURES)))
    returns_pct = 0.04 + shocks[:, :2] @ exposures[:, :2].T + shocks[:, 2:] * exposures[:, 2]
    levels = 1000 * np.exp(returns_pct.cumsum(axis=0) / 100)
    return pd.DataFrame(levels.round(2), index=days, columns=list(EXPOSURES))


def generate_track_catalogue(tracks_per_artist: int = 50, seed: int = 3) -> pd.DataFrame:
    """Generate tracks of three styles, in spotifyr's columns. Each artist's first track is also re-released."""
    generator = np.random.default_rng(seed)
    artist_index, track_index = np.divmod(np.arange(len(ARTISTS) * tracks_per_artist), tracks_per_artist)
    track_count, release_index = len(artist_index), track_index // TRACKS_PER_RELEASE
    style_index = np.where(
        generator.random(track_count) < 0.8, artist_index % 3, generator.integers(3, size=track_count)
    )
    tracks = pd.DataFrame(
        {
            "artist_name": np.array(ARTISTS)[artist_index],
            "artist_id": [_make_synthetic_id("Artist", n) for n in artist_index],
            "album_id": [
                _make_synthetic_id("Album", n) for n in artist_index * tracks_per_artist + release_index
            ],
            "album_type": "single",
            "album_name": [f"Synthetic Sessions {n + 1}" for n in release_index],
            "album_release_date": [
                f"{2015 + n % 10}-{a + 1:02}-15" for a, n in zip(artist_index, release_index, strict=True)
            ],
            "album_release_date_precision": "day",
            "track_id": [_make_synthetic_id("Track", n) for n in range(track_count)],
            "track_name": [
                _make_title(int(n), int(a)) for a, n in zip(artist_index, track_index, strict=True)
            ],
            "track_popularity": generator.integers(5, 90, size=track_count),
            "duration_ms": generator.integers(140_000, 280_000, size=track_count),
            "key": generator.integers(12, size=track_count),
            "mode": generator.integers(2, size=track_count),
            "time_signature": 4,
        }
    )
    for feature, (*means, standard_deviation) in FEATURE_PROFILES.items():
        values = generator.normal(np.array(means)[style_index], standard_deviation)
        if feature not in ("loudness", "tempo"):
            values = np.abs(values).clip(max=1)
        tracks[feature] = values.round(3)
    rereleases = tracks[track_index == 0].assign(
        album_id=[_make_synthetic_id("Again", n) for n in range(len(ARTISTS))],
        album_name="Synthetic Hits",
        album_release_date="2024-12-20",
        track_id=[_make_synthetic_id("Track", track_count + n) for n in range(len(ARTISTS))],
    )
    return pd.concat([tracks, rereleases], ignore_index=True)


def _simulate_ar1(innovations: FloatArray, persistence: float) -> FloatArray:
    """Return the path x[t] = persistence * x[t-1] + innovations[t] from zero. Both have shape (n, 1)."""
    scaled = pd.DataFrame(np.vstack([[0.0], innovations / (1 - persistence)]))
    return scaled.ewm(alpha=1 - persistence, adjust=False).mean().to_numpy()[1:]


def _list_trading_days(calendar: TradingCalendar, start: str, end: str) -> pd.DatetimeIndex:
    days = pd.date_range(start, end, name="date")
    return days[[calendar.is_trading_day(day) for day in days.date]]


def _make_synthetic_id(kind: str, number: int | np.integer) -> str:
    """Return 22 alphanumeric characters, the format of a Spotify id."""
    return f"0Synthetic{kind}".ljust(22 - len(str(number)), "0") + str(number)


def _make_title(track_index: int, artist_index: int) -> str:
    suffix = f" {track_index // 100 + 1}" if track_index >= 100 else ""
    adjective = TITLE_ADJECTIVES[(track_index + artist_index) % 10]
    noun = TITLE_NOUNS[(track_index // 10 + track_index) % 10]
    return f"{adjective} {noun}{suffix}"

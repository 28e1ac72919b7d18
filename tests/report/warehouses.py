"""A synthetic warehouse with every kind of analysis that the report renders."""

import numpy as np
import pandas as pd

from eigenhouse.configs.loader import load_settings
from eigenhouse.configs.reading import ImportOptions
from eigenhouse.tasks.demo.files import write_demo_files
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.pipeline.load import import_files
from eigenhouse.tasks.pipeline.synthetic_guard import initialize_demo_home

MARKUP_COLUMNS = ["<b>bold</b>", "%{x} &amp; $a$", "</script><!--", "it's", "2020-01-01"]
MARKUP_ROW = "<a href='x'>%{y}</a>"
MARKUP_CATEGORY = "<i>kind</i>"
MARKUP_TITLE = "</script><img src=x onerror=alert(1)>"
MARKUP_ARTIST = "<b>Zoë</b>"
APOSTROPHE_TITLE = "Don\N{RIGHT SINGLE QUOTATION MARK}t Blâme Me"
FORMULA_ROW = "=1+1"

ANALYSES_TOML = """
[analyses]
yield_history.enabled = false
sa_indices_raw = { datasets = ["synthetic_prices"], enabled = false }
sa_indices.enabled = true
tracks.max_clusters = 4

[analyses.markup]
files = ["markup.csv"]
id = "name"
components = 3
supplementary_columns = ["<s>extra</s>"]
supplementary_rows = ["row 1"]
categories = ["<u>group</u>"]
target = "<em>y</em>"
clusters = 2
factors = 1
rotate_components = "varimax"
confirm = { "<sup>f</sup>" = ["<b>bold</b>", "</script><!--", "it's", "2020-01-01"] }

[analyses.scored]
files = ["markup.csv"]
id = "name"
score_on = "markup"

[analyses.one]
files = ["dated.csv"]
columns = ["a"]

[analyses."two columns"]
files = ["dated.csv"]
columns = ["a", "b"]
cap = 2
exclude_dates = [2020-02-03]
rolling = "window"
window = 5000
periods = { "<b>early</b>" = [2020-01-01, 2020-12-31], late = [2021-01-01, 2022-12-31] }

[analyses.wide]
files = ["wide.csv"]
components = 14

[analyses.hourly]
files = ["hourly.csv"]
missing = "impute"

[analyses.shapeless]
files = ["shapeless.csv"]
scale = false
components = 3

[analyses.broken]
files = ["dated.csv"]
columns = ["a", "<b>absent</b>"]

[analyses.early]
files = ["early.csv"]

[sources.bund]
kind = "curve"
path = "bund.csv"
title = "Bunds"
publisher = "A Synthetic Bank"

[sources.shares]
kind = "prices"
path = "shares.csv"
title = "My shares"

[sources.answers]
kind = "table"
path = "answers.csv"
key = ["respondent"]

[analyses.bund_changes]
columns = ["1 Yr", "2 Yr", "5 Yr", "7 Yr", "10 Yr", "30 Yr"]
window = 60
curve_model = "nelson-siegel"
tau = 2

[analyses.bund_value]
window = 60

[analyses.share_returns]
source = "shares"
transform = "log-return"
covariance = "ewma"
half_life = 30

[analyses.survey]
source = "answers"
components = 2
factors = "auto"
bootstrap = 20
by = "wave"
clusters = 2

[analyses.ranks]
source = "answers"
columns = ["q1", "q2", "q3", "q4", "q5", "q6"]
correlation = "spearman"
factors = 2

[analyses.matrix]
files = ["matrix.csv"]
matrix = "correlation"
observations = 200
factors = 2

[analyses.unstructured]
files = ["unstructured.csv"]
clusters = "auto"
max_clusters = 3

[analyses.decimal_curve]
files = ["decimal_curve.csv"]
unit = "decimal"
scale = false
transform = "diff"
"""


def create_settings(directory, config_toml=""):
    """Write `config_toml` to `directory` and load settings whose home is inside it."""
    (directory / "eigenhouse.toml").write_text(config_toml)
    return load_settings(
        {"EIGENHOUSE_HOME": str(directory / "home"), "EIGENHOUSE_CONFIG": str(directory / "eigenhouse.toml")}
    )


def make_correlated_table(row_count, columns, seed=0):
    """Return normal columns that share one factor, so every pair has a correlation of 0.5."""
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        generator.normal(size=(row_count, 1)) + generator.normal(size=(row_count, len(columns))),
        columns=columns,
    )


def _make_shapeless_curve():
    """Return yields whose PC1 alternates in sign, and whose PC2 is a slope nearly tied with PC3."""
    weights, _ = np.linalg.qr(np.transpose([[1, -1, 1, -1, 1], [-2, -1, 0, 1, 2], [-1, 0.5, 1, 0.5, -1]]))
    noise = np.random.default_rng(0).normal(size=(300, 3))
    scores, _ = np.linalg.qr(noise - noise.mean(axis=0))
    return pd.DataFrame(scores * [3, 1.01, 1] @ weights.T, columns=["1 Yr", "2 Yr", "5 Yr", "10 Yr", "30 Yr"])


def make_curve(row_count=160):
    """Return synthetic yields in percent, with a Date column."""
    yields = generate_yield_history("2024-01-01")[["1 Yr", "2 Yr", "5 Yr", "7 Yr", "10 Yr", "30 Yr"]]
    return yields[-row_count:].reset_index(names="Date")


def _make_answers():
    """Return six items, of which the odd ones measure one factor and the even ones another. q5 is reversed."""
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(200, 2))
    items = np.tile(factors, 3) * [1, 1, 1, 1, -0.8, 1] + 0.6 * generator.normal(size=(200, 6))
    return pd.DataFrame(items, columns=[f"q{number}" for number in range(1, 7)])


def _write_source_files(directory):
    """Write the files of the user's sources, and of the analyses that derive from them."""
    curve, answers = make_curve(), _make_answers()
    prices = 100 * np.exp(make_correlated_table(80, ["AAA", "BBB", "CCC"]).cumsum() / 100)
    tables = {
        # The 30 Yr starts late, so the rolling windows differ in their tenors.
        "bund": curve.assign(**{"30 Yr": curve["30 Yr"][30:]}),
        "decimal_curve": (curve.set_index("Date") / 100).reset_index(),
        "shares": prices.assign(Date=pd.bdate_range("2024-01-01", periods=80))
        .set_index("Date")
        .reset_index(),
        "answers": answers.assign(
            respondent=[f"r{index}" for index in range(200)], wave=["first", "second"] * 100
        ),
        "matrix": answers.corr().reset_index(names="item"),
        "unstructured": pd.DataFrame(np.random.default_rng(0).normal(size=(150, 4)), columns=list("abcd")),
    }
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)


def _write_tables(directory):
    markup = make_correlated_table(40, [*MARKUP_COLUMNS, "<s>extra</s>", "<em>y</em>"])
    markup.loc[0, MARKUP_COLUMNS] = [9, -9, 9, -9, 9]
    markup["name"] = [MARKUP_ROW, *(f"row {number}" for number in range(1, 39)), FORMULA_ROW]
    markup["<u>group</u>"] = [MARKUP_CATEGORY, "plain"] * 20
    dated = make_correlated_table(1200, ["a", "b"]).assign(date=pd.bdate_range("2020-01-01", periods=1200))
    dated.loc[500:800, "a"] = np.nan
    hourly = make_correlated_table(60, ["a", "b", "c"]).assign(
        time=pd.date_range("2024-01-01", periods=60, freq="h")
    )
    hourly.loc[5, "b"] = np.nan
    tables = {
        "markup": markup,
        "dated": dated,
        "hourly": hourly,
        "shapeless": _make_shapeless_curve(),
        "wide": make_correlated_table(
            20, [f"a long name that differs only in its suffix {number}" for number in range(80)]
        ),
        "early": make_correlated_table(1, ["a", "b"]),
    }
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)


def build_synthetic_warehouse(directory):
    """Import and fit the demo data and every analysis of `ANALYSES_TOML`. Return the settings."""
    _write_tables(directory)
    _write_source_files(directory)
    settings = create_settings(directory, ANALYSES_TOML)
    files = write_demo_files(initialize_demo_home(settings.paths))
    files |= {name: [(directory / f"{name}.csv", ImportOptions())] for name in settings.sources}
    for source, source_files in files.items():
        import_files(settings, source, source_files)
    refit_analyses(settings, list(files))
    _import_modified_track(settings, *files["spotify"][0])
    return settings


def _import_modified_track(settings, path, options):
    tracks = pd.read_csv(path)
    features = list(settings.analyses["tracks"].columns)
    highest_energy, lowest_energy = tracks["energy"].idxmax(), tracks["energy"].idxmin()
    tracks.loc[highest_energy, features] = tracks.loc[lowest_energy, features]
    tracks.loc[highest_energy, ["artist_name", "track_name"]] = [MARKUP_ARTIST, MARKUP_TITLE]
    tracks.loc[lowest_energy, "track_name"] = APOSTROPHE_TITLE
    tracks.to_csv(path, index=False)
    import_files(settings, "spotify", [(path, options)])
    refit_analyses(settings, ["spotify"])

"""Analysis options: the keys of `[analyses.NAME]`, the options of `analyse` and the Python API's keywords."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.configs.section import describe

CURVE_LABELS = ("level", "slope", "curvature")
# The lower bound of the default `max_gap_days`: longer than any market's holidays.
MIN_GAP_DAYS = 14
CountOrAuto = int | Literal["auto"]
YieldType = Literal["par", "zero"]
Compounding = Literal["annual", "semiannual", "continuous"]
Rotation = Literal[
    "none", "varimax", "quartimax", "promax", "psych-promax", "oblimin", "quartimin",
    "simplimax", "cluster", "varimin", "bifactor", "biquartimin", "geomin",
]  # fmt: skip


class Options(ReadOptions, frozen=True, kw_only=True):
    """Preprocessing and model options. The field order is part of a fit's fingerprint."""

    id: Annotated[
        str | None,
        describe(
            "The column that identifies each row. Default: a unique date or text column, else row numbers."
        ),
    ] = None
    columns: Annotated[Sequence[str], describe("The variables. Default: every numeric column.")] = ()
    exclude: Annotated[Sequence[str], describe("Columns to exclude.")] = ()
    names_from: Annotated[str | None, describe("For a long table: the column that names the variable.")] = (
        None
    )
    values_from: Annotated[str | None, describe("For a long table: the column that contains the value.")] = (
        None
    )
    start: Annotated[dt.date | None, describe("The first date to use, applied after the transform.")] = None
    end: Annotated[dt.date | None, describe("The last date to use.")] = None
    exclude_dates: Annotated[Sequence[dt.date], describe("Dates to exclude, after the transform.")] = ()
    transform: Annotated[
        Literal["none", "diff", "pct-change", "log-return"],
        describe(
            "Use changes from the previous row, computed before any row is dropped. `pct-change` is in percent."
        ),
    ] = "none"
    max_gap_days: Annotated[
        float | None,
        describe(
            "Maximum gap that a change or rolling window spans. Default: the larger of 14 days and 4 typical intervals."
        ),
    ] = None
    align: Annotated[
        bool,
        describe(
            "With `missing = drop`, take changes across a date on which a variable is blank, within `max_gap_days`."
        ),
    ] = True
    frequency: Annotated[
        Literal["weekly", "monthly"] | None,
        describe("Use the last value of each week or month, before the transform."),
    ] = None
    multiply: Annotated[float, describe("Multiplier of the values: 100 converts percent to bp.")] = 1.0
    unit: Annotated[str | None, describe("The unit of the prepared values, for tables and charts.")] = None
    cap: Annotated[float | None, describe("Clip the prepared values to this absolute value.")] = None
    missing: Annotated[
        Literal["drop", "pairwise", "impute"],
        describe("Drop incomplete rows, correlate pairwise, or impute by iterative PCA."),
    ] = "drop"
    scale: Annotated[
        bool, describe("Scale variables to unit variance: correlation, not covariance, PCA.")
    ] = True
    matrix: Annotated[
        Literal["correlation", "covariance"] | None,
        describe("The input is a matrix of this kind, not rows. Requires `observations`."),
    ] = None
    observations: Annotated[
        Annotated[int, Meta(ge=3)] | None, describe("The number of rows from which `matrix` was computed.")
    ] = None

    correlation: Annotated[
        Literal["pearson", "spearman", "polychoric"],
        describe(
            "The correlation coefficient. `polychoric` is for ordinal items, and tetrachoric for two levels."
        ),
    ] = "pearson"
    covariance: Annotated[
        Literal["sample", "ewma", "ledoit-wolf", "denoised"],
        describe("The covariance estimator, in whole-sample and rolling fits."),
    ] = "sample"
    half_life: Annotated[
        Annotated[float, Meta(gt=0)] | None, describe("The half-life of `ewma`, in rows. Default: 40.")
    ] = None
    weights: Annotated[str | None, describe("The column of non-negative row weights.")] = None
    by: Annotated[
        str | None, describe("Also fit each group of this column, and compute the congruence between groups.")
    ] = None
    bootstrap: Annotated[
        int,
        describe(
            "Bootstrap replicates for 95% intervals and cluster stability; 0 for none.", ge=0, le=100_000
        ),
    ] = 0

    components: Annotated[
        CountOrAuto, describe("Number of components to retain. `auto` follows `retention`.")
    ] = "auto"
    min_components: Annotated[int, describe("Minimum number of components that `auto` retains.", ge=1)] = 2
    retention: Annotated[
        Literal["parallel", "kaiser", "elbow", "cumulative"], describe("The retention rule for `auto`.")
    ] = "parallel"
    cumulative_share: Annotated[
        float, describe("The share of variance that the `cumulative` rule reaches.", ge=0.0, le=1.0)
    ] = 0.8
    rotate_components: Annotated[
        Rotation, describe("Also rotate the retained components, as `psych::principal`.")
    ] = "none"
    supplementary_rows: Annotated[
        Sequence[str], describe("Ids of rows that are scored but do not affect the fit.")
    ] = ()
    supplementary_columns: Annotated[
        Sequence[str],
        describe("Numeric columns or categories that are described but do not affect the fit."),
    ] = ()
    categories: Annotated[
        Sequence[str], describe("Columns to treat as supplementary categories, even if they are numeric.")
    ] = ()
    curve: Annotated[
        bool | None,
        describe(
            "Label and orient components as level, slope and curvature. Default: when every variable is a tenor."
        ),
    ] = None
    yield_type: Annotated[
        YieldType | None,
        describe("Whether a file's yields are par or zero rates. A stored curve has its own."),
    ] = None
    compounding: Annotated[
        Compounding | None, describe("The compounding of a file's yields. A stored curve has its own.")
    ] = None
    curve_rate: Annotated[
        Literal["yield", "zero", "forward"],
        describe("Analyse the quoted yields, or the zero or forward rates derived from them."),
    ] = "yield"
    curve_model: Annotated[
        Literal["none", "nelson-siegel", "svensson"],
        describe("Also fit this parametric curve to every date."),
    ] = "none"
    tau: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        describe("Fix Nelson-Siegel's decay at this many years. Default: estimated for each date."),
    ] = None

    factors: Annotated[
        CountOrAuto, describe("Number of common factors; 0 for none. `auto` follows `factor_retention`.")
    ] = 0
    factor_retention: Annotated[
        Literal["parallel", "chi-square", "bic"], describe("The retention rule for `factors = auto`.")
    ] = "parallel"
    max_factors: Annotated[
        int | None,
        describe("Fit every factor count from 1 to this. Default: `factors`, or as many as `auto` requires."),
    ] = None
    factor_method: Annotated[
        Literal["ml", "minres", "pa"], describe("Maximum likelihood, minimum residual or principal axis.")
    ] = "ml"
    rotation: Annotated[Rotation, describe("The rotation of the factors.")] = "varimax"
    kaiser: Annotated[
        bool | None,
        describe("Kaiser normalisation. Default, as in R: on for varimax, promax and cluster, else off."),
    ] = None
    factor_scores: Annotated[Literal["regression", "bartlett"], describe("The factor scoring method.")] = (
        "regression"
    )
    confirm: Annotated[
        Mapping[str, Sequence[str]],
        describe("A confirmatory model: each factor with the variables that load on it."),
    ] = {}

    target: Annotated[
        str | None, describe("Regress this column on the principal components of the others.")
    ] = None
    regression_components: Annotated[
        CountOrAuto, describe("Number of components in the regression. `auto` cross-validates.")
    ] = "auto"

    clusters: Annotated[
        CountOrAuto,
        describe(
            "Number of k-means clusters; 0 for none. `auto` maximises the silhouette, or finds no structure."
        ),
    ] = 0
    max_clusters: Annotated[
        int | None, describe("Fit every k from 2 to this. Default: 8 for `auto`, else only `clusters`.")
    ] = None
    cluster_on: Annotated[
        Literal["variables", "scores"], describe("Cluster the variables, or the retained components' scores.")
    ] = "variables"
    words: Annotated[
        Mapping[str, Sequence[str]],
        describe("For cluster labels: each variable's words for low and high values."),
    ] = {}

    rolling: Annotated[
        Literal["none", "window", "expanding"],
        describe("Also fit a PCA for each date, using only data known on that date."),
    ] = "none"
    window: Annotated[
        int, describe("Observations in a rolling window, or in the first expanding one.", ge=3)
    ] = 252
    periods: Annotated[
        Mapping[str, Sequence[dt.date]],
        describe("Named periods, each a first and last date, compared in the same way as calendar years."),
    ] = {}
    seed: Annotated[int, describe("Random seed for restarts, simulations and folds.", ge=0)] = 1
    score_on: Annotated[
        str | None, describe("Skip fitting and score these rows on the stored fit of the named analysis.")
    ] = None


class AdHocOptions(Options, frozen=True, kw_only=True):
    """Options of an analysis that is run once, by `analyse` or the Python API."""

    name: Annotated[str | None, describe("Store the results in the warehouse under this name.")] = None


class Analysis(Options, frozen=True, kw_only=True):
    """A configured analysis: options and one input, which each refresh reads again."""

    source: Annotated[str | None, describe("Read this source's table.")] = None
    datasets: Annotated[
        Sequence[str], describe("The source's datasets to read. Default: all, combined.")
    ] = ()
    tenors: Annotated[
        Literal["all", "core", "core-bonds"],
        describe(
            "For a curve source without `columns`: every tenor, the core tenors, or the core tenors from 1 year."
        ),
    ] = "all"
    query: Annotated[str | None, describe("Read this SQL query on the warehouse.")] = None
    files: Annotated[
        Sequence[str],
        describe("Read these files, directories or globs, relative to the settings file, as `analyse` does."),
    ] = ()
    enabled: Annotated[bool, describe("Set to false to stop refitting it.")] = True

"""Decides which combinations of options are refused. Every other combination is supported."""

from typing import NamedTuple

from eigenhouse.configs.analysis import Options
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.preprocessing.dataset import PreparedDataset

DEFAULTS = Options()


class Conflict(NamedTuple):
    """`option` cannot be combined with any of `others`.

    Each is `name=value`, or a name alone, which stands for any value but the default.
    """

    option: str
    others: str
    reason: str


CONFLICTS = (
    Conflict(
        "matrix",
        "transform frequency start end exclude_dates multiply cap missing weights by bootstrap correlation "
        "covariance=ewma covariance=ledoit-wolf supplementary_rows supplementary_columns categories target "
        "clusters rolling periods curve_model curve_rate score_on",
        "that option requires rows, and a matrix has none",
    ),
    Conflict("correlation", "scale", "rank-based correlations have no covariance matrix"),
    Conflict("correlation", "covariance", "that estimator is defined for Pearson's covariance"),
    Conflict(
        "correlation=polychoric", "rolling", "a window's residuals require continuous values; use spearman"
    ),
    Conflict("correlation=polychoric", "missing=impute", "an imputed value is not a level; use pairwise"),
    Conflict(
        "covariance=ledoit-wolf", "missing=pairwise", "the intensity requires complete rows; use impute"
    ),
    Conflict(
        "target",
        "correlation covariance=ledoit-wolf covariance=denoised",
        "the regression is least squares on the components of the sample covariance",
    ),
    Conflict("score_on", "by bootstrap", "that option refits, and `score_on` only scores"),
)

REQUIREMENTS = {"matrix": "observations", "observations": "matrix", "half_life": "covariance=ewma"}


def validate_options(options: Options) -> None:
    """Raise `SettingsError`, naming both options, if one conflicts with or requires another."""
    for conflict in CONFLICTS:
        if _is_set(options, conflict.option):
            for other in conflict.others.split():
                if _is_set(options, other):
                    raise SettingsError(
                        f"{_format_option(options, conflict.option)} cannot be combined with "
                        f"{_format_option(options, other)}: {conflict.reason}."
                    )
    for option, required in REQUIREMENTS.items():
        if _is_set(options, option) and not _is_set(options, required):
            raise SettingsError(
                f"{_format_option(options, option)} requires `{required.replace('=', ' = ')}`."
            )


def validate_dataset_options(options: Options, dataset: PreparedDataset) -> None:
    """Raise `SettingsError` if `options` conflict with the kind of `dataset`."""
    if options.covariance == "ewma" and dataset.index.dtype.kind not in "Miuf":
        raise SettingsError(
            "`covariance = ewma` requires rows in time order, but the ids are text. "
            "Set `id` to a date or a numeric column."
        )


def _is_set(options: Options, condition: str) -> bool:
    name, _, expected = condition.partition("=")
    value, default = getattr(options, name), getattr(DEFAULTS, name)
    return value == expected if expected else value != default and bool(value or default)


def _format_option(options: Options, condition: str) -> str:
    name = condition.partition("=")[0]
    value = getattr(options, name)
    if isinstance(value, bool):
        return f"`{name} = {str(value).lower()}`"
    return f"`{name} = {value}`" if isinstance(value, str | int | float) else f"`{name}`"

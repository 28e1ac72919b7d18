"""The two default analyses of every curve but the Treasury's: `NAME_changes` and `NAME_value`."""

from collections.abc import Iterable, Mapping


def _format_years(*years: int) -> tuple[str, ...]:
    return tuple(f"{count} Yr" for count in years)


# The tenors of each built-in curve's analyses. A user's curve gets the core tenors of its data.
DEFAULT_TENORS = {
    "tips": _format_years(5, 7, 10, 20, 30),
    "ecb": ("3 Mo", "6 Mo", *_format_years(*range(1, 11), *range(12, 31, 2))),
    "jgb": _format_years(*range(1, 11), 15, 20, 25, 30, 40),
    "canada": _format_years(2, 3, 5, 7, 10, 30),
}
CHANGES_OPTIONS = frozendict(transform="diff", align=False, multiply=100, unit="bp", min_components=3)
VALUE_OPTIONS = frozendict(unit="percent", components=3)


def add_curve_analyses(
    analysis_tables: Mapping[str, object], curve_names: Iterable[str]
) -> dict[str, object]:
    """Return the unvalidated `analysis_tables` with the analyses of `curve_names`.

    A table of the same name overrides single options. If it names another input or `like`, it is kept as it is.
    """
    tables = dict(analysis_tables)
    for curve_name in curve_names:
        for name, defaults in _build_default_tables(curve_name).items():
            overrides = tables.get(name, {})
            if (
                isinstance(overrides, dict)
                and not overrides.keys() & {"like", "query", "files"}
                and overrides.get("source", curve_name) == curve_name
            ):
                tables[name] = defaults | ({"columns": []} if "tenors" in overrides else {}) | overrides
    return tables


def _build_default_tables(curve_name: str) -> dict[str, dict[str, object]]:
    """Bills are excluded from the value analysis because their noise would dominate the fit."""
    common = {"source": curve_name, "scale": False, "rolling": "window"}
    if tenors := DEFAULT_TENORS.get(curve_name):
        changes_tenors = {"columns": list(tenors)}
        value_tenors = {"columns": [tenor for tenor in tenors if tenor.endswith("Yr")]}
    else:
        changes_tenors, value_tenors = {"tenors": "core"}, {"tenors": "core-bonds"}
    return {
        f"{curve_name}_changes": {**common, **CHANGES_OPTIONS, **changes_tenors},
        f"{curve_name}_value": {**common, **VALUE_OPTIONS, **value_tenors},
    }

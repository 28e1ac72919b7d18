"""Describes the curve analyses of a format-1 warehouse, which recorded neither their curve nor their unit."""

import json

from eigenhouse.configs.units import resolve_bp_per_unit
from eigenhouse.warehouse.connection import Connection

CURVE_FITS_QUERY = """
    SELECT
        fits.analysis, fits.fit_id, source, settings, unit, is_scaled,
        bool_and(parse_tenor_months(variable) IS NOT NULL)
    FROM fits
    JOIN analysis_variables AS variables ON variables.fit_id = fits.fit_id AND role = 'active'
    WHERE is_current AND is_curve AND fits.fit_id IN (SELECT fit_id FROM pca_loadings)
    GROUP BY ALL"""


def backfill_curve_analyses(connection: Connection) -> None:
    """Fill `curve_analyses`. What format 1 did not store is marked, so that the macros refuse to guess it."""
    fits = connection.execute(CURVE_FITS_QUERY).fetchall()
    for analysis, fit_id, source, settings_json, unit, is_scaled, has_tenors in fits:
        settings, is_stored = json.loads(settings_json), source == "treasury"
        transform, bp_per_unit = settings["transform"], None
        if transform in ("none", "diff"):
            bp_per_unit = resolve_bp_per_unit(unit, settings["multiply"], is_percent=is_stored)
        row = {
            "analysis": analysis,
            "fit_id": fit_id,
            "curve": source if is_stored else None,
            "transform": transform,
            "rate": "yield",
            "bp_per_unit": bp_per_unit,
            "unit_origin": None if bp_per_unit is None else "curve" if is_stored else "option",
            "has_tenors": has_tenors,
            "is_rolling": settings["rolling"] != "none",
            "has_yields": bp_per_unit is not None and (is_stored or transform == "none"),
            "has_window_scales": not is_scaled,
        }
        placeholders = ", ".join("?" * len(row))
        connection.execute(
            f"INSERT INTO curve_analyses ({', '.join(row)}) VALUES ({placeholders})", list(row.values())
        )

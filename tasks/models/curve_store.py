"""Keeps `stored_curve_rates` consistent with `curve_yields`, recomputing only the dates that changed."""

lazy import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from eigenhouse.warehouse.connection import Connection, read_metadata, write_metadata
from eigenhouse.warehouse.schema.curve_models import RATE_COLUMNS
lazy from eigenhouse.tasks.stats.curves.rates import compute_curve_rates

# Increment when the rates' method changes, to recompute every date.
RATES_VERSION = 1

# A date's digest covers all that determines its rates, so a corrected, quarantined or removed yield changes it.
QUOTES_QUERY = f"""
    WITH quotes AS (
        SELECT curve, date, tenor, tenor_months, yield_pct, yield_type, compounding
        FROM curve_yields
        JOIN curves USING (curve)
        ANTI JOIN (SELECT dataset AS curve, date, item AS tenor FROM quarantined_values) USING (curve, date, tenor)
        WHERE tenor_months > 0 AND isfinite(yield_pct)
    ),
    digests AS (
        SELECT curve, date, bit_xor(hash(hash(tenor, yield_pct, yield_type, compounding, {RATES_VERSION}))) AS digest
        FROM quotes
        GROUP BY ALL
    )"""

# Changes whenever the result of QUOTES_QUERY may have, and scans no yields.
VERSION_KEY = "curve_rates_version"
VERSION_QUERY = f"""
    SELECT coalesce(md5(string_agg(concat_ws(' ', curve, changed_by, yield_type, compounding, {RATES_VERSION}), ' '
        ORDER BY curve)), '')
    FROM curves JOIN datasets ON source = curve AND dataset = curve"""


def update_curve_rates(connection: Connection) -> None:
    """Update the rates if a curve has changed since the last call, which every write of yields must make."""
    [(version,)] = connection.execute(VERSION_QUERY).fetchall()
    if version != read_metadata(connection).get(VERSION_KEY, ""):
        _rewrite_changed_dates(connection)
        write_metadata(connection, VERSION_KEY, version)


def _rewrite_changed_dates(connection: Connection) -> None:
    connection.execute(f"""
        {QUOTES_QUERY}
        DELETE FROM stored_curve_rates AS stored
        WHERE NOT EXISTS (
            FROM digests WHERE curve = stored.curve AND date = stored.date AND digest = stored.digest
        )""")
    quotes = connection.sql(f"""
        {QUOTES_QUERY}
        FROM quotes
        JOIN (FROM digests ANTI JOIN stored_curve_rates USING (curve, date)) USING (curve, date)
        ORDER BY curve, date, tenor_months""").to_arrow_table()
    for curve in quotes["curve"].unique():
        connection.register("eigenhouse_rows", _append_rates(quotes.filter(pc.field("curve") == curve)))
        connection.execute("INSERT INTO stored_curve_rates BY NAME FROM eigenhouse_rows")
        connection.unregister("eigenhouse_rows")


def _append_rates(quotes: pa.Table) -> pa.Table:
    """Return the `quotes` of one curve with the columns of their rates."""
    dates, rows = np.unique(quotes["date"].to_numpy(), return_inverse=True)
    months, columns = np.unique(quotes["tenor_months"].to_numpy(), return_inverse=True)
    yields_pct = np.full((len(dates), len(months)), np.nan)
    yields_pct[rows, columns] = quotes["yield_pct"].to_numpy()
    conventions = quotes["yield_type"][0].as_py(), quotes["compounding"][0].as_py()
    rates = compute_curve_rates(months / 12, yields_pct, *conventions)
    for column in RATE_COLUMNS:
        values = getattr(rates, column.name)[rows, columns]
        quotes = quotes.append_column(column.name, pa.array(values, mask=~np.isfinite(values)))
    return quotes

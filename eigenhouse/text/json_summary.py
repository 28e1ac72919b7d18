"""A fit as JSON, as `analyse --format json` prints it."""

import msgspec

from eigenhouse.warehouse.results import FitResult

# A table with one of these columns grows with the number of rows.
PER_ROW_COLUMNS = {"observation", "date", "as_of"}
# Set only when a fit is stored.
STORAGE_FIELDS = {"fit_id", "run_id", "input_run_id", "fitted_at", "is_current"}


def format_json(name: str, result: FitResult) -> str:
    """Return an object with `fit`, the row of `fits`, and `tables`, the rows of each table that is not per-row.

    NaN and infinity are null.
    """
    fit = {
        key: value
        for key, value in msgspec.structs.asdict(result.record).items()
        if key not in STORAGE_FIELDS
    }
    fit |= {"analysis": name, "settings": msgspec.Raw(result.record.settings)}
    tables = {
        table_name: rows.to_pylist()
        for table_name, rows in result.tables.items()
        if PER_ROW_COLUMNS.isdisjoint(rows.column_names)
    }
    return msgspec.json.format(msgspec.json.encode({"fit": fit, "tables": tables}).decode())

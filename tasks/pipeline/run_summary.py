"""Renders what one refresh loaded, fitted and changed as Markdown."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import WarehouseError
from eigenhouse.warehouse.connection import Row, fetch_rows, has_synthetic_data, open_read_only
from eigenhouse.warehouse.runs import Run
from eigenhouse.warehouse.schema.quoting import quote_literal

MAX_ROWS = 60
MAX_CELL_LENGTH = 500
# Every character that could start a tag, link, image, emphasis or table cell.
MARKDOWN_SYNTAX = r"[\\`*\[\]<>|&~$@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
# The queries below read these two relations.
NEW_RUNS_PREFIX = """
    WITH new_runs AS (SELECT unnest([{run_ids}]) AS run_id),
    new_fits AS (SELECT analysis, fit_id FROM fits SEMI JOIN new_runs USING (run_id))"""
SECTION_QUERIES = {
    "Corrections": """
        SELECT dataset, date, item, column_name, old_value, new_value
        FROM corrections SEMI JOIN new_runs USING (run_id) ORDER BY ALL""",
    "Rejected rows": """
        SELECT dataset, location, reason FROM rejected_rows SEMI JOIN new_runs USING (run_id) ORDER BY ALL""",
    "Congruence with the previous fit": """
        SELECT analysis, model, component, congruence
        FROM fit_drift SEMI JOIN new_fits USING (fit_id) ORDER BY ALL""",
    "Rows that changed cluster": """
        SELECT analysis, previous_cluster, cluster, count(*) AS observations
        FROM cluster_moves SEMI JOIN new_fits USING (fit_id) GROUP BY ALL ORDER BY ALL""",
    "Variance shares": """
        SELECT analysis, component, label, variance_share
        FROM pca_components SEMI JOIN new_fits USING (fit_id) WHERE component <= 3 ORDER BY ALL""",
}
LOADINGS_QUERY = """
    SELECT l.analysis, variable, max(weight) FILTER (component = 1) AS pc1,
           max(weight) FILTER (component = 2) AS pc2, max(weight) FILTER (component = 3) AS pc3
    FROM pca_loadings l JOIN new_fits USING (fit_id) JOIN analysis_variables USING (fit_id, variable)
    WHERE component <= 3 GROUP BY l.analysis, variable, position ORDER BY l.analysis, position"""
RUN_COLUMNS = (
    "subject",
    "kind",
    "outcome",
    "rows_read",
    "rows_added",
    "rows_changed",
    "rows_rejected",
    "message",
)


def render_run_summary(paths: HomePaths, runs: Sequence[Run], failure: str | None = None) -> str:
    """Return Markdown for `failure`, `runs` and their changes, with at most `MAX_ROWS` rows per table."""
    blocks = [f"**Failed.** {_format_cell(failure)}"] if failure else []
    if runs:
        rows = [{column: getattr(run, column) for column in RUN_COLUMNS} for run in runs]
        blocks.append(_render_section("Loads and fits", rows))
        with suppress(WarehouseError):  # the messages of `runs` already report it
            blocks.extend(_render_changes(paths, runs))
    return "\n\n".join(blocks)


def _render_changes(paths: HomePaths, runs: Sequence[Run]) -> Iterator[str]:
    prefix = NEW_RUNS_PREFIX.format(run_ids=", ".join(quote_literal(run.run_id) for run in runs))
    with open_read_only(paths) as connection:
        if has_synthetic_data(connection):
            yield "**All of this data is synthetic.**"
        sections = {title: fetch_rows(connection, prefix + query) for title, query in SECTION_QUERIES.items()}
        for row in fetch_rows(connection, prefix + LOADINGS_QUERY):
            sections.setdefault(f"Loadings of {row.pop('analysis')}", []).append(row)
    yield from (_render_section(title, rows) for title, rows in sections.items() if rows)


def _render_section(title: str, rows: Sequence[Row]) -> str:
    header = list(rows[0])
    lines = [header, ["---"] * len(header), *(map(_format_cell, row.values()) for row in rows[:MAX_ROWS])]
    footer = f"\n\nAnd {len(rows) - MAX_ROWS:,} more." if len(rows) > MAX_ROWS else ""
    return f"## {_format_cell(title)}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines) + footer


def _format_cell(value: object) -> str:
    """Return `value` as one line with Markdown syntax escaped."""
    if isinstance(value, float):
        return f"{value:z.4f}"
    text = " ".join(str("" if value is None else value).split())[:MAX_CELL_LENGTH]
    return re.sub(MARKDOWN_SYNTAX, r"\\\g<0>", text)

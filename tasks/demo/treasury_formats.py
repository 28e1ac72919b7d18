"""Renders a yield history in the file formats of the Treasury's site.

A history is a wide frame: a row per day in a DatetimeIndex, a column per tenor, NaN where none is quoted.
"""

from html import escape

import pandas as pd

DATE_COLUMN_ID = "view-field-tdr-date-table-column"
# The site's table also has columns of other datasets, all N/A, and two of them look like tenors.
OTHER_DATASET_FIELDS = {
    "20 YR": "tc-20year",
    "30 YR": "tc-30year",
    "Extrapolation Factor": "ltr-extrapolation-factor",
    **{
        f"{weeks} WEEKS {name}": f"br-round-b1-{field}-{weeks}wk-2"
        for weeks in (6, 8, 17, 52)
        for name, field in (("BANK DISCOUNT", "close"), ("COUPON EQUIVALENT", "yield"))
    },
}


def render_archive_csv(history: pd.DataFrame) -> bytes:
    """Render the archive CSV: lower-case header, oldest row first."""
    table = history.sort_index().dropna(axis="columns", how="all").rename(columns=str.lower)
    return table.to_csv(index_label="date", date_format="%m/%d/%Y", lineterminator="\n").encode()


def render_textview_page(history: pd.DataFrame, next_link: str | None = None) -> bytes:
    """Render a TextView page, with a pager if `next_link` is given. An empty history has no table."""
    content = (
        _render_table(history.sort_index())
        if len(history)
        else '<div class="view-empty">No Results Found</div>'
    )
    if next_link:
        content += (
            '<nav class="pager"><ul class="pager__items"><li class="pager__item pager__item--next">'
            f'<a href="{escape(next_link)}" title="Go to next page" rel="next">Next</a></li></ul></nav>'
        )
    return (
        "<!DOCTYPE html>\n<html><head><title>Synthetic page</title></head><body>\n"
        '<div class="mm-news-row"><time datetime="2020-02-02T21:15:00Z">February 2, 2020</time></div>\n'
        '<h2 class="uswds-page-title">Daily Treasury Rates</h2>\n'
        '<div class="daily-treasury-par-yield-curve-rates views-element-container">\n'
        '<div class="dfu-table view view-dfu-tool-page">\n'
        '<h4 class="dfu-table-label">Daily Treasury Par Yield Curve Rates</h4>\n'
        f'<div class="view-content">{content}</div>\n</div></div>\n</body></html>\n'
    ).encode()


def _render_table(history: pd.DataFrame) -> str:
    fields = OTHER_DATASET_FIELDS | {tenor: _format_field_name(tenor) for tenor in history.columns}
    column_ids = {label: f"view-field-{field}-table-column" for label, field in fields.items()}
    header_cells = "".join(
        f'<th id="{column_id}" scope="col">{label}</th>'
        for label, column_id in ({"Date": DATE_COLUMN_ID} | column_ids).items()
    )
    other_dataset_cells = "".join(_render_cell(column_ids[label], "N/A") for label in OTHER_DATASET_FIELDS)
    tenor_ids = [column_ids[tenor] for tenor in history.columns]
    rows = [
        "<tr>"
        + _render_cell(
            DATE_COLUMN_ID,
            f'<time datetime="{day:%Y-%m-%d}T12:00:00Z" class="datetime">{day:%m/%d/%Y}</time>',
        )
        + other_dataset_cells
        + "".join(
            _render_cell(column_id, "N/A" if pd.isna(value) else f"{value:.2f}")
            for column_id, value in zip(tenor_ids, values, strict=True)
        )
        + "</tr>\n"
        for day, values in zip(history.index, history.to_numpy().tolist(), strict=True)
    ]
    return (
        f'<table class="usa-table views-table views-view-table cols-{len(column_ids) + 1}">\n'
        f"<thead><tr>{header_cells}</tr></thead>\n<tbody>\n{''.join(rows)}</tbody>\n</table>\n"
    )


def _format_field_name(tenor: str) -> str:
    number, unit = tenor.split()
    return f"bc-{number.replace('.', '-')}{'month' if unit == 'Mo' else 'year'}"


def _render_cell(column_id: str, content: str) -> str:
    return f'<td headers="{column_id}" class="views-field">{content}          </td>\n'

import datetime as dt
import gzip

import pandas as pd
import pytest

from eigenhouse.configs.reading import ImportOptions, ReadOptions
from eigenhouse.errors import InputError, SettingsError
from eigenhouse.tasks.sources.treasury.columns import PUBLISHED_TENORS
from eigenhouse.tasks.sources.treasury.parse import parse_yield_file, parse_yields
from tests.readers.support import write_file, write_workbook
from tests.shared_data import get_shared_path

CSV = 'Date,"1.5 Month","3 Mo","20 Yr"\n01/17/2024,5.5,,4.25\n01/16/2024,0.00,5.4,4.5'
EXPECTED_ROWS = [
    ("2024-01-16", "1.5 Mo", 1.5, 0.0),
    ("2024-01-16", "3 Mo", 3.0, 5.4),
    ("2024-01-16", "20 Yr", 240.0, 4.5),
    ("2024-01-17", "1.5 Mo", 1.5, 5.5),
    ("2024-01-17", "20 Yr", 240.0, 4.25),
]
COLUMNS = {
    "tdr-date": "Date",
    "tc-20year": "20 YR",
    "bc-1-5month": "1.5 Mo",
    "bc-3month": "3 Mo",
    "bc-20year": "20 Yr",
}
CELLS = [
    ["<time>01/16/2024</time>", "N/A", "0.00", "5.40", "4.50"],
    ["01/17/2024", "N/A", "5.5", "N/A", "4.25"],
]
ENTRIES = [
    {"NEW_DATE": "2024-01-16T00:00:00", "BC_1_5MONTH": 0, "BC_3MONTH": 5.4, "BC_20YEAR": 4.5},
    {"NEW_DATE": "2024-01-17T00:00:00", "BC_1_5MONTH": 5.5, "BC_20YEAR": 4.25, "BC_30YEARDISPLAY": 0},
]


def render_view(content):
    return f'<html><body><time>today</time><div class="view-id-dfu_tool_page">{content}</div></body></html>'


def render_page(cells=CELLS, footer="", step=1):
    """Render a TextView page. A `step` of -1 reverses each row's cells."""
    ids = [f"view-field-{name}-table-column" for name in COLUMNS]
    header_cells = "".join(
        f'<th id="{name}">{title}</th>' for name, title in zip(ids, COLUMNS.values(), strict=True)
    )
    body = ""
    for row in cells:
        tags = [
            f'<td class="x" headers="{name}">{cell}   </td>' for name, cell in zip(ids, row, strict=False)
        ]
        body += f"<tr>{''.join(tags[::step])}</tr>"
    return render_view(f"<table><thead><tr>{header_cells}</tr></thead><tbody>{body}</tbody></table>{footer}")


def render_feed(entries=ENTRIES, doctype=""):
    fields = ("".join(f"<d:{name}>{value}</d:{name}>" for name, value in entry.items()) for entry in entries)
    body = "".join(f"<entry><content>{content}</content></entry>" for content in fields)
    return (
        f'<?xml version="1.0"?>{doctype}<feed xmlns="http://www.w3.org/2005/Atom" xmlns:d="d">{body}</feed>'
    )


def parse_text(text, **options):
    return parse_yields(text.encode(), "the response", ReadOptions(**options))


def to_row_tuples(yields):
    return [(f"{date:%Y-%m-%d}", *rest) for date, *rest in yields.itertuples(index=False)]


def import_yields(path):
    return parse_yield_file(path, ImportOptions()).tables["treasury_yields"]


FORMATS = {
    "year CSV": CSV,
    "archive": CSV.lower().replace("01/", "1/").replace("/2024", "/24").replace("\n", "\r\n"),
    "upper case": CSV.upper(),
    "European": "Date;20 Yr;3 Mo;1,5 Mo\n16.01.2024;4,5;5,4;0\n17.01.2024;4,25;;5,5\n",
    "written by R": '"","Date","X1.5.Mo","X3.Mo","X20.Yr"\n"1",2024-01-16,0,5.4,4.5\n"2",2024-01-17,5.5,NA,4.25\n',
    "repeated row": CSV + "\n01/17/2024,5.5,,4.25",
    "page": render_page(),
    "page with cells in another order": render_page(step=-1),
    "page without ids": render_page().replace(" id=", " data-a=").replace(" headers=", " data-b="),
    "page under a menu table": render_page().replace(
        "<body>", '<body><table><tr><td class="m">Menu</td></tr></table>'
    ),
    "feed": render_feed(),
}


@pytest.mark.parametrize("format_name", FORMATS)
def test_all_formats_parse_to_same_rows(format_name):
    parsed = parse_text(FORMATS[format_name])
    assert to_row_tuples(parsed.yields) == EXPECTED_ROWS
    assert parsed.rejected == []
    assert parsed.next_page is None
    assert parsed.has_table is True


def test_workbook_gzip_and_utf16_files_are_imported():
    sheet = [["Rates"], ["Date", "1.5 Mo", "3 Mo", "20 Yr"], [dt.date(2024, 1, 16), 0, 5.4, 4.5]]
    sheet.append([dt.date(2024, 1, 17), 5.5, "N/A", 4.25])
    assert to_row_tuples(import_yields(write_workbook(data=sheet))) == EXPECTED_ROWS
    assert to_row_tuples(import_yields(write_file(gzip.compress(render_page().encode())))) == EXPECTED_ROWS
    assert to_row_tuples(import_yields(write_file(render_feed().encode("utf-16")))) == EXPECTED_ROWS
    batch = parse_yield_file(write_file(CSV), ImportOptions())
    assert batch.dataset == "treasury"
    assert batch.kind == "imported"


def test_dataset_option_and_file_without_rows_raise():
    with pytest.raises(SettingsError, match="--dataset"):
        parse_yield_file(write_file(CSV), ImportOptions(dataset="custom"))
    with pytest.raises(InputError, match="contains no yields"):
        import_yields(write_file("Date,1 Mo\n"))


def test_unknown_tenor_adds_rows():
    rows = to_row_tuples(parse_text("Date,50 Yr,9 Mo\n01/16/2024,4.1,5.1").yields)
    assert rows == [("2024-01-16", "9 Mo", 9, 5.1), ("2024-01-16", "50 Yr", 600, 4.1)]


def test_next_page_link_is_extracted():
    links = (
        '<li><a href="?page=0" rel="prev">1</a></li><li class="pager__item--next"><a href="?a=1&amp;page=2">'
    )
    assert (
        parse_text(render_page(footer=f'<nav class="pager"><ul>{links}3</a></li></ul></nav>')).next_page
        == "?a=1&page=2"
    )
    assert (
        parse_text(
            render_page(footer='<nav class="pager"><a href="?page=0" rel="prev">1</a></nav>')
        ).next_page
        is None
    )


@pytest.mark.parametrize(
    ("text", "has_table"),
    [
        ("", False),
        ("\n", False),
        (render_view("No results"), False),
        (render_feed([]), False),
        ("Date,1 Mo\n", True),
    ],
)
def test_response_without_rows_gives_typed_empty_frame(text, has_table):
    parsed = parse_text(text)
    assert len(parsed.yields) == 0
    assert parsed.has_table == has_table
    assert parsed.yields.dtypes.equals(parse_text(CSV).yields.dtypes)


ENTITY_BOMB = '<!DOCTYPE feed [<!ENTITY a0 "4">'
ENTITY_BOMB += "".join(f'<!ENTITY a{level + 1} "{f"&a{level};" * 10}">' for level in range(10)) + "]>"
INVALID_INPUTS = {
    "TIPS": ('Date,"5 YR","10 YR"\n01/16/2024,1.5,1.6', "TIPS"),
    "TIPS in lower case": ("date,5 yr,7 yr,10 yr,20 yr,30 yr\n01/16/2024,1,1,1,1,1", "TIPS"),
    "TIPS feed": (render_feed([{"NEW_DATE": "2024-01-16", "TC_5YEAR": 1.5}]), "TIPS"),
    "TIPS page": (render_page([["01/16/2024", "1.50", "N/A", "N/A", "N/A"]]), "TIPS"),
    "bills": ('Date,"4 WEEKS BANK DISCOUNT"\n01/16/2024,5.2', "bill rates"),
    "long term": ("Date,LT COMPOSITE (>10 Yrs),TREASURY 20-Yr CMT\n01/16/2024,4.4,4.5", "long-term rates"),
    "prices": ("Date,Price\n01/16/2024,100", "no tenor columns"),
    "unknown tenor": ("Date,1 Mo,2 Fortnights\n01/16/2024,5.1,5.2", "not a known tenor"),
    "fractions": ("Date,1 Mo\n01/16/2024,0.0425", "as fractions"),
    "no dates": ("1 Mo,2 Mo\n5.1,5.2", "no Date column"),
    "block page": ("<html><head><title>Access Denied</title></head><body></body></html>", "'Access Denied'"),
    "block text": ("Forbidden", "no tenor columns"),
    "truncated page": (render_page()[:-60], "truncated"),
    "page truncated before its table": (render_page()[:70], "truncated"),
    "truncated CSV": (CSV[:-8], "truncated"),
    "truncated feed": (render_feed()[:-20], "truncated"),
    "renamed date": (
        render_page().replace("tdr-date", "when").replace(">Date<", ">When<"),
        "markup.*changed",
    ),
    "no table tags": (
        render_view('<div class="view-content"><p>01/16/2024 5.40</p></div>'),
        "markup.*changed",
    ),
    "title contradicts id": (render_page().replace(">3 Mo<", ">3 Yr<"), "markup.*changed"),
    "short row": (render_page([CELLS[0][:-1]]), "4 cells under 5 headers"),
    "entity bomb": (render_feed([{"NEW_DATE": "2024-01-16", "BC_1MONTH": "&a10;"}], ENTITY_BOMB), "XML"),
    "entity": (
        render_feed([{"NEW_DATE": "2024-01-16", "BC_1MONTH": "&a;"}], '<!DOCTYPE f [<!ENTITY a "4">]>'),
        "DOCTYPE",
    ),
}


@pytest.mark.parametrize("case", INVALID_INPUTS)
def test_invalid_input_raises(case):
    text, message = INVALID_INPUTS[case]
    with pytest.raises(InputError, match=message):
        parse_text(text)


def test_invalid_values_are_rejected_individually():
    lines = ["01/16/2024,540,5.1", "01/17/2024,soon,5.2", "01/18/2024,5.3,5.3", "01/18/2024,5.4,5.3"]
    parsed = parse_text(
        "\n".join(["Date,1 Mo,2 Mo", *lines, "02/30/2024,1,1", "01/19/2099,1,1", "01/19/1924,1,1"])
    )
    assert parsed.yields["yield_pct"].tolist() == [5.1, 5.2, 5.3]
    assert sorted(parsed.rejected) == [
        ("the response, line 2", "2024-01-16, 1 Mo: 540", "a yield outside -5 to 25%"),
        ("the response, line 3", "2024-01-17, 1 Mo: soon", "not a number"),
        ("the response, line 4", "2024-01-18, 1 Mo: 5.3", "the same day has another value for this series"),
        ("the response, line 5", "2024-01-18, 1 Mo: 5.4", "the same day has another value for this series"),
        ("the response, line 6", "02/30/2024, 1, 1", "not a date"),
        ("the response, line 7", "01/19/2099, 1, 1", "dated in the future"),
        ("the response, line 8", "01/19/1924, 1, 1", "dated before the series began on 1962-01-02"),
    ]


def parse_first_date(*dates, **options):
    return to_row_tuples(
        parse_text("Date,1 Mo\n" + "".join(f"{date},5.1\n" for date in dates), **options).yields
    )[0][0]


def test_date_order_is_inferred_from_trading_days():
    assert parse_first_date("01/02/2024") == "2024-01-02"
    assert parse_first_date("02/01/2024", "02/02/2024", "02/05/2024") == "2024-02-01"
    assert parse_first_date("02/01/2024", "15/01/2024") == "2024-01-02"
    assert parse_first_date("05/02/2024", "06/02/2024") == "2024-02-05"  # 2 June was a Sunday
    with pytest.raises(InputError, match="--date-order"):
        parse_first_date("02/01/2024", "03/01/2024")
    assert parse_first_date("02/01/2024", "03/01/2024", date_order="dmy") == "2024-01-02"


@pytest.mark.slow
def test_real_nominal_files_match_history():
    history = import_yields(get_shared_path("treasury/history_1990_2026.csv"))
    assert len(history) == 99_810
    assert history["date"].nunique() == 9_203
    paths = [
        path
        for kind in ("csv", "archive", "html", "xml")
        for path in get_shared_path(f"treasury/{kind}").iterdir()
    ]
    assert len(paths) > 20
    for path in paths:
        batch = parse_yield_file(path, ImportOptions())
        yields = batch.tables["treasury_yields"]
        expected = history[history["date"].isin(yields["date"])].reset_index(drop=True)
        pd.testing.assert_frame_equal(yields, expected, check_exact=True, obj=path.name)
        assert not batch.rejected


@pytest.mark.parametrize(("name", "kind"), [("real_yield_2026_excerpt", "TIPS"), ("bill_rates_2024", "bill")])
def test_real_files_of_other_datasets_raise(name, kind):
    with pytest.raises(InputError, match=kind):
        import_yields(get_shared_path(f"treasury/other/{name}.csv"))


def test_import_refuses_curve_with_other_tenors(tmp_path):
    path = tmp_path / "other.csv"
    path.write_text("Date,1Y,2Y,4Y,10Y,15Y\n2024-03-11,-0.05,0.112,0.438,1.412,1.575\n")
    with pytest.raises(InputError, match="no such tenors as 4 Yr, 15 Yr"):
        parse_yield_file(path, ImportOptions())


def test_import_accepts_new_tenor_beside_all_published_tenors(tmp_path):
    path, tenors = tmp_path / "future.csv", [*sorted(PUBLISHED_TENORS), "50 Yr"]
    path.write_text(f"Date,{','.join(tenors)}\n2024-03-11{',4.25' * len(tenors)}\n")
    assert set(parse_yield_file(path, ImportOptions()).tables["treasury_yields"]["tenor"]) == set(tenors)

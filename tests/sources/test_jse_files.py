import pandas as pd
import pytest

from eigenhouse.configs.reading import ImportOptions
from eigenhouse.errors import InputError, SettingsError
from eigenhouse.tasks.sources.jse.files import parse_pinned_content, parse_price_file
from eigenhouse.tasks.sources.jse.repair import repair_units
from tests.readers.support import write_file
from tests.shared_data import get_shared_path

EXPECTED_ROWS = [("2024-01-15", "AA", 1000.5), ("2024-01-15", "BB", 20.25), ("2024-01-16", "AA", 1010.0)]
CSV_BY_LAYOUT = {
    "long": "date,ticker,price\n2024-01-15,AA,1000.5\n2024-01-15,BB,20.25\n2024-01-16,AA,1010\n",
    "long from Bloomberg": "Tickers;PX_LAST;Date\nAA Index;1.000,5;15.01.2024\nBB Index;20,25;15.01.2024\n"
    "AA Index;1.010;16.01.2024\n",
    "long with mixed case": "day,symbol,zar\n2024-01-15,AA,1000.5\n2024-01-15,BB,20.25\n2024-01-16,aa,1010\n",
    "wide": "Date,AA,BB\n2024-01-15,1000.5,20.25\n2024-01-16,1010,\n",
    "wide with unnamed dates": ",AA Index,BB Index\n2024-01-15,1000.5,20.25\n2024-01-16,1010,NA\n",
    "wide from write.csv": '"","date","AA","BB"\n"1",2024-01-15,1000.5,20.25\n"2",2024-01-16,1010,NA\n',
    "yfinance": "Price,Close,Close,Open,Open\nTicker,AA,BB,AA,BB\nDate,,,,\n2024-01-15,1000.5,20.25,1,1\n"
    "2024-01-16,1010,,1,1\n",
    "yfinance by ticker": "Ticker,AA,AA,BB,BB\nPrice,Open,Close,Open,Close\nDate,,,,\n"
    "2024-01-15,1,1000.5,1,20.25\n2024-01-16,1,1010,1,\n",
}
INVESTING_CSV = (
    '\ufeff"Date","Price","Open","Vol.","Change %"\n"Jan 15, 2024","1,000.50","990.00","1.5M","0.5%"\n'
)


def parse_content(content, name="My Prices.csv", **options):
    return parse_price_file(write_file(content, name), ImportOptions(**options))


def get_price_rows(batch):
    prices = batch.tables["index_prices"]
    return list(zip(prices["date"].dt.strftime("%Y-%m-%d"), prices["ticker"], prices["price"], strict=True))


@pytest.mark.parametrize("layout", CSV_BY_LAYOUT)
def test_all_layouts_parse_to_same_rows(layout):
    batch = parse_content(CSV_BY_LAYOUT[layout])
    assert get_price_rows(batch) == EXPECTED_ROWS
    assert batch.dataset == "my_prices"
    assert batch.kind == "imported"
    assert batch.rejected == []


def test_single_series_ticker_comes_from_option_or_file_name():
    assert get_price_rows(parse_content(INVESTING_CSV, "Top 40 Historical Data (1).csv")) == [
        ("2024-01-15", "Top 40", 1000.5)
    ]
    batch = parse_content(INVESTING_CSV, ticker="J200", dataset="custom")
    assert batch.dataset == "custom"
    assert get_price_rows(batch) == [("2024-01-15", "J200", 1000.5)]


@pytest.mark.parametrize("timestamp", ["2024-01-15 00:00:00+02:00", "2024-01-14 22:00:00+00:00", "45306"])
def test_timestamps_resolve_to_johannesburg_date(timestamp):
    batch = parse_content(f"Date,Close,Adj Close\n{timestamp},10.5,9.5\n", ticker="A")
    assert get_price_rows(batch) == [("2024-01-15", "A", 10.5)]


def test_invalid_prices_are_rejected():
    batch = parse_content(
        "date,AA,note\n2024-01-15,0,x\n2024-01-16,-1,x\n2024-01-17,closed,x\n2024-01-18,5.5,x\n"
    )
    assert get_price_rows(batch) == [("2024-01-18", "AA", 5.5)]
    assert sorted((row.location[-6:], row.reason) for row in batch.rejected) == [
        ("line 2", "a price that is not above zero"),
        ("line 3", "a price that is not above zero"),
        ("line 4", "not a number"),
    ]
    assert "skipped the column 'note'" in batch.notes[0]


@pytest.mark.parametrize(
    ("content", "options", "error_type", "message"),
    [
        (CSV_BY_LAYOUT["wide"], {"ticker": "X"}, SettingsError, "Omit --ticker"),
        (CSV_BY_LAYOUT["long"], {"ticker": "X"}, SettingsError, "Omit --ticker"),
        (CSV_BY_LAYOUT["long"], {"dataset": "sa_indexes"}, InputError, "not the pinned"),
        ("AA,BB\n45306,45307\n", {}, InputError, "no Date column"),
        ("Date,Open,High\n2024-01-15,1,2\n", {}, InputError, "no Price or Close"),
        ("Date,Price\n01/02/2024,1.5\n", {}, InputError, "--date-order"),
        ("Date,Price\n", {}, InputError, "contains no prices"),
    ],
)
def test_invalid_file_or_option_raises(content, options, error_type, message):
    with pytest.raises(error_type, match=message):
        parse_content(content, **options)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([8412, 84.3, 8505], [8412, 8430, 8505]),
        ([3501, 35.35, 34.97], [3501, 3535, 3497]),
        ([35.01, 3535, 3497, 34.7], [35.01, 35.35, 34.97, 34.7]),
        ([100, 13, 100, 1000], [100, 13, 100, 1000]),  # an outlier and a split are not unit changes
        ([100, 0, 1.01], [100, 0, 101]),
        ([], []),
    ],
)
def test_repair_converts_to_first_unit(values, expected):
    dates = pd.date_range("2024-01-01", periods=len(values))
    series = pd.DataFrame({"date": dates, "ticker": "A", "price": values})
    prices = pd.concat([series, series.assign(ticker="B", price=1.0)]).iloc[::-1]
    repaired = repair_units(prices).iloc[::-1]
    assert repaired["price"].tolist() == expected + [1.0] * len(values)
    assert repaired["repair"].notna().tolist() == (repaired["price"] != prices["price"].iloc[::-1]).tolist()


@pytest.mark.slow
def test_pinned_file_is_detected_by_hash():
    content = get_shared_path("reference/SA_Indexes.rda").read_bytes()
    batch = parse_content(content, "renamed.rda")
    prices = batch.tables["index_prices"]
    assert batch.dataset == "sa_indexes"
    assert batch.kind == "pinned"
    assert len(prices) == 55_675
    assert prices["ticker"].nunique() == 18
    assert prices["date"].nunique() == 4_644
    assert get_price_rows(batch)[-1][:2] == ("2020-07-31", "TOP40TR")
    assert parse_pinned_content(content).tables["index_prices"].equals(prices)


@pytest.mark.parametrize(
    ("name", "row_count", "last_date_and_price"),
    [
        ("investing_top40_2015_2026", 2811, ("2026-03-27", 103938.53)),
        ("investing_allshare_2020_2025", 1250, ("2025-10-01", 108649.81)),
        ("investing_allshare_2012_2018", 1507, ("2018-01-31", 59506.12)),
        ("investing_allshare_2026_za_dates", 26, ("2026-02-06", 120051.24)),
        ("yahoo_ssw_100x_error", 29, ("2023-06-09", 3361.9999)),
    ],
)
def test_real_exports_are_parsed(name, row_count, last_date_and_price):
    rows = get_price_rows(parse_price_file(get_shared_path(f"jse/{name}.csv"), ImportOptions()))
    assert len(rows) == row_count
    assert rows[-1][::2] == last_date_and_price

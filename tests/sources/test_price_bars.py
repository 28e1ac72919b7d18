"""Bars become one series of closes, and returns are refused. All prices are synthetic."""

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.reading import ImportOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.sources.jse.bars import find_bars
from eigenhouse.tasks.sources.jse.files import parse_price_file, parse_prices
from tests.readers.support import write_file

ROW_COUNT = 40
DATES = pd.bdate_range("2024-03-11", periods=ROW_COUNT, name="Date")


def generate_bars(seed=0):
    """Return open, high, low, close and volume, from a random walk with 20 steps a day."""
    generator = np.random.default_rng(seed)
    paths = (100 * np.exp(generator.normal(0, 0.003, ROW_COUNT * 20).cumsum())).reshape(-1, 20).round(2)
    volumes = generator.lognormal(13, 0.4, ROW_COUNT).astype(int)
    fields = {
        "o": paths[:, 0],
        "h": paths.max(axis=1),
        "l": paths.min(axis=1),
        "c": paths[:, -1],
        "v": volumes,
    }
    return pd.DataFrame(fields, DATES)


BARS, OTHER_BARS = generate_bars(), generate_bars(1)
CLOSES = BARS["c"].tolist()


def parse_series(content, **options):
    text = content if isinstance(content, str) else content.to_csv()
    prices = parse_price_file(write_file(text, "stem.csv"), ImportOptions(**options)).tables["index_prices"]
    return prices.groupby("ticker")["price"].agg(list).to_dict()


def select_fields(fields, header, bars=BARS):
    return bars[list(fields)].set_axis(header.split(","), axis=1)


@pytest.mark.parametrize(
    ("fields", "header"),
    [
        ("ohlcv", "Otwarcie,Najwyzszy,Najnizszy,Zamknięcie,Wolumen"),
        ("cvohl", "Close/Last,Volume,Open,High,Low"),
        ("ohlc", "1. open,2. high,3. low,4. close"),
        ("oc", "Eröffnung,Schlusskurs (EUR)"),
        ("ocv", "始値,終値,出来高"),
        ("ohlcv", "O,H,L,C,V"),
        ("ooc", "Prev Close,Open Price,Close Price"),
        # The values alone identify these.
        ("ohlcv", "Avaus,Ylin,Alin,Päätös,Vaihto"),
        ("cvohl", "F1,F2,F3,F4,F5"),
        ("lchov", "Alin,Päätös,Ylin,Avaus,Vaihto"),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_bar_becomes_one_series_of_closes(fields, header, step):
    assert parse_series(select_fields(fields, header)[::step]) == {"stem": CLOSES}


@pytest.mark.parametrize("template", ["{0}.{1}", "{1}_{0}", "{0} {1}", "{1} ({0})"])
def test_fields_of_named_tickers_become_their_closes(template):
    frames = [
        select_fields(
            "ocv", ",".join(template.format(ticker, field) for field in ("Open", "Close", "Volume")), bars
        )
        for ticker, bars in (("ABC.JO", BARS), ("XYZ", OTHER_BARS))
    ]
    expected = {"ABC.JO": CLOSES, "XYZ": OTHER_BARS["c"].tolist()}
    assert parse_series(pd.concat(frames, axis=1)) == expected


@pytest.mark.parametrize("header", ["ABC,Volume", "ABC,ABC Volume", "ABC,Vaihto"])
def test_volume_is_not_a_ticker(header):
    assert parse_series(select_fields("cv", header)) == {"ABC": CLOSES}


@pytest.mark.parametrize("header", ["LOW,OPEN,MAX,AA", "T. Rowe Price,Close Brothers,Beta High,Beta Low"])
def test_names_that_resemble_fields_stay_tickers(header):
    frame = pd.DataFrame({name: generate_bars(seed)["c"] for seed, name in enumerate(header.split(","))})
    assert parse_series(frame) == frame.to_dict("list")


def test_share_classes_stay_tickers():
    frame = pd.DataFrame({name: (BARS["c"] + index / 10).round(2) for index, name in enumerate("WXYZ")})
    assert parse_series(frame) == frame.to_dict("list")


def test_correlated_series_are_not_bars():
    generator = np.random.default_rng(0)
    for _ in range(100):
        returns = generator.normal(0, 0.01, (1, 30)) + generator.normal(0, 0.005, (6, 30))
        assert find_bars(list(100 * np.exp(returns.cumsum(axis=1)))) == []


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (select_fields("ohl", "ABC.Open,ABC.High,ABC.Low"), "no ABC Close column"),
        (select_fields("ohlv", "Apertura,Massimo,Minimo,Volume"), "Close"),
        (select_fields("hlc", "Ylin,Alin,Päätös"), "Title the close"),
        (select_fields("ohlc", "Avaus,Ylin,Alin,Päätös", BARS.assign(o=BARS["c"])), "Title the close"),
        (select_fields("oc", "Close,Close"), "several columns titled 'Close'"),
        (
            BARS[["o", "h", "c"]]
            .set_axis(["Open", "High", "Close"], axis=1)
            .rename_axis(columns="name")
            .stack(),
            "fields of a bar",
        ),
        (BARS[["o", "c"]].pct_change(), "returns, not prices"),
        (select_fields("c", "Close").diff(), "returns, not prices"),
        (BARS[["o", "c"]].pct_change() + 1, "around 1, so these are returns"),
        (
            BARS[["o", "c"]].pct_change().rename_axis(columns="ticker").stack().rename("price"),
            "returns, not prices",
        ),
    ],
)
def test_table_without_identifiable_closes_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        parse_series(frame)


def test_negative_missing_code_is_not_a_return():
    frame = select_fields("c", "Close")
    frame.iloc[10:20] = -1
    assert parse_series(frame) == {"stem": CLOSES[:10] + CLOSES[20:]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("AB.Volume,AB.Close,Index\n900,7.5,2024-03-13\n", {"AB": [7.5]}),
        ("Date;Close\n2024/03/13;R2 909,40\n2024/03/14;R2 887,80\n", {"stem": [2909.4, 2887.8]}),
        (
            "Price,Close,Open\nTicker,AB.JO,AB.JO\nDate,,\n2024-03-13,8412,1\n2024-03-14,84.3,1\n",
            {"AB.JO": [8412, 8430]},
        ),
        (
            "Price,Close,Close\nTicker,AB,CD\nDate,,\n2024-03-13,8412,5\n2024-03-14,84.3,6\n",
            {"AB": [8412, 8430], "CD": [5, 6]},
        ),
        (",TOP40 Index,\nDates,PX_LAST,PX_OPEN\n2024-03-13,7.5,1\n2024-03-14,8.5,1\n", {"TOP40": [7.5, 8.5]}),
        (
            "Date,AB,Date,CD\n2024-03-13,1.5,2024-03-14,2.5\n2024-03-14,3.5,,\n",
            {"AB": [1.5, 3.5], "CD": [2.5]},
        ),
    ],
)
def test_export_layouts_keep_tickers_and_units(text, expected):
    assert parse_series(text) == expected


def test_repair_for_another_market_does_not_name_rand():
    batch = parse_prices(
        b"Date,Close\n2024-03-13,8412\n2024-03-14,84.3\n", "feed", "mine", ImportOptions(), "VOD"
    )
    assert batch.tables["index_prices"]["price"].tolist() == [8412, 8430]
    assert batch.notes == ["feed: repaired 1 prices that had switched between a currency and its hundredth"]

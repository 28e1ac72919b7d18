"""Recognition of the fields of a price bar in column titles, such as `Zamknięcie` or `ABC.JO.Open`."""

import re
import unicodedata
from enum import Enum, auto
from typing import NamedTuple

from eigenhouse.tasks.readers.names import make_name_key

MAX_FIELD_WORDS = 3
# A unit or Alpha Vantage's numbering: `Close (ZAR)`, `4. close`.
DECORATION_PATTERN = re.compile(r"\s*[(\[].*[)\]]\W*$|^\d[a-z]?\. ")


class Field(Enum):
    """A field of a bar. The first four can serve as the close, in this order of preference."""

    PRICE = auto()
    # Precedes the adjusted close, as in the live dataset, because Yahoo's adjustments of JSE funds are unreliable.
    CLOSE = auto()
    LAST = auto()
    ADJUSTED_CLOSE = auto()
    OPEN = auto()
    HIGH = auto()
    LOW = auto()
    VOLUME = auto()
    OTHER = auto()


CLOSE_FIELDS = (Field.PRICE, Field.CLOSE, Field.LAST, Field.ADJUSTED_CLOSE)
# A title in any other language is left to `bars.find_bars`.
FIELD_WORDS = {
    Field.PRICE: "price",
    Field.CLOSE: """close closing close/last schluss schlusskurs slot slotkoers sluiting clôture fermeture cierre
        fechamento fecho chiusura zamknięcie záró záróár stängning stängningskurs slutkurs sluttkurs lukkekurs
        kapanış закрытие 收盘 收盘价 收盤 收盤價 終値 종가""",
    Field.LAST: "last zuletzt letzter laatste dernier último ostatnio senaste",
    Field.ADJUSTED_CLOSE: "adjclose adjustedclose adjusted",
    Field.OPEN: """open opening eröffnung eröffnungskurs erster ouverture ouv apertura abertura otwarcie nyitó
        öppning açılış открытие 开盘 开盘价 開盤 開盤價 始値 시가""",
    Field.HIGH: """high max maximum hoch tageshoch hoog haut plushaut máximo máxima massimo najwyższy högsta
        yüksek макс максимум 最高 最高价 最高價 高値 고가""",
    Field.LOW: """low min minimum tief tagestief laag bas plusbas mínimo mínima najniższy lägsta düşük мин
        минимум 最低 最低价 最低價 安値 저가""",
    Field.VOLUME: "volume vol volumen volym wolumen umsatz forgalom hacim turnover объем 成交量 出来高 거래량",
    Field.OTHER: "change dividends stocksplits capitalgains openinterest vwap",
}


class FieldTitle(NamedTuple):
    """A title that names a field. `ticker` is the rest of the title, and empty if there is none."""

    ticker: str
    field: Field


def _make_field_key(text: str) -> str:
    return make_name_key(re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).replace("ı", "i"))


FIELDS_BY_KEY = {
    _make_field_key(template.format(word)): field
    for field, words in FIELD_WORDS.items()
    for word in words.split()
    for template in ("{}", "{} price", "px {}")
}


def parse_bare_field(title: str) -> Field | None:
    """Return the field that the whole of `title` names, apart from a unit."""
    return FIELDS_BY_KEY.get(_make_field_key(DECORATION_PATTERN.sub("", title)))


def parse_ticker_field(title: str) -> FieldTitle | None:
    """Split a title that ends or begins with a field, such as `ABC.JO.Close` or `Close_ABC`."""
    words = list(re.finditer(r"[^\W_]+", title))
    for word_count in range(min(MAX_FIELD_WORDS, len(words) - 1), 0, -1):
        suffix_start, prefix_end = words[-word_count].start(), words[word_count - 1].end()
        for name, ticker in (
            (title[suffix_start:], title[:suffix_start]),
            (title[:prefix_end], title[prefix_end:]),
        ):
            if field := FIELDS_BY_KEY.get(_make_field_key(name)):
                return FieldTitle(ticker.strip(" ._-:/|,()[]'"), field)
    return None

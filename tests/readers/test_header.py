import bz2
import gzip
import lzma
from compression import zstd
from pathlib import Path

import pandas as pd
import pytest

from eigenhouse.errors import InputError
from tests.readers.support import read_content

HEADER = "date,town,price,count\n"
BODY = "2024-01-30,Genève,1234.5,3\n2024-01-31,Köln,-0.25,40\n2024-02-01,São Paulo,7.0,500\n"
CLEAN = HEADER + BODY
EXPECTED = pd.DataFrame(
    {
        "date": pd.to_datetime(["2024-01-30", "2024-01-31", "2024-02-01"]).as_unit("us"),
        "town": ["Genève", "Köln", "São Paulo"],
        "price": [1234.5, -0.25, 7.0],
        "count": [3, 40, 500],
    }
)
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())
FORMAT_VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "sep directive": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted": QUOTED,
    "spaces before quotes": QUOTED.replace(",", ", "),
    "spaces": CLEAN.replace(",", " , "),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "byte-order mark": QUOTED.encode("utf-8-sig"),
    "cp1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-le"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "title": "Prices, by town\n\n" + CLEAN,
    "padded title": "Prices,,,\n,,,\n" + CLEAN,
    "export metadata": "Source,Somewhere,,\nExported,2024-03-01,,\n" + CLEAN,
    "comments": "# made up, by us\n# today\n" + CLEAN,
    "group names": "Where,,What,\n" + CLEAN,
    "units": HEADER + ",,EUR,-\n" + BODY,
    "empty rows": HEADER + "\n" + BODY.replace("\n", "\n\n   \n,,,\n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "trailing delimiter in rows": HEADER + BODY.replace("\n", ",\n"),
    "trailing delimiter in header": HEADER.replace("\n", ",\n") + BODY,
    "total": CLEAN + "Total,,1241.25,543\n",
    "notes": CLEAN + "\nSource: a survey, made up\nAll rights reserved,,,\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_format_variant_matches_clean_file(variant):
    pd.testing.assert_frame_equal(read_content(FORMAT_VARIANTS[variant]), EXPECTED)


@pytest.mark.parametrize(
    "text",
    [
        '"","a","b"\n"1",1.5,2\n"2",2.5,3\n',  # write.csv
        '"";"a";"b"\n"1";1,5;2\n"2";2,5;3\n',  # write.csv2
        '"a" "b"\n"1" 1.5 2\n"2" 2.5 3\n',  # write.table
        "a\tb\n1\t1.5\t2\n2\t2.5\t3\n",
        "Unnamed: 0,a,b\n1,1.5,2\n2,2.5,3\n",
    ],
)
def test_row_names_are_read_as_text(text):
    assert read_content(text).to_dict("list") == {"row": ["1", "2"], "a": [1.5, 2.5], "b": [2, 3]}


def test_column_names_are_trimmed_and_unique():
    assert list(read_content(" a ,A,a_2,,b  c\n1,2,3,4,5\n")) == ["a", "A_3", "a_2", "column_4", "b c"]


@pytest.mark.parametrize("header", ["country,2019,2020,2021", "0,1,2,3", "sample,400,410,425"])
def test_numeric_header_is_accepted(header):
    assert list(read_content(f"{header}\n7,1.5,2,3\n8,2.5,3,4\n")) == header.split(",")


def test_metadata_with_table_width_is_skipped():
    table = read_content("Security,MADE UP\nPeriod,Daily\n\nDate,PX_LAST\n2024-01-31,1.5\n")
    assert table.to_dict("list") == {"Date": [pd.Timestamp("2024-01-31")], "PX_LAST": [1.5]}


def test_last_data_rows_are_not_footers():
    assert read_content("name,a,b\nx,1,2\nVolvo,,\n")["name"].tolist() == ["x", "Volvo"]
    assert read_content("title,artist,a\nx,y,2\nTotal,z,3\n")["title"].tolist() == ["x", "Total"]


def test_row_of_missing_values_is_retained():
    assert len(read_content("a,b\nNA,NA\n1.5,2.5\nNA,NA\n,\n")) == 3


def test_valid_utf8_is_detected_as_utf8():
    assert read_content("name,x\nNeë Lölâ-Roçnânî,1\n")["name"][0] == "Neë Lölâ-Roçnânî"


def test_cp1252_is_detected_after_first_block():
    text = "name,x\n" + "plain,1.5\n" * 40_000 + "Köln,2.5\n"
    assert read_content(text.encode("cp1252"))["name"].iloc[-1] == "Köln"


def test_encoding_option_overrides_detection():
    assert read_content("name,x\nGyőr,1\n".encode("cp1250"), encoding="cp1250")["name"][0] == "Győr"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "header but no rows"),
        ("5.1,3.5,1.4,setosa\n4.9,3,1.4,setosa\n", {}, "no header"),
        ("2024-01-30,1,2\n2024-01-31,2,3\n", {}, "no header"),
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", {}, "line 4: '4,5' has 2 fields"),
        ("a,b,c\n1,2,3\n4,5,6\n7", {}, "line 4.*truncated"),
        ("a,b,c\n1,2,3\nsecond part\n4,5,6\n", {}, "line 3: 'second part'"),
        ("x\n1,5\n2,5\n", {}, "no header"),
        ('a,b\n1,x\n2,"y\n3,z\n', {}, "line 3.*no closing quote"),
        ('Title\n\na,b\n"x\ny",1.5\n\nz,oops\nw,2.5\n', {}, "line 7, column 'b': 'oops'"),
        pytest.param(gzip.compress(CLEAN.encode())[:-12], {}, "truncated or corrupt", id="truncated gzip"),
        ("<html><body>No</body></html>", {}, "web page"),
        ('[{"a": 1}]', {}, "JSON"),
        (CLEAN, {"encoding": "klingon"}, "not a text encoding"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
        (Path("absent.csv"), {}, "cannot be opened"),
        (Path(), {}, "cannot be opened"),
    ],
)
def test_invalid_file_error_reports_cause(content, options, message):
    with pytest.raises(InputError, match=message):
        read_content(content, **options)

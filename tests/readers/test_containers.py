"""Statistical packages' files, R time series, Feather, zip archives and directories. All data is synthetic."""

import shutil
import subprocess
import zipfile
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.reader import read_table
from tests.readers.support import read_content, write_file

FRAME = pd.DataFrame({"name": ["u", "v", "w"], "x": [1.5, None, 2.5], "item": [1, 3, 2]})


def write_archive(**members):
    with zipfile.ZipFile("table.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return Path("table.zip")


@pytest.mark.parametrize(
    "write",
    [
        lambda path: FRAME.to_feather(path),
        lambda path: FRAME.to_stata(path, write_index=False),
        lambda path: FRAME.to_stata(path, write_index=False, version=118),
        lambda path: pyreadstat.write_sav(FRAME, path),
    ],
    ids=["Feather", "Stata 10", "Stata 14", "SPSS"],
)
def test_container_is_read_and_its_truncation_is_refused(write):
    path = Path("table.bin")
    write(path)
    pd.testing.assert_frame_equal(read_content(path), FRAME)
    with pytest.raises(InputError, match="cannot be read as"):
        read_content(path.read_bytes()[:200])


def test_spss_missing_codes_are_honoured_and_labels_keep_their_codes():
    frame = pd.DataFrame({"item": [1.0, 8, 2]})
    pyreadstat.write_sav(
        frame, "t.sav", missing_ranges={"item": [8]}, variable_value_labels={"item": {1: "Low"}}
    )
    assert read_content(Path("t.sav"))["item"].fillna(0).tolist() == [1, 0, 2]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r_series_keep_their_dates_and_declared_codes():
    script = """
        m <- cbind(a = c(1.5, 2.5), b = c(3.5, 4.5))
        seconds <- as.numeric(as.POSIXct(c("2021-04-01", "2021-07-01"), tz = "Asia/Tokyo"))
        index <- structure(seconds, tzone = "Asia/Tokyo", tclass = c("POSIXct", "POSIXt"))
        saveRDS(structure(m, index = index, class = c("xts", "zoo")), "xts.rds")
        saveRDS(structure(m, index = as.Date(c("2021-04-01", "2021-07-01")), class = "zoo"), "zoo.rds")
        saveRDS(ts(m, start = c(2021, 2), frequency = 4), "ts.rds")
        saveRDS(ts(m, start = c(1991, 130), frequency = 260), "daily.rds")
        d <- data.frame(x = 1:3)
        d$item <- structure(c(1, 7, 8), na_values = 7, na_range = c(8, 9), class = "haven_labelled_spss")
        d$series <- ts(c(4, 5, 6), start = 2000)
        saveRDS(d, "haven.rds")"""
    subprocess.run(["Rscript", "-e", script], check=True)
    dates = pd.to_datetime(["2021-04-01", "2021-07-01"]).as_unit("us")
    expected = pd.DataFrame({"Date": dates, "a": [1.5, 2.5], "b": [3.5, 4.5]})
    for name in ("xts.rds", "zoo.rds", "ts.rds"):
        pd.testing.assert_frame_equal(read_content(Path(name)), expected, obj=name)
    assert read_content(Path("daily.rds"))["row"].tolist() == ["1991.496154", "1991.5"]
    assert read_content(Path("haven.rds"))["item"].isna().tolist() == [False, True, True]
    assert read_content(Path("haven.rds"))["series"].tolist() == [4, 5, 6]


def test_zip_member_is_selected():
    assert read_content(write_archive(data="a,b\n1,2\n", README="Notes"))["a"].tolist() == [1]
    path = write_archive(real="a,b\n1,2\n", nominal="a,b\n3,4\n")
    assert read_content(path, table="nominal")["a"].tolist() == [3]
    with pytest.raises(InputError, match=r"1 \(real.csv\), 2 \(nominal.csv\).*--table"):
        read_content(path)


def test_zip_member_beyond_the_compression_limit_is_refused():
    with pytest.raises(InputError, match="200 times its size"):
        read_content(write_archive(data="0" * (33 << 20)))


def test_parquet_partitions_are_stacked():
    FRAME.assign(site=["p", "q", "q"]).to_parquet("parts", partition_cols=["site"])
    write_file("", "parts/_SUCCESS")
    pd.testing.assert_frame_equal(
        read_table(Path("parts"), ReadOptions()), FRAME.assign(site=["p", "q", "q"])
    )


def test_glob_is_stacked_in_natural_order():
    for number in (10, 2):
        write_file(f"a,b\n{number},1\n", f"part{number}.csv")
    assert read_table(Path("part*.csv"), ReadOptions())["a"].tolist() == [2, 10]
    write_file("a,b\nword,1\n", "part11.csv")
    with pytest.raises(InputError, match=r"'a' has numbers in part2\.csv but text in part11\.csv"):
        read_table(Path("part*.csv"), ReadOptions())
    with pytest.raises(InputError, match="matches no table file"):
        read_table(Path("absent*.csv"), ReadOptions())

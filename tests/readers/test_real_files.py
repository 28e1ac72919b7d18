"""Publishers' files as downloaded. Each test is skipped without the shared data."""

import datetime as dt

import numpy as np
import pytest

from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.preprocessing.inputs import read_files
from eigenhouse.tasks.preprocessing.preparation import prepare_dataset
from tests.shared_data import get_shared_path


def test_ken_french_first_table_has_expected_covariance_shares():
    options = Options(start=dt.date(2000, 1, 1))
    path = get_shared_path("curves/french/5_Industry_Portfolios_Daily.csv.gz")
    eigenvalues = np.linalg.eigvalsh(np.cov(prepare_dataset(read_files([path], options), options).values.T))[
        ::-1
    ]
    assert (100 * eigenvalues[:3] / eigenvalues.sum()).round(2).tolist() == [80.90, 7.62, 5.55]


@pytest.mark.parametrize(
    ("name", "settings", "date", "column", "expected"),
    [
        ("fed/FRB_H15.csv", {}, "1962-01-02", "10 Yr", 4.06),
        ("fed/feds200628_2026-11_tail.csv", {}, "2026-11-06", "SVEN1F01", 4.616),
        ("diebold_li/FBFitted.txt", {}, "1970-01-30", "1 Yr", 8.010),
        ("japan/jgbcme_2026-10.csv", {}, "2026-10-08", "40Y", 4.134),
        ("canada/bond_yields_all.csv", {}, "2001-01-02", "BD.CDN.2YR.DQ.YLD", 5.11),
        ("ecb/yc_dataonly_2025-12-22_2025-12-31.csv", {}, "2025-12-23", "15 Yr", 3.2781752056),
        (
            "uk/GLC Nominal daily data_2025 to present.xlsx",
            {"sheet": "4. spot curve"},
            "2025-01-02",
            "6 Mo",
            4.458443171,
        ),
    ],
)
def test_curve_file_is_read_as_downloaded(name, settings, date, column, expected):
    frame = read_files([get_shared_path(f"curves/{name}")], Options(**settings)).frame
    assert frame.loc[date, column] == pytest.approx(expected, abs=1e-9)

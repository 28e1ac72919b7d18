"""The staleness of a user's source whose files hold one date each."""

import datetime as dt
from pathlib import Path

import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.pipeline.load import fetch_source
from tests.support import query_value, write_config


@pytest.mark.parametrize(("kind", "header"), [("curve", "date,2Y,10Y"), ("prices", "date,AAA,BBB")])
def test_monthly_files_are_stale_after_three_months(kind, header):
    write_config(f'sources.monthly = {{ kind = "{kind}", path = "drop", cron = ["0 6 * * *"] }}')
    Path("drop").mkdir()
    for dates in (["2025-06-30", "2025-07-31"], ["2025-08-31"]):
        for date in dates:
            Path(f"drop/{date}.csv").write_text(f"{header}\n{date},3.5,4.5\n")
        fetch_source(load_settings(), "monthly")
        expected = dt.datetime.fromisoformat(dates[-1]) + dt.timedelta(days=3 * 31 + 1)
        assert query_value("SELECT stale_after FROM datasets") == expected

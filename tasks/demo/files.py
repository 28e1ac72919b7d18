"""The demo's input: synthetic files in each source's own format."""

from pathlib import Path

import pandas as pd

from eigenhouse.configs.reading import ImportOptions
from eigenhouse.tasks.demo.generators import (
    generate_index_prices,
    generate_real_yield_history,
    generate_track_catalogue,
    generate_yield_history,
)
from eigenhouse.tasks.demo.treasury_formats import render_archive_csv, render_textview_page


def write_demo_files(directory: Path) -> dict[str, list[tuple[Path, ImportOptions]]]:
    """Write the deterministic demo files to `directory`. Return their paths and options by source name."""
    directory.mkdir(parents=True, exist_ok=True)

    def write_file(name: str, content: bytes, dataset: str | None = None) -> tuple[Path, ImportOptions]:
        path = directory / f"synthetic_{name}"
        path.write_bytes(content)
        return path, ImportOptions(dataset=dataset, replace=True)

    yields = generate_yield_history()
    is_in_archive = yields.index < "2024"
    prices_csv = melt_prices(generate_index_prices()).to_csv(index=False)
    tracks_csv = generate_track_catalogue().to_csv(index=False)
    return {
        "treasury": [
            write_file("yields_2019_2023.csv", render_archive_csv(yields[is_in_archive])),
            write_file("yields_2024.html", render_textview_page(yields[~is_in_archive])),
        ],
        "tips": [write_file("real_yields.csv", render_archive_csv(generate_real_yield_history()))],
        "jse": [write_file("prices.csv", prices_csv.encode(), "synthetic_prices")],
        "spotify": [write_file("tracks.csv", tracks_csv.encode(), "synthetic_tracks")],
    }


def melt_prices(prices: pd.DataFrame) -> pd.DataFrame:
    """Convert `prices` (a row per date, a column per ticker) to the long layout of `SA_Indexes.rda`."""
    rows = prices.reset_index(names="date").melt("date", var_name="Tickers", value_name="Price")
    return rows.assign(Tickers=rows["Tickers"] + " Index", ShareName="Synthetic " + rows["Tickers"])

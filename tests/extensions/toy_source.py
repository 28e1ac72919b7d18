"""A complete source in one module: synthetic prices of three tickers."""

import numpy as np
import pandas as pd

from eigenhouse.tasks.readers.analysis_input import AnalysisInput
from eigenhouse.tasks.sources.base import Source, SourceLabels
from eigenhouse.warehouse.schema.sources import INDEX_PRICES
from eigenhouse.warehouse.staging import Batch, DatasetKind

PRICES = pd.DataFrame(
    np.exp(np.random.default_rng(0).normal(scale=0.01, size=(40, 3)).cumsum(axis=0)),
    pd.bdate_range("2024-01-01", periods=40, name="date"),
    pd.Index(["A", "B", "C"], name="ticker"),
)


class ToySource(Source):
    name = "toy"
    table = INDEX_PRICES
    labels = SourceLabels("Synthetic toy prices", row_noun="price")

    def fetch_batches(self, settings, state, since):
        rows = PRICES.melt(ignore_index=False, value_name="price").reset_index()
        yield Batch("toy_prices", DatasetKind.LIVE, {self.table.name: rows})

    def read_analysis_input(self, connection, datasets):
        rows = connection.execute(f"FROM {self.table.name} WHERE dataset = 'toy_prices'").df()
        return AnalysisInput(rows.pivot(index="date", columns="ticker", values="price"), is_source=True)

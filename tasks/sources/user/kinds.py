"""The three kinds of a user's source: a curve, prices and a table."""

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import override

from eigenhouse.configs.reading import ImportOptions
from eigenhouse.configs.sources import UserSourceSettings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.sources.base import SourceLabels, SourceState, query_frame
from eigenhouse.tasks.sources.curves.source import CurveDefinition, CurveSource, build_curve_labels
from eigenhouse.tasks.sources.user.source import UserSource
from eigenhouse.warehouse.schema.quoting import quote_literal
from eigenhouse.warehouse.schema.sources import INDEX_PRICES
from eigenhouse.warehouse.schema.user_tables import build_user_table_query, declare_user_table
lazy from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.readers.analysis_input import AnalysisInput
lazy from eigenhouse.tasks.readers.pivot import pivot_to_wide
lazy from eigenhouse.tasks.readers.reader import read_raw_table
lazy from eigenhouse.tasks.sources.curves.yields import TenorResolver, extract_curve, resolve_tenor
lazy from eigenhouse.tasks.sources.jse.files import parse_prices
lazy from eigenhouse.tasks.sources.user.documents import Document
lazy from eigenhouse.tasks.sources.user.rows import index_by_key, match_names, parse_rows
lazy from eigenhouse.tasks.sources.validation import require_valid_rows
lazy from eigenhouse.warehouse.connection import Connection
lazy from eigenhouse.warehouse.staging import Batch, DatasetKind

# Wide enough for real yields in a deflation and for nominal yields in a high inflation.
YIELD_RANGE_PCT = (-20, 300)


class UserCurveSource(UserSource, CurveSource):
    """A yield curve, from a wide or long table."""

    def __init__(self, name: str, config: UserSourceSettings) -> None:
        super().__init__(name, config)
        self.labels = build_curve_labels(config.title or name)
        yield_type = config.yield_type or "par"
        self.definition = CurveDefinition(
            currency=config.currency,
            yield_type=yield_type,
            compounding=config.compounding or ("semiannual" if yield_type == "par" else "continuous"),
            publisher=config.publisher,
            credit=config.publisher and f"Source: {config.publisher}.",
        )
        definition_query = f"FROM curves WHERE curve = {quote_literal(name)}"
        self.state_queries = frozendict(self.state_queries, definition=definition_query)

    @override
    def fetch_batches(self, settings: Settings, state: SourceState, since: dt.date | None) -> Iterator[Batch]:
        """Also store changed conventions, even if no document is left to read."""
        stored_rows = state["definition"].fillna("").itertuples(index=False, name=None)
        row = tuple(value or "" for value in (self.name, self.labels.title, *self.definition))
        if any(stored_row != row for stored_row in stored_rows):
            yield Batch(self.name, DatasetKind.IMPORTED, self.build_definition_table())
        yield from super().fetch_batches(settings, state, since)

    @override
    def parse_document(self, document: Document, options: ImportOptions) -> Batch:
        table = read_raw_table(document.content, document.location, options)
        curve = extract_curve(table, YIELD_RANGE_PCT, self.config.yield_unit, self._build_tenor_resolver())
        loaded_tenors = set(curve.yields["tenor"].unique())
        if names := [
            name for name, tenor in self.config.tenors.items() if resolve_tenor(tenor) not in loaded_tenors
        ]:
            curve = curve._replace(notes=[f"{document.location} has no yields of {', '.join(names)}."])
        return self.build_import_batch(curve, document.location)

    def _build_tenor_resolver(self) -> TenorResolver:
        if not self.config.tenors:
            return resolve_tenor
        tenors = {name.casefold(): resolve_tenor(tenor) for name, tenor in self.config.tenors.items()}
        for name, tenor in self.config.tenors.items():
            if tenors[name.casefold()] is None:
                raise SettingsError(
                    f"sources.{self.name}.tenors.{name}: {tenor!r} is not a tenor, such as 3M or 10Y."
                )
        return lambda title: tenors.get(title.casefold())


class UserPriceSource(UserSource):
    """Closing prices, in any layout that `import jse` reads."""

    table = INDEX_PRICES

    def __init__(self, name: str, config: UserSourceSettings) -> None:
        super().__init__(name, config)
        self.labels = SourceLabels(
            config.title or name, row_noun="price", observation_noun="day", variable_noun="ticker"
        )

    @override
    def parse_document(self, document: Document, options: ImportOptions) -> Batch:
        batch = parse_prices(document.content, document.location, self.name, options, document.stem)
        require_valid_rows(batch.tables[self.table.name], batch.rejected, document.location, "prices")
        return batch

    @override
    def read_analysis_input(self, connection: Connection, datasets: Sequence[str]) -> AnalysisInput:
        """Read the prices, with a row per date and a column per ticker."""
        query = f"SELECT date, ticker, price FROM index_prices WHERE {self.table.build_dataset_filter([self.name])}"
        return AnalysisInput(
            pivot_to_wide(query_frame(connection, query), "date", "ticker", "price"), is_source=True
        )


class UserTableSource(UserSource):
    """Any rows, upserted on `key` into a table that has the source's name."""

    def __init__(self, name: str, config: UserSourceSettings) -> None:
        super().__init__(name, config)
        self.labels = SourceLabels(config.title or name, is_dated=False)
        self.table = declare_user_table(name, config.key)

    @override
    def parse_document(self, document: Document, options: ImportOptions) -> Batch:
        rows = parse_rows(document, options, self.config.key, self.config.text_columns)
        return Batch(
            self.name, DatasetKind.IMPORTED, {self.name: rows}, key=match_names(self.config.key, rows.columns)
        )

    @override
    def read_analysis_input(self, connection: Connection, datasets: Sequence[str]) -> AnalysisInput:
        """Read the stored rows, indexed by their key."""
        return AnalysisInput(
            index_by_key(query_frame(connection, build_user_table_query(self.table)), self.config.key)
        )


USER_SOURCE_CLASSES: dict[str, type[UserSource]] = {
    "curve": UserCurveSource,
    "prices": UserPriceSource,
    "table": UserTableSource,
}

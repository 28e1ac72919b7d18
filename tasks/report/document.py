"""The report's document model: a page has sections, and a section has cards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict
from urllib.parse import quote

from eigenhouse.tasks.report.plotting.charts import Figure
from eigenhouse.tasks.report.plotting.planes import Plane


class Table(NamedTuple):
    """Formatted cells. Columns from the index `first_numeric_column` onwards are right-aligned."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    first_numeric_column: int
    row_colors: Sequence[str] = ()
    header_colors: Sequence[str] = ()


class LegendEntry(TypedDict):
    """The display name and colour of a cluster, and the card's title while it is selected."""

    name: str
    title: str
    color: str


class SearchIndex(TypedDict):
    """The input of assets/search.js.

    `names`, which are unique, and `clusters` have one item per observation. `scores` has shape
    (components, observations).
    """

    title: str
    names: list[str]
    clusters: list[int]
    scores: list[list[float]]
    legend: dict[int, LegendEntry]


class Caption(NamedTuple):
    """The title and note of one figure."""

    title: str
    note: str


class View(NamedTuple):
    """One option of a card's selector."""

    title: str
    note: str
    figure: Figure


@dataclass(frozen=True, eq=False)
class Card:
    """A finding with its figure or table. A card with neither explains why there is no chart.

    Attributes:
        key: Unique within a page; the public name of the figure.
        title: The finding.
        note: What the chart shows.
        queries: The SQL that selects the data, displayed under the chart.
        figures: Figures by option label. A single figure has the label "".
        captions: The title and note of each of several `figures`, by option label.
        selector_label: The label of the drop-down that selects one of several `figures`.
        plane: The data from which the browser redraws the figure for any two components.
        footnote: Sampling and other caveats, displayed under the chart.
        is_wide: Whether the card spans the full page width.
    """

    key: str
    title: str
    note: str
    queries: Sequence[str] = ()
    figures: Mapping[str, Figure] = field(default_factory=dict)
    selector_label: str = ""
    plane: Plane | None = None
    search_index: SearchIndex | None = None
    table: Table | None = None
    footnote: str = ""
    is_wide: bool = False
    captions: Mapping[str, Caption] = field(default_factory=dict)

    def get_caption(self, option: str) -> Caption:
        """Return the title and note of the figure `option`."""
        return self.captions.get(option, Caption(self.title, self.note))

    @property
    def is_time_series(self) -> bool:
        """Whether the card plots lines against dates, and so has range controls."""
        return any(
            figure["layout"].get("xaxis", {}).get("type") == "date" and figure["data"][0]["type"] == "scatter"
            for figure in self.figures.values()
        )


def build_selector_card(
    key: str,
    selector_label: str,
    views: Mapping[str, View],
    queries: Sequence[str],
    footnote: str = "",
    *,
    is_wide: bool = False,
) -> Card:
    """Build a card whose title, note and figure follow a selector. The first of `views` is the default."""
    default_view = next(iter(views.values()))
    return Card(
        key=key,
        title=default_view.title,
        note=default_view.note,
        queries=queries,
        figures={option: view.figure for option, view in views.items()},
        captions={option: Caption(view.title, view.note) for option, view in views.items()},
        selector_label=selector_label,
        footnote=footnote,
        is_wide=is_wide,
    )


class Section(NamedTuple):
    """One tab of a page."""

    title: str
    cards: Sequence[Card]


@dataclass(frozen=True)
class Page:
    """One page of the report.

    Attributes:
        group: The menu heading under which the page is listed.
        problem: Why the fit is missing or outdated.
        scope: The row count and date range, displayed in the overview.
        credit: The attribution of the data's publisher.
        curve: The name of the stored curve, on a curve's own page.
    """

    name: str
    group: str
    headline: str
    summary: str = ""
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()
    problem: str = ""
    scope: str = ""
    credit: str = ""
    curve: str = ""

    @property
    def route(self) -> str:
        """The URL fragment. Quoting removes colons from names, so a curve and an analysis cannot collide."""
        return f"curve:{quote(self.curve, safe='')}" if self.curve else quote(self.name, safe="")

    def format_section_route(self, title: str) -> str:
        """Return the URL fragment of the section `title`, such as "tracks/clusters"."""
        return f"{self.route}/{title.lower().replace(' ', '-')}" if title else self.route

    @property
    def cards(self) -> dict[str, Card]:
        """The cards of all sections, by key."""
        return {card.key: card for section in self.sections for card in section.cards}

"""Extracts the date and tenor cells from a TextView HTML page or the XML feed."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Never

import pyarrow as pa
from bs4 import BeautifulSoup, Tag
from lxml import etree

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.inference.raw_column import format_row_number
from eigenhouse.tasks.readers.inference.tenors import parse_tenor
from eigenhouse.tasks.readers.names import make_unique_names
from eigenhouse.tasks.readers.raw_table import RawTable
from eigenhouse.tasks.sources.treasury.columns import find_tenor_columns, reject_other_datasets

# Only the site produces this markup, so the user's read options do not apply.
SITE_READ_OPTIONS = ReadOptions(decimal="point", date_order="mdy")
NOMINAL_ID_PATTERN = re.compile(r"view-field-(bc-.+)-table-column")
OTHER_DATASET_ID_PATTERN = re.compile(r"view-field-(tc|br|ltr)-.*")
DATE_HEADER_PREDICATE = "contains(@id, 'tdr-date') or translate(normalize-space(), 'DATE', 'date') = 'date'"
HEADER_ROW_XPATH = f"(thead/tr | tr[1] | tbody/tr[1])[th[{DATE_HEADER_PREDICATE}]]"
CELL_TAG_PATTERN = re.compile(rb"(<td [^>]*>)")
HEADER_ID_PATTERN = re.compile(rb'<th [^>]*?\bid="([^"]*)"')
PAGER_CLASS_PATTERN = re.compile(r"pager|pagination")
US_DATE_PATTERN = re.compile(r"(\d\d)/(\d\d)/(\d{4})")
RATES_VIEW_SELECTOR = "[class*=view-id-dfu], .view-empty, .dfu-table-label, [name=field_tdr_date_value]"
ATOM_NAMESPACE = "{http://www.w3.org/2005/Atom}"

# Each column's title and cell texts.
type TextColumns = Sequence[tuple[str, Sequence[str | None]]]
# Each entry's texts by field name.
type FeedEntries = Sequence[Mapping[str, str | None]]


class ParsedMarkup(NamedTuple):
    """A document's table, or None if it has no rates, and its link to the next page."""

    table: RawTable | None
    next_page: str | None


def parse_html_page(content: bytes, location: str) -> ParsedMarkup:
    """Parse a UTF-8 TextView page.

    Raise `InputError` if it is truncated, is not a rates page, shows another dataset or has unknown markup.
    """
    if not re.search(rb"(?i)</(html|body)\s*>", content[content.rfind(b"</table>") + 1 :]):
        _reject_unclosed_page(content, location)
    parser = etree.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_blank_text=True, collect_ids=False
    )
    root = etree.fromstring(_strip_cell_attributes(content), parser)
    tables = (
        []
        if root is None
        else [table for table in root.iter("table") if _evaluate_xpath(table, HEADER_ROW_XPATH)]
    )
    if not tables:
        _require_empty_view(BeautifulSoup(content, "lxml"), location)
        return ParsedMarkup(None, None)
    columns = _extract_columns(tables[0], location)
    table_labels = (label for label in root.iter("h4") if "table-label" in label.get("class", ""))
    reject_other_datasets(_extract_texts(table_labels), location)
    return ParsedMarkup(_build_raw_table(columns, location), _find_next_page(root))


def parse_xml_feed(content: bytes, location: str) -> ParsedMarkup:
    """Parse the UTF-8 Atom feed. Raise `InputError` if it is invalid, has another dataset or unknown fields."""
    title, entries = read_feed_entries(content, location)
    field_names = dict.fromkeys(name for entry in entries for name in entry)
    # This excludes BC_30YEARDISPLAY, which is a spurious 0.00 in some years.
    tenors = {name: tenor for name in field_names if name.startswith("BC_") and (tenor := parse_tenor(name))}
    if not tenors:
        reject_other_datasets([title, *field_names], location)
    if not entries:
        return ParsedMarkup(None, None)
    if "NEW_DATE" not in field_names or not tenors:
        raise _build_changed_markup_error(location, "its entries lack NEW_DATE or the BC_ tenors")
    return ParsedMarkup(build_feed_table(entries, tenors, location), None)


def build_feed_table(entries: FeedEntries, tenors: Mapping[str, str], location: str) -> RawTable:
    """Return a table of the dates of `entries` and of the fields that `tenors` maps to column titles."""
    titles = {"NEW_DATE": "Date", **tenors}
    columns = [(title, [entry.get(name) for entry in entries]) for name, title in titles.items()]
    return _build_raw_table(columns, location)


def read_feed_entries(content: bytes, location: str) -> tuple[str, FeedEntries]:
    """Return the title and entries of a UTF-8 Atom feed, without resolving entities.

    Raise `InputError` if it is malformed or has a DOCTYPE.
    """
    parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True, encoding="utf-8")
    try:
        root = etree.fromstring(content.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(
            f"{location} is truncated or corrupt XML ({error.msg}). Download it again."
        ) from None
    if root.getroottree().docinfo.doctype or root.tag != f"{ATOM_NAMESPACE}feed":
        raise InputError(f"{location} is XML, but not the Treasury's feed, which is Atom without a DOCTYPE.")
    entries = [
        {str(field.tag).rpartition("}")[2]: field.text for field in _evaluate_xpath(entry, ".//*[not(*)]")}
        for entry in root.iter(f"{ATOM_NAMESPACE}entry")
    ]
    return root.findtext(f"{ATOM_NAMESPACE}title") or "", entries


def _strip_cell_attributes(page: bytes) -> bytes:
    """Remove the attributes of `td` tags, provided that every row's cells are in header order.

    The attributes are 90% of a page and would dominate the parse time.
    """
    parts = CELL_TAG_PATTERN.split(page)
    tags, header_ids = parts[1::2], HEADER_ID_PATTERN.findall(parts[0], parts[0].rfind(b"<thead"))
    if not header_ids or tags != tags[: len(header_ids)] * (len(tags) // len(header_ids)):
        return page
    is_in_order = all(
        b'headers="%s"' % header_id in tag for header_id, tag in zip(header_ids, tags, strict=False)
    )
    return b"<td>".join(map(bytes.rstrip, parts[::2])) if is_in_order else page


def _evaluate_xpath(element: etree._Element, expression: str) -> Any:
    return element.xpath(expression, smart_strings=False)


def _extract_columns(table: etree._Element, location: str) -> TextColumns:
    """Return the date column, in ISO format, followed by the nominal tenor columns."""
    headers = list(_evaluate_xpath(table, HEADER_ROW_XPATH)[0].iter("th"))
    header_ids = [header.get("id", "") for header in headers]
    titles = [" ".join(" ".join(header.itertext()).split()) for header in headers]
    date_index = next(
        index
        for index, title in enumerate(titles)
        if title.lower() == "date" or "tdr-date" in header_ids[index]
    )
    tenors = _find_nominal_columns(header_ids, titles, location)
    rows = _extract_rows(table, header_ids, location)
    columns = [_extract_texts([row[index] for row in rows]) for index in tenors]
    # The page of another dataset has N/A in all nominal columns.
    if not any("." in cell for column in columns for cell in column):
        populated_headers = [
            header_ids[index] + titles[index]
            for row in rows[:1]
            for index, cell in enumerate(_extract_texts(row))
            if "." in cell
        ]
        reject_other_datasets(populated_headers, location)
    date_cells = _extract_texts([row[date_index] for row in rows])
    return [
        ("Date", [US_DATE_PATTERN.sub(_format_iso_date, cell) for cell in date_cells]),
        *zip(tenors.values(), columns, strict=True),
    ]


def _format_iso_date(us_date: re.Match[str]) -> str:
    return f"{us_date[3]}-{us_date[1]}-{us_date[2]}"


def _find_nominal_columns(
    header_ids: Sequence[str], titles: Sequence[str], location: str
) -> Mapping[int, str]:
    """Return the tenor of each nominal column, by column index.

    Header ids distinguish the nominal `20 Yr` from another dataset's `20 YR`. Without ids, letter case does.
    """
    nominal_fields = {
        index: match[1]
        for index, header_id in enumerate(header_ids)
        if (match := NOMINAL_ID_PATTERN.fullmatch(header_id))
    }
    if not nominal_fields:
        has_other_dataset_ids = any(map(OTHER_DATASET_ID_PATTERN.fullmatch, header_ids))
        if has_other_dataset_ids and not any(title.endswith("Mo") for title in titles):
            reject_other_datasets([*titles, *header_ids], location)
        has_nominal = any(title.endswith("Yr") for title in titles)
        return find_tenor_columns(
            ["" if has_nominal and title.endswith("YR") else title for title in titles], location
        )
    tenors = {}
    for index, field_name in nominal_fields.items():
        id_tenor, title_tenor = parse_tenor(field_name), parse_tenor(titles[index])
        if id_tenor and title_tenor and id_tenor != title_tenor:
            raise _build_changed_markup_error(
                location, f"the column {titles[index]!r} has the id of {id_tenor}"
            )
        if tenor := id_tenor or title_tenor:
            tenors[index] = tenor
    # A new tenor may have an id that matches neither pattern.
    new_tenors = {
        index: tenor
        for index, title in enumerate(titles)
        if not OTHER_DATASET_ID_PATTERN.fullmatch(header_ids[index])
        and (tenor := parse_tenor(title))
        and tenor not in tenors.values()
    }
    return new_tenors | tenors


def _extract_rows(table: etree._Element, header_ids: list[str], location: str) -> list[Any]:
    """Return each data row's cells in header order. A cell's `headers` attribute overrides its position."""
    rows = [row for row in table.iter("tr") if len(row) and row[-1].tag == "td"]
    for row in rows:
        if len(row) != len(header_ids):
            raise _build_changed_markup_error(
                location, f"a row has {len(row)} cells under {len(header_ids)} headers"
            )
    if not (any(header_ids) and _evaluate_xpath(table, "boolean(.//*/@headers)")):
        return rows
    ordered_rows = []
    for row in rows:
        cells_by_id = {header_id: cell for cell in row if (header_id := cell.get("headers"))}
        if not cells_by_id.keys() <= set(header_ids):
            raise _build_changed_markup_error(location, "a cell refers to an unknown header id")
        cells = [cells_by_id.get(header_id, cell) for header_id, cell in zip(header_ids, row, strict=True)]
        if len(set(cells)) < len(cells):
            raise _build_changed_markup_error(location, "two cells refer to the same header id")
        ordered_rows.append(cells)
    return ordered_rows


def _extract_texts(elements: Iterable[etree._Element]) -> list[str]:
    return [
        etree.tostring(element, method="text", encoding="unicode", with_tail=False)
        if len(element)
        else element.text or ""
        for element in elements
    ]


def _build_raw_table(columns: TextColumns, location: str) -> RawTable:
    header = [title for title, _ in columns]
    data = pa.table([pa.array(cells, pa.string()) for _, cells in columns], make_unique_names(header))
    return RawTable(location, SITE_READ_OPTIONS, header, data, format_row_number)


def _find_next_page(root: etree._Element) -> str | None:
    for element in root.iter("nav", "ul", "div", "a"):
        if PAGER_CLASS_PATTERN.search(element.get("class", "")) or element.get("rel") == "next":
            pager = BeautifulSoup(etree.tostring(element, encoding="unicode", with_tail=False), "lxml")
            link = pager.select_one("a[rel~=next][href], [class*=next] a[href], a[class*=next][href]")
            if link is not None:
                return str(link["href"])
    return None


def _require_empty_view(page: BeautifulSoup, location: str) -> None:
    """Accept a page without a table only if it is the site's empty view: past the last page or early in a month."""
    view = page.select_one(".view-content")
    has_rates = re.search(r"\d\.\d\d", view.get_text() if isinstance(view, Tag) else "")
    if has_rates or page.select_one("td time, [headers*=tdr-date], table.views-table"):
        raise _build_changed_markup_error(location, "its rates are not in a table with a Date column")
    if page.select_one(RATES_VIEW_SELECTOR) is None:
        raise _build_unexpected_page_error(page, location)


def _reject_unclosed_page(content: bytes, location: str) -> Never:
    if b"<table" in content or b"dfu" in content or b"Daily Treasury" in content:
        raise InputError(f"{location} is truncated before the end of the page. Download it again.")
    raise _build_unexpected_page_error(BeautifulSoup(content, "lxml"), location)


def _build_unexpected_page_error(page: BeautifulSoup, location: str) -> InputError:
    heading = " ".join((page.select_one("title, h1") or page).get_text(" ").split())[:80]
    return InputError(
        f"{location} is not a page of Treasury rates; its text is {heading!r}. The site may be blocking this "
        "IP address. Retry later, or download the CSV in a browser and import it."
    )


def _build_changed_markup_error(location: str, detail: str) -> InputError:
    return InputError(f"The markup of {location} has changed: {detail}. Import the site's CSV instead.")

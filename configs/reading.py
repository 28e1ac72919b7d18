"""Options of the file readers."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from eigenhouse.configs.section import Section, describe

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]


class ReadOptions(Section, frozen=True, kw_only=True):
    """Options that disambiguate a file's format."""

    decimal: Annotated[DecimalMark | None, describe("The decimal mark, if the file is ambiguous.")] = None
    date_order: Annotated[
        DateOrder | None, describe("The order of day, month and year, if the file is ambiguous.")
    ] = None
    encoding: Annotated[str | None, describe("The text encoding, such as cp1250. Detected if unset.")] = None
    sheet: Annotated[str | None, describe("The Excel sheet, or the object in an .rda file.")] = None
    table: Annotated[
        int | str | None,
        describe("One of several tables in a file or zip archive: its number from 1, or part of its title."),
    ] = None
    header_rows: Annotated[
        Annotated[int, Meta(ge=0, le=100)] | None,
        describe("The number of rows above the data, including titles and empty rows; 0 for no header."),
    ] = None
    na_values: Annotated[
        Sequence[str | float],
        describe(
            "More missing-value codes, each VALUE or COLUMN=VALUE. `none` keeps probable codes, such as -99, as data."
        ),
    ] = ()
    date_format: Annotated[
        str | None, describe("The strptime format of the dates, such as %d%m%Y. Detected if unset.")
    ] = None


class ImportOptions(ReadOptions, frozen=True, kw_only=True):
    """Options of `eigenhouse import`."""

    dataset: Annotated[str | None, describe("The dataset to load into. Default: the file name.")] = None
    ticker: Annotated[str | None, describe("The ticker of a price file that contains one series.")] = None
    replace: Annotated[
        bool,
        describe(
            "Overwrite fetched values, and allow values that conflict with each other or with a stored series."
        ),
    ] = False

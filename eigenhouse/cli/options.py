"""Converts the fields of a settings section to command-line options, and parsed options to the section."""

import argparse
import csv
import datetime as dt
from collections.abc import Mapping
from typing import Any

from msgspec import inspect

from eigenhouse.configs.loader import convert_section
from eigenhouse.configs.section import Section, iter_described_fields
from eigenhouse.errors import SettingsError


def add_section_options(
    parser: argparse.ArgumentParser,
    section_type: type[Section],
    group_titles: Mapping[str, str] = frozendict(),
) -> None:
    """Add one option per described field of `section_type`.

    `group_titles` maps the first field of each group in `--help` to the group's title.
    """
    add_argument = parser.add_argument
    for field, field_type, description in iter_described_fields(section_type):
        if field.name in group_titles:
            add_argument = parser.add_argument_group(group_titles[field.name]).add_argument
        default = f" Default: {field.default}." if isinstance(field.default, str | int | float) else ""
        add_argument(
            f"--{field.name.replace('_', '-')}",
            default=argparse.SUPPRESS,
            help=(description + default).replace("%", "%%"),
            **_build_argument_keywords(field_type),
        )


def parse_section_options[S: Section](arguments: argparse.Namespace, section_type: type[S]) -> S:
    """Return the section that `arguments` specify. Raise SettingsError for an invalid value."""
    values: dict[str, object] = {}
    for field, field_type, _ in iter_described_fields(section_type):
        if field.name not in arguments:
            continue
        value = getattr(arguments, field.name)
        if isinstance(field_type, inspect.DictType):
            value = dict(map(_parse_named_list, value))
        elif isinstance(field_type, inspect.CollectionType):
            value = [item for text in value for item in _parse_list(text)]
        values[field.name] = value
    return convert_section(values, section_type, "Options")


def parse_date(text: str) -> dt.date:
    """Convert an argument in the format YYYY-MM-DD, as an argparse `type`."""
    try:
        return dt.date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date in the format YYYY-MM-DD") from None


def _build_argument_keywords(field_type: inspect.Type) -> dict[str, Any]:
    members = field_type.types if isinstance(field_type, inspect.UnionType) else (field_type,)
    choices = [
        str(value) for member in members if isinstance(member, inspect.LiteralType) for value in member.values
    ]
    if isinstance(members[0], inspect.BoolType):
        return {"action": argparse.BooleanOptionalAction}
    if isinstance(field_type, inspect.DictType):
        return {"action": "append", "metavar": "NAME=A,B"}
    if isinstance(field_type, inspect.CollectionType):
        return {"action": "append", "metavar": "A,B"}
    if choices and any(isinstance(member, inspect.IntType) for member in members):
        return {"metavar": "|".join(["K", *choices])}
    return {"choices": choices} if choices else {}


def _parse_list(text: str) -> list[str]:
    """Split at commas outside double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), []) if item.strip()]


def _parse_named_list(text: str) -> tuple[str, list[str]]:
    name, separator, items = text.partition("=")
    if not separator:
        raise SettingsError(f"Expected NAME=A,B, got {text!r}.")
    return name.strip(), _parse_list(items)

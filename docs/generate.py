"""Generates the reference pages from the declarations in the code: `python -m docs.generate`."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from eigenhouse.configs.analysis import Analysis
from eigenhouse.configs.loader import DEFAULTS_PATH, read_toml
from eigenhouse.configs.section import Secret, Section, iter_described_fields, list_choices
from eigenhouse.configs.settings import Settings
from eigenhouse.configs.sources import UserSourceSettings
from eigenhouse.warehouse.schema.catalog import SECTIONS
from eigenhouse.warehouse.schema.relations import Macro, Relation, Table

DOCS_DIRECTORY = Path(__file__).parent
GENERATED_MARKER = "<!-- What follows is written by `python -m docs.generate`. -->"


def render_pages() -> dict[Path, str]:
    """Return the expected text of each page: its existing introduction, then the generated blocks."""
    blocks_by_path = {
        DOCS_DIRECTORY / "tables.md": _render_data_dictionary(),
        DOCS_DIRECTORY / "settings.md": _render_settings_reference(),
    }
    return {
        path: path.read_text().partition(GENERATED_MARKER)[0]
        + "\n\n".join([GENERATED_MARKER, *blocks])
        + "\n"
        for path, blocks in blocks_by_path.items()
    }


def _render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _render_data_dictionary() -> Iterator[str]:
    def format_link(relation: Relation) -> str:
        return f"[{relation.name}](#{relation.name})"

    internal_macros = [
        relation
        for relations in SECTIONS.values()
        for relation in relations
        if isinstance(relation, Macro) and relation.is_internal
    ]
    sections = {
        title: [relation for relation in relations if relation not in internal_macros]
        for title, relations in SECTIONS.items()
    }
    yield _render_table(
        ("Subject", "Tables, views and macros"),
        ((title, ", ".join(map(format_link, relations))) for title, relations in sections.items()),
    )
    for title, relations in sections.items():
        yield f"## {title}"
        for relation in relations:
            yield f"### {relation.name}\n\n{_format_relation_type(relation)}. {relation.description}"
            rows = ((f"`{column.name}`", column.type, column.description) for column in relation.columns)
            if relation.columns:  # a scalar macro has none
                yield _render_table(("Column", "Type", "Meaning"), rows)
    yield "## Internal macros"
    yield "Other macros call these. Their names, parameters and columns may change in any release."
    yield _render_table(
        ("Macro", "Result"), ((f"`{macro.name}`", macro.description) for macro in internal_macros)
    )


def _format_relation_type(relation: Relation) -> str:
    if isinstance(relation, Macro):
        return f"Macro `{relation.name}({relation.parameters})`"
    if isinstance(relation, Table):
        return (
            f"Table with the key `({', '.join(relation.key)})`"
            if relation.key
            else "Table without a key (a log)"
        )
    return "View"


def _render_settings_reference() -> Iterator[str]:
    defaults = read_toml(DEFAULTS_PATH)
    yield "## General"
    yield _render_section(Settings, defaults)
    for field in msgspec.structs.fields(Settings):
        if isinstance(field.type, type) and issubclass(field.type, Section):
            yield f"## [{field.name}]"
            yield _render_section(field.type, defaults[field.name])
    yield "## [sources.NAME]"
    yield _render_section(UserSourceSettings, {})
    yield "## [analyses.NAME]"
    yield _render_section(Analysis, {})


def _render_section(section: type[Section], defaults: Mapping[str, object]) -> str:
    rows = []
    for field, field_type, description in iter_described_fields(section):
        default = defaults.get(field.name, field.default)
        is_unset = default in (msgspec.NODEFAULT, None, "", ()) or isinstance(default, Secret)
        default_text = "" if is_unset else f"`{json.dumps(default, ensure_ascii=False)}`"
        choices = list_choices(field_type)
        if len(choices) > 1:
            description += f" Choices: {', '.join(f'`{choice}`' for choice in choices)}."
        rows.append((f"`{field.name}`", default_text, description))
    return _render_table(("Setting", "Default", "Meaning"), rows)


if __name__ == "__main__":
    for path, page in render_pages().items():
        path.write_text(page)

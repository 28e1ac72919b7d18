"""Loads settings. In increasing precedence: default.toml, eigenhouse.toml, .env, the environment."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
lazy from dotenv import dotenv_values
lazy from msgspec import inspect

from eigenhouse.configs.analysis import Analysis
from eigenhouse.configs.curve_analyses import DEFAULT_TENORS, add_curve_analyses
from eigenhouse.configs.section import Section, list_choices
from eigenhouse.configs.settings import Settings
from eigenhouse.configs.source_validation import validate_source_name, validate_source_settings
from eigenhouse.configs.sources import UserSourceSettings
from eigenhouse.errors import SettingsError

# Parsed TOML before validation.
type TomlTable = dict[str, Any]

DEFAULTS_PATH = Path(__file__).with_name("default.toml")
VARIABLE_PREFIX = "EIGENHOUSE_"
CONFIG_VARIABLE = "EIGENHOUSE_CONFIG"
HOME_VARIABLE = "EIGENHOUSE_HOME"
CREDENTIAL_ALIASES = {
    f"{vendor}_{credential}": f"{VARIABLE_PREFIX}SPOTIFY_{credential}"
    for vendor in ("SPOTIPY", "SPOTIFY")
    for credential in ("CLIENT_ID", "CLIENT_SECRET")
}
# A source's table has no default value that shows the type.
LIST_SOURCE_KEYS = ("cron", "key", "text_columns", "na_values")
BACKSLASH_HINT = (
    "In double quotes, a backslash starts an escape sequence. Write a path in single quotes, or with /."
)


def load_settings(environ: Mapping[str, str] | None = None) -> Settings:
    """Load all layers from the working directory and `environ` (default: `os.environ`).

    `home`, each source's `path` and each analysis's `files` are returned as absolute paths. An analysis's
    `source` is not checked here, because the source registry owns the names. Raise `SettingsError` for an
    unreadable file, an unknown setting or an invalid value.
    """
    variables = _select_variables(read_dotenv()) | _select_variables(
        os.environ if environ is None else environ
    )
    values = read_toml(DEFAULTS_PATH)
    explicit_path = variables.pop(CONFIG_VARIABLE, None)
    config_path = Path(explicit_path or "eigenhouse.toml")
    if explicit_path or config_path.exists():
        _merge_tables(values, read_toml(config_path))
    _apply_variables(values, variables)
    analysis_tables, source_tables = values.pop("analyses"), values.pop("sources", {})
    location = str(config_path) if config_path.exists() else "settings"
    settings = convert_section(values | {"analyses": {}, "sources": {}}, Settings, location)
    _validate_path(str(settings.home), f"{location}, home")
    if not isinstance(analysis_tables, dict):
        raise SettingsError(f"{config_path}: each analysis must be a table, [analyses.NAME].")
    if not isinstance(source_tables, dict):
        raise SettingsError(f"{config_path}: each source must be a table, [sources.NAME].")
    sources = {name: _build_user_source(name, source_tables, config_path) for name in source_tables}
    curve_names = [*DEFAULT_TENORS, *(name for name, source in sources.items() if source.kind == "curve")]
    analysis_tables = add_curve_analyses(analysis_tables, curve_names)
    analyses = {name: _build_analysis(name, analysis_tables, config_path) for name in analysis_tables}
    return msgspec.structs.replace(
        settings, home=settings.home.expanduser().absolute(), sources=sources, analyses=analyses
    )


def convert_section[S: Section](values: Mapping[str, object], section: type[S], location: str) -> S:
    """Validate `values` as a `section`, coercing strings to numbers, dates and booleans.

    Raise `SettingsError`, prefixed with `location`, for an unknown key or an invalid value.
    """
    try:
        return msgspec.convert(
            values, section, strict=False, dec_hook=lambda field_type, value: field_type(str(value))
        )
    except msgspec.ValidationError as error:
        reason = str(error).replace("Object contains unknown field", "unknown setting").replace("`$.", "`")
        if choices := _find_choices(section, str(error)):
            raise SettingsError(f"{location}: {reason}. Valid values: {', '.join(choices)}.") from None
        raise SettingsError(f"{location}: {reason}. The settings are listed in docs/settings.md.") from None


def validate_analysis_name(name: str) -> str:
    """Return `name`, or raise `SettingsError` if it is not a valid analysis name."""
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise SettingsError(
            f"{name!r} is not a valid analysis name: use up to 100 letters, digits, _, - or dots."
        )
    return name


def read_dotenv() -> dict[str, str]:
    """Return the non-empty variables of `.env` in the working directory, if that file exists."""
    if not Path(".env").is_file():
        return {}
    return {name: value for name, value in dotenv_values(".env", encoding="utf-8-sig").items() if value}


def read_toml(path: Path) -> TomlTable:
    """Parse the TOML file `path`. Raise `SettingsError` if it is unreadable or malformed."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        has_backslash = "\\" in error.doc.split("\n")[error.lineno - 1]
        hint = f". {BACKSLASH_HINT}" if has_backslash else ""
        raise SettingsError(f"Cannot read {path} as UTF-8 TOML: {error}{hint}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"Cannot read {path} as UTF-8 TOML: {error}") from None


def _find_choices(section: type[Section], message: str) -> list[str]:
    """Return the valid values of the field that the validation error `message` rejects as an invalid choice."""
    if not (match := re.match(r"Invalid enum value .* - at `\$\.([\w.]+)", message, re.DOTALL)):
        return []
    field_type = inspect.type_info(section)
    for name in match[1].split("."):
        assert isinstance(field_type, inspect.StructType)
        field_type = next(field.type for field in field_type.fields if field.name == name)
    return list_choices(field_type, number_label="a number")


def _select_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the non-empty `EIGENHOUSE_` variables. An alias has lower precedence than its canonical name."""
    aliased = {name: variables[alias] for alias, name in CREDENTIAL_ALIASES.items() if variables.get(alias)}
    prefixed = {
        name: value for name, value in variables.items() if name.startswith(VARIABLE_PREFIX) and value
    }
    return aliased | prefixed


def _merge_tables(base: TomlTable, overrides: TomlTable) -> None:
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            _merge_tables(base[key], value)
        else:
            base[key] = value


def _iter_variable_targets(values: TomlTable) -> Iterator[tuple[str, TomlTable, str]]:
    """Yield each environment variable's name with the table and key that it overrides."""
    for key, value in values.items():
        if not isinstance(value, dict):
            yield f"{VARIABLE_PREFIX}{key}".upper(), values, key
        elif key == "sources":
            for name, table in value.items():
                prefix = f"{VARIABLE_PREFIX}{key}_{name}".replace("-", "_")
                for field_name in UserSourceSettings.__struct_fields__ if isinstance(table, dict) else ():
                    yield f"{prefix}_{field_name}".upper(), table, field_name
        elif key != "analyses":
            for nested_key in value:
                yield f"{VARIABLE_PREFIX}{key}_{nested_key}".upper(), value, nested_key


def _apply_variables(values: TomlTable, variables: Mapping[str, str]) -> None:
    targets = {name: (table, key) for name, table, key in _iter_variable_targets(values)}
    for name, text in variables.items():
        if name not in targets:
            raise SettingsError(f"{name} is not a setting. The settings are listed in docs/settings.md.")
        table, key = targets[name]
        # A cron expression can contain commas.
        separator = ";" if key == "cron" else ","
        is_list = isinstance(table.get(key), list) or key in LIST_SOURCE_KEYS
        table[key] = [item.strip() for item in text.split(separator) if item.strip()] if is_list else text


def _resolve_inheritance(name: str, analysis_tables: TomlTable, chain: tuple[str, ...] = ()) -> TomlTable:
    """Return the keys of analysis `name` merged over those of its `like` ancestors, except `enabled`."""
    if name in chain:
        raise SettingsError(f"Cyclic `like` reference: {' -> '.join((*chain, name))}.")
    if not isinstance(analysis_tables.get(name), dict):
        reference = f", because analyses.{chain[-1]}.like refers to it" if chain else ""
        raise SettingsError(f"analyses.{name} must be a table of settings{reference}.")
    table = dict(analysis_tables[name])
    if "like" not in table:
        return table
    parent = _resolve_inheritance(str(table.pop("like")), analysis_tables, (*chain, name))
    parent.pop("enabled", None)
    return parent | table


def _build_analysis(name: str, analysis_tables: TomlTable, config_path: Path) -> Analysis:
    location = f"{config_path}, analyses.{validate_analysis_name(name)}"
    analysis = convert_section(_resolve_inheritance(name, analysis_tables), Analysis, location)
    if sum(map(bool, (analysis.source, analysis.query, analysis.files))) != 1:
        raise SettingsError(f"{location}: set exactly one of source, query and files.")
    files = [str(_resolve_path(file, config_path, location)) for file in analysis.files]
    return msgspec.structs.replace(analysis, files=files)


def _build_user_source(name: str, source_tables: TomlTable, config_path: Path) -> UserSourceSettings:
    location, table = f"{config_path}, sources.{name}", source_tables[name]
    validate_source_name(name, source_tables, location)
    if not isinstance(table, dict):
        raise SettingsError(f"{location} must be a table of settings.")
    wrapped_strings = {key: [table[key]] for key in ("cron", "key") if isinstance(table.get(key), str)}
    source = convert_section(table | wrapped_strings, UserSourceSettings, location)
    validate_source_settings(source, location)
    return msgspec.structs.replace(
        source,
        path=source.path and str(_resolve_path(source.path, config_path, location)),
        directory=str(config_path.absolute().parent),
    )


def _resolve_path(path: str, config_path: Path, location: str) -> Path:
    """Return `path` relative to the settings file."""
    _validate_path(path, location)
    return config_path.absolute().parent / Path(path).expanduser()


def _validate_path(path: str, location: str) -> None:
    """TOML reads the backslash and t of a double-quoted Windows path as a tab."""
    if re.search(r"[\x00-\x1f]", path):
        raise SettingsError(f"{location}: the path {path!r} has a control character. {BACKSLASH_HINT}")

"""The checks of a `[sources.NAME]` section that its field types cannot express."""

import re
from collections.abc import Collection

from eigenhouse.configs.settings import Settings
from eigenhouse.configs.sources import UserSourceSettings
from eigenhouse.errors import SettingsError

NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,62}")
# `yield` would claim the Treasury's analyses, and `sa_indexes` is a dataset of `jse`.
RESERVED_NAMES = ("yield", "sa_indexes")
KIND_SETTINGS = {
    "curve": ("yield_type", "compounding", "yield_unit", "tenors", "currency", "publisher"),
    "prices": ("ticker",),
    "table": ("key", "delete_missing", "text_columns"),
}


def validate_source_name(name: str, all_names: Collection[str], location: str) -> None:
    """Raise `SettingsError` unless `name` is valid, and differs from `all_names` in more than case."""
    if not NAME_PATTERN.fullmatch(name):
        raise SettingsError(f"{location}: a source's name is a letter and up to 62 letters, digits, _ or -.")
    key = name.lower()
    if key in Settings.__struct_fields__:
        raise SettingsError(
            f"{location}: `{key}` is built in. Configure it in [{key}], or choose another name."
        )
    if key in RESERVED_NAMES:
        raise SettingsError(f"{location}: the name is reserved. Choose another.")
    if sum(other_name.lower() == key for other_name in all_names) > 1:
        raise SettingsError(f"{location}: another source has the same name in different case. Rename one.")


def validate_source_settings(source: UserSourceSettings, location: str) -> None:
    """Raise `SettingsError` if a setting is missing, or does not apply to the source's kind or input."""
    if sum(map(bool, (source.url, source.path, source.database))) != 1:
        raise SettingsError(f"{location}: set exactly one of url, path and database.")
    if bool(source.database) != bool(source.query.strip()):
        raise SettingsError(f"{location}: set database and query together.")
    if source.headers and not source.url:
        raise SettingsError(f"{location}: headers applies only to a url.")
    if source.kind == "table" and not source.key:
        raise SettingsError(f'{location}: a table needs the columns that identify a row, as in key = ["id"].')
    for kind, setting_names in KIND_SETTINGS.items():
        for setting_name in setting_names:
            if kind != source.kind and getattr(source, setting_name):
                raise SettingsError(f'{location}: {setting_name} applies only to kind = "{kind}".')

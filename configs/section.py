"""The base class of settings sections, field descriptions and secret values."""

from collections.abc import Iterator

import msgspec
lazy from msgspec import inspect


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A group of settings. Field descriptions generate `--help` and docs/settings.md."""


def describe(description: str, *, ge: float | None = None, le: float | None = None) -> msgspec.Meta:
    """Return field metadata with `description` and the inclusive bounds `ge` and `le`."""
    return msgspec.Meta(description=description, ge=ge, le=le)


def iter_described_fields(section: type[Section]) -> Iterator[tuple[inspect.Field, inspect.Type, str]]:
    """Yield the field, type and description of each field of `section` that has a description."""
    struct_type = inspect.type_info(section)
    assert isinstance(struct_type, inspect.StructType)
    for field in struct_type.fields:
        if isinstance(field.type, inspect.Metadata) and field.type.extra_json_schema:
            yield field, field.type.type, field.type.extra_json_schema["description"]


def list_choices(field_type: inspect.Type, number_label: str | None = None) -> list[str]:
    """Return the literal values of `field_type`, with `number_label`, if set, in place of an integer type."""
    match field_type:
        case inspect.UnionType(types=member_types):
            return [choice for member in member_types for choice in list_choices(member, number_label)]
        case inspect.Metadata(type=inner_type) | inspect.CollectionType(item_type=inner_type):
            return list_choices(inner_type, number_label)
        case inspect.LiteralType(values=values):
            return list(map(str, values))
        case inspect.IntType() if number_label:
            return [number_label]
    return []


class Secret:
    """A string that is redacted when settings are printed or logged."""

    def __init__(self, value: str = "") -> None:
        self._value = value

    def reveal(self) -> str:
        """Return the unredacted value."""
        return self._value

    def __bool__(self) -> bool:
        return bool(self._value)

    def __repr__(self) -> str:
        return "Secret('***')" if self else "Secret()"

"""Exposes the fields of a settings section as a function's keywords, so that each is declared once."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, cast, get_args, get_origin

import msgspec
import pandas as pd
from msgspec.inspect import CollectionType

from eigenhouse.configs.loader import convert_section
from eigenhouse.configs.section import Section, iter_described_fields
from eigenhouse.errors import SettingsError


def use_signature_of[**P, R](
    arguments_type: Callable[P, Section],
) -> Callable[[Callable[..., R]], Callable[P, R]]:
    """Give a function the constructor signature of `arguments_type`, and document its described fields.

    `arguments_type` is a section's subclass that adds the positional parameter. Type checkers and editors
    read the parameter specification; `help` and notebooks read `__signature__`.
    """

    def decorate(function: Any) -> Callable[P, R]:
        section_type = cast(type[Section], arguments_type)
        options_type = cast(type[Section], section_type.__base__)
        function.__signature__ = inspect.Signature(
            list(map(_build_parameter, msgspec.structs.fields(section_type))),
            return_annotation=inspect.signature(function).return_annotation,
        )
        lines = (
            f"    {field.name}: {description}"
            for field, _, description in iter_described_fields(options_type)
        )
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Keyword Args:", *lines])
        return function

    return decorate


def parse_keywords[S: Section](
    function_name: str, section_type: type[S], arguments: Sequence[object], keywords: Mapping[str, object]
) -> S:
    """Validate `keywords`. Raise SettingsError for an invalid one, or if there are positional `arguments`."""
    if arguments:
        raise SettingsError(f"{function_name} takes its options as keywords.")
    values = msgspec.to_builtins(keywords, enc_hook=_convert_to_builtin)
    for name in values.keys() & _get_list_fields(section_type):
        if isinstance(values[name], str | int | float):
            values[name] = [values[name]]
    return convert_section(values, section_type, function_name)


@cache
def _get_list_fields(section_type: type[Section]) -> set[str]:
    """Return the fields that take a list, for which a single value stands for a list of one."""
    fields = iter_described_fields(section_type)
    return {field.name for field, field_type, _ in fields if isinstance(field_type, CollectionType)}


def _build_parameter(field: msgspec.structs.FieldInfo) -> inspect.Parameter:
    annotation = get_args(field.type)[0] if get_origin(field.type) is Annotated else field.type
    if field.required:
        return inspect.Parameter(field.name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation)
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _convert_to_builtin(value: Any) -> object:
    """Convert a pandas or numpy value to the date, number or list that an option takes."""
    if isinstance(value, pd.Timestamp):
        return value.date()
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if hasattr(value, "__iter__") else repr(value)

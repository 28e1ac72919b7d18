"""The exception hierarchy. Each message names the cause and, where there is one, the corrective action."""

import logging
from collections.abc import Sequence

logger = logging.getLogger(__name__)


class EigenhouseError(Exception):
    """An expected failure, which the command line prints as a message without a traceback."""


class SettingsError(EigenhouseError):
    """A setting or option is unknown or has an invalid value."""


class InputError(EigenhouseError):
    """A file, response or table cannot be parsed as the expected format."""


class SourceError(EigenhouseError):
    """An external service failed or rejected a request."""


class FitError(EigenhouseError):
    """A model cannot be fitted to the input."""


class TooFewRowsError(FitError):
    """The input is valid but has too few rows for the model."""


class WarehouseError(EigenhouseError):
    """The warehouse cannot be read or written."""


class WarehouseLockedError(WarehouseError):
    """Another process holds the warehouse open for writing."""


class NameConflictError(WarehouseError):
    """A user's object in the warehouse has a name that eigenhouse needs."""


def format_names(names: Sequence[str], max_count: int = 10) -> str:
    """Return the first `max_count` of `names`, for a message."""
    return ", ".join(names[:max_count]) + " and more" * (len(names) > max_count)


def describe_error(error: Exception) -> str:
    """Return the user-facing message for `error`, and log its traceback at debug level."""
    logger.debug("Traceback:", exc_info=error)
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows or variables, or a machine with more memory."
    if isinstance(error, EigenhouseError | OSError):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error}. --verbose prints the traceback."

"""Keeps Ctrl-C from being recorded as the failure of one source or analysis, after which the rest would run."""


def reraise_interrupt(error: BaseException | None) -> None:
    """Raise KeyboardInterrupt if DuckDB or an import converted one into `error`."""
    while error:
        if isinstance(error, KeyboardInterrupt) or (
            isinstance(error, RuntimeError) and "Query interrupted" in str(error)
        ):
            raise KeyboardInterrupt
        error = error.__context__

"""Restricts a user's SQL to queries.

A read-only connection protects only the open database: `COPY`, `EXPORT` and `ATTACH` still write files. This
guard prevents such accidents. It is no sandbox, because a query may read any file that its user can.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

lazy import duckdb

from eigenhouse.errors import InputError

QUERY_KEYWORD_PATTERN = re.compile(r"SELECT|FROM|WITH|VALUES|TABLE|(UN)?PIVOT\w*|DESC(RIBE)?|SUMMARIZE|SHOW")
# DuckDB accepts these in and after a common table expression, and may then classify the statement as SELECT.
WRITE_KEYWORDS = ("COPY", "INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE")
# Table functions that write files, change settings or execute SQL that is passed as a string.
WRITE_FUNCTION_PATTERN = re.compile(
    r"ENABLE_(LOGGING|PROFILING)|(FORCE_)?CHECKPOINT|QUERY|JSON_EXECUTE_SERIALIZED_SQL|\w+_EXECUTE"
    r"|\w+_EXTERNAL_RESOURCE(_TYPE)?|\w+_GRAMMAR_EXTENSION"
)
EXPLAIN_PREFIX_PATTERN = re.compile(r"EXPLAIN (ANALY[SZ]E )?(\( (ANALY[SZ]E|FORMAT)[^)]*\) )?")
TOKEN_PATTERN = re.compile(rb'"[^"]*"|[\w\x80-\xff]+|.', re.DOTALL)
QUOTED_PATTERN = re.compile(rb"""(['"])((?:(?!\1).|\1\1)*)\1""", re.DOTALL)
FILE_SUFFIX_PATTERN = re.compile(r"\.[\w*]+$|/\*$")


def validate_query(query: str) -> None:
    """Raise `InputError` unless every statement of `query` only reads. Syntax errors are left to DuckDB."""
    for tokens in _split_statements(query):
        if operation := _find_write_operation(tokens):
            raise InputError(
                f"Only queries are allowed, and {operation} is not one. "
                "To save a result, use `eigenhouse sql --output FILE`."
            )


def list_query_files(query: str) -> list[Path]:
    """Return the existing files that a string or quoted identifier of `query` names, directly or as a glob."""
    encoded_query = query.encode(errors="replace")
    matches = (
        QUOTED_PATTERN.match(encoded_query, offset) for offset, _ in duckdb.tokenize(encoded_query.decode())
    )
    texts = {match[2].replace(2 * match[1], match[1]).decode() for match in matches if match}
    paths: set[Path] = set()
    for text in filter(FILE_SUFFIX_PATTERN.search, texts):
        with suppress(OSError, RuntimeError, ValueError):  # most strings are not paths
            path = Path(text).expanduser()
            glob_matches = Path(path.anchor).glob(str(path.relative_to(path.anchor)))
            paths.update(filter(Path.is_file, (path, *glob_matches)))
    return sorted(paths)


def _split_statements(query: str) -> Iterator[list[str]]:
    """Yield each statement's tokens in upper case. A string literal is reduced to its first token."""
    encoded_query, tokens = query.encode(errors="replace"), []
    for offset, token_type in duckdb.tokenize(encoded_query.decode()):
        if token_type == duckdb.token_type.comment:
            continue
        match = TOKEN_PATTERN.match(encoded_query, offset)
        token = match[0].decode(errors="replace").upper() if match else ";"
        if token != ";":
            tokens.append(token)
        elif tokens:
            yield tokens
            tokens = []
    if tokens:
        yield tokens


def _find_write_operation(tokens: list[str]) -> str | None:
    """Return the keyword or function that makes the statement `tokens` more than a query, if any."""
    if prefix := EXPLAIN_PREFIX_PATTERN.match(" ".join(tokens)):
        tokens = tokens[prefix[0].count(" ") :]
    first_keyword = next((token for token in tokens if token != "("), "SELECT")
    if not QUERY_KEYWORD_PATTERN.fullmatch(first_keyword):
        return first_keyword
    for previous_token, token, next_token in zip(tokens, tokens[1:], tokens[2:], strict=False):
        # The keywords are not reserved. As a column name, one is followed by an operator or a clause.
        has_operand = re.match(r'[\w"\'(]', next_token) and next_token not in ("IS", "IN", "AS", "LIKE")
        if token in WRITE_KEYWORDS and previous_token in ("(", ")") and has_operand:
            return token
        if next_token == "(" and WRITE_FUNCTION_PATTERN.fullmatch(name := token.strip('"')):
            return f"{name.lower()}()"
    return None

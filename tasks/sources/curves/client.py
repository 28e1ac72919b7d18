"""Requests and parses the documents of a published curve."""

import datetime as dt
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.configs.sources import CurveSettings
from eigenhouse.errors import InputError
from eigenhouse.tasks.sources.curves.plan import DateRange
from eigenhouse.tasks.sources.curves.yields import ParsedCurve, create_empty_curve
from eigenhouse.tasks.sources.http.errors import HttpStatusError
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.http.urls import redact_url
from eigenhouse.tasks.sources.validation import require_valid_rows

logger = logging.getLogger(__name__)

MAX_FAILURES = 3
# The key of a cached response's context. Another response supersedes its rows from that date on.
SUPERSEDED_KEY = "superseded_from"

# Parses content, given its location for messages.
type ContentParser = Callable[[bytes, str, ReadOptions], ParsedCurve]


class FetchedCurve(NamedTuple):
    """A response's rows, or None if the request failed, and the planned ranges that it completes."""

    curve: ParsedCurve | None
    ranges: Sequence[DateRange]


class CurveClient:
    """Requests documents from `config.url`. `failures` has a message for each that was refused or invalid."""

    def __init__(self, session: SourceSession, config: CurveSettings, parse_content: ContentParser) -> None:
        self.failures: list[str] = []
        self._session, self._config, self._parse_content = session, config, parse_content

    def fetch_document(
        self,
        target: str,
        *,
        superseded_from: dt.date | None = None,
        is_empty_reply: Callable[[HttpStatusError], bool] = lambda error: False,
    ) -> ParsedCurve | None:
        """Return the rows at the path and query `target` before `superseded_from`, or None on a failure.

        An error status or invalid content leaves the other requests to proceed, up to `MAX_FAILURES`. Raise
        `SourceError` if the service is unavailable.
        """
        if len(self.failures) >= MAX_FAILURES:
            return None
        url = self._config.url.rstrip("/") + target
        logger.debug("Fetching %s", url)
        self._session.context = {SUPERSEDED_KEY: superseded_from.isoformat()} if superseded_from else {}
        try:
            content = self._session.get(url).content
            return parse_response(self._parse_content, content, url, self._config.first_year, superseded_from)
        except (HttpStatusError, InputError) as error:
            if isinstance(error, HttpStatusError) and is_empty_reply(error):
                return create_empty_curve()
            self.failures.append(str(error))
            return None


def parse_response(
    parse_content: ContentParser,
    content: bytes,
    url: str,
    first_year: int,
    superseded_from: dt.date | str | None,
) -> ParsedCurve:
    """Return the rows of `content` from `first_year` to before `superseded_from`. Raise `InputError` if invalid."""
    location = redact_url(url)
    curve = parse_content(content, location, ReadOptions(decimal="point"))
    if curve.rejected:
        require_valid_rows(curve.yields, curve.rejected, location, "yields")
    dates = curve.yields["date"]
    is_selected = dates >= pd.Timestamp(first_year, 1, 1)
    if superseded_from:
        is_selected &= dates < pd.Timestamp(superseded_from)
    return curve._replace(yields=curve.yields[is_selected])

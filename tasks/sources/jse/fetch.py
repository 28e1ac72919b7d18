"""Fetch and replay of the pinned price file and of Yahoo's prices."""

import datetime as dt
import logging
from collections.abc import Iterator

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import InputError, SourceError
from eigenhouse.tasks.sources.base import SourceState
from eigenhouse.tasks.sources.digests import compute_sha256
from eigenhouse.tasks.sources.http.cache import ResponseCache
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.http.transport import RetryingAdapter
from eigenhouse.tasks.sources.http.urls import redact_url
from eigenhouse.tasks.sources.jse.constants import SOURCE_NAME
from eigenhouse.tasks.sources.jse.files import parse_pinned_content
from eigenhouse.tasks.sources.jse.yahoo import fetch_yahoo_prices, replay_yahoo_prices
from eigenhouse.warehouse.staging import Batch

logger = logging.getLogger(__name__)

PINNED_URL_PATH = "/Nicktz/fmxdat/58358cf26c3f3cff56dc6bdbaa08aa4cbb716460/data/SA_Indexes.rda"


def fetch_prices(settings: Settings, state: SourceState, since: dt.date | None) -> Iterator[Batch]:
    """Yield the pinned file if it is not stored or `since` is set, then Yahoo's prices if enabled.

    The two fail independently. Raise one `SourceError` at the end if either failed.
    """
    failures = []
    if since or state["pinned"].empty:
        try:
            yield _download_pinned_file(settings)
        except (SourceError, InputError) as error:
            failures.append(f"Could not load SA_Indexes.rda. {error}")
    if settings.yahoo.enabled:
        try:
            yield from fetch_yahoo_prices(settings, state["yahoo"], since)
        except SourceError as error:
            failures.append(str(error))
    if failures:
        raise SourceError(" ".join(failures))


def replay_prices(settings: Settings) -> Iterator[Batch]:
    """Yield the cached response that matches `jse.sha256`, if any, then the cached Yahoo charts."""
    cache = ResponseCache(settings, SOURCE_NAME)
    for response in cache:
        if compute_sha256(response.content) == settings.jse.sha256.lower():
            yield parse_pinned_content(response.content)
            break
    yield from replay_yahoo_prices(response for response in cache if "symbol" in response.context)


def _download_pinned_file(settings: Settings) -> Batch:
    logger.info("JSE: downloading SA_Indexes.rda")
    url = settings.jse.url.rstrip("/") + PINNED_URL_PATH
    with SourceSession(settings, SOURCE_NAME, RetryingAdapter(settings.http, [url])) as session:
        content = session.get(url).content
    digest = compute_sha256(content)
    if digest != settings.jse.sha256.lower():
        raise SourceError(
            f"{redact_url(url)} returned {len(content):,} bytes with SHA-256 {digest}, not the pinned "
            f"{settings.jse.sha256} (jse.sha256). Retry, or load a local copy with `eigenhouse import jse`."
        )
    return parse_pinned_content(content)

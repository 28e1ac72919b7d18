"""The transport adapter that sends every request, with retries and limits on origin, rate, time and size."""

import datetime as dt
import logging
import time
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, override
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from eigenhouse.concurrency import run_in_background
from eigenhouse.configs.sources import HttpSettings
from eigenhouse.errors import SourceError
from eigenhouse.progress import track_progress
from eigenhouse.tasks.sources import clock
from eigenhouse.tasks.sources.http.errors import RateLimitError, ServiceUnavailableError
from eigenhouse.tasks.sources.http.urls import get_origin, parse_configured_origin, redact_url

logger = logging.getLogger(__name__)

CHUNK_BYTES = 1 << 16
TRANSIENT_ERRORS = (OSError, urllib3.exceptions.HTTPError)
RESUME_HINT = "The next run resumes from here."


class RetryingAdapter(HTTPAdapter):
    """An adapter that returns fully read responses. Each hop of a redirect also passes through it.

    Requests may go only to the origins of `allowed_urls`, and start at least `min_interval_seconds` apart.
    """

    def __init__(
        self, http_settings: HttpSettings, allowed_urls: Iterable[str], min_interval_seconds: float = 0
    ) -> None:
        super().__init__(pool_maxsize=16)
        self.http_settings = http_settings
        self.max_bytes = http_settings.max_response_mb * 1e6
        self._allowed_origins = {parse_configured_origin(url) for url in allowed_urls}
        self._min_interval_seconds = min_interval_seconds
        self._next_request_time = 0.0
        # A future rather than an event, so that `wait` can watch it together with a request.
        self._closed: Future[Any] = Future()

    @override
    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        """Send `request`, retrying transient errors, 408, 429 and 5xx with exponential backoff.

        Raise `RateLimitError` if a rate limit or quota outlasts the retries, `ServiceUnavailableError` if all
        attempts fail otherwise, and `SourceError` for a disallowed origin, an oversized body or after `close`.
        """
        url = self.describe_url(request.url)
        if not self.is_allowed(redact_url(request.url)):
            raise SourceError(f"Refused to follow a link to {url}, which is not the configured host.")
        for attempt in range(1, self.http_settings.attempts + 1):
            self._sleep(self._next_request_time - time.monotonic())
            self._next_request_time = time.monotonic() + self._min_interval_seconds
            status_code, retry_after_seconds = 0, 0.0
            try:
                response = self._send_with_timeout(request, options)
            except TRANSIENT_ERRORS as error:
                failure = self._describe_transient_error(error)
            else:
                status_code = response.status_code
                if status_code not in (408, 429) and status_code < 500:
                    return response
                failure = f"returned HTTP {status_code}"
                retry_after_seconds = parse_retry_after(response.headers.get("Retry-After", ""))
                is_quota_exceeded = status_code == 429 and b"QUOTA_EXCEEDED" in response.content
                if is_quota_exceeded:
                    failure += " (quota exceeded)"
                if retry_after_seconds > self.http_settings.max_retry_after_seconds:
                    raise RateLimitError(
                        f"{url} {failure}. Retry-After of {retry_after_seconds:,.0f} s exceeds "
                        f"http.max_retry_after_seconds ({self.http_settings.max_retry_after_seconds:g}). {RESUME_HINT}"
                    )
                if is_quota_exceeded and not retry_after_seconds:
                    raise RateLimitError(f"{url} {failure}. {RESUME_HINT}")
            if attempt < self.http_settings.attempts:
                delay_seconds = max(
                    retry_after_seconds, self.http_settings.backoff_seconds * 2 ** (attempt - 1)
                )
                logger.info("%s %s; retrying in %.0f s", url, failure, delay_seconds)
                self._sleep(delay_seconds)
        error_class = RateLimitError if status_code == 429 else ServiceUnavailableError
        raise error_class(f"{url} {failure} (attempt {attempt} of {attempt}). {RESUME_HINT}")

    def describe_url(self, url: str | None) -> str:
        """Return `url` as messages show it."""
        return redact_url(url)

    def is_allowed(self, url: str) -> bool:
        """Return whether `url` has the origin of one of `allowed_urls`."""
        return get_origin(url) in self._allowed_origins

    @override
    def close(self) -> None:
        """Close the connections and interrupt the threads that are waiting, so that Ctrl-C exits promptly."""
        if not self._closed.done():
            self._closed.set_result(None)
        super().close()

    def send_once(self, request: requests.PreparedRequest, options: dict[str, Any]) -> requests.Response:
        """Make one attempt, with `options` as the keyword arguments of `HTTPAdapter.send`.

        The body is decompressed in chunks, so an oversized one is rejected before it is held in memory.
        """
        deadline = time.monotonic() + self.http_settings.timeout_seconds
        body = bytearray()
        options = options | {"timeout": self.http_settings.timeout_seconds}
        with (
            super().send(request, **options) as response,
            track_progress(
                f"Downloading from {urlsplit(request.url).hostname}", response.raw.length_remaining
            ) as advance,
        ):
            received_bytes = 0
            while chunk := response.raw.read1(CHUNK_BYTES, decode_content=True):
                body += chunk
                advance(response.raw.tell() - received_bytes)
                received_bytes = response.raw.tell()
                self.check_response_size(len(body), request)
                if time.monotonic() > deadline:
                    raise TimeoutError
            return set_response_content(response, bytes(body))

    def check_response_size(self, size_bytes: int, request: requests.PreparedRequest) -> None:
        """Raise `SourceError` if `size_bytes` exceeds `http.max_response_mb`."""
        if size_bytes > self.max_bytes:
            raise SourceError(
                f"{self.describe_url(request.url)} returned more than {self.http_settings.max_response_mb:g} MB. "
                "If that size is expected, increase http.max_response_mb."
            )

    def _send_with_timeout(
        self, request: requests.PreparedRequest, options: dict[str, Any]
    ) -> requests.Response:
        # A socket timeout restarts with every byte and excludes DNS resolution; waiting on a thread covers both.
        future = run_in_background(lambda: self.send_once(request, options))
        wait([future, self._closed], self.http_settings.timeout_seconds, FIRST_COMPLETED)
        return future.result(timeout=0)

    def _sleep(self, seconds: float) -> None:
        if wait([self._closed], max(0, seconds)).done:
            raise SourceError("The run was stopped.")

    def _describe_transient_error(self, error: Exception) -> str:
        if isinstance(error, TimeoutError | requests.Timeout | urllib3.exceptions.TimeoutError):
            return f"timed out after {self.http_settings.timeout_seconds:g} s"
        if isinstance(error, requests.exceptions.SSLError):
            return "failed TLS verification (for a private certificate authority, set REQUESTS_CA_BUNDLE)"
        if isinstance(error, urllib3.exceptions.HTTPError):
            return "returned a truncated or corrupt body"
        return "is unreachable or closed the connection"


def parse_retry_after(header: str) -> float:
    """Return the delay in seconds of a `Retry-After` value (seconds or an HTTP date), or 0 if it is invalid."""
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError, OverflowError):
        retry_time = parsedate_to_datetime(header)
        retry_time = retry_time.replace(tzinfo=retry_time.tzinfo or dt.UTC)
        return max(0.0, (retry_time - clock.get_utc_now().replace(tzinfo=dt.UTC)).total_seconds())
    return 0.0


def set_response_content(response: requests.Response, content: bytes) -> requests.Response:
    """Attach an already read body to `response` and return it. `requests` has no public API for this."""
    vars(response).update(_content=content, _content_consumed=True)
    return response

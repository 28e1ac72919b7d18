"""The `requests` session that every source uses, directly or through its client library."""

import re
from collections.abc import Mapping
from typing import Any, override

import requests

from eigenhouse.errors import SourceError
from eigenhouse.tasks.sources.http.cache import ResponseCache
from eigenhouse.tasks.sources.http.errors import HttpStatusError
from eigenhouse.tasks.sources.http.transport import RetryingAdapter
from eigenhouse.tasks.sources.http.urls import redact_url
lazy from eigenhouse.configs.settings import Settings

# Contains no URL, because the Treasury's site delays such requests by seconds.
USER_AGENT = "Mozilla/5.0 (compatible; eigenhouse)"
MAX_REDIRECTS = 5


class SourceSession(requests.Session):
    """A session that raises only `SourceError` and caches the body of each successful GET.

    `context` is cached with each response. The strings in `secrets` are masked in error messages.
    """

    def __init__(self, settings: Settings, source_name: str, transport: RetryingAdapter) -> None:
        super().__init__()
        self.headers["User-Agent"] = USER_AGENT
        self.max_redirects = MAX_REDIRECTS
        self.mount("http://", transport)
        self.mount("https://", transport)
        self.describe_url = transport.describe_url
        # Not `cache`: yfinance rejects a session with that attribute as a requests_cache session.
        self.response_cache = ResponseCache(settings, source_name)
        self.context: Mapping[str, Any] = {}
        self.secrets: set[str] = set()

    @override
    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        """Send a request and return its complete 2xx response. Raise `SourceError` otherwise."""
        if credentials := (options.get("headers") or {}).get("Authorization"):
            self.secrets.add(credentials.partition(" ")[2])
            options["auth"] = lambda request: request  # otherwise ~/.netrc would override the header
        try:
            response = super().request(method, url, *args, **options)
        except requests.TooManyRedirects:
            raise SourceError(
                f"{self.describe_url(url)} exceeded the limit of {MAX_REDIRECTS} redirects."
            ) from None
        except (requests.RequestException, ValueError) as error:
            # The exception's message may quote a header value.
            raise SourceError(f"Cannot request {self.describe_url(url)}: {type(error).__name__}.") from None
        self.handle_response(response)
        return response

    def handle_response(self, response: requests.Response) -> None:
        """Raise `HttpStatusError` for a status of 300 or above. Cache a GET under its URL before redirects."""
        request = (response.history or [response])[0].request
        redacted_url = redact_url(request.url)
        if response.status_code >= 300:
            detail = self._extract_error_detail(response)
            message = f"{redacted_url} returned HTTP {response.status_code}{detail}."
            raise HttpStatusError(message, response.status_code, response.content)
        if request.method == "GET":
            _, separator, query = (request.url or "").partition("?")
            self.response_cache.store(redacted_url + separator + query, response.content, self.context)

    def __exit__(self, *exception_info: object) -> None:
        self.close()
        self.response_cache.prune()

    def _extract_error_detail(self, response: requests.Response) -> str:
        """Return ": " and the message in a JSON or plain-text error body, or "" if it has none."""
        body = response.content[:2000].decode(errors="replace")
        for secret in filter(None, self.secrets):
            body = body.replace(secret, "***")
        json_messages = re.findall(r'"(?:message|error|error_description)"\s*:\s*"([^"]+)"', body)
        detail = json_messages[-1] if json_messages else "" if body.lstrip().startswith(("<", "{")) else body
        detail = " ".join("".join(filter(str.isprintable, word)) for word in detail.split())
        return f": {detail[:200].rstrip('.')}" if detail else ""

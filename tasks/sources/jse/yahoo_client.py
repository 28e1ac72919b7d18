"""A session for yfinance that applies the shared timeouts, size limit, retries and response cache."""

import datetime as dt
import re
from typing import Any, override
from urllib.parse import urlsplit

import curl_cffi
import requests
import yfinance

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SourceError
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.http.transport import RetryingAdapter, set_response_content
from eigenhouse.tasks.sources.http.urls import redact_url, resolve_same_origin
from eigenhouse.tasks.sources.jse.constants import SOURCE_NAME

YAHOO_URL = "https://query2.finance.yahoo.com"
CHART_PATH = "/v8/finance/chart/"


class CurlAdapter(RetryingAdapter):
    """Sends requests with curl_cffi, as yfinance does, because Yahoo rejects Python's TLS handshake."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.http, [settings.yahoo.url])
        self.is_default_host = settings.yahoo.url.rstrip("/") == YAHOO_URL
        self._curl_session: Any = curl_cffi.Session(impersonate="chrome")

    @override
    def is_allowed(self, url: str) -> bool:
        # Yahoo serves its cookie, crumb and consent pages from separate subdomains.
        return super().is_allowed(url) or (
            self.is_default_host and bool(re.match(r"https://[\w.-]+\.yahoo\.com(/|$)", url))
        )

    @override
    def send_once(self, request: requests.PreparedRequest, options: dict[str, Any]) -> requests.Response:
        body = bytearray()

        def append_chunk(chunk: bytes) -> int:
            body.extend(chunk)
            return curl_cffi.curl.CURL_WRITEFUNC_ERROR if len(body) > self.max_bytes else len(chunk)

        try:
            curl_response = self._curl_session.request(
                request.method,
                request.url,
                data=request.body,
                headers={name: value for name, value in request.headers.items() if name == "Content-Type"},
                timeout=self.http_settings.timeout_seconds,
                allow_redirects=False,
                content_callback=append_chunk,
            )
        finally:
            self.check_response_size(len(body), request)
        response = requests.Response()
        response.status_code = curl_response.status_code
        response.url = request.url or ""
        response.request = request
        response.headers.update(curl_response.headers)
        return set_response_content(response, bytes(body))


class YahooSession(SourceSession):
    """The session that yfinance uses. It caches chart responses only, without their crumb."""

    def __init__(self, settings: Settings) -> None:
        self._adapter = CurlAdapter(settings)
        super().__init__(settings, SOURCE_NAME, self._adapter)
        self._base_url = settings.yahoo.url
        self._failed_urls: set[str] = set()
        self._last_chart_response: requests.Response | None = None
        yfinance.set_tz_cache_location(str(settings.paths.yfinance_directory))
        yfinance.config.debug.hide_exceptions = False
        # YfData is a process-wide singleton, whose cache would return an earlier run's invalid response.
        yfinance.data.YfData(session=self).cache_get.cache_clear()

    def fetch_chart(self, symbol: str, start_date: dt.date) -> bytes:
        """Return the body of the chart response for `symbol` from `start_date`, or raise `SourceError`.

        yfinance's DataFrame is discarded, so that one parser handles both live and cached responses.
        """
        self._last_chart_response = None
        try:
            yfinance.Ticker(symbol, session=self).history(
                start=start_date.isoformat(), auto_adjust=False, actions=False
            )
        except SourceError:
            raise
        except Exception as error:  # yfinance raises many exception types on an unexpected response
            if self._last_chart_response is None:
                raise SourceError(f"yfinance failed before it received a chart: {error}.") from None
        response = self._last_chart_response
        if response is not None and _is_price_history(response):
            return response.content
        status = f" (HTTP {response.status_code})" if response is not None else ""
        raise SourceError(f"Yahoo returned no prices{status}.")

    @override
    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        url = url if self._adapter.is_default_host else resolve_same_origin(self._base_url, url)
        if CHART_PATH in url:
            return super().request(method, url, *args, **options)
        # Charts are often served without a cookie or crumb, and yfinance continues after a ConnectionError.
        if redact_url(url) not in self._failed_urls:
            try:
                return super().request(method, url, *args, **options)
            except SourceError:
                self._failed_urls.add(redact_url(url))
        raise requests.ConnectionError(redact_url(url))

    @override
    def handle_response(self, response: requests.Response) -> None:
        """Record a chart response. An error status does not raise, because yfinance retries with a new crumb."""
        if urlsplit(response.url).path.startswith(CHART_PATH):
            self._last_chart_response = response
            if _is_price_history(response):
                self.response_cache.store(
                    re.sub(r"&crumb=[^&]*", "", response.url), response.content, self.context
                )


def _is_price_history(response: requests.Response) -> bool:
    """yfinance also requests the chart endpoint without `period1`, to look up the time zone."""
    return response.ok and "period1=" in response.url

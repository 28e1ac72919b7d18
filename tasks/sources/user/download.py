"""Downloads a source's `url` with a conditional request."""

import base64
import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import override
from urllib.parse import unquote_to_bytes, urlsplit

import requests

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.sources.http.errors import HttpStatusError
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.http.transport import RetryingAdapter
from eigenhouse.tasks.sources.http.urls import get_origin, redact_url
from eigenhouse.tasks.sources.user.credentials import CredentialMask
from eigenhouse.tasks.sources.user.documents import Document, VersionStore

URL_PATTERN = re.compile(r"(?i)https?://(?:[^/?#]*@)?(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:[/?][^\n]*)?")
CONDITIONAL_HEADERS = ("If-None-Match", "If-Modified-Since")


class _UserAdapter(RetryingAdapter):
    """Allows a redirect to another host over HTTPS, which file hosts use."""

    @override
    def is_allowed(self, url: str) -> bool:
        return super().is_allowed(url) or get_origin(url)[0] == "https"

    @override
    def describe_url(self, url: str | None) -> str:
        """Return only the origin, because a link's path can be its credential."""
        return "://".join(get_origin(redact_url(url)))


class _UserSession(SourceSession):
    """Sends `private_headers` to the configured host only, and quotes no error body, which may echo a request."""

    private_headers: tuple[str, ...] = ()

    @override
    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        if self.should_strip_auth(response.request.url or "", prepared_request.url or ""):
            for name in self.private_headers:
                prepared_request.headers.pop(name, None)
        super().rebuild_auth(prepared_request, response)

    @override
    def handle_response(self, response: requests.Response) -> None:
        is_conditional = any(name in response.request.headers for name in CONDITIONAL_HEADERS)
        if response.status_code >= 300 and not (
            is_conditional and response.status_code == HTTPStatus.NOT_MODIFIED
        ):
            hint = (
                " Check the credentials in `url` or `headers`." if response.status_code in (401, 403) else ""
            )
            message = f"{self.describe_url(response.url)} returned HTTP {response.status_code}.{hint}"
            raise HttpStatusError(message, response.status_code)


def download_document(
    settings: Settings, source_name: str, versions: VersionStore, mask: CredentialMask
) -> Document | None:
    """Return the response, or None if the server reports that it is unchanged.

    Raise `SettingsError` for an invalid URL or an unset variable, and `SourceError` if the request fails.
    """
    config = settings.sources[source_name]
    url = mask.expand_url(config.url, "url").partition("#")[0]
    if not URL_PATTERN.fullmatch(url):
        raise SettingsError(
            f"sources.{source_name}.url must have the form https://host/path, with any /, ? or # in a password "
            "percent-encoded. For a local file, set `path`."
        )
    parts = urlsplit(url)
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    headers = {name.title(): mask.expand_header(name, value) for name, value in config.headers.items()}
    if parts.username or parts.password:
        credentials = unquote_to_bytes(f"{parts.username or ''}:{parts.password or ''}")
        headers.setdefault("Authorization", f"Basic {base64.b64encode(credentials).decode()}")
    origin = "://".join(get_origin(url))
    # A validator holds only for the URL that returned it.
    url_digest = hashlib.sha256(mask.mask_text(url).encode()).hexdigest()[:8]
    validators = dict(versions.get_validators(origin))
    if validators.pop("url", None) == url_digest:
        headers |= validators
    with _UserSession(settings, source_name, _UserAdapter(settings.http, [origin])) as session:
        session.private_headers = tuple(name.title() for name in config.headers)
        response = session.get(url, headers=headers)
    if response.status_code == HTTPStatus.NOT_MODIFIED:
        return None
    validators = {
        name: mask.mask_text(value) for name, value in _extract_validators(response.headers).items()
    }
    return Document(
        origin, mask.mask_content(response.content), source_name, {"url": url_digest, **validators}
    )


def _extract_validators(headers: Mapping[str, str]) -> dict[str, str]:
    """Return the headers of the next conditional request."""
    if "ETag" in headers:
        return {"If-None-Match": headers["ETag"]}
    with suppress(KeyError, ValueError, TypeError):
        # The time has whole seconds, so a second change within the second of the reply would go unnoticed.
        if parsedate_to_datetime(headers["Last-Modified"]) >= parsedate_to_datetime(headers["Date"]):
            return {}
    return {"If-Modified-Since": headers["Last-Modified"]} if "Last-Modified" in headers else {}

"""URL redaction and same-origin handling."""

import re
from urllib.parse import urljoin, urlsplit

from eigenhouse.errors import SourceError


def redact_url(url: str | None) -> str:
    """Return `url` for display: without credentials, and without the query, which may be long or private."""
    parts = urlsplit(url or "")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def get_origin(url: str) -> tuple[str, str]:
    """Return the scheme and network location of `url`, in lower case."""
    parts = urlsplit(url.lower())
    return parts.scheme, parts.netloc


def parse_configured_origin(url: str) -> tuple[str, str]:
    """Return the origin of a `url` setting. Raise `SourceError` unless it is HTTP(S) without credentials."""
    if not re.match(r"(?i)https?://([\w.-]+|\[[\da-f:]+\])(:\d+)?(/|$)", url):
        redacted_url = url.rpartition("@")[2]
        raise SourceError(
            f"The url setting {redacted_url!r} must have the form https://host, without credentials."
        )
    return get_origin(url)


def resolve_same_origin(page_url: str, link: str) -> str:
    """Resolve the pagination `link` against `page_url`, keeping the origin of `page_url`."""
    target = urlsplit(urljoin(page_url, link))
    return urlsplit(page_url)._replace(path=target.path, query=target.query).geturl()

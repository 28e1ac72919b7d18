"""HTTP failures that sources handle differently from one another."""

from eigenhouse.errors import SourceError


class HttpStatusError(SourceError):
    """The service returned a status that a retry would not change, such as 403 or 404."""

    def __init__(self, message: str, status_code: int = 0, content: bytes = b"") -> None:
        super().__init__(message)
        self.status_code = status_code
        self.content = content


class ServiceUnavailableError(SourceError):
    """Every attempt at a request failed with a transient error."""


class RateLimitError(ServiceUnavailableError):
    """The service's rate limit or quota outlasts the retries or `http.max_retry_after_seconds`."""

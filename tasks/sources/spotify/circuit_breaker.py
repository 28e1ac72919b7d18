"""A circuit breaker that lets a fetch continue after a failed request and stops calling a failing service."""

from collections import Counter
from collections.abc import Callable
from typing import Protocol

from eigenhouse.errors import InputError, SourceError
from eigenhouse.tasks.sources.http.errors import HttpStatusError, RateLimitError

MAX_CONSECUTIVE_FAILURES = 3

# A client's method that requests one endpoint.
type Endpoint = Callable[..., object]


class Service(Protocol):
    """An API client. `name` is its stored identifier and `title` its name in messages."""

    name: str
    title: str
    # Whether a rate limit on one endpoint leaves the others available.
    has_endpoint_quotas: bool


class CircuitBreaker:
    """Has one circuit per service and one per endpoint. An open circuit stays open for the rest of the run."""

    def __init__(self) -> None:
        # Error messages, with those that opened a circuit immediately first.
        self.failures: list[str] = []
        # The error messages of the calls that had a fallback.
        self.recovered_failures: list[str] = []
        self._consecutive_failures: Counter[str] = Counter()
        self._limited_endpoints: set[Endpoint] = set()

    def is_open(self, service: Service, *endpoints: Endpoint) -> bool:
        """Return whether calls to `service`, or to any of its methods `endpoints`, are skipped."""
        is_limited = not self._limited_endpoints.isdisjoint(endpoints)
        return is_limited or self._consecutive_failures[service.name] >= MAX_CONSECUTIVE_FAILURES

    def call[A, T](
        self, service: Service, endpoint: Callable[[A], T], argument: A, *, has_fallback: bool = False
    ) -> T | None:
        """Return `endpoint(argument)`, or None if its circuit is open or the call fails.

        `SourceError` and `InputError` are recorded. HTTP 401, HTTP 403 and a rate limit open the service's
        circuit immediately, except that a quota per endpoint opens only that endpoint's.
        """
        if self.is_open(service, endpoint):
            return None
        try:
            result = endpoint(argument)
        except (SourceError, InputError) as error:
            is_unauthorized = isinstance(error, HttpStatusError) and error.status_code in (401, 403)
            is_rate_limited = isinstance(error, RateLimitError)
            is_fatal = is_unauthorized or is_rate_limited
            if is_rate_limited and service.has_endpoint_quotas:
                self._limited_endpoints.add(endpoint)
            else:
                self._consecutive_failures[service.name] += MAX_CONSECUTIVE_FAILURES if is_fatal else 1
            is_recovered = has_fallback and not self.is_open(service)
            messages = self.recovered_failures if is_recovered else self.failures
            messages.insert(0 if is_fatal else len(messages), str(error))
            return None
        self._consecutive_failures[service.name] = 0
        return result

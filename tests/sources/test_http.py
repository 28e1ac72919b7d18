import datetime as dt
import gzip
import subprocess
import sys
import threading

import pytest
from msgspec.structs import replace

from eigenhouse.errors import SourceError
from eigenhouse.tasks.sources import clock
from eigenhouse.tasks.sources.http.cache import ResponseCache
from eigenhouse.tasks.sources.http.errors import HttpStatusError, RateLimitError, ServiceUnavailableError
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.http.transport import RetryingAdapter
from eigenhouse.tasks.sources.http.urls import resolve_same_origin
from tests.servers import faults
from tests.servers.loopback import LoopbackServer, Response


@pytest.fixture
def server():
    with LoopbackServer() as server:
        yield server


@pytest.fixture
def fetch_content(settings, server):
    def fetch_content(path="/page", headers=None, **http_overrides):
        transport = RetryingAdapter(replace(settings.http, **http_overrides), [server.url])
        with SourceSession(settings, "test", transport) as session:
            return session.get(server.url + path, headers=headers).content

    return fetch_content


@pytest.fixture
def sleep_durations(monkeypatch):
    durations = []
    monkeypatch.setattr(
        RetryingAdapter, "_sleep", lambda self, seconds: seconds > 0 and durations.append(seconds)
    )
    return durations


@pytest.mark.parametrize(
    "fault",
    [
        *map(faults.respond_with_status, (408, 429, 500, 502, 503, 504)),
        faults.close_connection,
        faults.truncate_body,
        lambda response: Response(b"not gzip", headers={"Content-Encoding": "gzip"}),
        lambda response: Response(stream=lambda sleep: [b"not HTTP at all\r\n\r\n"]),
    ],
)
def test_transient_fault_is_retried(fetch_content, server, fault):
    server.inject_fault(fault, times=3)
    assert fetch_content() == b"ok"
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    "fault", [faults.wait_forever, faults.stream_body_slowly, faults.stream_headers_slowly]
)
def test_timeout_covers_whole_request(fetch_content, server, fault):
    server.inject_fault(fault, times=None)
    with pytest.raises(ServiceUnavailableError, match=r"timed out after 0.1 s \(attempt 2 of 2\)"):
        fetch_content(timeout_seconds=0.1, attempts=2)


def test_backoff_doubles_until_attempts_are_exhausted(fetch_content, server, sleep_durations):
    server.inject_fault(faults.respond_with_status(503), times=None)
    with pytest.raises(ServiceUnavailableError, match=r"/page returned HTTP 503 \(attempt 4 of 4\)"):
        fetch_content(backoff_seconds=1)
    assert sleep_durations == [1, 2, 4]


@pytest.mark.parametrize(
    ("header", "expected"),
    [("7", [7]), ("Wed, 01 May 2024 12:01:30 GMT", [90]), ("Wed, 01 May 2024 11:00:00 GMT", []), ("soon", []),
     ("-5", []), ("nan", [])],
)  # fmt: skip
def test_retry_after_sets_delay(fetch_content, server, sleep_durations, monkeypatch, header, expected):
    monkeypatch.setattr(clock, "get_utc_now", lambda: dt.datetime(2024, 5, 1, 12))
    server.inject_fault(faults.respond_with_status(429, retry_after=header))
    assert fetch_content() == b"ok"
    assert sleep_durations == expected


def test_retry_after_over_limit_raises(fetch_content, server, sleep_durations):
    server.inject_fault(faults.respond_with_status(429, retry_after=86400))
    with pytest.raises(RateLimitError, match=r"86,400 s exceeds http\.max_retry_after_seconds"):
        fetch_content()
    assert len(server.requests) == 1
    assert sleep_durations == []


def test_min_interval_delays_next_request(settings, server, sleep_durations):
    with SourceSession(
        settings, "test", RetryingAdapter(settings.http, [server.url], min_interval_seconds=60)
    ) as session:
        session.get(server.url)
        session.get(server.url)
    assert sleep_durations == [pytest.approx(60, abs=10)]


def test_closing_session_interrupts_pending_request(settings, server):
    server.inject_fault(faults.wait_forever, times=None)
    session = SourceSession(settings, "test", RetryingAdapter(settings.http, [server.url]))
    threading.Timer(0.05, session.close).start()
    with pytest.raises(SourceError, match="stopped"):
        session.get(server.url)


@pytest.mark.parametrize("code", [400, 403, 404])
def test_client_error_is_not_retried(fetch_content, server, code):
    server.inject_fault(faults.respond_with_status(code, body=b'{"error": {"message": "Not for you"}}'))
    with pytest.raises(HttpStatusError, match=f"returned HTTP {code}: Not for you"):
        fetch_content()
    assert len(server.requests) == 1


def test_unreachable_server_raises(settings):
    with LoopbackServer() as server:
        session = SourceSession(settings, "test", RetryingAdapter(settings.http, [server.url]))
    with pytest.raises(ServiceUnavailableError, match="is unreachable"):
        session.get(server.url)


def test_size_limit_applies_to_decompressed_body(fetch_content, server):
    compressed = Response(gzip.compress(bytes(1_000_000)), headers={"Content-Encoding": "gzip"})
    server.inject_fault(lambda response: compressed, times=None)
    assert fetch_content(max_response_mb=1) == bytes(1_000_000)
    with pytest.raises(SourceError, match=r"more than 0\.9 MB"):
        fetch_content(max_response_mb=0.9)
    assert len(server.requests) == 2


MEMORY_LIMIT_SCRIPT = """
import resource, sys, psutil
from eigenhouse.errors import SourceError
from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.http.transport import RetryingAdapter
limit_bytes = psutil.Process().memory_info().vms + 400_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes))
settings = load_settings()
try:
    SourceSession(settings, "test", RetryingAdapter(settings.http, [sys.argv[1]])).get(sys.argv[1])
except SourceError as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS")
@pytest.mark.parametrize("fault", [faults.send_gzip_bomb, faults.stream_endless_body])
def test_oversized_response_raises_within_memory_limit(server, fault):
    server.inject_fault(fault)
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMIT_SCRIPT, server.url], capture_output=True, text=True
    )
    assert "more than 32 MB" in process.stdout, process.stderr


def test_only_same_origin_redirect_is_followed(fetch_content, server):
    server.inject_fault(faults.redirect_to("/moved"))
    assert fetch_content() == b"ok"
    assert server.get_targets() == ["/page", "/moved"]
    with LoopbackServer() as other_server, pytest.raises(SourceError, match="not the configured host"):
        server.inject_fault(faults.redirect_to(other_server.url))
        fetch_content()
    assert other_server.requests == []


@pytest.mark.parametrize("url", ["a.test", "ftp://a.test", "https://me:hidden@a.test", "http://[", ""])
def test_malformed_url_setting_raises_without_credentials(settings, url):
    with pytest.raises(SourceError, match="must have the form https://host") as raised:
        RetryingAdapter(settings.http, [url])
    assert "hidden" not in str(raised.value)


def test_redirect_loop_raises(fetch_content, server):
    server.inject_fault(faults.redirect_to("/again"), times=None)
    with pytest.raises(SourceError, match="exceeded the limit of 5 redirects"):
        fetch_content()


@pytest.mark.parametrize(
    "link", ["?page=1", "list?page=1", "//b.test/list?page=1", "https://b.test/list?page=1"]
)
def test_pagination_link_resolves_to_same_origin(link):
    assert resolve_same_origin("http://a.test/list?page=0", link) == "http://a.test/list?page=1"


def test_user_agent_names_product_without_url(fetch_content, server):
    fetch_content()
    user_agent = server.requests[0].headers["User-Agent"]
    assert "eigenhouse" in user_agent
    assert "http" not in user_agent


def test_error_messages_redact_credentials(fetch_content, server):
    server.inject_fault(faults.respond_with_status(401, body=b"bad token abc123"))
    with pytest.raises(HttpStatusError, match=r"bad token \*\*\*"):
        fetch_content(headers={"Authorization": "Bearer abc123"})
    with pytest.raises(SourceError) as raised:
        fetch_content(headers={"Authorization": "Bearer abc\n123"})
    assert "abc" not in str(raised.value)


def test_netrc_does_not_override_authorization_header(fetch_content, server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password something")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    fetch_content(headers={"Authorization": "Bearer abc"})
    assert server.requests[0].headers["Authorization"] == "Bearer abc"


def test_only_successful_get_is_cached(settings, server):
    server.inject_fault(faults.respond_with_status(404), match="missing")
    with SourceSession(settings, "test", RetryingAdapter(settings.http, [server.url])) as session:
        session.get(server.url + "/page", params={"year": 2024})
        session.post(server.url + "/token")
        with pytest.raises(HttpStatusError):
            session.get(server.url + "/missing")
    cached = [(response.url, response.content) for response in ResponseCache(settings, "test")]
    assert cached == [(server.url + "/page?year=2024", b"ok")]

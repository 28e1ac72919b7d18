"""A threaded HTTP server on loopback, with a request log, latency and fault injection."""

import json
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: dict

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))


@dataclass
class Response:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    # Yields the raw response, status line included, instead of the fields above. Its argument is a sleep
    # function that returns True as soon as the server stops.
    stream: Callable[[Callable], Iterable[bytes]] | None = None

    def format_head(self, content_length=None):
        """Return the status line and the headers, with `Content-Length` only if it is given."""
        headers = {"Connection": "close"}
        if content_length is not None:
            headers["Content-Length"] = content_length
        lines = [f"{name}: {value}" for name, value in (headers | self.headers).items()]
        return "\r\n".join([f"HTTP/1.1 {self.status} Status", *lines, "", ""]).encode()


def make_json_response(value, status=200, headers=None):
    return Response(
        json.dumps(value).encode(), status, {"Content-Type": "application/json", **(headers or {})}
    )


@dataclass
class FaultRule:
    fault: Callable[[Response], Response]
    target_pattern: str
    remaining_count: float
    skip_count: int


class LoopbackServer:
    """Use as a context manager. Subclasses override `handle_request` and set `settings_section`."""

    settings_section = ""

    def __init__(self, latency=0.0):
        self.latency = latency
        self.requests = []
        self.max_concurrent_requests = 0
        self._active_request_count = 0
        self._fault_rules = []
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def handle_request(self, request):
        return Response(b"ok")

    @property
    def environment(self):
        """The environment variables that point eigenhouse at this server."""
        return {f"EIGENHOUSE_{self.settings_section}_URL": self.url}

    def inject_fault(self, fault, match="", times=1, after=0):
        """Apply `fault` to `times` responses (None: all) whose target matches `match`, skipping `after` first."""
        self._fault_rules.append(FaultRule(fault, match, float("inf") if times is None else times, after))

    def clear_faults(self):
        self._fault_rules.clear()

    def get_targets(self, match=""):
        """Return the logged request targets that match the regex `match`."""
        return [request.target for request in self.requests if re.search(match, request.target)]

    def __enter__(self):
        serve = self._serve

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                serve(Request(self.command, self.path, dict(self.headers)), self.wfile)

            do_POST = do_GET

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception_info):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, request, output):
        with self._lock:
            self.requests.append(request)
            self._active_request_count += 1
            self.max_concurrent_requests = max(self.max_concurrent_requests, self._active_request_count)
            fault = self._select_fault(request)
        self._stopped.wait(self.latency)
        with self._lock:
            response = self.handle_request(request)
            self._active_request_count -= 1
        response = fault(response) if fault else response
        if response.stream:
            chunks = response.stream(self._stopped.wait)
        else:
            chunks = [response.format_head(len(response.body)) + response.body]
        with suppress(ConnectionError):
            for chunk in chunks:
                if self._stopped.is_set():
                    return
                output.write(chunk)

    def _select_fault(self, request):
        for rule in self._fault_rules:
            if rule.remaining_count and re.search(rule.target_pattern, request.target):
                rule.skip_count -= 1
                if rule.skip_count < 0:
                    rule.remaining_count -= 1
                    return rule.fault
        return None

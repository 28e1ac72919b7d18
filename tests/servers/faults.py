"""Faults for `LoopbackServer.inject_fault`. Each maps the correct response to a faulty one."""

import itertools
import zlib
from dataclasses import replace

from tests.servers.loopback import Response


def respond_with_status(code, retry_after=None, body=b""):
    return lambda response: Response(body, code, {} if retry_after is None else {"Retry-After": retry_after})


def replace_body(content):
    return lambda response: replace(response, body=content)


def redirect_to(location):
    return lambda response: Response(status=302, headers={"Location": location})


send_empty_body = replace_body(b"")
send_block_page = replace_body(
    b"<html><head><title>Access Denied</title></head><body><h1>Access Denied</h1>"
    b"You don't have permission to access this page.</body></html>"
)


def replace_table_markup(response):
    """Replace every table tag with `div`."""
    content = response.body
    for tag in (b"table", b"thead", b"tbody", b"tr", b"th", b"td"):
        content = content.replace(b"<" + tag, b"<div").replace(b"</" + tag, b"</div")
    return replace(response, body=content)


def truncate_body(response):
    """Send half of the bytes that `Content-Length` declares."""
    body = response.body
    return Response(stream=lambda sleep: [response.format_head(len(body) + 1), body[: len(body) // 2]])


def truncate_body_silently(response):
    """Send half of the body, with a matching `Content-Length`."""
    return replace(response, body=response.body[: len(response.body) // 2])


def close_connection(response):
    return Response(stream=lambda sleep: [])


def wait_forever(response):
    def stream(sleep):
        sleep(600)
        return []

    return Response(stream=stream)


def stream_body_slowly(response):
    return _stream_slowly(response.format_head())


def stream_headers_slowly(response):
    return _stream_slowly(b"HTTP/1.1 200 OK\r\nX-Slow: ")


def stream_endless_body(response):
    return Response(
        stream=lambda sleep: itertools.chain([response.format_head()], itertools.repeat(b"0" * 65536))
    )


def send_gzip_bomb(response):
    """Send 2 MB that decompress to 2 GB."""
    compressor = zlib.compressobj(wbits=31)
    first_block, repeated_block = (
        compressor.compress(bytes(1 << 20)) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    return Response(first_block + repeated_block * 2048, headers={"Content-Encoding": "gzip"})


def _stream_slowly(prefix):
    """Send `prefix`, then one byte every 20 ms until the server stops."""

    def stream(sleep):
        yield prefix
        while not sleep(0.02):
            yield b"0"

    return Response(stream=stream)

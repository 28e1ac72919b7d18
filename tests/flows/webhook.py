"""A loopback server for `notify.url`."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN = "synthetic-webhook-token"


class Webhook(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages, self.status = [], 200
        self.environment = {"EIGENHOUSE_NOTIFY_URL": f"http://127.0.0.1:{self.server_port}/hooks/{TOKEN}"}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception_info):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response_only(self.server.status)
        self.end_headers()

"""An HTTP server on loopback, which serves a folder, keeps a log, and injects faults."""

import hashlib
import re
import socket
import ssl
import struct
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from support.processes import run


@dataclass
class Exchange:
    """A request, and the answer that it is about to get. A fault may change that."""

    path: str
    query: str
    asked: dict
    port: int
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    # The connection is closed after so many bytes of the body, or reset in the place of an answer.
    cut_at: int | None = None
    is_reset: bool = False
    bytes_per_second: float | None = None

    def refuse(self, status, body=b"", **headers):
        self.status, self.body = status, body
        self.headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}

    def is_probe(self):
        return self.asked.get("range") == "bytes=0-0"


def wrong_range(exchange):
    if exchange.status == 206 and not exchange.is_probe():
        span, size = exchange.headers["Content-Range"].removeprefix("bytes ").split("/")
        first, last = (int(end) + 1 for end in span.split("-"))
        exchange.headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        exchange.body = exchange.body[1:] + b"x"


def fewer_bytes(exchange, says_so):
    if exchange.status == 206 and len(exchange.body) > 1:
        exchange.body = exchange.body[: len(exchange.body) // 2]
        span, size = exchange.headers["Content-Range"].removeprefix("bytes ").split("/")
        first = int(span.split("-")[0])
        if says_so:
            exchange.headers["Content-Range"] = (
                f"bytes {first}-{first + len(exchange.body) - 1}/{size}"
            )


FAULTS = {
    "429": lambda exchange: exchange.refuse(429, Retry_After=0),
    "500": lambda exchange: exchange.refuse(500, b"oops"),
    "503": lambda exchange: exchange.refuse(503),
    "S3's timeout": lambda e: e.refuse(400, b"<Error><Code>RequestTimeout</Code></Error>"),
    "reset": lambda exchange: setattr(exchange, "is_reset", True),
    "cut": lambda exchange: setattr(exchange, "cut_at", len(exchange.body) // 2),
    "another range": wrong_range,
    "a shorter range": lambda exchange: fewer_bytes(exchange, True),
    "a short body": lambda exchange: fewer_bytes(exchange, False),
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        asked = {name.lower(): value for name, value in self.headers.items()}
        exchange = Exchange(unquote(url.path), url.query, asked, self.client_address[1])
        self.answer_from_file(exchange)
        server.fault(exchange)
        server.log.append(exchange)
        if exchange.is_reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        self.send_response(exchange.status)
        for name, value in ({"Content-Length": len(exchange.body)} | exchange.headers).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.send_body(exchange)

    do_PUT = do_GET

    def answer_from_file(self, exchange):
        file = self.server.root / exchange.path.lstrip("/")
        if not file.is_file():
            return exchange.refuse(404)
        whole = exchange.body = file.read_bytes()
        etag = exchange.headers["ETag"] = f'"{hashlib.md5(whole).hexdigest()}"'
        if self.server.checks_versions and exchange.asked.get("if-match", etag) != etag:
            return exchange.refuse(412)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", exchange.asked.get("range", ""))
        if wanted and self.server.has_ranges:
            first, last = int(wanted[1]), min(int(wanted[2]), len(whole) - 1)
            if first >= len(whole):
                return exchange.refuse(416, Content_Range=f"bytes */{len(whole)}")
            exchange.status, exchange.body = 206, whole[first : last + 1]
            exchange.headers["Content-Range"] = f"bytes {first}-{last}/{len(whole)}"

    def send_body(self, exchange):
        body = exchange.body[: exchange.cut_at]
        step = 1000 if exchange.bytes_per_second else max(len(body), 1)
        for start in range(0, len(body), step):
            self.wfile.write(body[start : start + step])
            if exchange.bytes_per_second:
                time.sleep(step / exchange.bytes_per_second)
        has_no_length = exchange.headers.get("Content-Length", 0) is None
        self.close_connection = exchange.cut_at is not None or has_no_length


class WebServer(ThreadingHTTPServer):
    request_queue_size = 1024
    has_ranges = True
    checks_versions = True

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.log, self.fault = root, [], lambda exchange: None
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    def handle_error(self, *_):
        """Clients hang up on what they do not want."""

    def shutdown_request(self, request):
        with suppress(OSError):
            request.close()

    def reads(self):
        """The answers that had more of a file than its first byte."""
        return [each for each in self.log if each.status in (200, 206) and not each.is_probe()]

    def bytes_by_path(self):
        sent = Counter()
        for each in self.reads():
            sent[each.path] += len(each.body)
        return sent


@contextmanager
def web_server(root, certificate=None):
    with WebServer(root) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
            server.url = f"https://{server.host}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def make_certificate(path, name="IP:127.0.0.1"):
    """Self-signed, with its key beside it."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subject = ["-subj", "/CN=test", "-addext", f"subjectAltName={name}", "-days", 1]
    run(
        "openssl", "req", "-x509", *key, *subject, "-keyout", path.with_suffix(".key"), "-out", path
    )
    return path

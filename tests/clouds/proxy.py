"""A loopback server that answers as a test says, mostly by passing requests on to an emulator."""

import http.client
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, urlsplit

OWN_HEADERS = {"connection", "content-length", "transfer-encoding", "expect", "keep-alive"}


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    # The connection is closed after this many bytes of the body.
    cut_at: int | None = None


@dataclass
class Request:
    method: str
    # The path and the query, as they were sent.
    target: str
    # By their names in lower case.
    headers: dict[str, str]
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def action(self) -> str:
        """That of a request to Glue."""
        return self.headers.get("x-amz-target", "").removeprefix("AWSGlue.")

    def json(self) -> Any:
        return json.loads(self.body)

    def send_to(self, server: str) -> Reply:
        connection = http.client.HTTPConnection(urlsplit(server).netloc)
        try:
            headers = {name: value for name, value in self.headers.items() if name not in OWN_HEADERS | {"host"}}
            connection.request(self.method, self.target, self.body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.read(), {name.lower(): value for name, value in reply.getheaders()})
        finally:
            connection.close()


# `None` closes the connection without a reply.
Answer = Callable[[Request], Reply | None]


def as_json(status: int, content: object) -> Reply:
    return Reply(status, json.dumps(content).encode(), {"content-type": "application/json"})


def s3_error(status: int, code: str, more: str = "") -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code><Message>As the test says.</Message>{more}</Error>".encode())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Proxy"

    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        # A client that takes this server for an HTTP proxy sends a whole URL.
        target = self.requestline.split()[1]
        target = target if target.startswith("/") else "/" + target.split("/", 3)[3]
        request = Request(self.command, target, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        reply = self.server.answer(request)
        self.close_connection = reply is None or reply.cut_at is not None
        if reply is not None:
            self.send_response_only(reply.status)
            for name in reply.headers.keys() - OWN_HEADERS:
                self.send_header(name, reply.headers[name])
            length = reply.headers.get("content-length", "0") if self.command == "HEAD" else str(len(reply.body))
            self.send_header("content-length", length)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else reply.body[: reply.cut_at])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def handle(self) -> None:
        # A client may be killed.
        with suppress(ConnectionError):
            super().handle()


class Proxy(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, answer: Answer) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.url = answer, f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []


@contextmanager
def proxy(answer: Answer) -> Iterator[Proxy]:
    with Proxy(answer) as server:
        Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()

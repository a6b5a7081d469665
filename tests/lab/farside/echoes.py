"""The pages under /echo/, which return a request's Authorization in one form or another."""

import base64
import gzip
import hashlib
import queue
import zlib
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import sockets

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
CHUNKED = "Transfer-Encoding: chunked"

_go_aheads: queue.SimpleQueue[None] = queue.SimpleQueue()


class Echo:
    def __init__(self, handler: BaseHTTPRequestHandler) -> None:
        self.handler = handler
        self.text = handler.headers.get("Authorization", "none")
        self.line = f"{self.text}\n".encode()

    def start(self, *fields: str, status: str = "200 OK") -> None:
        self.handler.wfile.write("\r\n".join([f"HTTP/1.1 {status}", *fields, "\r\n"]).encode())

    def reply(self, body: bytes, *fields: str, status: str = "200 OK") -> None:
        self.start(*fields, f"Content-Length: {len(body)}", status=status)
        self.handler.wfile.write(body)

    def chunk(self, data: bytes) -> None:
        self.handler.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def head(self) -> None:
        self.start(f"Link: <{self.text}>", status="103 Early Hints")
        self.reply(b"", f"X-Echo: {self.text}", status=f"200 {self.text}")

    def redirect(self) -> None:
        key = self.text.split()[-1]
        self.reply(b"", f"Location: https://other.test/echo/body/{key}", status="302 Found")

    def trailer(self) -> None:
        self.start(CHUNKED)
        self.handler.wfile.write(f"0;{self.text.split()[-1]}\r\n".encode())
        self.handler.wfile.write(f"X-Echo: {self.text}\r\n\r\n".encode())

    def split(self) -> None:
        self.start(CHUNKED)
        for byte in self.line:
            self.chunk(bytes([byte]))
        self.chunk(b"")

    def events(self) -> None:
        """Three events. After each, it waits for a request for /echo/next."""
        self.start(CHUNKED, "Content-Type: text/event-stream")
        for size in (len(self.text), len(self.text) // 2, len(self.text)):
            self.chunk(f"data: {self.text[:size]}\n\n".encode())
            _go_aheads.get()
        self.chunk(b"")

    def go_ahead(self) -> None:
        _go_aheads.put(None)
        self.reply(b"")

    def websocket(self) -> None:
        """Sends one message in two fragments around a ping, and then echoes a short one."""
        key = self.handler.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        fields = ("Upgrade: websocket", "Connection: upgrade", f"Sec-WebSocket-Accept: {accept}")
        self.handler.close_connection = True
        self.start(*fields, status="101 Switching Protocols")
        self.send_frame(0x01, self.line[:20])
        self.send_frame(0x89, b"")
        self.read_frame()
        self.send_frame(0x80, self.line[20:])
        self.send_frame(0x81, self.read_frame())

    def send_frame(self, first: int, payload: bytes) -> None:
        self.handler.wfile.write(bytes([first, len(payload)]) + payload)

    def read_frame(self) -> bytes:
        _, size, *mask = self.handler.rfile.read(6)
        return bytes(b ^ mask[i % 4] for i, b in enumerate(self.handler.rfile.read(size & 0x7F)))


def respond(handler: BaseHTTPRequestHandler, body: bytes, log: Path) -> None:
    """First writes the request to LOG, on one line, with the start of its body."""
    fields = "|".join(f"{name.lower()}: {value}" for name, value in handler.headers.items())
    sockets.append_line(log, f"{handler.path}|{fields}|{len(body)} {body[:100]!r}")
    echo = Echo(handler)
    pages: dict[str, Callable[[], None]] = {
        "body": lambda: echo.reply(echo.line),
        "decoded": lambda: echo.reply(base64.b64decode(echo.text.split()[-1])),
        "gzip": lambda: echo.reply(gzip.compress(echo.line), "Content-Encoding: gzip"),
        "deflate": lambda: echo.reply(zlib.compress(echo.line), "Content-Encoding: deflate"),
        "brotli": lambda: echo.reply(echo.line, "Content-Encoding: br"),
        "head": echo.head,
        "redirect": echo.redirect,
        "trailer": echo.trailer,
        "split": echo.split,
        "events": echo.events,
        "next": echo.go_ahead,
        "websocket": echo.websocket,
    }
    pages[handler.path.partition("?")[0].split("/")[2]]()

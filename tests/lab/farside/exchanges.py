"""The pages under /play/, whose replies have unusual shapes or timing."""

import queue
import socket
import struct
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler

Play = Callable[[BaseHTTPRequestHandler], None]

_go_aheads: queue.SimpleQueue[None] = queue.SimpleQueue()
_endings: queue.SimpleQueue[bytes] = queue.SimpleQueue()

CHUNKED = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def _reply(handler: BaseHTTPRequestHandler, body: bytes) -> None:
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def events(handler: BaseHTTPRequestHandler) -> None:
    """Three server-sent events. After each, it waits for a request for /play/next."""
    handler.wfile.write(CHUNKED)
    for number in (1, 2, 3):
        handler.wfile.write(_chunk(b"data: %d\n\n" % number))
        _go_aheads.get()
    handler.wfile.write(_chunk(b""))


def go_ahead(handler: BaseHTTPRequestHandler) -> None:
    _go_aheads.put(None)
    _reply(handler, b"")


def hints(handler: BaseHTTPRequestHandler) -> None:
    """A 103, and then a 204 with fields whose case and order a proxy might change."""
    handler.wfile.write(
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
        b"HTTP/1.1 204 No Content\r\nset-cookie: a\r\nETAG: b\r\nSet-Cookie: c\r\n\r\n"
    )


def hold(handler: BaseHTTPRequestHandler) -> None:
    """Begins a reply, and finishes it after the client's half-close."""
    handler.close_connection = True
    handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nbegun\n")
    try:
        handler.rfile.read()
    except ConnectionResetError:
        _endings.put(b"reset")
        return
    _endings.put(b"closed")
    handler.wfile.write(b"finished\n")


def ending(handler: BaseHTTPRequestHandler) -> None:
    """Says how the client of /play/hold left."""
    _reply(handler, _endings.get())


def reset(handler: BaseHTTPRequestHandler) -> None:
    """Begins a reply that only a close could end, and resets after /play/next."""
    handler.close_connection = True
    handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nbegun\n")
    _go_aheads.get()
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def tire(handler: BaseHTTPRequestHandler) -> None:
    """Replies, and closes the idle connection after /play/next."""
    handler.close_connection = True
    _reply(handler, b"")
    _go_aheads.get()


def find(path: str) -> Play | None:
    plays: dict[str, Play] = {
        "/play/events": events,
        "/play/next": go_ahead,
        "/play/hints": hints,
        "/play/hold": hold,
        "/play/ending": ending,
        "/play/reset": reset,
        "/play/tire": tire,
    }
    return plays.get(path)

"""Usage: relay_http1.py ORIGIN CASE...

Exchanges with the lab's web server. Each but `tricks` holds with or without a relay between.
"""

import re
import socket
import ssl
import struct
import sys
from urllib.parse import urlsplit

ORIGIN = urlsplit(sys.argv[1])
HOST = f"Host: {ORIGIN.hostname}\r\n"


class Connection:
    def __init__(self) -> None:
        is_tls = ORIGIN.scheme == "https"
        self.socket = socket.create_connection((ORIGIN.hostname, 443 if is_tls else 80))
        if is_tls:
            self.socket = ssl.create_default_context().wrap_socket(
                self.socket, server_hostname=ORIGIN.hostname
            )
        self.unread = ""

    def send(self, text: str) -> "Connection":
        self.socket.sendall(text.encode())
        return self

    def ask(self, path: str, method: str = "GET", fields: str = "") -> "Connection":
        return self.send(f"{method} {path} HTTP/1.1\r\n{HOST}{fields}\r\n")

    def until(self, end: str) -> str:
        while end not in self.unread:
            more = self.socket.recv(4096).decode()
            assert more, f"closed before {end!r}, after {self.unread!r}"
            self.unread += more
        before, _, self.unread = self.unread.partition(end)
        return before + end

    def head(self) -> str:
        return self.until("\r\n\r\n")

    def is_closed(self) -> bool:
        return not self.unread and not self.socket.recv(1)


def go_ahead() -> None:
    Connection().ask("/play/next").head()


def ending() -> str:
    connection = Connection().ask("/play/ending", fields="Connection: close\r\n")
    connection.head()
    return connection.unread or connection.socket.recv(16).decode()


def shapes() -> None:
    connection = Connection()
    assert "\r\nContent-Length: 70000\r\n" in connection.ask("/bytes/70000", "HEAD").head()
    assert connection.ask("/play/hints").head() == "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    assert connection.head() == (
        "HTTP/1.1 204 No Content\r\nset-cookie: a\r\nETAG: b\r\nSet-Cookie: c\r\n\r\n"
    )
    connection.send(f"GET / HTTP/1.0\r\n{HOST}\r\n").until(f"hello from {ORIGIN.hostname}\n")
    assert connection.is_closed()


def events() -> None:
    connection = Connection().ask("/play/events")
    for number in (1, 2, 3):
        connection.until(f"data: {number}\n\n")
        go_ahead()
    connection.until("0\r\n\r\n")


def uploads() -> None:
    connection = Connection()
    connection.ask("/", "POST", "Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n")
    assert connection.head() == "HTTP/1.1 100 Continue\r\n\r\n"
    connection.send("2\r\nab\r\n4\r\ncdef\r\n0\r\nSum: 1\r\n\r\n").until("received 6\n")


def half_close() -> None:
    connection = Connection().ask("/play/hold")
    connection.until("begun\n")
    connection.socket.shutdown(socket.SHUT_WR)
    connection.until("finished\n")
    assert connection.is_closed() and ending() == "closed"


def resets() -> None:
    connection = Connection().ask("/play/reset")
    connection.until("begun\n")
    go_ahead()
    try:
        # Beneath TLS, whose library may report a reset as a mere end.
        socket.socket.recv(connection.socket, 1)
        raise AssertionError("the server's reset became an orderly end")
    except ConnectionResetError:
        pass

    if ORIGIN.scheme == "http":
        connection = Connection().ask("/play/hold")
        connection.until("begun\n")
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.socket.close()
        assert ending() == "reset"


def idle_close() -> None:
    connection = Connection().ask("/play/tire")
    connection.head()
    go_ahead()
    assert connection.is_closed()


def loose_requests() -> None:
    name = ORIGIN.hostname
    for request, status in {
        f"GET / HTTP/1.1\nHost: {name}.:1\n\n": 200,
        f"GET /caf\u00e9 HTTP/1.1\r\n{HOST}\r\n": 404,
        f"VERSION-CONTROL / HTTP/1.1\r\n{HOST}\r\n": 501,
        f"OPTIONS * HTTP/1.1\r\n{HOST}\r\n": 501,
    }.items():
        head = Connection().send(request).head()
        assert head.startswith(f"HTTP/1.1 {status} ") and "Egressctl" not in head, head


def tricks() -> None:
    """Prints what each gets as the second request of a pipeline."""
    for name, rest in {
        "other host": "Host: other.test\r\n\r\n",
        "other port": f"Host: {ORIGIN.hostname}:8443\r\n\r\n",
        "override": f"{HOST}X-HTTP-Method-Override: DELETE\r\n\r\n",
        "body": f"{HOST}Content-Length: 1\r\n\r\nx",
        "two lengths": f"{HOST}Content-Length: 0\r\nContent-Length: 1\r\n\r\n",
        "two hosts": f"{HOST}Host: other.test\r\n\r\n",
    }.items():
        connection = Connection().send(f"GET / HTTP/1.1\r\n{HOST}\r\nGET /trick HTTP/1.1\r\n{rest}")
        heads = connection.head() + connection.head()
        print(f"{name}:", *re.findall(r"(?:HTTP/1.1|Egressctl-Reason:) (\S+)", heads))


for case in sys.argv[2:]:
    globals()[case]()

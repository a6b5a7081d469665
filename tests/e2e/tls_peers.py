"""Both ends for relay_tls.bats: `serve`, or the name of a client and its hosts."""

import socket
import ssl
import struct
import sys
import threading
from pathlib import Path
from typing import Callable

PORT = 9443


def server_context(label: str) -> ssl.SSLContext:
    """LABEL.pem if there is one. The label also says how the server behaves."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own = Path(f"{label}.pem")
    context.load_cert_chain(own if own.exists() else "good.pem", "site.key")
    if "old" in label:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
    if "demands" in label or "asks" in label:
        context.verify_mode = ssl.CERT_REQUIRED if "demands" in label else ssl.CERT_OPTIONAL
    return context


def reset(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def answer(connection: socket.socket, context: ssl.SSLContext) -> None:
    try:
        with context.wrap_socket(connection, server_side=True) as tls:
            request = tls.recv(65536).decode().split()
            if not request:
                return
            with open("served", "a") as log:
                print(request[request.index("Host:") + 1], file=log)
            body = "resumed" if tls.session_reused else "fresh"
            tls.sendall(f"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}\n".encode())
            if request[1] == "/reset":
                reset(tls)
            elif request[1] != "/cut":
                tls.unwrap()
    except OSError:
        connection.close()


def listen(port: int, handle: Callable[[socket.socket], None]) -> None:
    server = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)

    def accept() -> None:
        while True:
            threading.Thread(target=handle, args=(server.accept()[0],)).start()

    threading.Thread(target=accept).start()


def serve() -> None:
    """The ports after PORT are for what must be set before the hello."""
    context = server_context("good")
    context.sni_callback = lambda tls, name, _: setattr(
        tls, "context", server_context(str(name).split(".")[0])
    )
    for offset, label in enumerate(["demands", "old-demands", "asks", "old"], 1):
        fixed = server_context(label)
        listen(PORT + offset, lambda client, fixed=fixed: answer(client, fixed))  # type: ignore[misc]
    listen(PORT, lambda client: answer(client, context))
    threading.Event().wait()


def client_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    return context


def request_for(host: str, path: str = "/") -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: {host}:{PORT}\r\n\r\n".encode()


def connect(
    context: ssl.SSLContext, host: str, session: ssl.SSLSession | None = None
) -> ssl.SSLSocket:
    return context.wrap_socket(
        socket.create_connection((host, PORT)),
        server_hostname=host,
        session=session,
        suppress_ragged_eofs=False,
    )


class Handshake:
    """A client whose bytes pass through its own hands."""

    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, server_hostname=host)
        self.socket = socket.create_connection((host, PORT))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            self.tls.do_handshake()
        except ssl.SSLWantReadError:
            self.hello = self.outgoing.read()

    def until_done(self, step: Callable[[], object]) -> object:
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                self.socket.sendall(self.outgoing.read())
                self.incoming.write(self.socket.recv(65536) or sys.exit("cut short"))


def split(*hosts: str) -> None:
    """A hello of 20 KB in records of 100 bytes, the first of them a byte at a time."""
    for host in hosts:
        context = client_context()
        context.set_alpn_protocols([f"{i:0200}" for i in range(100)] + ["http/1.1"])
        client = Handshake(context, host)
        hello, message = client.hello, b""
        while hello:
            end = 5 + int.from_bytes(hello[3:5], "big")
            hello, message = hello[end:], message + hello[5:end]
        parts = [message[i : i + 100] for i in range(0, len(message), 100)]
        first, *rest = (b"\x16\3\1" + struct.pack(">H", len(part)) + part for part in parts)
        for piece in [bytes([byte]) for byte in first] + rest:
            client.socket.sendall(piece)
        client.until_done(client.tls.do_handshake)
        client.tls.write(request_for(host))
        print(host, str(client.until_done(client.tls.read)).split()[1])


def resume(*hosts: str) -> None:
    """Offers each host the session of the one before. Says what the client and the server saw."""
    context, session = client_context(), None
    for host in hosts:
        with connect(context, host, session) as tls:
            tls.sendall(request_for(host))
            body = tls.makefile().read().split()[-1]
            print(host, "resumed" if tls.session_reused else "fresh", body)
            session = tls.session


def endings(*hosts: str) -> None:
    for host in hosts:
        for path in ("/close", "/cut", "/reset"):
            with connect(client_context(), host) as tls:
                tls.sendall(request_for(host, path))
                try:
                    tls.makefile().read()
                    print(host, path, "whole")
                except OSError:
                    print(host, path, "broken")


def hang_up(host: str) -> None:
    """As Node does when it distrusts the certificate."""
    client = Handshake(client_context(), host)
    client.socket.sendall(client.hello)
    client.until_done(client.tls.do_handshake)
    client.socket.close()


def connect_ahead(host: str) -> None:
    """As a browser does."""
    socket.create_connection((host, PORT)).close()
    connect(client_context(), host).close()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

"""Dual-stack TCP and UDP servers that answer from whichever address was asked."""

import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAX_DATAGRAM = 65535


@dataclass(frozen=True)
class Ends:
    client: str
    client_port: int
    server: str


@dataclass(frozen=True)
class Server:
    listener: socket.socket
    on_readable: Callable[[], None]


StreamHandler = Callable[[socket.socket, Ends], None]
DatagramHandler = Callable[[bytes, Ends], list[bytes]]


def start(function: Callable[[], None]) -> None:
    threading.Thread(target=function, daemon=True).start()


def append_line(path: Path, line: str) -> None:
    with path.open("a", encoding="utf-8") as log:
        log.write(line + "\n")


def _unmapped(address: str) -> str:
    return address.removeprefix("::ffff:")


def _bound(kind: socket.SocketKind, address: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6, kind)
    listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((address if ":" in address else f"::ffff:{address}", port))
    return listener


def tcp_server(address: str, port: int, handler: StreamHandler) -> Server:
    listener = _bound(socket.SOCK_STREAM, address, port)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.listen(socket.SOMAXCONN)

    def accept() -> None:
        connection, peer = listener.accept()
        ends = Ends(_unmapped(peer[0]), peer[1], _unmapped(connection.getsockname()[0]))

        def converse() -> None:
            with connection, suppress(OSError):
                handler(connection, ends)

        start(converse)

    return Server(listener, accept)


def udp_server(address: str, port: int, handler: DatagramHandler) -> Server:
    listener = _bound(socket.SOCK_DGRAM, address, port)
    listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)

    def receive() -> None:
        data, ancillary, _, peer = listener.recvmsg(MAX_DATAGRAM, socket.CMSG_SPACE(20))
        local = ancillary[0][2][:16]
        ends = Ends(
            _unmapped(peer[0]), peer[1], _unmapped(socket.inet_ntop(socket.AF_INET6, local))
        )
        source = [(socket.IPPROTO_IPV6, socket.IPV6_PKTINFO, local + bytes(4))]
        for reply in handler(data, ends):
            listener.sendmsg([reply], source, 0, peer)

    return Server(listener, receive)


def serve(servers: list[Server]) -> None:
    selector = selectors.DefaultSelector()
    for server in servers:
        selector.register(server.listener, selectors.EVENT_READ, server.on_readable)
    while True:
        for key, _ in selector.select():
            with suppress(OSError):
                key.data()


def echo_stream(connection: socket.socket, _: Ends) -> None:
    while data := connection.recv(MAX_DATAGRAM):
        connection.sendall(data)


def echo_datagram(data: bytes, _: Ends) -> list[bytes]:
    return [data]

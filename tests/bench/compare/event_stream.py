"""Usage: event_stream.py serve PORT PEM | event_stream.py read ADDRESS PORT COUNT

Server-sent events that each carry the time at which they were sent. The reader prints how late each
came, in seconds. The next is sent only when the reader has asked for it on its own socket, so an
event that was held back would never arrive.
"""

import socket
import ssl
import sys
import time

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
REQUEST = b"GET /api/events HTTP/1.1\r\nHost: allowed.test\r\n\r\n"
TURNS = "/run/bench/event-turns.sock"


def serve(port: int, pem: str) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    turns = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    turns.bind(TURNS)
    listener = socket.create_server(("", port))
    while True:
        plain, _ = listener.accept()
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with context.wrap_socket(plain, server_side=True) as client:
            client.recv(4096)
            client.sendall(HEAD)
            while turns.recv(8) == b"next":
                # Its text ends as a key would begin.
                event = b'data: %.9f {"text": "sk-ant-api03-"}\n\n' % time.monotonic()
                client.sendall(b"%x\r\n%s\r\n" % (len(event), event))


def read(address: str, port: int, count: int) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    turns = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    plain = socket.create_connection((address, port), timeout=10)
    with context.wrap_socket(plain, server_hostname="allowed.test") as server:
        server.sendall(REQUEST)
        for _ in range(count):
            turns.sendto(b"next", TURNS)
            got = b""
            while b"}\n\n" not in got:
                got += server.recv(4096) or sys.exit("the stream has ended")
            print(time.monotonic() - float(got.split(b"data: ")[1].split()[0]))
        turns.sendto(b"end", TURNS)


if sys.argv[1] == "serve":
    serve(int(sys.argv[2]), sys.argv[3])
else:
    read(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))

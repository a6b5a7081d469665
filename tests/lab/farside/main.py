"""The far side of the lab: starts every server, then carries on in the background."""

import os
import sys
from pathlib import Path

import nameserver
import sockets
import web
from witness import Witness

TCP_ECHO_PORTS = (7, 853, 5432, *range(7000, 7004))
UDP_ECHO_PORTS = (7, 123, 443, 853, *range(7000, 7004))


def main(lab: Path) -> None:
    far = lab / "far"
    witness = Witness(far)
    servers = [
        *nameserver.servers(far, "::", 53),
        *web.servers(lab),
        *(sockets.tcp_server("::", port, sockets.echo_stream) for port in TCP_ECHO_PORTS),
        *(sockets.udp_server("::", port, sockets.echo_datagram) for port in UDP_ECHO_PORTS),
    ]
    if os.fork():
        os._exit(0)
    os.setsid()
    log = os.open(far / "errors", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    sockets.start(witness.serve)
    sockets.serve(servers)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

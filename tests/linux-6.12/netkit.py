"""Usage: netkit.py NAME l2|l3

Makes a netkit pair, whose primary end is NAME and whose peer is NAME-peer. Debian 12's iproute2
cannot choose the mode.
"""

import os
import socket
import struct
import sys

RTM_NEWLINK = 16
REQUEST_ACK_EXCL_CREATE = 0x605
IFLA_IFNAME, IFLA_LINKINFO = 3, 18
IFLA_INFO_KIND, IFLA_INFO_DATA = 1, 2
IFLA_NETKIT_PEER_INFO, IFLA_NETKIT_MODE = 1, 5


def attribute(kind: int, payload: bytes) -> bytes:
    return struct.pack("HH", 4 + len(payload), kind) + payload + bytes(-len(payload) % 4)


def link(name: str) -> bytes:
    return bytes(16) + attribute(IFLA_IFNAME, name.encode() + b"\0")


def main() -> None:
    name, mode = sys.argv[1:]
    data = attribute(IFLA_NETKIT_PEER_INFO, link(f"{name}-peer"))
    data += attribute(IFLA_NETKIT_MODE, struct.pack("I", ["l2", "l3"].index(mode)))
    info = attribute(IFLA_INFO_KIND, b"netkit\0") + attribute(IFLA_INFO_DATA, data)
    body = link(name) + attribute(IFLA_LINKINFO, info)
    header = struct.pack("IHHII", 16 + len(body), RTM_NEWLINK, REQUEST_ACK_EXCL_CREATE, 0, 0)

    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as route:
        route.send(header + body)
        (error,) = struct.unpack_from("i", route.recv(4096), 16)
    if error:
        sys.exit(f"cannot make a netkit pair: {os.strerror(-error)}")


if __name__ == "__main__":
    main()

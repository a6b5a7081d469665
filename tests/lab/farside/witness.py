"""Records every frame that reaches the far side, one line each, in the file `packets`.

A test writes `sync TOKEN` or `forget TOKEN` to the FIFO `request`, and reads TOKEN back from `reply`
once everything sent before is in the file (or has been dropped from it).
"""

import os
import select
import socket
import struct
from dataclasses import dataclass
from pathlib import Path

ETH_P_ALL, ETH_P_IP, ETH_P_ARP, ETH_P_IPV6 = 0x0003, 0x0800, 0x0806, 0x86DD
ETH_HEADER = 14
SOL_PACKET, PACKET_STATISTICS, PACKET_IGNORE_OUTGOING = 263, 6, 23
SO_RCVBUFFORCE = 33
SNAP_LENGTH = 256
TCP_SYN = 0x02
PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp6"}
IPV6_OPTION_HEADERS = (0, 43, 60)
IPV6_FRAGMENT = 44
ICMP_UNREACHABLE = {("icmp", 3), ("icmp6", 1)}
DISCOVERY_TYPES = (*range(130, 138), 143)  # MLD and neighbour discovery

Flow = tuple[str, str, int, str, int]


@dataclass(frozen=True)
class Packet:
    protocol: str
    source: str
    destination: str
    payload: bytes  # From the transport header on; empty in a later fragment.

    @property
    def ports(self) -> tuple[int, int] | None:
        if self.protocol not in ("tcp", "udp") or len(self.payload) < 4:
            return None
        source_port, port = struct.unpack_from("!HH", self.payload)
        return source_port, port

    @property
    def is_syn(self) -> bool:
        return (
            self.protocol == "tcp" and len(self.payload) > 13 and bool(self.payload[13] & TCP_SYN)
        )

    @property
    def icmp_type(self) -> int | None:
        return self.payload[0] if self.protocol.startswith("icmp") and self.payload else None

    def flow(self, reverse: bool = False) -> Flow:
        source_port, port = self.ports or (0, 0)
        if reverse:
            return (self.protocol, self.destination, port, self.source, source_port)
        return (self.protocol, self.source, source_port, self.destination, port)

    def __str__(self) -> str:
        source_port, port = (
            (f" sport={self.ports[0]}", f" dport={self.ports[1]}") if self.ports else ("", "")
        )
        flags = " syn" if self.is_syn else ""
        return f"src={self.source}{source_port} proto={self.protocol} dst={self.destination}{port}{flags}"


def parse_ip(data: bytes) -> Packet | None:
    try:
        if data[0] >> 4 == 4:
            family, addresses, protocol = socket.AF_INET, (data[12:16], data[16:20]), data[9]
            is_later_fragment = int.from_bytes(data[6:8], "big") & 0x1FFF
            payload = b"" if is_later_fragment else data[(data[0] & 0xF) * 4 :]
        else:
            family, addresses, protocol = socket.AF_INET6, (data[8:24], data[24:40]), data[6]
            payload = data[40:]
            while protocol in IPV6_OPTION_HEADERS:
                protocol, payload = payload[0], payload[(payload[1] + 1) * 8 :]
            if protocol == IPV6_FRAGMENT:
                is_later_fragment = int.from_bytes(payload[2:4], "big") >> 3
                protocol, payload = payload[0], b"" if is_later_fragment else payload[8:]
        source, destination = (socket.inet_ntop(family, address) for address in addresses)
    except (IndexError, ValueError):
        return None
    return Packet(PROTOCOLS.get(protocol, str(protocol)), source, destination, payload)


class Witness:
    def __init__(self, directory: Path) -> None:
        self.capture = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self.capture.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self.capture.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        self.capture.bind(("eth0", ETH_P_ALL))
        self.capture.setblocking(False)
        self.marker = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.marker.bind(("127.0.0.1", 0))
        self.log = (directory / "packets").open("a", encoding="ascii")
        self.requests = os.open(directory / "request", os.O_RDWR)
        self.replies = os.open(directory / "reply", os.O_RDWR)
        self.flows: set[Flow] = set()
        self.forgotten: set[Flow] = set()

    def is_noise(self, packet: Packet) -> bool:
        """The link's own upkeep, and the kernel winding up a flow that was forgotten."""
        if packet.protocol == "icmp6" and packet.icmp_type in DISCOVERY_TYPES:
            return True
        if (packet.protocol, packet.icmp_type) in ICMP_UNREACHABLE:
            quoted = parse_ip(packet.payload[8:])
            return quoted is not None and quoted.flow(reverse=True) in self.forgotten
        if packet.is_syn:
            self.forgotten.discard(packet.flow())
        return packet.flow() in self.forgotten and is_bare_segment(packet)

    def record(self, frame: bytes, length: int) -> None:
        ether_type = int.from_bytes(frame[12:ETH_HEADER], "big")
        packet = parse_ip(frame[ETH_HEADER:]) if ether_type in (ETH_P_IP, ETH_P_IPV6) else None
        if packet and not self.is_noise(packet):
            self.flows.add(packet.flow())
            print(f"{packet} length={length}", file=self.log)
        elif not packet and ether_type != ETH_P_ARP:
            print(f"ether={ether_type:#06x} length={length}", file=self.log)

    def drain(self) -> None:
        """Only what has come by now, since a steady sender may be faster than this."""
        seen, missed = struct.unpack(
            "II", self.capture.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8)
        )
        buffer = bytearray(SNAP_LENGTH)
        for _ in range(seen - missed):
            length = self.capture.recv_into(buffer, SNAP_LENGTH, socket.MSG_TRUNC)
            self.record(bytes(buffer[:length]), length)
        if missed:
            print(f"missed={missed}", file=self.log)

    def sync(self) -> None:
        """veth and loopback share one queue for each CPU: a marker through each flushes them."""
        cpus = os.sched_getaffinity(0)
        for cpu in cpus:
            os.sched_setaffinity(0, {cpu})
            self.marker.sendto(b"", self.marker.getsockname())
            self.marker.recv(1)
        os.sched_setaffinity(0, cpus)
        self.drain()
        self.log.flush()

    def forget(self) -> None:
        self.forgotten |= self.flows
        self.flows.clear()
        self.log.truncate(0)

    def serve(self) -> None:
        while True:
            readable, _, _ = select.select([self.capture, self.requests], [], [])
            self.drain()
            if self.requests not in readable:
                continue
            for line in os.read(self.requests, 4096).splitlines():
                command, token = line.split()
                self.sync()
                if command == b"forget":
                    self.forget()
                os.write(self.replies, token + b"\n")


def is_bare_segment(packet: Packet) -> bool:
    """A TCP segment with no data: an acknowledgement, a FIN or a reset."""
    segment = packet.payload
    return packet.protocol == "tcp" and len(segment) > 12 and len(segment) <= (segment[12] >> 4) * 4

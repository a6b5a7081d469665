"""A DNS server that plays a recursive resolver, from zone files that it reads for each query.

A line is `NAME TTL TYPE DATA`, or `NAME MODE`, or `@SERVER_ADDRESS MODE`. The records that a test
gives a name replace the default ones. Run by itself: nameserver.py DIRECTORY ADDRESS PORT.
"""

import socket
import struct
import sys
import traceback
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.rdatatype
import dns.rrset

import sockets

MAX_CHAIN = 32
CLASSIC_UDP_SIZE = 512
MAX_MESSAGE = 65535
FAILURES = {"servfail": dns.rcode.SERVFAIL, "refused": dns.rcode.REFUSED}
SOA = dns.rrset.from_text(".", 60, "IN", "SOA", "ns.test. admin.test. 1 60 60 60 60")


@dataclass(frozen=True)
class Record:
    ttl: int
    type: str
    data: str

    def at(self, owner: str) -> dns.rrset.RRset:
        """A set of its own for each record, so that duplicates and order survive."""
        return dns.rrset.from_text_list(
            owner + ".",
            self.ttl,
            "IN",
            self.type,
            [self.data],
            origin=dns.name.root,
            relativize=False,
        )


@dataclass
class Zone:
    records: dict[str, list[Record]] = field(default_factory=dict)
    modes: dict[str, str] = field(default_factory=dict)
    turns: Counter[tuple[str, str]] = field(default_factory=Counter)

    def find(self, name: str) -> list[Record] | None:
        labels = name.split(".")
        wildcards = (".".join(["*", *labels[i:]]) for i in range(1, len(labels) + 1))
        return next((self.records[key] for key in (name, *wildcards) if key in self.records), None)

    def select(self, name: str, kind: str, records: list[Record]) -> list[Record]:
        matches = [record for record in records if kind in (record.type, "ANY")]
        if not matches or self.modes.get(name) != "rotate":
            return matches
        turn = self.turns[name, kind]
        self.turns[name, kind] += 1
        return [matches[turn % len(matches)]]


def canonical(name: str) -> str:
    return name.lower().removesuffix(".")


@lru_cache(maxsize=1)
def parse_zone(*texts: str) -> Zone:
    zone = Zone()
    for text in texts:
        records: dict[str, list[Record]] = {}
        for line in text.splitlines():
            match line.split(maxsplit=3):
                case [name, mode]:
                    zone.modes[canonical(name)] = mode
                case [name, ttl, kind, data]:
                    records.setdefault(canonical(name), []).append(Record(int(ttl), kind, data))
        zone.records |= records
    return zone


def resolve(zone: Zone, name: str, kind: str, response: dns.message.Message) -> None:
    follow = zone.modes.get(name) != "unfollowed"
    for _ in range(MAX_CHAIN):
        records = zone.find(name)
        if records is None:
            response.set_rcode(dns.rcode.NXDOMAIN)
            response.authority.append(SOA)
            return
        alias = next((record for record in records if record.type == "CNAME"), None)
        if alias is None or kind == "CNAME":
            matches = zone.select(name, kind, records)
            response.answer.extend(record.at(name) for record in matches)
            if not matches:
                response.authority.append(SOA)
            return
        response.answer.append(alias.at(name))
        if not follow:
            return
        name = canonical(alias.data)


def render(response: dns.message.Message, limit: int, truncate: bool) -> bytes:
    wire = response.to_wire(max_size=MAX_MESSAGE)
    if len(wire) <= limit and not truncate:
        return wire
    response.answer.clear()
    response.flags |= dns.flags.TC
    return response.to_wire()


class Nameserver:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def log(self, summary: str, transport: str, wire: bytes, ends: sockets.Ends) -> None:
        sockets.append_line(
            self.directory / "queries",
            f"{summary} via={transport} server={ends.server} src={ends.client}"
            f" sport={ends.client_port} hex={wire.hex()}",
        )

    def answer(self, transport: str, wire: bytes, ends: sockets.Ends) -> list[bytes]:
        try:
            query = dns.message.from_wire(wire)
            question = query.question[0]
        except (dns.exception.DNSException, IndexError):
            self.log("malformed", transport, wire, ends)
            return []
        asked = question.name.to_text(omit_final_dot=True)
        kind = dns.rdatatype.to_text(question.rdtype)
        self.log(f"name={asked} type={kind}", transport, wire, ends)

        zone = parse_zone(*((self.directory / f).read_text() for f in ("default.zone", "zone")))
        name = canonical(asked)
        mode = zone.modes.get(f"@{ends.server}") or zone.modes.get(name, "")
        if mode == "silent":
            return []
        response = dns.message.make_response(query, recursion_available=True)
        if mode in FAILURES:
            response.set_rcode(FAILURES[mode])
        else:
            try:
                resolve(zone, name, kind, response)
            except dns.exception.DNSException:  # A test's bad record must not end the server.
                traceback.print_exc()
                response.set_rcode(dns.rcode.SERVFAIL)
        is_udp = transport == "udp"
        limit = max(query.payload, CLASSIC_UDP_SIZE) if is_udp else MAX_MESSAGE
        reply = render(response, limit, truncate=is_udp and mode == "truncate")
        return [reply, reply] if mode == "twice" else [reply]

    def datagram(self, wire: bytes, ends: sockets.Ends) -> list[bytes]:
        return self.answer("udp", wire, ends)

    def stream(self, connection: socket.socket, ends: sockets.Ends) -> None:
        while len(header := connection.recv(2, socket.MSG_WAITALL)) == 2:
            wire = connection.recv(int.from_bytes(header, "big"), socket.MSG_WAITALL)
            for reply in self.answer("tcp", wire, ends):
                connection.sendall(struct.pack("!H", len(reply)) + reply)


def servers(directory: Path, address: str, port: int) -> list[sockets.Server]:
    nameserver = Nameserver(directory)
    return [
        sockets.udp_server(address, port, nameserver.datagram),
        sockets.tcp_server(address, port, nameserver.stream),
    ]


if __name__ == "__main__":
    sockets.serve(servers(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])))

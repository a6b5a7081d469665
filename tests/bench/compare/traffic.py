"""The rows that send traffic. Client, firewall and server share one core."""

import json
import random
import statistics
import subprocess
import sys
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import contenders
from network import PROGRAMS, Lane, run, start_server
from report import Report, Scale, Spread

BASELINE = "no firewall"


class Turn(NamedTuple):
    rate: float
    p99_us: float


def ratio(turns: list[Turn], baseline: list[Turn]) -> Spread:
    return Spread.of([a.rate / b.rate for a, b in zip(turns, baseline)])


def run_times(programs: Iterable[tuple[str, str]]) -> list[tuple[int, int]]:
    """The nanoseconds and the runs so far of each program."""
    shown = (json.loads(run("bpftool", "--json", "prog", "show", *which)) for which in programs)
    return [(info.get("run_time_ns", 0), info.get("run_cnt", 0)) for info in shown]


class Traffic:
    def __init__(self, scale: Scale, report: Report) -> None:
        self.scale = scale
        self.report = report
        self.server = start_server()

    @cached_property
    def lanes(self) -> dict[str, Lane]:
        return {
            BASELINE: contenders.no_firewall(self.server),
            "no firewall again": contenders.no_firewall(self.server),
            "egressctl": contenders.egressctl(self.server),
            "nftables": contenders.nftables(self.server),
            "Squid": contenders.squid(self.server),
        }

    def interleave(self, work: str, lanes: dict[str, Lane]) -> dict[str, list[Turn]]:
        turns: dict[str, list[Turn]] = {name: [] for name in lanes}
        for _ in range(self.scale.rounds):
            for name in random.sample(list(lanes), len(lanes)):
                output = run(*lanes[name].command(work, self.scale.seconds))
                turns[name].append(Turn(*map(float, output.split()[:2])))
        return turns

    def compare(self, work: str, title: str, least: float, must_lead: bool) -> None:
        turns = self.interleave(work, self.lanes)
        if contenders.Instance(self.lanes["egressctl"].gateway).relays():
            sys.exit(f"{work} went through the relay, and not by the kernel's path")
        baseline = turns.pop(BASELINE)
        ratios = {name: ratio(own, baseline) for name, own in turns.items()}
        self.report.ratios[title] = ratios

        rate = statistics.median(turn.rate for turn in baseline)
        absolute = f"{rate * 2**20 / 1e9:.0f} Gbit/s" if work == "bulk" else f"{rate:,.0f} a second"
        ours = ratios["egressctl"]
        others = "; ".join(f"{n} {r.text(3)}" for n, r in ratios.items() if r is not ours)
        self.report.add(
            f"{title}, against {absolute} with no firewall",
            f"**{ours.text(3)}**; {others}",
            f"{least}, and ahead of nftables" if must_lead else f"{least}",
            ours.median >= least and (not must_lead or ours.median > ratios["nftables"].median),
        )

    def connections(self) -> None:
        self.compare("connections", "New TCP connections", 0.95, must_lead=True)

    def round_trips(self) -> None:
        self.compare("round-trips", "Small round trips", 0.98, must_lead=True)

    def bulk(self) -> None:
        self.compare("bulk", "Bulk TCP", 0.98, must_lead=False)

    def handshakes(self) -> None:
        self.compare("handshakes", "TLS handshakes", 0.97, must_lead=False)

    def lookups(self) -> None:
        lanes = {name: self.lanes[name] for name in ("egressctl", "nftables")}
        for work, title in ("cached-lookups", "Cached lookups"), (
            "new-lookups",
            "Uncached lookups",
        ):
            turns = self.interleave(work, lanes)
            ours, theirs = (
                Turn(*(statistics.median(column) for column in zip(*turns[name]))) for name in lanes
            )
            self.report.add(
                f"{title}: rate, 99th percentile",
                f"**{ours.rate:,.0f} a second, {ours.p99_us:.0f} µs**; "
                f"dnsmasq {theirs.rate:,.0f}, {theirs.p99_us:.0f} µs; "
                f"ratio of rates {ratio(turns['egressctl'], turns['nftables']).text(2)}",
                "Ahead of dnsmasq",
                ours.rate > theirs.rate and ours.p99_us < theirs.p99_us,
            )

    def packet_time(self, lane: Lane, programs: list[tuple[str, str]]) -> float:
        before = run_times(programs)
        run(*lane.command("round-trips", self.scale.seconds))
        after = run_times(programs)
        return sum((b[0] - a[0]) / (b[1] - a[1]) for a, b in zip(before, after))

    def packet(self) -> None:
        lane, empty = self.lanes["egressctl"], contenders.no_firewall(self.server)
        (pins,) = contenders.Instance(lane.gateway).directory.glob("pins/programs-*")
        hooks = "outbound", "inbound", "veth", "stamp"
        ours = [("pinned", f"{pins}/egress_{name}") for name in hooks]
        command = [*empty.gateway.enter, str(PROGRAMS / "stopwatch"), str(empty.cgroup), "inside"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stopwatch:
            assert stopwatch.stdout
            empties = [("id", word) for word in stopwatch.stdout.readline().decode().split()]
            times = [
                (self.packet_time(lane, ours), self.packet_time(empty, empties))
                for _ in range(max(2, self.scale.rounds // 3))
            ]
        net = Spread.of([full - bare for full, bare in times])
        full, bare = (statistics.median(column) for column in zip(*times))
        self.report.add(
            "BPF time of an established packet, four hooks together",
            f"**{net.text(0, ' ns')}** over empty programs: {full:.0f} ns against {bare:.0f} ns",
            "40 ns",
            net.median <= 40,
        )

    def scaling(self) -> None:
        rules, sandboxes = self.scale.rules, self.scale.sandboxes
        lanes = {
            "small": contenders.egressctl(self.server),
            "again": contenders.egressctl(self.server),
            f"{rules:,} rules against 10": contenders.egressctl(self.server, rules=rules),
            f"{sandboxes:,} sandboxes against 1": contenders.egressctl(self.server, 10, sandboxes),
        }
        for work, title in ("connections", "new connections"), ("round-trips", "round trips"):
            turns = self.interleave(work, lanes)
            small = turns.pop("small")
            noise = ratio(turns.pop("again"), small)
            for name, own in turns.items():
                result = ratio(own, small)
                self.report.add(
                    f"{name}: {title}",
                    f"**{result.text(3)}**; the small one again {noise.text(3)}",
                    "Within noise",
                    result.median >= 1 - (noise.high - noise.low) / 2,
                )

"""The relay's rows. For a rate, the client, the proxy and nginx share one core."""

import os
import random
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import inspectors
from contenders import Instance
from inspectors import PART_BYTES, PORT, RULE, SITE, Inspector
from lifecycle import cpu_seconds, kilobytes, milliseconds, running
from network import DNS, PROGRAMS, Lane, Namespace, run, wait_until
from report import Report, Scale, Spread

EVERY_CORE = os.sched_getaffinity(0)


class Work(NamedTuple):
    requests: int
    seconds: float


class Turn(NamedTuple):
    rate: float
    cpu_seconds: float  # of the proxy's own processes, for each request
    requests: int


class H2load:
    """Asks for as many requests as fill a turn. With a time limit, h2load sometimes never ends."""

    def __init__(self, path: str, least: int, *options: str, sends_key: bool = False) -> None:
        self.sends_key = sends_key
        self.arguments = (*options, SITE + path)
        self.least = least
        self.rates: dict[str, float] = {}

    def __call__(self, inspector: Inspector, seconds: float) -> Work:
        count = max(self.least, round(self.rates.get(inspector.lane.name, 0) * seconds))
        way = f"--connect-to={inspector.address}:{PORT}"
        key = ("-H", inspector.credential) if self.sends_key else ()
        options = (way, "-N20", f"-n{count}", *key)
        output = run(*inspector.command("h2load", *options, *self.arguments))
        found = re.search(rf"([\d.]+) req/s.* {count} succeeded.* {count} 2xx", output, re.DOTALL)
        if not found:
            sys.exit(f"h2load had failures:\n{output}")
        self.rates[inspector.lane.name] = float(found[1])
        return Work(count, count / float(found[1]))


def new_connections(inspector: Inspector, seconds: float) -> Work:
    load = (PROGRAMS / "load", "https", str(seconds), "allowed.test", inspector.address)
    rate, _, steps = run(*inspector.command(*load)).split()
    return Work(int(steps), int(steps) / float(rate))


def settled_cpu_seconds(inspector: Inspector) -> float:
    """Waits for it to finish its log, which would otherwise be at the next turn's expense."""
    pids = inspector.pids()
    before, after = -1.0, cpu_seconds(pids)
    while after - before > 1e-4:
        time.sleep(0.005)
        before, after = after, cpu_seconds(pids)
    return after


def lines_logged(inspector: Inspector) -> int:
    assert inspector.log
    return int(run("grep", "-c", "/api/", inspector.log))


class Relay:
    def __init__(self, scale: Scale, report: Report, server: Namespace) -> None:
        self.scale = scale
        self.report = report
        self.server = server

    @cached_property
    def site(self) -> Namespace:
        inspectors.fill_trust_store()
        inspectors.start_nginx(self.server, self.scale.download_bytes)
        return self.server

    @cached_property
    def contenders(self) -> dict[str, Inspector]:
        return {
            "egressctl": inspectors.egressctl(self.site),
            "HAProxy": inspectors.haproxy(self.site),
            "mitmproxy": inspectors.mitmproxy(self.site),
            "no proxy": inspectors.no_proxy(self.site),
        }

    def take_turn(self, inspector: Inspector, work: Callable[[Inspector, float], Work]) -> Turn:
        before = cpu_seconds(inspector.pids())
        done = work(inspector, self.scale.relay_seconds)
        spent = settled_cpu_seconds(inspector) - before
        return Turn(done.requests / done.seconds, spent / done.requests, done.requests)

    def compare(self, title: str, work: Callable[[Inspector, float], Work], is_bulk: bool) -> None:
        ours = self.contenders["egressctl"]
        logged = lines_logged(ours)
        turns: dict[str, list[Turn]] = {name: [] for name in self.contenders}
        for _ in range(self.scale.relay_rounds):
            for name in random.sample(list(turns), len(turns)):
                turns[name].append(self.take_turn(self.contenders[name], work))
        logged += sum(turn.requests for turn in turns["egressctl"])
        if self.scale.relay_rounds > 2:
            turns = {name: own[1:] for name, own in turns.items()}  # The first finds the rate.
        wait_until(lambda: lines_logged(ours) >= logged, "an event for each request")

        def figures(name: str) -> str:
            rate, cpu, _ = (statistics.median(column) for column in zip(*turns[name]))
            gigabits = PART_BYTES * 8 / 1e9
            speed = f"{rate * gigabits:.2f} Gbit/s" if is_bulk else f"{rate:,.0f} a second"
            cost = (
                f"{cpu / gigabits * 1e3:,.0f} ms a Gbit" if is_bulk else f"{cpu * 1e6:,.1f} µs each"
            )
            return f"{name} {speed}, {cost}" if cpu else f"{name} {speed}"

        ratio = Spread.of([a.rate / b.rate for a, b in zip(turns["egressctl"], turns["HAProxy"])])
        result = f"**{ratio.text(2)}** of HAProxy's rate: {'; '.join(map(figures, turns))}"
        self.report.add(title, result, "1", ratio.median >= 1)

    def http1(self) -> None:
        self.compare("Small requests, HTTP/1.1", H2load("/api/small", 64, "--h1", "-c4"), False)

    def http2(self) -> None:
        self.compare("Small requests, HTTP/2", H2load("/api/small", 64, "-m32"), False)

    def bulk(self) -> None:
        self.compare("A download, HTTP/1.1", H2load("/api/part", 1, "--h1"), True)
        self.compare("A download, HTTP/2", H2load("/api/part", 1), True)

    def connections(self) -> None:
        self.compare("New connections with one request", new_connections, False)

    def memory(self) -> None:
        inspector = inspectors.egressctl(self.site)
        (pid,) = Instance(inspector.lane.gateway).relays()
        process = f"/proc/{pid}"
        settled_cpu_seconds(inspector)
        idle, own, share = (
            kilobytes(f"{process}/{file}", name) / 1024
            for file, name in (("status", "VmRSS"), ("status", "RssAnon"), ("smaps_rollup", "Pss"))
        )
        self.report.add(
            "An idle relay's memory, after its first requests",
            f"**{share:.1f} MB** as a proportional set; {idle:.1f} resident, of which {own:.1f} is"
            " its own and the rest is libraries",
            "8 MB",
            share <= 8,
        )
        for version in "--http1.1", "--http2":
            run(*inspector.curl("/api/large", version))
        growth = kilobytes(f"{process}/status", "VmHWM") / 1024 - idle
        self.report.add(
            f"Its peak under a download of {self.scale.download_bytes >> 20:,} MB in each protocol",
            f"**{growth:.1f} MB** more",
            "Flat: 1 MB more",
            growth <= 1,
        )

    def time_run(self, title: str, *command: str) -> None:
        def timed(rule: str) -> float:
            time.sleep(self.scale.seconds)  # Or commands would share the kernel's waits.
            return milliseconds("run", "--resolver", DNS, "--allow", rule, "--", *command)

        rules = f"allowed.test tcp {PORT}", RULE
        pairs = [[timed(rule) for rule in rules] for _ in range(self.scale.repeats + 1)][1:]
        added = Spread.of([inspected - plain for plain, inspected in pairs])
        plain = statistics.median(pair[0] for pair in pairs)
        self.report.add(
            f"What a request rule adds to {title}",
            f"**{added.text(1, ' ms')}**, on top of {plain:.1f} ms with a name rule",
            "15 ms",
            added.median <= 15,
        )

    def start(self) -> None:
        host, core = Lane(self.site).client, os.sched_getaffinity(0)
        os.sched_setaffinity(0, EVERY_CORE)
        with running(host):
            self.time_run("`run -- true`", "true")
            self.time_run("`run -- curl URL`", "curl", "-sSf", f"{SITE}/api/small")
        os.sched_setaffinity(0, core)

"""The row that shows what one busy sandbox, or a dead daemon, costs the others."""

import itertools
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from contenders import Instance, other_rules
from lifecycle import cpu_seconds, milliseconds, new_instance
from network import CGROUPS, DNS, PROGRAMS, WORK, Namespace, make_certificate, run, spawn
from network import succeeds, wait_until
from report import Report, Spread

ALLOW = "allow .allowed.test tcp 443,7000 private"
SLOWEST_LOOKUP_MS, LOCKDOWN_MS, GRANT_MS, RECOVERY_MS = 50, 50, 20, 1000


@dataclass(frozen=True)
class Load:
    divisor: int  # of every count
    seconds: float  # that a steady load lasts
    pause: float  # between two commands
    aftermath: float  # at least, for what the daemon puts off
    patience: float  # for a killed daemon

    def count(self, full: int) -> int:
        return max(2, full // self.divisor)


FULL_LOAD = Load(divisor=1, seconds=5, pause=0.1, aftermath=1, patience=5)
BRIEF_LOAD = Load(divisor=500, seconds=0.02, pause=0.005, aftermath=0, patience=0.2)


@dataclass(frozen=True)
class Totals:
    lookups: int
    lost: int
    connects: int
    refused: int
    held: int
    cut: int
    slowest: float
    first_answer: float
    first_refusal: float


class Tenant:
    """One of the workloads of tenant.c, under way in a sandbox."""

    def __init__(self, sandbox: str, work: str, *numbers: int) -> None:
        self.command = ["in_cgroup", sandbox, str(PROGRAMS / "tenant"), DNS, work]
        self.command += map(str, numbers)
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, bufsize=0)
        if not self.process.stdout or self.process.stdout.readline() != b"ready\n":
            sys.exit(f"{' '.join(self.command)}: did not start")

    def finish(self) -> Totals:
        output, _ = self.process.communicate()
        if self.process.returncode:
            sys.exit(f"{' '.join(self.command)}: status {self.process.returncode}")
        return Totals(**json.loads(output))


def write_policy(name: str, lines: Iterable[str]) -> Path:
    path = WORK / f"isolation-{name}.policy"
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def attach_arguments(name: str, policy: Path) -> list[str]:
    cgroup = CGROUPS / name
    cgroup.mkdir(parents=True, exist_ok=True)
    options = ["--policy", str(policy), "--resolver", DNS, "--name", name]
    return ["attach", "--cgroup", str(cgroup), *options]


def attach(name: str, policy: Path, *options: str) -> None:
    run("egressctl", *attach_arguments(name, policy), *options)


def start_upstream(host: Namespace) -> None:
    far = Namespace("upstream")
    host.ip(
        f"link add uplink up type veth peer eth0 netns {far.name}",
        "address add 172.29.0.1/24 dev uplink",
        "route add default via 172.29.0.2",
    )
    far.ip(
        "link set eth0 up",
        "address add 172.29.0.2/24 dev eth0",
        f"address add {DNS}/32 dev lo",
        "route add local 10.20.0.0/16 dev lo",
    )
    spawn(*far.enter, PROGRAMS / "upstream", DNS, make_certificate())
    far.wait_for_port(443)


def raise_request(name: str) -> str:
    """Returns its id."""

    def ids() -> list[str]:
        requests = json.loads(run("egressctl", "pending", "--json"))
        return [request["id"] for request in requests if request["name"] == name]

    command = ("in_cgroup", "busy", "dig", f"@{DNS}", name)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
        wait_until(lambda: bool(ids()), f"a request for {name}")
        client.kill()
    return ids()[0]


class Isolation:
    """Each case loads the sandbox `busy`, while `quiet` looks names up and `third` is locked down."""

    def __init__(self, load: Load, report: Report, instance: Instance) -> None:
        self.load = load
        self.report = report
        self.instance = instance
        self.rules = load.count(1_000_000)
        self.small = write_policy("small", [ALLOW])
        self.serial = itertools.count(1)
        attach("third", write_policy("third", [f"allow {DNS} udp 7001"]))
        attach("quiet", self.small)

    def settle(self) -> None:
        """Waits for the daemon to finish what it does after a command has returned."""
        time.sleep(self.load.aftermath)
        while self.load.aftermath:
            before = cpu_seconds(self.instance.pids())
            time.sleep(self.load.pause)
            if cpu_seconds(self.instance.pids()) - before < self.load.pause / 2:
                break

    @contextmanager
    def busy(self, policy: Path | None = None) -> Iterator[None]:
        attach("busy", policy or self.small)
        self.settle()
        yield
        run("egressctl", "detach", "busy")

    def time_lockdowns(self, is_over: threading.Event) -> list[float]:
        times: list[float] = []
        while not (times and is_over.is_set()):
            probe = Tenant("third", "await-refusal")
            time.sleep(self.load.pause)
            start = time.monotonic()
            run("egressctl", "lockdown", "third")
            times.append((probe.finish().first_refusal - start) * 1000)
            run("egressctl", "unlock", "third")
        return times

    @contextmanager
    def case(self, title: str) -> Iterator[None]:
        """Reports what the two bystanders saw meanwhile."""
        self.title = title
        neighbour, is_over = Tenant("quiet", "quiet"), threading.Event()
        with ThreadPoolExecutor() as pool:
            lockdowns = pool.submit(self.time_lockdowns, is_over)
            try:
                yield
                self.settle()
            finally:
                is_over.set()
        seen, times = neighbour.finish(), lockdowns.result()
        self.add(
            "the neighbour's lookups",
            f"**{seen.lost:,} lost** of {seen.lookups:,}, the slowest **{seen.slowest * 1000:,.0f} ms**",
            f"None, {SLOWEST_LOOKUP_MS} ms",
            seen.lost == 0 and seen.slowest * 1000 <= SLOWEST_LOOKUP_MS,
        )
        self.add(
            "a lockdown is in force",
            f"**{max(times):,.0f} ms**, the slowest of {len(times)}",
            f"{LOCKDOWN_MS} ms",
            max(times) <= LOCKDOWN_MS,
        )

    def add(self, measure: str, result: str, target: str = "", met: bool | None = None) -> None:
        self.report.add(f"{self.title}: {measure}", result, target, met)

    @contextmanager
    def workload(self, work: str, *numbers: int) -> Iterator[None]:
        """Reports the busy sandbox's own failures."""
        tenant = Tenant("busy", work, *numbers)
        yield
        own = tenant.finish()
        parts = (
            (own.lost, own.lookups, "lookups"),
            (own.refused, own.connects, "connects after a good lookup"),
            (own.cut, own.held, "open connections"),
        )
        result = ", ".join(
            f"**{bad:,}** of {total:,} {what}" for bad, total, what in parts if total
        )
        self.add("its own failures", result, "None", own.lost + own.refused + own.cut == 0)

    def grant_name(self) -> float:
        return milliseconds("grant", "busy", f"host{next(self.serial)}.granted.test")

    def grant_address(self) -> float:
        return milliseconds("grant", "busy", f"203.0.113.{next(self.serial) % 256} tcp 443")

    def approve(self) -> float:
        return milliseconds("approve", raise_request(f"host{next(self.serial)}.asked.test"))

    def repeat(self, command: Callable[[], float]) -> Spread:
        """Eleven times, or as few as two if they are slow."""
        deadline = time.monotonic() + self.load.seconds
        times: list[float] = []
        while len(times) < 2 or (len(times) < 11 and time.monotonic() < deadline):
            times.append(command())
            time.sleep(self.load.pause)
        return Spread.of(times)

    def no_load(self) -> None:
        with self.case("No load"):
            time.sleep(self.load.seconds)

    def steady(self, title: str, work: str, *numbers: int) -> None:
        with self.busy(), self.case(title), self.workload(work, *numbers):
            time.sleep(self.load.seconds)

    def crawlers(self) -> None:
        for count in map(self.load.count, (4000, 4096)):
            self.steady(f"A crawler with {count:,} connections", "crawl", count)

    def bursts(self) -> None:
        few, many = self.load.count(300), self.load.count(5000)
        self.steady(f"{few:,} lookups at once", "burst", few, few)
        self.steady(f"{few:,} lookups of one name at once", "burst", few, 1)
        self.steady(f"{many:,} lookups at once", "burst", many, many)

    def shared_addresses(self) -> None:
        for connections, addresses, names in (16, 8, 600), (1, 1, 4000):
            names = self.load.count(names)
            where = f"{addresses} addresses" if addresses > 1 else "one address"
            with self.busy(), self.case(f"A grant after {names:,} names on {where}"):
                with self.workload("share", connections, addresses, names):
                    self.grant_name()
                    self.settle()

    def mass_lockdown(self) -> None:
        names = [f"member{number}" for number in range(self.load.count(200))]
        held = self.load.count(4000)
        for name in names:
            attach(name, self.small, "--label", "group=locked")
        title = f"A lockdown of {len(names)} sandboxes beside {held:,} connections"
        with self.busy(), self.case(title), self.workload("hold", held):
            run("egressctl", "lockdown", "--label", "group=locked")
            self.settle()
        for name in names:
            run("egressctl", "detach", name)

    def accept_or_refuse(self, *arguments: str | Path) -> None:
        """A policy may be refused as too large, with status 2."""
        start = time.monotonic()
        command = ("timeout", "30", "egressctl", *arguments)
        result = subprocess.run(command, capture_output=True, text=True)
        outcome = {0: "accepted", 2: "refused", 124: "given up"}.get(result.returncode)
        if not outcome:
            sys.exit(f"{arguments[0]}: status {result.returncode}\n{result.stderr}")
        self.add("the command", f"{outcome} after **{(time.monotonic() - start) * 1000:,.0f} ms**")

    def tangled_policies(self) -> None:
        count = self.load.count(2000)
        allows = [f"allow 10.0.0.0/8 tcp {1000 + 2 * n}" for n in range(count)]
        denies = [f"deny 10.{n // 250}.{n % 250}.1" for n in range(count)]
        with self.case(f"Attaching {count:,} ports on a /8 with {count:,} denies inside it"):
            self.accept_or_refuse(*attach_arguments("busy", write_policy("holes", allows + denies)))
        run("egressctl", "detach", "busy")
        self.settle()

        count = self.load.count(30_000)
        ports = write_policy("ports", (f"allow one.test tcp {1000 + 2 * n}" for n in range(count)))
        run("egressctl", "check", self.small)  # Bad usage has status 2 as well.
        with self.case(f"Checking {count:,} port rules for one name"):
            self.accept_or_refuse("check", ports)

    def large_policy(self, name: str, hosts: Iterable[str], port: int = 443) -> Path:
        rules = (f"allow {host} tcp {port}" for host in itertools.islice(hosts, self.rules - 2))
        return write_policy(name, itertools.chain([ALLOW, "ask *.asked.test"], rules))

    def grants(self) -> None:
        commands = {
            "a grant of a name": self.grant_name,
            "a grant of an address": self.grant_address,
            "an approval": self.approve,
        }
        for first, kind in enumerate(("address", "name")):
            hosts = itertools.islice(other_rules(2 * self.rules), first, None, 2)
            with self.busy(self.large_policy("large", hosts)):
                with self.case(f"Grants beside {self.rules:,} {kind} rules"):
                    for measure, command in commands.items():
                        times = self.repeat(command)
                        result = f"**{times.text(1, ' ms')}**"
                        self.add(measure, result, f"{GRANT_MS} ms", times.median <= GRANT_MS)

    def kill_daemon(self, title: str, sandboxes: dict[str, str]) -> None:
        """No command runs until the lookups work or the patience ends, since any would start one."""
        self.title = title
        daemon = self.instance.pids()[0]
        start = time.monotonic()
        os.kill(daemon, signal.SIGKILL)
        patience = int(self.load.patience * 1000)
        tenants = {
            whose: Tenant(name, "await-answer", patience) for name, whose in sandboxes.items()
        }
        for whose, tenant in tenants.items():
            answered = tenant.finish().first_answer
            taken = (answered - start) * 1000
            result = f"**{taken:,.0f} ms**" if answered else f"**not in {patience:,} ms**"
            met = bool(answered) and taken <= RECOVERY_MS
            self.add(f"{whose} lookups work again", result, f"{RECOVERY_MS:,} ms", met)
        listing = ("egressctl", "list")
        wait_until(lambda: succeeds(*listing), "a new daemon")
        self.settle()

    def reload_and_kill(self) -> None:
        neighbour = {"quiet": "the neighbour's"}
        self.kill_daemon("`kill -9` of the daemon", neighbour)
        changed = self.large_policy("changed", other_rules(self.rules), port=8443)
        with self.busy(self.large_policy("large", other_rules(self.rules))):
            with self.case(f"A reload of {self.rules:,} rules"):
                run("egressctl", "reload", "busy", "--policy", changed)
            title = f"`kill -9` of the daemon beside {self.rules:,} rules"
            self.kill_daemon(title, neighbour | {"busy": "the large sandbox's"})


CASES = {
    "isolation-idle": Isolation.no_load,
    "isolation-crawlers": Isolation.crawlers,
    "isolation-bursts": Isolation.bursts,
    "isolation-names": Isolation.shared_addresses,
    "isolation-lockdown": Isolation.mass_lockdown,
    "isolation-policies": Isolation.tangled_policies,
    "isolation-grants": Isolation.grants,
    "isolation-reload": Isolation.reload_and_kill,
}


def isolation(rows: list[str], load: Load, report: Report) -> None:
    """Runs the cases among these rows. The row `isolation` is all of them."""
    chosen = [case for name, case in CASES.items() if name in rows or "isolation" in rows]
    if not chosen:
        return
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with new_instance("isolation") as instance:
        start_upstream(instance.host)
        cases = Isolation(load, report, instance)
        for case in chosen:
            case(cases)
        run("egressctl", "detach", "--all")

"""Namespaces and processes. Each contender has a lane: client ── gateway ── the one server."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

PROGRAMS = Path(os.environ["BUILD"]) / "tests/bench"
WORK = Path("/run/bench")
CGROUPS = Path("/sys/fs/cgroup/test")

DNS = "198.51.100.53"
ALLOWED = "203.0.113.10"
DENIED = "203.0.113.66"

_lane_numbers = itertools.count(1)


def run(*command: str | Path, text: str | None = None) -> str:
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))}: status {result.returncode}\n{result.stderr}")
    return result.stdout


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def spawn(*command: str | Path, output: Path = WORK / "servers.log") -> int:
    """It ends with the lab. Returns its pid."""
    with (WORK / "servers.log").open("a") as errors, output.open("a") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=errors).pid


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}\n{(WORK / 'servers.log').read_text()}")
        time.sleep(0.02)


class Namespace:
    def __init__(self, name: str) -> None:
        self.name = name
        self.path = f"/run/netns/{name}"
        self.enter = ("nsenter", f"--net={self.path}")
        run("ip", "netns", "add", name)
        self.ip("link set lo up")

        # No TIME_WAIT, so that a turn has every port; and Reno, because it does not pace.
        settings = ("ip_forward=1", "tcp_max_tw_buckets=0", "tcp_congestion_control=reno")
        run(*self.enter, "sysctl", "-qw", *(f"net.ipv4.{setting}" for setting in settings))

    def ip(self, *commands: str) -> None:
        run(*self.enter, "ip", "-batch", "-", text="\n".join(commands))

    def wait_for_port(self, port: int) -> None:
        command = (*self.enter, "ss", "-Hltn", f"sport = :{port}")
        wait_until(lambda: bool(run(*command)), f"port {port} in {self.name}")


def make_certificate() -> Path:
    pem = WORK / "server.pem"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=allowed.test"
    pem.write_text(run("openssl", "req", *options.split(), "-keyout", "-"))
    return pem


def start_server() -> Namespace:
    server = Namespace("server")
    server.ip(f"address add {DNS}/32 dev lo", "route add local 203.0.113.0/24 dev lo")
    spawn(*server.enter, PROGRAMS / "serve", DNS, ALLOWED, make_certificate())
    server.wait_for_port(443)
    return server


class Lane:
    """A gateway for each, so that none pays for another's connection tracking."""

    def __init__(self, server: Namespace) -> None:
        number = next(_lane_numbers)
        self.name = f"lane{number}"
        self.client = Namespace(self.name)
        self.gateway = Namespace(f"gateway{number}")
        self.cgroup = CGROUPS / self.name
        self.cgroup.mkdir(parents=True)
        inside, outside = f"172.30.{number}", f"172.31.{number}"
        self.gateway_address = f"{inside}.1"
        self.dns = DNS
        self.proxy: tuple[str, ...] = ()

        self.gateway.ip(
            f"link add inside up type veth peer eth0 netns {self.client.name}",
            f"link add outside up type veth peer {self.name} netns {server.name}",
            f"address add {inside}.1/24 dev inside",
            f"address add {outside}.1/24 dev outside",
            f"route add default via {outside}.2",
        )
        for namespace, device, network, destination in (
            (self.client, "eth0", inside, "default"),
            (server, self.name, outside, f"{inside}.0/24"),
        ):
            namespace.ip(
                f"link set {device} up",
                f"address add {network}.2/24 dev {device}",
                f"route add {destination} via {network}.1",
            )

    def command(
        self, work: str, seconds: float = 0, name: str = "allowed.test", address: str = ALLOWED
    ) -> list[str]:
        peer = (self.dns,) if work.endswith("lookups") else (address, *self.proxy)
        load = (str(PROGRAMS / "load"), work, str(seconds), name, *peer)
        return ["in_cgroup", self.name, *self.client.enter, *load]

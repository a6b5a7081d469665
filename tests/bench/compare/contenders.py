"""The firewalls, each with the same policy: one domain on three ports, and some other rules."""

import contextlib
import os
import sys
from collections.abc import Iterator
from ipaddress import IPv4Address
from pathlib import Path

from network import CGROUPS, DENIED, DNS, WORK, Lane, Namespace, run, spawn, succeeds

HERE = Path(__file__).parent


def other_rules(count: int) -> Iterator[str]:
    """Names and addresses by turns. The addresses are scattered, and nothing is sent to them."""
    octets = [n for n in range(11, 224) if n not in (100, 127, 168, 169, 172, 192, 198)]
    for number in range(count):
        if number % 2:
            yield f"host{number}.team{number % 997}.example"
        else:
            rest = number * 2654435761 % (1 << 24)
            yield str(IPv4Address(octets[number // 2 % len(octets)] << 24 | rest))


def policy_file(rules: int, port: int = 443) -> Path:
    path = WORK / f"{rules}-{port}.policy"
    if not path.exists():
        others = "".join(f"allow {rule} tcp {port}\n" for rule in other_rules(rules - 1))
        path.write_text(f"allow .allowed.test tcp 443,7000,7001\n{others}")
    return path


class Instance:
    """A private egressctl, with maps of its own, whose host is one namespace."""

    def __init__(self, host: Namespace) -> None:
        self.host = host
        self.directory = WORK / f"egressctl-{host.name}"
        self.environment = {"EGRESSCTL_DIR": str(self.directory)}

    def run(self, *arguments: str | Path) -> str:
        variable = f"EGRESSCTL_DIR={self.directory}"
        return run(*self.host.enter, "env", variable, "egressctl", *arguments)

    def pids(self) -> list[int]:
        """The daemon, its supervisor and its workers."""
        daemon = int((self.directory / "daemon.pid").read_text())
        supervisor = int(Path(f"/proc/{daemon}/stat").read_text().split()[3])
        return [daemon, supervisor, *map(int, run("pgrep", "--parent", str(daemon)).split())]

    def relays(self) -> list[int]:
        names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in self.pids()}
        return [pid for pid, name in names.items() if name == "egressctl-relay\n"]

    def share_core(self) -> None:
        """A daemon drops the affinity of the command that started it."""
        for pid in self.pids():
            for thread in Path(f"/proc/{pid}/task").iterdir():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread.name), os.sched_getaffinity(0))


def attach_arguments(name: str, rules: int = 10) -> list[str]:
    """For the cgroup and the namespace of this name."""
    target = ["--cgroup", str(CGROUPS / name), "--netns", f"/run/netns/{name}"]
    policy = ["--policy", str(policy_file(rules)), "--resolver", DNS]
    return ["attach", *target, *policy, "--name", name]


def make_boxes(host: Namespace, count: int) -> list[str]:
    """Idle containers: a cgroup and a namespace behind a veth. Returns their names."""
    names = [f"{host.name}-{number}" for number in range(count)]
    run("ip", "-batch", "-", text="".join(f"netns add {name}\n" for name in names))
    host.ip(
        *(f"link add box{n} up type veth peer eth0 netns {name}" for n, name in enumerate(names))
    )
    for name in names:
        (CGROUPS / name).mkdir(parents=True)
        run("nsenter", f"--net=/run/netns/{name}", "ip", "link", "set", "lo", "up")
    return names


def check(lane: Lane, title: str, blocks: bool) -> None:
    """The allowed destination works, and the denied one does only with no firewall."""
    if not lane.proxy:
        run(*lane.command("cached-lookups"))
    run(*lane.command("handshakes"))
    for work in ("connections",) if lane.proxy else ("connections", "cached-lookups"):
        if succeeds(*lane.command(work, name="denied.test", address=DENIED)) == blocks:
            sys.exit(f"{title}: {work} to a denied destination {'pass' if blocks else 'fail'}")


def no_firewall(server: Namespace) -> Lane:
    lane = Lane(server)
    check(lane, "no firewall", blocks=False)
    return lane


def egressctl(server: Namespace, rules: int = 10, sandboxes: int = 1) -> Lane:
    lane = Lane(server)
    instance = Instance(lane.gateway)
    for name in make_boxes(lane.gateway, sandboxes - 1):
        instance.run(*attach_arguments(name))
    instance.run(*attach_arguments(lane.name, rules))
    instance.share_core()
    check(lane, "egressctl", blocks=True)
    if succeeds(*lane.command("handshakes", name="denied.test")):
        sys.exit("egressctl: a denied server name passes on an allowed address")
    return lane


def nftables(server: Namespace) -> Lane:
    lane = Lane(server)
    lane.dns = lane.gateway_address
    run(*lane.gateway.enter, "nft", "--file", HERE / "nftables.conf")
    spawn(*lane.gateway.enter, "dnsmasq", f"--conf-file={HERE / 'dnsmasq.conf'}")
    lane.gateway.wait_for_port(53)
    check(lane, "nftables", blocks=True)
    return lane


def squid(server: Namespace) -> Lane:
    lane = Lane(server)
    lane.proxy = (lane.gateway_address,)
    run(*lane.gateway.enter, "sysctl", "-qw", "net.ipv4.ip_forward=0")
    settings = WORK / "squid.conf"  # where its own user can read it
    settings.write_text((HERE / "squid.conf").read_text())
    spawn(*lane.gateway.enter, "squid", "-N", "-f", settings)
    lane.gateway.wait_for_port(3128)
    check(lane, "Squid", blocks=True)
    return lane

#!/usr/bin/python3
"""`make bench` runs this. docs/kubernetes.md gives the method and the figures."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from api_server import ApiServer, Object, described

BRIEF = "--brief" in sys.argv
NAMESPACES, POLICIES, PODS = (600, 20, 4) if BRIEF else (5000, 500, 110)
RULES = 40
ROUNDS = 1 if BRIEF else 20
BUSY_SECONDS, BUSY_RATE = 1 if BRIEF else 10, 20
PATIENCE = 60

ACCOUNT = Path("/run/secrets/kubernetes.io/serviceaccount")
CGROUPS = Path("/sys/fs/cgroup/test/kubepods")
TRAIL = Path("/var/log/egressctl/events.jsonl")
LOG = Path("/run/agent.log")


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, capture_output=True)


def wait_until(condition: Callable[[], object], what: str) -> None:
    end = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > end:
            sys.exit(f"{LOG.read_text()[-2000:]}\nstill waiting for {what}")
        time.sleep(0.002)


def prepare_node() -> None:
    for path in "/var/lib", "/var/log", "/opt":
        run("mount", "-n", "-t", "tmpfs", "node", path)
    for directory in ACCOUNT, Path("/etc/cni/net.d"), Path("/opt/cni/bin"), CGROUPS:
        directory.mkdir(parents=True, exist_ok=True)
    network = {"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp"}]}
    Path("/etc/cni/net.d/10-lab.conflist").write_text(json.dumps(network))
    (ACCOUNT / "token").write_text("made-up")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=api"
    names = "-addext subjectAltName=IP:127.0.0.1"
    run(*request.split(), *names.split(), "-keyout", ACCOUNT / "key", "-out", ACCOUNT / "ca.crt")


def policy(name: str, edition: int = 0) -> Object:
    lines = [f"allow host{rule}.{name}.example tcp 443" for rule in range(RULES + edition)]
    uses = "use pypi github" if name == "base" else "use base"
    return described(name, "egressctl", {}, data={"policy": "\n".join([uses, *lines, ""])})


def namespace(index: int, **more: str) -> Object:
    labels = {
        "kubernetes.io/metadata.name": f"team-{index}",
        "egressctl/policy": f"policy-{index % (POLICIES - 1)}",
        "pod-security.kubernetes.io/enforce": "restricted",
        "tenant": f"tenant-{index}",
    }
    return described(f"team-{index}", None, labels | more, status={"phase": "Active"})


def start_pod(index: int, cleanup: ExitStack) -> Object:
    """Each is in a namespace of its own, and so has a policy of its own."""
    variables = [{"name": f"SETTING_{each}", "value": "x" * 40} for each in range(30)]
    spec = {"nodeName": "lab", "containers": [{"name": "main", "image": "x", "env": variables}]}
    pod = described(f"agent-{index}", f"team-{index}", {}, spec=spec, status={"phase": "Running"})
    cgroup = CGROUPS / f"pod{pod['metadata']['uid']}" / f"{index:064x}"
    cgroup.mkdir(parents=True)
    cleanup.callback(cgroup.parent.rmdir)
    cleanup.callback(cgroup.rmdir)
    script = 'ip link set lo up && echo $$ >"$0/cgroup.procs" && exec sleep inf'
    process = subprocess.Popen(["unshare", "--net", "sh", "-c", script, cgroup])
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    wait_until((cgroup / "cgroup.procs").read_text, "a pod")
    return pod


class Trail:
    """The daemon writes a change's event once the kernel enforces it."""

    def __init__(self) -> None:
        self.offset = 0

    def await_events(self, kind: str, count: int) -> None:
        def has_all() -> bool:
            with TRAIL.open("rb") as file:
                file.seek(self.offset)
                return file.read().count(f'"type":"{kind}"'.encode()) >= count

        wait_until(lambda: TRAIL.exists() and has_all(), f"{count} of the event {kind}")
        self.offset = TRAIL.stat().st_size


def kib(pid: int, file: str, key: str) -> int:
    return int(Path(f"/proc/{pid}/{file}").read_text().split(f"{key}:")[1].split()[0])


def family(pid: int) -> list[int]:
    children = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True).stdout
    return [pid, *(each for child in children.split() for each in family(int(child)))]


def cpu_seconds(pid: int) -> float:
    # The clock that clock_getcpuclockid() would give.
    return time.clock_gettime((~pid << 3) | 2)


def time_changes(title: str, change: Callable[[int], None]) -> None:
    times = []
    for edition in range(1, ROUNDS + 1):
        start = time.monotonic()
        change(edition)
        times.append((time.monotonic() - start) * 1000)
        time.sleep(0.3)
    print(f"{title}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


def measure(server: ApiServer, agent: int) -> None:
    trail, start = Trail(), time.monotonic()
    trail.await_events("attach", PODS)
    wait_until(lambda: len(server.watches) >= 3, "the watches")
    print(f"Start, until {PODS} pods are enforced: {time.monotonic() - start:.1f} s")
    time.sleep(1)
    print(f"  {dict(server.requests)}, {server.sent_bytes / 1e6:.1f} MB")

    def edit(name: str, edition: int, pods: int) -> None:
        server.put("configmaps", policy(name, edition))
        trail.await_events("reload", pods)

    def lock(edition: int) -> None:
        server.put("namespaces", namespace(edition, **{"egressctl/lockdown": "true"}))
        trail.await_events("lockdown", 1)

    time_changes("One pod's policy", lambda edition: edit("policy-0", edition, 1))
    time_changes(f"A policy that all {POLICIES} use", lambda edition: edit("base", edition, PODS))
    time_changes("The lockdown label", lock)

    time.sleep(BUSY_SECONDS / 2)
    for title, rate in ("Idle", 0), (f"{BUSY_RATE} other namespaces change a second", BUSY_RATE):
        spent, asked = cpu_seconds(agent), server.requests.total()
        for step in range(BUSY_SECONDS * BUSY_RATE):
            if rate:
                server.put("namespaces", namespace(PODS + step, step=str(step)))
            time.sleep(1 / BUSY_RATE)
        share = (cpu_seconds(agent) - spent) / BUSY_SECONDS
        print(f"{title}: {share:.1%} of a core, {server.requests.total() - asked} requests")

    together = sum(kib(pid, "smaps_rollup", "Pss") for pid in family(agent))
    print(f"The agent's peak: {kib(agent, 'status', 'VmHWM') * 1024 / 1e6:.0f} MB")
    print(f"With the daemon and its workers, at the end (PSS): {together * 1024 / 1e6:.0f} MB")


def main() -> None:
    prepare_node()
    server = ApiServer(ACCOUNT / "ca.crt", ACCOUNT / "key")
    for name in ["base", *(f"policy-{index}" for index in range(POLICIES - 1))]:
        server.put("configmaps", policy(name))
    for index in range(NAMESPACES):
        server.put("namespaces", namespace(index))
    print(f"{NAMESPACES} namespaces, {POLICIES} policies of {RULES} rules, {PODS} pods on the node")

    with ExitStack() as cleanup:
        cleanup.callback(CGROUPS.rmdir)
        for index in range(PODS):
            server.put("pods", start_pod(index, cleanup))
        environment = {
            "PATH": os.environ["PATH"],
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(server.server_port),
        }
        command = ["egressctl", "kube-agent", "--node", "lab"]
        log = cleanup.enter_context(LOG.open("w"))
        agent = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=log)
        cleanup.callback(agent.wait)
        cleanup.callback(agent.terminate)
        measure(server, agent.pid)


if __name__ == "__main__":
    main()

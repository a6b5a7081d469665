"""What judges requests, each with the same rule: GET and HEAD under one path of one site."""

import base64
import json
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from contenders import HERE, Instance
from network import ALLOWED, DNS, WORK, Lane, Namespace, run, spawn, succeeds

PORT = 8443
SITE = f"https://allowed.test:{PORT}"
RULE = f"GET,HEAD {SITE}/api/**"
STREAM_PORT = 8444
KEY = "sk-ant-api03-" + "Made0Up-For_TheBenchmark" * 3 + "0123456789abcdefghijkAA"
PART_BYTES = 8 << 20
AUTHORITY = Path("/run/lab/tls")


@dataclass
class Inspector:
    lane: Lane
    address: str = ALLOWED  # what its clients connect to
    pids: Callable[[], list[int]] = list
    log: Path | None = None
    key: str = KEY  # what its clients hold

    @property
    def credential(self) -> str:
        return f"x-api-key: {self.key}"

    def command(self, *words: str | Path) -> list[str | Path]:
        return ["in_cgroup", self.lane.name, *self.lane.client.enter, *words]

    def curl(self, path: str, *options: str, output: str = "/dev/null") -> list[str | Path]:
        way = ("--connect-to", f"::{self.address}:")
        return self.command("curl", "-sSfk", "-o", output, *way, *options, SITE + path)

    def check(self, title: str, blocks: bool = True) -> "Inspector":
        run(*self.curl("/api/small"))
        for command in self.curl("/other"), self.curl("/api/small", "-X", "DELETE"):
            if succeeds(*command) == blocks:
                sys.exit(f"{title}: a denied request {'passes' if blocks else 'fails'}")
        return self


def sample_text() -> bytes:
    """Prose, code and base64, which are what a scrubber searches."""
    root = HERE.parents[2]
    paths = sorted([*root.glob("docs/*.md"), *root.glob("userspace/policy/*.c")])
    text = b"".join(map(Path.read_bytes, paths))
    text += base64.b64encode(random.Random(1).randbytes(len(text) // 2))
    return (text * (PART_BYTES // len(text) + 1))[:PART_BYTES]


def start_nginx(server: Namespace, large_bytes: int) -> None:
    options = (
        "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=allowed.test"
        f" -CA {AUTHORITY}/ca.pem -CAkey {AUTHORITY}/ca.key -addext basicConstraints=CA:FALSE"
        f" -addext subjectAltName=DNS:allowed.test,IP:{ALLOWED} -keyout -"
    )
    (WORK / "site.pem").write_text(run("openssl", "req", *options.split()))
    (WORK / "nginx.conf").write_text((HERE / "nginx.conf").read_text().replace("@KEY@", KEY))
    (WORK / "text").write_bytes(sample_text())
    (WORK / "part").write_bytes(bytes(PART_BYTES))
    with (WORK / "large").open("w") as large:
        large.truncate(large_bytes)
    spawn(*server.enter, "nginx", "-e", "stderr", "-p", WORK, "-c", "nginx.conf")
    server.wait_for_port(PORT)


def fill_trust_store() -> None:
    """The lab's has one authority. A real one costs the relay and `run` time and memory."""
    with open("/etc/ssl/certs/ca-certificates.crt", "a") as store:
        for path in Path("/usr/share/ca-certificates/mozilla").glob("*.crt"):
            store.write(path.read_text())


def no_proxy(server: Namespace) -> Inspector:
    return Inspector(Lane(server)).check("no proxy", blocks=False)


def egressctl(server: Namespace, has_secret: bool = False) -> Inspector:
    lane = Lane(server)
    instance = Instance(lane.gateway)
    instance.directory.mkdir()
    (instance.directory / "daemon.conf").write_text(
        "event-rate = 1000000\nevent-burst = 1000000\nrotate-size = 16G\n"
    )
    target = ("--cgroup", lane.cgroup, "--netns", lane.client.path)
    rules = ["--allow", RULE, "--allow", f"GET https://allowed.test:{STREAM_PORT}/api/events"]
    if has_secret:
        (WORK / "key").write_text(KEY)
        rules += ["--secret", "KEY for allowed.test", "--secret-from", f"KEY=file:{WORK}/key"]
    instance.run("attach", *target, "--name", lane.name, *rules, "--resolver", DNS)
    run(*lane.command("cached-lookups"))
    log = instance.directory / "events.jsonl"
    inspector = Inspector(lane, ALLOWED, instance.pids, log).check("egressctl")
    if has_secret:
        status = json.loads(instance.run("status", "--json", lane.name))
        inspector.key = status["secrets"][0]["placeholder"]
    instance.share_core()
    return inspector


def reverse_proxy(server: Namespace, title: str, *command: str | Path) -> Inspector:
    """On the client's loopback, where the relay is too."""
    lane, log = Lane(server), WORK / f"{title}.log"
    pid = spawn(*lane.client.enter, *command, output=log)
    lane.client.wait_for_port(PORT)
    return Inspector(lane, "127.0.0.1", lambda: [pid], log).check(title)


def haproxy(server: Namespace) -> Inspector:
    return reverse_proxy(server, "HAProxy", "haproxy", "-db", "-f", HERE / "haproxy.cfg")


def mitmproxy(server: Namespace) -> Inspector:
    options = (
        f"--mode reverse:https://{ALLOWED}:{PORT} --listen-host 127.0.0.1 --listen-port {PORT}"
        f" --certs {WORK}/site.pem --set confdir={WORK}/mitmproxy --set keep_host_header=true"
        f" --set ssl_verify_upstream_trusted_ca={AUTHORITY}/ca.pem"
    )
    script = HERE / "mitmproxy_rule.py"
    return reverse_proxy(server, "mitmproxy", "mitmdump", *options.split(), "--scripts", script)

"""What a secret costs the relay: the same requests with one, and with none."""

import random
import statistics
import sys
from collections.abc import Callable
from functools import cached_property, partial

import inspectors
from contenders import HERE
from inspectors import KEY, STREAM_PORT, Inspector
from network import WORK, run, spawn
from relay import H2load, Relay, Work
from report import Spread

KEYED = partial(H2load, sends_key=True)
STREAM = (sys.executable, HERE / "event_stream.py")


class Brokering:
    def __init__(self, relay: Relay) -> None:
        self.relay = relay

    @cached_property
    def contenders(self) -> dict[str, Inspector]:
        ours = {
            "brokered": inspectors.egressctl(self.relay.site, has_secret=True),
            "inspected": inspectors.egressctl(self.relay.site),
        }
        for name, inspector in ours.items():
            # nginx says whether it got the key, and then echoes it.
            said = run(*inspector.curl("/api/key", "-H", inspector.credential, output="-"))
            if said != f"right {inspector.key}" or (inspector.key == KEY) == (name == "brokered"):
                sys.exit(f"{name}: the key is not exchanged and scrubbed as it should be: {said}")
        return ours

    def compare(self, title: str, work: Callable[[Inspector, float], Work]) -> None:
        rates: dict[str, list[float]] = {name: [] for name in self.contenders}
        for _ in range(self.relay.scale.brokering_rounds + 1):
            for name in random.sample(list(rates), len(rates)):
                rates[name].append(self.relay.take_turn(self.contenders[name], work).rate)
        ratio = Spread.of([a / b for a, b in zip(rates["brokered"], rates["inspected"])][1:])
        result = f"**{ratio.text(2)}** of the rate with no secret"
        self.relay.report.add(f"With a secret: {title}", result, "0.9", ratio.median >= 0.9)

    def rates(self) -> None:
        self.compare("small requests, HTTP/1.1", KEYED("/api/small", 64, "--h1", "-c4"))
        self.compare("small requests, HTTP/2", KEYED("/api/small", 64, "-m32"))
        self.compare("a download of text, HTTP/1.1", KEYED("/api/text", 1, "--h1"))
        self.compare("a download of text, HTTP/2", KEYED("/api/text", 1))

    def events(self) -> None:
        site, count = self.relay.site, self.relay.scale.repeats * 10
        spawn(*site.enter, *STREAM, "serve", str(STREAM_PORT), WORK / "site.pem")
        site.wait_for_port(STREAM_PORT)
        delays: dict[str, list[float]] = {name: [] for name in self.contenders}
        for _ in range(self.relay.scale.relay_rounds):
            for name, inspector in self.contenders.items():
                reader = (*STREAM, "read", inspector.address, str(STREAM_PORT), str(count))
                delays[name] += map(float, run(*inspector.command(*reader)).split())
        brokered, inspected = (statistics.median(own) * 1e6 for own in delays.values())
        self.relay.report.add(
            "With a secret: a streamed event's way from server to client",
            f"**{brokered:.0f} µs**, and {inspected:.0f} µs with none. Each of"
            f" {len(delays['brokered']):,} came before the next was sent",
            "None is held",
            True,
        )

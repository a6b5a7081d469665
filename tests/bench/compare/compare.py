#!/usr/bin/python3
"""Runs the benchmark, in a lab. docs/performance.md describes it."""

import argparse
import os
from pathlib import Path

from brokering import Brokering
from isolation import BRIEF_LOAD, CASES, FULL_LOAD, isolation
from lifecycle import Lifecycle
from network import WORK
from relay import Relay
from report import BRIEF, FULL, Report
from traffic import Traffic

# Those that leave nothing running come first.
LIFECYCLE_ROWS = {
    "start": Lifecycle.start,
    "broker": Lifecycle.broker,
    "rules": Lifecycle.rules,
    "fleet": Lifecycle.fleet,
}
TRAFFIC_ROWS = {
    "connections": Traffic.connections,
    "round-trips": Traffic.round_trips,
    "bulk": Traffic.bulk,
    "handshakes": Traffic.handshakes,
    "packet": Traffic.packet,
    "lookups": Traffic.lookups,
    "scaling": Traffic.scaling,
}
RELAY_ROWS = {
    "relay-start": Relay.start,
    "relay-memory": Relay.memory,
    "relay-http1": Relay.http1,
    "relay-http2": Relay.http2,
    "relay-bulk": Relay.bulk,
    "relay-connections": Relay.connections,
}
BROKERING_ROWS = {"secret-rates": Brokering.rates, "secret-events": Brokering.events}


def main() -> None:
    every_row = [*LIFECYCLE_ROWS, "isolation", *CASES, "relay", *RELAY_ROWS, *BROKERING_ROWS]
    every_row += TRAFFIC_ROWS
    parser = argparse.ArgumentParser(prog="compare", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(every_row))
    parser.add_argument("--brief", action="store_true", help="only show that every row works")
    options = parser.parse_args()
    rows = options.rows or every_row
    for row in set(rows) - set(every_row):
        parser.error(f"no row is named {row}; there are {', '.join(every_row)}")

    WORK.mkdir()
    scale, report = BRIEF if options.brief else FULL, Report()
    lifecycle = Lifecycle(scale, report)
    for row in filter(rows.__contains__, LIFECYCLE_ROWS):
        LIFECYCLE_ROWS[row](lifecycle)
    isolation(rows, FULL_LOAD if scale is FULL else BRIEF_LOAD, report)

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    traffic = Traffic(scale, report)
    relay = Relay(scale, report, traffic.server)
    for row in RELAY_ROWS if "relay" in rows else filter(rows.__contains__, RELAY_ROWS):
        RELAY_ROWS[row](relay)
    brokering = Brokering(relay)
    for row in filter(rows.__contains__, BROKERING_ROWS):
        BROKERING_ROWS[row](brokering)
    for row in filter(rows.__contains__, TRAFFIC_ROWS):
        TRAFFIC_ROWS[row](traffic)

    if options.brief:
        print("Every row ran. A brief pass is too short for its figures to mean anything.")
        return
    output = Path(os.environ["BUILD"])
    (output / "performance.md").write_text(report.table())
    if report.ratios:
        (output / "performance.svg").write_text(report.chart())
    print(f"Wrote {output}/performance.md{' and performance.svg' if report.ratios else ''}")


main()

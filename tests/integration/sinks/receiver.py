"""Usage: receiver.py [CERTIFICATE KEY CLIENT_CA]

Receives OTLP/HTTP logs on 127.0.0.1:4318, and refuses what OpenTelemetry's definitions lack.
Appends to `requests` and `records` in the current directory, one JSON object a line.

Each request first takes a line from the file `plan`, if there is one: a status with an optional
Retry-After, "hang", "hangup" or "partial". The file `limit` holds the most records it will take.
"""

import json
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from google.protobuf import json_format  # type: ignore
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as service  # type: ignore


def append(path: str, items: list[dict[str, Any]]) -> None:
    with open(path, "a", encoding="ascii") as file:
        file.write("".join(json.dumps(item) + "\n" for item in items))


def plain(value: Any) -> Any:
    if value.HasField("array_value"):
        return [plain(item) for item in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))


def flatten(attributes: Any) -> dict[str, Any]:
    flat = {pair.key: plain(pair.value) for pair in attributes}
    if len(flat) != len(attributes):
        raise ValueError("an attribute is repeated")
    return flat


def decode(body: bytes) -> list[dict[str, Any]]:
    request = json_format.Parse(body, service.ExportLogsServiceRequest())
    return [
        flatten(logs.resource.attributes)
        | flatten(record.attributes)
        | {
            "body": record.body.string_value,
            "event": record.event_name,
            "severity": record.severity_number,
            "time": record.time_unix_nano,
        }
        for logs in request.resource_logs
        for scope in logs.scope_logs
        for record in scope.log_records
    ]


def next_step() -> list[str]:
    plan = Path("plan")
    steps = plan.read_text().splitlines(keepends=True) if plan.exists() else []
    if not steps:
        return ["200"]
    plan.write_text("".join(steps[1:]))
    return steps[0].split()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def reply(self, status: int, body: str, retry_after: list[str]) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        for value in retry_after:
            self.send_header("Retry-After", value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self) -> None:
        records = decode(self.rfile.read(int(self.headers["Content-Length"])))
        step, *retry_after = next_step()
        limit = Path("limit")
        if limit.exists() and len(records) > int(limit.read_text()):
            step = "413"
        request = {"step": step, "path": self.path, "records": len(records), "at": time.monotonic()}
        append("requests", [request | dict(self.headers)])

        response = service.ExportLogsServiceResponse()
        if step == "partial":
            response.partial_success.rejected_log_records = 1
            response.partial_success.error_message = "too old\x1b[2J"
            step, records = "200", records[1:]
        if step == "hang":
            threading.Event().wait()
        elif step == "hangup":
            self.close_connection = True
        else:
            append("records", records if step == "200" else [])
            self.reply(int(step), json_format.MessageToJson(response), retry_after)


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 4318), Handler)
    if sys.argv[1:]:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=sys.argv[3])
        context.load_cert_chain(sys.argv[1], sys.argv[2])
        context.verify_mode = ssl.CERT_REQUIRED
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


if __name__ == "__main__":
    main()

"""A stand-in for Kubernetes's API server: lists in pages, watches and gets, and counts them."""

import json
import queue
import ssl
import threading
import uuid
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

Object = dict[str, Any]


def described(name: str, namespace: str | None, labels: dict[str, str], **members: Any) -> Object:
    """An object with the bulk that `kubectl apply` leaves in its metadata."""
    metadata: Object = {"name": name, "labels": labels}
    if namespace:
        metadata["namespace"] = namespace
    applied = json.dumps({"apiVersion": "v1", "metadata": metadata, **members})
    fields: Object = {"f:metadata": {"f:labels": {f"f:{key}": {} for key in labels}}}
    metadata |= {
        "uid": str(uuid.uuid4()),
        "creationTimestamp": "2026-01-01T00:00:00Z",
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied},
        "managedFields": [
            {
                "manager": "kubectl-client-side-apply",
                "operation": "Update",
                "apiVersion": "v1",
                "time": "2026-01-01T00:00:00Z",
                "fieldsType": "FieldsV1",
                "fieldsV1": fields,
            }
        ],
    }
    return {"metadata": metadata, **members}


class ApiServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, certificate: Path, key: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )
        self.lock = threading.Lock()
        self.objects: dict[str, dict[str, Object]] = defaultdict(dict)
        self.watches: dict[str, list[queue.SimpleQueue[Object]]] = defaultdict(list)
        self.version = 1
        self.requests: Counter[str] = Counter()
        self.sent_bytes = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def put(self, resource: str, item: Object) -> None:
        """Names are unique across namespaces here. Only a watch that is open hears of it."""
        with self.lock:
            self.version += 1
            item["metadata"]["resourceVersion"] = str(self.version)
            self.objects[resource][item["metadata"]["name"]] = item
            for watch in self.watches[resource]:
                watch.put({"type": "MODIFIED", "object": item})

    def handle_error(self, request: Any, client_address: Any) -> None:
        """The agent hangs up on its watches when it ends."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ApiServer

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def shown(self, item: Object) -> Object:
        return {"metadata": item["metadata"]} if "Metadata" in self.headers["Accept"] else item

    def reply(self, verb: str, status: int, body: Object) -> None:
        data = json.dumps(body, separators=(",", ":")).encode()
        with self.server.lock:
            self.server.requests[verb] += 1
            self.server.sent_bytes += len(data)
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def send_page(self, resource: str, query: dict[str, str]) -> None:
        with self.server.lock:
            items, version = list(self.server.objects[resource].values()), self.server.version
        start = int(query.get("continue", 0))
        end = start + int(query.get("limit", len(items)))
        metadata = {"resourceVersion": str(version), "continue": str(end) * (end < len(items))}
        page = [self.shown(item) for item in items[start:end]]
        self.reply("list", 200, {"metadata": metadata, "items": page})

    def send_changes(self, resource: str) -> None:
        changes: queue.SimpleQueue[Object] = queue.SimpleQueue()
        with self.server.lock:
            self.server.requests["watch"] += 1
            self.server.watches[resource].append(changes)
        self.send_response(200)
        self.end_headers()
        while change := changes.get():
            line = json.dumps(change | {"object": self.shown(change["object"])})
            self.wfile.write(line.encode() + b"\n")

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query, parts = dict(parse_qsl(url.query)), url.path.split("/v1/")[1].split("/")
        resource, *name = parts[2:] if len(parts) > 2 else parts
        if name:
            item = self.server.objects[resource].get(name[0])
            self.reply("get", 200 if item else 404, self.shown(item) if item else {})
        elif "watch" in query:
            self.send_changes(resource)
        else:
            self.send_page(resource, query)

    def do_POST(self) -> None:
        self.reply("write", 201, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    do_PATCH = do_POST

"""HTTP and HTTPS for any name, with certificates made on demand by the lab's authority."""

import email
import os
import re
import socket
import ssl
import subprocess
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote

import echoes
import exchanges
import github
import models
import sockets

HTTP_PORTS = (80, 8080)
HTTPS_PORTS = (443, 8443)
CONTENT_TYPES = {".html": "text/html", ".json": "application/json"}


class Certificates:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.contexts: dict[str, ssl.SSLContext] = {}
        self.lock = threading.Lock()

    def context(self, subject: str) -> ssl.SSLContext:
        """SUBJECT is `DNS:NAME` or `IP:ADDRESS`."""
        with self.lock:
            if subject not in self.contexts:
                self.contexts[subject] = self.issue(subject)
            return self.contexts[subject]

    def issue(self, subject: str) -> ssl.SSLContext:
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1"
            " -CA ca.pem -CAkey ca.key -keyout site.key -out site.pem -subj /O=lab"
            " -addext basicConstraints=CA:FALSE -addext"
        ).split()
        subprocess.run(
            [*command, f"subjectAltName={subject}"],
            cwd=self.directory,
            check=True,
            capture_output=True,
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.directory / "site.pem", self.directory / "site.key")
        context.sni_callback = self.choose  # type: ignore[assignment]  # The stub is too narrow.
        return context

    def choose(self, connection: ssl.SSLSocket, name: str | None, _: ssl.SSLContext) -> None:
        if name and re.fullmatch(r"[\w.-]+", name):
            connection.context = self.context(f"DNS:{name.lower()}")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, connection: socket.socket, ends: sockets.Ends, lab: Path) -> None:
        self.ends = ends
        self.lab = lab
        super().__init__(connection, (ends.client, ends.client_port), None)  # type: ignore[arg-type]

    def log_message(self, format: str, *args: object) -> None:
        """Requests are logged by `respond`, before the client has its answer."""

    def respond(self) -> None:
        host = re.sub(r":\d+$", "", self.headers.get("Host", self.ends.server))
        body = self.read_body()
        sockets.append_line(
            self.lab / "far/requests",
            f"method={self.command} host={host} path={self.path} server={self.ends.server}"
            f" src={self.ends.client} body={len(body)}",
        )
        path, _, query = self.path.partition("?")
        file = self.find_file(host, unquote(path))
        if github.is_playing(self.lab, host):
            github.Site(self, self.lab / "www", self.reply_as_git).respond(host, body)
        elif file:
            kind = CONTENT_TYPES.get(file.suffix, "application/octet-stream")
            self.reply(HTTPStatus.OK, file.read_bytes(), {"Content-Type": kind})
        elif api := models.find(host, path):
            self.reply_as_model(api, body)
        elif play := exchanges.find(path):
            play(self)
        elif path.startswith("/echo/"):
            echoes.respond(self, body, self.lab / "far/echoed")
        elif path.startswith("/git/"):
            self.reply_as_git(path, query, body)
        elif self.command in ("POST", "PUT"):
            self.reply(HTTPStatus.OK, f"received {len(body)}\n".encode())
        elif path == "/":
            self.reply(HTTPStatus.OK, f"hello from {host}\n".encode())
        elif path == "/redirect":
            self.reply(HTTPStatus.FOUND, b"", {"Location": unquote(query.removeprefix("to="))})
        elif match := re.fullmatch(r"/bytes/(\d+)", path):
            self.reply(HTTPStatus.OK, b"x" * int(match[1]))
        else:
            self.reply(HTTPStatus.NOT_FOUND, b"not found\n")

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.read_line(), 16):
            chunks.append(self.rfile.read(size))
            self.read_line()
        while self.read_line().strip():
            pass
        return b"".join(chunks)

    def read_line(self) -> bytes:
        if line := self.rfile.readline():
            return line
        raise ConnectionError("the body was cut short")

    def reply_as_git(self, path: str, query: str, body: bytes) -> None:
        variables = {
            "GIT_PROJECT_ROOT": str(self.lab / "www"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "anyone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        head, _, content = subprocess.run(
            ["git", "http-backend"], env=os.environ | variables, input=body, capture_output=True
        ).stdout.partition(b"\r\n\r\n")
        fields = email.message_from_bytes(head)
        status = HTTPStatus(int(fields.get("Status", "200")[:3]))
        self.reply(status, content, {"Content-Type": fields.get_content_type()})

    def reply_as_model(self, api: models.Api, body: bytes) -> None:
        if self.command == "POST":
            events = models.answer(api, self.headers, body, self.lab / "far/tool_calls")
            self.reply(HTTPStatus.OK, events, {"Content-Type": "text/event-stream"})
        else:
            # This status makes Codex give up its WebSocket at once.
            self.reply(HTTPStatus.UPGRADE_REQUIRED, b"")

    def find_file(self, host: str, path: str) -> Path | None:
        root = self.lab / "www"
        file = (root / host / path.lstrip("/")).resolve()
        if file.is_dir():
            file /= "index.html"
        return file if file.is_relative_to(root) and file.is_file() else None

    def reply(self, status: HTTPStatus, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in ({"Content-Type": "text/plain"} | (headers or {})).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


def servers(lab: Path) -> list[sockets.Server]:
    certificates = Certificates(lab / "tls")

    def http(connection: socket.socket, ends: sockets.Ends) -> None:
        Handler(connection, ends, lab)

    def https(connection: socket.socket, ends: sockets.Ends) -> None:
        context = certificates.context(f"IP:{ends.server}")
        with context.wrap_socket(connection, server_side=True) as secured:
            Handler(secured, ends, lab)

    return [
        *(sockets.tcp_server("::", port, http) for port in HTTP_PORTS),
        *(sockets.tcp_server("::", port, https) for port in HTTPS_PORTS),
    ]

"""Plays GitHub under its own names, while www/github/token holds the one token that it knows.

Repositories are www/github/OWNER/NAME.git. A push needs the token, and so does all of a repository
called `private` and all of the API. A page is the file www/HOST/PATH, or a redirect to what
PATH.redirect holds. A GraphQL operation is answered from www/api.github.com/graphql/NAME.
"""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path

LFS_DOWNLOADS = "github-cloud.githubusercontent.com"
LFS_UPLOADS = "github-cloud.s3.amazonaws.com"


def is_playing(lab: Path, host: str) -> bool:
    is_its_own = host.endswith(("github.com", ".githubusercontent.com", LFS_UPLOADS))
    return is_its_own and (lab / "www/github/token").exists()


@dataclass
class Site:
    handler: BaseHTTPRequestHandler
    www: Path
    reply_as_git: Callable[[str, str, bytes], None]

    def respond(self, host: str, body: bytes) -> None:
        path, _, query = self.handler.path.partition("?")
        git = re.fullmatch(r"(/[^/]+/[^/]+?)(?:\.git)?(/info/.+|/git-\w+-pack)", path)
        if host == "github.com" and git:
            self.serve_repository(git[1], git[2], query, body)
        elif host == "api.github.com" and not self.has_token():
            self.ask_for_token()
        elif host == LFS_UPLOADS:
            (self.www / LFS_DOWNLOADS).mkdir(exist_ok=True)
            (self.www / LFS_DOWNLOADS / Path(path).name).write_bytes(body)
            self.reply(HTTPStatus.OK, b"")
        elif path == "/graphql":
            name = re.match(
                r"\s*(?:fragment.*?)?(?:query|mutation) (\w+)", json.loads(body)["query"], re.S
            )
            self.serve_page(self.www / host / "graphql" / (name[1] if name else "unnamed"))
        elif self.handler.command == "GET":
            self.serve_page(self.www / host / path.lstrip("/"))
        else:
            self.reply(HTTPStatus.CREATED, b'{"number": 7}')

    def has_token(self) -> bool:
        scheme, _, given = self.handler.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            given = base64.b64decode(given).decode().partition(":")[2]
        return given == (self.www / "github/token").read_text().strip()

    def ask_for_token(self) -> None:
        challenge = {"WWW-Authenticate": 'Basic realm="GitHub"'}
        self.reply(HTTPStatus.UNAUTHORIZED, b'{"message": "Bad credentials"}', challenge)

    def serve_repository(self, repository: str, rest: str, query: str, body: bytes) -> None:
        is_write = "git-receive-pack" in rest + query or (
            rest.startswith("/info/lfs/") and json.loads(body).get("operation") != "download"
        )
        if (is_write or repository.endswith("/private")) and not self.has_token():
            self.ask_for_token()
        elif rest == "/info/lfs/objects/batch":
            self.serve_batch(body)
        elif rest == "/info/lfs/locks/verify":
            self.reply(HTTPStatus.OK, b'{"ours": [], "theirs": []}')
        else:
            self.reply_as_git(f"/github{repository}.git{rest}", query, body)

    def serve_batch(self, body: bytes) -> None:
        batch = json.loads(body)
        host = LFS_UPLOADS if batch["operation"] == "upload" else LFS_DOWNLOADS
        for item in batch["objects"]:
            item["authenticated"] = True
            item["actions"] = {batch["operation"]: {"href": f"https://{host}/{item['oid']}"}}
        self.reply(HTTPStatus.OK, json.dumps({"objects": batch["objects"]}).encode())

    def serve_page(self, file: Path) -> None:
        redirect = Path(f"{file}.redirect")
        if redirect.is_file():
            self.reply(HTTPStatus.FOUND, b"", {"Location": redirect.read_text().strip()})
        elif file.is_file():
            self.reply(HTTPStatus.OK, file.read_bytes())
        else:
            self.reply(HTTPStatus.NOT_FOUND, json.dumps({"message": f"No {file}"}).encode())

    def reply(self, status: HTTPStatus, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.handler.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | (headers or {})).items():
            self.handler.send_header(name, value)
        self.handler.send_header("Content-Length", str(len(body)))
        self.handler.end_headers()
        self.handler.wfile.write(body)

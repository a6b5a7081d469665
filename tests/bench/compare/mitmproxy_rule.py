"""The benchmark's rule, as a script for mitmproxy."""

from typing import Any


def requestheaders(flow: Any) -> None:
    request = flow.request
    if (
        request.host_header != "allowed.test:8443"
        or request.method not in ("GET", "HEAD")
        or not request.path.startswith("/api/")
    ):
        flow.kill()


def responseheaders(flow: Any) -> None:
    flow.response.stream = True

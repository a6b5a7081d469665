"""
Usage: calls.py serve PEM | calls.py call
A gRPC server on port 9444, which prints each method that it is asked for, and its client.
"""

import queue
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import]


def echo(messages: Iterator[bytes], context: Any) -> Iterator[bytes]:
    count = 0
    for count, message in enumerate(messages, 1):
        yield message
    context.set_trailing_metadata([("count", str(count))])


def fail(messages: Iterator[bytes], context: Any) -> None:
    context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")


class Service(grpc.GenericRpcHandler):  # type: ignore[misc]
    def service(self, call: Any) -> Any:
        print(call.method, flush=True)
        return grpc.stream_stream_rpc_method_handler(fail if "Fail" in call.method else echo)


def serve(pem: bytes) -> None:
    server = grpc.server(ThreadPoolExecutor(), [Service()])
    server.add_secure_port("[::]:9444", grpc.ssl_server_credentials([(pem, pem)]))
    server.start()
    server.wait_for_termination()


def call() -> None:
    channel = grpc.secure_channel("allowed.test:9444", grpc.ssl_channel_credentials())
    for method in "/lab.Open/Fail", "/lab.Closed/Echo":
        try:
            list(channel.stream_stream(method)(iter([b"secret"])))
        except grpc.RpcError as error:
            print(method, error.code().name, error.details())

    # Each message is sent only once the one before has come back.
    outbox: queue.Queue[bytes | None] = queue.Queue()
    replies = channel.stream_stream("/lab.Open/Echo")(iter(outbox.get, None))
    for size in 0, 1, 70_000, 3_000_000, 2:
        outbox.put(b"x" * size)
        assert next(replies) == b"x" * size
    outbox.put(None)
    assert not list(replies)
    print("/lab.Open/Echo", replies.code().name, dict(replies.trailing_metadata()))


if sys.argv[1] == "serve":
    serve(Path(sys.argv[2]).read_bytes())
else:
    call()

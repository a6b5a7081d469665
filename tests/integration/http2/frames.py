"""
Usage: frames.py SERVER_NETNS CLIENT_NETNS CLIENT_CGROUP ADDRESS PEM [TEST...]
Plays the client inside a sandbox and the server outside it, in step, with the relay between them.
The sandbox may read all of allowed.test:9443, and do anything under /open/ but /open/secret.
"""

import contextlib
import ctypes
import os
import re
import socket
import ssl
import struct
import sys
import unittest
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hpack  # type: ignore[import]

from ends import *

PORT = 9443
OK = [(":status", "200")]


def enter(netns: str) -> None:
    with open(netns) as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
            raise OSError(ctypes.get_errno(), "setns")


def request(method: str, path: str, *more: tuple[str, str], **pseudo: str) -> list[tuple[str, str]]:
    """An empty pseudo-header is left out."""
    pseudo = {"scheme": "https", "authority": f"allowed.test:{PORT}", "path": path} | pseudo
    return [(":method", method), *((f":{n}", v) for n, v in pseudo.items() if v), *more]


def relay_kilobytes() -> int:
    status = Path(f"/proc/{os.environ['RELAY_PID']}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0])


def accept() -> End:
    connection, _ = listener.accept()
    connection.settimeout(listener.gettimeout())
    return End(server_tls.wrap_socket(connection, server_side=True))


def wait_for_end(end: End) -> None:
    """Beneath TLS, which hides how the connection ended."""
    while socket.socket.recv(end.socket, 4096):
        pass


class Pair(unittest.TestCase):
    client: End
    server: End

    def open(self) -> None:
        with ThreadPoolExecutor() as pool:
            server = pool.submit(accept)
            connection = socket.create_connection((address, PORT), listener.gettimeout())
            self.client = End(client_tls.wrap_socket(connection, server_hostname="allowed.test"))
            self.server = server.result()
        for end in self.client, self.server:
            end.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.addCleanup(end.socket.close)
        self.client.socket.sendall(PREFACE)

    def connect(self, client: dict[int, int] = {}, server: dict[int, int] = {}) -> None:
        self.open()
        self.client.configure(client)
        self.assertEqual(self.server.read(len(PREFACE)), PREFACE)
        self.server.configure(server)
        self.assert_quiet()

    def assert_quiet(self) -> None:
        """Neither has been sent anything more. Twice, since a PING may overtake other frames."""
        for _ in range(2):
            self.client.send(PING, 0, 0, b"anything")
            self.server.send(PING, ACK, 0, self.server.expect(PING).payload)
            self.assertEqual(self.client.expect(PING).payload, b"anything")

    def forward(self, stream: int, fields: Fields, ends: bool = True) -> int:
        """Returns the server's number for the stream."""
        self.client.head(stream, fields, ends)
        got = self.server.expect(HEADERS)
        self.assertEqual((got.fields, got.ends), (fields, ends))
        return got.stream

    def reply(self, stream: int, theirs: int, fields: Fields = OK, ends: bool = True) -> None:
        self.server.head(theirs, fields, ends)
        got = self.client.expect(HEADERS, stream)
        self.assertEqual((got.fields, got.ends), (fields, ends))

    def assert_serves(self, stream: int) -> None:
        self.reply(stream, self.forward(stream, request("GET", "/")))

    def assert_refusal(self, stream: int, status: int, reason: str = "", text: str = "") -> None:
        fields = dict(self.client.expect(HEADERS, stream).fields)
        self.assertEqual(fields[":status"], str(status))
        self.assertIn(reason, fields["egressctl-reason"])
        self.assertIn(text, self.client.body(stream).decode())


class Verdicts(Pair):
    def test_each_stream_is_judged_and_the_others_go_on(self) -> None:
        self.connect()
        first = self.forward(1, request("GET", "/"))
        self.client.head(3, request("POST", "/refused"), ends=False)
        self.client.data(3, b"secret")
        self.assert_refusal(3, 403, "no-rule", "POST")
        self.assert_quiet()
        self.assertGreater(self.client.credit[3], 0)  # Some clients read only after sending all.
        self.client.head(5, request("HEAD", "/open/secret"))
        self.assertTrue(self.client.expect(HEADERS, 5).ends)
        self.assert_quiet()
        self.reply(1, first)

    def test_another_authority_or_an_override_is_refused(self) -> None:
        self.connect()
        cases = [
            ("wrong-name", request("GET", "/", authority=f"other.test:{PORT}")),
            ("wrong-name", request("GET", "/", authority="allowed.test")),
            ("wrong-name", request("GET", "/", ("host", f"other.test:{PORT}"))),
            ("wrong-name", request("GET", "/", ("host", f"other.test:{PORT}"), authority="")),
            ("", request("GET", "/", ("x-http-method-override", "DELETE"))),
            ("", request("GET", "/", ("x-original-url", "/open/secret"))),
        ]
        for index, (reason, fields) in enumerate(cases):
            self.client.head(2 * index + 1, fields)
            status = dict(self.client.expect(HEADERS).fields)
            self.assertRegex(status[":status"], "^40[03]$")
            self.assertIn(reason, status["egressctl-reason"])
            self.client.body(2 * index + 1)
        self.assert_quiet()
        self.forward(99, request("GET", "/", authority=f"Allowed.Test.:{PORT}"))

    def test_a_malformed_request_is_told_why(self) -> None:
        self.connect()
        length = ("content-length", "0")
        cases = [
            ("two Content-Length", request("POST", "/open/", length, length)),
            ("not a number", request("POST", "/open/", ("content-length", "+0"))),
            ("not its Content-Length", request("POST", "/open/", ("content-length", "5"))),
            ("Transfer-Encoding", request("POST", "/open/", ("transfer-encoding", "chunked"))),
            ("control character", request("GET", "/", ("a", "b\r\nhost: other.test"))),
            ("control character", request("GET", "/open/a\0b")),
            ("capital", request("GET", "/", ("Host", "other.test"))),
            ("repeated", request("GET", "/", (":path", "/open/secret"))),
            ("comes after", request("GET", "", ("a", "b"), (":path", "/"))),
            (":path", request("GET", "/ HTTP/1.1")),
            (":path", request("GET", "https://other.test/")),
            (":path", request("GET", "")),
            (":method", request("GET /open/secret", "/")),
            (":scheme", request("GET", "/", scheme="http")),
            (":authority", request("GET", "/", authority="")),
            (":authority", request("GET", "/", authority=f"other.test@allowed.test:{PORT}")),
            ("tunnel", request("CONNECT", "", scheme="")),
            ("tunnel", request("CONNECT", "/open/", protocol="connect-udp")),
            ("no WebSockets", request("CONNECT", "/open/", protocol="websocket")),
        ]
        for index, (text, fields) in enumerate(cases):
            with self.subTest(text):
                self.client.head(2 * index + 1, fields)
                self.assert_refusal(2 * index + 1, 400, "malformed", text)
        self.assert_quiet()
        self.assert_serves(99)

    def test_large_heads_pass_up_to_the_limits(self) -> None:
        self.connect()
        large, many = [("cookie", "x" * 60000)] * 2, [("a", "b")] * 996
        self.reply(1, self.forward(1, request("GET", "/", *large)), OK + large)
        self.forward(3, request("GET", "/", *many))
        for stream, fields in (5, large * 2), (7, many + [("c", "d")]):
            self.client.head(stream, request("GET", "/", *fields))
            self.assert_refusal(stream, 431, "malformed")
        self.assert_quiet()

    def test_a_body_must_have_its_length_and_plain_trailers(self) -> None:
        self.connect()
        for stream, body in (1, b"four"), (3, b""):
            self.forward(stream, request("POST", "/open/", ("content-length", "3")), ends=False)
            self.client.data(stream, body, ends=True)
            self.assert_refusal(stream, 400, "malformed", "Content-Length")
            self.assertEqual(self.server.expect(RESET).code, CANCEL)
        self.forward(5, request("POST", "/open/"), ends=False)
        self.client.head(5, [("x-http-method-override", "DELETE")])
        self.assert_refusal(5, 400, "malformed", "trailer")
        self.server.expect(RESET)

    def test_a_read_may_end_with_empty_data_and_no_other(self) -> None:
        self.connect()
        self.client.head(1, request("GET", "/"), ends=False)
        self.client.data(1, b"")
        self.client.data(1, b"", ends=True)
        self.assertTrue(self.server.expect(HEADERS).ends)
        self.client.head(3, request("GET", "/"), ends=False)
        self.client.data(3, b"secret", ends=True)
        self.assert_refusal(3, 403)
        self.client.head(5, request("GET", "/"), ends=False)
        self.client.head(5, [("a", "secret")])
        self.assert_refusal(5, 403)
        self.assert_quiet()

    def test_a_get_that_never_ends_still_goes_out(self) -> None:
        self.connect()
        self.forward(1, request("GET", "/open/"), ends=False)

    def test_a_websocket_needs_more_than_read(self) -> None:
        self.connect(server={ENABLE_CONNECT: 1})
        self.client.head(1, request("CONNECT", "/", protocol="websocket"))
        self.assert_refusal(1, 403)
        theirs = self.forward(3, request("CONNECT", "/open/ws", protocol="websocket"), ends=False)
        self.reply(3, theirs, ends=False)
        self.client.data(3, b"there")
        self.server.data(theirs, self.server.body(theirs, 5) + b" and back", ends=True)
        self.assertEqual(self.client.body(3), b"there and back")


class Streams(Pair):
    def test_requests_do_not_wait_for_the_servers_settings_which_the_client_gets(self) -> None:
        self.open()
        self.client.configure({INITIAL_WINDOW: 1 << 20})
        self.server.read(len(PREFACE))
        self.client.head(1, request("DELETE", "/"))
        self.forward(3, request("GET", "/"))
        self.assertEqual(self.server.settings[ENABLE_PUSH], 0)
        self.assertEqual(self.server.settings[INITIAL_WINDOW], 1 << 20)
        self.server.configure({MAX_STREAMS: 7, ENABLE_CONNECT: 1})
        self.assertEqual(self.client.next_frame()[:2], (SETTINGS, 0))
        self.assertEqual([self.client.settings[n] for n in (MAX_STREAMS, ENABLE_CONNECT)], [7, 1])
        self.assert_refusal(1, 403)

    def test_fields_keep_their_order_and_their_flags(self) -> None:
        self.connect()
        secret = hpack.NeverIndexedHeaderTuple("x-key", "secret")
        fields = [("b", "1"), ("a", ""), ("b", "2"), secret]
        self.client.head(1, request("GET", "/@scope%2fname?a=%20", *fields))
        self.server.head(1, OK + list(self.server.expect(HEADERS).fields[4:]))
        echoed = self.client.expect(HEADERS).fields[1:]
        self.assertEqual(echoed, fields)
        self.assertIsInstance(echoed[-1], hpack.NeverIndexedHeaderTuple)

    def test_interim_replies_and_trailers_pass_in_order(self) -> None:
        self.connect(client={INITIAL_WINDOW: 4})
        theirs = self.forward(1, request("POST", "/open/", ("expect", "100-continue")), ends=False)
        self.reply(1, theirs, [(":status", "100")], ends=False)
        self.client.socket.sendall(
            frame(DATA, PADDED, 1, b"\2up\0\0") + self.client.head_frames(1, [("sum", "1")], True)
        )
        self.assertEqual(self.server.body(theirs, 2), b"up")
        self.assertEqual(self.server.expect(HEADERS).fields, [("sum", "1")])
        self.reply(1, theirs, [(":status", "103"), ("link", "</a>")], ends=False)
        self.reply(1, theirs, ends=False)
        self.server.data(theirs, b"down")  # Trailers need no credit.
        self.server.head(theirs, [("sum", "2")])
        self.assertEqual(self.client.body(1, 4), b"down")
        self.assertEqual(self.client.expect(HEADERS).fields, [("sum", "2")])
        self.assert_quiet()

    def test_an_early_reply_comes_whole_before_its_reset(self) -> None:
        self.connect()
        theirs = self.forward(1, request("POST", "/open/"), ends=False)
        self.server.socket.sendall(
            self.server.head_frames(theirs, [(":status", "413")], ends=False)
            + frame(DATA, END_STREAM, theirs, b"too large")
            + frame(RESET, 0, theirs, number(NO_ERROR))
        )
        self.client.expect(HEADERS)
        self.assertEqual(self.client.body(1), b"too large")
        self.assertEqual(self.client.expect(RESET).code, NO_ERROR)

    def test_an_upload_goes_on_after_its_reply(self) -> None:
        self.connect()
        theirs = self.forward(1, request("POST", "/open/"), ends=False)
        self.reply(1, theirs)
        self.client.data(1, b"late", ends=True)
        self.assertEqual(self.server.body(theirs), b"late")
        self.assert_quiet()

    def test_a_reset_keeps_its_code(self) -> None:
        self.connect()
        self.server.send(RESET, 0, self.forward(1, request("GET", "/")), number(CALM_DOWN))
        self.assertEqual(self.client.expect(RESET, 1).code, CALM_DOWN)
        theirs = self.forward(3, request("GET", "/"))
        self.client.send(RESET, 0, 3, number(CANCEL))
        self.assertEqual(self.server.expect(RESET, theirs).code, CANCEL)

    def test_stalled_streams_block_no_other(self) -> None:
        self.connect(client={INITIAL_WINDOW: 1000})
        self.client.send(WINDOW, 0, 0, number(1 << 20))
        stalled = self.forward(1, request("GET", "/"))
        self.reply(1, stalled, ends=False)
        self.server.data(stalled, bytes(1000))
        self.client.body(1, 1000)
        self.assert_quiet()
        self.assertEqual(self.server.window(stalled), 0)

        other = self.forward(3, request("GET", "/"))
        self.reply(3, other, ends=False)
        self.client.send(WINDOW, 0, 3, number(500_000))
        self.assert_quiet()
        self.assertEqual(self.server.window(other), 501_000)
        self.server.data(other, bytes(10000), ends=True)
        self.assertEqual(len(self.client.body(3)), 10000)

    def test_what_came_before_a_window_was_known_waits_for_it(self) -> None:
        self.open()
        self.client.configure({})
        self.server.read(len(PREFACE))
        self.server.configure({INITIAL_WINDOW: 3})
        while self.server.next_frame()[:2] != (SETTINGS, ACK):
            pass
        theirs = self.forward(1, request("POST", "/open/"), ends=False)
        self.client.data(1, b"abcdef")
        self.client.head(1, [("sum", "1")])
        self.assertEqual(self.server.body(theirs, 3), b"abc")
        self.server.send(WINDOW, 0, theirs, number(3))
        self.assertEqual(self.server.body(theirs, 3), b"def")
        self.assertTrue(self.server.expect(HEADERS).ends)

    def test_the_servers_limit_on_streams_holds(self) -> None:
        self.connect()
        first = self.forward(1, request("GET", "/"))
        self.server.configure({MAX_STREAMS: 1})
        while self.server.next_frame()[:2] != (SETTINGS, ACK):
            pass
        self.client.head(3, request("GET", "/"))
        self.assertEqual(self.client.expect(RESET, 3).code, REFUSED_STREAM)
        self.assert_quiet()
        self.reply(1, first)
        self.assert_serves(5)


class Connections(Pair):
    def test_only_the_server_answers_a_ping_and_never_sees_its_bytes(self) -> None:
        self.connect()
        self.client.send(PING, 0, 0, b"a secret")
        ping = self.server.expect(PING).payload
        self.assertNotEqual(ping, b"a secret")
        self.assert_serves(1)
        self.server.send(PING, ACK, 0, ping)
        self.assertEqual(self.client.expect(PING).payload, b"a secret")

    def test_goaway_lets_one_stream_finish_and_the_other_be_retried(self) -> None:
        self.connect()
        first = self.forward(1, request("GET", "/"))
        self.forward(3, request("GET", "/"))
        self.server.send(GOAWAY, 0, 0, number(first) + number(NO_ERROR) + b"restart")
        self.assertEqual(self.client.expect(GOAWAY).payload[4:], number(NO_ERROR) + b"restart")
        self.assertEqual(self.client.expect(RESET, 3).code, REFUSED_STREAM)
        self.reply(1, first)
        self.client.drain()

    def test_a_half_close_passes_and_the_reply_still_comes(self) -> None:
        self.connect()
        theirs = self.forward(1, request("GET", "/"))
        socket.socket.shutdown(self.client.socket, socket.SHUT_WR)
        wait_for_end(self.server)
        self.reply(1, theirs)

    def test_a_reset_connection_resets_the_other(self) -> None:
        for closes_client in True, False:
            self.connect()
            self.forward(1, request("GET", "/"))
            one, other = (self.client, self.server)[:: 1 if closes_client else -1]
            one.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            one.socket.close()
            self.assertRaises(ConnectionResetError, wait_for_end, other)

    def test_a_reply_that_the_servers_end_cuts_short_does_not_look_whole(self) -> None:
        self.connect()
        theirs = self.forward(1, request("GET", "/"))
        self.reply(1, theirs, ends=False)
        self.server.data(theirs, b"half")
        self.server.socket.close()
        data = [(f.payload, f.ends) for f in self.client.drain() if f.kind == DATA]
        self.assertEqual(data, [(b"half", False)])

    def test_a_bad_reply_is_a_502(self) -> None:
        self.connect()
        for stream, fields in (1, [("a", "b")]), (3, OK + [("a", "x" * 50000)] * 3):
            self.server.head(self.forward(stream, request("GET", "/")), fields, ends=False)
            self.assert_refusal(stream, 502)
            self.server.expect(RESET)
        promise = number(2) + self.server.encoder.encode(request("GET", "/pushed"))
        self.server.send(PUSH, END_HEADERS, self.forward(5, request("GET", "/")), promise)
        frames = self.client.drain()
        self.assertEqual([f.fields[0][1] for f in frames if f.kind in (HEADERS, PUSH)], ["502"])


class Floods(Pair):
    def flood(self, end: End, pieces: Iterable[bytes]) -> None:
        """Until the relay hangs up or stops reading. Nothing is read meanwhile."""
        Path(f"/proc/{os.environ['RELAY_PID']}/clear_refs").write_text("5")  # forgets the peak
        before = relay_kilobytes()
        end.socket.settimeout(0.3)
        with contextlib.suppress(OSError):
            for piece in pieces:
                end.socket.sendall(piece)
        self.assertLess(relay_kilobytes() - before, 8192)
        self.connect()
        self.assert_serves(1)

    def test_pings_and_settings(self) -> None:
        for piece in frame(PING, 0, 0, bytes(8)), frame(SETTINGS, 0, 0):
            for side in "client", "server":
                self.connect()
                self.flood(getattr(self, side), [piece * 500] * 4000)

    def test_continuations(self) -> None:
        self.connect()
        self.client.send(HEADERS, 0, 1)
        self.flood(self.client, [frame(CONTINUATION, 0, 1, b"\0\1a\1b" * 3000)] * 2000)

    def test_rapid_resets(self) -> None:
        self.connect()
        self.client.head(1, request("GET", "/"))
        block = self.client.encoder.encode(request("GET", "/"))
        pieces = (
            frame(HEADERS, END_HEADERS | END_STREAM, stream, block)
            + frame(RESET, 0, stream, number(CANCEL))
            for stream in range(3, 200_000, 2)
        )
        self.flood(self.client, pieces)

    def test_refusals_that_are_never_read(self) -> None:
        """Those of gRPC need no credit, and each repeats its path."""
        self.connect()
        grpc = ("content-type", "application/grpc")
        pieces = (
            self.client.head_frames(stream, request("POST", f"/{stream}{'~' * 900}", grpc), True)
            for stream in range(1, 80_000, 2)
        )
        self.flood(self.client, pieces)

    def test_interim_replies_that_hpack_inflates(self) -> None:
        self.connect()
        theirs = self.forward(1, request("GET", "/"))
        fields = [(":status", "103"), *[("link", "x" * 4000)] * 30]
        self.server.head(theirs, fields, ends=False)
        self.flood(self.server, [self.server.head_frames(theirs, fields, False) * 1000] * 500)

    def test_a_download_that_is_never_read(self) -> None:
        self.connect(client={INITIAL_WINDOW: 1 << 30})
        self.client.send(WINDOW, 0, 0, number(1 << 30))
        theirs = self.forward(1, request("GET", "/"))
        self.reply(1, theirs, ends=False)
        self.assert_quiet()
        self.flood(self.server, [frame(DATA, 0, theirs, bytes(FRAME_SIZE))] * 4000)


server_netns, client_netns, cgroup, address, pem = sys.argv[1:6]
server_tls, client_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
server_tls.load_cert_chain(pem)
client_tls.load_verify_locations("sandbox-ca.pem")
for context in server_tls, client_tls:
    context.set_alpn_protocols(["h2"])

# A socket stays in the cgroup where it was made, and so do those that it accepts.
enter(server_netns)
listener = socket.create_server((address, PORT))
listener.settimeout(20 * int(os.environ.get("LAB_SLOWDOWN", 1)))
enter(client_netns)
Path(cgroup, "cgroup.procs").write_text("0")
socket.getaddrinfo("allowed.test", PORT)
unittest.main(argv=["frames", *sys.argv[6:]])

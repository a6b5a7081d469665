"""One end of an HTTP/2 connection, frame by frame, with no rule enforced."""

import socket
import struct
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import hpack  # type: ignore[import]

DATA, HEADERS, PRIORITY, RESET, SETTINGS, PUSH, PING, GOAWAY, WINDOW, CONTINUATION = range(10)
END_STREAM, ACK, END_HEADERS, PADDED = 1, 1, 4, 8
ENABLE_PUSH, MAX_STREAMS, INITIAL_WINDOW, ENABLE_CONNECT = 2, 3, 4, 8
NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR, REFUSED_STREAM, CANCEL, CALM_DOWN = 0, 1, 2, 7, 8, 11

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
FRAME_SIZE = 16384

Fields = Sequence[tuple[str, str]]


class Frame(NamedTuple):
    kind: int
    flags: int
    stream: int
    payload: bytes
    fields: Fields = ()

    @property
    def ends(self) -> bool:
        return bool(self.flags & END_STREAM)

    @property
    def code(self) -> int:
        return int.from_bytes(self.payload[4:8] if self.kind == GOAWAY else self.payload, "big")


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def number(value: int) -> bytes:
    return value.to_bytes(4, "big")


class End:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder(1 << 24)
        self.held_acks: list[bytes] | None = []  # until it has sent its own SETTINGS
        self.settings: dict[int, int] = {}
        self.credit: Counter[int] = Counter()  # beyond the initial windows

    def send(self, kind: int, flags: int, stream: int, payload: bytes = b"") -> None:
        self.socket.sendall(frame(kind, flags, stream, payload))

    def configure(self, settings: dict[int, int]) -> None:
        self.send(SETTINGS, 0, 0, b"".join(struct.pack(">HI", *pair) for pair in settings.items()))
        self.socket.sendall(b"".join(self.held_acks or ()))
        self.held_acks = None

    def head_frames(self, stream: int, fields: Fields, ends: bool) -> bytes:
        block = self.encoder.encode(fields, huffman=False)
        starts = range(0, len(block) or 1, FRAME_SIZE)
        return b"".join(
            frame(
                CONTINUATION if start else HEADERS,
                (ends and not start) | (END_HEADERS if start == starts[-1] else 0),
                stream,
                block[start : start + FRAME_SIZE],
            )
            for start in starts
        )

    def head(self, stream: int, fields: Fields, ends: bool = True) -> None:
        self.socket.sendall(self.head_frames(stream, fields, ends))

    def data(self, stream: int, payload: bytes, ends: bool = False) -> None:
        self.send(DATA, ends, stream, payload)
        self.credit.subtract({0: len(payload), stream: len(payload)})

    def window(self, stream: int) -> int:
        initial = self.settings.get(INITIAL_WINDOW, 65535)
        return min(65535 + self.credit[0], initial + self.credit[stream])

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data))):
                raise EOFError
            data += more
        return data

    def next_frame(self) -> Frame:
        header = self.read(9)
        kind, flags, stream = struct.unpack(">BBI", header[3:])
        result = Frame(kind, flags, stream, self.read(int.from_bytes(header[:3], "big")))
        if kind == HEADERS:
            rest = b"" if flags & END_HEADERS else self.next_frame().payload
            return result._replace(fields=self.decoder.decode(result.payload + rest))
        if kind == CONTINUATION and not flags & END_HEADERS:
            return result._replace(payload=result.payload + self.next_frame().payload)
        if kind == SETTINGS and not flags & ACK:
            self.settings |= {n: value for n, value in struct.iter_unpack(">HI", result.payload)}
            if self.held_acks is None:
                self.send(SETTINGS, ACK, 0)
            else:
                self.held_acks.append(frame(SETTINGS, ACK, 0))
        if kind == WINDOW:
            self.credit[stream] += result.code
        return result

    def expect(self, kind: int, stream: int | None = None) -> Frame:
        """The next frame, apart from settings and credit."""
        while (result := self.next_frame()).kind != kind:
            assert result.kind in (SETTINGS, WINDOW), f"wanted kind {kind}, got {result}"
        assert stream in (None, result.stream), f"wanted stream {stream}, got {result}"
        return result

    def body(self, stream: int, size: int | None = None) -> bytes:
        """To its end, or so many bytes."""
        data = b""
        while len(data) != size:
            part = self.expect(DATA, stream)
            data += part.payload
            if part.ends:
                break
        return data

    def drain(self) -> list[Frame]:
        """All that comes before the connection's end."""
        frames = []
        try:
            while True:
                frames.append(self.next_frame())
        except (EOFError, ConnectionError):
            return frames

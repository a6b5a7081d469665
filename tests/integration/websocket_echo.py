"""Usage: websocket_echo.py ADDRESS PORT. Echoes each message, one connection at a time."""

import socket
import sys

from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, CloseConnection, Message, Request

listener = socket.create_server((sys.argv[1], int(sys.argv[2])))
while True:
    connection, _ = listener.accept()
    protocol = WSConnection(ConnectionType.SERVER)
    with connection:
        while data := connection.recv(65536):
            protocol.receive_data(data)
            for event in protocol.events():
                if isinstance(event, Request):
                    connection.sendall(protocol.send(AcceptConnection()))
                elif isinstance(event, Message):
                    connection.sendall(protocol.send(event))
                elif isinstance(event, CloseConnection):
                    connection.sendall(protocol.send(event.response()))

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Usage: echo_server.py NAME DESCRIPTOR...

Serves on inherited dual-stack sockets. Each datagram, and each line on a connection, is answered
with "NAME CLIENT-ADDRESS TEXT", where TEXT is what came. Two lines are special:

    upload N      N bytes follow; TEXT is their SHA-256
    download N    N zero bytes follow the answer

A run of the tests starts more than a thousand of these servers. With asyncio each would take four
times as long to start, so this is a plain event loop that imports little.
"""

import selectors
import socket
import sys
from selectors import EVENT_READ, EVENT_WRITE

CHUNK = 1 << 18
selector = selectors.DefaultSelector()


def answer(client: str, text: bytes) -> bytes:
    return f"{sys.argv[1]} {client.removeprefix('::ffff:')} ".encode() + text


def sha256(data: bytearray) -> str:
    import hashlib  # It loads OpenSSL, which few servers come to need.
    return hashlib.sha256(data).hexdigest()


class Session:
    """One connection. It reads no more until all of its answers are sent."""

    def __init__(self, connection: socket.socket, client: str) -> None:
        self.connection = connection
        self.client = client
        self.received = bytearray()
        self.unsent = bytearray()
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        selector.register(connection, EVENT_READ, self.serve)

    def serve(self, connection: socket.socket) -> None:
        try:
            if not self.unsent:
                data = connection.recv(CHUNK)
                if not data:
                    raise EOFError
                self.received += data
                self.answer_requests()
            if self.unsent:
                del self.unsent[:connection.send(self.unsent)]
        except BlockingIOError:
            pass
        except (OSError, EOFError):
            selector.unregister(connection)
            connection.close()
            return
        selector.modify(connection, EVENT_WRITE if self.unsent else EVENT_READ, self.serve)

    def answer_requests(self) -> None:
        while end := self.received.find(b"\n") + 1:
            line = bytes(self.received[:end])
            verb, _, size = line.partition(b" ")
            if verb == b"upload":
                start, end = end, end + int(size)
                if len(self.received) < end:
                    return
                line = f"{sha256(self.received[start:end])}\n".encode()
            del self.received[:end]
            self.unsent += answer(self.client, line)
            if verb == b"download":
                self.unsent += bytes(int(size))


def accept(listener: socket.socket) -> None:
    connection, client = listener.accept()
    Session(connection, client[0])


def serve_datagram(listener: socket.socket) -> None:
    text, [(level, kind, packet_info)], _, client = listener.recvmsg(65535, 256)
    # The answer must come from the address that was asked, by whichever device the route says.
    source = packet_info[:16] + bytes(4)
    listener.sendmsg([answer(client[0], text)], [(level, kind, source)], 0, client)


def main() -> None:
    for word in sys.argv[2:]:
        listener = socket.socket(fileno=int(word))
        listener.setblocking(False)
        selector.register(listener, EVENT_READ,
                          accept if listener.type == socket.SOCK_STREAM else serve_datagram)
    while True:
        for key, _ in selector.select():
            try:
                key.data(key.fileobj)
            except OSError as error:
                print(error, file=sys.stderr)


if __name__ == "__main__":
    main()

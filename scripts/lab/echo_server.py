# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Usage: echo_server.py NAME DESCRIPTOR...

Serves on inherited dual-stack sockets. Each datagram, and each line on a connection, is answered
with "NAME CLIENT-ADDRESS TEXT", where TEXT is what came. Two lines are special:

    upload N      N bytes follow; TEXT is their SHA-256
    download N    N zero bytes follow the answer
"""

import asyncio
import hashlib
import socket
import sys
from contextlib import closing, suppress
from functools import partial


def answer(name: str, client: str, text: bytes) -> bytes:
    return f"{name} {client.removeprefix('::ffff:')} ".encode() + text


async def serve_connection(name: str, reader: asyncio.StreamReader,
                           writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
        while line := await reader.readline():
            verb, _, size = line.partition(b" ")
            if verb == b"upload":
                digest = hashlib.sha256(await reader.readexactly(int(size)))
                line = f"{digest.hexdigest()}\n".encode()
            writer.write(answer(name, writer.get_extra_info("peername")[0], line))
            if verb == b"download":
                writer.write(bytes(int(size)))
            await writer.drain()


def serve_datagram(name: str, listener: socket.socket) -> None:
    text, [(level, kind, packet_info)], _, client = listener.recvmsg(65535, 256)
    # The answer must come from the address that was asked, by whichever device the route says.
    source = packet_info[:16] + bytes(4)
    listener.sendmsg([answer(name, client[0], text)], [(level, kind, source)], 0, client)


async def serve(name: str, listeners: list[socket.socket]) -> None:
    for listener in listeners:
        if listener.type == socket.SOCK_STREAM:
            await asyncio.start_server(partial(serve_connection, name), sock=listener, backlog=4096)
        else:
            asyncio.get_running_loop().add_reader(listener, serve_datagram, name, listener)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], [socket.socket(fileno=int(word)) for word in sys.argv[2:]]))

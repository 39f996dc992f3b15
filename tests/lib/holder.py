# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Usage: holder.py CLIENT VIP SEEN-AS COUNT

Opens that many connections from the address CLIENT, and asks on each. Once all are open, and again
on each SIGUSR1, it prints how many each backend has answered. One process may have only so many.
"""

import json
import signal
import socket
import sys
from collections import Counter

IP_BIND_ADDRESS_NO_PORT = 24
BATCH = 500


def connect(client, vip):
    connection = socket.socket()
    connection.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
    connection.bind((client, 0))
    connection.connect((vip, 7000))
    return connection


def ask(connections, seen_as):
    for connection in connections:
        connection.send(b"%d\n" % connection.fileno())
    for connection in connections:
        name, *rest = connection.recv(256).decode().split()
        assert rest == [seen_as, str(connection.fileno())], rest
        yield name


def main(client, vip, seen_as, count):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    held = [connect(client, vip) for _ in range(int(count))]
    while True:
        print(json.dumps(Counter(name for start in range(0, len(held), BATCH)
                                 for name in ask(held[start:start + BATCH], seen_as))), flush=True)
        signal.sigwait([signal.SIGUSR1])


if __name__ == "__main__":
    main(*sys.argv[1:])

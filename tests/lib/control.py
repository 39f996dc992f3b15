# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Requests whose status and headers matter, and a way to keep the daemon in the middle of one."""

import http.client
import json
import os
import socket
from collections import namedtuple
from contextlib import closing, contextmanager

from lab import wait_for

Answer = namedtuple("Answer", "status body etag")


def send(balancer, method, path, body=None, **headers):
    """Gives the connection, without waiting for the answer."""
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(str(balancer.control_socket))
    connection.request(method, path, None if body is None else json.dumps(body),
                       {name.replace("_", "-"): value for name, value in headers.items()})
    return connection


def receive(connection):
    with closing(connection):
        response = connection.getresponse()
        return Answer(response.status, json.load(response), response.getheader("ETag"))


def ask(*request, **headers):
    return receive(send(*request, **headers))


@contextmanager
def held_reload(balancer):
    """A reload of the file as it is now, which is stuck reading it until the block ends.

    Gives its connection. The file is a pipe meanwhile.
    """
    def open_pipe():
        try:
            return os.open(balancer.config_file, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return None

    text = balancer.config_file.read_bytes()
    balancer.config_file.unlink()
    os.mkfifo(balancer.config_file)
    connection = send(balancer, "POST", "/v1/reload")
    with open(wait_for(open_pipe, "the daemon to read its file"), "wb") as pipe:
        balancer.config_file.unlink()
        balancer.config_file.write_bytes(text)
        yield connection
        pipe.write(text)

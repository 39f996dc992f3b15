# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Watching a balancer: its metrics, a terminal, and captures."""

import http.client
import re
import signal
from contextlib import closing, contextmanager

from lab import BUILD, HALBACH, Connection, run, wait_for


def fetch(host, port, path, method="GET"):
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = Connection(host, "127.0.0.1", port).socket
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def scrape(balancer, port=9465):
    lines = fetch(balancer, port, "/metrics")[1].splitlines()
    return {name.removeprefix("halbach_"): float(value)
            for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


class Terminal:
    def __init__(self, host, command, columns=120, rows=12):
        self.host = host
        self.tmux("new-session", "-d", "-x", columns, "-y", rows, "env", "LANG=C.UTF-8",
                  f"HALBACH_SOCKET={host.control_socket}", f"PATH={BUILD}:/usr/bin:/bin",
                  "sh", "-c", command + '; echo "ended with $?"; read -r _')

    def tmux(self, *words):
        return self.host.run("tmux", "-u", "-f", "/dev/null", "-S", self.host.directory / "tmux",
                             *words).stdout

    def wait(self, pattern):
        return wait_for(lambda: re.search(pattern, self.tmux("capture-pane", "-p"), re.M), pattern)


def start_capture(balancer, *options):
    log = balancer.directory / "capture.log"
    log.unlink(missing_ok=True)
    process = balancer.spawn(HALBACH, "capture", "--output", balancer.directory / "out.pcapng",
                             *options, log=log.name)
    wait_for(lambda: "capturing" in log.read_text(), "the capture to begin")
    return process


@contextmanager
def capturing(balancer, *options, fields=()):
    """Gives a list that is then filled with each packet's comment and fields."""
    process, packets = start_capture(balancer, *options), []
    yield packets
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    shown = run("tshark", "-n", "-r", balancer.directory / "out.pcapng", "-T", "fields",
                *(f"-e{field}" for field in ("frame.comment", *fields))).stdout
    packets += [tuple(line.split("\t")) for line in shown.splitlines()]

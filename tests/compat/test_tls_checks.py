# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""HTTPS checks give back their sockets and their memory, however they end.

libcurl 8.9 and later close a TLS connection in the background, after its transfer is gone.
scripts/compat runs this in Debian 13, with a daemon that is built with AddressSanitizer.
"""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from checking import (CHECK_PORT, certificate, check_counts, http_answer, read_request, respond,
                      server, wait_for_checks)
from lab import VIP4, wait_for
from scenario import service, write_config

pytestmark = pytest.mark.lab(backends=1)

CHECKS = 30


def hang(_, stop):
    stop.wait(60)


def answer_and_hang(connection, stop):
    """It never acknowledges the end of the TLS session, which libcurl waits for."""
    read_request(connection)
    respond(connection)
    stop.wait(60)


def descriptors(balancer):
    """What the daemon has open, but for BPF objects, which come and go with services."""
    targets = []
    for path in Path(f"/proc/{balancer.daemon.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(os.readlink(path).split(":[")[0])
    return sorted(target for target in targets if "bpf" not in target)


@pytest.fixture
def checking(lab):
    """Yields the secure server's wrapper, and a function that sets the check by a reload.

    Afterwards the daemon must hold what it held before, and exit with nothing leaked.
    """
    balancer, [backend] = lab.balancer, lab.backends
    ca_file, secured = certificate(backend.directory, "site.test")
    backend.receive()

    def configure(**check):
        write_config(balancer, {"web": service([backend], vips=[VIP4], ports=[CHECK_PORT], check={
            "type": "https", "host": "site.test", "ca_file": ca_file, "interval": "100ms", **check,
        } if check else "none")}, flows=1000)
        balancer.api("POST", "/v1/reload")

    balancer.start()
    configure()
    # The first check opens what all later ones share.
    configure(timeout="1s")
    wait_for_checks(balancer, "failed", 1)
    configure()
    before = descriptors(balancer)
    yield secured, configure
    configure()
    with suppress(TimeoutError):
        wait_for(lambda: len(descriptors(balancer)) <= len(before), "the sockets to be closed")
    assert len(descriptors(balancer)) <= len(before), (before, descriptors(balancer))
    assert balancer.stop(signal.SIGTERM) == 0, balancer.log()


@pytest.mark.parametrize("answer", [http_answer(), answer_and_hang], ids=["closing", "hanging"])
def test_checks_that_pass(lab, checking, answer):
    secured, configure = checking
    with server(lab.backends[0], secured(answer)):
        configure(timeout="5s")
        wait_for_checks(lab.balancer, "passed", CHECKS)


@pytest.mark.parametrize("stage", ["handshake", "answer"])
def test_checks_that_time_out(lab, checking, stage):
    secured, configure = checking
    with server(lab.backends[0], hang if stage == "handshake" else secured(hang)):
        configure(timeout="300ms")
        wait_for_checks(lab.balancer, "failed", CHECKS)


@pytest.mark.parametrize("stage", ["handshake", "answer"])
def test_checks_that_a_reload_cancels(lab, checking, stage):
    secured, configure = checking
    waiting = []

    def note_and_hang(connection, stop):
        waiting.append(connection)
        hang(connection, stop)

    before = check_counts(lab.balancer)["failed"]
    with server(lab.backends[0], note_and_hang if stage == "handshake" else secured(note_and_hang)):
        for number in range(CHECKS):
            configure(timeout="30s", path=f"/{number}")
            waiting.clear()
            wait_for(lambda: waiting, "a check to be under way")
        configure()
        assert check_counts(lab.balancer)["failed"] == before

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A wrong key, a replay, rubbish, and a peer that is slow: none changes anything."""

import os
import random
import socket
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from bench.feeder import Feeder, Traffic
from lab import Connection, wait_for
from packet.frames import BALANCER, mac
from scenario import assert_unmoved, held_flows, service
from syncing import (SYNC_PORT, configure, counted, wait_for_count, wait_for_news, wait_for_state,
                     warnings)

pytestmark = pytest.mark.lab(balancers=2)

HELLO_SIZE = 48


def dial(host, balancer):
    return closing(Connection(host, balancer.address[4], SYNC_PORT).socket)


def listen(host, port=SYNC_PORT):
    listener = host.socket(socket.AF_INET, socket.SOCK_STREAM)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.settimeout(30)
    listener.bind(("", port))
    listener.listen()
    return listener


def read_to_end(stream):
    received = b""
    with suppress(ConnectionResetError):
        while chunk := stream.recv(65536):
            received += chunk
    return received


def test_a_wrong_key_is_named_and_a_reload_ends_it(lab):
    first, second = lab.balancers
    second.key_file.write_text("a key that is not the other's\n")
    configure(lab, {"echo": service(lab.backends)})
    lab.route_vips([first])
    with held_flows(lab, 20) as flows:
        for balancer, peer in ((first, second), (second, first)):
            assert "another key" in wait_for_state(balancer, peer, "refused")["reason"]
        assert second.cli("status")["flows"]["tracked"] == 0
        second.key_file.write_text(first.key_file.read_text())
        second.cli("reload")
        wait_for_count(second, 20)
        assert_unmoved(flows)


def test_rubbish_and_idle_connections_neither_displace_a_peer_nor_pile_up(lab):
    first, second = lab.balancers
    generator = random.Random(1)
    configure(lab, {"echo": service(lab.backends)})
    wait_for_news(first, second)
    descriptors = len(os.listdir(f"/proc/{first.daemon.pid}/fd"))
    with dial(lab.backends[0], first) as stranger:
        assert read_to_end(stranger) == b""
    with ExitStack() as held:
        for number in range(200):
            with suppress(ConnectionError):
                stream = held.enter_context(dial(second, first))
                start = stream.recv(HELLO_SIZE) if number % 2 else b""
                stream.sendall(start + generator.randbytes(generator.choice((0, 7, 100, 100_000))))
        assert len(os.listdir(f"/proc/{first.daemon.pid}/fd")) < descriptors + 20
    lab.route_vips([first])
    with held_flows(lab, 20):
        wait_for_count(second, 20)
    assert warnings(first) == warnings(second) == ""


def test_a_recorded_connection_is_of_no_use_to_either_side(lab):
    """The first dials a port on the second's host, from which the test passes it all on."""
    first, second = lab.balancers
    services = {"hidden-name": service(lab.backends)}
    configure(lab, services, [second])
    with listen(second, SYNC_PORT + 1) as listener:
        configure(lab, services, [first], sync={**first.sync_with(lab.balancers),
                                                "port": SYNC_PORT + 1})
        recorded = {"asked": b"", "fed": b""}

        def relay(asker, feeder):
            for name, source, target in (("asked", asker, feeder), ("fed", feeder, asker)):
                source.setblocking(False)
                with suppress(BlockingIOError):
                    target.sendall(data := source.recv(65536))
                    recorded[name] += data
            return first.peers()[second.address[4]]["state"] == "synced"

        with listener.accept()[0] as asker, dial(first, second) as feeder:
            wait_for(lambda: relay(asker, feeder), "a dump")
        assert len(recorded["fed"]) > 500 and b"hidden-name" not in recorded["fed"]
        with listener.accept()[0] as asker:
            asker.sendall(recorded["fed"])
            wait_for_state(first, second, "refused")
    with suppress(ConnectionResetError), dial(first, second) as feeder:
        feeder.sendall(recorded["asked"])
        assert len(read_to_end(feeder)) < 100


def test_a_port_that_is_taken_is_named_on_both_sides(lab):
    first, second = lab.balancers
    with listen(second) as listener:
        configure(lab, {"echo": service(lab.backends)})
        assert f"cannot listen on TCP port {SYNC_PORT}" in warnings(second)

        def answer_as_another_server():
            with listener.accept()[0] as asker, suppress(ConnectionError):
                asker.recv(HELLO_SIZE)
                asker.sendall(b"SSH-2.0-OpenSSH\r\n")
                read_to_end(asker)
            return "not Halbach" in warnings(first)

        wait_for(answer_as_another_server, "a complaint")
    wait_for_news(first, second)


@pytest.mark.thorough
def test_a_peer_that_stops_reading_holds_up_nothing_and_catches_up(lab):
    def resident():
        status = Path(f"/proc/{first.daemon.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) << 10

    first, second = lab.balancers
    first.ip(f"link set eth0 address {mac(BALANCER)}")
    configure(lab, {"echo": service(lab.backends, ports=[80])}, flows=1_500_000)
    wait_for_news(first, second)
    before = resident()
    with second.paused(), first.entered():
        feeder = Feeder(first.xdp_program(), first.link()["ifindex"], Traffic(flows=1_500_000))
        for _ in range(2):
            feeder.run(1_500_000, in_order=True)
        first.cli("backend", "drain", "echo", lab.backends[0].address[4])
        assert resident() < before + (12 << 20)
    wait_for(lambda: counted(second) > 1_495_000, "the peer to catch up", timeout=60, pause=0.5)

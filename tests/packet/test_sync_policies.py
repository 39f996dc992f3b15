# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What peers share of the policies."""

from collections import Counter

import pytest

from lab import wait_for

from .clients import Connection, address, connect, quic_long, quic_short
from .frames import backend
from .harness import pool, service
from .twins import twins

pytestmark = pytest.mark.heavy

SERVICES = {
    "persist": service(pool(2), ports=[80], persist="1h"),
    "nat": service(pool(2), ports=[81], persist="1h", forward="nat"),
    "both": service(pool(4), ports=[82], persist="1h", balance="least-connections"),
    "least": service(pool(2), ports=[83], balance="least-connections"),
    "quic": service(pool(8), ports=[84], quic=True),
    "limited": service(pool(2), ports=[85], rate_limit="10/h"),
    "plain": service(pool(2), ports=[86]),
}


@pytest.fixture(scope="module")
def pair():
    with twins(SERVICES, persist_clients=2000, quic_ids=2000) as made:
        for each in made:
            each.hear()
        yield made


def places(bench, clients, port):
    return {client: connect(bench, client, port=port).backend for client in clients}


def blocks(bench):
    return {each["prefix"]: each["until"] is None for each in bench.host.api("GET", "/v1/blocks")}


@pytest.mark.parametrize("name, port", [("persist", 80), ("nat", 81)])
def test_persistent_clients(pair, name, port):
    first, second = pair
    before = places(first, [address(number, 4 + number % 2 * 2) for number in range(40)], port)
    second.hear()
    for each in pair:
        each.change("add", name, *pool(8)[2:])
    assert all(each["at_peer"]
               for each in second.host.api("GET", f"/v1/flows?service={name}")["clients"])
    assert places(second, before, port) == before


def test_balancers_that_have_chosen_differently_come_to_agree(pair):
    first, second = pair
    clients = [address(number) for number in range(40)]
    with first.cut_off():
        assert places(first, clients, 82) != places(second, clients[::-1], 82)
    wait_for(lambda: places(first, clients, 82) == places(second, clients, 82), "agreement")


def test_a_peers_connections_count(pair):
    first, second = pair
    first.change("drain", "least", backend(12))
    assert set(places(first, map(address, range(20)), 83).values()) == {11}
    first.change("enable", "least", backend(12))
    second.hear()
    second.sweep()
    assert Counter(places(second, map(address, range(20, 40)), 83).values()) == {12: 20}


def test_learnt_quic_ids(pair):
    first, second = pair
    flow = Connection(first, address(1), "udp", 84)
    home = flow.send(data=quic_long(0, b"a client"))
    flow.send(data=quic_long(2, b"a server"))
    second.hear()
    assert {Connection(second, address(number), "udp", 84).send(data=quic_short(b"a server"))
            for number in range(12)} == {home}


def test_a_client_has_one_allowance_in_the_fleet(pair):
    counts = []
    for bench, other in (pair, pair[::-1], pair):
        counts.append(sum(bool(connect(bench, address(1), port=85).backend) for _ in range(4)))
        other.hear()
    assert counts == [4, 4, 2]


def test_blocks_spread_and_the_later_command_wins(pair):
    first, second = pair
    first.cli("block", "32.9.0.1", "32.9.0.2", "32.9.0.3")
    wait_for(lambda: len(blocks(second)) == 3, "the blocks")
    assert not connect(second, "32.9.0.1", port=86).backend
    with first.cut_off():
        second.cli("unblock", "32.9.0.1")
        first.cli("block", "32.9.0.2", "--for", "1h")
        second.cli("block", "32.9.0.4")
        second.host.stop()
        second.host.start()
    expected = {"32.9.0.2": False, "32.9.0.3": True, "32.9.0.4": True}
    wait_for(lambda: blocks(first) == blocks(second) == expected, "the same blocks")
    assert connect(first, "32.9.0.1", port=86).backend


def count_blocks(bench):
    return bench.host.api("GET", "/v1/status")["clients"]["blocks"]


def change_blocks(bench, action, numbers):
    bench.host.api("POST", f"/v1/blocks/{action}", {"prefixes": list(map(address, numbers))})


@pytest.fixture
def plain_pair():
    with twins({"plain": service(pool(2))}) as made:
        for each in made:
            each.hear()
        yield made


@pytest.mark.thorough
def test_a_full_list_changes_while_a_peer_is_away(plain_pair):
    first, second = plain_pair
    change_blocks(first, "add", range(30_000, 30_000 + 65_536))
    wait_for(lambda: count_blocks(second) == 65_536, "the blocks")
    second.host.stop()
    change_blocks(first, "remove", range(30_000, 60_000))
    change_blocks(first, "add", range(30_000))
    second.host.start()
    wait_for(lambda: blocks(second) == blocks(first), "the same blocks", timeout=30)
    assert count_blocks(first) == 65_536


def test_an_unblock_ends_a_block_that_has_not_arrived_yet(plain_pair):
    first, second = plain_pair
    with first.cut_off():
        second.host.stop()
        change_blocks(first, "add", [1, 2])
        second.host.start()
        change_blocks(second, "remove", [1])
    wait_for(lambda: blocks(first) == blocks(second) == {address(2): True}, "one block", timeout=30)


@pytest.mark.thorough
def test_a_peers_block_that_cannot_be_stored_is_tried_again(plain_pair):
    first, second = plain_pair
    obstacle = second.host.state_directory / "spare.json.new"
    obstacle.mkdir()
    change_blocks(first, "add", [1])
    wait_for(lambda: "1 blocks of peers do not hold" in str(second.host.api("GET", "/v1/status")),
             "the warning", timeout=30)
    obstacle.rmdir()
    wait_for(lambda: count_blocks(second) == 1, "the block", timeout=30)

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""NAT sessions that one balancer has told another of, packet by packet."""

import time

import pytest

from lab import LAN, wait_for

from .frames import ACK, FIN, ROUTER, RST, SYN
from .harness import SYNC_ADDRESSES, sync_settings
from .nat_harness import NAT, STANDING, WAYS, Session, numbered_ends
from .reference import TCP, UDP
from .twins import twins

# The first test is not, so that Linux 6.1 runs the code that only sync has.
heavy = pytest.mark.heavy
SOURCES = [LAN.address(family, 5) for family in (4, 6)]


def nat_twins(**settings):
    return twins(STANDING, nat={"sessions": 2000, "source": SOURCES}, **settings)


def test_a_peer_carries_on_in_both_directions_and_hands_back():
    with nat_twins() as (first, second):
        sessions = [Session(first, way.ends(protocol)).open()
                    for way in WAYS for protocol in (TCP, UDP)]
        second.hear()
        assert len(second.maps.sessions) == len(sessions)
        assert all(each["at_peer"] for each in second.cli("flows")["flows"])
        for index, session in enumerate(sessions):
            session.bench = second
            session.send(index % 4 < 2, data=b"the first packet")
            session.exchange()
        first.wait_for_counts(0, len(sessions))
        for session in sessions[::2]:
            session.bench = first
            session.close()
        second.wait_for_counts(len(sessions) // 2, 0)


@heavy
def test_a_proxy_header_that_is_still_due_is_sent_by_the_peer():
    with nat_twins() as (first, second):
        session = Session(first, NAT._replace(proxy="v1").ends()).open()
        second.hear()
        session.bench = second
        assert session.request(data=b"hello").data.startswith(b"PROXY TCP4 ")


@heavy
def test_two_that_cannot_reach_each_other_hand_out_different_ports():
    with nat_twins() as pair:
        for twin in pair:
            twin.hear()
        with pair[1].cut_off():
            pair[1].host.ip("address flush dev sync0")
            pair[1].reload()
            sessions = [Session(pair[number % 2], numbered_ends(number)).open()
                        for number in range(1500)]
            pair[1].host.ip(f"address add {SYNC_ADDRESSES[1]}/24 dev sync0")
        assert len({each.inner for each in sessions}) == len(sessions)
        for twin in pair:
            twin.wait_for_counts(750, 750)
        for number, session in enumerate(sessions):
            session.bench = pair[1 - number % 2]
            session.exchange()


@heavy
def test_a_close_is_put_together_from_what_each_has_seen():
    with nat_twins() as (first, second):
        session = Session(first, NAT.ends()).open()
        second.hear()
        session.request(FIN | ACK)
        session.bench = second
        session.reply(FIN | ACK)
        for twin in (first, second):
            wait_for(lambda: [each["state"] for each in twin.cli("flows")["flows"]] == ["closed"],
                     "the close")


@heavy
def test_a_new_connection_on_the_same_ports_replaces_the_old_one():
    with nat_twins() as (first, second):
        Session(first, NAT.ends()).open().close()
        second.hear()
        session = Session(first, NAT.ends(), client_seq=1 << 30).open()
        second.wait_for_counts(0, 1)
        session.bench = second
        session.exchange()


@heavy
def test_handshakes_are_not_shared_and_sessions_that_have_gone_meanwhile_go():
    with nat_twins() as (first, second):
        Session(first, numbered_ends(0)).open()
        for number in range(1, 100):
            Session(first, numbered_ends(number)).request(SYN)
        second.hear()
        assert len(second.maps.sessions) == 1
        second.host.kill()
        first.maps.sessions.clear()
        second.host.start()
        second.wait_for_counts(0, 0)


@heavy
@pytest.mark.thorough
def test_sessions_that_each_takes_for_the_others_outlast_a_new_connection_between_them():
    """Two records that cross on the wire leave them so."""
    with nat_twins() as (first, second):
        kept = [Session(first, numbered_ends(number)).open() for number in range(30)]
        second.hear()
        with second.maps.restored():
            for session in kept:
                session.bench = second
                session.request()
            first.wait_for_counts(0, len(kept))
            second.host.kill()
        second.host.start()
        # Sessions that nobody has any more go within a round through the table.
        with first.maps.restored():
            for number in range(30, 60):
                Session(first, numbered_ends(number)).open()
            second.hear()
            first.host.kill()
        first.host.start()
        wait_for(lambda: len(second.maps.sessions) <= len(kept), "the others to go")
        for twin in (first, second):
            for session in kept:
                session.bench = twin
                session.exchange()


@heavy
@pytest.mark.thorough
def test_a_stray_datagram_at_a_peer_does_not_end_a_session_that_is_in_use():
    """Most requests leave their session's time as it is, so the stray one seems the latest."""
    with nat_twins() as (first, second):
        for twin in (first, second):
            twin.hear()
        with second.cut_off():
            session, stray = (Session(twin, NAT.ends(UDP)).open() for twin in (first, second))
            assert session.inner != stray.inner
            first.maps.sessions.age(1)
        first.hear()
        session.exchange()


@heavy
def test_a_later_connection_at_a_peer_replaces_the_one_that_had_its_ports():
    """The record of the earlier one waits in a socket, and arrives after the later one began."""
    with nat_twins() as (first, second):
        for twin in (first, second):
            twin.hear()
        with second.cut_off():
            ended = Session(first, NAT.ends()).open()
            time.sleep(0.5)
            later = Session(second, NAT.ends()).open()
            assert ended.inner != later.inner
        for twin in (first, second):
            twin.hear()
        for twin in (second, first):
            later.bench = twin
            later.exchange()


@heavy
def test_silent_sessions_are_shared_when_sync_is_turned_on_and_outlast_a_resize():
    with nat_twins(syncs=False) as pair:
        sessions = [Session(pair[0], numbered_ends(number)).open() for number in range(1000)]
        for twin in pair:
            twin.reload(sync=sync_settings(twin.host))
        pair[1].wait_for_counts(0, len(sessions))
        pair[1].reload(nat={"sessions": 5000, "source": SOURCES})
        pair[1].hear()
        for session in sessions:
            session.bench = pair[1]
            session.exchange()


@heavy
def test_a_syn_flood_keeps_out_neither_a_peers_sessions_nor_real_clients():
    with nat_twins() as (first, second):
        for number in range(1000, 9000):
            Session(second, numbered_ends(number)).attempt(False, SYN)
        sessions = [Session(first, numbered_ends(number)).open() for number in range(200)]
        second.hear()
        sessions += [Session(second, numbered_ends(number)).open() for number in range(200, 400)]
        for session in sessions:
            session.bench = second
            session.exchange()


@heavy
def test_behind_ecmp_replies_keep_their_own_router_and_a_late_reset_counts():
    with twins(STANDING) as (first, second):
        second.reload(nat={"sessions": 2000, "source": SOURCES})
        first.hear()
        session = Session(first, NAT.ends()).open()
        for twin in (second, first):
            twin.hear()
        session.bench, session.router = second, 99
        session.request(data=b"by another router")
        first.wait_for_counts(0, 1)
        session.seqs[0] += 1 << 20
        session.bench, session.router = first, ROUTER
        session.reply()

        def is_reset():
            session.bench = second
            session.request(RST, seq=session.seqs[0])
            return second.cli("flows")["flows"][0]["state"] == "closed"

        wait_for(is_reset, "the reset to count")

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""NAT when its ports or its table run short."""

import itertools
import socket
from contextlib import ExitStack, suppress

import pytest

from lab import LAN, VIPS, endpoint

from .frames import ACK, BALANCER, RST, SYN, backend, ethernet, packed
from .harness import LONG, service
from .nat_harness import DNAT, NAT, SECOND_ADDRESS, SERVER, SERVER_PORT, Session, numbered_ends
from .reference import TCP, UDP, Dropped

PORTS = 16
NUMBERS = itertools.count()


def fresh(protocol=TCP, way=NAT):
    return numbered_ends(next(NUMBERS) % (1 << 24), protocol, way.port)


def assert_no_port(bench, protocol=TCP):
    bench.assert_drops(ethernet(fresh(protocol).packet(SYN)), "nat_ports_full")


def assert_takes_port_of(sessions, protocol=TCP):
    """Gives the session that has lost it."""
    with sessions[0].bench.counting(sessions_opened=1, sessions_reclaimed=1):
        new = sessions[0].bench.connect(fresh(protocol))
    [loser] = [each for each in sessions if each.inner == new.inner]
    return loser


def test_every_port_is_used_before_they_run_out_and_another_source_adds_more(nat):
    nat.leave_ports(PORTS)
    sessions = [nat.connect(fresh()) for _ in range(PORTS)]
    assert {each.inner.source_port for each in sessions} == set(range(0x10000 - PORTS, 0x10000))
    assert {each.inner.source for each in sessions} == {packed(LAN.address(4, BALANCER))}
    assert_no_port(nat)
    nat.connect(fresh(UDP))
    nat.leave_ports(PORTS, source=[LAN.address(4, BALANCER), SECOND_ADDRESS])
    more = [nat.connect(fresh()) for _ in range(PORTS)]
    assert {each.inner.source for each in more} == {packed(SECOND_ADDRESS)}
    assert_no_port(nat)
    for session in sessions + more:
        session.exchange()


def test_a_closed_connections_port_is_reused_soon_unless_the_backend_remembers_it(nat):
    nat.leave_ports(5)
    staying, backend_first, at_once, client_first, reset = (nat.connect(fresh()) for _ in range(5))
    backend_first.close(backend_first=True)
    at_once.close_at_once()
    with nat.host.paused():
        client_first.close()
        reset.reply(RST)
        assert_no_port(nat)
    nat.maps.sessions.age(5)
    losers = {assert_takes_port_of([client_first, reset]) for _ in range(2)}
    assert losers == {client_first, reset}
    with nat.counting(no_session=1):
        reset.attempt(False)
    nat.maps.sessions.age(90)
    assert_no_port(nat)
    nat.maps.sessions.age(40)
    assert {nat.connect(fresh()).inner for _ in range(2)} == {backend_first.inner, at_once.inner}
    staying.exchange()


def test_a_udp_session_keeps_its_port_while_an_answer_may_come(nat):
    nat.leave_ports(3)
    lasting = nat.connect(fresh(UDP))
    answered, unanswered = Session(nat, fresh(UDP)), Session(nat, fresh(UDP))
    unanswered.request()
    answered.exchange()
    nat.maps.sessions.age(25)
    assert_no_port(nat, UDP)
    nat.maps.sessions.age(5)
    assert nat.connect(fresh(UDP)).inner == unanswered.inner
    nat.maps.sessions.age(80)
    assert_no_port(nat, UDP)
    answered.reply()
    lasting.exchange()


def test_a_dns_client_gives_up_its_port_once_all_is_answered(nat):
    nat.leave_ports(1)
    nat.arrange(own=service([endpoint(backend(SERVER), 5353)], ports=[53], forward="nat"))
    first, second, third = (Session(nat, fresh(UDP)._replace(port=53)) for _ in range(3))

    def assert_waits(session, seconds):
        nat.maps.sessions.age(seconds)
        with nat.counting(nat_ports_full=1):
            session.attempt(False)

    first.exchange()
    first.request()
    first.exchange()
    assert_waits(second, 20)
    first.reply()
    assert_waits(second, 0)
    nat.maps.sessions.age(2)
    second.exchange()
    second.request()
    assert_waits(third, 25)
    nat.maps.sessions.age(5)
    third.exchange()
    assert first.inner == second.inner == third.inner


@pytest.mark.heavy
def test_a_session_that_has_not_left_the_old_table_gives_way_too(nat):
    nat.leave_ports(1, sessions=4000)
    session = nat.connect(fresh())
    with ExitStack() as stack:
        with nat.maps.sessions.hidden():
            # Some of these find no room, and so the old table stays.
            for _ in range(1500):
                Session(nat, fresh(way=DNAT)).attempt(False, SYN)
            nat.arrange({"sessions": 1000})
            stack.enter_context(nat.host.paused())
            nat.maps.sessions.clear_new()
        # Only now, since a resize may take longer than a closed session keeps its port.
        session.close()
        assert_no_port(nat)
        nat.maps.sessions.age(5)
        assert_takes_port_of([session])


@pytest.mark.parametrize("protocol", [TCP, UDP])
def test_a_port_on_which_the_host_has_a_socket_is_left_to_it(nat, protocol):
    nat.leave_ports(2)
    kind = socket.SOCK_STREAM if protocol == TCP else socket.SOCK_DGRAM
    with nat.host.socket(socket.AF_INET, kind) as own:
        own.bind(("", 0xffff))
        own.setblocking(False)
        own.connect_ex((backend(SERVER), SERVER_PORT))
        ports = set()
        for _ in range(30):
            with suppress(Dropped):
                ports.add(Session(nat, fresh(protocol)).request(SYN).ends.source_port)
            nat.maps.sessions.clear()
        assert ports == {0xfffe}


def test_a_balancer_without_nat_has_no_tables_for_it(bench):
    bench.serve(service())
    names = "hb_sessions", "hb_old_sessions", "hb_requests", "hb_old_requests", "hb_replies"
    assert {bench.program.maps[name].entries for name in names} == {1}


def fill(bench, way, limit):
    """Opens sessions until one is dropped."""
    sessions = []
    with suppress(Dropped):
        while len(sessions) < limit:
            sessions.append(bench.connect(fresh(way=way)))
    return sessions


def half_open(bench, way):
    """None if its SYN is dropped."""
    session = Session(bench, fresh(way=way))
    with suppress(Dropped):
        session.request(SYN)
        session.reply(SYN | ACK)
        return session


@pytest.mark.heavy
@pytest.mark.parametrize("rated", [
    pytest.param(10_000, marks=pytest.mark.sessions(10_000)),
    pytest.param(200_000, marks=[*LONG, pytest.mark.sessions(200_000)])])
def test_the_table_takes_its_rated_sessions_and_then_names_the_drop(nat, rated, record_property):
    nat.arrange({"source": [VIPS.address(4, 100 + each) for each in range(16)]})
    for way in (NAT, DNAT):
        nat.maps.sessions.clear()
        before = nat.maps.counters()
        sessions = fill(nat, way, 2 * rated)
        moved = sum(each.inner.source_port != each.outer.source_port for each in sessions[:rated])
        record_property(str(way), f"first drop at {len(sessions) / rated:.1%} of {rated}" + (
            f"; {moved / rated:.1%} had their port changed" if way == DNAT else ""))
        counted = nat.maps.counters() - before
        assert (counted["nat_sessions_full"], counted["sessions_reclaimed"]) == (1, 0)
        assert nat.open_flows() == len(sessions) >= rated
        for session in sessions[::5]:
            session.exchange()


@pytest.mark.heavy
def test_nearly_all_of_many_ports_are_used_before_the_first_drop(nat, record_property):
    ports = 400
    nat.leave_ports(ports)
    before = nat.maps.counters()
    used = len(fill(nat, NAT, ports + 1))
    record_property("ports", f"first drop at {used / ports:.1%} of {ports}")
    assert 0.9 * ports < used <= ports
    assert nat.maps.counters() - before == {"sessions_opened": used, "nat_ports_full": 1}


@pytest.mark.heavy
@pytest.mark.parametrize("way, ports", [(NAT, 30_000), (NAT, 500), (DNAT, 30_000)],
                         ids=["slots", "ports", "dnat"])
def test_a_syn_flood_displaces_no_connection_and_real_clients_get_in(nat, way, ports,
                                                                     record_property):
    """The backend answers the flood. A real handshake lasts for 20 of its SYNs."""
    nat.leave_ports(ports)
    sessions = [nat.connect(fresh(way=way)) for _ in range(100)]
    tries, before = 200, nat.maps.counters()
    for _ in range(tries):
        real = half_open(nat, way)
        for _ in range(20):
            half_open(nat, way)
        nat.maps.sessions.age(0.02)
        if real and real.attempt(False).frame[5] == real.server:
            sessions.append(real)
    assert (nat.maps.counters() - before)["sessions_reclaimed"] > tries * 10
    record_property("handshakes", f"{len(sessions) - 100} of {tries} completed")
    assert len(sessions) - 100 >= 0.97 * tries
    nat.maps.sessions.age(130)
    assert nat.open_flows() == len(nat.maps.sessions) == nat.maps.sessions.request_entries()
    for session in sessions:
        session.exchange()


@pytest.mark.heavy
@pytest.mark.sessions(2000)
def test_open_sessions_outlast_changes_of_the_tables_size(nat):
    sessions = []

    def resize(size):
        sessions.extend(nat.connect(fresh(protocol, way)) for _ in range(75)
                        for protocol in (TCP, UDP) for way in (NAT, DNAT))
        nat.arrange({"sessions": size})
        for session in sessions:
            session.exchange()
        return nat.maps.sessions.capacity

    assert resize(8000) == 8000
    nat.sweep()
    assert resize(1200) == 1200
    # It must wait for those that have found no room in the smaller table.
    resize(4000)
    assert nat.open_flows() == len(sessions) == nat.maps.sessions.request_entries()
    for session in sessions:
        session.exchange()
    nat.maps.sessions.age(4 * 3600)
    nat.sweep()
    sessions.clear()
    assert resize(4000) == 4000

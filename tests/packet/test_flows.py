# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The flow table's rules. Time passes by making entries older in the mapped table."""

import pytest

from .frames import ACK, FIN, RST, SYN, Flow, backend
from .harness import pool, service
from .kernel import on_one_cpu
from .layout import TICK_SECONDS, State
from .tracking import HOUR, MARGIN, MINUTE, NEW, OLD, Tracked, crowd, crowd_service


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_flow_stays_while_new_ones_go_elsewhere(bench, family, protocol):
    tracked = Tracked(bench, family, protocol).begin(SYN)
    assert [tracked.send() for _ in range(3)] == [OLD] * 3
    assert bench.destination(tracked.flow._replace(source_port=1).frame(SYN)) == NEW
    assert len(bench.maps.occupied()) == 2


def test_flow_first_seen_in_the_middle_is_tracked(bench):
    assert Tracked(bench).begin(ACK).send() == OLD


@pytest.mark.parametrize("tracking, protocol, expected", [
    (False, "tcp", NEW), (False, "udp", NEW), ("tcp", "tcp", OLD), ("tcp", "udp", NEW)])
def test_tracking_setting(bench, tracking, protocol, expected):
    assert Tracked(bench, 4, protocol, tracking=tracking).begin(SYN, ACK).send() == expected
    assert bool(bench.maps.occupied()) == (expected == OLD)


@pytest.mark.parametrize("protocol, states", [
    ("tcp", (State.STRAY, State.YOUNG, State.ESTABLISHED)),
    ("udp", (State.UDP_ONCE, State.UDP_YOUNG, State.UDP_ESTABLISHED))])
def test_flow_is_established_only_once_seen_in_a_later_tick(bench, protocol, states):
    once, young, established = states
    tracked = Tracked(bench, 4, protocol)
    tracked.send()
    first = tracked.entry()
    assert first.state == once
    for _ in range(3):
        tracked.send()
    later = tracked.entry()
    assert later.state == (young if later.tick == first.tick else established)
    tracked.rest(TICK_SECONDS)
    tracked.send()
    assert tracked.entry().state == established


def test_repeated_syns_never_establish_a_flow(bench):
    tracked = Tracked(bench)
    tracked.send(SYN)
    tracked.rest(TICK_SECONDS)
    tracked.send(SYN)
    assert tracked.entry().state == State.OPENING


@pytest.mark.parametrize("history, rest, expected", [
    ((SYN,), 0, OLD),
    ((SYN, ACK), 0, OLD),
    ((SYN, ACK), 5 * MINUTE - MARGIN, OLD),
    ((SYN, ACK), 5 * MINUTE + TICK_SECONDS, NEW),
    ((SYN, ACK, FIN | ACK), 0, NEW),
    ((SYN, ACK, FIN | ACK, ACK), 0, NEW),
    ((SYN, ACK, RST), 0, NEW),
], ids=["retransmitted", "duplicate", "resting", "long_idle", "fin", "fin_ack", "reset"])
def test_syn_is_scheduled_afresh_only_after_the_flow_has_ended(bench, history, rest, expected):
    tracked = Tracked(bench).begin(*history)
    tracked.rest(rest)
    assert [tracked.send(SYN), tracked.send(ACK)] == [expected] * 2
    assert tracked.entry().state != State.CLOSED


@pytest.mark.parametrize("protocol, history, settings, limit", [
    ("tcp", (SYN, ACK), {}, 3 * HOUR),
    ("tcp", (SYN, ACK, FIN | ACK), {}, 2 * MINUTE),
    ("tcp", (SYN, ACK, RST), {}, 2 * MINUTE),
    ("udp", (ACK, ACK), {}, 2 * MINUTE),
    ("tcp", (SYN, ACK), {"idle": {"tcp": "10m"}}, 10 * MINUTE),
    ("udp", (ACK, ACK), {"idle": {"udp": "1h"}}, HOUR),
], ids=["tcp", "fin", "reset", "udp", "tcp_set", "udp_set"])
def test_packets_refresh_an_entry_and_silence_ends_it(bench, protocol, history, settings, limit):
    tracked = Tracked(bench, 4, protocol, **settings).begin(*history)
    for _ in range(3):
        tracked.send()
        tracked.rest(limit - MARGIN)
        assert tracked.send() == OLD
    tracked.rest(limit + 2 * TICK_SECONDS)
    assert tracked.send() == NEW


@pytest.mark.parametrize("flags", [SYN, ACK])
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_flow_leaves_a_backend_that_is_gone(bench, protocol, flags):
    tracked = Tracked(bench, 4, protocol).begin(SYN, ACK)
    bench.change("remove", tracked.name, backend(OLD), now=True)
    assert tracked.send(flags) == NEW


@pytest.mark.parametrize("restart", [False, True])
def test_entry_never_leads_to_a_newcomer_with_the_same_id(bench, restart):
    tracked = Tracked(bench).begin(SYN, ACK)
    bench.change("remove", tracked.name, backend(OLD), now=True)
    if restart:
        bench.host.restart()
    # At weight 0 they would keep a flow, but the table gives them none.
    bench.change("add", tracked.name, *({"address": each, "weight": 0} for each in pool(8)[2:]))
    assert tracked.send() == NEW


def test_entry_never_leads_to_another_service(bench):
    tracked = Tracked(bench, others=[service([backend(13)], ports=[81])])
    other = Flow.of(port=81)
    bench.destination(other.frame())
    foreign = bench.maps.entry(bench.maps.find(bench.secret_hash(other))).member
    for flags in (ACK, ACK, SYN, FIN):
        tracked.send()
        # As if the two flows had the same fingerprint.
        bench.maps.store(tracked.position(), tracked.entry()._replace(member=foreign))
        assert tracked.send(flags) == OLD


@pytest.mark.parametrize("flags, packets", [(ACK, 1), (SYN | ACK, 5), (RST, 2), (FIN | ACK, 2)])
def test_stray_packet_is_not_open_and_is_soon_forgotten(bench, flags, packets):
    tracked = Tracked(bench)
    assert [tracked.send(flags, 7, b"data") for _ in range(packets)] == [OLD] * packets
    assert not tracked.is_open()
    bench.maps.age_all(2 * MINUTE + 2 * TICK_SECONDS)
    bench.sweep()
    assert not bench.maps.occupied()


@pytest.mark.parametrize("flags, seq", [(RST, 5000), (RST, 5100), (RST | ACK, 99 << 20),
                                        (FIN | ACK, 99 << 20)])
def test_flow_that_goes_on_after_an_invalid_close_is_open_again(bench, flags, seq):
    tracked = Tracked(bench).begin(SYN, ACK)
    tracked.send(flags, seq)
    assert [tracked.send(ACK, 5000), tracked.is_open()] == [OLD, False]
    assert [tracked.send(ACK, 5000, b"data"), tracked.is_open()] == [OLD, True]
    tracked.rest(HOUR)
    assert tracked.send() == OLD


@pytest.mark.parametrize("end", [100_000, 3])
def test_data_that_is_sent_again_after_the_fin_leaves_the_flow_closed(bench, end):
    tracked = Tracked(bench).begin(SYN, ACK)
    tracked.send(FIN | ACK, end - 1400, bytes(1400))
    for seq in (end - 50_000, end - 1400, end - 1):
        assert tracked.send(ACK, seq, b"x") == OLD
    assert not tracked.is_open()


@pytest.mark.parametrize("history, lost", [((SYN,), 0), ((SYN, ACK), 0), ((SYN, ACK), 1448),
                                           ((ACK,), 0)], ids=["refused", "reset", "loss", "stray"])
def test_new_connection_on_the_same_ports_is_scheduled_afresh(bench, history, lost):
    """The server has ended the old one, which the balancer cannot see."""
    tracked = Tracked(bench).begin(*history)
    isn = 0xfffffff0
    assert tracked.send(SYN, isn) == NEW
    # It keeps its backend in turn, whatever the table says by then.
    bench.change("add", tracked.name, backend(13))
    bench.change("drain", tracked.name, backend(NEW))
    assert [tracked.send(SYN, isn), tracked.send(ACK, isn + 1 + lost),
            tracked.send(ACK, 1 << 30), tracked.send(SYN, isn)] == [NEW] * 4
    assert bench.sweep() == {backend(OLD): 0, backend(NEW): 1, backend(13): 0}


def test_repeated_syn_of_a_new_connection_stays_when_the_slot_moves_back(bench):
    tracked = Tracked(bench).begin(SYN, ACK)
    assert tracked.send(SYN, 1 << 30) == NEW
    bench.change("enable", tracked.name, backend(OLD))
    bench.change("drain", tracked.name, backend(NEW))
    assert [tracked.send(SYN, 1 << 30), tracked.send(ACK, 1 + (1 << 30))] == [NEW] * 2


def test_forged_syn_does_not_move_a_live_connection(bench):
    tracked = Tracked(bench).begin(SYN, ACK)
    assert tracked.send(SYN, 1 << 30) == NEW
    assert [tracked.send(ACK, 1, b"data"), tracked.send(SYN), tracked.send(ACK, 5)] == [OLD] * 3


def test_repeated_syn_of_a_second_connection_on_the_same_ports_stays(bench):
    tracked = Tracked(bench)
    for flags, seq in ((SYN, 1), (ACK, 2), (SYN, 1 << 30)):
        tracked.send(flags, seq)
    tracked.drain()
    assert [tracked.send(SYN, 1 << 30), tracked.send(ACK, 1 + (1 << 30))] == [OLD] * 2


@pytest.mark.parametrize("protocol, meanwhile", [("tcp", False), ("udp", False), ("udp", "tcp")])
@pytest.mark.parametrize("restart", [False, pytest.param(True, marks=pytest.mark.heavy)])
def test_entries_do_not_outlast_a_time_without_tracking(bench, protocol, meanwhile, restart):
    tracked = Tracked(bench, 4, protocol).begin(SYN, ACK)
    other = Flow.of(source_port=1)
    bench.destination(other.frame(SYN))
    bench.cli("service", "set", tracked.name, "--tracking", str(meanwhile).lower())
    if restart:
        bench.host.kill()
        bench.host.start()
    bench.cli("service", "set", tracked.name, "--tracking", "true")
    assert len(bench.maps.occupied()) == (meanwhile == "tcp")
    assert bench.sweep()[backend(OLD)] == 0
    assert [tracked.send(SYN), tracked.send(ACK)] == [NEW] * 2


def test_flow_that_is_only_in_a_log_stays(own_bench):
    """test_flow_log.py has the rest, which is too much for an emulated machine."""
    with on_one_cpu():
        tracked = Tracked(own_bench, others=[crowd_service()])
        crowd(own_bench)
        assert tracked.begin(SYN, ACK).send() == OLD
        own_bench.settle()
        assert tracked.send() == OLD

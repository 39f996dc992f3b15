# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The flow table's rules. Time passes by making entries older in the mapped table."""

import itertools

import pytest

from .harness import pool, service
from .frames import ACK, FIN, RST, SYN, Flow, backend
from .layout import BUCKET_ENTRIES, SET_ENTRIES, TICK_SECONDS, State

OLD, NEW = 11, 12
MINUTE, HOUR = 60, 3600
# The clock runs on while a test does, which makes entries a little older still.
MARGIN = 40


class Tracked:
    """A flow of a service whose table says OLD, and after `drain` says NEW."""

    def __init__(self, bench, family=4, protocol="tcp", others=(), **settings):
        self.bench = bench
        self.flow = Flow.of(family, protocol)
        backends = [backend(OLD), {"address": backend(NEW), "weight": 0}]
        self.name, *_ = bench.serve(service(backends, **settings), *others)

    def send(self, flags=ACK):
        return self.bench.destination(self.flow.frame(flags))

    def drain(self):
        self.bench.change("set", self.name, {"address": backend(NEW), "weight": 100})
        self.bench.change("drain", self.name, backend(OLD))

    def begin(self, *flags):
        """Sends these packets to OLD, then drains it."""
        assert {self.send(each) for each in flags} == {OLD}
        self.drain()
        return self

    def position(self):
        return self.bench.maps.find(self.bench.secret_hash(self.flow))

    def entry(self):
        return self.bench.maps.entry(self.position())

    def rest(self, seconds):
        self.bench.maps.store(self.position(), self.entry().older(seconds))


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
    ("tcp", (State.ONCE, State.YOUNG, State.ESTABLISHED)),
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


class FullSet:
    """The entries that a flow competes for, all taken by active established flows."""

    def __init__(self, tracked):
        self.maps = tracked.bench.maps
        self.positions = self.maps.positions(tracked.bench.secret_hash(tracked.flow))
        tracked.send()
        self.active = tracked.entry()._replace(state=State.ESTABLISHED)
        for step in range(SET_ENTRIES):
            self.put(step, State.ESTABLISHED, 0)

    def put(self, step, state, rest):
        entry = self.active._replace(fingerprint=self.active.fingerprint ^ step + 1, state=state)
        self.maps.store(self.positions[step], entry.older(rest))

    def entries(self):
        return [self.maps.flows[position] for position in self.positions]


# Each group gives way before the next.
EVICTION_ORDER = [
    [(State.ESTABLISHED, 3 * HOUR + MINUTE), (State.UDP_ESTABLISHED, 3 * MINUTE)],
    [(State.CLOSED, 0)],
    [(State.ONCE, 8), (State.UDP_ONCE, 8), (State.OPENING, 8)],
    [(State.YOUNG, 16), (State.UDP_YOUNG, 16)],
    [(State.ESTABLISHED, 5 * MINUTE + TICK_SECONDS)],
]


def test_eviction_order(bench):
    tracked = Tracked(bench)
    for earlier, later in itertools.combinations(EVICTION_ORDER, 2):
        for victim, survivor in itertools.product(earlier, later):
            for victim_step, survivor_step in ((SET_ENTRIES - 1, 0), (2, BUCKET_ENTRIES)):
                full = FullSet(tracked)
                full.put(victim_step, *victim)
                full.put(survivor_step, *survivor)
                tracked.send()
                assert tracked.position() == full.positions[victim_step], (victim, survivor)


def test_long_idle_flow_gives_way_last(bench):
    tracked = Tracked(bench)
    full = FullSet(tracked)
    full.put(5, *EVICTION_ORDER[-1][0])
    tracked.send()
    assert tracked.position() == full.positions[5]


def test_active_flows_never_give_way(bench):
    tracked = Tracked(bench)
    full = FullSet(tracked)
    full.put(3, State.ESTABLISHED, 5 * MINUTE - MARGIN)
    full.put(4, State.UDP_ESTABLISHED, 2 * MINUTE - MARGIN)
    before = full.entries()
    with bench.counting(flows_refused=2):
        assert [tracked.send(SYN), tracked.send(ACK)] == [OLD, OLD]
    assert full.entries() == before


def test_overflowed_flow_is_found_after_its_home_has_room_again(bench):
    tracked = Tracked(bench)
    full = FullSet(tracked)
    bench.maps.flows[full.positions[-1]] = 0
    tracked.begin(SYN, ACK)
    assert tracked.position() == full.positions[-1]
    for position in full.positions[:-1]:
        bench.maps.flows[position] = 0
    assert tracked.send() == OLD
    assert len(bench.maps.occupied()) == 1

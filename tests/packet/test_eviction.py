# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Which entry of a full set gives way. The sets are made up in the mapped table."""

import itertools

import pytest

from .frames import ACK, SYN
from .layout import BUCKET_ENTRIES, DATA, EXCEPTION, SET_ENTRIES, State
from .tracking import HOUR, MARGIN, MINUTE, OLD, Tracked

# State, flags, and seconds of silence.
KINDS = {
    "expired": (State.ESTABLISHED, DATA, 3 * HOUR + MINUTE),
    "syn": (State.OPENING, 0, 8),
    "stray": (State.STRAY, DATA, 8),
    "udp": (State.UDP_ONCE, 0, 8),
    "closed": (State.CLOSED, DATA, 8),
    "pair": (State.YOUNG, 0, 8),
    "udp pair": (State.UDP_YOUNG, 0, 8),
    "idle": (State.ESTABLISHED, DATA, 6 * MINUTE),
    "young": (State.YOUNG, DATA, 8),
    "acks": (State.ESTABLISHED, 0, 8),
    "lasting udp": (State.UDP_ESTABLISHED, 0, 8),
    "established": (State.ESTABLISHED, DATA, 5 * MINUTE - MARGIN),
}
FLOODS = ["syn", "stray", "udp", "pair", "udp pair", "young", "acks", "lasting udp"]
LIVE = ["syn", "closed", "pair", "idle", "young", "lasting udp", "established"]


class FullSet:
    """The entries that a flow competes for."""

    def __init__(self, bench):
        self.tracked = Tracked(bench)
        self.maps = bench.maps
        self.positions = self.maps.positions(bench.secret_hash(self.tracked.flow))
        self.tracked.send()
        self.model = self.tracked.entry()

    def fill(self, kinds, exceptions=0):
        """In the order that they came, by turns to the two buckets. Exceptions are first."""
        self.order = [self.positions[step % 2 * BUCKET_ENTRIES + step // 2]
                      for step in range(SET_ENTRIES)]
        for step, (position, kind) in enumerate(zip(self.order, kinds, strict=True)):
            state, flags, rest = KINDS[kind]
            self.maps.store(position, self.model._replace(
                fingerprint=self.model.fingerprint ^ step + 1, state=state,
                flags=flags | EXCEPTION * (step < exceptions)).older(rest))

    def fill_neighbours(self, count):
        """Puts so many open flows into the two sets that follow."""
        first = min(self.positions) + SET_ENTRIES
        for step in range(2 * SET_ENTRIES):
            self.maps.flows[(first + step) % len(self.maps.flows)] = (
                self.model._replace(state=State.YOUNG).pack() if step < count else 0)

    def victim(self):
        """Its place in that order, or None."""
        assert self.tracked.send(SYN) == OLD
        position = self.tracked.position()
        return position if position is None else self.order.index(position)


@pytest.fixture
def full(bench):
    return FullSet(bench)


def test_expired_entry_gives_way_first(full):
    for kind in KINDS.keys() - {"expired"}:
        full.fill([kind] * 3 + ["expired"] + [kind] * 12, exceptions=4)
        assert full.victim() == 3


def test_unfinished_connections_displace_only_each_other(full):
    for flood, live in itertools.product(["syn", "stray", "udp", "pair", "udp pair"], LIVE):
        count = 3 if live == "syn" else 7
        full.fill([live] * count + [flood] * (SET_ENTRIES - count))
        assert full.victim() >= count, (flood, live)


def test_no_flood_displaces_an_exception_or_an_established_flow(full):
    for flood, live in itertools.product(FLOODS, LIVE):
        full.fill([live] * 8 + [flood] * 8, exceptions=8)
        assert full.victim() >= 8, (flood, live)
        full.fill(["established"] * 15 + [flood])
        assert full.victim() == 15, flood


def test_flood_that_a_change_has_made_exceptions_does_not_lock_the_set(full):
    for flood in ("syn", "pair", "young", "acks"):
        full.fill([flood] * 14 + ["young"] * 2, exceptions=SET_ENTRIES)
        assert full.victim() in range(10, 16 if flood == "young" else 14), flood


def test_a_few_half_closed_flows_outlast_a_flood_with_data(full):
    full.fill(["closed"] * 4 + ["young"] * 12)
    assert full.victim() >= 4


def test_closed_flow_gives_way_before_open_ones_that_are_too_few_for_a_flood(full):
    for kind, closed, count in itertools.product(["idle", "young", "acks", "lasting udp"],
                                                 (1, 3, 4), (1, 5, 11)):
        full.fill(["closed"] * closed + [kind] * count
                  + ["established"] * (SET_ENTRIES - closed - count))
        assert full.victim() < closed, (kind, closed, count)


@pytest.mark.parametrize("neighbours, victims", [(13, range(1)), (14, range(1, 7))])
def test_crowded_neighbours_show_a_flood_that_a_half_closed_flow_outlasts(full, neighbours,
                                                                          victims):
    full.fill_neighbours(neighbours)
    full.fill(["closed"] + ["young"] * 6 + ["established"] * 9)
    assert full.victim() in victims


def test_sparing_open_flows_leaves_the_order_of_the_others(full):
    full.fill(["closed", "pair"] + ["young"] * 6 + ["established"] * 8)
    assert full.victim() == 1
    full.fill(["closed", "syn"] + ["idle"] * 11 + ["established"] * 3)
    assert full.victim() == 1
    full.fill(["young"] * 9 + ["closed"] + ["established"] * 6, exceptions=9)
    assert full.victim() == 9


def test_closed_flows_make_room_for_handshakes_and_the_longest_silent_goes(full):
    full.fill(["closed"] * 13 + ["syn"] * 3)
    full.maps.store(full.order[2], full.maps.entry(full.order[2]).older(20))
    assert full.victim() == 2


@pytest.mark.parametrize("exceptions", [0, SET_ENTRIES])
def test_set_of_established_flows_refuses_and_counts(bench, full, exceptions):
    full.fill(["established"] * SET_ENTRIES, exceptions)
    before = [full.maps.flows[position] for position in full.positions]
    with bench.counting(flows_refused=2):
        assert [full.tracked.send(SYN), full.tracked.send(ACK)] == [OLD, OLD]
    assert [full.maps.flows[position] for position in full.positions] == before


def test_displacing_an_open_flow_counts_as_a_refusal(bench, full):
    for kind in ("syn", "closed", "idle", "young", "lasting udp"):
        full.fill([kind] * SET_ENTRIES)
        with bench.counting(flows_refused=kind in ("young", "lasting udp")):
            assert full.victim() is not None


@pytest.mark.heavy
def test_flow_that_finds_no_room_after_a_resize_lives_on_in_the_old_table(own_bench):
    tracked = Tracked(own_bench, protocol="udp").begin(ACK, ACK)
    old, position, entry = own_bench.maps, tracked.position(), tracked.entry()
    own_bench.edit(tracked.name, flows=1000)
    own_bench.cli("reload")
    for step, each in enumerate(own_bench.maps.positions(own_bench.secret_hash(tracked.flow))):
        own_bench.maps.store(each, entry._replace(fingerprint=entry.fingerprint ^ step + 1,
                                                  state=State.ESTABLISHED, flags=DATA))
    for _ in range(3):
        old.store(position, old.entry(position).older(MINUTE))
        assert tracked.send() == OLD
    assert tracked.position() is None


def test_overflowed_flow_is_found_after_its_home_has_room_again(bench, full):
    full.fill(["established"] * SET_ENTRIES)
    bench.maps.flows[full.positions[-1]] = 0
    full.tracked.begin(SYN, ACK)
    assert full.tracked.position() == full.positions[-1]
    for position in full.positions[:-1]:
        bench.maps.flows[position] = 0
    assert full.tracked.send() == OLD
    assert len(bench.maps.occupied()) == 1

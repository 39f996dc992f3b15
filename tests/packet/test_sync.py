# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Flows that one balancer has told another of, packet by packet."""

import random
import time

import pytest

from lab import wait_for

from .frames import ACK, FIN, RST, SYN, Flow, backend, numbered_frames
from .harness import pool, service, sync_settings
from .kernel import on_one_cpu
from .layout import DATA, TICK_SECONDS, State
from .tracking import NEW, OLD, crowd, crowd_service
from .twins import twins

# The first test is not, so that Linux 6.1 runs the code that only sync has.
heavy = pytest.mark.heavy


def served(weights=(100, 0), **settings):
    return {"web": service([{"address": backend(number), "weight": weight}
                            for number, weight in zip((OLD, NEW), weights)], **settings),
            "crowd": crowd_service()}


def some_flows(count=40, seed=1):
    generator = random.Random(seed)
    return [Flow.random(generator, generator.choice((4, 6)), generator.choice(("tcp", "udp")))
            for _ in range(count)]


def begin(twin, flows):
    return {twin.destination(flow.frame(flags)) for flow in flows for flags in (SYN, ACK)}


def destinations(twin, flows):
    return {twin.destination(flow.frame()) for flow in flows}


def test_turning_sync_on_keeps_flows_and_shares_them_from_their_next_packet():
    flows = some_flows()
    with twins(served(), syncs=False) as (first, second):
        assert begin(first, flows) == {OLD}
        for twin in (first, second):
            twin.reload(services=served((0, 100)), sync=sync_settings(twin.host))
        assert first.maps.is_rekeying and first.which(flows[0]) == backend(OLD)
        assert destinations(first, flows) == {OLD}
        second.hear()
        assert first.counts() == (len(flows), 0) and len(second.maps.occupied()) == len(flows)
        assert destinations(second, flows) == {OLD}
        for twin in (first, second):
            twin.reload()
        assert not first.maps.is_rekeying and destinations(first, flows) == {OLD}


@heavy
@pytest.mark.parametrize("case", ["moved before", "moved only at the peer", "moved only here"])
def test_a_cpu_that_writes_behind_follows_a_peers_flows(case):
    """Such a CPU reads the flow table only where there are marks."""
    flows = some_flows()
    with twins(served()) as (first, second), on_one_cpu():
        with second.cut_off():
            if case == "moved only at the peer":
                first.reload(services=served((0, 100)))
            else:
                second.reload(services=served((0, 100)))
            wanted = begin(first, flows)
            if case == "moved before":
                first.reload(services=served((0, 100)))
            second.settle()
        second.hear()
        for _ in ("as they have come", "once the marks have settled"):
            with second.host.entered():
                crowd(second)
            assert destinations(second, flows[::2]) == wanted
            second.settle()
            flows = flows[1:]


@heavy
def test_only_flows_that_a_flood_could_not_have_made_are_shared():
    with twins(served()) as (first, second):
        for start, flags in enumerate((SYN, ACK, RST)):
            for frame in numbered_frames(range(100 * start, 100 * start + 100), flags):
                first.run(frame)
        begin(first, [Flow.of()])
        second.hear()
        assert len(second.maps.occupied()) == 1


@heavy
def test_a_close_reaches_the_peer_which_keeps_the_half_closed_flow():
    flow = Flow.of()
    with twins(served()) as (first, second):
        begin(first, [flow])
        for twin in (first, second):
            twin.reload(services=served((0, 100)))
        second.wait_for_counts(0, 1)
        first.run(flow.frame(FIN | ACK))
        second.wait_for_counts(0, 0)
        assert destinations(second, [flow]) == {OLD}


@heavy
@pytest.mark.parametrize("away", ["cut off", "stopped"])
def test_flows_that_have_ended_while_a_peer_was_away_go_from_it(away):
    flows = some_flows()
    with twins(served()) as (first, second):
        begin(first, flows)
        second.wait_for_counts(0, len(flows))
        with second.cut_off():
            if away == "stopped":
                second.host.kill()
            else:
                wait_for(lambda: all(each["state"] == "unreachable"
                                     for each in second.host.peers().values()), "a timeout")
            for flow in flows[10:]:
                first.maps.flows[first.maps.find(first.secret_hash(flow))] = 0
        if away == "stopped":
            second.host.start()
        second.wait_for_counts(0, 10)


@heavy
def test_of_two_that_disagree_the_one_with_the_packets_wins():
    flows = some_flows()
    with twins(served()) as (first, second):
        second.reload(services=served((0, 100)))
        with second.cut_off():
            assert (begin(first, flows), begin(second, flows)) == ({OLD}, {NEW})

        def agree():
            assert destinations(first, flows[:20]) == {OLD}
            assert destinations(second, flows[20:]) == {NEW}
            return first.counts() == second.counts() == (20, 20)

        wait_for(agree, "the two to agree", timeout=30)
        assert destinations(second, flows[:20]) == {OLD}
        assert destinations(first, flows[20:]) == {NEW}


def wait_for_a_tick(twin, flow):
    """Twins share a clock, which two hosts do not. Tests that stand in for that age entries."""
    def entry():
        twin.run(flow.frame())
        return twin.maps.flows[twin.maps.find(twin.secret_hash(flow))]

    before = entry()
    wait_for(lambda: entry() != before, "the next tick")


@heavy
@pytest.mark.thorough
def test_a_flow_is_not_lost_to_a_peer_whose_tick_ends_later():
    flows = some_flows()
    with twins(served()) as (first, second):
        second.reload(services=served((0, 100)))
        with second.cut_off():
            begin(first, flows)
            wait_for_a_tick(first, flows[0])
            assert (begin(second, flows), destinations(first, flows)) == ({NEW}, {OLD})
            first.maps.age_all(TICK_SECONDS)
        first.hear()
        assert destinations(first, flows) == {OLD}


@heavy
@pytest.mark.thorough
def test_a_tie_between_silent_flows_ends_with_the_next_packet():
    flows = some_flows()
    with twins(served()) as (first, second):
        second.reload(services=served((0, 100)))
        second.host.kill()
        for twin in (first, second):
            begin(twin, flows)
            twin.maps.age_all(4 * TICK_SECONDS)
        second.host.start()
        for twin in (first, second):
            twin.hear()
        assert destinations(first, flows) == {OLD}
        second.wait_for_counts(0, len(flows))
        assert destinations(second, flows) == {OLD}


@heavy
@pytest.mark.thorough
def test_a_peer_that_disagrees_is_told_of_a_packet_that_it_has_not_heard_of():
    flows = some_flows()
    with twins(served()) as (first, second):
        second.reload(services=served((0, 100)))
        begin(first, flows)
        second.hear()
        first.maps.age_all(4 * TICK_SECONDS)
        with second.host.paused():
            second.maps.clear_flows()
            assert begin(second, flows) == {NEW}
            second.maps.age_all(10 * TICK_SECONDS)
        second.wait_for_counts(0, len(flows))
        assert destinations(second, flows) == {OLD}


@heavy
@pytest.mark.thorough
def test_a_handshake_that_ends_at_a_peer_counts_although_its_tick_has_ended():
    flow, other = Flow.of(), Flow.of(protocol="udp")
    with twins(served()) as (first, second):
        second.host.kill()
        begin(first, [other, flow])
        wait_for_a_tick(first, other)
        first.run(flow.frame())
        first.maps.age_all(TICK_SECONDS)
        second.run(flow.frame(SYN))
        second.host.start()
        second.hear()
        assert second.maps.entry(second.maps.find(second.secret_hash(flow))).state != State.OPENING


@heavy
@pytest.mark.thorough
def test_flows_that_each_takes_for_the_others_outlast_a_new_connection_between_them():
    """Two records that cross on the wire leave them so."""
    flows = some_flows(60)
    kept, ended = flows[:30], flows[30:]
    with twins(served()) as (first, second):
        begin(first, flows)
        second.hear()
        first.maps.age_all(2 * TICK_SECONDS)
        with second.maps.restored():
            destinations(second, kept)
            first.wait_for_counts(len(ended), len(kept))
            second.host.kill()
        for flow in ended:
            first.maps.flows[first.maps.find(first.secret_hash(flow))] = 0
        second.host.start()
        wait_for(lambda: all(second.maps.find(second.secret_hash(flow)) is None for flow in ended),
                 "the flows that have ended to go")
        assert len(first.maps.occupied()) == len(second.maps.occupied()) == len(kept)


@heavy
def test_a_stray_packet_that_comes_before_the_news_does_not_keep_the_flow():
    flow = Flow.of()
    with twins(served()) as (first, second):
        second.reload(services=served((0, 100)))
        with second.cut_off():
            begin(first, [flow])
            assert destinations(second, [flow]) == {NEW}
        second.hear()
        assert destinations(second, [flow]) == {OLD}


@heavy
@pytest.mark.thorough
def test_a_peer_keeps_a_flow_for_as_long_as_it_is_in_use():
    flow = Flow.of(protocol="udp")
    with twins(served(idle={"udp": "8s"})) as (first, second):
        begin(first, [flow])
        second.hear()
        end = time.monotonic() + 4 * TICK_SECONDS
        while time.monotonic() < end:
            first.run(flow.frame())
            assert second.maps.occupied()
        wait_for(lambda: second.counts() == (0, 0), "the flow to expire", timeout=30)


@heavy
def test_silent_flows_outlast_resizes_and_restarts_on_both_sides():
    flows = some_flows(400)
    with twins(served()) as (first, second):
        begin(first, flows)
        for twin, size in ((first, 3000), (second, 50_000), (first, 70_000)):
            twin.reload(flows=size, services=served((0, 100)))
            twin.host.restart()
        second.hear()
        assert first.counts() == (len(flows), 0) and len(second.maps.occupied()) == len(flows)
        assert destinations(second, flows) == {OLD}


@heavy
def test_flows_to_a_backend_that_comes_later_are_fetched_then():
    flows = some_flows()
    with twins({"web": service(pool(1))}) as (first, second):
        first.reload(services={"web": service(pool(2)[1:])})
        wanted = begin(first, flows)
        second.hear()
        assert not second.maps.occupied()
        second.reload(services={"web": service(pool(2))})
        second.wait_for_counts(0, len(flows))
        assert destinations(second, flows) == wanted


@heavy
def test_a_full_table_gives_up_none_of_its_own_flows_and_says_so():
    own = some_flows(12, seed=2)
    with twins(served()) as (first, second):
        second.reload(flows=16)
        begin(second, own)
        begin(first, some_flows(500))
        second.hear()
        assert second.counts()[0] == len(own)
        assert any("found no room" in line for line in second.cli("status")["warnings"])


@heavy
@pytest.mark.parametrize("change", ["off", "another key"])
def test_a_peers_flows_go_when_sync_with_it_ends(change):
    flows, own = some_flows(), some_flows(5, seed=2)
    with twins(served()) as (first, second):
        begin(first, flows)
        begin(second, own)
        second.wait_for_counts(len(own), len(flows))
        second.host.key_file.write_text("another key, which is long enough")
        second.reload(services=served((0, 100)), **{"sync": {}} if change == "off" else {})
        second.wait_for_counts(len(own), 0)
        assert destinations(second, own) == {OLD}


@heavy
@pytest.mark.parametrize("keys", ["ab", "aba", "a-a", "a-"])
@pytest.mark.thorough(but=["a-"])
def test_silent_flows_outlast_a_resize_and_several_keys_and_hold_up_no_others(keys):
    """A dash turns sync off."""
    silent, later = some_flows(), some_flows(seed=2)
    with twins(served(), syncs=False) as pair:
        first, second = pair
        begin(first, silent)
        first.reload(flows=5000)
        for key in keys:
            for twin in pair:
                settings = sync_settings(twin.host)
                twin.host.key_file.write_text(key * 32)
                twin.reload(sync={} if key == "-" else settings, services=served((0, 100)))
            assert begin(first, later) == {NEW}
        assert first.counts() == (len(silent) + len(later), 0)
        if key != "-":
            second.wait_for_counts(0, len(silent) + len(later))
            for twin in pair:
                wait_for(lambda: f"{len(silent)} flows" in str(twin.cli("status")["warnings"]),
                         "a warning")
        assert destinations(first, silent) == {OLD}
        if key != "-":
            second.hear()
            assert (destinations(second, silent), destinations(second, later)) == ({OLD}, {NEW})
            first.reload()
            assert not first.maps.is_rekeying


@heavy
@pytest.mark.parametrize("loss", ["backend", "tracking", "forward"])
@pytest.mark.thorough(but=["backend"])
def test_flows_that_a_balancer_has_dropped_are_fetched_again(loss):
    flows = some_flows()
    with twins(served()) as (first, second):
        begin(first, flows)
        second.hear()
        if loss == "backend":
            second.change("remove", "web", backend(OLD), now=True)
        else:
            second.cli("service", "set", "web", "--force",
                       *["--tracking", "false"] if loss == "tracking" else ["--forward", "nat"])
        wait_for(lambda: all(each["differing"] == ["web"] for each in second.host.peers().values())
                 and not second.maps.occupied(), "the flows to go")
        second.cli("config", "reset", "--force")
        wait_for(lambda: len(second.maps.occupied()) == len(flows), "the flows to come back")


@heavy
@pytest.mark.parametrize("end", ["removal", "move", "rename"])
@pytest.mark.thorough(but=["removal"])
def test_a_peer_hears_of_ends_that_are_no_plain_close(end):
    flows = [flow for flow in some_flows() if flow.protocol == 6]
    with twins(served()) as (first, second):
        begin(first, flows)
        if end == "move":
            first.counts()
        second.hear()
        renamed = {"site": served()["web"], "crowd": crowd_service()}
        if end == "removal":
            first.change("remove", "web", backend(OLD), now=True)
        elif end == "move":
            # As when its backend has gone down under `on_down: move`.
            with first.host.paused():
                for flow in flows:
                    position = first.maps.find(first.secret_hash(flow))
                    first.maps.store(position, first.maps.entry(position).older(4 * 3600))
                    first.run(flow.frame())
        else:
            first.reload(services=renamed)
            second.hear()
            for flow in flows:
                first.run(flow.frame(RST))
            second.hear()
            second.reload(services=renamed)
        second.wait_for_counts(0, 0)


@heavy
@pytest.mark.thorough
def test_peers_leave_a_small_table_room_for_its_own_flows():
    own = some_flows(30, seed=2)
    with twins(served()) as (first, second):
        second.reload(flows=400)
        theirs = [flow for flow in some_flows(8000) if flow.protocol == 6]
        begin(first, theirs)
        for flow in theirs:
            position = first.maps.find(first.secret_hash(flow))
            first.maps.store(position, first.maps.entry(position)._replace(
                state=State.ESTABLISHED, flags=DATA))
        second.host.restart()
        second.hear()
        begin(second, own)
        second.reload(services=served((0, 100)))
        # A dump begins with the first set, which has no crowded one before it yet.
        assert sum(destinations(second, [flow]) == {OLD} for flow in own) >= len(own) - 5


@heavy
def test_a_removal_does_not_end_early_while_a_peer_is_away():
    with twins(served((100, 100))) as (first, second):
        second.hear()
        first.host.stop()
        wait_for(lambda: second.backends("web")[0]["silent_peers"], "the peer to be missed")
        second.change("remove", "web", backend(OLD))
        for _ in range(3):
            second.counts()
        assert len(second.backends("web")) == 2
        first.host.start()
        wait_for(lambda: len(second.backends("web")) == 1, "the removal to end")


@heavy
def test_flows_are_counted_once_at_a_peer_after_a_split():
    flows = [flow for flow in some_flows() if flow.protocol == 6]
    with twins({"web": service(protocols=["tcp"], ports=[80, 81])}) as pair:
        begin(pair[0], flows)
        pair[1].hear()
        for twin in pair:
            twin.reload(services={f"port{port}": service(protocols=["tcp"], ports=[port])
                                  for port in (80, 81)})
        for _ in range(3):
            counts = pair[0].counts()
            pair[1].hear()
        pair[1].wait_for_counts(0, counts[0])

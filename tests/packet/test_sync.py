# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Flows that one balancer has told another of, packet by packet."""

import random
import time

import pytest

from lab import wait_for

from .frames import ACK, FIN, RST, SYN, Flow, backend, numbered_frames
from .harness import pool, service, sync_settings
from .kernel import on_one_cpu
from .layout import TICK_SECONDS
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
        assert (first.counts(), second.counts()) == ((len(flows), 0), (0, len(flows)))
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
            assert second.counts() == (0, 1)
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
        assert (first.counts(), second.counts()) == ((len(flows), 0), (0, len(flows)))
        assert destinations(second, flows) == {OLD}


@heavy
def test_flows_to_a_backend_that_comes_later_are_fetched_then():
    flows = some_flows()
    with twins({"web": service(pool(1))}) as (first, second):
        first.reload(services={"web": service(pool(2)[1:])})
        wanted = begin(first, flows)
        second.hear()
        assert second.counts() == (0, 0)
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
        assert second.counts() == (len(own), 0) and destinations(second, own) == {OLD}

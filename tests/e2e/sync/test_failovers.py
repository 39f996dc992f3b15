# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Balancers fail and come back under keepalived and BGP, after the backends have changed."""

import time

import pytest

from lab import wait_for
from lab.client import SteadyDatagrams
from lab.fleet import CONNECTIONS, Fleet
from lab.pair import Pair
from scenario import kernel_counter, short_and_long
from syncing import apart, counted, wait_for_news, wait_for_state, warnings

pytestmark = short_and_long("connections, apart_for", [200, 0], [CONNECTIONS, 60])

MODES = ["l2", "ipip", "nat", "dnat"]


def open_flows(crowd, connections):
    crowd.open(connections)
    crowd.open(connections // 10, SteadyDatagrams)


def change_backends(pair):
    backends = pair.backends
    pair.change(backends[0], state="draining")
    pair.change(backends[4])
    pair.change(backends[1], state="draining")
    pair.change(backends[5])
    pair.change(backends[2], weight=30)


def packets(balancer):
    return counted(balancer, "packets")


def assert_whole(crowd, connections):
    assert (crowd.broken, len(crowd.live)) == ([], connections + connections // 10)


@pytest.mark.thorough(but=["nat-short"])
@pytest.mark.parametrize("forward", MODES)
def test_the_master_loses_power_and_comes_back_with_no_memory(forward, connections, apart_for):
    with Pair(forward) as pair:
        master, standby = pair.balancers
        open_flows(pair.crowd, connections)
        with pair.crowd.talking():
            change_backends(pair)
            wait_for(lambda: warnings(master) == warnings(standby) == "", "no warnings")
            assert packets(standby) == 0
            pair.power_off(master)
            pair.wait_for_master(standby)
            pair.crowd.wait_for_a_round()
            open_flows(pair.crowd, 100)
            pair.power_on(master)
            pair.wait_for_master(master)
            open_flows(pair.crowd, 100)
        assert packets(master) > connections
        assert_whole(pair.crowd, connections + 200)


@pytest.mark.thorough
@pytest.mark.parametrize("forward", ["l2", "nat"])
def test_peers_that_were_apart_heal_and_then_one_fails(forward, connections, apart_for):
    with Pair(forward) as pair:
        master, standby = pair.balancers
        open_flows(pair.crowd, connections // 2)
        with pair.crowd.talking():
            with apart(master, standby):
                wait_for_state(standby, master, "unreachable")
                open_flows(pair.crowd, connections // 2)
                change_backends(pair)
                time.sleep(apart_for)
                assert standby.api("GET", "/v1/ready")["ready"]
            wait_for_news(standby)
            pair.power_off(master)
            pair.wait_for_master(standby)
        assert_whole(pair.crowd, connections)


@pytest.mark.thorough
def test_detach_on_the_master_waits_for_keepalived(connections, apart_for):
    with Pair("nat") as pair:
        open_flows(pair.crowd, connections)
        with pair.crowd.talking():
            pair.balancer.cli("detach")
        assert_whole(pair.crowd, connections)
        assert not pair.balancer.api("GET", "/v1/ready")["withdrawn"]


@pytest.mark.thorough
@pytest.mark.parametrize("forward", ["l2", "nat"])
def test_without_sync_flows_break(forward, connections, apart_for, record_property):
    with Pair(forward, sync=False) as pair:
        master, standby = pair.balancers
        open_flows(pair.crowd, connections)
        with pair.crowd.talking():
            change_backends(pair)
            pair.power_off(master)
            pair.wait_for_master(standby)
        record_property("broken", f"{len(pair.crowd.broken)} of {connections + connections // 10}")
        assert len(pair.crowd.broken) > connections / 2


@pytest.mark.thorough
def test_a_fleet_is_rebooted_in_turn_during_a_deploy_and_a_syn_flood(connections, apart_for):
    with Fleet(sync=True, protocols=["tcp", "udp"], check={"timeout": "5s"}) as fleet:
        backends = list(fleet.backends)
        open_flows(fleet.crowd, connections - 120)
        fleet.start_flood()
        wait_for(lambda: all(kernel_counter(each, "TcpExtSyncookiesSent") for each in backends),
                 "SYN cookies")
        with fleet.crowd.talking():
            for turn, balancer in enumerate(fleet.balancers):
                fleet.drain([backends[turn]])
                fleet.grow()
                fleet.reweigh(backends[-1 - turn], 50)
                open_flows(fleet.crowd, 40)
                wait_for_news(*fleet.balancers)
                fleet.reboot(balancer)
        assert_whole(fleet.crowd, connections)

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Steps for tests of sync."""

from contextlib import contextmanager

from lab import wait_for
from scenario import backend_field, write_config

SYNC_PORT = 6082


def configure(lab, services, balancers=None, peers=None, family=4, **settings):
    """Starts the daemons with sync on, or has them reload."""
    chosen = balancers or lab.balancers
    for balancer in chosen:
        write_config(balancer, services, **{
            "sync": balancer.sync_with(peers or lab.balancers, family), **settings,
            "nat": {"sessions": 10_000, **settings.get("nat", {})}})
        if hasattr(balancer, "daemon") and balancer.daemon.poll() is None:
            balancer.api("POST", "/v1/reload")
        else:
            balancer.start()


def wait_for_news(*balancers):
    for balancer in balancers:
        balancer.wait_for_news()


def wait_for_state(balancer, peer, state):
    def shown():
        return next(each for each in balancer.peers().values()
                    if each["address"] in peer.address.values())

    wait_for(lambda: shown()["state"] == state, f"{peer.name} to be {state}")
    return shown()


def counted(balancer, field="peer_flows", name="echo"):
    return sum(backend_field(balancer, field, name).values())


def wait_for_count(balancer, count, field="peer_flows"):
    wait_for(lambda: counted(balancer, field) == count, f"{count} {field} on {balancer.name}")


def warnings(balancer):
    return "\n".join(balancer.api("GET", "/v1/status")["warnings"])


@contextmanager
def apart(*balancers):
    """Their sync's packets are lost without a trace. All else goes on."""
    rules = [f"{family} rule {{}} ipproto tcp {end} {SYNC_PORT} blackhole"
             for family in ("-4", "-6") for end in ("sport", "dport")]
    for balancer in balancers:
        for rule in rules:
            balancer.run("ip", *rule.format("add").split())
    yield
    for balancer in balancers:
        for rule in rules:
            balancer.run("ip", *rule.format("del").split())

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The cost of a packet under NAT, in each direction, beside a peer's tunnel; and of a session."""

import time
from collections import namedtuple
from contextlib import contextmanager
from functools import partial
from ipaddress import ip_address, ip_network
from types import SimpleNamespace

from lab import LAN, OUTSIDE, VIP, VIPS
from packet.frames import BALANCER, SYN
from packet.kernel import on_one_cpu
from packet.layout import TICK_SECONDS
from scapy.layers.l2 import Ether

from .control import kernel_bytes
from .feeder import BenchError, Feeder, Traffic
from .nat_feeders import Opener, Replier, ReplyTraffic, drawn, translating
from .packets import assert_open
from .rig import Rig, backends, routed_backend, services
from .rounds import MILLION, assert_tunnelled, compare, establish, interleave, round_size

CLIENTS = {4: ip_network("100.64.0.0/10"), 6: ip_network(OUTSIDE.cidr(6))}
OPENING_ROUNDS = 10
PACED_ROUNDS = 5
FLOODED_SESSIONS = 100_000


class Sessions(namedtuple("Sessions", "count mode family backend_family idle",
                          defaults=("nat", 4, 4, "3h"))):
    def services(self):
        served = services(forward=self.mode, idle={"tcp": self.idle})
        served[f"ipv{self.family}"]["backends"] = backends(self.backend_family)
        return served

    @property
    def requests(self):
        return Traffic(VIP[self.family], flows=self.count,
                       summed=self.family != self.backend_family)

    @property
    def replies(self):
        return ReplyTraffic.of(self.mode, self.backend_family, self.count)

    def assert_request(self, frame):
        packet = Ether(frame).payload
        source_is_right = (ip_address(packet.src) in CLIENTS[self.family] if self.mode == "dnat"
                           else packet.src == LAN.address(self.backend_family, BALANCER))
        if not source_is_right or packet.dst not in backends(self.backend_family):
            raise BenchError(f"a request became {packet.summary()}")

    def assert_reply(self, frame):
        packet = Ether(frame).payload
        if packet.src != VIP[self.family] or ip_address(packet.dst) not in CLIENTS[self.family]:
            raise BenchError(f"a reply became {packet.summary()}")


@contextmanager
def opened(sessions):
    """Gives the rig and each session's reply. The sessions must all be open at the end."""
    with Rig(sessions.services()) as rig:
        with rig.host.entered(), on_one_cpu():
            opener = Opener(rig.program, rig.ifindex, sessions.requests)
            with translating(opener, requests=2, replies=1):
                opener.run(sessions.count)
            yield rig, opener.replies()
        assert_open(rig, sessions.count, within=0)


def others(rig, peer, traffic, prepare=establish):
    """The feeders of an empty program and of the peer, which tunnels that traffic."""
    feeders = {"empty": Feeder("empty", rig.ifindex, traffic, forwards=False)}
    if peer:
        feeders["peer"] = Feeder(peer, rig.ifindex, traffic)
        prepare([feeders["peer"]])
        assert_tunnelled(feeders["peer"])
    return feeders


def rested(feeder, flows):
    """Each packet renews its stamp, which under a short idle time lasts a tick."""
    time.sleep(TICK_SECONDS)
    return feeder.run(flows, in_order=True)


def requests(peer, sessions, pace=None):
    with opened(sessions) as (rig, _):
        feeders = others(rig, peer, sessions.requests)
        ours = Feeder(rig.program, rig.ifindex, sessions.requests)
        with translating(ours, requests=1):
            if pace:
                paced = SimpleNamespace(run=lambda _: pace(ours, sessions.count))
                gross = interleave({"halbach": paced, **feeders}, count=PACED_ROUNDS)
            else:
                gross = interleave({"halbach": ours, **feeders})
        sessions.assert_request(ours.last)
        return gross


def replies(peer, sessions):
    """The peer carries no replies, so its time is that of requests."""
    with opened(sessions) as (rig, each_reply):
        feeders = others(rig, peer, sessions.requests)
        sent = drawn(each_reply, round_size(sessions.count))
        ours, empty = (Replier(subject, rig.ifindex, sessions.replies, sent)
                       for subject in (rig.program, "empty"))
        with translating(ours, replies=1):
            gross = interleave({"halbach": ours, **feeders, "empty": empty,
                                "peer's empty": feeders["empty"]})
        sessions.assert_reply(ours.last)
    if peer:
        gross["peer"] += gross["empty"] - gross["peer's empty"]
    return gross


def syn_flood(peer):
    """Half-open sessions fill the table. The established ones must work afterwards."""
    sessions = Sessions(FLOODED_SESSIONS)
    flood = Traffic(flags=SYN, flows=0, first=sessions.count)
    with Rig(sessions.services()) as rig, rig.host.entered(), on_one_cpu():
        opener = Opener(rig.program, rig.ifindex, sessions.requests)
        opener.run(sessions.count)
        feeders = others(rig, peer, flood, lambda peers: peers[0].run(30 * MILLION))
        ours = Feeder(rig.program, rig.ifindex, flood)
        with translating(ours, requests=1):
            ours.run(3 * MILLION)
            gross = interleave({"halbach": ours, **feeders}, MILLION, 7)
        sessions.assert_request(ours.last)
        if not rig.host.cli("stats")["events"]["sessions_reclaimed"]:
            raise BenchError("the flood did not fill the table of sessions")
        clients = Feeder(rig.program, rig.ifindex, sessions.requests)
        with translating(clients, requests=1):
            clients.run(sessions.count, in_order=True)
        servers = Replier(rig.program, rig.ifindex, sessions.replies, opener.replies())
        with translating(servers, replies=1):
            servers.run(sessions.count)
        return gross


def beside_nat(peer):
    """A tunnel's packets, in the program that has NAT's code."""
    translated = {"vips": VIPS.address(4, 11), "ports": 80, "forward": "nat", "check": "none",
                  "backends": [routed_backend(number) for number in range(100)]}
    with Rig({**services(), "translated": translated}) as rig:
        gross = compare(rig, Traffic(), peer)
        assert_open(rig, Traffic().flows)
        return gross


def workloads(peer):
    """As packets.workloads()."""
    kinds = {"nat-1k": ("1,000 sessions, IPv4", Sessions(1000)),
             "nat-1k6": ("1,000 sessions, IPv6", Sessions(1000, "nat", 6, 6)),
             "nat-1k46": ("1,000 sessions, IPv4 to IPv6", Sessions(1000, "nat", 4, 6)),
             "nat-1m": ("1M sessions", Sessions(MILLION)),
             "dnat-1k": ("1,000 sessions", Sessions(1000, "dnat")),
             "dnat-1m": ("1M sessions", Sessions(MILLION, "dnat"))}
    return {
        **{f"{name}-{way.__name__}": (f"`{sessions.mode}` {way.__name__}, {label}",
                                      partial(way, peer, sessions))
           for name, (label, sessions) in kinds.items() for way in (requests, replies)},
        "nat-rested": ("`nat` requests, 1M sessions, each after a pause",
                       partial(requests, peer, Sessions(MILLION, idle="4m"), rested)),
        "1k-beside-nat": ("1,000 flows, IPv4, beside a NAT service", partial(beside_nat, peer)),
        "nat-flood": ("`nat` SYN flood", partial(syn_flood, peer)),
    }


def opening(mode):
    """Net ns to open a session, as the table fills. Then the kernel's bytes for each: of the two
    tables, and of all that the program's maps have gained by NAT."""
    sessions = Sessions(MILLION, mode)
    with Rig(services()) as rig:
        without = sum(kernel_bytes(rig).values())
    with Rig(sessions.services()) as rig:
        with rig.host.entered(), on_one_cpu():
            ours, empty = (Opener(subject, rig.ifindex, sessions.requests)
                           for subject in (rig.program, "empty"))
            with translating(ours, requests=2, replies=1):
                gross = interleave({"halbach": ours, "empty": empty},
                                   sessions.count // OPENING_ROUNDS, OPENING_ROUNDS)
        assert_open(rig, sessions.count, within=0)
        sizes = kernel_bytes(rig)
    return (gross["halbach"] - gross["empty"],
            (sizes["hb_sessions"] + sizes["hb_requests"]) / sessions.count,
            (sum(sizes.values()) - without) / sessions.count)

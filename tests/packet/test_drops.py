# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Each reason for a drop, with its counter and no other."""

import pytest
from scapy.layers.inet import UDP

from lab import LAN, VIP

from . import layout
from .harness import pool, service
from .frames import CLIENT, ETH_HLEN, HEADER_SIZE, MTU, Flow, backend, ethernet, ip, patched
from .kernel import Xdp, needing_kernel_support

L2, EMPTY, WEIGHTLESS, UNRESOLVED, CLOSED = range(81, 86)
SCTP = 132


def to(family, port=80, **fields):
    return ethernet(Flow.of(family, port=port).packet(**fields))


def carrying(family, payload, **fields):
    return ethernet(ip(CLIENT[family], VIP[family], **fields) / payload)


def malformed(family):
    whole = to(family, size=100)
    length_field, uncounted = ("len", 0) if family == 4 else ("plen", 40)
    return [*(whole[:size] for size in range(ETH_HLEN + HEADER_SIZE[family], len(whole))),
            *(to(family, size=100, **{length_field: length - uncounted})
              for length in (uncounted, HEADER_SIZE[family] + 19, 101, 0xffff)),
            patched(whole, ETH_HLEN, 0x55),
            carrying(family, bytes(UDP(dport=80))[:7], protocol=17),
            *([patched(whole, ETH_HLEN, 0x44)] if family == 4 else [])]


def long_chain(_):
    return [carrying(6, b"\x3c" + bytes(7) + 8 * (b"\x3c" + bytes(7)), protocol=60)]


def too_big(family):
    """From senders that cannot be one."""
    sources = {4: ["224.0.0.1", "255.255.255.255", "240.0.0.1", "0.0.0.0", "0.1.2.3", "127.0.0.1"],
               6: ["ff02::1", "::", "::1"]}[family]
    return [*(ethernet(Flow.of(family, source=source).packet(size=MTU))
              for source in [*sources, VIP[family]]),
            patched(to(family, size=MTU), 6, 1)]


CASES = {
    "no_service": lambda family: [to(family, CLOSED), carrying(family, bytes(20), protocol=SCTP)],
    "no_backend": lambda family: [to(family, EMPTY), to(family, WEIGHTLESS)],
    "no_route": lambda family: [to(family, UNRESOLVED)],
    "too_big": too_big,
    "ttl_exceeded": lambda family: [to(family, L2, ttl=ttl) for ttl in (0, 1)],
    "malformed": malformed,
    "header_chain": long_chain,
}


@pytest.fixture
def served(bench):
    bench.serve(service(), service(ports=[L2], forward="l2"), service([], ports=[EMPTY]),
                service([{"address": backend(12), "weight": 0}], ports=[WEIGHTLESS]),
                service([LAN.address(4, 99)], ports=[UNRESOLVED]))
    return bench


def test_every_reason_has_a_case():
    elsewhere = ["no_headroom", "fragment", "slow_path_full"]  # see test_fragments.py
    elsewhere += ["rejected"]  # test_reject.py
    elsewhere += ["no_session", "nat_ports_full", "nat_sessions_full", "untranslatable",
                  "proxy_overtaken"]  # test_nat_*.py
    elsewhere += ["denied", "blocked", "rate_limited"]  # test_filters.py, test_rate_limit.py
    assert sorted(layout.DROPS) == sorted([*CASES, *elsewhere])


@pytest.mark.parametrize("reason", CASES)
def test_drop(served, reason):
    frames = CASES[reason](4) + CASES[reason](6)
    before = served.host.api("GET", "/v1/stats")["drops"]
    for frame in frames:
        served.assert_drops(frame, reason)
    after = served.host.api("GET", "/v1/stats")["drops"]
    assert after == {**before, reason: before[reason] + len(frames)}


def test_no_headroom(bench):
    bench.serve(service(pool(1, 6)))
    with needing_kernel_support("large metadata in test runs"), bench.counting(no_headroom=1):
        assert bench.program.run(to(4), metadata=bytes(200)).verdict == Xdp.DROP

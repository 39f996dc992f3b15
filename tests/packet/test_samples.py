# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The samples behind `halbach top --clients`."""

import time

import pytest

from .clients import address
from .frames import Flow, numbered_frames, tagged


def busiest(bench):
    return bench.host.api("GET", "/v1/clients")


@pytest.mark.heavy
def test_a_client_with_a_tenth_of_the_packets_is_found(policies, family):
    """It sends every tenth packet, which a fixed gap could miss altogether."""
    name = policies.offer(deny=[address(7, 6)])
    heavy = tagged(Flow.of(family, source=address(7, family)).frame(),
                   *[0x81000005] * (family == 6))
    others = numbered_frames(range(1000, 1 << 24))
    policies.maps.end_sampling_lease()
    assert not busiest(policies)["clients"]
    began, sent = time.monotonic(), 0
    while time.monotonic() - began < 1:
        for frame in (heavy, *(next(others) for _ in range(9))):
            policies.run(frame)
        sent += 10
    found = busiest(policies)
    first, second = found["clients"][:2]
    assert (first["client"], first["service"], first["refused"]) == (
        ("32.0.0.7", name, None) if family == 4 else ("2001:db8:8000:7::/64", name, "denied"))
    assert .05 < first["share"] < .15 and second["share"] < .03
    assert found["packets_per_second"] * found["window_ms"] / 1000 == pytest.approx(sent, rel=.2)


def test_sampling_ends_by_itself(policies):
    policies.offer()
    busiest(policies)
    policies.run(Flow.of().frame())
    assert policies.maps.is_sampling()
    busiest(policies)
    policies.maps.end_sampling_lease()
    for _ in range(20_000):
        policies.run(Flow.of().frame())
    assert not policies.maps.is_sampling()

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The kernel, `which` and an independent model agree on where a flow goes."""

import random

import pytest

from . import model
from .harness import pool, service
from .frames import Flow, backend, scaled

HASH_KEY = "a key for the tests"
MODELS = {"5-tuple": model.tuple_hash, "source": model.source_hash}


@pytest.mark.parametrize("size", [251, 65537, 131071])
@pytest.mark.parametrize("hashing", MODELS)
def test_model_predicts_kernel_and_which(bench, hashing, size):
    [name] = bench.serve(service(pool(8), hash=hashing, table_size=size, tracking=False),
                         hash_key=HASH_KEY)
    slots = bench.host.api("GET", f"/v1/services/{name}/table")["slots"]
    assert len(slots) == size
    key = model.key_of(HASH_KEY)
    generator = random.Random(size)
    for family in (4, 6):
        for protocol in ("tcp", "udp"):
            for _ in range(scaled(200)):
                flow = Flow.random(generator, family, protocol)
                expected = slots[model.slot(MODELS[hashing](key, flow), size)]
                assert backend(bench.destination(flow.frame())) == expected
            assert bench.which(flow) == expected


def test_source_hash_keeps_a_client_on_one_backend(bench, family):
    bench.serve(service(pool(8), hash="source", ports=[80, 443]))
    assert len({bench.destination(Flow.of(family, protocol, source_port, port).frame())
                for protocol in ("tcp", "udp") for port in (80, 443)
                for source_port in range(40000, 40100)}) == 1


def test_consecutive_ports_spread_evenly(bench, family):
    bench.serve(service(pool(8), tracking=False))
    chosen = [bench.destination(Flow.of(family, source_port=port).frame()) for port in range(4000)]
    # Five standard deviations.
    assert all(abs(chosen.count(number) - 500) < 105 for number in range(11, 19))


def test_which_follows_a_tracked_flow_and_changes_nothing(bench, family):
    [name] = bench.serve(service(pool(2)))
    flow = Flow.of(family)
    first = bench.which(flow)
    assert not bench.maps.occupied()
    assert backend(bench.destination(flow.frame())) == first
    bench.change("drain", name, first)
    assert bench.which(flow) == first
    bench.maps.clear_flows()
    assert bench.which(flow) != first

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A CPU that writes the flow table behind: its log, the marks and the filter, and SYN floods."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.feeder import Feeder, Traffic

from .frames import ACK, FIN, RST, SYN, Flow, backend, numbered_frames
from .harness import pool, service
from .kernel import on_one_cpu
from .layout import TICK_SECONDS, State
from .tracking import CROWD_PORT, NEW, OLD, Tracked, crowd, crowd_service

pytestmark = pytest.mark.heavy


@pytest.fixture(autouse=True)
def one_cpu(bench):
    allowed = sorted(os.sched_getaffinity(0))
    with on_one_cpu():
        yield allowed


def fill_log(bench):
    """Until the log has just been applied, so that what follows stays in it."""
    marker = Flow.of(port=CROWD_PORT, source_port=1)
    while bench.maps.find(bench.secret_hash(marker)) is None:
        bench.run(marker.frame(RST))


def logged(bench, **options):
    tracked = Tracked(bench, others=[crowd_service()], **options)
    with bench.host.paused():
        crowd(bench)
        fill_log(bench)
    return tracked


@pytest.mark.parametrize("then", ["move", "count", "which", "kill and move", "resize and move",
                                  "kill, resize and move"])
def test_log_reaches_the_table_before_it_is_needed(bench, then):
    tracked = logged(bench)
    with bench.host.paused():
        assert [tracked.send(SYN), tracked.send(ACK)] == [OLD, OLD]
        assert tracked.position() is None
        if "kill" in then:
            bench.host.kill()
    if then == "count":
        assert tracked.is_open()
    elif then == "which":
        assert bench.cli("which", *tracked.flow.words())["reason"] == "flow"
    else:
        bench.edit(tracked.name, [{"address": backend(OLD), "weight": 0}, backend(NEW)],
                   **{"flows": 20_000} if "resize" in then else {})
        if "kill" in then:
            bench.host.start()
        bench.cli("reload")
        assert tracked.send() == OLD
        assert bench.destination(tracked.flow._replace(source_port=1).frame(SYN)) == NEW


@pytest.mark.flows(6_000_000)
@pytest.mark.parametrize("change", [("backend", "drain", backend(OLD)),
                                    ("service", "set", "--table-size=101"),
                                    ("service", "set", "--hash=source")], ids=lambda each: each[2])
def test_flows_that_begin_all_through_a_change_stay(bench, one_cpu, change):
    [name] = bench.serve(service(pool(4)))
    feeder = Feeder(bench.program.id, bench.program.ifindex, Traffic(flows=0))

    def packets():
        return [each["packets"] for each in bench.backends(name)]

    def make_change():
        os.sched_setaffinity(0, one_cpu)
        bench.host.halbach(*change[:2], name, change[2])

    with ThreadPoolExecutor(1) as other:
        feeder.run(50_000)
        sent, changing = 50_000, other.submit(make_change)
        while not changing.done() and sent < 3_000_000:
            feeder.run(10_000)
            sent += 10_000
        changing.result()
    first = packets()
    feeder.run(sent, in_order=True)
    moved = sum(abs(total - 2 * each) for total, each in zip(packets(), first, strict=True)) // 2
    # In up to one run of 200, two flows of a set have the same fingerprint, and so one entry.
    bench.sweep()
    assert moved <= sent - bench.cli("status")["flows"]["tracked"] <= 2


def test_reset_is_not_undone_by_data_in_the_log_when_its_slot_is_marked(bench):
    tracked = logged(bench)
    tracked.send(SYN, 1)
    with bench.host.paused():
        tracked.send(ACK, 2, b"data")
        bench.maps.mark_every_slot()
        tracked.send(RST, 6)
    assert not tracked.is_open()


def test_cpu_stops_logging_when_it_has_few_flows(bench):
    tracked = logged(bench)
    time.sleep(2 * TICK_SECONDS + 0.1)
    for frame in numbered_frames(range(70)):
        bench.run(frame)
    assert not bench.maps.is_logging()
    tracked.send(SYN)
    assert tracked.entry().state == State.OPENING


@pytest.mark.parametrize("close", [FIN | ACK, RST])
@pytest.mark.parametrize("before", [0, 1, 2])
def test_close_that_overtakes_another_cpus_log_stands(bench, one_cpu, close, before):
    if len(one_cpu) < 2:
        pytest.skip("it needs two CPUs")
    tracked = logged(bench)
    packets = [(SYN, 1000), (ACK, 1001), (ACK, 1001, b"data" * (close != RST))]
    for packet in packets[:before]:
        tracked.send(*packet)
    bench.sweep()
    with bench.host.paused():
        for packet in packets[before:]:
            tracked.send(*packet)
        os.sched_setaffinity(0, one_cpu[:1])
        tracked.send(close, 1005)
    assert not tracked.is_open()


def test_records_of_one_flow_keep_their_order(bench):
    tracked = logged(bench)
    for packets, is_open in (([(SYN, 1), (ACK, 2, b"data"), (FIN | ACK, 6), (ACK, 7)], False),
                             ([(SYN, 900), (ACK, 901, b"data")], True),
                             ([(RST, 2000), (ACK, 905, b"data")], True),
                             ([(FIN | ACK, 909), (SYN, 70_000), (ACK, 70_001, b"data")], True)):
        for packet in packets:
            tracked.send(*packet)
        assert tracked.is_open() == is_open
    assert tracked.entry().state == State.YOUNG


@pytest.mark.parametrize("settings", [{}, {"table_size": 1009}, {"table_size": 131101},
                                      {"second_chance": True}])
def test_idle_exceptions_outlast_the_marks_and_the_last_one_clears_them(bench, settings):
    name, _ = bench.serve(service(pool(4), **settings), crowd_service())
    numbers = range(2000)
    crowd(bench)
    homes = [bench.destination(frame) for frame in numbered_frames(numbers, SYN)]
    for change in (("add", name, *pool(8)[4:]), ("drain", name, backend(OLD))):
        bench.change(*change)
        bench.settle()
        crowd(bench)
    for _ in range(2):
        assert [bench.destination(frame) for frame in numbered_frames(numbers)] == homes
        bench.sweep()
    assert bench.maps.marked_rows()
    for frame in numbered_frames(numbers, RST):
        bench.run(frame)
    bench.sweep()
    bench.maps.age_all(130)
    bench.sweep()
    assert not bench.maps.marked_rows()


def test_in_a_flood_syns_skip_the_flow_table_except_on_slots_that_are_moving(bench):
    [name] = bench.serve(service(pool(8)))
    flood = Feeder(bench.program.id, bench.program.ifindex, Traffic(flags=SYN, flows=0))

    def share_untracked():
        before = bench.maps.counters()["syns_untracked"]
        flood.run(1_000_000)
        return (bench.maps.counters()["syns_untracked"] - before) / 1_000_000

    assert share_untracked() > 0
    bench.cli("backend", "drain", name, *pool(4))
    assert share_untracked() < 0.51
    bench.cli("service", "set", name, "--hash", "source")
    assert share_untracked() == 0
    bench.settle()
    assert share_untracked() > 0


@pytest.mark.parametrize("delay", [0, 2.5], ids=["applied at once", "applied after the flood"])
def test_handshake_whose_syn_a_flood_left_untracked_is_open(bench, delay):
    bench.serve(service(pool(4)), crowd_service())
    fresh, reused, ending = (Flow.of(source_port=port) for port in (1, 2, 3))
    for flags in (SYN, ACK, FIN):
        bench.run(reused.frame(flags, seq=1 << 20))
    with bench.host.paused():
        crowd(bench, SYN, flows=10, packets=200_000)
        fill_log(bench)
        for flow, flags in ((fresh, ACK), (reused, ACK), (ending, FIN), (ending, ACK)):
            bench.run(flow.frame(flags, seq=(1 << 22) + (flags == ACK)))
        time.sleep(delay)
    bench.sweep()
    states = [bench.maps.entry(bench.maps.find(bench.secret_hash(flow))).state
              for flow in (fresh, reused, ending)]
    assert states == [State.YOUNG, State.YOUNG, State.CLOSED]

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs the benchmarks and prints their figures as Markdown tables."""

import argparse
import os
import platform
import re
import statistics
import subprocess
import sys
from pathlib import Path

from chart import bar_chart
from lab import ROOT, interrupt_on_termination

from . import (checks, control, failover, full_lab, hops, nat_packets, nat_traffic, packets,
               policies, sync, tables, variants, web)
from .feeder import BenchError, find_program
from .rig import Rig
from .rounds import MILLION

MIB = 1 << 20


def heading(title, *columns):
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def net_and_gross(gross, name):
    return f"{gross[name] - gross['empty']:.1f} ({gross[name]:.1f})" if name in gross else ""


def packet_workloads(peer=None, large_peer=None, peer_untracked=False):
    """Those that leave the peer's tables full come last."""
    workloads = {**packets.workloads(peer, large_peer, peer_untracked),
                 **nat_packets.workloads(peer)}
    return dict(sorted(workloads.items(), key=lambda each: each[0].endswith(("short", "flood"))))


def report_packets(options):
    peer = options.peer and find_program(options.peer)
    bars = {}
    heading("Net (gross) ns per packet", "Workload", "Halbach", options.peer_name, "Ratio", "Floor")
    workloads = packet_workloads(peer, options.large_peer and find_program(options.large_peer),
                                 options.peer_untracked)
    for workload, measure in (each for name, each in workloads.items()
                              if name in (options.workload or workloads)):
        gross = measure()
        net = {name: ns - gross["empty"] for name, ns in gross.items()}
        for name, label in (("peer", workload), ("peer, untracked", "The same, on both sides")):
            if name in gross or label == workload:
                row(label, net_and_gross(gross, "halbach"), net_and_gross(gross, name),
                    f"{net[name] / net['halbach']:.1f}×" if name in net else "",
                    net_and_gross(gross, "floor"))
        bars[workload] = {label: net[name] for name, label in (
            ("halbach", "Halbach"), ("peer", options.peer_name)) if name in net}
    if options.chart:
        options.chart.write_text(bar_chart("Net ns per packet (less is better)", bars, "{:.0f}"))


def report_sessions(_):
    heading("NAT sessions, opened until the table has its default number", "Mode", "Sessions",
            "Net ns for a handshake's three packets", "Kernel bytes a session: tables",
            "All that NAT adds")
    for mode in ("nat", "dnat"):
        ns, *sizes = nat_packets.opening(mode)
        row(f"`{mode}`", f"{MILLION:,}", f"{ns:,.0f}", *(f"{each:.1f}" for each in sizes))


def report_sync(_):
    heading("A new peer fetches a million", "Of", "Seconds from its start")
    for label, join in (("Flows", sync.join_flows), ("NAT sessions", sync.join_sessions)):
        row(label, f"{join():.1f}")
    heading(f"Sync's share of a core, and its lag in ms, over {sync.SECONDS} s", "Load",
            "New a second", "Sender", "Receiver", "Lag shown, worst", "A new flow: median", "Worst")
    for label, load in sync.LOADS.items():
        rate, *shares, shown, median, worst = load()
        row(label, f"{rate:,.0f}", *(f"{each:.1%}" for each in shares), shown,
            *(f"{1000 * each:.0f}" for each in (median, worst)))


def report_variants(_):
    gross = variants.settings_compared()
    first = gross["`ipip`, one service"] - gross["empty"]
    heading("1,000 IPv4 flows", "Settings", "Net (gross) ns", "Against the first")
    for name, ns in gross.items():
        if name != "empty":
            row(name, net_and_gross(gross, name), f"{(ns - gross['empty']) / first:.2f}×")


def report_policies(_):
    gross = policies.measure()
    heading("1,000 open IPv4 flows, or SYNs from 4M sources", "Policy", "Net (gross) ns",
            "Against the first")
    for name, ns in gross.items():
        if name != "empty":
            row(name, net_and_gross(gross, name),
                f"{(ns - gross['empty']) / (gross[policies.PLAIN] - gross['empty']):.2f}×")


def report_hops(_):
    heading("The receiver's program", "GUE packet", "Net ns")
    for name, ns in hops.measure().items():
        row(name, f"{ns:.0f}")


def report_batches(_):
    heading("Net µs of the slowest packet in 64", "Workload", "Median", "99th percentile")
    for label, slowest in packets.slowest_packets():
        row(label, *(f"{ns / 1000:.1f}" for ns in statistics.quantiles(slowest, n=100)[49::49]))


def report_scaling(_):
    heading("Million packets a second, feeder included", "Flows", "One CPU", "Two CPUs", "Ratio",
            "An empty program's")
    for flows in (1000, MILLION):
        one, two, *ratios = variants.scaling(flows, 16 * MILLION)
        row(f"{flows:,}", f"{one / 1e6:.1f}", f"{two / 1e6:.1f}",
            *(f"{each:.2f}×" for each in ratios))


def report_tables(options):
    heading("ms to build a Maglev table of 65,537 slots", "Backends", "Halbach", options.peer_name,
            "Ratio")
    for backends in (100, 1000):
        ms = tables.maglev(backends, options.peer_builder)
        peer = ms.get("peer")
        row(f"{backends:,}", f"{ms['halbach']:.2f}", f"{peer:.2f}" if peer else "",
            f"{peer / ms['halbach']:.1f}×" if peer else "")


def report_rendezvous(_):
    heading("ms to build a rendezvous table of 65,537 slots", "Backends", "Different weights",
            "AVX2", "Portable", "Ratio")
    for backends, weights in ((100, 1), (1000, 1), (100, 4), (1000, 4), (100, 100), (1000, 1000)):
        ms = tables.rendezvous(backends, weights)
        row(f"{backends:,}", f"{weights:,}", f"{ms['vector']:.1f}", f"{ms['portable']:.1f}",
            f"{ms['portable'] / ms['vector']:.1f}×")


def report_changes(_):
    heading("ms from a request to its table forwarding", "Services changed", "Median",
            "Slowest API read meanwhile")
    for label, served, rounds in (("1", control.distinct(1), 15),
                                  ("1,000 with equal backends", control.equal(1000), 3),
                                  ("1,000, all different", control.distinct(1000), 3)):
        row(label, *(f"{ms:,.1f}" for ms in control.change(served, rounds)))


def report_footprint(_):
    heading("Services of 10 backends", "Services", "Start, ms", "Restart, ms",
            "Reload unchanged, ms", "Reload all changed, ms", "Daemon, MiB", "Kernel, MiB",
            "Kernel bytes a flow")
    for count in (1, 100, 1000):
        figures = control.footprint(count)
        times = (f"{figures[key]:,.0f}" for key in ("start", "restart", "same", "changed"))
        row(f"{count:,}", *times, f"{figures['daemon'] / MIB:.1f}",
            f"{figures['kernel'] / MIB:.0f}", f"{figures['flow']:.1f}")


def report_checks(_):
    heading("Default TCP checks, through GUE", "Backends", "Checks a second", "Share of a core",
            "API read, median ms", "Slowest")
    for count in (400, 4000):
        share, rate, median, slowest = checks.measure(count)
        row(f"{count:,}", f"{rate:,.0f}", f"{share:.1%}", f"{median:.1f}", f"{slowest:.1f}")


def against(seconds, target_ms):
    return f"{1000 * seconds:,.0f}" + " (over)" * (1000 * seconds > target_ms)


def report_failover(options):
    count = options.services
    heading(f"ms from a verdict to the new table, with {count:,} services, "
            f"{full_lab.backend_count(count):,} backends and {full_lab.probe_count(count)} probes. "
            f"The targets are {failover.FAILOVER_TARGET_MS} ms, and for reads "
            f"{failover.LOOP_TARGET_MS} ms of the event loop",
            "Meanwhile", "Median", "Worst", "Event loop held", "It takes", "By phase")
    for measured, rounds, held in failover.measure(count, options.meanwhile or failover.ROWS,
                                                   options.phase or failover.PHASES):
        times = [each.failover for each in rounds]
        cells = [against(each, failover.FAILOVER_TARGET_MS)
                 for each in (statistics.median(times), max(times))]
        if measured.is_request:
            cells += [f"{1000 * held:,.0f}",
                      f"{1000 * statistics.median(each.duration for each in rounds):,.0f}",
                      ", ".join(f"{each.phase:.0%}: {1000 * each.failover:.0f}"
                                for each in sorted(rounds, key=lambda each: each.phase))]
        else:
            cells += [against(held, failover.LOOP_TARGET_MS), "", ""]
        row(measured.label, *cells)


def report_web(_):
    heading("wrk through the lab", "Balancer",
            *(f"{mode}: {unit}" for mode in web.MODES for unit in ("requests/s", "µs CPU each")))
    for name, figures in web.measure().items():
        row(name, *(f"{each:,.0f}" if each > 1000 else f"{each:.1f}" for each in figures))


def report_nat(_):
    measured, lacking = nat_traffic.measure()
    for label, rows in measured.items():
        unit = nat_traffic.LOADS[label].unit
        baseline = rows[nat_traffic.BASELINE].per_cpu_second
        heading(f"{label}, in {unit}", "Through", "A second", "A CPU second", "Against no balancer",
                "Added µs of CPU for each", "Failed requests")
        for name, (rate, per_cpu_second, failed) in rows.items():
            row(name, f"{rate:,.1f}", f"{per_cpu_second:,.1f}", f"{per_cpu_second / baseline:.2f}×",
                f"{1e6 / per_cpu_second - 1e6 / baseline:,.1f}", failed)
    for name, reason in lacking.items():
        print(f"\nLeft out: {name} ({reason})")


def report_nat_vm(_):
    """Debian's kernel has IPVS and the flowtable."""
    print(flush=True)
    if subprocess.run([ROOT / "scripts/vm", "--timeout", "1200", "env", "PYTHONPATH=scripts:tests",
                       sys.executable, "-m", "bench", "nat"], cwd=ROOT).returncode:
        raise BenchError("the part `nat` failed in the VM")


PARTS = {name.removeprefix("report_").replace("_", "-"): part for name, part in globals().items()
         if name.startswith("report_")}


def parse_options():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--peer", metavar="ID|PIN", help="another loaded XDP program to time")
    parser.add_argument("--large-peer", metavar="ID|PIN", help="the same, sized for 8M flows")
    parser.add_argument("--workload", action="append", choices=packet_workloads(),
                        help="only this row of the packets; may be repeated")
    parser.add_argument("--sync", action="store_true",
                        help="for the packets: with sync on, and a second daemon that is fed")
    parser.add_argument("--peer-name", default="Peer")
    parser.add_argument("--peer-untracked", action="store_true",
                        help="the peer also serves port 81 on the IPv4 VIP, without tracking")
    parser.add_argument("--peer-builder", metavar="LIBRARY", help="has bench_build_maglev()")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="also draw the packet figures")
    parser.add_argument("--meanwhile", action="append", choices=failover.ROWS,
                        help="only this row of failover; may be repeated")
    parser.add_argument("--phase", action="append", type=float, metavar="0..1",
                        help="when in a request the verdict of failover falls; may be repeated")
    parser.add_argument("--services", type=int, default=full_lab.SERVICES_MAX,
                        help="for failover; by default the limit")
    options = parser.parse_args()
    if not 2 <= options.services <= full_lab.SERVICES_MAX:
        parser.error(f"--services must be from 2 to {full_lab.SERVICES_MAX}")
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if os.geteuid() != 0:
        parser.error("loading BPF programs and making namespaces needs root")
    return options


def main():
    options = parse_options()
    Rig.syncs = options.sync
    interrupt_on_termination()
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    print(f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, "
          f"Linux {platform.release()}")
    try:
        for name in options.parts or PARTS:
            PARTS[name](options)
    except BenchError as error:
        sys.exit(f"bench: {error}")


main()

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`halbach simulate`, and the published figures that it must reproduce."""

import csv
import json
import shutil
import subprocess

import pytest
from pytest import approx
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, CookedLinux, Dot1Q, Ether
from scapy.utils import wrpcap, wrpcapng

from lab import HALBACH, run
from scenario import short_and_long

NOBODY = 65534
LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def simulate(*words):
    return json.loads(run(HALBACH, "--json", "simulate", *words, timeout=300).stdout)


def one(algorithm, *words):
    [result] = simulate("--algorithm", algorithm, "--ring-points", 160, *words)["results"]
    return result


def column(results, key, scale=1):
    return [scale * each[key] for each in results]


# Peak to mean, needless moves in %, and largest heir in %; at 10, 100 and 1,000 backends. These
# come from an independent simulation. Its cap at 1,000 backends rounded down to 68 slots (1.04);
# max_load rounds up to 69.
EXPECTED = {
    ("maglev", "off"): ([1.000, 1.001, 1.007], [0.25, 0.56, 0.58], [11.5, 2.2, 3.4]),
    ("rendezvous", "off"): ([1.02, 1.10, 1.41], [0, 0, 0], [11.7, 2.1, 3.1]),
    ("ring", "off"): ([1.13, 1.22, 1.37], [0, 0, 0], [17, 5.3, 4.0]),
    ("rendezvous", "1.05"): ([1.02, 1.05, 69 / 65.537], [0, 0.04, 0.09], [11.8, 2.2, 2.9]),
    ("ring", "1.05"): ([1.05, 1.05, 69 / 65.537], [0.65, 0.29, 0.09], [16.5, 5.3, 3.8]),
}


@pytest.mark.parametrize("algorithm, max_load", EXPECTED)
@short_and_long("backends", ["10,100"], ["10,100,1000"])
def test_means_over_fixed_keys(algorithm, max_load, backends):
    peaks, needless, heirs = (each[:backends.count(",") + 1]
                              for each in EXPECTED[algorithm, max_load])
    results = simulate("--backends", backends, "--algorithm", algorithm, "--ring-points", 160,
                       "--max-load", max_load, "--trials", 20)["results"]
    assert [peak - 1 for peak in column(results, "peak_to_mean")] == approx(
        [peak - 1 for peak in peaks], rel=0.12, abs=0.002)
    assert column(results, "needless", 100) == approx(
        needless, rel=0.15, abs=0.04 if max_load != "off" else 0)
    assert column(results, "largest_heir", 100) == approx(heirs, rel=0.15)


def test_several_sizes_and_a_dense_ring():
    """tests/unit/test_maglev_paper.c compares such figures with the paper's."""
    results = simulate("--backends", 10, "--table-size", "251,655373", "--algorithm", "ring",
                       "--ring-points", 1000, "--trials", 1)["results"]
    assert column(results, "table_size") == [251, 655373]
    assert column(results, "ring_points") == [1000, 1000]
    small, large = column(results, "peak_to_mean")
    assert 1 < large < 1.1 < small


def test_modulo_moves_nearly_every_key():
    result = one("modulo", "--backends", 1000, "--add", 1)
    assert result["moved"] == approx(0.999, abs=0.0003)
    assert result["least_moved"] == approx(1 / 1001, rel=1e-4)


def test_a_ring_with_one_point_each_has_one_heir():
    results = simulate("--algorithm", "ring")["results"]
    assert column(results, "ring_points") == [160, 1]
    assert results[1]["largest_heir"] == 1 and results[1]["peak_to_mean"] > 3


@pytest.mark.parametrize("words, least", [
    (["--add", 10], 1 / 2), (["--remove", 2], 2 / 10), (["--fail", 3], 3 / 10),
    (["--reweight", 200], 2 / 11 - 1 / 10), (["--reweight", "10.0.0.4=0"], 1 / 10),
    (["--add", "2001:db8::1", "--remove", "10.0.0.1"], 1 / 10),
    (["--weights", "100,300", "--remove", 1], 3 / 20),
])
def test_each_kind_of_change(words, least):
    result = one("rendezvous", "--backends", 10, *words)
    assert result["least_moved"] == approx(least, rel=1e-4) and result["needless"] == 0
    # A swap also moves keys to the newcomer from those who stay.
    assert result["moved"] == approx(2 / 11 if "2001:db8::1" in words else least, rel=0.03)


def test_spread_is_near_its_expected_value_unless_hashing_is_inconsistent():
    # A key's backend is missing from one of 8 views with probability 1 - 0.95^8, or 0.34.
    assert one("rendezvous")["spread"] == approx(1.35, abs=0.05)
    assert one("modulo")["spread"] > 2.5


def test_three_forms_of_output_and_no_privilege(tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulate")
    shutil.copy(HALBACH, directory)
    directory.chmod(0o755)

    def as_nobody(*words):
        return subprocess.run(["./halbach", "simulate", "--trials", "1", *words], cwd=directory,
                              user=NOBODY, capture_output=True, text=True, check=True).stdout

    rows = list(csv.DictReader(as_nobody("--csv").splitlines()))
    results = json.loads(as_nobody("--json"))["results"]
    assert [list(row) for row in rows] == [list(result) for result in results]
    assert [float(row["moved"]) for row in rows] == approx(column(results, "moved"), rel=1e-4)
    assert column(results, "algorithm") == ["modulo", "ring", "ring", "rendezvous", "maglev"]
    assert all(result[key] > 0 for result in results for key in (
        "build_ms", "native_bytes", "table_bytes", "native_lookup_ns", "table_lookup_ns"))
    table = as_nobody()
    assert "█" in table and f"{results[1]['peak_to_mean']:.3f}" in table


def test_a_long_run_shows_progress():
    with subprocess.Popen([HALBACH, "simulate", "--trials", "10000"], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as process:
        line = process.stderr.readline()
        process.kill()
    assert line.startswith("simulating: ") and line.endswith(" of 50000 trials\n")


def captured_packets():
    to_web = [IP(src="198.51.100.2", dst="192.0.2.10") / TCP(sport=port, dport=80)
              for port in range(1024, 1224)]
    return [*to_web, *to_web[:50],
            IPv6(src="2001:db8::2", dst="2001:db8:f::10") / TCP(dport=80),
            IP(src="192.0.2.10", dst="198.51.100.2") / TCP(sport=80, dport=1024),
            IP(src="198.51.100.2", dst="192.0.2.10") / UDP(dport=80),
            IP(src="198.51.100.3", dst="192.0.2.10", frag=9, proto=6) / bytes(40)]


@pytest.mark.parametrize("write, link", [
    (wrpcap, LINK), (wrpcapng, LINK), (wrpcap, LINK / Dot1Q(vlan=7)), (wrpcap, CookedLinux())])
def test_a_capture_supplies_the_keys(tmp_path, write, link):
    capture, config = tmp_path / "traffic.pcap", tmp_path / "halbach.yaml"
    write(str(capture), [link / each for each in (*captured_packets(), ARP(hwsrc=LINK.src,
                                                                           psrc="10.0.0.1"))])
    assert simulate("--pcap", capture, "--trials", 1)["flows"] == 203

    config.write_text("services:\n  web: {vips: [192.0.2.10, '2001:db8:f::10'], ports: 80,\n"
                      "    hash: source, backends: [10.0.1.11, 10.0.1.12, 10.0.1.13]}\n")
    answer = simulate("--pcap", capture, "--config", config, "--algorithm", "maglev")
    assert answer["flows"] == 201
    # One client has 200 of them.
    assert answer["results"][0]["peak_to_mean"] >= 3 * 200 / 201 - 1e-4


def test_few_keys_lie_less_evenly():
    assert one("maglev", "--keys", 10_000)["variation"] == approx(0.1, rel=0.15)


@pytest.mark.parametrize("words, status, cause", [
    (["--table-size", 1000], 2, "not prime"), (["--backends", 0], 2, "--backends"),
    (["--backends", 2, "--fail", 2], 2, "leave no backend"),
    (["--backends", 20, "--table-size", 7], 2, "too few"),
    (["--remove", "10.9.9.9"], 2, "no backend 10.9.9.9"), (["--weights", 0], 2, "no backend has"),
    (["--algorithm", "jump"], 2, "not one of"), (["--service", "web"], 2, "needs --config"),
    (["--pcap", __file__], 1, "unknown file format"), (["--config", "/missing"], 1, "/missing"),
])
def test_bad_input(words, status, cause):
    result = run(HALBACH, "simulate", *words, check=False)
    assert (result.returncode, result.stdout) == (status, "") and cause in result.stderr

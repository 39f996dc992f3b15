# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""This `halbach` manages a receiver that the last release set up."""

import json
import shlex
import shutil
import socket
from collections import Counter
from pathlib import Path

import pytest

from builds import CURRENT, RELEASE
from lab import ECHO_PORT, FAR, LAN, VIP4, VIP6, Connection, Datagrams, wait_for
from scenario import addresses, service, write_config
from traffic import assert_unmoved, busy, open_flows

pytestmark = pytest.mark.lab(backends=1)

OPTIONS = (f"--vip {VIP4} --vip {VIP6} --from {LAN.address(4, 2)} --from {LAN.cidr(6)} "
           "--tunnel-port 6080 --tunnel-port 6081 --mtu 1400")
OTHER_VIP = "192.0.2.11"


class Machine:
    """A backend with a systemd directory of its own, and `halbach` at one path in any version."""

    def __init__(self, host, executable):
        self.host = host
        self.units = host.directory / "units"
        self.units.mkdir()
        self.executable = executable

    def install(self, build):
        shutil.copy(build / "halbach", self.executable)

    def run(self, *command, check=True):
        mount = 'mount --bind "$0" /etc/systemd/system && exec "$@"'
        return self.host.run("unshare", "--mount", "sh", "-c", mount, self.units, *command,
                             check=check)

    def receiver(self, verb, options="", device="eth0"):
        return json.loads(self.run(self.executable, "--json", "receiver", verb, "--dev", device,
                                   *options.split()).stdout)

    def findings(self):
        report = self.run(self.executable, "--socket", self.host.directory / "none.sock", "--json",
                          "doctor", check=False).stdout
        return [each for each in json.loads(report)["findings"] if each["severity"] == "problem"]

    def problems(self):
        """Without their fixes, in which each version has its own commands."""
        return [{**each, "fix": None} for each in self.findings()]

    def tc(self, words):
        return json.loads(self.host.run("tc", "-json", *words.split()).stdout)

    def programs(self):
        return [each["options"]["prog"]["id"] for side in ("ingress", "egress")
                for each in self.tc(f"filter show dev eth0 {side}") if "options" in each]

    def settings(self):
        """All that `receiver down` must put back."""
        with self.host.entered():
            sysctls = {str(path): path.read_text() for pattern in ("*/arp_*", "*/rp_filter")
                       for path in Path("/proc/sys/net/ipv4/conf").glob(pattern)}
        return (sysctls, self.host.ip_json("address show dev lo"), self.tc("qdisc show"),
                self.programs(), sorted(self.units.rglob("halbach*")))


@pytest.fixture
def machine(lab, tmp_path):
    """With the release installed, and sysctls whose values are neither right nor the default."""
    made = Machine(lab.backends[0], tmp_path / "halbach")
    made.install(RELEASE)
    made.host.start_echo([ECHO_PORT + 1])
    made.host.sysctl({"net.ipv4.conf.all.arp_announce": 1, "net.ipv4.conf.eth0.arp_ignore": 3})
    return made


def send_strays(lab, machine):
    """IP-in-IP from a host that is not trusted, and from one that is, for an unknown VIP."""
    inner = bytes([0x45, 0, 0, 20, 0, 0, 0, 0, 64, 253, 0, 0]) + socket.inet_aton(
        lab.client.address[4]) + socket.inet_aton(OTHER_VIP)
    for host, count in ((lab.router, 3), (lab.balancer, 2)):
        with host.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_IPIP) as tunnel:
            for _ in range(count):
                tunnel.sendto(inner, (machine.host.address[4], 0))
    wait_for(lambda: +Counter(machine.receiver("status")["counters"])
             == {"untrusted_source": 3, "unknown_vip": 2}, "the strays to be counted")
    assert {each["subject"] for each in machine.findings()} == {lab.router.address[4], OTHER_VIP}


def serve(lab, **settings):
    for backend in lab.backends:
        backend.start_echo()
    write_config(lab.balancer, {"echo": service(lab.backends, **settings)})
    lab.balancer.start()


def test_status_doctor_and_down_work_on_it_as_it_is(lab, machine):
    untouched = machine.settings()
    machine.receiver("up", f"{OPTIONS} --save")
    send_strays(lab, machine)
    before = machine.receiver("status"), machine.problems(), machine.settings()
    machine.install(CURRENT)

    assert (machine.receiver("status"), machine.problems(), machine.settings()) == before
    assert machine.receiver("down")["changed"]
    assert machine.settings() == untouched


def test_up_replaces_it_under_load_and_keeps_what_it_knew(lab, machine):
    untouched = machine.settings()
    machine.receiver("up", f"{OPTIONS} --save")
    send_strays(lab, machine)
    serve(lab)
    status, findings, programs = machine.receiver("status"), machine.problems(), machine.programs()
    machine.install(CURRENT)

    with open_flows(lab, ECHO_PORT, 8, [Datagrams]) as flows, busy(flows) as answers:
        assert machine.receiver("up", OPTIONS)["changed"]

    assert len(machine.programs()) == 2 and not set(machine.programs()) & set(programs)
    status["counters"]["unwrapped"] = len(flows) + len(answers)
    assert (machine.receiver("status"), machine.problems()) == (status, findings)
    assert not machine.receiver("up", OPTIONS)["changed"]
    assert machine.receiver("up", f"{OPTIONS} --vip {OTHER_VIP}")["counters"] == status["counters"]
    machine.receiver("down")
    assert machine.settings() == untouched


def test_following_the_doctor_upgrades_it_and_ends_the_finding(lab, machine):
    machine.receiver("up", OPTIONS)
    send_strays(lab, machine)
    machine.install(CURRENT)
    [fix] = [each["fix"] for each in machine.findings() if each["check"] == "source"]

    machine.run(machine.executable, *shlex.split(fix)[1:])

    assert not [each for each in machine.findings() if each["check"] == "source"]


@pytest.mark.lab(backends=3)
def test_old_and_new_receivers_pass_connections_to_each_other(lab, install):
    install(RELEASE)
    for backend in lab.backends:
        backend.receive()
    serve(lab, protocols=["tcp"], second_chance=True, tracking=False)
    install(CURRENT)
    with open_flows(lab, ECHO_PORT, 60) as flows:
        lab.balancer.cli("backend", "drain", "echo", *addresses(lab.backends[:2]))
        with busy(flows):
            for backend in lab.backends:
                backend.receive()
                with Connection(lab.client, VIP4) as connection:
                    assert connection.upload(bytes(50_000)) == lab.backends[2].name
        assert_unmoved(flows)


@pytest.mark.parametrize("last", ["eth0", "eth1"])
def test_an_old_and_a_new_receiver_share_a_vip_and_the_sysctls(lab, machine, last):
    lab.plug(machine.host, "eth1", FAR, 11)
    untouched = machine.settings()
    machine.receiver("up", OPTIONS)
    machine.install(CURRENT)
    machine.receiver("up", OPTIONS, "eth1")

    machine.receiver("down", device="eth1" if last == "eth0" else "eth0")
    assert machine.receiver("status", device=last)["missing_vips"] == []
    assert machine.findings() == []
    machine.receiver("down", device=last)
    assert machine.settings()[:2] == untouched[:2]


def test_the_unit_that_it_saved_brings_the_new_one_up(lab, machine):
    saved = machine.receiver("up", f"{OPTIONS} --save")
    [unit] = machine.units.glob("halbach*")
    text = unit.read_text()
    [command] = [line.removeprefix("ExecStart=") for line in text.splitlines()
                 if line.startswith("ExecStart=")]
    machine.install(CURRENT)
    # A reboot loses the filters and the VIPs, and keeps the unit.
    machine.host.run("tc", "qdisc", "del", "dev", "eth0", "clsact")
    machine.host.ip(f"address del {VIP4}/32 dev lo", f"address del {VIP6}/128 dev lo")

    machine.run(*shlex.split(command))

    assert machine.receiver("up", f"{OPTIONS} --save") == {**saved, "changed": False}
    assert saved["saved"] and unit.read_text() == text
    serve(lab)
    with open_flows(lab, ECHO_PORT, 2) as flows:
        assert_unmoved(flows)

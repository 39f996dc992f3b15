# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A backend on which `halbach receiver` can save its unit."""

import json
import shlex
from pathlib import Path

from lab import HALBACH, LAN, VIP4, VIP6

TRUST = f"--from {LAN.cidr(4)} --from {LAN.cidr(6)}"
BOTH = f"--vip {VIP4} --vip {VIP6} {TRUST}"
UNIT = "halbach-receiver-eth0.service"


class Machine:
    """A backend whose commands get a systemd directory of their own, in a mount namespace."""

    def __init__(self, host):
        self.host = host
        self.units = host.directory / "units"
        self.units.mkdir()

    def run(self, *command, check=True):
        # The second keeps it from this machine's systemd.
        mount = ('mount --bind "$0" /etc/systemd/system && { ! test -d /run/systemd/system || '
                 'mount -t tmpfs run /run/systemd; } && exec "$@"')
        return self.host.run("unshare", "--mount", "sh", "-c", mount, self.units, *command,
                             check=check)

    def receiver(self, words, check=True):
        return self.run(HALBACH, "receiver", *words.split(), check=check)

    def json(self, words):
        return json.loads(self.run(HALBACH, "--json", "receiver", *words.split()).stdout)

    def up(self, options=BOTH, device="eth0"):
        return self.json(f"up --dev {device} {options}")

    def down(self, device="eth0"):
        return self.json(f"down --dev {device}")

    def status(self, device="eth0"):
        return self.json(f"status --dev {device}")

    def tc(self, words):
        return self.host.run("tc", *words.split()).stdout

    def vips(self):
        addresses = self.host.ip_json("address show dev lo")[0]["addr_info"]
        return {each["local"] for each in addresses} - {"127.0.0.1", "::1"}

    def sysctls(self):
        with self.host.entered():
            return {f"{path.parent.name}.{path.name}": int(path.read_text())
                    for pattern in ("*/arp_*", "*/rp_filter")
                    for path in Path("/proc/sys/net/ipv4/conf").glob(pattern)}

    def snapshot(self):
        """All that a receiver may change."""
        shown = [self.tc(f"{what} show dev eth0 {where}")
                 for what, where in (("qdisc", ""), ("filter", "ingress"), ("filter", "egress"))]
        files = {path.relative_to(self.units): path.is_file() and path.read_text()
                 for path in self.units.rglob("halbach*")}
        return self.vips(), self.sysctls(), shown, files


def saved_command(machine):
    """What systemd would run at boot."""
    target = (machine.units / "multi-user.target.wants" / UNIT).readlink()
    lines = (machine.units / target.relative_to("/etc/systemd/system")).read_text().splitlines()
    [command] = [line.partition("=")[2] for line in lines if line.startswith("ExecStart=")]
    return shlex.split(command)

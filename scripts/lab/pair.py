# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Two balancers under keepalived, as docs/fleet.md sets them up, and long flows through them."""

import json
import shutil

from . import bgp
from .addresses import ECHO_PORT, LAN, OUTSIDE
from .backend import Backend
from .balancer import Balancer
from .crowd import Crowd
from .paths import HALBACH
from .topology import Lab
from .wait import wait_for

# What the example has keepalived hold.
PAIR_VIP = LAN.address(4, 250)
PAIR_SOURCE = LAN.address(4, 251)
# Since 2.3 keepalived locks them all, also those of the parts that it does not run.
PID_FILES = ("pid", "vrrp_pid", "checkers_pid", "bfd_pid")


def start_keepalived(balancer: Balancer, priority: int = 100) -> None:
    home = balancer.directory
    command = f"{shutil.copy(HALBACH, home)} --socket {balancer.control_socket}"
    (home / "keepalived.conf").write_text(
        bgp.example("keepalived.conf", balancer).replace("/usr/sbin/halbach", command)
        .replace("\tadvert_int", f"\tpriority {priority}\n\tadvert_int"))
    # In a PID namespace, so that killing it leaves no child to say goodbye.
    balancer.spawn("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c",
                   # Its scripts cannot be run from a file system that is mounted noexec.
                   f'mount --bind {home} {home} && mount -o remount,bind,exec {home} && "$@"',
                   "sh", "keepalived", "--vrrp", "-nl", "-f", home / "keepalived.conf",
                   *(f"--{option}={home / option}" for option in PID_FILES), log="keepalived.log")


class Pair(Lab):
    """The first balancer is the master whenever it is ready."""

    def __init__(self, forward: str, *, sync: bool = True) -> None:
        super().__init__(backends=6, balancers=2)
        self.forward = forward
        self.sync = sync
        self.listed: dict[Backend, dict[str, object]] = {}
        self.crowd = Crowd(self.client, [PAIR_VIP], PAIR_SOURCE if forward == "nat" else "")

    def populate(self) -> None:
        super().populate()
        for backend in self.backends:
            self._ready_backend(backend)
        self.listed = {backend: {} for backend in self.backends[:4]}
        for balancer in self.balancers:
            self._boot(balancer)
        self.wait_for_master(self.balancers[0])

    def close(self) -> None:
        self.crowd.close()
        super().close()

    def _ready_backend(self, backend: Backend) -> None:
        """Only a tunnel needs the receiver, since this kernel may have no tunnel devices."""
        if self.forward == "l2":
            backend.sysctl({"net.ipv4.conf.all.arp_ignore": 1, "net.ipv4.conf.all.arp_announce": 2})
            backend.ip(f"address add {PAIR_VIP}/32 dev lo")
        elif self.forward == "dnat":
            backend.ip(f"route add {OUTSIDE.cidr(4)} via {PAIR_VIP}")
        elif self.forward != "nat":
            backend.receive([PAIR_VIP])
        backend.start_echo()

    def _write_config(self, balancer: Balancer) -> None:
        balancer.config_file.write_text(json.dumps({
            "interfaces": "eth0", "flows": 50_000 * balancer.number,
            "nat": {"source": PAIR_SOURCE, "sessions": 10_000 * balancer.number},
            "sync": balancer.sync_with(self.balancers) if self.sync else {},
            "services": {"echo": {
                "vips": PAIR_VIP, "ports": ECHO_PORT, "protocols": ["tcp", "udp"],
                "forward": self.forward, "check": {"timeout": "5s"},
                "backends": [{"address": each.address[4], **settings}
                             for each, settings in self.listed.items()]}}}))

    def _boot(self, balancer: Balancer) -> None:
        self._write_config(balancer)
        balancer.launch()
        start_keepalived(balancer, 110 if balancer is self.balancers[0] else 100)

    def wait_for_master(self, balancer: Balancer) -> None:
        """And for the other, if it runs, to be ready too, and to have left it the addresses."""
        running = [each for each in self.balancers if each.daemon.poll() is None]

        def has_its_part(each: Balancer) -> bool:
            status = each.api("GET", "/v1/status")
            return bool(status["announce"]["ready"]) and {
                link["state"] for link in status["on_link"]} == {
                    "host" if each is balancer else "standby"}

        def router_knows() -> bool:
            return all(each.get("lladdr") == balancer.mac()
                       for each in self.router.ip_json(f"neighbour show {PAIR_VIP}"))

        wait_for(lambda: all(map(has_its_part, running)) and router_knows(),
                 f"{balancer.name} to be the master", timeout=40)

    def change(self, backend: Backend, **settings: object) -> None:
        """Lists the backend with those settings, on both balancers."""
        self.listed[backend] = settings
        for balancer in self.balancers:
            self._write_config(balancer)
            balancer.api("POST", "/v1/reload")
        wait_for(lambda: all(shown["state"] in ("up", "draining") for each in self.balancers
                             for shown in each.api("GET", "/v1/backends")), "the first checks")

    def power_off(self, balancer: Balancer) -> None:
        super().power_off(balancer)
        for address in (PAIR_VIP, PAIR_SOURCE):
            balancer.ip(f"address flush dev eth0 to {address}")
        for name in PID_FILES:
            (balancer.directory / name).unlink(missing_ok=True)

    def power_on(self, balancer: Balancer) -> None:
        super().power_on(balancer)
        self._boot(balancer)

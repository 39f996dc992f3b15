# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The lab's network. Every link is a bridge in a namespace called switch.

It forgives no more than hardware does. A port gets no frame for an address that the switch has not
learnt there, routers trust their neighbour entries for an hour, and every NIC has GRO on.

    client --outside-- router --lan--+-- balancer1, balancer2, ...
                                     +-- backend1, backend2, ...
                                     +-- gateway --far-- far1, far2, ...
"""

import errno
import shutil
from collections.abc import Sequence

from .addresses import FAR, LAN, OUTSIDE, VIPS, Subnet
from .backend import Backend
from .balancer import Balancer
from .host import Host
from .sandbox import Sandbox

ROUTER_NUMBER = 1
FIRST_BALANCER_NUMBER = 2
FIRST_BACKEND_NUMBER = 11
GATEWAY_NUMBER = 254

ROUTER_SETTINGS = {
    "net.ipv4.ip_forward": 1,
    "net.ipv6.conf.all.forwarding": 1,
    # Spread flows, not clients, over the balancers.
    "net.ipv4.fib_multipath_hash_policy": 1,
    "net.ipv6.fib_multipath_hash_policy": 1,
}
NEIGHBOUR_MS = 3_600_000
# In hundredths of a second. With no flooding, a host that the switch forgot would be cut off.
AGEING_TIME = 8_640_000


class Lab(Sandbox):
    """The hosts and their routes. Daemons, receivers and servers are left to the caller."""

    def __init__(self, *, backends: int = 3, balancers: int = 1, far_backends: int = 0,
                 name: str | None = None) -> None:
        super().__init__(name)
        self._wanted = (backends, balancers, far_backends)
        self.client = Host(self, "client", OUTSIDE, 2)
        self.router = Host(self, "router", LAN, ROUTER_NUMBER)
        self.gateway = Host(self, "gateway", LAN, GATEWAY_NUMBER)
        self.balancers: list[Balancer] = []
        self.backends: list[Backend] = []
        self.far_backends: list[Backend] = []

    @property
    def balancer(self) -> Balancer:
        return self.balancers[0]

    def populate(self) -> None:
        backends, balancers, far_backends = self._wanted
        self.switch = self.namespace("switch")
        self.switch.sysctl({"net.ipv6.conf.default.disable_ipv6": 1})
        # A switch does not run its frames through IP's firewall, as a bridge may.
        self.switch.run("sysctl", "--quiet", "--ignore", *(
            f"net.bridge.bridge-nf-call-{each}tables=0" for each in ("arp", "ip", "ip6")))
        self.switch.ip(*(f"link add {subnet.name} up type bridge mcast_snooping 0 "
                         f"ageing_time {AGEING_TIME}"
                         for subnet in (OUTSIDE, LAN, FAR)))
        self._add_router(self.router, OUTSIDE)
        self._add_host(self.client)
        if far_backends:
            self._add_router(self.gateway, FAR)
            self.gateway.ip(*_default_routes(LAN))
            self.router.ip(*_far_routes())
        for _ in range(balancers):
            self.add_balancer()
        for _ in range(backends):
            self.add_backend()
        for _ in range(far_backends):
            self.add_backend(FAR)
        if balancers:
            self.route_vips(self.balancers)

    def add_balancer(self) -> Balancer:
        """Adds a host for a balancer. It gets traffic once `route_vips` names it."""
        count = len(self.balancers)
        balancer = Balancer(self, f"balancer{count + 1}", LAN, FIRST_BALANCER_NUMBER + count)
        self.adopt(balancer)
        self.connect_balancer(balancer)
        self.balancers.append(balancer)
        return balancer

    def add_backend(self, subnet: Subnet = LAN) -> Backend:
        group, stem = (self.backends, "backend") if subnet == LAN else (self.far_backends, "far")
        backend = Backend(self, f"{stem}{len(group) + 1}", subnet,
                          FIRST_BACKEND_NUMBER + len(group))
        self._add_host(backend)
        group.append(backend)
        return backend

    def route_vips(self, balancers: Sequence[Balancer]) -> None:
        """Has the router spread the VIPs' traffic over these balancers."""
        self.router.ip(*(
            f"route replace {VIPS.cidr(family)} "
            + " ".join(f"nexthop via {balancer.address[family]}" for balancer in balancers)
            if balancers else f"route replace blackhole {VIPS.cidr(family)}"
            for family in (4, 6)))

    def power_off(self, balancer: Balancer) -> None:
        """It says no goodbye, and loses its program, its routes to announce and its state."""
        self.switch.ip(f"link set {LAN.name}{balancer.number} down")
        balancer.kill_processes()
        balancer.ip("link set eth0 xdp off")
        for family in (4, 6):
            balancer.run("ip", f"-{family}", "route", "flush", "type", "blackhole", "table", "all")
        shutil.rmtree(balancer.state_directory)

    def power_on(self, balancer: Balancer) -> None:
        """It runs nothing yet."""
        self.switch.ip(f"link set {LAN.name}{balancer.number} up")

    def connect_balancer(self, balancer: Balancer) -> None:
        """Gives a balancer its eth0 and its routes."""
        self.plug_for_xdp(balancer, "eth0", LAN, balancer.number, *_default_routes(LAN),
                          *(_far_routes() if self._wanted[2] else ()))

    def plug_for_xdp(self, host: Host, device: str, subnet: Subnet, number: int,
                     *routes: str) -> None:
        # A veth drops XDP_TX frames unless its peer has GRO on, and it hands XDP packets with
        # unfinished checksums unless its peer has transmit offload off.
        port = self.plug(host, device, subnet, number, *routes)
        self.switch.set_offloads(port, gro=True, tx=False)

    def plug(self, host: Host, device: str, subnet: Subnet, number: int, *routes: str) -> str:
        """Connects a new device of the host to a link, and returns the switch's port.

        `routes` are `ip` commands that the host runs once the device is up.
        """
        port = f"{subnet.name}{number}"
        self.switch.ip(f"link add {port} type veth peer name {device} netns {host.netns}",
                       f"link set {port} master {subnet.name} up",
                       f"link set {port} type bridge_slave flood off")
        # A veth merges only what its peer has had to cut.
        try:
            self.switch.set_offloads(port, tso=False)
        except OSError as error:
            # A daemon that waited for the device has attached its program, which does the same.
            if error.errno != errno.EOPNOTSUPP:
                raise
        host.set_offloads(device, gro=True)
        host.ip(f"address add {subnet.interface_address(4, number)} dev {device}",
                f"address add {subnet.interface_address(6, number)} dev {device} nodad",
                f"link set {device} up", *routes)
        return port

    def _add_host(self, host: Host) -> None:
        self.adopt(host)
        self.plug(host, "eth0", host.subnet, host.number, *_default_routes(host.subnet))

    def _add_router(self, router: Host, other_side: Subnet) -> None:
        self.adopt(router)
        router.sysctl(ROUTER_SETTINGS)
        self.plug(router, "eth0", LAN, router.number)
        self.plug(router, "eth1", other_side, ROUTER_NUMBER)
        router.sysctl({f"net.ipv{family}.neigh.{device}.base_reachable_time_ms": NEIGHBOUR_MS
                       for family in (4, 6) for device in ("eth0", "eth1")})


def _default_routes(subnet: Subnet) -> list[str]:
    return [f"route add default via {subnet.address(family, ROUTER_NUMBER)}" for family in (4, 6)]


def _far_routes() -> list[str]:
    return [f"route add {FAR.cidr(family)} via {LAN.address(family, GATEWAY_NUMBER)}"
            for family in (4, 6)]

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Halbach's NAT and its alternatives, each on a host of its own in one lab."""

from collections import namedtuple
from functools import partial

from lab import LAN, VIP4

from . import web

FLOWTABLE = """
table ip shortcut {
    flowtable flows {
        hook ingress priority 0
        devices = { eth0 }
    }
    chain through {
        type filter hook forward priority 0
        ip protocol tcp flow add @flows
    }
}
"""

MASQUERADE = f"""
table ip balance {{
    chain post {{
        type nat hook postrouting priority srcnat
        ip daddr {LAN.cidr(4)} tcp dport 80 masquerade
    }}
}}
"""


def halbach(mode, lab, host):
    host.start()
    host.cli("service", "add", "web", "--vip", VIP4, "--port", 80, "--forward", mode,
             "--check", "none", "--backend", ",".join(each.address[4] for each in lab.backends))


def spread_by_route(lab, host):
    host.sysctl({"net.ipv4.ip_forward": 1, "net.ipv4.fib_multipath_hash_policy": 1})
    host.ip(f"route add {VIP4} "
            + " ".join(f"nexthop via {each.address[4]}" for each in lab.backends))


def flowtable(lab, host):
    host.run("nft", "-f", "-", stdin=FLOWTABLE)
    web.nftables(lab, host)


def ipvs(lab, host):
    host.run("ipvsadm", "--restore", stdin=f"-A -t {VIP4}:80 -s rr\n" + "".join(
        f"-a -t {VIP4}:80 -r {each.address[4]}:80 -m\n" for each in lab.backends))
    host.ip(f"address add {VIP4} dev lo")
    host.sysctl({"net.ipv4.ip_forward": 1})


def ipvs_with_snat(lab, host):
    ipvs(lab, host)
    host.sysctl({"net.ipv4.vs.conntrack": 1})
    host.run("nft", "-f", "-", stdin=MASQUERADE)


# `is_gateway`: backends route their replies through it. `is_optional`: a kernel may lack it.
Setup = namedtuple("Setup", "start is_gateway is_optional", defaults=(False, False))

SETUPS = {
    "A plain router": Setup(spread_by_route, is_gateway=True),
    "Halbach, `nat`": Setup(partial(halbach, "nat")),
    "nftables, DNAT and masquerade": Setup(web.nftables),
    "The same, with a flowtable": Setup(flowtable, is_optional=True),
    "IPVS, with SNAT": Setup(ipvs_with_snat, is_optional=True),
    "HAProxy, TCP mode": Setup(partial(web.haproxy, options="option splice-auto")),
    "Halbach, `dnat`": Setup(partial(halbach, "dnat"), is_gateway=True),
    "IPVS, as the backends' gateway": Setup(ipvs, is_gateway=True, is_optional=True),
}

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""BIRD on the lab's router and balancers, so that the router learns the VIPs over BGP."""

from .addresses import LAN, VIP
from .balancer import Balancer
from .host import Host
from .paths import ROOT
from .topology import Lab
from .wait import wait_for

ROUTER_CONFIG = """\
router id {router};
protocol device {{}}
protocol kernel {{ merge paths on; ipv4 {{ export all; }}; }}
protocol kernel {{ merge paths on; ipv6 {{ export all; }}; }}
template bgp balancers {{ local as 65000; hold time 6; graceful restart off; }}
protocol bgp from balancers {{
    neighbor range {lan4} as 65001; dynamic name "four"; ipv4 {{ import all; export none; }};
}}
protocol bgp from balancers {{
    neighbor range {lan6} as 65001; dynamic name "six"; ipv6 {{ import all; export none; }};
}}
"""


def example(name: str, balancer: Balancer) -> str:
    """One of the configurations that the docs ship, with this balancer's address."""
    text = (ROOT / "docs/examples" / name).read_text()
    return text.replace(f"id {LAN.address(4, 2)}", f"id {balancer.address[4]}")


def _start_bird(host: Host, config: str) -> None:
    (host.directory / "bird.conf").write_text("log stderr all;\n" + config)
    host.spawn("bird", "-f", "-c", host.directory / "bird.conf", "-s", host.directory / "bird.ctl",
               log="bird.log")


def start_router(lab: Lab) -> None:
    """Replaces the static routes to the VIPs."""
    lab.route_vips([])
    _start_bird(lab.router, ROUTER_CONFIG.format(router=lab.router.address[4], lan4=LAN.cidr(4),
                                                 lan6=LAN.cidr(6)))
    wait_for((lab.router.directory / "bird.ctl").exists, "the router's BIRD")


def start_bird(balancer: Balancer) -> None:
    _start_bird(balancer, example("bird.conf", balancer))


def next_hops(lab: Lab, family: int) -> set[str]:
    return {hop["gateway"] for route in lab.router.ip_json(f"-{family} route show {VIP[family]}")
            for hop in route.get("nexthops", [route]) if "gateway" in hop}


def wait_for_routes(lab: Lab, balancers: list[Balancer],
                    families: tuple[int, ...] = (4, 6)) -> None:
    wait_for(lambda: all(next_hops(lab, family) == {each.address[family] for each in balancers}
                         for family in families),
             f"routes by {[each.name for each in balancers]}", timeout=40)

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The tour that `scripts/demo fleet` gives."""

from collections import Counter

from .addresses import VIP4
from .fleet import CONNECTIONS, Fleet
from .narration import TourFailed, heading, show, show_spread


def show_state(fleet: Fleet) -> None:
    crowd = fleet.crowd
    hops = fleet.hops_per_packet()
    show(f"router# ip route show {VIP4}\n{fleet.router.run('ip', 'route', 'show', VIP4).stdout}")
    show(f"{len(crowd.live)} connections answer, {len(crowd.broken)} broken; "
         f"{100 * hops:.0f} hops for 100 packets; fingerprint {', '.join(fleet.fingerprints())}")
    if crowd.broken:
        raise TourFailed(f"a connection broke: {crowd.broken[0]}")


def tour(fleet: Fleet) -> None:
    heading("1. A router has learnt the VIPs from three balancers over BGP; second chance is on")
    show("client --- router --+-- balancer1 to balancer3 (XDP, BIRD)\n"
         "                    +-- backend1 to backend8")
    fleet.crowd.open(CONNECTIONS)
    show_spread(f"{CONNECTIONS} connections, each checking the bytes that it gets back:",
                Counter(fleet.crowd.live.values()))
    with fleet.crowd.talking():
        show_state(fleet)

        heading("2. Three backends drain")
        fleet.drain(fleet.backends[:3])
        show_state(fleet)

        heading("3. balancer1 leaves, so its flows move to balancers that never saw them")
        fleet.withdraw(fleet.balancers[0])
        show_state(fleet)

        heading("4. backend9 is added, and balancer4 joins with no history")
        fleet.grow()
        fleet.join(fleet.add_balancer())
        show_state(fleet)
    show_spread("Every connection is still where it began:", Counter(fleet.crowd.live.values()))

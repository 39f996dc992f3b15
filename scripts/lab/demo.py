# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The tour that scripts/demo gives. Usage: python3 -m lab.demo play|keep|down NAME [fleet]"""

import sys
from collections import Counter
from contextlib import ExitStack, closing

from . import (HALBACH, VIP4, VIP6, Backend, CommandError, Lab, WebSession, endpoint, fleet_tour,
               http_get, interrupt_on_termination, remove_sandbox, sandbox_exists, wait_for)
from .fleet import Fleet
from .narration import TourFailed, heading, show, show_spread

REQUESTS = 300
LONG_CONNECTIONS = 60
NAT_PORT = 8080

# Each long connection, with the backend that first answered it.
Sessions = dict[WebSession, str]


def halbach(lab: Lab, command: str) -> None:
    show(f"balancer# halbach {command}")
    show(lab.balancer.halbach(*command.split()).stdout)


def send_requests(lab: Lab, vip: str, expected: list[Backend], port: int = 80) -> None:
    spread = Counter(http_get(lab.client, vip, port) for _ in range(REQUESTS))
    show_spread(f"{REQUESTS} new connections to {endpoint(vip, port)}:", spread)
    if set(spread) != {backend.name for backend in expected}:
        raise TourFailed("the requests did not reach exactly the backends that take new flows")


def use_long_connections(sessions: Sessions) -> None:
    if any(session.get() != name for session, name in sessions.items()):
        raise TourFailed("a long connection moved to another backend")
    show_spread(f"All {len(sessions)} long connections still answer from where they began:",
                Counter(sessions.values()))


def wait_until_up(lab: Lab) -> None:
    wait_for(lambda: all(each["state"] == "up" for each in lab.balancer.cli("backend", "list")),
             "the backends to be up")


def add_backends(lab: Lab, backends: list[Backend]) -> None:
    for backend in backends:
        backend.receive()
    halbach(lab, "backend add web " + " ".join(backend.address[4] for backend in backends))
    wait_until_up(lab)


def show_nat(lab: Lab) -> None:
    for backend in lab.backends:
        backend.start_nginx()
    vip = lab.balancer.address[4]
    listed = ",".join(f"{backend.address[4]}:80" for backend in lab.backends)
    halbach(lab, f"service add easy --vip {vip} --port {NAT_PORT} --forward nat --backend {listed}")
    wait_until_up(lab)
    send_requests(lab, vip, lab.backends, NAT_PORT)


def tour(lab: Lab) -> None:
    heading("1. A lab of network namespaces; the host's own interfaces are not touched")
    show("client --- router --+-- balancer1 (XDP)\n"
         "                    +-- backend1, backend2, backend3 (nginx)")

    heading("2. NAT: nothing is set up on the backends, and the VIP is the balancer's own address")
    show("balancer# halbachd --interface eth0 &")
    lab.balancer.start("--interface", "eth0")
    show_nat(lab)

    heading("3. Direct return, for the most speed: backends take the VIPs, and reply to clients")
    halbach(lab, f"service add web --vip {VIP4} --vip {VIP6} --port 80")
    add_backends(lab, lab.backends)
    for vip in (VIP4, VIP6):
        send_requests(lab, vip, lab.backends)

    with ExitStack() as stack:
        heading(f"4. Open {LONG_CONNECTIONS} long connections, then add a fourth backend")
        opened = [stack.enter_context(closing(WebSession(lab.client, VIP4)))
                  for _ in range(LONG_CONNECTIONS)]
        sessions = {session: session.get() for session in opened}
        lab.add_backend().start_nginx()
        add_backends(lab, lab.backends[-1:])
        send_requests(lab, VIP4, lab.backends)
        use_long_connections(sessions)

        heading("5. Drain backend1: it keeps its connections and gets no new ones")
        halbach(lab, f"backend drain web {lab.backends[0].address[4]}")
        send_requests(lab, VIP4, lab.backends[1:])
        use_long_connections(sessions)

        heading("6. Kill the daemon: the kernel goes on forwarding")
        lab.balancer.kill()
        send_requests(lab, VIP4, lab.backends[1:])
        use_long_connections(sessions)

        heading("7. Start it again: it takes over where it left off")
        lab.balancer.start("--interface", "eth0")
        use_long_connections(sessions)
        halbach(lab, "status")


def show_how_to_play(lab: Lab, take_down: str) -> None:
    heading("The lab is still up. Try:")
    cli = f"sudo {HALBACH} --socket {lab.balancer.control_socket}"
    ask, service = ((f"ping -c 1 {VIP4}", "echo") if isinstance(lab, Fleet)
                    else (f"curl -s --noproxy '*' http://{VIP4}/", "web"))
    show(f"sudo ip netns exec {lab.client.netns} {ask}\n"
         f"{cli} status\n"
         f"{cli} backend enable {service} {lab.backends[0].address[4]}\n"
         f"{take_down}")


def main(action: str, name: str, kind: str = "") -> str | None:
    """Returns the reason for a failure."""
    sandbox = f"halbach-{name}"
    take_down = "sudo scripts/demo --down" + (f" --name {name}" if name != "demo" else "")
    if action == "down":
        if sandbox_exists(sandbox):
            remove_sandbox(sandbox)
        print("The lab is gone.")
        return None
    if sandbox_exists(sandbox):
        return f"scripts/demo: a lab is already up; take it down with: {take_down}"

    try:
        with Fleet(name=sandbox, second_chance=True) if kind else Lab(name=sandbox) as lab:
            if isinstance(lab, Fleet):
                fleet_tour.tour(lab)
            else:
                tour(lab)
            lab.keep = action == "keep"
    except KeyboardInterrupt:
        return "\nscripts/demo: interrupted; the lab is gone"
    except (TourFailed, CommandError, OSError) as error:
        return f"scripts/demo: {error}"

    if lab.keep:
        show_how_to_play(lab, take_down)
    else:
        heading("The lab is gone. With --keep it stays up to play with.")
    return None


if __name__ == "__main__":
    interrupt_on_termination()
    sys.exit(main(*sys.argv[1:]))

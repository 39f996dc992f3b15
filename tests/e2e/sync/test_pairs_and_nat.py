# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Who has a shared `nat.source`, what ECMP keeps under NAT, and a pair without sync."""

from contextlib import ExitStack

import pytest

from doctoring import findings
from lab import HALBACH, LAN, OUTSIDE, VIP4, Connection, Datagrams, Lab, wait_for
from scenario import assert_unmoved, is_answered, service, write_config
from syncing import configure, wait_for_count, wait_for_news, warnings

VIPS = [LAN.address(4, 240), LAN.address(6, 240), LAN.address(4, 241)]
SOURCE = LAN.address(4, 251)
QUICK_CHECK = {"type": "tcp", "interval": "100ms", "timeout": "5s"}


@pytest.fixture
def plain():
    """Its backends have no receiver."""
    with Lab(balancers=2) as lab:
        for backend in lab.backends:
            backend.start_echo()
        yield lab


def open_flows(stack, lab, vips, seen_as, count=10):
    flows = [stack.enter_context(kind(lab.client, vip, seen_as=seen_as))
             for vip in vips for kind in (Connection, Datagrams) for _ in range(count)]
    return {flow: flow.ask() for flow in flows}


def answered(balancer):
    return {each["address"] for each in balancer.api("GET", "/v1/status")["on_link"]
            if each["state"] in ("answering", "host")}


def wait_for_owner(lab, owner, addresses):
    def router_has(address):
        return all(each.get("lladdr") == owner.mac()
                   for host in (lab.router, *lab.backends)
                   for each in host.ip_json(f"neighbour show {address}"))

    wait_for(lambda: answered(owner) == set(addresses) and all(map(router_has, addresses)),
             f"{owner.name} to have {addresses}")


@pytest.mark.parametrize("xdp", ["native", pytest.param("generic", marks=pytest.mark.thorough)])
def test_a_pair_on_one_link_moves_its_source_with_its_vips(plain, xdp):
    # Of two that ask at once the lower address wins, and that is not the one that starts first.
    first, second = sorted(plain.balancers, key=lambda each: each.mac(), reverse=True)
    settings = {"nat": {"source": SOURCE}, "xdp": xdp}
    configure(plain, {"echo": service(plain.backends, vips=VIPS[:2], forward="nat")},
              [first, second], **settings)
    configure(plain, {"echo": service(plain.backends, vips=VIPS, forward="nat")},
              [second, first], **settings)
    wait_for_owner(plain, first, [*VIPS, SOURCE])
    wait_for_news(first, second)
    assert not answered(second) and warnings(first) == warnings(second) == ""
    with ExitStack() as stack:
        flows = open_flows(stack, plain, VIPS, SOURCE)
        wait_for_count(second, len(flows))
        pushed = next(iter(flows))
        first.cli("withdraw")
        wait_for_owner(plain, second, [*VIPS, SOURCE])
        assert_unmoved(flows)
        flows |= open_flows(stack, plain, VIPS, SOURCE)
        first.cli("announce")
        wait_for_news(first)
        plain.power_off(second)
        wait_for_owner(plain, first, [*VIPS, SOURCE])
        assert pushed.download(100_000) == flows[pushed]
        assert_unmoved(flows)


@pytest.mark.thorough
@pytest.mark.parametrize("moved", [[VIPS[2]], [VIPS[2], SOURCE]], ids=["vip", "both"])
def test_the_source_and_other_vips_follow_what_another_program_moves(plain, moved):
    first, second = plain.balancers
    everything = {VIPS[0], VIPS[2], SOURCE}
    configure(plain, {"echo": service(plain.backends, vips=VIPS[::2], forward="nat")},
              nat={"source": SOURCE})
    for holder, other in ((second, first), (first, second)):
        holder.ip(*(f"address add {each}/24 dev eth0" for each in moved))
        other.ip(*(f"address flush dev eth0 to {each}" for each in moved))
        wait_for(lambda: (answered(holder), answered(other)) == (everything, set()), "the move")
    if SOURCE in moved:
        second.ip(f"address add {SOURCE}/24 dev eth0")
        first.ip(f"address del {SOURCE}/24 dev eth0")
        first.ip(f"address del {VIPS[2]}/24 dev eth0")
        wait_for(lambda: (answered(second), answered(first)) == (everything, set()), "the move")


@pytest.mark.thorough
def test_vips_that_two_hosts_hold_are_named_and_an_interrupted_detach_changes_nothing(plain):
    for balancer, vip in zip(plain.balancers, VIPS[::2]):
        balancer.ip(f"address add {vip}/24 dev eth0")
    configure(plain, {"echo": service(plain.backends, vips=VIPS[::2], forward="nat")},
              nat={"source": SOURCE})
    wait_for(lambda: any("one VRRP instance" in warnings(each) for each in plain.balancers),
             "a warning")
    first = plain.balancer
    wait_for_news(first)
    detach = first.spawn(HALBACH, "--socket", first.control_socket, "detach", log="detach.log")
    wait_for(lambda: first.api("GET", "/v1/ready")["withdrawn"], "the withdrawal")
    detach.terminate()
    assert detach.wait(30) < 0
    assert first.xdp_program() and not first.api("GET", "/v1/ready")["withdrawn"]


@pytest.mark.thorough
def test_a_dead_service_neither_causes_nor_prevents_a_takeover(plain):
    first, second = plain.balancers
    services = {"echo": service(plain.backends, vips=VIPS[:1], forward="nat", check=QUICK_CHECK)}
    configure(plain, services, nat={"source": SOURCE})
    wait_for_owner(plain, first, [VIPS[0], SOURCE])
    services["dead"] = service(plain.backends, vips=VIPS[2:], ports=[1], forward="nat",
                               check=QUICK_CHECK)
    configure(plain, services, nat={"source": SOURCE})
    wait_for_owner(plain, first, [*VIPS[::2], SOURCE])
    first.ip(*(f"route add unreachable {each.address[4]}" for each in plain.backends))
    wait_for_owner(plain, second, [*VIPS[::2], SOURCE])


@pytest.mark.thorough
def test_a_new_vip_moves_nothing_and_one_that_is_taken_harms_no_other(plain):
    first, second = plain.balancers
    plain.backends[0].ip(f"address add {LAN.address(4, 200)}/24 dev eth0")
    for vips, order in ((VIPS[2:], [first, second]),
                        ([LAN.address(4, 200), *VIPS[::2]], [second, first])):
        configure(plain, {"echo": service(plain.backends, vips=vips, forward="nat")}, order,
                  nat={"source": SOURCE})
    wait_for_owner(plain, first, [*VIPS[::2], SOURCE])
    with ExitStack() as stack:
        assert len(open_flows(stack, plain, VIPS[::2], SOURCE, 1)) == 4 and not answered(second)


@pytest.mark.thorough
def test_replies_leave_by_the_interface_in_the_same_subnet_whatever_its_name(plain):
    first, second = plain.balancers
    vip = OUTSIDE.address(4, 240)
    for balancer, interfaces in ((first, ["eth0", "eth1"]), (second, ["ens4", "eth0"])):
        [device] = set(interfaces) - {"eth0"}
        plain.plug_for_xdp(balancer, device, OUTSIDE, 100 + balancer.number)
        configure(plain, {"echo": service(plain.backends, vips=[vip], forward="nat")}, [balancer],
                  nat={"source": SOURCE}, interfaces=interfaces)
    with Connection(plain.client, vip, seen_as=SOURCE) as connection:
        connection.ask()
        wait_for_count(second, 1)
        [session] = second.cli("flows")["flows"]
        first.ip("link set eth1 down")
        plain.power_off(first)
        wait_for_owner(plain, second, [vip, SOURCE])
        [backend] = [each for each in plain.backends if each.address[4] == session["address"]]
        backend.kill_processes()
        assert connection.socket.recv(1) == b""


@pytest.mark.thorough
def test_a_pair_is_told_that_it_needs_a_source_in_common(plain):
    configure(plain, {"echo": service(plain.backends, vips=VIPS[:1], forward="nat")})
    assert "sends from 10.0.1.2, which no peer can take over" in warnings(plain.balancer)


def test_behind_ecmp_a_session_lasts_as_long_as_the_balancer_that_opened_it(plain):
    first, second = plain.balancers
    configure(plain, {"echo": service(plain.backends, forward="nat")})
    plain.route_vips([first])
    wait_for_news(first, second)
    with ExitStack() as stack:
        flows = open_flows(stack, plain, [VIP4], first.address[4])
        wait_for_count(second, len(flows))
        first.cli("withdraw")
        plain.route_vips([second])
        assert_unmoved(flows)
        assert warnings(first) == warnings(second) == ""
        plain.power_off(first)
        connection = next(iter(flows))
        connection.socket.settimeout(1)
        connection.send()
        with pytest.raises(TimeoutError):
            connection.receive()


@pytest.mark.thorough
@pytest.mark.lab(balancers=2)
def test_a_firm_balancer_answers_beside_another_only_once_it_has_fetched(lab):
    first, second = lab.balancers
    for backend in lab.backends:
        backend.receive(VIPS[:1])
    services = {"echo": service(lab.backends, vips=VIPS[:1])}
    configure(lab, services, [first], announce={"arp": "on"})
    wait_for(lambda: is_answered(lab, VIPS[0]), "the first to serve")
    with first.paused():
        configure(lab, services, [second], announce={"arp": "on"})
        status = second.api("GET", "/v1/status")
    # On a slow machine the wait for a peer may be over.
    waited = status["sync"]["peers"][0]["lag_ms"]
    assert status["on_link"][0]["state"] != "answering" or waited > 4000
    wait_for(lambda: answered(second), "the second to answer")


@pytest.mark.parametrize("settings, cost", [
    ({"forward": "nat"}, "in service echo, every flow"),
    ({}, "the flows that a drain"),
    pytest.param({"second_chance": True}, None, marks=pytest.mark.thorough)])
def test_without_sync_a_standby_says_what_a_failover_would_cost(plain, settings, cost):
    for balancer in plain.balancers:
        write_config(balancer, {"echo": service(plain.backends, vips=VIPS[:1], **settings)},
                     nat={"sessions": 1000})
        balancer.start()
    standby = plain.balancers[1]
    wait_for(lambda: "standing by" in standby.halbach("status").stdout, "a standby")
    notes = [each for each in findings(standby, severity="note") if each["check"] == "failover"]
    assert len(notes) == bool(cost)
    if cost:
        assert cost in notes[0]["problem"] and "sync.peers" in notes[0]["fix"]
        assert cost in standby.halbach("status").stdout

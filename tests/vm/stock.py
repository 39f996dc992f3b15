# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests in the guest share: one lab, since raising it is slow under emulation."""

import functools
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from lab import ECHO_PORT, HALBACH, VIP, Connection, Datagrams, Lab, run, wait_for

KERNEL = os.environ.get("HALBACH_GUEST_KERNEL")


@functools.cache
def shared_lab():
    """backend1 and far1 have the receiver. backend2 has nothing but its server."""
    made = Lab(backends=2, far_backends=1).__enter__()  # it ends with the guest
    made.backends[0].receive()
    made.far_backends[0].receive(VIP.values(), "--from", "10.0.0.0/16", "--from", "2001:db8::/32")
    for backend in made.backends + made.far_backends:
        backend.start_echo()
    return made


def start(balancer, **settings):
    """Starts a daemon that knows nothing of an earlier test's."""
    shutil.rmtree(balancer.state_directory, ignore_errors=True)
    balancer.config_file.write_text(json.dumps(
        {"interfaces": "eth0", "flows": 1000, "nat": {"sessions": 1000}, **settings}))
    balancer.start()


def stop(balancer):
    if balancer.daemon.poll() is None:
        balancer.api("POST", "/v1/detach")
        balancer.stop()


def serve(balancer, backends, family=4, **settings):
    """Makes these the only backends, and waits until their checks pass."""
    if balancer.api("GET", "/v1/services"):
        balancer.api("DELETE", "/v1/services/echo")
    balancer.api("PUT", "/v1/services/echo", {
        "vips": list(VIP.values()), "ports": [ECHO_PORT], "protocols": ["tcp", "udp"],
        "check": {"timeout": "10s"}, "backends": [each.address[family] for each in backends],
        **settings})
    wait_for(lambda: {each["state"] for each in balancer.api("GET", "/v1/backends")} == {"up"},
             "the checks to pass", timeout=3)


def assert_serves(lab, backend, size=200_000, seen_as=""):
    for vip in VIP.values():
        with Datagrams(lab.client, vip, timeout=1, seen_as=seen_as) as flow:
            assert flow.ask() == backend.name
        with Connection(lab.client, vip, timeout=3, seen_as=seen_as) as connection:
            assert connection.upload(os.urandom(size)) == backend.name


@contextmanager
def lossless(lab):
    """A light load that leaves an emulated machine time for other work."""
    done = Event()

    def keep_asking():
        with Datagrams(lab.client, VIP[4], timeout=1) as flow:
            for _ in range(10_000):
                flow.ask()
                if done.wait(0.02):
                    return

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            yield
        finally:
            done.set()
        asking.result()


def problems(host, *options):
    report = host.run(HALBACH, "--socket", host.directory / "control.sock", "--json", "doctor",
                      *options, check=False).stdout
    return [each for each in json.loads(report)["findings"] if each["severity"] == "problem"]


def follow_advice(host, findings):
    for finding in findings:
        run("nsenter", f"--net=/run/netns/{host.netns}", "sh", "-c", finding["fix"])

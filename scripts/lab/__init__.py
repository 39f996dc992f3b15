# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A network of namespaces with no way out, shared by the demo and the tests.

    with Lab(backends=3) as lab:
        for backend in lab.backends:
            backend.receive()
            backend.start_echo()
        lab.balancer.start()
        lab.balancer.cli("service", "add", "echo", "--vip", VIP4, "--port", ECHO_PORT, ...)
        with Connection(lab.client, VIP4) as connection:
            print(connection.ask())
"""

from .addresses import (ECHO_PORT, FAR, LAN, OUTSIDE, VIP, VIP4, VIP6, VIPS, Subnet, endpoint,
                        family_of)
from .backend import Backend, start_echo
from .balancer import Balancer
from .client import Connection, Datagrams, WebSession, http_get
from .host import Host
from .namespace import CommandError, Namespace, run
from .paths import BPF_OBJECT, BUILD, HALBACH, HALBACHD, ROOT
from .sandbox import Sandbox, interrupt_on_termination, remove_sandbox, sandbox_exists
from .topology import Lab
from .wait import wait_for

__all__ = [
    "BPF_OBJECT", "BUILD", "ECHO_PORT", "FAR", "HALBACH", "HALBACHD", "LAN", "OUTSIDE", "ROOT",
    "VIP", "VIP4", "VIP6", "VIPS", "Backend", "Balancer", "CommandError", "Connection", "Datagrams",
    "Host", "Lab", "Namespace", "Sandbox", "Subnet", "WebSession", "endpoint", "family_of",
    "http_get", "interrupt_on_termination", "remove_sandbox", "run", "sandbox_exists", "start_echo",
    "wait_for",
]

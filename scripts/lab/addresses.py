# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The address plan. Families are written 4 and 6 throughout the lab."""

import socket
from dataclasses import dataclass

SOCKET_FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}


@dataclass(frozen=True)
class Subnet:
    """One dual-stack link, in which a host has the same number in both families."""

    name: str
    stem4: str
    stem6: str

    def address(self, family: int, number: int) -> str:
        return f"{self.stem4}{number}" if family == 4 else f"{self.stem6}{number}"

    def interface_address(self, family: int, number: int) -> str:
        return f"{self.address(family, number)}/{24 if family == 4 else 64}"

    def cidr(self, family: int) -> str:
        return f"{self.stem4}0/24" if family == 4 else f"{self.stem6}/64"


OUTSIDE = Subnet("outside", "198.51.100.", "2001:db8:c::")
LAN = Subnet("lan", "10.0.1.", "2001:db8:1::")
FAR = Subnet("far", "10.0.2.", "2001:db8:2::")
# On no link: the router sends all of it to the balancers.
VIPS = Subnet("vips", "192.0.2.", "2001:db8:f::")

VIP4 = VIPS.address(4, 10)
VIP6 = VIPS.address(6, 10)
VIP = {4: VIP4, 6: VIP6}

ECHO_PORT = 7000


def family_of(address: str) -> int:
    return 6 if ":" in address else 4


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if family_of(address) == 6 else f"{address}:{port}"

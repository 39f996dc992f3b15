# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A namespace with an address on one of the lab's links."""

from .addresses import Subnet
from .namespace import Namespace
from .sandbox import Sandbox


class Host(Namespace):
    """Its device eth0 is on `subnet`; `address[4]` and `address[6]` are that device's."""

    def __init__(self, sandbox: Sandbox, name: str, subnet: Subnet, number: int) -> None:
        super().__init__(name, f"{sandbox.name}-{name}", sandbox.directory / name)
        self.subnet = subnet
        self.number = number
        self.address = {family: subnet.address(family, number) for family in (4, 6)}

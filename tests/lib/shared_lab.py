# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A lab that serves one test after another, because raising one costs more than most tests do.

Each test gets a new client and a new balancer. The switch, the router and the backends stay, and
refuse commands, so that no test can change them or read what another test made them count.

Only the receivers remember something: the largest tunnel header that they have seen, for which
they clamp TCP's segments. A test about the size of segments needs a lab of its own.
"""

from contextlib import contextmanager
from pathlib import Path

from lab import OUTSIDE, Host, Lab, wait_for

TCP_LISTEN = "0A"

# Holds this process's shared lab while no test has it.
_spare = []


def start_backends(lab):
    for backend in lab.backends + lab.far_backends:
        backend.receive()
        backend.start_echo()


def tcp_states(host):
    """Of all its sockets, in the kernel's numbers."""
    with host.entered():
        return [line.split()[3] for table in ("tcp", "tcp6")
                for line in Path("/proc/thread-self/net", table).read_text().splitlines()[1:]]


class SharedLab(Lab):
    COMMANDS = ("run", "spawn", "ip", "sysctl", "set_offloads")

    def populate(self):
        super().populate()
        start_backends(self)
        self.lasting = [self.switch, self.router, *self.backends]
        self._lock()

    def _lock(self):
        def refuse(*_, **__):
            raise AssertionError("only the client and the balancer of a shared lab take commands; "
                                 "give this test its own with @pytest.mark.lab()")

        for host in self.lasting:
            vars(host).update(dict.fromkeys(self.COMMANDS, refuse))

    def _unlock(self):
        for host in self.lasting:
            for command in self.COMMANDS:
                delattr(host, command)

    def is_clean(self):
        """A connection that is left on a backend could send packets into the next test."""
        for host in (self.client, self.balancer):
            host.kill_processes()
        try:
            return wait_for(lambda: all(
                tcp_states(each) == [TCP_LISTEN] and each.processes[0].poll() is None
                for each in self.backends), "the backends to be idle", timeout=0.2)
        except TimeoutError:
            return False

    def renew(self):
        """Replaces the client and the balancer, and has the other hosts forget the old ones."""
        self._unlock()
        old = self.client, self.balancers.pop()
        # The kernel removes a namespace's devices only some time after the namespace.
        self.switch.ip(*(f"link del {host.subnet.name}{host.number}" for host in old))
        self.discard(*old)
        self.client = Host(self, "client", OUTSIDE, self.client.number)
        self._add_host(self.client)
        self.add_balancer()
        for host in (self.router, *self.backends):
            host.ip("neighbour flush all")
        self._lock()


def _close_spare():
    while _spare:
        _spare.pop().close()


@contextmanager
def borrow_lab(config):
    """A lab that a test does not leave clean is removed, and the next test raises another."""
    config.add_cleanup(_close_spare)
    lab = _spare.pop() if _spare else SharedLab().__enter__()
    try:
        yield lab
        if lab.is_clean():
            lab.renew()
            _spare.append(lab)
    finally:
        if not _spare:
            lab.close()

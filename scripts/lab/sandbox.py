# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Ownership of namespaces, of what runs in them and of their files."""

import fcntl
import os
import resource
import secrets
import shutil
import signal
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import Self

from .namespace import NETNS_DIRECTORY, Namespace, run
from .wait import wait_for

ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
SIOCSIFFLAGS = 0x8914
IFF_UP = 1

# A new namespace inherits the host's IPv4 settings, and would wait a second for DAD.
BASE_SETTINGS = {
    "net.ipv4.ip_forward": 0,
    **{f"net.{key.format(scope)}": 0 for scope in ("all", "default") for key in (
        "ipv4.conf.{}.rp_filter", "ipv4.conf.{}.send_redirects", "ipv4.conf.{}.arp_ignore",
        "ipv4.conf.{}.arp_announce", "ipv6.conf.{}.accept_dad", "ipv6.conf.{}.accept_ra",
        "ipv6.conf.{}.accept_redirects", "ipv6.conf.{}.disable_ipv6")},
}


def interrupt_on_termination() -> None:
    """Makes SIGTERM and SIGHUP unwind the stack as Ctrl-C does, so that sandboxes are removed."""
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.default_int_handler)


def _directory(name: str) -> Path:
    # Short, because a Unix socket's path is limited to 107 bytes.
    return Path("/run", name)


def sandbox_exists(name: str) -> bool:
    return _directory(name).exists()


def _kill_residents(namespaces: list[str]) -> bool:
    """Kills what runs in the namespaces, and says whether they were already empty."""
    listing = run("ip", "-batch", "-", stdin="".join(f"netns pids {n}\n" for n in namespaces))
    residents = {int(pid) for pid in listing.stdout.split()} - {os.getpid()}
    for pid in residents:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return not residents


def _remove_namespaces(namespaces: list[str]) -> None:
    wait_for(lambda: _kill_residents(namespaces), f"the processes in {namespaces} to end")
    run("ip", "-batch", "-", stdin="".join(f"netns delete {n}\n" for n in namespaces))


def remove_sandbox(name: str) -> None:
    """Removes all of a sandbox, given only its name. A second Ctrl-C waits until that is done."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
    try:
        # Each namespace has a directory, made before it, so these are the record of what is ours.
        candidates = [f"{name}-{path.name}" for path in _directory(name).iterdir()]
        _remove_namespaces([netns for netns in candidates if (NETNS_DIRECTORY / netns).exists()])
        shutil.rmtree(_directory(name))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Sandbox:
    """A uniquely named set of namespaces, removed at the end of a `with` block unless kept."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or f"halbach-{secrets.token_hex(4)}"
        self.directory = _directory(self.name)
        self.namespaces: list[Namespace] = []
        self.keep = False

    def __enter__(self) -> Self:
        # Clients and servers hold thousands of connections; children inherit the limit.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self.directory.mkdir()
        try:
            self.populate()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if not self.keep:
            self.close()

    def populate(self) -> None:
        """A plain sandbox starts empty; a subclass raises its hosts here."""

    def namespace(self, name: str) -> Namespace:
        """Makes a namespace that has only a loopback device."""
        namespace = Namespace(name, f"{self.name}-{name}", self.directory / name)
        self.adopt(namespace)
        return namespace

    def adopt(self, namespace: Namespace) -> None:
        namespace.directory.mkdir()
        self.namespaces.append(namespace)
        run("ip", "netns", "add", namespace.netns)
        namespace.sysctl(BASE_SETTINGS)
        # As `ip link set lo up` does, without the cost of another process.
        with namespace.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

    def discard(self, *namespaces: Namespace) -> None:
        """Removes some of the namespaces, with their processes and files."""
        for namespace in namespaces:
            namespace.kill_processes()
        _remove_namespaces([each.netns for each in namespaces])
        for namespace in namespaces:
            shutil.rmtree(namespace.directory)
            self.namespaces.remove(namespace)

    def logs(self) -> dict[str, str]:
        """All that the spawned processes have printed, by file."""
        return {str(path.relative_to(self.directory)): path.read_text(errors="replace")
                for path in sorted(self.directory.glob("*/*.log")) if path.stat().st_size}

    def close(self) -> None:
        processes = [process for each in self.namespaces for process in each.processes]
        # One that was only just spawned may not have reached its namespace yet.
        for process in processes:
            process.kill()
        remove_sandbox(self.name)
        for process in processes:
            process.wait()

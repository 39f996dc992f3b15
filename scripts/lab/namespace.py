# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Running commands and opening sockets in a network namespace."""

import ctypes
import fcntl
import json
import os
import shlex
import socket
import struct
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .wait import PATIENCE

NETNS_DIRECTORY = Path("/run/netns")
CLONE_NEWNET = 0x40000000
SIOCETHTOOL = 0x8946
ETHTOOL_SET = {"tx": 0x17, "tso": 0x1f, "gro": 0x2c}
# A verifier's log runs to megabytes, and its verdict comes last.
SHOWN_OUTPUT = 4000

_libc = ctypes.CDLL(None, use_errno=True)


class CommandError(Exception):
    """A command failed; the message holds the end of what it printed."""


def run(*command: object, check: bool = True, stdin: str = "",
        timeout: float = 60) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    result = subprocess.run(words, input=stdin, capture_output=True, text=True,
                            timeout=timeout * PATIENCE)
    if check and result.returncode != 0:
        raise CommandError(f"{shlex.join(words)}: exit status {result.returncode}\n"
                           f"{result.stdout[-SHOWN_OUTPUT:]}{result.stderr[-SHOWN_OUTPUT:]}")
    return result


def _setns(descriptor: int) -> None:
    if _libc.setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Namespace:
    """A namespace that a Sandbox made, and will remove with all that runs in it."""

    def __init__(self, name: str, netns: str, directory: Path) -> None:
        self.name = name
        self.netns = netns
        self.directory = directory
        self.processes: list[subprocess.Popen[bytes]] = []

    def run(self, *command: object, check: bool = True, stdin: str = "",
            timeout: float = 60) -> subprocess.CompletedProcess[str]:
        return run("ip", "netns", "exec", self.netns, *command,
                   check=check, stdin=stdin, timeout=timeout)

    def spawn(self, *command: object, log: str,
              pass_fds: Sequence[int] = ()) -> subprocess.Popen[bytes]:
        """Starts a process whose output is appended to `log` in this namespace's directory."""
        words = ["ip", "netns", "exec", self.netns, *map(str, command)]
        with open(self.directory / log, "ab") as output:
            # A session of its own keeps Ctrl-C from it, and lets a kept lab outlive the terminal.
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output,
                                       stderr=output, pass_fds=pass_fds, start_new_session=True)
        self.processes.append(process)
        return process

    def monitor(self, kind: str) -> subprocess.Popen[bytes]:
        """Writes a line to KIND.log for each event of `ip monitor KIND`, and nothing else.

        `ip` complains of any namespace that another lab is making or removing just then.
        """
        return self.spawn("sh", "-c", 'exec ip -oneline monitor "$1" 2>>"$2"', "sh", kind,
                          self.directory / "monitor-errors.log", log=f"{kind}.log")

    def kill_processes(self) -> None:
        """Ends those that `spawn` started."""
        for process in self.processes:
            process.kill()
            process.wait()

    def ip(self, *commands: str) -> None:
        """Runs each argument as one `ip` command, all in one process."""
        run("ip", "-n", self.netns, "-batch", "-", stdin="\n".join(commands) + "\n")

    def ip_json(self, command: str) -> Any:
        return json.loads(run("ip", "-n", self.netns, "-json", *command.split()).stdout)

    def link(self, device: str = "eth0") -> Any:
        return self.ip_json(f"link show dev {device}")[0]

    def mac(self, device: str = "eth0") -> str:
        return str(self.link(device)["address"])

    def set_offloads(self, device: str, **offloads: bool) -> None:
        """As `ethtool -K` does, but without the cost of a process."""
        with self.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
            for name, on in offloads.items():
                value = (ctypes.c_uint32 * 2)(ETHTOOL_SET[name], on)
                fcntl.ioctl(handle, SIOCETHTOOL,
                            struct.pack("16sP16x", device.encode(), ctypes.addressof(value)))

    def sysctl(self, settings: Mapping[str, object]) -> None:
        with self.entered():
            for key, value in settings.items():
                Path("/proc/sys", *key.split(".")).write_text(f"{value}\n")

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves the calling thread into the namespace. Sockets opened there stay there."""
        with open("/proc/thread-self/ns/net", "rb") as home, \
                open(NETNS_DIRECTORY / self.netns, "rb") as target:
            try:
                _setns(target.fileno())
                yield
            finally:
                _setns(home.fileno())

    def socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        with self.entered():
            return socket.socket(family, kind, protocol)

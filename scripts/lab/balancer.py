# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A host that runs halbachd, with a control socket and a state directory of its own."""

import http.client
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from .host import Host
from .namespace import SHOWN_OUTPUT, CommandError
from .paths import BPF_OBJECT, HALBACH, HALBACHD
from .wait import PATIENCE, wait_for

SYNC_KEY = "8kq2Zr0vLw5mXc7TnB1yHd4fGs9pJe3uAo6iRtYbNM0="


class Balancer(Host):
    daemon: subprocess.Popen[bytes]
    # The file that the first start writes if there is none.
    first_config = "interfaces: [eth0]\n"
    _log_start = 0

    @property
    def control_socket(self) -> Path:
        return self.directory / "control.sock"

    @property
    def state_directory(self) -> Path:
        return self.directory / "state"

    @property
    def config_file(self) -> Path:
        return self.directory / "halbach.yaml"

    @property
    def key_file(self) -> Path:
        return self.directory / "sync.key"

    def sync_with(self, peers: Iterable[Host], family: int = 4) -> dict[str, object]:
        """The settings for that. It makes the key file, unless there is one."""
        if not self.key_file.exists():
            self.key_file.touch(0o600)
            self.key_file.write_text(SYNC_KEY + "\n")
        return {"peers": [each.address[family] for each in peers], "key_file": str(self.key_file)}

    def peers(self) -> dict[str, Any]:
        return {each["address"]: each for each in self.api("GET", "/v1/status")["sync"]["peers"]}

    def wait_for_news(self, timeout: float = 30) -> None:
        """Until it has all that its peers knew at the call."""
        began = time.monotonic()

        def has_heard() -> bool:
            passed = time.monotonic() - began
            return all(each["state"] == "synced" and each["lag_ms"] / 1000 < passed
                       for each in self.peers().values())

        wait_for(has_heard, f"{self.name} to hear from its peers", timeout=timeout, pause=0.05)

    def daemon_command(self, *options: object) -> list[object]:
        return [HALBACHD, "--config", self.config_file, "--socket", self.control_socket,
                "--state-dir", self.state_directory, *options]

    def start(self, *options: object) -> None:
        """Starts the daemon and waits until it forwards."""
        self.launch(*options)
        wait_for(self._is_ready, "halbachd to be ready", timeout=30)

    def launch(self, *options: object) -> None:
        """Starts the daemon.

        The file is always named, so that the host's /etc/halbach is never read.
        """
        if not self.config_file.exists() and not self.state_directory.exists():
            self.config_file.write_text(self.first_config)
        log = self.directory / "halbachd.log"
        log.touch()
        self._log_start = log.stat().st_size
        self.daemon = self.spawn(*self.daemon_command(*options), log=log.name)

    def _is_ready(self) -> bool:
        if self.daemon.poll() is not None:
            raise CommandError(f"halbachd: exit status {self.daemon.returncode}\n"
                               f"{self.log()[-SHOWN_OUTPUT:]}")
        return any(line.split()[-1:] == ["ready"] for line in self.log().splitlines())

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.daemon.send_signal(how)
        return self.daemon.wait(timeout=15 * PATIENCE)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def restart(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.stop(how)
        self.start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.daemon.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.daemon.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            yield
        finally:
            self.daemon.send_signal(signal.SIGCONT)

    def log(self) -> str:
        """What the daemon has printed since it was last started."""
        text = (self.directory / "halbachd.log").read_bytes()[self._log_start:]
        return text.decode(errors="replace")

    def halbach(self, *words: object, check: bool = True,
                stdin: str = "") -> subprocess.CompletedProcess[str]:
        return self.run(HALBACH, "--socket", self.control_socket, *words, check=check, stdin=stdin)

    def cli(self, *words: object, stdin: str = "") -> Any:
        """Runs a command that must succeed, and returns its JSON."""
        return json.loads(self.halbach("--json", *words, stdin=stdin).stdout)

    def api(self, method: str, path: str, body: object = None) -> Any:
        """Makes a request that must succeed, without the cost of starting a process."""
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = stream = socket.socket(socket.AF_UNIX)
            wait_for(lambda: stream.connect_ex(str(self.control_socket)) == 0, "the socket")
            connection.request(method, path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            if response.status != http.HTTPStatus.OK:
                raise CommandError(f"{method} {path}: {response.read().decode()}")
            return json.load(response)

    def attach_by_ip_link(self, device: str = "eth0", mode: str = "xdpdrv") -> None:
        self.ip(f"link set dev {device} {mode} obj {BPF_OBJECT} sec xdp")

    def xdp_program(self, device: str = "eth0") -> int | None:
        """The id of the program on the device, according to the kernel."""
        xdp = self.link(device).get("xdp")
        return int(xdp["prog"]["id"]) if xdp else None

    def xdp_name(self, device: str = "eth0") -> str | None:
        xdp = self.ip_json(f"-details link show dev {device}")[0].get("xdp")
        return str(xdp["prog"]["name"]) if xdp else None

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A host that takes the VIPs and runs servers which say its name."""

import socket
import subprocess
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from .addresses import ECHO_PORT, LAN, VIP4, VIP6
from .host import Host
from .namespace import Namespace
from .paths import HALBACH
from .wait import wait_for

NGINX_CONFIG = """\
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{ worker_connections 8192; }}
http {{
    access_log off;
    client_body_temp_path tmp;
    fastcgi_temp_path tmp;
    proxy_temp_path tmp;
    scgi_temp_path tmp;
    uwsgi_temp_path tmp;
    keepalive_requests 1000000;
    keepalive_timeout 1h;
    server {{
{server}
    }}
}}
"""
NAMING_SERVER = """\
listen 80;
listen [::]:80;
location / {{ return 200 "{name}\\n"; }}
location = /bulk {{ root .; sendfile on; }}
"""


def nginx_config(server: str) -> str:
    """For a server with those directives, in the foreground, that writes only below its prefix."""
    return NGINX_CONFIG.format(server=server)


class Backend(Host):
    def receive(self, vips: Iterable[str] = (VIP4, VIP6), *options: object) -> None:
        """Takes the VIPs, and tunnel packets from the balancers' link."""
        vip_options = [word for vip in vips for word in ("--vip", vip)]
        self.run(HALBACH, "receiver", "up", "--dev", "eth0", *vip_options,
                 "--from", LAN.cidr(4), "--from", LAN.cidr(6), *options)

    def start_nginx(self) -> subprocess.Popen[bytes]:
        """Serves this backend's name on port 80."""
        config = self.directory / "nginx.conf"
        config.write_text(nginx_config(NAMING_SERVER.format(name=self.name)))
        process = self.spawn("nginx", "-e", "stderr", "-p", self.directory, "-c", config,
                             log="nginx.log")
        wait_for(lambda: self.listens(80), f"nginx on {self.name}")
        return process

    def listens(self, port: int) -> bool:
        with self.socket(socket.AF_INET6, socket.SOCK_STREAM) as probe:
            return probe.connect_ex(("::1", port)) == 0

    def start_echo(self, ports: Iterable[int] = (ECHO_PORT,)) -> subprocess.Popen[bytes]:
        return start_echo(self, ports)


def start_echo(host: Namespace, ports: Iterable[int], name: str = "") -> subprocess.Popen[bytes]:
    """Runs echo_server.py on TCP and UDP in both families, by default under the host's name.

    The sockets are bound here, so clients need not wait for the server to start.
    """
    with ExitStack() as stack:
        descriptors = []
        for port in ports:
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                listener = stack.enter_context(host.socket(socket.AF_INET6, kind))
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                listener.bind(("::", port))
                if kind == socket.SOCK_STREAM:
                    listener.listen(4096)
                else:
                    listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
                descriptors.append(listener.fileno())
        server = host.spawn(sys.executable, "-IS", Path(__file__).with_name("echo_server.py"),
                            name or host.name, *descriptors, log="echo.log", pass_fds=descriptors)
    return server

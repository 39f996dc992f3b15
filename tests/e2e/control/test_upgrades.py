# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Another release of the daemon, or of the maps."""

import re
import signal
import struct

import lab.balancer as lab_balancer
from checking import add_checked, health_events, wait_all, wait_for_checks
from lab import HALBACHD
from scenario import interface, lossless_load, status_without_daemon

ROOT = struct.pack("<QI", 0x68636162626c6168, 2)


def altered(source, directory, old, new):
    # Not after an underscore, where a version is that of a library's symbol.
    content, count = re.subn(b"(?<!_)" + re.escape(old), lambda _: new, source.read_bytes())
    assert count
    copy = directory / source.name
    copy.write_bytes(content)
    copy.chmod(0o755)
    return copy


def test_an_upgrade_under_load_loses_no_packet_and_never_detaches(lab, balancer, tmp_path,
                                                                  monkeypatch):
    add_checked(balancer, lab.backends)
    wait_all(balancer)
    version = balancer.cli("status")["version"].encode()
    newer = altered(HALBACHD, tmp_path, version + b"\0", b"9" + version[1:] + b"\0")
    before = interface(balancer)
    monitor = balancer.spawn("ip", "-oneline", "monitor", "link", log="links.log")
    with lossless_load(lab):
        for program, how in ((newer, signal.SIGTERM), (HALBACHD, signal.SIGKILL),
                             (newer, signal.SIGKILL)):
            monkeypatch.setattr(lab_balancer, "HALBACHD", program)
            balancer.restart(how)
            wait_for_checks(balancer, "passed", 12)
            assert not health_events(balancer)
    monitor.terminate()
    assert balancer.cli("status")["version"].startswith("9")
    assert interface(balancer)["mode"] == "native"
    assert interface(balancer)["program"] != before["program"]
    changes = (balancer.directory / "links.log").read_text().splitlines()
    assert changes and all(" xdp" in line for line in changes)


def test_another_map_layout_is_refused_while_the_old_program_forwards(lab, serving, tmp_path):
    other = altered(HALBACHD, tmp_path, ROOT, ROOT[:-4] + struct.pack("<I", 3))
    # A release with the next layout attaches; this one then cannot take over.
    serving.cli("detach")
    serving.stop()
    daemon = serving.spawn(other, *serving.daemon_command()[1:], log="other.log")
    serving.api("GET", "/v1/status")
    daemon.kill()
    daemon.wait()
    with lossless_load(lab):
        result = serving.run(*serving.daemon_command(), check=False)
    assert result.returncode == 1 and "another map layout" in result.stderr
    assert status_without_daemon(serving)["forwarding"]
    assert serving.cli("detach")["changed"]

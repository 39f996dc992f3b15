# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The README's first command, on a Debian 13 that has only what that command installs."""

import re

from builds import BUILDS
from lab import LAN, ROOT, VIP, endpoint, run


def test_the_demo_balances_traffic():
    shown = run(ROOT / "scripts/debian13", "--minimal", "env",
                f"HALBACH_BUILD={BUILDS.relative_to(ROOT)}/debian13",
                "sh", "-c", "cat /etc/os-release && scripts/demo", timeout=900).stdout

    assert "VERSION_CODENAME=trixie" in shown
    for target in (endpoint(LAN.address(4, 2), 8080), *(endpoint(vip, 80) for vip in VIP.values())):
        target = re.escape(target)
        total, chart = re.search(rf"(\d+) new connections to {target}:\n((?: +backend.*\n)+)",
                                 shown).groups()
        counts = dict(re.findall(r"(backend\d) +(\d+)", chart))
        assert list(counts) == ["backend1", "backend2", "backend3"]
        assert sum(map(int, counts.values())) == int(total)
        # A fair third of 300 is under a sixth once in 10^10 runs.
        assert min(map(int, counts.values())) > int(total) / 6
    assert "long connections still answer" in shown

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Asking `halbach doctor`, and doing as it says."""

import json

from lab import BUILD, HALBACH, run, wait_for


def findings(host, *options, severity="problem"):
    result = host.run(HALBACH, "--socket", host.directory / "control.sock", "--json", "doctor",
                      *options, check=False)
    report = json.loads(result.stdout)
    assert result.returncode == (not report["healthy"]) and not result.stderr
    return [each for each in report["findings"] if each["severity"] == severity]


def cure(host, check, *options):
    """The one problem is of that kind, and its fix ends it."""
    [finding] = findings(host, *options)
    assert finding["check"] == check
    # `ip netns exec` hides the namespaces' names from what it runs.
    command = "sh", "-c", f"PATH={BUILD}:$PATH; {finding['fix']}"
    run("nsenter", f"--net=/run/netns/{host.netns}", *command)
    wait_for(lambda: not findings(host, *options), "the fix to work")
    return finding

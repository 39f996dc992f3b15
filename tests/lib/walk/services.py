# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Services as plain data, and which of them takes over from which.

A service is a dict of every key of DEFAULTS. `services` is a dict of those by name. A target is
the (VIP, protocol, port) that a client connects to.
"""

import copy
import itertools

from lab import LAN, VIP4, VIP6, VIPS
from lab.topology import FIRST_BACKEND_NUMBER

ALL_VIPS = (VIP4, VIPS.address(4, 11), VIP6)
PROTOCOLS = ("tcp", "udp")
# They are not adjacent, so the daemon never shows two as a range.
PORTS = (7000, 7002, 7004)
UNLISTED_PORT = 7006
ANY = ("any",)
CHECK_PORT = 7100
BACKENDS = tuple(LAN.address(4, FIRST_BACKEND_NUMBER + each) for each in range(5))
TARGETS = tuple(itertools.product(ALL_VIPS, PROTOCOLS, (*PORTS, UNLISTED_PORT)))
SHAPE = ("vips", "protocols", "ports")

BACKEND_DEFAULTS = {"weight": 100, "backup": False, "state": "up"}
# The first value of each is the documented default. `via` is that of the check.
CHOICES = {"algorithm": ("maglev", "rendezvous", "ring"), "table_size": (65537, 509, 1021),
           "hash": ("5-tuple", "source"), "forward": ("gue", "ipip", "gre"),
           "on_down": ("keep", "move"), "on_shortage": ("all", "drop"), "min_healthy": (1, 2),
           "via": ("vip", "direct")}
DEFAULTS = {"vips": (), "protocols": ("tcp",), "ports": (), "backends": {},
            **{key: values[0] for key, values in CHOICES.items()}}
# Nothing expires during a walk, and a check that is held unanswered does not time out.
FIXED = {"drain_timeout": "12h", "idle": {"udp": "12h"},
         "check": {"type": "http", "port": CHECK_PORT, "interval": "100ms", "timeout": "1m",
                   "rise": 1, "fall": 1}}


class Refused(Exception):
    """The docs say that the balancer refuses this."""


class Unspecified(Exception):
    """The docs do not say what this leads to, or it makes no sense here. Another step is drawn."""


def new_service(**settings):
    return copy.deepcopy({**DEFAULTS, **settings})


def differing(values, base):
    return {key: value for key, value in values.items() if key != "backends" and value != base[key]}


def shape(service):
    return [service[key] for key in SHAPE]


def owners(services):
    """The name of the service that has each target. A listed port wins over `any`."""
    claims = {}
    for name, service in services.items():
        for claim in itertools.product(*shape(service)):
            if claims.setdefault(claim, name) != name:
                raise Refused(f"{name} and {claims[claim]} both have {claim}")
    found = {target: claims.get(target) or claims.get(target[:2] + ANY) for target in TARGETS}
    return {target: name for target, name in found.items() if name}


def predecessors(old, new):
    """For each new service, the names of the old ones that had any of its targets.

    A service that moves to targets that nobody had is its own predecessor.
    """
    before, after = owners(old), owners(new)
    found = {name: {before[target] for target in before if after.get(target) == name}
             for name in new}
    succeeded = set().union(*found.values())
    for name in sorted(old.keys() & new.keys()):
        if not found[name] and name not in succeeded:
            found[name] = {name}
        elif not found[name] or name not in succeeded:
            raise Unspecified
    return {name: sorted(names) for name, names in found.items()}


def written_settings(settings):
    """As the file and the API take them."""
    written = {key: value for key, value in settings.items() if key != "via"}
    return {**written, "check": {"via": settings["via"]}} if "via" in settings else written


def written_backends(backends):
    return [{"address": address, **differing(backend, BACKEND_DEFAULTS)}
            for address, backend in backends.items()]


def written_service(service):
    """Defaults are left out, so that the daemon has to supply them."""
    written = written_settings(differing(service, DEFAULTS))
    return {**FIXED, **written, "check": {**FIXED["check"], **written.get("check", {})},
            "backends": written_backends(service["backends"])}


def written_config(services, flows, interfaces=("eth0",)):
    return {"interfaces": interfaces, "xdp": {"mode": "native"}, "flows": flows,
            "services": {name: written_service(each) for name, each in services.items()}}


def read_service(shown):
    """From what GET /v1/config shows."""
    known = {key: shown.get(key, default) for key, default in DEFAULTS.items()}
    backends = [{"address": each} if isinstance(each, str) else each for each in known["backends"]]
    return {**known, **{key: tuple(sorted(known[key])) for key in SHAPE},
            "via": shown["check"].get("via", DEFAULTS["via"]),
            "backends": {each["address"]: {key: each.get(key, default)
                                           for key, default in BACKEND_DEFAULTS.items()}
                         for each in backends}}


def describe(services):
    def backend(address, settings):
        return address + "".join(f"/{key}={value}" for key, value in
                                 differing(settings, BACKEND_DEFAULTS).items())

    return [" ".join([
        f"{name}:", *(",".join(map(str, each)) for each in shape(service)),
        *(f"{key}={value}" for key, value in differing(service, DEFAULTS).items()
          if key not in SHAPE),
        "->", *itertools.starmap(backend, sorted(service["backends"].items()))])
        for name, service in sorted(services.items())]

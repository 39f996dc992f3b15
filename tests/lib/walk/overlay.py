# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What commands have changed, and how it follows an edited file."""

import copy

from .services import (BACKEND_DEFAULTS, DEFAULTS, SHAPE, Unspecified, differing, new_service,
                       predecessors, shape)


def _with_changes(service, base, changed):
    """Does to a copy of `service` what commands did to turn `base` into `changed`."""
    result = copy.deepcopy({**service, **differing(changed, base)})
    backends = result["backends"]
    for address in base["backends"].keys() - changed["backends"].keys():
        backends.pop(address, None)
    for address, backend in changed["backends"].items():
        if address not in base["backends"]:
            backends.setdefault(address, dict(BACKEND_DEFAULTS))
        if address in backends:
            backends[address].update(
                differing(backend, base["backends"].get(address, BACKEND_DEFAULTS)))
    return result


def _changes_targets(base, changed):
    return changed is None or differing(changed, base).keys() & set(SHAPE)


def rebase(old_file, running, new_file):
    """What runs after a reload."""
    sources = predecessors(old_file, new_file)
    result = {}
    for name, service in new_file.items():
        touched = [each for each in sources[name] if running.get(each) != old_file[each]]
        if not touched or running.get(name) == service:
            result[name] = copy.deepcopy(service)
            continue
        base, changed = old_file[touched[0]], running.get(touched[0])
        successors = sum(touched[0] in each for each in sources.values())
        if len(sources[name]) > 1 or _changes_targets(base, changed) and (
                successors > 1 or shape(service) != shape(base)):
            raise Unspecified
        if successors > 1 and name != touched[0] \
                and not service["backends"].keys() & base["backends"].keys():
            result[name] = copy.deepcopy(service)
        elif changed:
            result[name] = _with_changes(service, base, changed)
    for name in sorted(running.keys() - old_file.keys()):
        if sources.get(name) and running[name] != new_file[name]:
            raise Unspecified
        result[name] = _with_changes(new_file.get(name, new_service()), DEFAULTS, running[name])
    return result

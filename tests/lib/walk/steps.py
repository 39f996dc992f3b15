# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The kinds of step. Each changes a copy of the model, and says what to do to the balancer."""

import copy
import json
from collections import namedtuple
from functools import partial

from . import edits
from .edits import Edits, pick, some
from .overlay import rebase
from .requests import Call, Command, exchange, flags
from .services import (BACKEND_DEFAULTS, BACKENDS, SHAPE, Refused, Unspecified, describe, owners,
                       written_backends, written_config, written_service, written_settings)

# It takes no XDP program in native mode.
BRIDGE = "br0"
ATTEMPTS = 40

# `act(balancer)` takes the step. With `inert` it must change nothing. With `kills` the daemon is
# killed before it and started after.
Step = namedtuple("Step", "text model act inert kills", defaults=(False, False))


def write_file(balancer, model):
    balancer.config_file.write_text(json.dumps(written_config(model.file, model.flows)))


class Steps:
    """Each public method is a kind of step. An object draws one step, or raises Unspecified."""

    def __init__(self, rng, model):
        self._rng = rng
        self._before = model
        self._model = model.next()

    def _done(self, request):
        return Step(str(request), self._model, partial(request, refused=False))

    def _inert(self, request, refused):
        return Step(f"{request}{' (refused)' * refused}", self._before.next(),
                    partial(request, refused=refused), inert=True)

    def _either(self, command, call):
        return self._rng.choice((command, call))

    def _edited(self, services, edit):
        edited = copy.deepcopy(services)
        getattr(Edits(self._rng, edited, self._model), edit)()
        if edited == services:
            raise Unspecified
        return edited

    def _run(self, services):
        """Only the steps that are about emptying leave a service without backends."""
        if not all(each["backends"] for each in services.values()):
            raise Unspecified
        self._model.run(services)

    def _service(self):
        name = pick(self._rng, self._model.running)
        return name, self._model.running[name]

    def _with(self, name, service):
        return {**self._model.running, name: service}

    # Backends

    def _backends_request(self, verb, name, addresses, settings=(), now=False):
        settings = dict(settings)
        words = ["backend", verb, name or "--all", *addresses, *["--now"] * now]
        if "weight" in settings:
            words += ["--weight", settings["weight"]]
        if "backup" in settings:
            words.append("--backup" if settings["backup"] else "--primary")
        body = {**({"service": name} if name else {"all": True}), **({"now": True} if now else {}),
                "backends": [{"address": each, **settings} for each in addresses]}
        return self._either(Command(words), Call("POST", f"/v1/backends/{verb}", body))

    def _on_backend(self, verb, change, wanted):
        """In one service, or in all that have it."""
        model = self._model
        name, service = self._service()
        address = pick(self._rng, filter(partial(wanted, name), service["backends"]))
        # Whether one that is being removed is still there depends on its flows.
        if self._rng.random() < 0.25 and not any(address in pool.removing
                                                 for pool in model.pools.values()):
            name = None
        for each in [name] if name else model.running:
            if address in model.running[each]["backends"]:
                change(each, address)
        return self._done(self._backends_request(verb, name, [address]))

    def drain(self):
        return self._on_backend("drain", self._model.drain,
                                lambda name, each: each in self._model.in_service(name))

    def enable(self):
        return self._on_backend("enable", self._model.enable,
                                lambda name, each: each not in self._model.in_service(name))

    def backend_add(self):
        name, service = self._service()
        added = some(self._rng, set(BACKENDS) - service["backends"].keys(), most=2)
        backend = edits.random_backend(self._rng)
        self._run(self._with(name, {**service, "backends": {
            **service["backends"], **{each: dict(backend) for each in added}}}))
        return self._done(self._backends_request(
            "add", name, added, {key: backend[key] for key in ("weight", "backup")}))

    def backend_set(self):
        name, service = self._service()
        address = pick(self._rng, service["backends"])
        settings = edits.random_backend_change(self._rng, service["backends"][address])
        service["backends"][address].update(settings)
        return self._done(self._backends_request("set", name, [address], settings))

    def backend_remove(self, now=False):
        name, service = self._service()
        address = pick(self._rng, [*service["backends"], *(self._model.pools[name].removing
                                                           if now else ())])
        # It may have gone by itself, and then its drain would stand.
        if address not in service["backends"] and address in self._model.pools[name].drained \
                or service["backends"].keys() == {address}:
            raise Unspecified
        self._model.remove(name, address, now)
        return self._done(self._backends_request("remove", name, [address], now=now))

    def backend_remove_now(self):
        return self.backend_remove(now=True)

    def _replace(self, name, backends):
        listed = written_backends(backends)
        self._run(self._with(name, {**self._model.running[name], "backends": backends}))
        return self._done(self._either(
            Command(["backend", "replace", name, "--file", "-"], json.dumps(listed)),
            Call("POST", "/v1/backends/replace", {"service": name, "backends": listed})))

    def backend_replace(self):
        return self._replace(self._service()[0], edits.random_backends(self._rng))

    def backend_replace_by_failing(self):
        name, service = self._service()
        address = pick(self._rng, self._model.failing - service["backends"].keys())
        kept = some(self._rng, service["backends"], 0, 1)
        return self._replace(name, {each: dict(BACKEND_DEFAULTS) for each in (address, *kept)})

    def fail(self):
        address = pick(self._rng, set(BACKENDS) - self._model.failing)
        if len(self._model.failing) == 3:
            raise Unspecified
        self._model.failing.add(address)
        return Step(f"the checks of {address} fail", self._model, lambda _: None)

    def recover(self):
        address = pick(self._rng, self._model.failing)
        self._model.failing.remove(address)
        return Step(f"the checks of {address} pass", self._model, lambda _: None)

    # Services

    def _add_request(self, services):
        [name] = services.keys() - self._before.running.keys()
        service = services[name]
        service["backends"] = {each: dict(BACKEND_DEFAULTS) for each in service["backends"]}
        body = {**written_service(service), "backends": list(service["backends"])}
        return self._either(Command(["service", "add", name, *flags(body)]),
                            Call("POST", f"/v1/services/{name}", body))

    def service_add(self):
        services = self._edited(self._model.running, "add")
        request = self._add_request(services)
        self._run(services)
        return self._done(request)

    def service_set(self):
        name, service = self._service()
        key = self._rng.choice(SHAPE)
        settings = self._rng.choice((edits.random_setting(self._rng, service),
                                     {key: edits.random_shape(self._rng)[key]}))
        self._run(self._with(name, {**service, **settings}))
        body = written_settings(settings)
        return self._done(self._either(Command(["service", "set", name, *flags(body)]),
                                       Call("PATCH", f"/v1/services/{name}", body)))

    def service_remove(self):
        name, _ = self._service()
        if len(self._model.running) < 3:
            raise Unspecified
        self._model.remove_service(name)
        return self._done(self._either(Command(["service", "remove", name]),
                                       Call("DELETE", f"/v1/services/{name}")))

    def put_service(self):
        old = self._model.running
        services = self._edited(old, self._rng.choice(("add", "set", "reshape", "set_backend",
                                                       "replace_backends")))
        [name] = (name for name, each in services.items() if each != old.get(name))
        body = written_service(services[name])
        if name in old and services[name]["backends"] == old[name]["backends"]:
            del body["backends"]
        self._run(services)
        return self._done(Call("PUT", f"/v1/services/{name}", body))

    # The whole configuration

    def _edit_file(self, edit):
        model = self._model
        model.file = self._edited(model.file, edit)
        self._run(rebase(self._before.file, model.running, model.file))

    def _reload_request(self, config, refusal=400):
        request = self._either(Command(["reload"]), Call("POST", "/v1/reload", refusal=refusal))

        def reload(balancer, refused):
            balancer.config_file.write_text(json.dumps(config))
            request(balancer, refused)
            if refused:
                write_file(balancer, self._before)
        return request, reload

    def _reload(self, what):
        request, reload = self._reload_request(written_config(self._model.file, self._model.flows))
        return Step(f"{what}; {request}", self._model, partial(reload, refused=False))

    def reload(self, edit):
        self._edit_file(edit)
        return self._reload(f"in the file: {edit}")

    def put_config(self, edit):
        self._run(self._edited(self._model.running, edit))
        return self._done(Call("PUT", "/v1/config",
                               written_config(self._model.running, self._model.flows)))

    def save(self):
        """What runs is written over the file, which empties the overlay and changes nothing."""
        self._model.file = copy.deepcopy(self._model.running)
        return self._reload("the file gets all that runs")

    def adopt(self):
        model = self._model
        name = pick(self._rng, model.running.keys() - model.file.keys())
        model.file[name] = copy.deepcopy(model.running[name])
        self._run(rebase(self._before.file, model.running, model.file))
        return self._reload(f"the file names {name}")

    def reset(self):
        if self._model.running == self._model.file:
            raise Unspecified
        self._run(copy.deepcopy(self._model.file))
        return self._done(self._either(Command(["config", "reset"]),
                                       Call("POST", "/v1/config/reset")))

    def resize(self):
        self._model.flows += 1000
        return self._reload(f"in the file: flows: {self._model.flows}")

    def kill(self, edit=None):
        """A start reads the file as a reload does."""
        if edit:
            self._edit_file(edit)
        return Step(f"kill; {f'in the file: {edit}; ' if edit else ''}start", self._model,
                    partial(write_file, model=self._model), kills=True)

    # Steps that change nothing

    def _refused_reload(self, what, config, refusal=400):
        request, reload = self._reload_request(config, refusal)
        return Step(f"a file with {what}; {request} (refused)\n" + "\n".join(
            describe(self._model.file)), self._before.next(), partial(reload, refused=True), True)

    def _overlapping(self, services):
        edited = self._edited(services, "add")
        try:
            owners(edited)
        except Refused:
            return edited
        raise Unspecified

    def refused_overlap(self):
        if self._rng.random() < 0.5:
            return self._inert(self._add_request(self._overlapping(self._model.running)), True)
        self._model.file = self._overlapping(self._edited(self._model.file, "replace_backends"))
        return self._refused_reload("an overlap", written_config(self._model.file,
                                                                 self._model.flows))

    def refused_backend(self):
        """The first of two is fine, so a change that is not whole would show."""
        name, service = self._service()
        verb = self._rng.choice(("drain", "enable"))
        return self._inert(self._backends_request(
            verb, name, [pick(self._rng, service["backends"]), "10.0.1.99"]), True)

    def refused_attach(self, edit):
        self._edit_file(edit)
        return self._refused_reload(
            f"a bridge, more flows and {edit}",
            written_config(self._model.file, self._model.flows + 500, ("eth0", BRIDGE)), 409)

    def refused_emptying(self):
        name, service = self._service()
        empty = {**service, "backends": {}}
        return self._inert(self._rng.choice((
            Call("PUT", "/v1/config", written_config({}, self._model.flows)),
            Call("PUT", "/v1/config", written_config(self._with(name, empty), self._model.flows)),
            Call("PUT", f"/v1/services/{name}", written_service(empty)),
            Call("POST", "/v1/backends/replace", {"service": name, "backends": []}))), True)

    def dry_run(self, edit):
        if self._rng.random() < 0.5:
            self._edit_file(edit)
            path, method, services = "/v1/reload", "POST", self._model.file
        else:
            self._run(self._edited(self._model.running, edit))
            path, method, services = "/v1/config", "PUT", self._model.running
        return self._inert(Call(method, f"{path}?dry_run=true",
                                written_config(services, self._model.flows)), False)

    def put_back(self):
        path = self._rng.choice(("/v1/config", f"/v1/services/{self._service()[0]}"))

        def act(balancer):
            shown = exchange(balancer, "GET", path)
            assert shown.etag, shown
            answer = Call("PUT", path, shown.body, {"If-Match": shown.etag})(balancer, False)
            assert answer["changed"] is False, answer
        return Step(f"PUT {path} with what GET gave", self._model, act, inert=True)

    def put_stale(self):
        """A command overtakes a client between its GET and its PUT."""
        name, service = self._service()
        path = self._rng.choice(("/v1/config", f"/v1/services/{name}"))
        settings = edits.random_setting(self._rng, service)
        service.update(settings)
        overtake = Call("PATCH", f"/v1/services/{name}", written_settings(settings))

        def act(balancer):
            shown = exchange(balancer, "GET", path)
            overtake(balancer, False)
            Call("PUT", path, shown.body, {"If-Match": shown.etag}, refusal=412)(balancer, True)
        return Step(f"GET {path}; {overtake}; PUT with the old ETag (refused)", self._model, act)


REARRANGEMENTS = ("rename", "swap_names", "split", "merge", "move_port", "take_out_of_any")
EDITS = (*REARRANGEMENTS, "reshape", "widen", "add", "drop", "set", "set_backend",
         "replace_backends")
# A card is a kind of step, then perhaps an edit, for which `*` is any rearrangement.
DECK = (*(f"reload {edit}" for edit in EDITS), *(f"put_config {edit}" for edit in EDITS),
        "reload rename", "reload split", "drain", "drain", *["enable"] * 4, *["backend_add"] * 3,
        "backend_set", "backend_set", "backend_remove", "backend_remove_now", "backend_replace",
        "backend_replace_by_failing", "fail", "fail", *["recover"] * 4, "service_add",
        "service_set", "service_set", "service_remove", "put_service", "put_service", "save",
        "adopt", "reset", "resize", "kill", "kill *", "refused_overlap", "refused_backend",
        "refused_attach *", "refused_emptying", "dry_run *", "put_back", "put_stale")
# For a card that cannot be played, by its last word: a card that may make it possible. For most,
# that is an empty overlay, without which the docs often leave the result of an edit open.
PREPARATIONS = {"adopt": "service_add", "backend_replace_by_failing": "fail",
                "take_out_of_any": "reload widen", "merge": "reload split", "add": "reload drop"}


def _draw(rng, model, card):
    kind, *words = card.split()
    for _ in range(ATTEMPTS):
        arguments = [rng.choice(REARRANGEMENTS) if word == "*" else word for word in words]
        try:
            return getattr(Steps(rng, model), kind)(*arguments)
        except (Unspecified, Refused):
            continue
    return None


def deal(rng, model, deck):
    """Yields cards and their steps without end, going through the deck in a new order each time.

    They depend on the seed alone, and not on what the balancer does.
    """
    while True:
        for card in rng.sample(deck, len(deck)):
            step = _draw(rng, model, card)
            for first in ("save", PREPARATIONS.get(card.split()[-1])):
                if not step and first in deck and (preparing := _draw(rng, model, first)) \
                        and (step := _draw(rng, preparing.model, card)):
                    yield first, preparing
            if step:
                yield card, step
                model = step.model

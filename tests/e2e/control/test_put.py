# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Automation says what it wants, and can say it again."""

import pytest

from checking import checked, wait_all
from control import ask
from scenario import (FLOWS, addresses, assert_unmoved, backend_field, held_flows, names, reached,
                      refusal, service, write_config)

pytestmark = pytest.mark.shared_lab

ECHO = "/v1/services/echo"


def put_back(balancer, path):
    got = ask(balancer, "GET", path)
    put = ask(balancer, "PUT", path, got.body, If_Match=got.etag)
    assert (put.status, put.body.get("changes"), put.etag) == (200, [], got.etag), put


def test_a_service_becomes_what_is_put(lab, balancer):
    first, second, third = addresses(lab.backends)
    assert ask(balancer, "PUT", ECHO, service([first]), If_Match="*").status == 412
    wanted = checked([first, second, {"address": third, "state": "draining"}], idle={"udp": "8s"})
    assert [balancer.api("PUT", ECHO, wanted)["changed"] for _ in range(2)] == [True, False]
    assert ask(balancer, "PUT", ECHO, service([first]), If_None_Match="*").status == 412
    assert "other settings" in refusal(balancer, "service", "add", "echo", "--vip", "192.0.2.9",
                                       "--port", 1)

    balancer.cli("backend", "drain", "echo", second)
    put_back(balancer, ECHO)
    shown = ask(balancer, "GET", ECHO)
    balancer.cli("backend", "enable", "echo", second)
    assert not balancer.api("PUT", ECHO, shown.body)["changed"]
    shown.body["backends"][0]["wieght"] = 7
    assert "weight" in ask(balancer, "PUT", ECHO, shown.body).body["error"]
    balancer.cli("backend", "drain", "echo", second)
    shown = ask(balancer, "GET", ECHO)
    shown.body["backends"][0]["weight"] = 7
    assert ask(balancer, "PUT", f"{ECHO}?dry_run=true", shown.body).body["changes"] == [
        f"echo: backend {first} weight 100 -> 7"]
    assert ask(balancer, "PUT", ECHO, shown.body, If_Match=shown.etag).body["changed"]
    for method in ("PUT", "PATCH", "DELETE"):
        assert ask(balancer, method, ECHO, {}, If_Match=shown.etag).status == 412

    by_hand = service([{"address": first, "state": "down"}, second, third])
    assert "state" in ask(balancer, "PUT", ECHO, by_hand).body["error"]
    by_hand["backends"][0]["flows"] = 0
    assert ask(balancer, "PUT", f"{ECHO}?dry_run=true", by_hand).status == 200

    bare = {key: value for key, value in service().items() if key != "backends"}
    balancer.api("PUT", ECHO, bare)
    assert balancer.api("GET", ECHO)["idle"]["udp"] == "2m"
    assert list(backend_field(balancer, "state").values()) == ["up", "draining", "draining"]
    with held_flows(lab, 4) as flows:
        balancer.api("PUT", ECHO, service([second, third]))
        assert backend_field(balancer, "state")[first] == "removing"
        put_back(balancer, ECHO)
        assert_unmoved(flows)
    assert reached(lab) == {lab.backends[2].name}
    assert "allow_empty" in ask(balancer, "PUT", ECHO, service()).body["error"]
    assert ask(balancer, "PUT", f"{ECHO}?allow_empty=true", service()).status == 200


def test_the_configuration_becomes_what_is_put_and_stays_so(lab):
    balancer = lab.balancer
    write_config(balancer, {"echo": checked(lab.backends[:2])}, hash_key="from the file")
    balancer.start()
    wait_all(balancer)
    put_back(balancer, "/v1/config")
    before = ask(balancer, "GET", "/v1/config")
    wanted = {"flows": FLOWS, "announce": {"hold_down": "1s"},
              "services": {"www": service(lab.backends)}}
    assert not balancer.api("PUT", "/v1/config?dry_run=true", wanted)["changed"]
    for bad in ({"services": {}}, {**wanted, "flow": 1}, {**wanted, "interfaces": "eth7"}, []):
        assert ask(balancer, "PUT", "/v1/config", bad).status in (400, 409)

    with held_flows(lab) as flows:
        assert ask(balancer, "PUT", "/v1/config", wanted, If_Match=before.etag).body["changed"]
        put_back(balancer, "/v1/services/www")
        assert ask(balancer, "PUT", "/v1/config", wanted, If_Match=before.etag).status == 412
        after = ask(balancer, "GET", "/v1/config")
        assert "hash_key" not in after.body and list(after.body["services"]) == ["www"]
        balancer.kill()
        balancer.start()
        assert not balancer.api("PUT", "/v1/config", wanted)["changed"]
        assert ask(balancer, "GET", "/v1/config") == after
        assert reached(lab) == names(lab.backends)
        balancer.cli("config", "reset")
        assert ask(balancer, "GET", "/v1/config") == before
        assert_unmoved(flows)

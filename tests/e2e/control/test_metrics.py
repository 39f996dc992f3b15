# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The metrics, and the rules and dashboard that the docs ship, against a real Prometheus."""

import json
import re
from urllib.parse import quote

import pytest
import yaml

from checking import add_checked, checked, fail_checks, wait_state
from lab import ECHO_PORT, ROOT, run, start_echo, wait_for
from observing import fetch, scrape
from scenario import assert_dropped, fingerprint, held_flows, refusal, service, write_config

pytestmark = pytest.mark.shared_lab

EXAMPLES = ROOT / "docs/examples"
SECRET = "correcthorse"


@pytest.fixture
def exporting(lab):
    write_config(lab.balancer, {"echo": checked(lab.backends)}, metrics="127.0.0.1:9465",
                 hash_key=SECRET)
    lab.balancer.start()
    lab.balancer.cli("ready", "--wait")
    return lab.balancer


@pytest.mark.lab()
def test_the_figures_are_those_of_what_happened(lab, exporting):
    failing = lab.backends[0]
    labels = f'{{service="echo",backend="{failing.address[4]}"}}'
    with held_flows(lab, 30) as flows:
        assert_dropped(lab, "no_service", port=1)
        fail_checks(failing)
        wait_state(exporting, failing, "down")
        exporting.cli("reload")
        exporting.config_file.write_text("nonsense")
        refusal(exporting, "reload")
        wait_for(lambda: scrape(exporting)["config_stale"]
                 and scrape(exporting)["flows_tracked"] == 30, "a fresh page")
        page, [listed, *_] = scrape(exporting), exporting.cli("backend", "list")
    assert page[f"backend_flows{labels}"] == list(flows.values()).count(failing.name)
    assert page[f"backend_bytes_total{labels}"] == listed["bytes"] > 0
    assert page['drops_total{reason="no_service"}'] >= 1
    ones = (f"backend_health_changes_total{labels}", "ready", "reload_seconds_count",
            "reload_failures_total", 'interface_xdp_mode{interface="eth0",mode="native"}',
            f'service_info{{service="echo",fingerprint="{fingerprint(exporting)}"}}')
    assert {name: page[name] for name in ones} == dict.fromkeys(ones, 1)
    assert page[f"backend_healthy{labels}"] == 0 < page["swap_seconds_count"]


def test_promtool_accepts_the_page_with_an_odd_name_in_it(lab, exporting):
    odd = 'a"b\\é'
    exporting.run("ip", "link", "add", odd, "type", "veth")
    write_config(exporting, {}, interfaces=["eth0", odd], metrics="127.0.0.1:9465")
    exporting.cli("reload", "--allow-empty")
    exporting.api("PUT", "/v1/services/echo", service(lab.backends))

    page = fetch(exporting, 9465, "/metrics")[1]
    run("promtool", "check", "metrics", stdin=page)
    assert 'interface="a\\"b\\\\é"' in page
    documented = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in re.findall(r"TYPE halbach_(\w+)", page)
            if f"`{name}`" not in documented] == []


def test_the_listener_only_reads(exporting):
    assert fetch(exporting, 9465, "/v1/status")[0] == 404
    for path in ("/metrics", "/v1/detach"):
        assert fetch(exporting, 9465, path, "POST")[0] >= 400
    assert exporting.xdp_program()


@pytest.mark.thorough
def test_the_listener_follows_the_file_and_a_taken_port_stops_no_start(lab, exporting):
    def configure(**settings):
        write_config(exporting, {"echo": service(lab.backends)}, **settings)

    configure(metrics="0.0.0.0:9465")
    exporting.cli("reload")
    assert scrape(exporting)["ready"]
    start_echo(exporting, [9466])
    configure(metrics="10.9.9.9:9465")
    assert "cannot listen" in refusal(exporting, "reload") and scrape(exporting)
    configure(metrics="127.0.0.1:9466")
    assert "cannot listen on 127.0.0.1:9466" in refusal(exporting, "reload")
    configure(metrics="127.0.0.1:9467")
    exporting.cli("reload")
    exporting.stop()
    start_echo(exporting, [9467])
    exporting.start()
    assert "cannot listen" in exporting.cli("status")["warnings"][0]
    configure()
    assert not exporting.cli("reload")["warnings"]
    with pytest.raises(ConnectionRefusedError):
        scrape(exporting)


def test_the_hash_key_shows_nowhere_and_stored_state_is_private(lab, exporting):
    shown = [fetch(exporting, 9465, "/metrics")[1]]
    write_config(exporting, {"echo": service(lab.backends)})
    rest = exporting.config_file.read_text()
    for line in (f"hash_key: {SECRET}!", f"hash_key: {SECRET * 100}", f"hash_key: [{SECRET}]",
                 f"hash_key: *{SECRET}", f"xdp: {{hash_key:{SECRET}}}",
                 f"xdp: auto\n  hash_key {SECRET}"):
        exporting.config_file.write_text(f"{line}\n{rest}")
        for words in (["reload", "--dry-run"], ["reload"], ["config", "diff"], ["status"],
                      ["--json", "status"], ["events"], ["--json", "doctor"]):
            result = exporting.halbach(*words, check=False)
            shown += [result.stdout, result.stderr]
    assert "hash_key" in "".join(shown) and SECRET not in "".join(shown) + exporting.log()
    for path in (exporting.state_directory, *exporting.state_directory.iterdir()):
        assert path.stat().st_mode & 0o077 == 0


def shipped_queries():
    """The rules without their thresholds, so that each gives series when all is well."""
    [group] = yaml.safe_load((EXAMPLES / "alerts.yml").read_text())["groups"]
    panels = json.loads((EXAMPLES / "dashboard.json").read_text())["panels"]
    return [re.sub(r" (==|>) \d+$", "", rule["expr"]) for rule in group["rules"]] + [
        re.sub(r"\$(instance|service)", ".*", target["expr"]).replace("$__rate_interval", "1m")
        for panel in panels for target in panel["targets"]]


@pytest.mark.thorough
@pytest.mark.lab()
def test_every_shipped_query_finds_its_series_in_prometheus(lab, exporting):
    run("promtool", "check", "rules", EXAMPLES / "alerts.yml")
    exporting.api("PUT", "/v1/config", {**exporting.api("GET", "/v1/config"),
                                        "sync": exporting.sync_with(lab.backends[:1])})
    fail_checks(lab.backends[0])
    add_checked(exporting, lab.backends[:2], "db", ports=[1], single_primary=True,
                check={"type": "tcp", "port": ECHO_PORT})
    exporting.api("PUT", "/v1/services/nat", service(lab.backends, ports=[2], forward="nat"))
    wait_state(exporting, lab.backends[0], "replica", "db")
    wait_state(exporting, lab.backends[1], "up", "db")
    config = exporting.directory / "prometheus.yml"
    config.write_text(yaml.safe_dump({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(EXAMPLES / "alerts.yml")],
        "scrape_configs": [{"job_name": "halbach",
                            "static_configs": [{"targets": ["127.0.0.1:9465"]}]}]}))
    exporting.spawn("prometheus", f"--config.file={config}", "--web.listen-address=127.0.0.1:9090",
                    f"--storage.tsdb.path={exporting.directory}/data", log="prometheus.log")

    def series(query):
        try:
            status, body = fetch(exporting, 9090, f"/api/v1/query?query={quote(query)}")
        except OSError:
            return []
        return json.loads(body)["data"]["result"] if status == 200 else []

    queries = shipped_queries()
    assert len(queries) > 20
    for query in queries:
        wait_for(lambda: series(query), f"a series for {query}", timeout=60)
    alerts = wait_for(lambda: series("ALERTS{alertname!='HalbachSyncBehind'}"), "an alert")
    assert {(each["metric"]["alertname"], each["metric"].get("service")) for each in alerts} == {
        ("HalbachBackendDown", "echo")}

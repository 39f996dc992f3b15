# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The commands and examples in the docs, run as they are written."""

import json
import os
import re
import shlex
from contextlib import closing

import pytest
from scapy.layers.inet import IP, TCP
from scapy.utils import wrpcap

from lab import BUILD, HALBACH, HALBACHD, ROOT, VIP4, http_get, run, wait_for
from lab.client import WebSession
from lab.pair import PAIR_VIP, start_keepalived
from scenario import names, service, write_config

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUALS = {path.stem: path.read_text() for path in ROOT.glob("docs/man/*.scd")}


def blocks(page, language):
    return [text for kind, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(),
                                              re.M | re.S) if kind == language]


def shell(host, command, balancer):
    """Runs it where the usual places are the lab's, and what it leaves running stays in the lab."""
    tools = host.directory / "bin"
    (host.directory / "units").mkdir(exist_ok=True)
    tools.mkdir(exist_ok=True)
    (tools / "halbachd").write_text(
        f"#!/bin/sh\nexec {HALBACHD} --config {balancer.config_file} --state-dir "
        f'{balancer.state_directory} "$@" >>{host.directory}/halbachd.log 2>&1\n')
    (tools / "halbachd").chmod(0o755)
    command = command.replace("/run/halbach/control.sock", str(balancer.control_socket))
    command = command.replace("/usr/lib/halbach", str(BUILD)).replace("ping ", "ping -c 1 ")
    script = f"cd {host.directory}; mount --bind units /etc/systemd/system\n{command}"
    return host.run("env", "--ignore-environment", f"PATH={tools}:{BUILD}:/usr/sbin:/usr/bin",
                    f"HALBACH_SOCKET={balancer.control_socket}", "unshare", "--mount",
                    "bash", "-ec", script).stdout


def play(lab, text):
    """Each line that has a prompt, on the hosts that it names."""
    hosts = {"balancer": [lab.balancer], "backend": lab.backends, "router": [lab.router],
             "client": [lab.client]}
    return "".join(shell(host, command, lab.balancer)
                   for role, command in re.findall(r"^(\w+)[#$] +(.*)", text, re.M)
                   if not command.startswith(("reboot", "systemctl")) for host in hosts[role])


@pytest.fixture
def bare(lab):
    for backend in lab.backends:
        backend.run(HALBACH, "receiver", "down", "--dev", "eth0")
        backend.start_nginx()
    return lab


def assert_balances(lab, vip=VIP4, port=80):
    lab.balancer.cli("ready", "--wait")
    wait_for(lambda: all(each["state"] == "up" for each in lab.balancer.cli("backend", "list")),
             "the backends")
    assert {http_get(lab.client, vip, port) for _ in range(50)} == names(lab.backends)


@pytest.mark.lab(backends=2)
def test_the_readme(bare):
    bare.balancer.config_file.write_text("interfaces: eth0")
    assert "service web" in play(bare, PAGES[0].read_text())
    assert_balances(bare)
    assert_balances(bare, bare.balancer.address[4], 8080)


@pytest.mark.thorough
@pytest.mark.lab(backends=2)
def test_one_vm_in_a_cloud(bare):
    page = ROOT / "docs/nat.md"
    recipe = re.search(r"^## One VM.*?^## ", page.read_text(), re.M | re.S)[0]
    bare.balancer.config_file.write_text(blocks(page, "yaml")[0].replace(":8080", ":80"))
    bare.balancer.start()
    shown = play(bare, recipe)
    assert "backend" in shown and bare.client.address[4] in shown
    assert_balances(bare, bare.balancer.address[4])


@pytest.mark.thorough
@pytest.mark.lab(backends=2, balancers=2)
def test_the_pair_with_keepalived(bare):
    page = ROOT / "docs/fleet.md"
    key = str(bare.balancer.key_file)
    run("sh", "-ec", blocks(page, "sh")[0].replace("/etc/halbach/sync.key", key))
    for balancer in bare.balancers:
        balancer.config_file.write_text(
            blocks(page, "yaml")[0].replace("/etc/halbach/sync.key", key))
        balancer.start()
        start_keepalived(balancer)

    def masters():
        return [each for each in bare.balancers if each.ip_json(f"address show to {PAIR_VIP}")]

    wait_for(lambda: len(masters()) == 1 and all(
        each.halbach("doctor", check=False).returncode == 0
        and "VRRP_Script(halbach) succeeded" in (each.directory / "keepalived.log").read_text()
        for each in bare.balancers), "a master", timeout=30)
    assert_balances(bare, PAIR_VIP)
    with closing(WebSession(bare.client, PAIR_VIP)) as session:
        backend, [master] = session.get(), masters()
        master.cli("withdraw")
        wait_for(lambda: masters() not in ([], [master]) and len(masters()) == 1, "a failover",
                 timeout=30)
        bare.power_off(master)
        assert session.get() == backend


@pytest.mark.lab(backends=2)
def test_the_first_deployment(bare):
    page = ROOT / "docs/deployment.md"
    before, after = page.read_text().split("## 4.")
    bare.route_vips([])
    bare.balancer.config_file.write_text(blocks(page, "yaml")[0])
    play(bare, before)
    bare.balancer.start()
    bare.balancer.cli("ready", "--wait")
    assert "backend" in play(bare, after)
    assert_balances(bare)


@pytest.mark.thorough(but=["backends"])
@pytest.mark.lab(backends=2)
@pytest.mark.parametrize("name", ["backends", "fleet", "api", "monitoring", "admitting"])
def test_a_page_against_a_running_balancer(lab, name):
    page = ROOT / f"docs/{name}.md"
    write_config(lab.balancer, {"web": service(lab.backends)})
    lab.balancer.start()
    lab.client.spawn("ping", "-c", 3000, "-i", 0.02, VIP4, log="ping.txt")
    shown = play(lab, page.read_text())
    for script in blocks(page, "sh") if name == "api" else ():
        for line in shell(lab.balancer, script, lab.balancer).splitlines():
            assert "error" not in json.loads(line)
            shown += line
    assert shown


def test_every_configuration_is_valid(tmp_path):
    texts = [text for page in PAGES for text in blocks(page, "yaml")]
    texts.append(MANUALS["halbach.yaml.5"].split("```")[1])
    assert len(texts) >= 5
    for text in texts:
        (tmp_path / "file").write_text(text)
        run(HALBACH, "config", "check", tmp_path / "file")


@pytest.mark.thorough
def test_the_simulations(tmp_path):
    [script] = blocks(ROOT / "docs/hashing.md", "sh")
    (tmp_path / "halbach.yaml").write_text(blocks(ROOT / "docs/deployment.md", "yaml")[0])
    wrpcap(str(tmp_path / "today.pcap"), [IP(dst=VIP4, src="198.51.100.2") / TCP(sport=port)
                                          for port in range(1024, 1124)])
    briefly = f'halbach() {{ {HALBACH} "$@" --trials 1; }}; cd {tmp_path}\n'
    assert "maglev" in run("sh", "-ec", briefly + script, timeout=300).stdout


def test_commands_in_running_text_exist_with_their_options():
    mentions = {mention for page in PAGES
                for mention in re.findall(r"`halbach ([a-z][^`…\[|]*)`", page.read_text())}
    assert len(mentions) > 15
    for mention in mentions:
        run(HALBACH, "--help", *(word for word in shlex.split(mention) if word != "."))


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            assert not anchor or anchor in {
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                for heading in re.findall(r"^#+ (.*)", path.read_text(), re.M)}, (page, anchor)


def test_the_manuals_have_every_command_option_and_setting():
    def listed(program, *words):
        return run(program, *words, "--help").stdout

    source = (ROOT / "user/config/schema.c").read_text()
    for key in re.findall(r'^\t\{ "([\w.]+)"', source, re.M):
        assert f"*{key}*" in MANUALS["halbach.yaml.5"]
    settings = set(re.findall(r'^\t\{ "[\w.]+", "([\w-]+)"', source, re.M))
    for command in re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", listed(HALBACH), re.M):
        assert f"*{command}*" in MANUALS["halbach.8"]
        for flag in set(re.findall(r"^  --([\w-]+)", listed(HALBACH, *command.split()), re.M)):
            assert f"*--{flag}*" in MANUALS["halbach.8"] or flag in settings \
                or command == "simulate"
    for flag in re.findall(r"--[\w-]+", listed(HALBACHD)):
        assert f"*{flag}*" in MANUALS["halbachd.8"]
    for program in (HALBACH, HALBACHD):
        assert re.fullmatch(rf"{os.path.basename(program)} \d+\.\d+\.\d+\n",
                            run(program, "--version").stdout)

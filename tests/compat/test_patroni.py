# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The recipe of docs/databases.md, with real Patroni, PostgreSQL and etcd."""

import json
import re
import shlex
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psycopg2
import pytest
import yaml

from doctoring import findings
from lab import HALBACH, LAN, OUTSIDE, ROOT, VIP4, Connection, wait_for
from scenario import backend_field, drops, named

RECIPE = dict(re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs/databases.md").read_text(),
                         re.M | re.S))
ETCD = f"{LAN.address(4, 1)}:2379"
SLOW = 90


def member_settings(lab, member):
    """The recipe's, and what any cluster needs. No member is promoted while `hold` exists."""
    settings = yaml.safe_load(RECIPE["yml"].replace("10.0.1.11", member.address[4]))
    home = member.directory / "postgres"
    settings["postgresql"].update(
        data_dir=f"{home}/data", bin_dir="/usr/lib/postgresql/15/bin", pgpass=f"{home}/pgpass",
        authentication={"superuser": {"username": "postgres"},
                        "replication": {"username": "replicator", "password": "lab"}},
        pg_hba=[f"host {database} all {network} trust" for database in ("all", "replication")
                for network in ("127.0.0.1/32", LAN.cidr(4), OUTSIDE.cidr(4))],
        basebackup={"checkpoint": "fast"},
        pre_promote=f"sh -c 'while test -e {lab.router.directory}/hold; do sleep 0.1; done'",
        # With this kind of shared memory, a server that is killed leaves nothing on the host.
        parameters={"unix_socket_directories": str(home), "shared_buffers": "8MB", "fsync": "off",
                    "dynamic_shared_memory_type": "mmap", "lab.member": member.name})
    return {**settings, "scope": "db", "name": member.name, "etcd3": {"host": ETCD},
            "bootstrap": {"dcs": {"ttl": 8, "loop_wait": 1, "retry_timeout": 3},
                          "initdb": ["no-sync", {"wal-segsize": "1"}]}}


def start_member(lab, member):
    member.run(HALBACH, *shlex.split(RECIPE[""])[2:])
    home = member.directory / "postgres"
    home.mkdir()
    shutil.chown(home, "postgres")
    (home / "patroni.yml").write_text(yaml.safe_dump(member_settings(lab, member)))
    return member.spawn("env", "--ignore-environment", f"--chdir={home}", "PATH=/usr/bin",
                        "unshare", "--ipc", "setpriv", "--reuid=postgres", "--regid=postgres",
                        "--clear-groups", "patroni", "patroni.yml", log="patroni.log")


def ask_patroni(member, path, *options):
    return member.run("curl", "--silent", "--noproxy", "*", *options,
                      f"http://{member.address[4]}:8008/{path}", check=False).stdout


def wait_for_replication(primary):
    wait_for(lambda: ask_patroni(primary, "patroni").count('"streaming"') == 2,
             "two streaming replicas", timeout=SLOW)
    wait_for(lambda: ask_patroni(primary, "cluster").count('"running"') == 3,
             "three running members", timeout=SLOW)


def wait_for_primary(lab, other_than=None):
    def primary():
        states = backend_field(lab.balancer, "state", "db")
        return next((each for each in lab.backends
                     if states[each.address[4]] == "up" and each is not other_than), None)
    return wait_for(primary, "a primary", timeout=SLOW)


def connect(lab, host=VIP4):
    with lab.client.entered():
        connection = psycopg2.connect(host=host, user="postgres", connect_timeout=30,
                                      sslmode="disable", gssencmode="disable")
    connection.autocommit = True
    return closing(connection)


def who(connection):
    """The member, and whether it is a replica."""
    with connection.cursor() as cursor:
        cursor.execute("select current_setting('lab.member'), pg_is_in_recovery()")
        return cursor.fetchone()


@contextmanager
def connecting(lab):
    """Gives a list that gets the answer of each of a steady stream of new connections."""
    answers, done = [], threading.Event()

    def keep_connecting():
        while not done.wait(0.02):
            with suppress(psycopg2.OperationalError), connect(lab) as connection:
                answers.append(who(connection))

    with ThreadPoolExecutor(1) as pool:
        client = pool.submit(keep_connecting)
        try:
            yield answers
        finally:
            done.set()
        client.result()


@contextmanager
def election(lab):
    """What the block sets off is held before the promotion, where clients must be rejected."""
    hold = lab.router.directory / "hold"
    hold.touch()
    try:
        yield
        wait_for(lambda: "up" not in backend_field(lab.balancer, "state", "db").values(),
                 "the primary to go", timeout=SLOW)
        before = drops(lab.balancer)["rejected"]
        for _ in range(30):
            with pytest.raises(ConnectionRefusedError):
                Connection(lab.client, VIP4, 5432)
        assert drops(lab.balancer)["rejected"] >= before + 30
    finally:
        hold.unlink()


def test_a_switchover_and_a_failover(lab):
    lab.router.spawn("etcd", "--data-dir", lab.router.directory / "etcd", "--listen-client-urls",
                     f"http://{ETCD}", "--advertise-client-urls", f"http://{ETCD}", log="etcd.log")
    patronis = {member: start_member(lab, member) for member in lab.backends}
    lab.balancer.config_file.write_text(RECIPE["yaml"])
    lab.balancer.start()
    first = wait_for_primary(lab)
    wait_for_replication(first)
    assert sorted(backend_field(lab.balancer, "state", "db").values()) == [
        "replica", "replica", "up"]
    wait_for(lambda: not findings(lab.balancer), "the doctor to be content")

    with connecting(lab) as answers, ThreadPoolExecutor(1) as pool:
        with connect(lab) as session:
            assert who(session) == (first.name, False)
            with election(lab):
                switchover = pool.submit(ask_patroni, first, "switchover", "--data",
                                         json.dumps({"leader": first.name}))
            second = wait_for_primary(lab, other_than=first)
            with pytest.raises(psycopg2.OperationalError):
                who(session)
        switchover.result()
        wait_for_replication(second)

        # Nothing stops this server, so only the balancer can end its sessions.
        with connect(lab) as session:
            assert who(session) == (second.name, False)
            with election(lab):
                patronis[second].kill()
            with pytest.raises(psycopg2.OperationalError):
                who(session)
        with connect(lab, second.address[4]) as session:
            assert who(session) == (second.name, False)
        third = wait_for_primary(lab, other_than=second)
        wait_for(lambda: answers[-1][0] == third.name, "a client to reach the new primary")
    assert not [name for name, replica in answers if replica]
    assert {named(lab, name) for name, _ in answers} >= {second, third}

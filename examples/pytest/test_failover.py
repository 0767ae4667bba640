"""Runs an application through a failover. Needs `lastwrite` in PATH, pytest and redis-py."""

import json
import subprocess
import time

import pytest
import redis


@pytest.fixture
def cluster(tmp_path):
    def run(*words):
        command = ["lastwrite", "cluster", "--dir", tmp_path, *words]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout) if "--json" in words else None

    run("up", "--port", "7400")
    yield run
    run("down", "--delete")


def test_no_order_is_lost_once_a_replica_has_confirmed_it(cluster):
    sentinels = [it["address"].split(":") for it in cluster("status", "--json")["sentinels"]]
    client = redis.Sentinel(sentinels, socket_timeout=1).master_for("mymaster")
    client.pipeline(transaction=False).rpush("orders", "confirmed").wait(2, 900).execute()

    cluster("cut", "a")
    client.rpush("orders", "unconfirmed")
    while cluster("status", "--json")["master"] == "a":
        time.sleep(0.2)

    audit = cluster("audit", "--json")
    assert (audit["writes"]["confirmed_lost"], audit["writes"]["undecided"]) == (0, 0)
    lost = [write["commands"] for loss in audit["losses"] for write in loss["writes"]]
    assert lost == [[["RPUSH", "orders", "unconfirmed"]]]

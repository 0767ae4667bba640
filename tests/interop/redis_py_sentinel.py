"""Stops a master, and follows its Sentinels to the next one through redis-py.

Takes the master's name, the protocol version and the Sentinels' ports on 127.0.0.1.
"""

import sys
import time
from typing import Any

import redis
import redis.sentinel
from redis.backoff import NoBackoff
from redis.retry import Retry

PATIENCE_S = 30


def write_eventually(master: Any) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            master.set("after", "yes")
            return
        except (redis.ConnectionError, redis.TimeoutError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def main(name: str, protocol: int, ports: list[int]) -> None:
    connect: Any = redis.sentinel.Sentinel
    sentinels = connect(
        [("127.0.0.1", port) for port in ports],
        sentinel_kwargs={"protocol": protocol},
        protocol=protocol,
        decode_responses=True,
    )
    first = sentinels.discover_master(name)
    replicas = sentinels.discover_slaves(name)
    assert len(replicas) == 2

    master = sentinels.master_for(name)
    master.pipeline(transaction=False).set("before", "yes").wait(2, PATIENCE_S * 1000).execute()
    redis.Redis(host=first[0], port=first[1], retry=Retry(NoBackoff(), 0)).shutdown(nosave=True)

    write_eventually(master)
    assert master.mget("before", "after") == ["yes", "yes"]
    assert sentinels.discover_master(name) in replicas


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), [int(port) for port in sys.argv[3:]])

"""Uses a server through redis-py, over RESP2 and RESP3. Takes its port on 127.0.0.1."""

import sys
import threading
from typing import Any

import redis
from redis.exceptions import LockNotOwnedError, ResponseError, WatchError


def values(client: Any) -> None:
    assert client.set("text", "a", ex=100) and client.get("text") == "a"
    assert 0 < client.ttl("text") <= 100
    assert client.hset("hash", mapping={"a": 1, "b": 2}) == 2
    assert client.hgetall("hash") == {"a": "1", "b": "2"}
    assert client.sadd("set", "a", "b") == 2 and client.smembers("set") == {"a", "b"}
    assert client.zadd("zset", {"a": 1.5}) == 1
    assert [tuple(pair) for pair in client.zrange("zset", 0, -1, withscores=True)] == [("a", 1.5)]
    assert sorted(client.scan_iter(count=1)) == ["hash", "set", "text", "zset"]
    assert client.info()["role"] == "master"
    try:
        client.lpush("text", "a")
    except ResponseError as error:
        assert "WRONGTYPE" in str(error)
    else:
        raise AssertionError("LPUSH took a string")


def transactions(client: Any) -> None:
    assert client.pipeline().incr("n").incr("n").execute() == [1, 2]
    with client.pipeline() as pipeline:
        pipeline.watch("n")
        client.incr("n")
        pipeline.multi()
        try:
            pipeline.incr("n").execute()
        except WatchError:
            assert client.get("n") == "3"
        else:
            raise AssertionError("WATCH missed a write")


def queues(client: Any) -> None:
    threading.Timer(0.05, client.rpush, ["jobs", "a"]).start()
    assert tuple(client.blpop(["jobs"], timeout=30)) == ("jobs", "a")
    entry = client.xadd("stream", {"a": 1})
    assert client.xgroup_create("stream", "group", "0")
    assert entry in str(client.xreadgroup("group", "me", {"stream": ">"}))
    assert client.xpending("stream", "group")["pending"] == 1
    assert client.xack("stream", "group", entry) == 1


def messages(client: Any) -> None:
    with client.pubsub() as subscriber:
        subscriber.subscribe("news")
        assert subscriber.get_message(timeout=30)["type"] == "subscribe"
        assert client.publish("news", "hello") == 1
        assert subscriber.get_message(timeout=30)["data"] == "hello"


def locks(client: Any) -> None:
    mine, theirs = client.lock("lock", timeout=100), client.lock("lock", timeout=100)
    assert mine.acquire(blocking=False) and not theirs.acquire(blocking=False)
    assert mine.extend(100) and client.ttl("lock") > 100
    assert mine.reacquire() and client.ttl("lock") <= 100
    # The lock's scripts must be loaded again when the server has forgotten them.
    client.script_flush()
    mine.release()
    assert theirs.acquire(blocking=False)
    client.set("lock", "stolen")
    try:
        theirs.release()
    except LockNotOwnedError:
        assert client.get("lock") == "stolen"
    else:
        raise AssertionError("a lock was released by one who had lost it")


def main(port: int) -> None:
    for protocol in (2, 3):
        client = redis.Redis("127.0.0.1", port, protocol=protocol, decode_responses=True)
        for check in (values, transactions, queues, messages, locks):
            client.flushall()
            check(client)


if __name__ == "__main__":
    main(int(sys.argv[1]))

"""Writes through Sentinels until its input ends, and then prints what was acknowledged.

Usage: writer.py redis-py HOST:PORT...
"""

import itertools
import json
import select
import sys

import redis

library, *addresses = sys.argv[1:]
sentinels = [(it.split(":")[0], int(it.split(":")[1])) for it in addresses]
client = redis.Sentinel(sentinels, socket_timeout=0.5).master_for("mymaster")
items = f"{library}:list"
push = client.register_script("return redis.call('RPUSH', KEYS[1], ARGV[1])")
writes = [
    lambda token: client.set(token, 1),
    lambda token: client.rpush(items, token),
    lambda token: push([items], [token]),
    lambda token: client.pipeline().incr(f"{library}:count").rpush(items, token).execute(),
    lambda token: client.set(token, 1, ex=3600),
]

client.ping()
print("ready", flush=True)
acknowledged = []
for number, write in enumerate(itertools.cycle(writes)):
    if select.select([sys.stdin], [], [], 0.005)[0]:
        break
    try:
        write(f"{library}:{number}")
        acknowledged.append(f"{library}:{number}")
    except redis.RedisError:
        pass
print(json.dumps(acknowledged))

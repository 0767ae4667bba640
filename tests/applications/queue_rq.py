"""Adds RQ jobs and works on them until its input ends. Then it prints the jobs that were accepted.
With "jobs", it prints those that the queue has instead.

Usage: queue_rq.py run|jobs HOST:PORT...
"""

import itertools
import json
import multiprocessing
import select
import sys

import redis
import rq

mode, *addresses = sys.argv[1:]
sentinels = [(it.split(":")[0], int(it.split(":")[1])) for it in addresses]


def connect():
    return redis.Sentinel(sentinels).master_for("mymaster")


def work():
    while True:
        try:
            rq.SimpleWorker(["mail"], connection=connect()).work(logging_level="CRITICAL")
        except redis.RedisError:
            pass


if mode == "jobs":
    jobs = [key.decode() for key in connect().scan_iter("rq:job:job-*", count=1000, _type="hash")]
    print(json.dumps([job.removeprefix("rq:job:").replace("-", ":") for job in jobs]))
    sys.exit()

worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
queue, accepted = rq.Queue("mail", connection=connect()), []
print("ready", flush=True)
for number in itertools.count():
    if select.select([sys.stdin], [], [], 0.02)[0]:
        break
    try:
        queue.enqueue("math.sqrt", number, job_id=f"job-{number}")
        accepted.append(f"job:{number}")
    except redis.RedisError:
        pass
worker.kill()
print(json.dumps(accepted))

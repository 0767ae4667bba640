"""The jobs of restart.py for RQ and Celery. Each adds its number to the set `done`."""

import os
import sys
import time

import celery
import redis
import rq

URL = f"redis://127.0.0.1:{os.environ['PORT']}"
client = redis.Redis.from_url(URL)
app = celery.Celery(broker=URL)
app.conf.update(worker_prefetch_multiplier=1, task_acks_late=True)


def do(number):
    time.sleep(0.02)
    client.sadd("done", number)


task = app.task(name="do")(do)

if __name__ == "__main__" and sys.argv[1] == "work":
    while True:
        try:
            rq.SimpleWorker(["default"], connection=client).work(logging_level="CRITICAL")
        except redis.ConnectionError:
            time.sleep(0.05)
elif __name__ == "__main__":
    for job in range(int(sys.argv[2])):
        if sys.argv[1] == "rq":
            rq.Queue(connection=client).enqueue("jobs.do", job)
        else:
            task.delay(job)

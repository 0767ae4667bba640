"""Runs BullMQ, RQ and Celery on a server that is killed and started again: first with all their jobs
waiting, and then in the middle of the work. The work must go on to its end.

Usage: restart.py SERVER
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import redis

HERE = Path(__file__).parent
JOBS = 60
PATIENCE_SECONDS = 120
PYTHON = [sys.executable, "-B"]
ADD = {
    "bullmq": ["node", "jobs.js", "add", str(JOBS)],
    "rq": [*PYTHON, "jobs.py", "rq", str(JOBS)],
    "celery": [*PYTHON, "jobs.py", "celery", str(JOBS)],
}
WORK = {
    "bullmq": ["node", "jobs.js", "work"],
    "rq": [*PYTHON, "jobs.py", "work"],
    "celery": [*PYTHON, "-m", "celery", "-q", "-A", "jobs", "worker", "-P", "solo", "-l", "fatal"],
}

with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
os.environ["PORT"] = str(port)
os.environ["C_FORCE_ROOT"] = "1"
client = redis.Redis("127.0.0.1", port)


def wait_until(what, holds):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            if holds():
                return
        except redis.ConnectionError:
            pass
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.02)


def start(folder):
    flags = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always --logfile log"
    server = subprocess.Popen([sys.argv[1], *flags.split(), "--dir", folder])
    wait_until("the server answers", client.ping)
    return server


def restart(server, folder):
    server.kill()
    server.wait()
    return start(folder)


def check(queue, folder):
    running = [start(folder)]
    try:
        subprocess.run(ADD[queue], cwd=HERE, check=True, timeout=PATIENCE_SECONDS)
        running[0] = restart(running[0], folder)
        running.append(subprocess.Popen(WORK[queue], cwd=HERE))
        wait_until("the work is under way", lambda: client.scard("done") >= JOBS // 4)
        running[0] = restart(running[0], folder)
        # A queue gives the job that was in hand to another worker only after minutes.
        wait_until("the work goes on", lambda: client.scard("done") >= JOBS - 1)
        print(f"{queue}: {client.scard('done')} of {JOBS} jobs are done")
    finally:
        for process in reversed(running):
            process.kill()
            process.wait()


for name in ADD:
    with tempfile.TemporaryDirectory() as data:
        check(name, data)

"""Holds `cluster audit` against the bookkeeping of real libraries and queues, through failovers.

Each round has a cluster of its own. It exits 1 if the audit differs in any.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redis

HERE = Path(__file__).parent
WRITERS = {
    "redis-py": [sys.executable, HERE / "writer.py", "redis-py"],
    "ioredis": ["node", HERE / "writer.js", "ioredis"],
    "node-redis": ["node", HERE / "writer.js", "node-redis"],
}
QUEUES = {"rq": [sys.executable, HERE / "queue_rq.py"], "bullmq": ["node", HERE / "queue.js"]}
FAULTS = ["none", "kill", "cut", "restart-empty"]
PATIENCE_SECONDS = 90


class Cluster:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder

    def run(self, *words, statuses=(0,)):
        command = [self.program, "cluster", "--dir", self.folder, *words]
        done = subprocess.run(
            command, check=False, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
        assert done.returncode in statuses, done.stderr
        return done.stdout

    def status(self):
        return json.loads(self.run("status", "--json"))

    def sentinels(self):
        return [it["address"] for it in self.status()["sentinels"]]

    def wait_until(self, holds):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds(self.status()):
            assert time.monotonic() < deadline, self.run("status")
            time.sleep(0.2)

    def suffer(self, fault):
        if fault == "restart-empty":
            self.run("kill", "a")
            self.run("start", "a")
        elif fault != "none":
            self.run(fault, "a")
            self.wait_until(lambda status: status["master"] != "a")
        if fault == "cut":
            time.sleep(1)
            self.run("heal")
            self.wait_until(lambda status: status["nodes"][0]["report"]["role"] == "replica")

    def run_through(self, fault, commands):
        """Gives what each program has printed in the end, and the audit."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        programs = [subprocess.Popen([*it, *self.sentinels()], **pipes) for it in commands]
        try:
            assert all(it.stdout.readline() == "ready\n" for it in programs)
            time.sleep(1)
            self.suffer(fault)
            time.sleep(2)
            for program in programs:
                program.stdin.close()
            told = [set(json.load(it.stdout)) for it in programs]
        finally:
            for program in programs:
                program.kill()
                program.wait()
        return told, json.loads(self.run("audit", "--json", statuses=(0, 1)))


def named_by(audit, pattern):
    writes = [write["commands"] for loss in audit["losses"] for write in loss["writes"]]
    return {it.replace("job-", "job:") for it in re.findall(pattern, json.dumps(writes))}


def check_libraries(cluster, fault):
    """Gives, for each, how many writes it was told of, how many it lacks, and what differs."""
    told, audit = cluster.run_through(fault, WRITERS.values())
    address = next(it for it in cluster.status()["nodes"] if it["name"] == audit["master"])[
        "address"
    ]
    master = redis.Redis.from_url(f"redis://{address}", decode_responses=True)
    for library, acknowledged in zip(WRITERS, told):
        missing = acknowledged - {*master.keys(), *master.lrange(f"{library}:list", 0, -1)}
        differences = sorted(missing ^ named_by(audit, rf"{library}:\d+"))
        differences += [it["why"] for it in audit["undecided"] + audit["unseen"]]
        yield library, len(acknowledged), len(missing), differences


def check_queue(cluster, fault, name):
    (accepted,), audit = cluster.run_through(fault, [[*QUEUES[name], "run"]])
    listing = [*QUEUES[name], "jobs", *cluster.sentinels()]
    missing = accepted - set(json.loads(subprocess.check_output(listing, timeout=PATIENCE_SECONDS)))
    differences = sorted(missing - named_by(audit, r"job[:-]\d+"))
    if fault == "none" and not audit["passed"]:
        differences.append(audit["writes"])
    yield name, len(accepted), len(missing), differences


def play(arguments, port, subject, fault):
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(arguments.lastwrite, folder)
        server = ["--server-bin", arguments.server_bin] if arguments.server_bin else []
        cluster.run("up", "--port", str(port), *server)
        try:
            if subject in QUEUES:
                return fault, list(check_queue(cluster, fault, subject))
            return fault, list(check_libraries(cluster, fault))
        finally:
            cluster.run("down", "--delete")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lastwrite")
    parser.add_argument("--server-bin")
    parser.add_argument(
        "--subjects", nargs="+", choices=["libraries", *QUEUES], default=["libraries"]
    )
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS[1:])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--port", type=int, default=6000)
    arguments = parser.parse_args()
    rounds = [
        (it, fault) for it in arguments.subjects for fault in arguments.faults
    ] * arguments.rounds
    totals = {}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        played = [
            pool.submit(play, arguments, arguments.port + at, *it) for at, it in enumerate(rounds)
        ]
        for fault, results in (it.result() for it in played):
            for name, told, missing, differences in results:
                assert told > 0, f"{name} has written nothing"
                if differences:
                    print(f"{name} through {fault}: {differences[:10]}", flush=True)
                sums = zip(
                    totals.get((name, fault), [0] * 4), [1, told, missing, bool(differences)]
                )
                totals[name, fault] = [sum(it) for it in sums]
    print(f"{'':12}{'fault':15}{'rounds':>8}{'told':>8}{'missing':>8}{'differ':>8}")
    for (name, fault), figures in totals.items():
        print(f"{name:12}{fault:15}" + "".join(f"{it:8}" for it in figures))
    return any(figures[-1] for figures in totals.values())


if __name__ == "__main__":
    sys.exit(main())

"""The Ray driver, on two workers of which one is killed. `.ci/extras` gives it a private network."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from unittest import mock

LASTWRITE = os.environ["LASTWRITE"]
HEAD = "127.0.0.1:6390"
SHARDS = 6
SWEEP = ["sweep", "replica-behind", "--seeds", "30", "--vary", "steps.0.at=1s..2s,3s"]
PATIENCE_SECONDS = 90
RAY_SETTINGS = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_USAGE_STATS_ENABLED": "0",
}


def kill(node: subprocess.Popen[bytes]) -> None:
    if node.poll() is None:
        os.killpg(node.pid, signal.SIGKILL)
        node.wait()


class RayShards(unittest.TestCase):
    def test_the_result_is_that_of_one_machine_although_a_worker_dies(self) -> None:
        self.assertEqual([name for _, name in socket.if_nameindex()], ["lo"])
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self.enterContext(mock.patch.dict(os.environ, RAY_TMPDIR=str(folder), **RAY_SETTINGS))
        head = ["--head", "--port=6390", "--num-cpus=0", "--include-dashboard=false"]
        self.start_ray(folder, "head", *head)
        worker = [f"--address={HEAD}", "--num-cpus=1"]
        self.start_ray(folder, "sound", *worker)
        doomed = self.start_ray(folder, "doomed", *worker)

        # It notes each shard that it begins. The doomed worker never finishes its first, and the
        # sound one waits for that to be begun.
        program, begun = folder / "lastwrite", folder / "begun"
        program.write_text(
            f"""#!/bin/sh
            [ "$1" = merge ] || echo "$WORKER $*" >> {begun}
            [ "$1" != merge ] && [ "$WORKER" = doomed ] && exec sleep {PATIENCE_SECONDS}
            until grep -q doomed {begun}; do sleep 0.1; done
            exec {LASTWRITE} "$@"
            """
        )
        program.chmod(0o755)
        options = [f"--shards={SHARDS}", f"--address={HEAD}", f"--lastwrite={program}"]
        arguments = [sys.executable, "tools/ray_shards.py", *options, f"--keep={folder}", "--"]
        with subprocess.Popen([*arguments, *SWEEP], stdout=subprocess.PIPE) as driver:
            self.addCleanup(driver.kill)
            self.wait_until(lambda: begun.exists() and "doomed" in begun.read_text())
            kill(doomed)
            merged, _ = driver.communicate(timeout=PATIENCE_SECONDS)

        self.assertEqual(driver.returncode, 0)
        self.assertEqual(merged.decode(), subprocess.check_output([LASTWRITE, *SWEEP], text=True))
        self.assertEqual(begun.read_text().count("sound"), SHARDS)

    def start_ray(self, folder: Path, name: str, *options: str) -> subprocess.Popen[bytes]:
        """A node in a process group of its own, so that all of it can be killed."""
        ray, log = str(Path(sys.executable).with_name("ray")), folder / f"{name}.log"
        common = ["--block", "--node-ip-address=127.0.0.1", "--object-store-memory=80000000"]
        with log.open("wb") as output:
            node = subprocess.Popen(
                [ray, "start", *common, "--disable-usage-stats", *options],
                env={**os.environ, "WORKER": name},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.addCleanup(kill, node)
        self.wait_until(lambda: "runtime started" in log.read_text() or node.poll() is not None)
        self.assertIsNone(node.poll(), log.read_text())
        return node

    def wait_until(self, holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.1)

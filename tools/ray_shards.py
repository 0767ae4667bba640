"""Runs the shards of a sweep or an exploration on Ray, and merges them.

    python tools/ray_shards.py --shards 8 -- sweep mine.toml --seeds 1000
    python tools/ray_shards.py --shards 8 -- explore --runs 100000 --seed 1

Ray schedules the shards, and runs one again if its worker dies. Every worker needs `lastwrite`, and
any file that the command names, at the same path.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import ray

RETRIES = 3
SUFFIXES = {"sweep": "csv", "explore": "json"}


class ShardError(Exception):
    """Lastwrite refused the command, and would again."""


class KilledError(Exception):
    """A signal ended the shard's process, so another try may succeed."""


def run_shard(program: str, command: list[str], shard: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        csv = Path(folder, "shard.csv")
        is_sweep = command[0] == "sweep"
        output = ["--csv", str(csv)] if is_sweep else ["--json", "--out", folder]
        arguments = [program, *command, "--shard", shard, "--jobs", "1", *output]
        finished = subprocess.run(arguments, capture_output=True, check=False)
        if finished.returncode < 0:
            raise KilledError(f"shard {shard} was ended by signal {-finished.returncode}")
        results = csv.read_bytes() if csv.exists() else finished.stdout
        if not results:
            raise ShardError(finished.stderr.decode(errors="replace"))
        return results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--shards", type=int, required=True, help="how many tasks to make")
    parser.add_argument("--address", help="a Ray cluster; by default Ray finds or starts one")
    parser.add_argument("--lastwrite", default="lastwrite", help="the program")
    parser.add_argument("--keep", type=Path, default="shards", help="the folder for the shards")
    parser.add_argument("command", nargs="+", help="sweep or explore, with its options")
    arguments = parser.parse_args()
    if arguments.shards < 1 or arguments.command[0] not in SUFFIXES:
        parser.error("give one shard or more, and a command that starts with sweep or explore")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    count, program, command = arguments.shards, arguments.lastwrite, arguments.command
    arguments.keep.mkdir(parents=True, exist_ok=True)
    # Ray prints its notices, such as that of a retry, where only the result belongs.
    sys.stdout = sys.stderr
    ray.init(address=arguments.address)
    task = ray.remote(run_shard).options(max_retries=RETRIES, retry_exceptions=[KilledError])
    numbers = range(1, count + 1)
    pending = [task.remote(program, command, f"{number}/{count}") for number in numbers]
    files = [arguments.keep / f"{number}-of-{count}.{SUFFIXES[command[0]]}" for number in numbers]
    try:
        for file, result in zip(files, pending, strict=True):
            file.write_bytes(ray.get(result))
    except ray.exceptions.RayError as error:
        print(getattr(error, "cause", error), file=sys.stderr)
        return 2
    return subprocess.run([program, "merge", "--", *files], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())

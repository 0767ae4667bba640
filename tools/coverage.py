"""Measures which lines of the node's replication, persistence and expiry `explore` runs.

    python tools/coverage.py --time 10m --seed 1

It needs `llvm-profdata` and `llvm-cov` of the LLVM release that `rustc -vV` names. Its options go to
`explore`. It prints the share of each part, and then the lines that no run reached.
"""

import os
import subprocess
import sys
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / "target" / "coverage"
NODE = "crates/server/node/src"
PARTS = {
    "replication": [f"{NODE}/replication/", f"{NODE}/node/full_sync.rs"],
    "persistence": [f"{NODE}/persistence/", f"{NODE}/files/", f"{NODE}/node/snapshots.rs"],
    "expiry": [f"{NODE}/data/expiry.rs", f"{NODE}/node/deletion.rs"],
    "Sentinel": ["crates/server/sentinel/src/"],
}
# Counters in the other crates would only slow the runs down.
WRAPPER = """#!/bin/sh
case "$CARGO_CRATE_NAME" in
  lastwrite | lastwrite_node | lastwrite_sentinel) exec "$@" -C instrument-coverage ;;
  *) exec "$@" ;;
esac
"""


def measure(options: list[str]) -> str:
    """Gives the counts in the format of lcov."""
    TARGET.mkdir(parents=True, exist_ok=True)
    wrapper, raw, merged = TARGET / "wrapper", TARGET / "explore.profraw", TARGET / "explore.data"
    wrapper.write_text(WRAPPER)
    wrapper.chmod(0o755)
    environment = os.environ | {
        "CARGO_TARGET_DIR": str(TARGET),
        "RUSTC_WORKSPACE_WRAPPER": str(wrapper),
        "LLVM_PROFILE_FILE": str(raw),
    }
    subprocess.run(["cargo", "build", "--bin=lastwrite"], cwd=ROOT, env=environment, check=True)
    program = str(TARGET / "debug" / "lastwrite")
    explore = [program, "explore", "--jobs=1", "--keep-going", "--no-shrink", *options]
    subprocess.run(explore, cwd=TARGET, env=environment, check=False)
    subprocess.run(["llvm-profdata", "merge", raw, "-o", merged], check=True)
    export = ["llvm-cov", "export", "--format=lcov", f"--instr-profile={merged}", program]
    return subprocess.check_output(export, text=True)


def read_counts(lcov: str) -> dict[str, dict[int, int]]:
    files: dict[str, dict[int, int]] = {}
    for record in lcov.splitlines():
        kind, _, value = record.partition(":")
        if kind == "SF":
            counts = files.setdefault(os.path.relpath(value, ROOT), {})
        elif kind == "DA":
            line, count = value.split(",")[:2]
            counts[int(line)] = int(count)
    return files


def main() -> None:
    files = read_counts(measure(sys.argv[1:]))
    missed = []
    for part, prefixes in PARTS.items():
        own = {file: it for file, it in files.items() if file.startswith(tuple(prefixes))}
        counts = [count for lines in own.values() for count in lines.values()]
        reached = sum(count > 0 for count in counts)
        print(f"{part}: {reached} of {len(counts)} lines, {reached / len(counts):.1%}")
        for file, lines in own.items():
            runs = groupby(sorted(lines.items()), lambda item: item[1] == 0)
            spans = [[line for line, _ in run] for is_missed, run in runs if is_missed]
            words = [f"{it[0]}-{it[-1]}" if len(it) > 1 else str(it[0]) for it in spans]
            missed += [f"{file}: {' '.join(words)}"] if words else []
    print("never reached:", *missed, sep="\n  ")


if __name__ == "__main__":
    main()

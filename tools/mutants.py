"""Measures how many mistakes in the node and the Sentinel a short `explore` finds.

    cargo install cargo-mutants
    python tools/mutants.py --sample 100 --seed 1 > mutants.txt

cargo-mutants lists the mutants. To build each one by itself would take minutes, so a copy of the
source in `target/mutants` gets the whole sample at once: each mutated function holds all its
versions, and the variable `MUTANT` chooses one when the program starts.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target" / "mutants"
NODE = "crates/server/node/src"
MUTATED = [
    f"{NODE}/replication/**",
    f"{NODE}/persistence/**",
    f"{NODE}/data/expiry.rs",
    f"{NODE}/node/{{commit,deletion,full_sync,snapshots}}.rs",
    "crates/server/commands/src/effects.rs",
    "crates/server/sentinel/src/**",
]
# These only describe a process, or take an operator's commands.
SPARED = ["info.rs", "describe.rs", "crates/server/sentinel/src/commands/**"]
# About a third of all mutants do not compile.
DRAWN_FOR_EACH_KEPT = 2
FIRST_BATCH = 50
CHOOSE = (
    "static MUTANT: std::sync::LazyLock<String> = "
    'std::sync::LazyLock::new(|| std::env::var("MUTANT").unwrap_or_default());'
)


@dataclass(frozen=True, order=True)
class Mutant:
    file: str
    # These are offsets in the file: of the function's body with its braces, and of the change.
    body: tuple[int, int]
    change: tuple[int, int]
    replacement: str
    name: str


# The lines of each mutant's version, and those of its whole function.
Places = dict[Mutant, tuple[range, range]]


def read_mutant(listed: dict[str, Any]) -> Mutant:
    text = (ROOT / listed["file"]).read_text()
    lines = text.splitlines(keepends=True)

    def offsets(span: dict[str, Any]) -> tuple[int, int]:
        start, end = (
            sum(map(len, lines[: place["line"] - 1])) + place["column"] - 1
            for place in (span["start"], span["end"])
        )
        return start, end

    start, end = offsets(listed["function"]["span"])
    opening = text.index("{", text.index("fn ", start))
    # A parameter may be a pattern with braces of its own.
    while text.count("(", start, opening) > text.count(")", start, opening):
        opening = text.index("{", opening + 1)
    change = offsets(listed["span"])
    return Mutant(listed["file"], (opening, end), change, listed["replacement"], listed["name"])


def draw(count: int, seed: int) -> list[Mutant]:
    command = ["cargo", "mutants", "--workspace", "--list", "--json"]
    command += [f"--file={files}" for files in MUTATED] + [f"--exclude={it}" for it in SPARED]
    listed = json.loads(subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout)
    in_functions = [mutant for mutant in listed if mutant["function"]]
    print(f"{len(in_functions)} mutants in all")
    return [read_mutant(mutant) for mutant in random.Random(seed).sample(in_functions, count)]


def write_file(file: str, mutants: list[Mutant]) -> Places:
    text, written, done = (ROOT / file).read_text(), "", 0
    places: Places = {}

    def line() -> int:
        return written.count("\n") + 1

    for (start, end), group in groupby(sorted(mutants), lambda mutant: mutant.body):
        written += text[done:start]
        first, versions = line(), {}
        written += f"{{ {CHOOSE} match MUTANT.as_str() {{\n"
        for mutant in group:
            begins = line()
            body = text[start : mutant.change[0]] + mutant.replacement
            written += f"{json.dumps(mutant.name)} => {body}{text[mutant.change[1] : end]}\n"
            versions[mutant] = range(begins, line())
        written += f"_ => {text[start:end]} }} }}"
        places |= {it: (lines, range(first, line() + 1)) for it, lines in versions.items()}
        done = end
    (COPY / file).write_text(written + text[done:])
    return places


def build(mutants: list[Mutant]) -> list[Mutant]:
    """Leaves out the mutants that do not compile, and gives the others."""
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, tracked.split("\0")):
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        (COPY / name).unlink(missing_ok=True)
        shutil.copy(ROOT / name, COPY / name, follow_symlinks=False)
    files = {mutant.file for mutant in mutants}
    cargo = ["cargo", "build", "--release", "--bin=lastwrite", "--keep-going"]
    while True:
        places: Places = {}
        for file in files:
            places |= write_file(file, [mutant for mutant in mutants if mutant.file == file])
        built = subprocess.run(
            [*cargo, "--message-format=json"], cwd=COPY, check=False, capture_output=True
        )
        if built.returncode == 0:
            return mutants
        broken = set()
        for record in map(json.loads, built.stdout.splitlines()):
            if record.get("message", {}).get("level") == "error":
                broken |= blame(record["message"]["spans"], places)
        if not broken:
            sys.exit(built.stderr.decode())
        mutants = [mutant for mutant in mutants if mutant not in broken]


def blame(spans: list[dict[str, Any]], places: Places) -> set[Mutant]:
    """An error outside any version is that of all the function's mutants."""
    for extent in (0, 1):
        found = {
            mutant
            for mutant, lines in places.items()
            for span in spans
            if span["file_name"] == mutant.file and span["line_start"] in lines[extent]
        }
        if found:
            return found
    return set()


def search(mutant: str, runs: int, seed: int) -> str | None:
    """Says what killed the mutant. It searches in growing batches, since most die early."""
    done = 0
    while done < runs:
        batch = min(max(done, FIRST_BATCH), runs - done)
        command = [str(COPY / "target/release/lastwrite"), "explore", "--json", "--no-shrink"]
        command += [f"--runs={batch}", f"--seed={seed + done}", "--jobs=1", "--run-timeout=10s"]
        done += batch
        environment = os.environ | {"MUTANT": mutant}
        try:
            ended = subprocess.run(
                command,
                cwd=COPY,
                env=environment,
                check=False,
                capture_output=True,
                timeout=30 + batch / 5,
            )
        except subprocess.TimeoutExpired:
            return "runs that do not end"
        if ended.returncode != 0:
            violations = json.loads(ended.stdout or "{}").get("violations")
            what = violations[0]["kind"] if violations else "a run that was not carried out"
            return f"{what} within {done} runs"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sample", type=int, default=100, help="how many mutants to try")
    parser.add_argument("--runs", type=int, default=1000, help="runs of explore for each")
    parser.add_argument("--seed", type=int, default=1, help="decides the sample and the runs")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="searches at once")
    options = parser.parse_args()

    sample = build(draw(options.sample * DRAWN_FOR_EACH_KEPT, options.seed))[: options.sample]
    if found := search("", options.runs, options.seed):
        sys.exit(f"the search fails without any mutant: {found}")
    names = [mutant.name for mutant in sorted(sample)]
    killed = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        causes = pool.map(lambda name: search(name, options.runs, options.seed), names)
        for name, cause in zip(names, causes):
            killed += cause is not None
            print(f"killed    {name}: {cause}" if cause else f"survived  {name}", flush=True)
    print(f"{killed} of {len(names)} killed")


if __name__ == "__main__":
    main()

"""Runs the commands of the README and the tutorial, as a newcomer would, in an empty folder."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

README = (Path(__file__).parents[2] / "README.md").read_text()
TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()


def blocks(language: str, page: str = README) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


class Readme(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        # What the reader is asked to bring.
        (self.folder / "redis.conf").write_text("appendonly yes\n")

    def shell(self, line: str, status: int = 0) -> str:
        path = [str(Path(os.environ["LASTWRITE"]).parent), os.environ["REDIS_BIN_DIR"]]
        done = subprocess.run(
            ["bash", "-c", line],
            cwd=self.folder,
            env=os.environ | {"PATH": os.pathsep.join([*path, os.environ["PATH"]])},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        self.assertEqual(done.returncode, status, f"{line}\n{done.stdout}{done.stderr}")
        return done.stdout

    def test_each_command_does_what_it_says(self) -> None:
        lines = [line for block in blocks("sh") for line in block.splitlines()]
        # `.ci/run` and `.ci/install` try those of cargo.
        lines = [line for line in lines if not line.startswith("cargo ")]
        self.assertGreater(len(lines), 10)
        for line in lines:
            output = self.shell(line, status=1 if "# exits 1" in line else 0)
            for expected in re.findall(r'# prints "(.*?)"', line):
                self.assertIn(expected, output)

    def test_the_scenario_passes(self) -> None:
        (self.folder / "shown.toml").write_text(blocks("toml")[0])
        self.assertIn("PASS", self.shell("lastwrite run shown.toml"))

    def test_the_first_command_prints_what_is_shown(self) -> None:
        command, *shown = blocks("console")[0].splitlines()
        (self.folder / "scenarios").symlink_to(Path(__file__).resolve().parents[2] / "scenarios")
        printed = self.shell(command.replace("$ cargo run --release --", "lastwrite")).splitlines()
        self.assertEqual([line for line in shown if line not in [*printed, "..."]], [])

    def test_the_tutorial_prints_what_is_shown(self) -> None:
        (self.folder / "redis.conf").write_text(blocks("text", TUTORIAL)[0])
        (self.folder / "power-cut.toml").write_text(blocks("toml", TUTORIAL)[0])
        self.assertGreater(len(blocks("console", TUTORIAL)), 3)
        for block in blocks("console", TUTORIAL):
            command, *shown = block.removeprefix("$ ").splitlines()
            printed = self.shell(command, status=1 if "# exits 1" in command else 0).splitlines()
            self.assertEqual([line for line in shown if line not in [*printed, "..."]], [])
        for command in blocks("sh", TUTORIAL):
            if not command.startswith("cargo "):
                self.shell(command)

"""The HTML reports, in Chromium. With SCREENSHOTS set to a folder, it leaves pictures there."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Literal

from playwright.sync_api import Page, expect, sync_playwright

LASTWRITE = os.environ["LASTWRITE"]
HOSTILE = "<img src=x onerror=alert(1)></title><script>alert(2)</script>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# WCAG's least contrast for text.
READABLE = 4.5
WORST_CONTRAST = """() => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((part) => part / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (it) => {
    const colour = getComputedStyle(it).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(it.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("main :is(p, td, th, h1, span, pre, text)")].map((it) => {
    const style = getComputedStyle(it);
    const ratio = light(it.tagName === "text" ? style.fill : style.color) / light(behind(it));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


class Reports(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        chromium = self.enterContext(sync_playwright()).chromium
        self.browser = chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        self.addCleanup(self.browser.close)

    def open(self, *command: str) -> Page:
        """Checks what every report must be: self-contained, and readable in light and dark."""
        file = self.folder / "report.html"
        subprocess.run([LASTWRITE, *command, f"--report={file}"], check=True, capture_output=True)
        page, fetched = self.browser.new_page(offline=True), list[str]()
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(file.as_uri())
        backgrounds = set()
        schemes: list[Literal["dark", "light"]] = ["dark", "light"]
        for scheme in schemes:
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            self.assertGreaterEqual(page.evaluate(WORST_CONTRAST), READABLE, scheme)
            if folder := os.environ.get("SCREENSHOTS"):
                name = f"{command[0]}-{Path(command[1]).stem}-{scheme}.png"
                page.screenshot(path=Path(folder, name), full_page=True)
        self.assertEqual((len(backgrounds), fetched), (2, [file.as_uri()]))
        return page

    def test_a_click_on_lost_writes_shows_the_fate_of_each_copy(self) -> None:
        page = self.open("run", "replica-behind")
        roles = [lane.locator(".role").all_text_contents() for lane in page.locator(".lane").all()]
        self.assertEqual(roles, [["master", "down"], ["replica", "master"]])
        fate = page.get_by_text("b never received them")
        expect(fate).to_be_hidden()
        page.locator(".chart .lost").click()
        expect(fate).to_be_visible()
        page.get_by_text("Close").click()
        expect(fate).to_be_hidden()

    def test_the_offsets_differ_in_more_than_colour(self) -> None:
        page = self.open("run", "sentinel-split-brain", "--set=config.appendonly=yes")
        look = "it => [getComputedStyle(it).strokeWidth, getComputedStyle(it).strokeDasharray] + ''"
        lines = page.locator(".plot").first.locator(".line").all()
        self.assertEqual(len({line.evaluate(look) for line in lines}), 3)
        self.assertTrue(all(line.evaluate("it => it.getTotalLength()") > 500 for line in lines))

    def test_a_sweep_has_a_heat_map_and_distributions(self) -> None:
        grid = ["--vary=clients.writer.rate=50,100", "--vary=config.appendfsync=no,everysec,always"]
        page = self.open(
            "sweep", "power-cut-everysec", "--seeds=20", "--set=steps.0.at=2s..4s", *grid
        )
        expect(page.locator(".heat td")).to_have_count(6)
        expect(page.locator(".heat .shade0 strong")).to_have_text(["0", "0"])
        expect(page.locator(".histogram")).to_have_count(6)

    def test_advice_shows_the_losses_and_the_changes(self) -> None:
        (self.folder / "redis.conf").write_text("appendonly yes\nrequirepass hunter2\n")
        page = self.open("advise", str(self.folder / "redis.conf"), "--rate=20")
        expect(page.locator(".answer")).to_contain_text("appendfsync always")
        self.assertEqual(len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))), 1)
        self.assertNotIn("hunter2", page.content())

    def test_text_from_a_scenario_stays_text(self) -> None:
        pages = [
            self.open("run", "clean-shutdown", f"--set=about={HOSTILE}"),
            self.open("sweep", "clean-shutdown", "--seeds=1", f"--vary=about={HOSTILE}"),
        ]
        for page in pages:
            expect(page.locator("img, script")).to_have_count(0)
            expect(page.get_by_text(HOSTILE).first).to_be_visible()

"""`wcp label` as people use it: the command, and a real browser."""

import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from wcp.annotations.store import LabelStore

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_by_keyboard_in_two_tabs_until_a_kill(tmp_path):
    pd.DataFrame({"size": range(0, 900, 30), "note": [MARKUP, MARKUP + "!"] * 15}).to_csv(
        tmp_path / "d.csv", index=False
    )
    command = [sys.executable, "-m", "wcp", "label", "d.csv", "--out", "run", "--no-browser"]
    with (
        subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as driver,
    ):
        try:
            expect.set_options(timeout=60_000)
            address, faults = re.search(r"http\S+", server.stdout.readline())[0], []
            browser = driver.chromium.launch(executable_path=CHROMIUM)
            page, other = (
                browser.new_page(viewport={"width": 360, "height": 700}),
                browser.new_page(),
            )
            page.on("pageerror", faults.append)
            page.goto(address)
            expect(page.locator("#item")).to_contain_text(MARKUP)

            def press(keys, labels, typed=""):
                page.keyboard.type(typed)
                page.keyboard.press(keys)
                expect(page.locator("#count")).to_have_text(f"{labels} of 30 labeled")

            press("Enter", 1, "<b>small</b>")
            press("Enter", 2, "large")
            press("Enter", 3, "LAR")
            press("1", 4)
            press("ArrowLeft", 3)
            assert page.locator("#item img, #offers b").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= 360

            other.goto(address)
            other.click("[data-view=review]")
            other.select_option("#shown", ":large")
            other.fill("#other", "big")
            other.click("#rename")
            expect(other.locator("#shown")).to_contain_text("big (2)")
            page.reload()
            expect(page.locator("#offers")).to_contain_text("big")
        finally:
            server.kill()
        expect(page.locator("#alert")).to_contain_text("The server has gone")
    assert not faults
    labels = [entry.label for entry in LabelStore(tmp_path / "run", "label").entries().values()]
    assert sorted(labels) == ["<b>small</b>", "big", "big"]

"""The pages as people use them: the command, and a real browser."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from wcp.annotations.store import LabelStore
from wcp.report import pages

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<img src=x onerror=alert(1)>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Give a narrow tab, and fail the test if a script in it throws."""
    tab = browser.new_page(viewport={"width": 360, "height": 700})
    errors = []
    tab.on("pageerror", errors.append)
    yield tab
    tab.close()
    assert not errors


@contextmanager
def labeling(page, folder, *options):
    """Open `wcp label` on 30 rows in the tab, and kill the command in the end."""
    table = pd.DataFrame({"size": range(0, 900, 30), "note": [MARKUP, MARKUP + "!"] * 15})
    table.to_csv(folder / "d.csv", index=False)
    command = [sys.executable, "-m", "wcp", "label", "d.csv", "--out", "run", "--no-browser"]
    with subprocess.Popen(
        [*command, *options], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            page.goto(re.search(r"http\S+", server.stdout.readline())[0])
            expect(page.locator("#item")).to_contain_text(MARKUP)
            yield
        finally:
            server.kill()


def press(page, key, *, labels, after_typing=""):
    """Press a key, and wait until there are so many `labels`."""
    page.keyboard.type(after_typing)
    page.keyboard.press(key)
    expect(page.locator("#count")).to_have_text(f"{labels} of 30 labeled")


def stored_labels(folder):
    return [entry.label for entry in LabelStore(folder / "run", "label").entries().values()]


def test_classes_by_keyboard_in_two_tabs_until_a_kill(browser, page, tmp_path):
    with labeling(page, tmp_path):
        press(page, "Enter", labels=1, after_typing="<b>small</b>")
        press(page, "Enter", labels=2, after_typing="large")
        press(page, "Enter", labels=3, after_typing="LAR")
        press(page, "1", labels=4)
        press(page, "ArrowLeft", labels=3)
        assert page.locator("#item img, #offers b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        with browser.new_page() as other:
            other.goto(page.url)
            other.click("[data-view=review]")
            other.select_option("#shown", ":large")
            other.fill("#other", "big")
            other.click("#rename")
            expect(other.locator("#shown")).to_contain_text("big (2)")
        page.reload()
        expect(page.locator("#offers")).to_contain_text("big")
    expect(page.locator("#alert")).to_contain_text("The server has gone")
    assert sorted(stored_labels(tmp_path)) == ["<b>small</b>", "big", "big"]


def test_tags_are_ticked_and_then_saved(page, tmp_path):
    with labeling(page, tmp_path, "--task", "tags"):
        press(page, "Enter", labels=0, after_typing="red")
        press(page, "Enter", labels=0, after_typing="round")
        press(page, "Enter", labels=0, after_typing="ripe")
        press(page, "2", labels=0)
        expect(page.locator("#offers [aria-pressed=true]")).to_have_count(2)
        press(page, "Enter", labels=1)

        page.click("[data-view=review]")
        card = page.locator("#cards label", has_text="✓")
        expect(card).to_contain_text("✓ red; ripe")
        card.click()
        page.fill("#other", "RED; green")
        page.click("#correct")
        expect(card).to_contain_text("✓ red; green")
    assert stored_labels(tmp_path) == ["red; green"]


def test_a_number_is_typed(page, tmp_path):
    with labeling(page, tmp_path, "--task", "number"):
        press(page, "Enter", labels=1, after_typing="12.5")
        press(page, "Enter", labels=1, after_typing="many")
        expect(page.locator("#alert")).to_have_text("'many' is no number.")
        assert page.locator("#offers button").count() == 0
    assert stored_labels(tmp_path) == ["12.5"]


def test_the_page_beside_a_sheet_saves_it(page, tmp_path):
    sheet = {"name": "next-labeled.csv", "rows": [["label", "path"], ["", '</script>"a".png']]}
    previews = [pages.Preview(row=1, picture=None, text="a.png", caption=None)]
    path = tmp_path / "next.html"
    pages.render("labeling.html", path, previews=previews, classes=["cat"], sheet=sheet)
    page.goto(path.as_uri())
    page.fill("input", "=cat")
    with page.expect_download() as download:
        page.click("button")
    saved = pd.read_csv(download.value.path())
    assert saved.to_dict("records") == [{"label": "'=cat", "path": '</script>"a".png'}]

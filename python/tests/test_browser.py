"""The pages in headless Chromium, which must be on the path."""

import shutil
import subprocess

import pytest
from conftest import ENGINE, SAMPLE, engine
from playwright.sync_api import sync_playwright

MARKUP = "</textarea><img src=x onerror=\"document.title='run'\"> She moved to Karachi."


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page()
        browser.close()


def test_pasted_text_is_tagged_and_stays_text(model, page):
    with subprocess.Popen([ENGINE, "serve", "--model", model, "--port=0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stderr.readline().split()[-1])
            page.get_by_label("Text to tag").fill(MARKUP)
            page.get_by_role("button").click()
            assert page.locator("mark[data-label=LOC]").last.inner_text() == "Karachi"
            assert page.get_by_label("Text to tag").input_value() == MARKUP
            assert " ".join(page.locator("p").all_inner_texts()) == MARKUP
            assert (page.locator("img").count(), page.title()) == (0, "Nishan")
        finally:
            server.terminate()


def test_right_to_left_text_starts_on_the_right(model, page):
    forced = '"force": [{"start": 0, "end": 3, "label": "ORG"}, {"start": 11, "end": 14, "label": "LOC"}]'
    page.set_content(
        engine("tag", "--model", model, "--output=html", given=f'{{"text": "BBC چيو ته سنڌ ۾ مينهن پيو", {forced}}}')
    )
    first, second = (page.locator("mark", has_text=text).bounding_box() for text in ("BBC", "سنڌ"))
    assert first["x"] > second["x"] > page.viewport_size["width"] / 2


def test_the_report_has_scores_confusions_and_errors(model, page):
    page.set_content(engine("eval", "--gold", SAMPLE / "test.conll", "--model", model, "--html"))
    assert page.locator("h2").all_inner_texts() == ["Scores by type", "Confusions", "Errors in context"]
    assert page.locator(".mistake mark").count() > 0

"""Walks through the status page in Chromium: browser.py DEMO_URL HOSTILE_URL HOSTILE_TEXT"""

import shutil
import sys

from playwright.sync_api import expect, sync_playwright

demo, hostile, hostile_text = sys.argv[1:]

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    page.goto(demo)
    expect(page.get_by_text("made up")).to_be_visible()
    assert page.get_by_role("img", name="Failures by cause").locator("rect").count() > 40
    expect(page.locator("p", has_text="QUARANTINED")).to_contain_text("worker-07")
    page.locator("details a").first.click()
    expect(page.get_by_role("img", name="Attempts across hosts")).to_contain_text("worker-07")
    expect(page.get_by_role("cell", name="That is HOST_FAULT")).to_be_visible()

    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(demo)
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    page.get_by_label("Find a workflow").fill("TRAIN-0042")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="train-0042").click()
    expect(page.get_by_role("heading", name="train-0042.train")).to_be_visible()

    page.goto(hostile)
    page.get_by_role("link", name=hostile_text).click()
    expect(page.get_by_role("heading", name=hostile_text, exact=True)).to_be_visible()
    assert page.title() == "retryd" and page.locator("script, img").count() == 0

    assert all(url.startswith((demo, hostile)) for url in requested), requested
    assert not complaints, complaints

"""A person at the status page in Chromium, at a desktop's and a phone's width."""

import shutil
from collections.abc import Callable
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import Locator, Page, expect, sync_playwright

MAX_CLICKS = 3

# What sticks out of the window, or is cut off by its own box.
OFF_SCREEN = """width => [...document.querySelectorAll('body *')]
    .filter(element => element.checkVisibility())
    .filter(element => {
        const box = element.getBoundingClientRect();
        const isCut = !element.matches('input, select') && getComputedStyle(element).overflowX !== 'visible'
            && element.scrollWidth > element.clientWidth + 1;
        return box.left < 0 || box.right > width || isCut;
    })
    .map(element => element.outerHTML.slice(0, 200))"""


class Visitor:
    """Counts clicks, and checks that every page fits the window."""

    def __init__(self, page: Page, width: int) -> None:
        self.page, self.width, self.clicks = page, width, 0
        self.attempts = page.locator("ol.attempts > li")
        self.main = page.get_by_role("main")
        page.set_viewport_size({"width": width, "height": 800})

    def open(self, url: str) -> None:
        self.page.goto(url)
        self.clicks = 0
        self.check_fit()

    def click(self, target: Locator) -> None:
        self.clicks += 1
        assert self.clicks <= MAX_CLICKS, f"too many clicks to get beyond {self.page.url}"
        with self.page.expect_navigation():
            target.click()
        self.check_fit()

    def follow(self, name: str, section: str = "") -> None:
        within = self.page.locator("section", has_text=section) if section else self.page
        self.click(within.get_by_role("link", name=name, exact=True).first)

    def find(self, text: str) -> None:
        """Takes two clicks: the field and the button."""
        self.clicks += 1
        self.page.get_by_role("searchbox").fill(text)
        self.click(self.page.get_by_role("button", name="Find"))

    def check_fit(self) -> None:
        outside = self.page.evaluate(OFF_SCREEN, self.width)
        assert not outside, (self.width, self.page.url, outside[:5])
        assert self.page.evaluate("document.documentElement.scrollWidth") <= self.width, self.page.url

    def expect_pods(self, pods: list[str]) -> None:
        shown = self.attempts.locator("dt:text-is('Pod') + dd").all_inner_texts()
        assert sorted(shown) == sorted(pods), (self.page.url, shown)

    def expect_heading(self, name: str) -> None:
        expect(self.page.get_by_role("heading", name=name, exact=True)).to_be_visible()

    def expect_cluster(self, name: str) -> None:
        expect(self.page.get_by_role("navigation", name="Clusters").locator("[aria-current]")).to_have_text(name)

    def expect_lasting_links(self, cluster: str) -> None:
        links = self.main.locator("a:not(.refresh)").evaluate_all("links => links.map(link => link.href)")
        assert links
        for link in links:
            query = parse_qs(urlsplit(link).query)
            assert query["cluster"] == [cluster] and "window" not in query, link
            assert datetime.fromisoformat(query["from"][0]) < datetime.fromisoformat(query["to"][0]), link

    def expect_figures_to_count_their_lists(self, url: str) -> None:
        self.open(url)
        figures = self.page.locator("a.figure").evaluate_all("links => links.map(link => [link.href, link.text])")
        bars = self.page.locator(".chart a:has(i)").evaluate_all("links => links.map(link => [link.href, link.title])")
        assert len(figures) > 8 and bars
        for link, text in figures + bars:
            self.page.goto(link)
            assert self.page.locator(".count").inner_text() == text.split()[0], (link, text)
            assert self.attempts.count() == min(int(text.split()[0].replace(",", "")), 50), link


def take(walks: list[Callable[[Visitor], None]], *sites: str) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requested, complaints = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))

        for width in [1280, 390]:
            for walk in walks:
                print(f"{walk.__name__} at {width} px", flush=True)
                walk(Visitor(page, width))

        assert all(url.startswith(sites) for url in requested), requested
        assert all("400 (Bad Request)" in complaint for complaint in complaints), complaints

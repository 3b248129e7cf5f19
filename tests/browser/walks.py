"""Walks through the status page in Chromium, as the person on call would, at a desktop's and a phone's width.

browser.py FILLED_URL EMPTY_URL DEMO_URL HOSTILE_URL HOSTILE_TEXT

suite/page.rs starts those servers, and says what is in the first.
"""

import re
import shutil
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import Locator, Page, expect, sync_playwright

FILLED, EMPTY, DEMO, HOSTILE, HOSTILE_TEXT = sys.argv[1:]
BAD_HOST = "gke-europe-production-batch-highmem-pool-5f3a9c1e-bad0"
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
        links = self.main.get_by_role("link").evaluate_all("links => links.map(link => link.href)")
        assert links
        for link in links:
            query = parse_qs(urlsplit(link).query)
            assert query["cluster"] == [cluster] and "window" not in query, link
            assert datetime.fromisoformat(query["from"][0]) < datetime.fromisoformat(query["to"][0]), link


def first_pods(cluster: str, steps: Iterable[int]) -> list[str]:
    return [f"nightly-{cluster}-shard-{step:03}-0" for step in steps]


def from_a_pods_name(visitor: Visitor) -> None:
    for typed in ["nightly-europe-shard-250-0", "pod/nightly-europe-shard-250-0"]:
        visitor.open(FILLED)
        visitor.find(typed)
        visitor.expect_pods(["nightly-europe-shard-250-0"])
        visitor.follow("shard-250")
        visitor.expect_heading("Step shard-250")
        visitor.expect_pods(["nightly-europe-shard-250-0", "nightly-europe-shard-250-1"])
        failure = visitor.attempts.first
        expect(failure.get_by_text("USER", exact=True)).to_be_in_viewport()
        expect(failure.get_by_text("exited with code 1")).to_be_in_viewport()
        # The failure took seconds and the retry hours.
        assert all(bar.bounding_box()["width"] >= 3 for bar in visitor.attempts.locator(".track i").all())

    visitor.open(FILLED)
    visitor.find("nightly-us-shard-250-0")
    visitor.expect_pods([])
    visitor.follow("us")
    visitor.expect_pods(["nightly-us-shard-250-0"])


def from_a_spike(visitor: Visitor) -> None:
    visitor.open(FILLED)
    bar = visitor.page.get_by_role("link", name=re.compile("^30 failures from"))
    window = parse_qs(urlsplit(bar.get_attribute("href")).query)
    # They were all reported just now.
    age = datetime.now(UTC) - datetime.fromisoformat(window["from"][0])
    assert timedelta(hours=5) <= age < timedelta(hours=6.5), age
    visitor.click(bar)
    visitor.expect_pods(first_pods("europe", range(101, 131)))
    visitor.expect_lasting_links("europe")
    visitor.follow("shard-117")
    visitor.expect_heading("Step shard-117")

    visitor.open(FILLED)
    visitor.follow("HOST_SHUTDOWN", section="Failures by cause")
    visitor.expect_pods(first_pods("europe", range(101, 131)))


def from_a_host(visitor: Visitor) -> None:
    visitor.open(FILLED)
    visitor.follow(BAD_HOST, section="Hosts with the most failures")
    visitor.expect_pods(first_pods("europe", range(11, 17)))
    visitor.follow("shard-013")
    expect(visitor.attempts.first).to_contain_text(BAD_HOST)
    visitor.follow(BAD_HOST)
    visitor.expect_pods(first_pods("europe", range(11, 17)))

    visitor.open(FILLED)
    visitor.find(BAD_HOST)
    visitor.expect_pods(first_pods("europe", range(11, 17)))


def from_a_workload(visitor: Visitor) -> None:
    for cluster in ["europe", "us"]:
        visitor.open(FILLED)
        visitor.follow(cluster)
        visitor.expect_lasting_links(cluster)
        visitor.follow("audit", section="Workloads with the most failures")
        visitor.expect_pods([f"audit-{cluster}-0"])
        visitor.follow("Überprüfung")
        expect(visitor.attempts).to_contain_text("OUT_OF_MEMORY")

    # A name that 260 steps share gives those that failed, the newest first.
    visitor.open(FILLED)
    visitor.find("nightly")
    visitor.expect_pods(first_pods("europe", [*range(11, 17), *range(101, 131), 250]))
    expect(visitor.attempts.last).to_contain_text("shard-250")

    visitor.open(FILLED)
    visitor.find("überprüfung")
    visitor.expect_pods(["audit-europe-0"])


def to_the_last_step(visitor: Visitor) -> None:
    visitor.open(FILLED)
    visitor.find("shard-260")
    visitor.expect_pods(["nightly-europe-shard-260-0"])

    visitor.open(f"{FILLED}?cluster=europe&namespace=ml&workflow=nightly-europe")
    visitor.follow("More steps")
    visitor.follow("More steps")
    visitor.follow("shard-260")
    visitor.expect_pods(["nightly-europe-shard-260-0"])


def filters_stay(visitor: Visitor) -> None:
    page = visitor.page
    # The other cluster reported last.
    visitor.open(FILLED)
    visitor.expect_cluster("europe")

    visitor.open(f"{FILLED}?cluster=us&namespace=finance&window=6h")
    expect(page.locator("option:checked")).to_have_text("Last 6h")
    visitor.expect_lasting_links("us")
    visitor.follow("retryd")
    expect(page.locator("option:checked")).to_have_text("Last 6h")
    visitor.follow("All failures")
    visitor.expect_pods(["audit-us-0"])
    window = parse_qs(urlsplit(page.url).query)
    visitor.follow("retryd")
    visitor.expect_cluster("us")
    expect(page.get_by_label("Namespace")).to_have_value("finance")
    assert parse_qs(urlsplit(page.url).query) | {"show": ["failures"]} == window


def empty_pages_say_why(visitor: Visitor) -> None:
    visitor.open(f"{FILLED}?cluster=asia")
    expect(visitor.main).to_contain_text("Nothing is known of asia")

    visitor.open(f"{FILLED}?cluster=europe&window=1h")
    expect(visitor.main).to_contain_text("No attempts in this window")
    visitor.follow("show that day")
    visitor.expect_heading("Latest failures")

    visitor.open(EMPTY)
    expect(visitor.main).to_contain_text("No attempts are stored yet")
    expect(visitor.main).to_contain_text("--quarantine off")
    expect(visitor.main).not_to_contain_text("No host is under suspicion")


def the_demo_shows_a_bad_host(visitor: Visitor) -> None:
    page = visitor.page
    visitor.open(DEMO)
    expect(page.get_by_text("made up")).to_be_visible()
    assert page.locator(".chart i").count() > 20
    expect(page.locator("p", has_text="QUARANTINED")).to_contain_text("worker-07")
    visitor.click(page.locator(".evidence a").first)
    expect(visitor.attempts.filter(has_text="worker-07").first).to_contain_text("HOST_FAULT")

    visitor.open(DEMO)
    visitor.click(page.get_by_role("navigation", name="Clusters").get_by_role("link").last)
    visitor.follow("All failures")
    expect(visitor.attempts.first).to_be_visible()


def hostile_text_stays_text(visitor: Visitor) -> None:
    def expect_nothing_ran() -> None:
        assert visitor.page.title() == "retryd" and visitor.page.locator("script, img").count() == 0

    visitor.open(HOSTILE)
    expect_nothing_ran()
    visitor.find(HOSTILE_TEXT)
    expect(visitor.page.get_by_role("searchbox")).to_have_value(HOSTILE_TEXT)
    expect_nothing_ran()
    visitor.follow(HOSTILE_TEXT, section="Newest first")
    visitor.expect_heading(f"Step {HOSTILE_TEXT}")
    expect_nothing_ran()


WALKS = [
    from_a_pods_name,
    from_a_spike,
    from_a_host,
    from_a_workload,
    to_the_last_step,
    filters_stay,
    empty_pages_say_why,
    the_demo_shows_a_bad_host,
    hostile_text_stays_text,
]

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    for width in [1280, 390]:
        for walk in WALKS:
            print(f"{walk.__name__} at {width} px", flush=True)
            walk(Visitor(page, width))

    assert all(url.startswith((FILLED, EMPTY, DEMO, HOSTILE)) for url in requested), requested
    assert not complaints, complaints

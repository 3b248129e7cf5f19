"""Walks through the status page in Chromium, as the person on call would, at a desktop's and a phone's width.

walks.py FILLED_URL EMPTY_URL DEMO_URL HOSTILE_URL HOSTILE_TEXT

suite/page.rs starts those servers, and says what is in the first.
"""

import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect
from visitor import Visitor, take

FILLED, EMPTY, DEMO, HOSTILE, HOSTILE_TEXT = sys.argv[1:]
BAD_HOST = "gke-europe-production-batch-highmem-pool-5f3a9c1e-bad0"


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
    visitor.expect_cluster("us")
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
    lasting = page.url
    start, end = (datetime.fromisoformat(parse_qs(urlsplit(lasting).query)[part][0]) for part in ["from", "to"])
    assert end - start == timedelta(hours=6) and "window" not in lasting
    visitor.follow("retryd")
    assert page.url == lasting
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
    an_old_hour = page.locator(".chart a").first.get_attribute("href")
    visitor.open(DEMO + an_old_hour.replace("&show=failures", ""))
    visitor.follow("worker-07", section="Hosts now")
    expect(visitor.main).to_contain_text("QUARANTINED")
    expect(page.locator(".evidence a").first).to_be_visible()

    visitor.open(DEMO)
    visitor.click(page.get_by_role("navigation", name="Clusters").get_by_role("link").last)
    visitor.follow("All failures")
    expect(visitor.attempts.first).to_be_visible()


def a_bar_names_its_workflows_and_hosts(visitor: Visitor) -> None:
    page = visitor.page
    visitor.open(f"{FILLED}?cluster=west")
    expect(page.locator(".scale span").last).to_have_text("0")
    visitor.click(page.get_by_role("link", name=re.compile("^24 failures from")))
    expect(page.locator(".count")).to_have_text("24")
    expect(page.locator(".breakdown")).to_contain_text("Workflows: 24")
    expect(page.locator(".breakdown")).to_contain_text("Hosts: 2")
    assert len(set(visitor.attempts.locator("dt:text-is('Workflow') + dd").all_inner_texts())) == 24
    assert page.title() == "Attempts · west · retryd"


def rankings_add_up_and_have_every_blamed_host(visitor: Visitor) -> None:
    visitor.open(f"{FILLED}?cluster=west")
    costs = visitor.page.locator("section", has_text="Hours lost, by namespace")
    expect(costs.locator("tr.total td").nth(1)).to_have_text("260")
    expect(costs).to_contain_text("5 more")
    visitor.follow("gpu-2", section="Hosts with the most failures")
    visitor.expect_pods(["rank-1 and 4 more of its gang"])


def figures_count_their_lists(visitor: Visitor) -> None:
    if visitor.width > 1000:
        visitor.expect_figures_to_count_their_lists(f"{FILLED}?cluster=west")


def a_search_keeps_no_filter_and_finds_all(visitor: Visitor) -> None:
    visitor.open(f"{FILLED}?cluster=europe&namespace=ml&workflow=nightly-europe&node=shard-250")
    visitor.follow("retryd")
    expect(visitor.page.get_by_label("Namespace")).to_have_value("")
    visitor.open(f"{FILLED}?cluster=europe&namespace=+ml+")
    expect(visitor.page.get_by_label("Namespace")).to_have_value("ml")
    visitor.find("audit-europe-0")
    visitor.expect_pods(["audit-europe-0"])

    for name, pods in [("twice", ["twice", "twice"]), ("build", ["twice", "twice", "namesake"])]:
        visitor.open(FILLED)
        visitor.find(name)
        visitor.expect_pods(pods)


def a_mistake_keeps_its_form(visitor: Visitor) -> None:
    visitor.open(f"{FILLED}?cluster=west&from=yesterweek&host=h1")
    expect(visitor.main).to_contain_text("from: is no time")
    visitor.page.get_by_label("From (UTC)").fill("")
    visitor.click(visitor.page.get_by_role("button", name="Show"))
    visitor.expect_heading("Attempts on h1")
    visitor.open(f"{FILLED}?cluster=west&workflow=build&page=two")
    expect(visitor.main).to_contain_text("count from 0")
    expect(visitor.page.get_by_role("searchbox")).to_be_visible()


def hostile_text_stays_text(visitor: Visitor) -> None:
    def expect_nothing_ran() -> None:
        assert visitor.page.title().endswith(" · retryd") and visitor.page.locator("script, img").count() == 0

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
    a_bar_names_its_workflows_and_hosts,
    rankings_add_up_and_have_every_blamed_host,
    figures_count_their_lists,
    a_search_keeps_no_filter_and_finds_all,
    a_mistake_keeps_its_form,
    hostile_text_stays_text,
]

take(WALKS, FILLED, EMPTY, DEMO, HOSTILE)

"""The status page on attempts that a watcher recorded. suite/cluster/teams.rs runs the Jobs.

watched.py URL
"""

import sys

from playwright.sync_api import expect
from visitor import Visitor, take

SITE = sys.argv[1]


def figures_count_their_lists(visitor: Visitor) -> None:
    visitor.expect_figures_to_count_their_lists(SITE)


def it_leads_with_rescues_and_says_how_steps_ended(visitor: Visitor) -> None:
    visitor.open(SITE)
    expect(visitor.page.locator(".tiles section").first).to_have_text("1steps rescued")
    expect(visitor.page.locator("tr", has_text="rerun free")).to_contain_text("observed in default")
    expect(visitor.page.locator("tr", has_text="leave alone")).to_contain_text("marks cannot be read")
    visitor.follow("given up")
    visitor.follow("spent")
    expect(visitor.attempts.last).to_contain_text("ENDED (BackoffLimitExceeded)")


take([figures_count_their_lists, it_leads_with_rescues_and_says_how_steps_ended], SITE)

"""The page of `who`, in Chromium."""

import json

import pytest

from tests.support.command import cpuaudit
from tests.support.hosts import Container, Host
from tests.support.kernel import process

pytestmark = pytest.mark.slow

HOSTILE = "<b>x</b>"


@pytest.fixture
def ticket(sshd, tmp_path):
    host = Host([Container("ran/du-0", entry="4", limit="1")], files=process(500, HOSTILE, "4"))
    sshd.add(host.name, host, sshd.start())
    outputs = ("-o", tmp_path / "ticket.html", "-o", tmp_path / "ticket.json")
    cpuaudit("who", host.name, *sshd.options, "--no-api", "--pod", "ran/du-0", "--sample", 0.5, *outputs)
    return tmp_path / "ticket.html", json.loads((tmp_path / "ticket.json").read_text())


@pytest.mark.parametrize("width", [1280, 360])
def test_the_ticket_makes_sense_by_itself(ticket, open_page, width):
    path, found = ticket
    with open_page(path, java_script_enabled=False, viewport={"width": width, "height": 800}) as page:
        assert page.inner_text("h1") == found["answer"] and HOSTILE in found["answer"]
        facts = dict(zip(page.locator("dt").all_inner_texts(), page.locator("dd").all_inner_texts()))
        assert facts["Host"].startswith("controller-0, StarlingX 22.12") and facts["Sample"] == "0.5 s"
        assert facts["Date"].startswith(found["taken_at"][:10]) and facts["Date"].endswith(" UTC")
        assert page.locator(".checklist .tag").all_inner_texts() == [line["status"] for line in found["checklist"]]
        assert page.locator(".cpu").count() == 16 and page.locator("b").count() == 0
        assert [page.inner_text(f".cpu.{mark}").split()[0] for mark in ("lit", "sibling")] == ["4", "5"]
        assert page.locator("main").bounding_box()["width"] <= width

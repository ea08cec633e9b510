"""The page of 400 subclouds, in real headless Chromium."""

import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.render.test_parts import DRIFT, FOUNDING_BUG
from tests.support.command import cpuaudit

JENKINS = "sandbox allow-same-origin; default-src 'none'; img-src 'self'; style-src 'self';"
PHONE = {"width": 360, "height": 740}
SIDEWAYS = """[...document.querySelectorAll("html, body *")]
    .filter(each => each.scrollWidth > each.clientWidth + 1 && each.clientWidth && !each.matches(".cpu, select, input")
        && (each === document.documentElement || getComputedStyle(each).overflowX !== "visible"))
    .map(each => each.tagName + "." + each.className)"""


@pytest.fixture(scope="module")
def pages(scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for name in ("hundreds", "hundreds_before"):
        cpuaudit("report", scene(name), "-o", folder / f"{name}.html")
    return folder


@pytest.fixture
def fleet(open_page, pages):
    return lambda fragment="", name="hundreds", **options: open_page(pages / f"{name}.html", fragment, **options)


@contextmanager
def served(folder, policy):
    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self):
            self.send_header("Content-Security-Policy", policy)
            super().end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_it_opens_on_every_fault(fleet):
    with fleet() as page:
        expect(page.locator(".fault")).to_have_count(6)
        for row in page.locator(".fault").all():
            expect(row).to_be_in_viewport(ratio=1)
        expect(page.locator("#unread li")).to_have_count(2)
        expect(page.locator("#outliers")).to_contain_text("have platform CPUs 0-1; these 2 have 0-3")
        assert page.locator("[name=system] option").all_inner_texts()[1:4] == ["subcloud1", "subcloud2", "subcloud3"]


def test_choosing_a_fault_and_then_a_host_narrows_everything(fleet):
    with fleet() as page:
        page.get_by_role("link", name="shop/cart is pinned").click()
        expect(page.locator("#counts")).to_contain_text(
            "Of 10 hosts: 10 with errors. Findings: 10 errors. 10 of 10 con"
        )
        for selector in (".host", ".timeline li", ".listing tbody tr", ".evidence tbody tr"):
            expect(page.locator(selector)).to_have_count(10)
        expect(page.locator("#unread, #outliers")).to_have_count(0)
        page.locator(".where").get_by_role("link", name="subcloud3/controller-0").click()
        expect(page.locator(".timeline li")).to_have_text(
            ["2026-01-05 10:00:03shop/cart-0 / main on subcloud3/controller-0"]
        )
        page.click("#copy")
        copied = page.evaluate("navigator.clipboard.readText()")
        assert "shop/cart is pinned to platform CPUs 0-1 on subcloud3/controller-0." in copied
        assert "subcloud2" not in copied and "monitor" not in copied


def test_a_filter_hides_no_doubt(fleet):
    with fleet("#faults?namespace=telco") as page:
        expect(page.locator("#counts")).to_contain_text("390 with faults outside this part, 3 clean")
        expect(page.locator("#doubt")).to_contain_text("7 other hosts could not be audited in full")
    with fleet("#faults?system=subcloud30") as page:
        expect(page.locator("#bug-text")).to_contain_text("Nothing was proved: 1 host could not be audited in full.")


def test_a_map_marks_only_the_chosen_faults_cpus(fleet):
    for fault, marked in ((FOUNDING_BUG, 2), ("0191cd8acb7a", 0)):
        with fleet(f"#hosts?system=subcloud64&fault={fault}") as page:
            expect(page.locator(".cpu")).to_have_count(16)
            expect(page.locator(".cpu.error, .cpu.warning")).to_have_count(marked)


@pytest.mark.parametrize("fault", [FOUNDING_BUG, DRIFT, "fc5a1aacc139", "0191cd8acb7a"])
def test_a_faults_bug_text_is_that_of_the_command(fleet, scene, fault):
    """The command leaves out the label of a result's only host, and says more of what is outside the part."""
    command = cpuaudit("report", scene("hundreds"), "--fault", fault, "-f", "bug").stdout
    with fleet(f"#faults?fault={fault}") as page:
        shown = page.locator("#bug-text").text_content()
    if fault != FOUNDING_BUG:
        (label,) = cpuaudit("report", scene("hundreds"), "--fault", fault, "-f", "json").json["faults"][0]["hosts"]
        names = (f"For {label}:\n\n", f"- on {label}: ", f" on {label}", f"{label} /")
        for name, without in zip(names, ("", "- ", "", "/")):
            command, shown = command.replace(name, without), shown.replace(name, without)
    command = re.sub(
        r" (This host has|These hosts have) .* outside it.|; report without --fault.*|Next: .*\n\n", "", command
    )
    assert shown.splitlines() == command.splitlines()


def test_back_undoes_one_step(fleet):
    with fleet() as page:
        steps = [page.inner_text("#counts")]
        for step in (
            lambda: page.select_option("[name=namespace]", "ran"),
            lambda: page.get_by_role("link", name="is throttled").click(),
            lambda: page.locator("[name=q]").press_sequentially("nothing"),
            lambda: page.click("#clear"),
        ):
            step()
            expect(page.locator("#counts")).not_to_have_text(steps[-1])
            steps.append(page.inner_text("#counts"))
        for earlier in reversed(steps[:-1]):
            page.go_back()
            expect(page.locator("#counts")).to_have_text(earlier)
        page.go_forward()
        page.reload()
        expect(page.locator("[name=namespace]")).to_have_value("ran")


def test_links_work_on_the_next_nights_page(fleet):
    with fleet(f"#faults?fault={FOUNDING_BUG}&system=subcloud77", "hundreds_before") as page:
        link = page.locator(".finding .link").get_attribute("href")
    assert "x2x9z" in link
    with fleet(link) as page:
        expect(page.locator(".target > summary")).to_contain_text("mon-filebeat-j8kxj / filebeat on subcloud77/")
        expect(page.locator(".target .sources")).to_be_in_viewport()
    with fleet(link.replace("subcloud77", "subcloud5")) as page:
        expect(page.locator("#notice")).to_contain_text("is not on subcloud5/controller-0 in this report")
        expect(page.locator(".target > summary h3")).to_have_text("subcloud5/controller-0")
    for gone in ("#faults?fault=0123456789ab", "#f-0123456789ab~subcloud999-controller-0~pod"):
        with fleet(gone) as page:
            expect(page.locator("#notice")).to_contain_text("Either it has ended, or its hosts were not read")


def test_every_command_has_a_button_that_copies_it(fleet, scene):
    (fault,) = cpuaudit("report", scene("hundreds"), "--fault", DRIFT, "-f", "json").json["faults"]
    with fleet(f"#faults?fault={DRIFT}") as page:
        copied = []
        for button in page.locator(".remedy button:visible").all():
            button.click()
            expect(button).to_have_text("Copied")
            copied.append(page.evaluate("navigator.clipboard.readText()"))
        assert copied == [step["command"] for step in fault["steps"]]
        page.click(".cpu[value='12']")
        expect(page.locator(".confirm .command button, .who .command button")).to_have_count(2)


@pytest.mark.parametrize(
    "fragment", ["", f"#faults?fault={DRIFT}", f"#faults?fault={FOUNDING_BUG}", "#hosts?system=subcloud33"]
)
def test_nothing_scrolls_sideways_on_a_phone(fleet, fragment):
    with fleet(fragment, viewport=PHONE) as page:
        if not fragment:
            expect(page.locator(".fault").nth(2)).to_be_in_viewport(ratio=1)
        page.evaluate("all('details').forEach(each => { each.fill?.(); each.open = true })")
        assert page.evaluate(SIDEWAYS) == []


def test_the_faults_can_be_read_under_jenkins_policy(browser, pages):
    with served(pages, JENKINS) as address, browser.new_context(viewport={"width": 1000, "height": 700}) as context:
        page = context.new_page()
        page.goto(f"{address}/hundreds.html")
        for line in page.locator("#unscripted li").all():
            expect(line).to_be_in_viewport()
        expect(page.locator("#unscripted li")).to_have_count(6)
        expect(page.locator("button:visible, select:visible, input:visible")).to_have_count(0)
        page.goto(f"{address}/hundreds.html#faults?fault={DRIFT}")
        expect(page.locator("pre:target")).to_be_in_viewport()
        expect(page.locator("pre:target")).to_contain_text("pmon-restart kubelet")
        assert page.locator("pre:target").evaluate("each => getComputedStyle(each).whiteSpace") == "pre-wrap"
        page.set_viewport_size(PHONE)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

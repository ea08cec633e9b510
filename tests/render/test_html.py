"""The page in real headless Chromium."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.render.test_formats import BUG, HOSTILE, hostile_result
from tests.support.command import cpuaudit
from tests.support.hosts import Host, healthy, misplaced
from tests.support.tools import need


@pytest.fixture(scope="module")
def browser():
    path = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Each visit must end with no console error and no request but the page's own."""

    @contextmanager
    def page_of(*arguments, fragment="", **options):
        path, troubles = tmp_path / "report.html", []
        cpuaudit(*arguments, "-o", path)
        with browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options) as context:
            page = context.new_page()
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda trouble: troubles.append(trouble))
            page.on("request", lambda request: request.url.startswith(path.as_uri()) or troubles.append(request.url))
            page.goto(path.as_uri() + fragment)
            yield page
        assert troubles == []

    return page_of


def values(page, selector):
    return page.locator(selector).evaluate_all("found => found.map(each => each.value).join()")


def test_the_founding_bug(visit):
    with visit("scan", BUG) as page:
        expect(page.locator("h1")).to_have_text(
            "11 pods of monitor are pinned to platform CPUs 0,2,4,6 on controller-1"
        )
        assert (values(page, ".cpu.error"), values(page, ".cpu.other")) == ("0,2,4,6", "8,10,12,14")
        page.click(".cpu[value='2']")
        expect(page.locator(".who li")).to_have_count(30)
        page.click(".chips [value='monitor/mon-kibana']")
        assert values(page, ".cpu.lit") == "0,2,4,6"
        expect(page.locator(".timeline li")).to_have_count(17)
        page.click("#copy")
        expect(page.locator("#copied")).to_contain_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == cpuaudit("scan", BUG, "-f", "markdown").stdout


def test_a_comparison_opens_on_what_is_new_and_dates_only_what_kubelet_did(visit, real_node):
    before, after = (real_node(name) / "root" for name in ("1.34-static", "1.34-cgroup-rewritten"))
    with visit("check", after, "--baseline", before) as page:
        expect(page.locator(".rule").first.locator("h4 .tag")).to_have_text(["new", "fixed"])
        expect(page.locator(".finding[open] summary")).to_contain_text("exclusive / dpdk")
        expect(page.locator(".timeline")).to_have_count(0)


def test_search_filters_sorting_and_the_keyboard(visit, real_node):
    with visit("scan", real_node("1.34-static") / "root") as page:
        names = page.locator(".listing tbody tr:visible td:nth-child(5)")
        page.fill("#search", "shop web")
        expect(names).to_have_text(["app", "logs", "nginx"])
        for _ in range(2):
            page.click(".listing th:has-text('Container') button")
        expect(names).to_have_text(["nginx", "logs", "app"])
        page.fill("#search", "")
        page.select_option("#verdict", "error")
        expect(names).to_have_count(1)
        page.select_option("#pool", "exclusive")
        expect(page.locator("#matches")).to_have_text("0 matching")
        page.focus(".cpu[value='0']")
        for key in ("ArrowRight", "ArrowRight", "ArrowRight", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        expect(page.locator(".who")).to_contain_text("CPU 7: exclusive")
        expect(page.locator(".who li")).to_contain_text(["exclusive / dpdk"])


def test_a_fleet_opens_worst_first_and_each_finding_and_host_has_a_link(visit, tmp_path):
    hosts = [*(healthy(f"good-{n}") for n in range(3)), *(misplaced(f"bad-{n}") for n in range(6))]
    with visit("scan", *(host.write(tmp_path / host.name) for host in hosts), fragment="#host-good-2") as page:
        expect(page.locator(".fleet b").first).to_have_text("bad-0")
        expect(page.locator("#host-good-2 .map")).to_be_visible()
        ids = page.locator("[id]").evaluate_all("found => found.map(each => each.id)")
        links = page.locator("a").evaluate_all("found => found.map(each => each.hash.slice(1))")
        assert len(set(ids)) == len(ids) and set(links) <= set(ids)
        page.evaluate("location.hash = [...document.querySelectorAll('.finding')].pop().id")
        expect(page.locator(".finding .witnesses").last).to_be_visible()


@pytest.mark.parametrize("online", ["0-3", "0-383"])
def test_any_size_of_host_fits_a_narrow_dark_window(visit, tmp_path, online):
    with visit(
        "scan",
        Host(online=online).write(tmp_path / "h"),
        BUG,
        viewport={"width": 360, "height": 700},
        color_scheme="dark",
    ) as page:
        expect(page.locator(".cpu")).to_have_count(int(online[2:]) + 1 + 20)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        scheme = "getComputedStyle(document.documentElement).colorScheme"
        assert page.evaluate(scheme) == "dark"
        page.click("#theme")
        assert page.evaluate(scheme) == "light"


def test_it_reads_without_javascript(visit):
    with visit("scan", BUG, java_script_enabled=False) as page:
        for selector in (".cpu.error", ".witnesses", ".timeline li", ".listing td"):
            expect(page.locator(selector).first).to_be_visible()
        expect(page.locator("#copy")).to_be_hidden()


def test_hostile_names_stay_text(visit, tmp_path):
    with visit("report", hostile_result(tmp_path / "saved.json")) as page:
        page.click(".cpu[value='0']")
        expect(page.locator(".who")).to_contain_text(HOSTILE[0])
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)

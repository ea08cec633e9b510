"""The page in real headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.render.scenes import BUG, HOSTILE
from tests.support.command import cpuaudit, scan
from tests.support.hosts import Container, healthy, replica
from tests.support.tools import need, run

IS_UNCOVERED = """each => {
    const { x, y, width, height } = each.getBoundingClientRect();
    return each.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


@pytest.fixture
def visit(open_page, tmp_path):
    def page_of(*arguments, fragment="", **options):
        cpuaudit(*arguments, "-o", tmp_path / "report.html")
        return open_page(tmp_path / "report.html", fragment, **options)

    return page_of


def values(page, selector):
    return page.locator(selector).evaluate_all("found => found.map(each => each.value).join()")


def test_the_founding_bug(visit):
    with visit("scan", BUG) as page:
        expect(page.locator("h1")).to_have_text(
            "FAIL 11 pods in namespace monitor are pinned to platform CPUs 0,2,4,6 on controller-1."
        )
        assert (values(page, ".cpu.error"), values(page, ".cpu.other")) == ("0,2,4,6", "8,10,12,14")
        page.click(".cpu[value='2']")
        expect(page.locator(".who")).to_contain_text("30 containers may run here")
        page.click(".cpu[value='1']")
        expect(page.locator(".who")).to_contain_text("The evidence does not show which containers run here")
        page.click(".chips [value='monitor/mon-kibana']")
        assert values(page, ".cpu.lit") == "0,2,4,6"
        expect(page.locator(".timeline li")).to_have_count(17)
        page.click("#copy")
        expect(page.locator("#copy")).to_contain_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == cpuaudit("scan", BUG, "-f", "bug").stdout


def test_a_plan_shows_the_cpus_before_and_after(visit, tmp_path):
    with visit("plan", healthy().write(tmp_path / "h"), "--set", "platform-cpus=0-5") as page:
        maps = [each.locator("small").all_inner_texts() for each in page.locator("#plan .map").all()]
        assert ["".join(letters) for letters in maps] == ["PPSSXXXXSSSSSSSS", "PPPPPPXXXXSSSSSS"]
        expect(page.locator("#plan table")).to_contain_text("exclusive 6-9")


def test_a_cpu_says_why_it_is_marked_who_holds_it_and_how_busy_it_is(visit, scene):
    with visit("report", scene("small")) as page:
        answer = page.locator(".who")
        for cpu, text in ((0, "94% busy"), (8, "Held by a container that is not running here"), (2, "that is gone")):
            page.click(f".cpu[value='{cpu}']")
            expect(answer).to_contain_text(text)
            expect(answer).not_to_contain_text("0 containers")
        page.click(".cpu[value='12']")
        expect(answer).not_to_contain_text("batch/")
        answer.get_by_role("link", name="ran/du-1 / du").click()
        expect(page.locator(".target .sources .wrong dt")).to_have_text(["Cgroup kernel", "Mask main thread"])


def test_every_finding_about_a_container_marks_what_is_wrong(visit, real_node, tmp_path):
    some_threads = healthy("w1", Container("shop/self-0", threads=["8-15", "0-1"])).write(tmp_path / "w1")
    nodes = ("1.34-cgroup-rewritten", "1.34-policy-none", "1.34-static")
    with visit("scan", BUG, some_threads, *(real_node(name) / "root" for name in nodes)) as page:
        page.emulate_media(media="print")
        expect(page.locator(".finding", has_text="shop/self-0").locator(".wrong")).to_have_text("Mask some threads0-1")
        assert page.locator(".sources").count() > 20
        expect(page.locator(".fault:not(.info) .sources:not(:has(.wrong))")).to_have_count(0)


def test_waivers_are_told_near_the_top_and_on_their_findings(visit, scene):
    with visit("report", scene("small")) as page:
        expect(page.locator("header .gap")).to_contain_text(["namespace monitor", "namespace nowhere"])
        page.emulate_media(media="print")
        expect(page.locator(".group .tag", has_text="its waiver expired on 2020-01-01")).to_have_count(2)
        expect(page.locator(".host > summary .tag")).to_have_text(["5 errors", "1 warning", "2 waived", "audited"])


def test_a_gate_opens_on_why_it_failed(visit, scene):
    with visit("report", scene("gate")) as page:
        expect(page.locator("header p").first).to_contain_text("The gate failed because of 1 new error")
        expect(page.locator(".fault > summary .tag:first-child")).to_have_text(
            ["error", "warning", "error", "info", "fixed"]
        )
        expect(page.locator(".fault > summary").first).to_contain_text("new/app is pinned to platform CPUs 0-1 new")
        expect(page.locator("#changes")).to_contain_text("ran/cu/main: the pool changed from exclusive to shared")
        page.select_option("[name=namespace]", "new")
        expect(page.locator("#changes")).to_have_count(0)


def test_the_timeline_dates_only_what_kubelet_did(visit, real_node):
    with visit("scan", real_node("1.34-cgroup-rewritten") / "root") as page:
        expect(page.locator(".fault").first).to_be_visible()
        expect(page.locator(".timeline")).to_have_count(0)


def test_search_filters_and_sorting(visit, real_node):
    root = real_node("1.34-static") / "root"
    (dpdk,) = (each for each in scan(root).host["containers"] if each["container"] == "dpdk")
    with visit("scan", root) as page:
        names = page.locator(".listing tbody td:nth-child(4)")
        page.fill("[name=q]", "shop web")
        for order in (["app", "logs", "nginx"], ["nginx", "logs", "app"]):
            page.click(".listing th:has-text('Container') button")
            expect(names).to_have_text(order)
        for text in (f"containerd://{dpdk['id']}", dpdk["pod_uid"], f"{dpdk['namespace']}/{dpdk['pod']}/dpdk"):
            page.fill("[name=q]", text)
            expect(names.filter(has_text="dpdk")).to_have_count(1)
            expect(names.filter(has_text="nginx")).to_have_count(0)
        page.fill("[name=q]", "")
        page.select_option("[name=verdict]", "error")
        expect(names).to_have_count(1)
        page.select_option("[name=pool]", "exclusive")
        expect(page.locator("#counts")).to_contain_text("0 of 0 containers")


def test_a_fleet_links_everything_and_its_filters_survive_back(visit, scene):
    with visit("report", scene("fleet")) as page:
        expect(page.locator("#counts")).to_contain_text("Of 100 hosts: 11 with errors, 1 unreachable, 88 clean")
        page.select_option("[name=system]", "subcloud45")
        page.select_option("[name=namespace]", "monitor")
        expect(page.locator("#counts")).to_contain_text("1 with errors. Findings: 70 errors. 70 of 70 containers")
        page.locator(".listing tbody tr", has_text="agent-69-").locator(".why").click()
        expect(page.locator(".target > summary")).to_contain_text("agent-69-7c78c4ffc5-x2x9z / agent on subcloud45/")
        expect(page.locator(".target .sources")).to_be_in_viewport()
        page.go_back()
        expect(page.locator("[name=system]")).to_have_value("subcloud45")
        expect(page.locator(".listing tbody tr", has_text="agent-69-")).to_be_in_viewport()
        page.click("#clear")
        page.go_back()
        expect(page.locator("#counts")).to_contain_text("70 errors")
        page.locator(".host .own a").first.click()
        page.locator(".target .confirm a").click()
        expect(page.locator(".host.target .map")).to_be_in_viewport()


def test_only_what_is_wrong_is_marked(visit, tmp_path):
    pods = (
        replica("ran/narrowed-0", entry="8-11", cgroup="8-9", limit="4"),
        replica("ran/half-a-core-0", entry="3", limit="1"),
        Container("ran/moved-0", entry="14-15", isolcpus="14-15", cgroup="12-13", request="2"),
    )
    with visit("scan", healthy("w1", *pods, isolated="14-15").write(tmp_path / "w1")) as page:
        page.emulate_media(media="print")
        expect(page.locator(".finding", has_text="half-a-core").locator(".sources div")).to_have_count(4)
        assert set(page.locator(".wrong dt").all_inner_texts()) == {"Cgroup kernel", "Mask main thread"}
        assert values(page, ".cpu.error, .cpu.warning") == "10,11,12,13,14,15"


def test_a_link_opens_a_host_that_is_folded_away(visit, scene):
    with visit("report", scene("fleet"), fragment="#host-subcloud48-controller-1") as page:
        expect(page.locator(".target .map")).to_be_in_viewport()
        expect(page.locator(".target > summary .tag")).to_have_text("clean")


def test_the_keyboard_moves_in_two_dimensions_and_escape_clears(visit, scene):
    with visit("report", scene("large")) as page:
        page.focus(".cpu[value='0']")
        visited = []
        for key in ("ArrowRight", "ArrowDown", "ArrowDown", "ArrowUp", "ArrowLeft", "ArrowLeft"):
            page.keyboard.press(key)
            visited.append(int(page.evaluate("document.activeElement.value")))
        assert visited[:2] == [2, 194] and 4 < visited[2] < 192 and visited[3:] == [194, 192, 192]
        page.keyboard.press("Enter")
        expect(page.locator(".who")).to_contain_text("CPU 192: platform")
        page.keyboard.press("Escape")
        expect(page.locator(".cpu.lit")).to_have_count(0)


@pytest.mark.parametrize("width", [360, 1280])
def test_384_cpus_fit_the_window_with_the_answer_in_sight(visit, scene, width):
    with visit("report", scene("large"), viewport={"width": width, "height": 700}) as page:
        expect(page.locator(".cpu")).to_have_count(384)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator(".listing").bounding_box()["width"] < 1200
        for cpu in (0, 301):
            page.click(f".cpu[value='{cpu}']")
            expect(page.locator(".who")).to_be_in_viewport(ratio=1)
            assert page.locator(f".cpu[value='{cpu}']").evaluate(IS_UNCOVERED)


def test_it_prints_whole_whatever_was_filtered(visit, scene, tmp_path):
    with visit("report", scene("large"), fragment="#filters?q=nothing-has-this") as page:
        page.pdf(path=tmp_path / "page.pdf")
        printed = run(need("pdftotext"), tmp_path / "page.pdf", "-")
        assert printed.count("\f") < 16 and printed.count("x2x9z") == 240 and printed.count("Confirm it by hand") == 2
        expect(page.locator("#faults")).to_contain_text("No fault matches the filters")


def test_the_theme_follows_the_system_and_can_be_switched(visit):
    with visit("scan", BUG, color_scheme="dark") as page:
        scheme = "getComputedStyle(document.documentElement).colorScheme"
        assert page.evaluate(scheme) == "dark"
        page.click("#theme")
        assert page.evaluate(scheme) == "light"


def test_it_reads_without_javascript(visit):
    with visit("scan", BUG, java_script_enabled=False) as page:
        expect(page.locator("#unscripted")).to_contain_text("monitor/mon-logstash-0: logstash")
        expect(page.locator("#copy")).to_be_hidden()


def test_hostile_names_stay_text(visit, scene):
    with visit("report", scene("hostile")) as page:
        page.click(".cpu[value='0']")
        expect(page.locator(".who")).to_contain_text(HOSTILE[0])
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)

"""The plugin in real collectd, read back through real Prometheus."""

import re
import socket
import sys
from contextlib import ExitStack

import pytest

from tests.support.command import cpuaudit
from tests.support.hosts import STATE, Container, healthy, misplaced
from tests.support.monitoring import become, collectd, get, prometheus, query, serve
from tests.support.tools import eventually, free_port, need, run

pytestmark = pytest.mark.slow

GAUGES = '{__name__=~"collectd_cpuaudit_(count|gauge)"}'
MISPLACED = "findings-error/workload-on-platform"


def as_scan_says(root):
    text = cpuaudit("scan", root, "--no-api", "-f", "prometheus").stdout
    found = {}
    for name, labels, value in re.findall(r'(?m)^cpuaudit_(\w+)\{host="[^"]*"(.*)\} (\d+)$', text):
        *leading, last = re.findall(r'"([^"]*)"', labels) or [""]
        found["/".join(filter(None, ("-".join((name, *leading)), last)))] = float(value)
    return {name: value for name, value in found.items() if not name.startswith("fault_findings")}  # a scan's own


def test_values_and_notifications_follow_the_host(tmp_path):
    root, log = tmp_path / "root", tmp_path / "collectd.log"

    def with_bug(seconds, **settings):
        return healthy(
            "controller-0", Container("monitor/mon-logstash-0", entry="0-1", cpu_seconds=seconds), **settings
        )

    become(root, healthy())
    assert cpuaudit("collectd-plugin", tmp_path / "plugin", "--root", root).status == 0
    with collectd(tmp_path, tmp_path / "plugin/cpuaudit.conf") as port, prometheus(tmp_path, port) as url:

        def settles_as_scan_says():
            expected = as_scan_says(root)
            eventually(lambda: query(url, GAUGES) == expected)
            return expected

        assert settles_as_scan_says()[MISPLACED] == 0
        assert query(url, "collectd_neighbour_gauge") == {"": 7}

        become(root, with_bug(90))
        assert settles_as_scan_says()["on_platform/monitor"] == 1
        eventually(lambda: "severity = FAILURE" in log.read_text())
        counter = 'collectd_cpuaudit_total_time_in_ms_total{cpuaudit="used-application-on-platform"}'
        eventually(lambda: query(url, counter) == {"used-application-on-platform/monitor": 90_000})

        become(root, with_bug(90, files={STATE: None, f"{STATE}/folder": ""}))
        assert settles_as_scan_says() == {"health": 0, MISPLACED: 1}  # the cgroup still shows it
        assert query(url, 'min_over_time(collectd_cpuaudit_count{cpuaudit="containers",type="shared"}[1h])') == {
            "containers/shared": 1
        }
        assert "OKAY" not in log.read_text()

        become(root, healthy())
        eventually(lambda: "severity = OKAY" in log.read_text())
        eventually(
            lambda: (
                query(url, 'last_over_time(collectd_cpuaudit_count{type="monitor"}[1h])') == {"on_platform/monitor": 0}
            )
        )
        assert settles_as_scan_says()["health"] == 1
        usage = cpuaudit("usage", "--prometheus", url, "--since", "1h", "-f", "json").json["usage"]
        assert (usage[0]["namespace"], usage[0]["pool"]) == ("monitor", "application-on-platform")
    notices = re.findall(r"severity = (\w+).*message = (.*?):", log.read_text())
    assert notices == [(severity, "workload-on-platform monitor/mon-logstash") for severity in ("FAILURE", "OKAY")]
    logged = re.findall(r"\] cpuaudit: workload-on-platform monitor/mon-logstash: (.*)", log.read_text())
    assert len(logged) == 2 and "0-1" in logged[0] and logged[1] == "cleared"
    assert log.read_text().count("not a regular file") == 1


def test_the_policy_goes_along_and_a_wrong_key_is_named(tmp_path):
    root = healthy("controller-0", Container("vendor/agent-0", entry="0-1")).write(tmp_path / "root")
    (tmp_path / "policy.yaml").write_text("platform_namespaces: [vendor]")
    cpuaudit("collectd-plugin", tmp_path / 'a "b"', "--root", root, "--policy", tmp_path / "policy.yaml")
    conf = (tmp_path / 'a "b"/cpuaudit.conf').rename(tmp_path / "cpuaudit.conf")
    with collectd(tmp_path, conf) as port, prometheus(tmp_path, port) as url:
        assert eventually(lambda: query(url, GAUGES).get("on_platform/vendor")) == 1
        assert query(url, GAUGES)[MISPLACED] == 0
    conf.write_text(conf.read_text().replace("Persist 3", "Persits 3"))
    with collectd(tmp_path, conf):
        eventually(
            lambda: (
                "unknown configuration key 'Persits'; did you mean 'Persist'?"
                in (tmp_path / "collectd.log").read_text()
            )
        )


def test_its_own_metrics_are_those_of_serve_and_idle_clients_stall_nothing(tmp_path):
    root, port = become(tmp_path / "root", misplaced()), free_port()
    site = ("--system", 'north "1"')
    cpuaudit("collectd-plugin", tmp_path / "plugin", "--root", root, "--listen", f"127.0.0.1:{port}", *site)

    def names(port):
        return {line.rpartition(" ")[0] for line in get(f"http://127.0.0.1:{port}/metrics").splitlines()}

    with collectd(tmp_path, tmp_path / "plugin/cpuaudit.conf"), ExitStack() as idle:
        with serve(tmp_path, root, *site) as served:
            eventually(lambda: names(port) == names(served))
        text = get(f"http://127.0.0.1:{port}/metrics")
        run(need("promtool"), "check", "metrics", input=text)
        assert all(r'system="north \"1\""' in line for line in text.splitlines() if line[0] != "#")
        for _ in range(200):
            idle.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(b"GET /metr")
        become(root, healthy())
        eventually(lambda: 'rule="workload-on-platform"} 1' not in get(f"http://127.0.0.1:{port}/metrics"))


def test_a_port_that_is_taken_costs_no_read_and_is_tried_again(tmp_path):
    root, log = misplaced().write(tmp_path / "root"), tmp_path / "collectd.log"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        cpuaudit("collectd-plugin", tmp_path / "plugin", "--root", root, "--listen", address)
        with collectd(tmp_path, tmp_path / "plugin/cpuaudit.conf"):
            eventually(lambda: "severity = FAILURE" in log.read_text())
            assert log.read_text().count(f"cannot listen on {address}") == 1
            taken.close()
            assert eventually(lambda: get(f"http://{address}/healthz")) == "ok\n"


def test_what_is_written_loads_by_itself_and_long_names_do_not_collide(tmp_path):
    cpuaudit("collectd-plugin", tmp_path)
    code = """if True:
        import sys, unittest.mock
        sys.modules["collectd"] = unittest.mock.Mock()
        import cpuaudit, cpuaudit_collectd as plugin
        names = {plugin.short_name(name) for name in ("x" * 200 + "a", "x" * 200 + "b", "a/b", "a_b", "é" * 63)}
        print(cpuaudit.__file__, len(names), max(len(name.encode()) for name in names))"""
    assert run(sys.executable, "-c", code, cwd=tmp_path / "python").split() == [
        f"{tmp_path}/python/cpuaudit/__init__.py",
        "5",
        "63",
    ]

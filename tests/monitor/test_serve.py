"""`cpuaudit serve`, read back by HTTP and through real Prometheus."""

import signal
import socket
import struct
import urllib.error

import pytest

from cpuaudit.cli.serve import command
from tests.support.command import COMMAND, cpuaudit
from tests.support.hosts import SECRET, STATE, Container, healthy, misplaced
from tests.support.monitoring import become, get, prometheus, series, serve
from tests.support.tools import eventually, free_port, need, run, serving

MISPLACED = 'cpuaudit_findings{host="controller-0",severity="error",rule="workload-on-platform"}'


def samples(text):
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")}


def test_it_listens_on_loopback_unless_told_otherwise():
    assert command.make_context("serve", []).params["listen"] == "127.0.0.1:9478"


@pytest.mark.slow
def test_metrics_health_and_the_log_follow_the_host(tmp_path):
    root, log = become(tmp_path / "root", misplaced()), tmp_path / "serve.log"
    with serve(tmp_path, root) as port:
        url = f"http://127.0.0.1:{port}"
        assert get(f"{url}/healthz") == "ok\n"
        text = get(f"{url}/metrics?ignored=1")
        run(need("promtool"), "check", "metrics", input=text)
        scanned = samples(cpuaudit("scan", root, "--no-api", "-f", "prometheus").stdout)
        scanned = {name: value for name, value in scanned.items() if "fault_findings" not in name}  # a scan's own
        assert scanned.items() <= samples(text).items() and scanned[MISPLACED] == 1 and SECRET not in text
        with pytest.raises(urllib.error.HTTPError, match="404"):
            get(f"{url}/other")
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", port), 10)
        eventually(lambda: "workload-on-platform monitor/mon-filebeat" in log.read_text())

        become(root, healthy(files={STATE: None, f"{STATE}/folder": ""}))
        eventually(lambda: "blind" in get(f"{url}/healthz"))
        blind = samples(get(f"{url}/metrics"))
        assert blind['cpuaudit_health{host="controller-0"}'] == 0 and MISPLACED not in blind
        assert "cleared" not in log.read_text()

        become(root, healthy())
        eventually(lambda: "monitor/mon-filebeat: cleared" in log.read_text())
        assert samples(get(f"{url}/metrics"))[MISPLACED] == 0


@pytest.mark.slow
def test_in_a_pod_it_takes_the_nodes_name_and_a_changed_policy_and_leaves_itself_out(tmp_path):
    own, policy = Container("cpuaudit/cpuaudit-x2x9z", entry="0-1"), tmp_path / "policy.yaml"
    root = healthy("controller-0", own, Container("vendor/agent-0", entry="0-1")).write(tmp_path / "root")
    policy.write_text("{}\n")  # the chart's default
    env = {"CPUAUDIT_NODE_NAME": "node.example", "CPUAUDIT_POD_UID": own.uid}
    with serve(tmp_path, root, "--policy", policy, env=env) as port:

        def errors():
            return samples(get(f"http://127.0.0.1:{port}/metrics")).get(
                MISPLACED.replace("controller-0", "node.example")
            )

        assert errors() == 1
        policy.write_text("platform_namespaces: [vendor]\n")
        eventually(lambda: errors() == 0)


@pytest.mark.slow
def test_usage_works_from_it(tmp_path):
    def host(seconds):
        return healthy("controller-0", Container("monitor/beat-0", entry="0-1", cpu_seconds=seconds))

    root = become(tmp_path / "root", host(0))
    counter = 'cpuaudit_cpu_seconds_total{place="application-on-platform"}'
    with serve(tmp_path, root) as port, prometheus(tmp_path, port) as url:

        def has(expression):
            return eventually(lambda: series(url, expression))

        has(f"{counter} == 0")
        become(root, host(3600))
        has(f"{counter} offset 2s == 3600")  # `usage` ends its period at a whole second
        by_namespace, by_host = (
            cpuaudit("usage", "--prometheus", url, "--since", "1h", "--by", by, "-f", "json").json
            for by in ("namespace", "host")
        )
    # Prometheus extrapolates by up to a scrape at each end.
    assert by_namespace["application_on_platform_core_hours"] == pytest.approx(1, abs=0.5)
    assert [(row["namespace"], row["pool"], bool(row["held_core_hours"])) for row in by_namespace["usage"]] == [
        ("monitor", "application-on-platform", False),
        ("kube-system", "platform", False),
        ("shop", "shared", False),
        ("telco", "exclusive", True),
    ]
    assert {row["host"] for row in by_host["usage"]} == {f"controller-0 at 127.0.0.1:{port}"}


@pytest.mark.slow
def test_sigterm_ends_it_cleanly(tmp_path):
    root, port = healthy().write(tmp_path / "root"), free_port()
    with serving((*COMMAND, "serve", "--root", root, "--listen", f"localhost:{port}"), tmp_path / "log") as process:
        eventually(lambda: get(f"http://127.0.0.1:{port}/healthz"))
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert "Traceback" not in (tmp_path / "log").read_text()


@pytest.mark.slow
def test_a_client_that_resets_its_connection_leaves_no_traceback(tmp_path):
    with serve(tmp_path, healthy().write(tmp_path / "root")) as port:
        for request in (b"", b"GET /met", b"GET /metrics HTTP/1.1\r\n\r\n") * 10:
            with socket.create_connection(("127.0.0.1", port)) as client:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                client.sendall(request)
        assert get(f"http://127.0.0.1:{port}/healthz") == "ok\n"
    assert len((tmp_path / "serve.log").read_text().splitlines()) == 1


@pytest.mark.parametrize("listen", ["9478", "127.0.0.1:99999", "127.0.0.1:", "::1:9478"])
def test_a_bad_address_is_a_usage_error(tmp_path, listen):
    result = cpuaudit("serve", "--root", tmp_path, "--listen", listen)
    assert result.status == 2 and "ADDRESS:PORT" in result.stderr


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = cpuaudit("serve", "--root", tmp_path, "--listen", address)
    assert result.status == 3 and f"cannot listen on {address}" in result.stderr

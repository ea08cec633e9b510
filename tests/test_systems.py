"""Many systems in one run: --subclouds, --inventory, their passwords, and those that do not answer."""

import re

import pytest
import yaml

import cpuaudit as api
from tests.support.cases import site
from tests.support.cloud import NO_KEY, Cloud, install
from tests.support.command import cpuaudit, scan
from tests.support.hosts import Container, Host, healthy, misplaced
from tests.support.tools import eventually

SUBCLOUDS = ("--via", "central", "--subclouds")


@pytest.fixture
def cloud(sshd):
    return Cloud(sshd)


@pytest.fixture
def inventory(tmp_path):
    def write(*systems, **defaults):
        entries = [{"controller": each} if isinstance(each, str) else each for each in systems]
        (tmp_path / "systems.yaml").write_text(yaml.safe_dump({"version": 1, "defaults": defaults, "systems": entries}))
        return "--inventory", tmp_path / "systems.yaml"

    return write


def statuses(result):
    return {"/".join(filter(None, (host["system"], host["name"]))): host["status"] for host in result.json["hosts"]}


def causes(result):
    return {host["system"]: host["gaps"][0] for host in result.json["hosts"] if host["gaps"]}


def test_every_host_of_every_subcloud_is_audited(cloud, sshd):
    central = cloud.add_central("north online\nsouth online\n")
    north = cloud.add_system("north", healthy(), misplaced("worker-0"))
    cloud.add_system("south", healthy(), healthy("worker-1"), api=False)
    result = scan(*SUBCLOUDS, *sshd.options)
    assert statuses(result) == dict.fromkeys(
        ["north/controller-0", "north/worker-0", "south/controller-0", "south/worker-1"], "audited"
    )
    assert result.status == 1
    assert [host["name"] for host in result.json["hosts"] if any(f["fails"] for f in host["findings"])] == ["worker-0"]
    assert ["api" in host["witnesses"] for host in result.json["hosts"]] == [True, True, False, False]
    assert [sshd.logged(f"Accepted publickey for {each.name} ") for each in (central, north)] == [1, 1]


def test_a_subclouds_listings_share_one_session(cloud, sshd):
    cloud.add_central("north online\n")
    north = cloud.add_system("north")
    assert scan(*SUBCLOUDS, *sshd.options).status == 0
    assert sshd.logged(f"Starting session: command for {north.name} ") == 2  # and one to read it as root


@pytest.mark.parametrize(("answer", "status"), [("echo {}", "audited"), ("false", "partial")])
def test_a_session_that_ends_while_the_password_is_awaited_is_replaced(sshd, inventory, answer, status):
    root = sshd.add("north", healthy(), sshd.start(), sudo="password")
    uid = re.search(rf"(?m)^{root.name}:x:(\d+)", (sshd.folder / "passwd").read_text())[1]
    slow_person = f"pkill -KILL -x -u {uid} sh && sleep 3 && {answer.format(sshd.password)}"
    result = scan(*inventory("north", password_command=slow_person), *sshd.options)
    assert statuses(result)["north/controller-0"] == status


def test_a_listing_that_hangs_does_not_cost_the_commands_after_it(cloud, sshd):
    cloud.add_central("north online\n")
    north = cloud.add_system("north", healthy(), misplaced("worker-0"))
    install(north, "kubectl", "sleep 1000")
    result = scan(*SUBCLOUDS, *sshd.options, "--no-api", "--timeout", 10)
    assert statuses(result) == {"north/controller-0": "audited", "north/worker-0": "audited"}
    eventually(lambda: not sshd.leftovers())


def test_an_offline_subcloud_is_named_is_not_tried_and_does_not_fail(cloud, sshd, tmp_path):
    cloud.add_central("north online\nsouth offline\n")
    cloud.add_system("north")
    south = cloud.add_system("south", misplaced())
    result = cpuaudit("scan", *SUBCLOUDS, *sshd.options, "-o", tmp_path / "saved.json")
    assert result.status == 0 and "south" in result.stdout
    saved = cpuaudit("report", tmp_path / "saved.json", "-f", "json")
    assert statuses(saved) == {"north/controller-0": "audited", "south": "offline"}
    assert sshd.logged(f" for {south.name} ") == 0


@pytest.mark.parametrize("command", ["capacity", "who --sample 0.1"])
def test_an_offline_subcloud_fails_no_other_command(cloud, sshd, command):
    cloud.add_central("north online\nsouth offline\n")
    cloud.add_system("north")
    cloud.add_unreachable("south")
    result = cpuaudit(*command.split(), *SUBCLOUDS, *sshd.options, "-f", "json")
    assert result.status == 0 and "south" in " ".join(result.json["notes"])


def test_a_capture_names_the_offline_subcloud_that_it_leaves_out(cloud, sshd, tmp_path):
    cloud.add_central("north online\nsouth offline\n")
    cloud.add_system("north")
    cloud.add_unreachable("south")
    result = cpuaudit("capture", *SUBCLOUDS, *sshd.options, "-o", tmp_path / "cloud.tar.gz")
    assert result.status == 0 and "south is offline, and is not in the capture" in result.stderr


def test_on_the_system_controller_itself(cloud, sshd):
    central = cloud.add_central("north online\n")
    cloud.add_system("north")
    result = scan("--subclouds", *sshd.options, cwd=central, env={"PATH": f"{central}/bin:/usr/bin:/bin"})
    assert (result.status, statuses(result)) == (0, {"north/controller-0": "audited"})


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo", "lists no subcloud"),
        ("echo 'Unable to establish connection' >&2; exit 1", "Unable to establish connection"),
        ("echo '| 1 | north | managed | online |'", "not known"),
    ],
)
def test_a_list_of_subclouds_that_cannot_be_used(cloud, sshd, script, cause):
    install(cloud.add_central(""), "dcmanager", script)
    result = scan(*SUBCLOUDS, *sshd.options)
    assert result.status == 3 and cause in result.stderr


def test_only_offline_subclouds_prove_nothing(cloud, sshd):
    cloud.add_central("south offline\n")
    cloud.add_unreachable("south")
    assert scan(*SUBCLOUDS, *sshd.options, "--allow-unreachable", "100%").status == 3


def test_a_system_whose_hosts_cannot_be_listed_passes_only_as_a_simplex(cloud, sshd, inventory):
    root = cloud.add_system("north", api=False)
    install(root, "system", "exit 1")
    result = scan(*inventory("north"), *sshd.options)
    assert (result.status, statuses(result)) == (3, {"north/controller-0": "audited", "north": "failed"})
    with (root / "etc/platform/platform.conf").open("a") as file:
        file.write("system_mode=simplex\n")
    assert scan(*inventory("north"), *sshd.options).status == 0


def test_each_system_has_its_own_source_of_a_password(cloud, sshd, inventory, tmp_path):
    passwords = {"north": "first-secret", "south": "second secret $x", "west": "third-secret"}
    for name, password in passwords.items():
        cloud.add_system(name, healthy(), healthy(f"{name}-worker"), password=password)
    (tmp_path / "vault").write_text(f"{passwords['south']}\nurl: a second line\n")
    systems = (
        "north",
        {"controller": "south", "password_command": "echo asked >>calls; cat vault"},
        {"controller": "west", "name": "edge", "password_env": "EDGE"},
    )
    env = {"SITES": passwords["north"], "EDGE": passwords["west"], "CPUAUDIT_PASSWORD": "not-it"}
    result = scan(*inventory(*systems, password_env="SITES"), *sshd.options, "-vv", env=env, cwd=tmp_path)
    assert (result.status, [host["system"] for host in result.json["hosts"]][::2]) == (0, ["north", "south", "edge"])
    assert list(statuses(result).values()) == ["audited"] * 6
    assert (sshd.logged("Failed password"), (tmp_path / "calls").read_text()) == (0, "asked\n")
    assert not any(password in result.stdout + result.stderr for password in passwords.values())


def test_a_password_that_cannot_be_had_stops_only_its_system(cloud, sshd, inventory):
    for name in ("north", "south", "west"):
        cloud.add_system(name, password="a-secret")
    systems = (
        {"controller": "north", "password_env": "UNSET_HERE"},
        {"controller": "south", "password_command": "echo half-$((1+1)); echo the vault is sealed >&2; exit 1"},
        "west",
    )
    result = scan(*inventory(*systems), *sshd.options, env={"CPUAUDIT_PASSWORD": "a-secret"})
    assert statuses(result) == {"north": "failed", "south": "failed", "west/controller-0": "audited"}
    assert "set UNSET_HERE" in causes(result)["north"] and "the vault is sealed" in causes(result)["south"]
    assert "half-2" not in result.stdout + result.stderr and sshd.logged("Failed password") == 0


def test_an_inventory_says_how_to_reach_a_subcloud(cloud, sshd, inventory):
    cloud.add_central("north online\nsouth online\n")
    cloud.add_system("north")
    cloud.add_unreachable("south")
    cloud.add_system("south-oam", password="its-own")
    entry = {"name": "south", "controller": "south-oam", "password_command": "echo its-own"}
    result = scan(*SUBCLOUDS, *inventory(entry), *sshd.options)
    assert statuses(result) == {"north/controller-0": "audited", "south/controller-0": "audited"}


ORDERS = {"first": ("ddsss", 1), "between": ("sdsds", 1), "last, and many": ("sdddd", 1), "at once": ("ddsss", 32)}


@pytest.mark.parametrize(("order", "jobs"), ORDERS.values(), ids=ORDERS)
def test_a_rejected_password_stops_only_its_own_system(cloud, sshd, order, jobs):
    """In an order, s is a subcloud with the same password as ours, and d one with a different one."""
    names = [f"{kind}{n}" for n, kind in enumerate(order)]
    cloud.add_central("".join(f"{name} online\n" for name in names))
    roots = [cloud.add_system(name, password=f"password-{name[0]}") for name in names]
    result = scan(*SUBCLOUDS, *sshd.options, "--jobs", jobs, env={"CPUAUDIT_PASSWORD": "password-s"})
    assert (result.status, list(statuses(result).values())) == (3, [{"s": "audited", "d": "failed"}[k] for k in order])
    assert list(map(cloud.failed_logins, roots)) == [int(kind == "d") for kind in order]


@pytest.mark.parametrize("jobs", [1, 32])
def test_a_password_that_three_systems_reject_is_not_sent_again(cloud, sshd, inventory, jobs):
    names = [f"site{n}" for n in range(5)]
    for name in names:
        cloud.add_system(name, password="a-secret")
    result = scan(*inventory(*names), *sshd.options, "--jobs", jobs, env={"CPUAUDIT_PASSWORD": "not-it"})
    assert (result.status, sshd.logged("Failed password")) == (3, 3)
    assert sum("3 systems rejected it" in cause for cause in causes(result).values()) == 2


def test_within_a_system_a_password_is_rejected_once(cloud, sshd):
    names = [f"worker-{n}" for n in range(4)]
    sshd.add("oam", None, cloud.port)
    for name in names:
        sshd.add(name, healthy(name), cloud.port, settings=NO_KEY)
    result = scan(*names, "--via", "oam", "--no-api", *sshd.options, env={"CPUAUDIT_PASSWORD": "not-it"})
    assert (result.status, sshd.logged("Failed password"), result.stderr.count("was not sent")) == (3, 1, 3)


@pytest.mark.parametrize("order", ["dss", "ssd"])
def test_a_password_that_sudo_rejects_stops_only_its_own_host(cloud, sshd, order):
    names = [f"{kind}{n}" for n, kind in enumerate(order)]
    for name in names:
        sshd.add(name, healthy(name), cloud.port, sudo="password", password=f"password-{name[0]}")
    result = scan(*names, *sshd.options, "--jobs", 1, env={"CPUAUDIT_PASSWORD": "password-s"})
    assert result.status == 3
    assert [result.hosts[name]["status"] == "audited" for name in names] == [kind == "s" for kind in order]


def test_some_systems_may_be_unreachable(cloud, sshd, inventory, tmp_path):
    for name in ("north", "south"):
        cloud.add_system(name)
    for name in ("east", "west"):
        cloud.add_unreachable(name)
    everything = (*inventory("north", "south", "east", "west"), *sshd.options)
    for allowed, status in {"1": 3, "49%": 3, "2": 0, "50%": 0}.items():
        result = cpuaudit("scan", *everything, "--allow-unreachable", allowed, "-o", tmp_path / "saved.json")
        assert result.status == status and re.search("2 (of 4 )?hosts could not be read", result.words)
    assert cpuaudit("report", tmp_path / "saved.json").status == 0
    report = api.scan(inventory=everything[1], ssh_config=sshd.config, root=".", allow_unreachable=2)
    assert (report.verdict, [host.unreachable for host in report.hosts]) == ("pass", [False, False, True, True])


def test_the_allowance_excuses_only_silence(cloud, sshd, inventory):
    cloud.add_system("north")
    cloud.add_system("locked", password="a-secret")
    cloud.add_system("faulty", misplaced())
    cloud.add_unreachable("down")

    def status(*systems):
        allowed = ("--allow-unreachable", "100%")
        return scan(*inventory(*systems), *sshd.options, *allowed, env={"CPUAUDIT_PASSWORD": "not-it"}).status

    assert (status("north", "locked"), status("faulty", "down"), status("down")) == (3, 1, 3)


def test_the_gate_counts_an_offline_subcloud_as_a_scan_does(cloud, sshd, tmp_path):
    central = cloud.add_central("north online\nsouth online\n")
    cloud.add_system("north")
    cloud.add_system("south", misplaced())
    scan(*SUBCLOUDS, *sshd.options, "-o", tmp_path / "before.json")
    install(central, "dcmanager", "echo north online; echo south offline")
    check = ("check", *SUBCLOUDS, *sshd.options, "--baseline", tmp_path / "before.json", "-f", "json")
    result = cpuaudit(*check)
    assert (result.status, statuses(result)["south/controller-0"]) == (0, "offline")
    assert {each["change"] for each in result.json["hosts"][-1]["findings"]} == {"unchecked"}


def test_a_retry_by_via_replaces_the_attempt_of_subclouds(cloud, sshd, tmp_path):
    cloud.add_central("north online\nsouth online\n")
    cloud.add_system("north")
    root = cloud.add_system("south", site("south"))
    hostname = (root / "etc/hostname").read_text()
    install(root, "kubectl", "exit 1")
    install(root, "system", "echo '| 1 | -x | controller |'")
    assert scan(*SUBCLOUDS, *sshd.options, "-o", tmp_path / "night.json").status == 3
    retry = scan("--via", "central", "south", *sshd.options, "-o", tmp_path / "retry.json")
    assert statuses(retry) == {f"south/{hostname.strip()}": "audited"}
    merged = cpuaudit("report", tmp_path / "night.json", tmp_path / "retry.json", "-f", "json")
    assert (merged.status, sorted(statuses(merged))) == (0, ["north/controller-0", "south/controller-0"])


def test_capacity_counts_nothing_across_systems(cloud, sshd, inventory):
    cloud.add_system("north", Host([Container("ran/du-0", entry="2-13", limit="12")]))
    cloud.add_system("south", Host([Container("ran/du-0", entry="2-3", limit="2")]))
    cloud.add_unreachable("down")
    result = cpuaudit("capacity", *inventory("north", "south", "down"), *sshd.options, "-f", "json")
    assert result.status == 3 and [gap.partition(":")[0] for gap in result.json["gaps"]] == ["down"]
    assert [(row["system"], row["requested"]) for row in result.json["namespaces"]] == [("north", 12), ("south", 2)]


def test_a_pattern_chooses_some_subclouds_and_the_result_is_a_part(cloud, sshd, tmp_path):
    cloud.add_central("north-1 online\nnorth-2 offline\nsouth online\n")
    cloud.add_system("north-1")
    south = cloud.add_system("south", misplaced())
    cpuaudit("scan", *SUBCLOUDS, *sshd.options, "-o", tmp_path / "all.json")
    part = ("--via", "central", "--subcloud", "north-*", *sshd.options)
    result = cpuaudit("check", *part, "--baseline", tmp_path / "all.json", "-f", "json")
    assert statuses(result) == {"north-1/controller-0": "audited", "north-2": "offline"}
    assert (result.status, result.json["systems"]) == (0, ["north-1", "north-2"])
    assert sshd.logged(f"Accepted publickey for {south.name} ") == 1
    misspelt = scan(*part, "--subcloud", "souht")
    assert misspelt.status == 2 and "did you mean 'south'" in misspelt.stderr

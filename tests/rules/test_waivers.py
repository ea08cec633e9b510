"""Which findings a waiver covers."""

import pytest

from tests.support.hosts import Container, Host

HOST = Host(
    [
        Container("monitor/beat-0", "agent", entry="0-1", owner="StatefulSet/beat"),
        Container("monitor/beat-0", "proxy", entry="0-1"),
        Container("shop/web-0", "nginx", entry="0-1", owner="StatefulSet/web"),
    ],
    "worker-0",
)


def waiver(keys, rule="workload-on-platform"):
    return f"waivers: [{{rule: {rule}, reason: known, {keys}}}]"


@pytest.mark.parametrize(
    ("keys", "waived"),
    [
        ("container: proxy", ["proxy"]),
        ("namespace: monitor", ["agent", "proxy"]),
        ("workload: w*", ["nginx"]),
        ("namespace: shop, container: proxy", []),
        ("host: worker-*", ["agent", "proxy", "nginx"]),
        ("host: controller-*", []),
        ("system: subcloud1", []),
        ("expires: 2020-01-01", []),
    ],
)
def test_every_key_of_a_waiver_must_match(judge, keys, waived):
    report = judge(HOST, policy=waiver(keys))
    assert [each.container for each in report.findings if each.waiver] == waived
    assert [each.fails for each in report.findings] == [not each.waiver for each in report.findings]
    assert report.exit_code == (0 if len(waived) == 3 else 1)


def test_a_waiver_covers_only_its_rule(judge):
    assert [each.waiver for each in judge(HOST, policy=waiver("", "cpuset-drift")).findings] == [None] * 3

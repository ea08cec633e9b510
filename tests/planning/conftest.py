import json
from itertools import count

import pytest
import yaml

from tests.support.command import cpuaudit


@pytest.fixture
def plan(tmp_path):
    """Plans described hosts, with their API unless `api` is false. `apply` is a list of manifests."""
    runs = count()

    def run(*arguments, hosts, apply=None, api=True, edit_api=None, output="json"):
        folder = tmp_path / str(next(runs))
        hosts = hosts if isinstance(hosts, list) else [hosts]
        arguments += tuple(host.write(folder / host.name) for host in hosts)
        if api:
            items = [item for host in hosts for item in host.objects()["items"]]
            if edit_api:
                edit_api(items)
            (folder / "api.json").write_text(json.dumps({"kind": "List", "items": items}))
            arguments += ("--kube-json", "api.json")
        if apply is not None:
            (folder / "new.yaml").write_text(yaml.safe_dump_all(apply))
            arguments += ("--apply", "new.yaml")
        return cpuaudit("plan", *arguments, "-f", output, cwd=folder)

    return run

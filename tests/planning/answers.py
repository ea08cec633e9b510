"""Short forms of a plan's result."""


def placed(host):
    """Each planned pod's refusal, or else its containers' pools and CPUs."""
    return {
        pod["name"]: pod["refusal"] or "; ".join(f"{each['pool']} {each['cpus']}" for each in pod["containers"])
        for pod in host["planned"]
    }


def changed(host):
    """The same, for the pods whose place changes."""
    return {pod["name"]: placed(host)[pod["name"]] for pod in host["planned"] if pod["outcome"] != "unchanged"}


def steps(result):
    return " ".join(step["text"] for fault in result.json["faults"] for step in fault["steps"])

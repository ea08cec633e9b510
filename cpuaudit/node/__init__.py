"""The joins: from one host's Capture to a Node that the checks can judge."""

from cpuaudit.node.host import Node

__all__ = ["Node"]

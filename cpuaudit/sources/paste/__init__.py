"""Finds the evidence in text that a person pasted: a bug report, a terminal session, a log or a state file.

session.py splits the text into commands and their outputs, and recognisers.py says what each output is.
"""

from cpuaudit.sources.paste.captures import add_to, captures_of, captures_of_nodes, nodes_in
from cpuaudit.sources.paste.session import without_prompts
from cpuaudit.sources.paste.text import NoEvidence, Text, from_log, read

__all__ = [
    "NoEvidence",
    "Text",
    "add_to",
    "captures_of",
    "captures_of_nodes",
    "from_log",
    "nodes_in",
    "read",
    "without_prompts",
]

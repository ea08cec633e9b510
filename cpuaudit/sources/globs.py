"""Shell globs, for the readers that have no shell."""

from __future__ import annotations

import re
from functools import cache


@cache
def expand_braces(pattern: str) -> tuple[str, ...]:
    match = re.search(r"\{([^}]*)\}", pattern)
    if not match:
        return (pattern,)
    choices = (pattern.replace(match[0], choice, 1) for choice in match[1].split(","))
    return tuple(glob for choice in choices for glob in expand_braces(choice))


def glob_regex(glob: str) -> str:
    return re.escape(glob).replace(r"\*\*", ".*").replace(r"\*", "[^/]*").replace(r"\[0\-9\]", "[0-9]")

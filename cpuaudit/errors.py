"""Failures that a user can act on. Each message is one line: the cause, then the next step."""


class AuditError(Exception):
    """Something could not be read or reached."""

    exit_code = 3


class UsageError(AuditError):
    """The request itself is wrong: an option, a policy file or a baseline."""

    exit_code = 2


class ParseError(AuditError):
    """A piece of evidence does not have the form that its name promises."""


class Unreachable(AuditError):
    """Nothing answered, as opposed to answering with a refusal."""

"""Results go to standard output and to files; progress and errors to standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

import click

from cpuaudit.errors import AuditError, UsageError
from cpuaudit.render import FORMATS, render

if TYPE_CHECKING:
    from cpuaudit.result import Report
    from cpuaudit.sheet import Figures

INCOMPLETE = 3
INTERRUPTED = 130
_WIDEST = 120


def complain(message: str) -> None:
    from cpuaudit.text import printable

    click.echo(f"cpuaudit: {printable(message)}", err=True)


def write_whole(path: str, data: bytes) -> None:
    """Whole or not at all: a reader such as node_exporter must never see half a file."""
    target = os.path.realpath(path)
    partial = f"{target}.{os.getpid()}.part"
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(partial, "xb") as file:
            file.write(data)
        os.replace(partial, target)
    except OSError as error:
        raise AuditError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            os.unlink(partial)


def refuse_to_overwrite(paths: Collection[str], inputs: Collection[str]) -> None:
    for path in paths:
        if os.path.exists(path) and any(os.path.exists(read) and os.path.samefile(path, read) for read in inputs):
            raise UsageError(f"{path} is also an input; write to another file")


def _show(text: str) -> None:
    try:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    except BrokenPipeError:  # `| head` must not change the verdict
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Output:
    """Made before the scan, so that a wrong suffix costs no time."""

    def __init__(
        self, format_name: str, paths: Collection[str], inputs: Collection[str] = (), formats: Collection[str] = FORMATS
    ) -> None:
        by_suffix = {suffix: name for name in formats for suffix in FORMATS[name][1]}
        self._format, self._files = format_name, {}
        for path in paths:
            suffix = os.path.splitext(path)[1].lower()
            if suffix not in by_suffix:
                raise UsageError(f"cannot tell a format from the name {path}; end it in one of {' '.join(by_suffix)}")
            self._files[path] = by_suffix[suffix]
        refuse_to_overwrite(paths, inputs)

    def report(self, report: Report, *, show_all: bool, interrupted: bool = False) -> NoReturn:
        import shutil

        from cpuaudit.render import summary, table

        failed = [host for host in report.hosts if host.status == "failed"]
        if self._format != "table":
            _show(render(report, self._format))
        elif len(report.hosts) > 1 or not failed or report.comparison:
            is_terminal = sys.stdout.isatty()
            width = min(shutil.get_terminal_size().columns, _WIDEST) if is_terminal else 80
            _show(
                table.render(
                    report, show_all=show_all, width=width, colour=is_terminal and not os.environ.get("NO_COLOR")
                )
            )
        # Whoever reads only standard error still learns why nothing was proved.
        causes = [*map(summary.cause_of, failed), *report.problems]
        for cause in causes or ([summary.why_incomplete(report)] if report.verdict == "incomplete" else []):
            complain(cause)
        for path, name in self._files.items():
            write_whole(
                path, (table.render(report, show_all=show_all) if name == "table" else render(report, name)).encode()
            )
        sys.exit(INTERRUPTED if interrupted else report.exit_code)

    def figures(self, figures: Figures, *, interrupted: bool = False) -> NoReturn:
        from cpuaudit.render import figures as renderer

        _show(renderer.render(figures, self._format))
        for gap in figures.gaps:
            complain(gap)
        for path, name in self._files.items():
            write_whole(path, renderer.render(figures, name).encode())
        sys.exit(INTERRUPTED if interrupted else INCOMPLETE if figures.gaps else 0)

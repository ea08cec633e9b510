"""Results go to standard output and to files; progress and errors to standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, NoReturn

import click

from cpuaudit.errors import AuditError, UsageError
from cpuaudit.render import FORMATS, pieces

if TYPE_CHECKING:
    from cpuaudit.model.history import HistorySummary
    from cpuaudit.model.report import Host, Report
    from cpuaudit.model.table import Figures
    from cpuaudit.model.who import WhoResult

INCOMPLETE = 3
INTERRUPTED = 130


def complain(message: str) -> None:
    tell(f"cpuaudit: {message}")


def tell(line: str) -> None:
    """Write a line to standard error."""
    from cpuaudit.text import printable

    try:
        click.echo(printable(line), err=True)
    except OSError:  # `2>&1 | head` must not change the exit status
        discard(sys.stderr)


def write_whole(path: str, data: bytes | Iterable[bytes]) -> None:
    """Write a file whole or not at all: a reader such as node_exporter must never see half of one."""
    target = os.path.realpath(path)
    partial = f"{target}.{os.getpid()}.part"
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(partial, "xb") as file:
            _copy_permissions(target, file.fileno())
            file.writelines([data] if isinstance(data, bytes) else data)
        os.replace(partial, target)
    except OSError as error:
        raise AuditError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            os.unlink(partial)


def _copy_permissions(path: str, descriptor: int) -> None:
    """Give a new file the mode of the one that it will replace, and its owner too where that is allowed."""
    with suppress(FileNotFoundError):
        old = os.stat(path)
        with suppress(PermissionError):
            os.fchown(descriptor, old.st_uid, old.st_gid)
        with suppress(PermissionError):  # some file systems have no modes
            os.fchmod(descriptor, old.st_mode & 0o777)


def refuse_to_overwrite(paths: Collection[str], inputs: Iterable[str | None]) -> None:
    """Refuse an output that is an input, or is part of the evidence in a folder that is one."""
    named = [os.path.realpath(each) for each in inputs if each]  # a history need not exist yet
    existing = list(filter(os.path.exists, named))
    for path in paths:
        real, exists = os.path.realpath(path), os.path.exists(path)
        if real in named or (exists and any(os.path.samefile(real, read) for read in existing)):
            raise UsageError(f"{path} is also an input; write to another file")
        if not exists:
            continue
        if any(real.startswith(read.rstrip("/") + "/") for read in existing if read != "/") and not _is_ours(real):
            raise UsageError(f"{path} is in a folder that is being scanned; write to another file")


def _is_ours(path: str) -> bool:
    """Whether a file is a report that an earlier run wrote, which is no evidence."""
    from cpuaudit.sources import own_reports

    with suppress(OSError), open(path, "rb") as file:
        return own_reports.is_report(file.read(own_reports.OPENING_BYTES))
    return False


def show(text: str | Iterable[str]) -> None:
    """Write to standard output. If nobody reads it, the verdict still stands; if it is full, that is an error."""
    try:
        sys.stdout.buffer.writelines(map(str.encode, [text] if isinstance(text, str) else text))
        sys.stdout.flush()
    except OSError as error:
        discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise AuditError(f"cannot write to standard output: {error.strerror}") from None


def discard(stream: IO[str]) -> None:
    """Send the rest of a stream's output nowhere, so that Python's last flush does not fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _terminal_width() -> int:
    import shutil

    return shutil.get_terminal_size().columns or 80  # a serial console reports 0


def _wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


class Output:
    """Where a command's result goes. It is made before the scan, so that a wrong suffix costs no time."""

    def __init__(
        self,
        format_name: str,
        paths: Collection[str],
        inputs: Iterable[str | None] = (),
        formats: Collection[str] = FORMATS,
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
        from cpuaudit.render import table

        with self._writing(
            lambda name: [table.render(report, show_all=show_all)] if name == "table" else pieces(report, name)
        ):
            self._show_report(report, show_all)
        sys.exit(INTERRUPTED if interrupted else report.exit_code)

    @contextmanager
    def _writing(self, text_of: Callable[[str], Iterable[str]]) -> Iterator[None]:
        """Write the files after standard output, whatever happens to that or to one of them."""
        try:
            yield
        finally:
            failures = []
            for path, name in self._files.items():
                try:
                    write_whole(path, map(str.encode, text_of(name)))
                except AuditError as error:
                    failures.append(str(error))
            if failures:
                raise AuditError("; ".join(failures))

    def _show_report(self, report: Report, show_all: bool) -> None:
        from cpuaudit.render import table
        from cpuaudit.render.view import gaps, incomplete

        failed = [host for host in report.hosts if host.status == "failed"]
        if self._format != "table":
            show(pieces(report, self._format))
        elif len(report.hosts) > 1 or not failed or report.comparison or report.systems:
            show(table.render(report, show_all=show_all, width=_terminal_width(), colour=_wants_colour()))
            if os.path.sameopenfile(1, 2):  # the table has the causes, and the verdict stays the last line
                return
        # Whoever reads only standard error still learns why nothing was proved.
        causes = [*(line for gap in gaps.of_unread(failed) for line in gap.lines), *report.problems]
        if not causes and report.verdict == "incomplete":
            lacking = incomplete.shortfall(report)
            causes = [f"{lacking.missing}; {lacking.step}"]
        for cause in causes:
            complain(cause)

    def history(self, history: HistorySummary, *, show_all: bool) -> None:
        from cpuaudit.render.history import render
        from cpuaudit.render.layout import TextPage

        with self._writing(lambda name: [render(history, name, TextPage(show_all=show_all))]):
            show(render(history, self._format, TextPage(_terminal_width(), _wants_colour(), show_all=show_all)))

    def who(self, result: WhoResult, hosts: list[Host]) -> NoReturn:
        from cpuaudit.render.layout import TextPage
        from cpuaudit.render.who import render

        text = render(result, hosts, self._format, TextPage(_terminal_width(), _wants_colour()))
        self._answer(text, lambda name: render(result, hosts, name, TextPage()), result.gaps)

    def figures(self, figures: Figures, *, interrupted: bool = False) -> NoReturn:
        from cpuaudit.render.figures import render

        self._answer(
            render(figures, self._format), lambda name: render(figures, name), figures.gaps, interrupted=interrupted
        )

    def _answer(
        self, text: str, text_of: Callable[[str], str], gaps: list[str], *, interrupted: bool = False
    ) -> NoReturn:
        """Show an answer that has no verdict, write its files, and exit by whether anything was not seen."""
        with self._writing(lambda name: [text_of(name)]):
            show(text)
            for gap in gaps:
                complain(gap)
        if interrupted:
            sys.exit(INTERRUPTED)
        sys.exit(INCOMPLETE if gaps else 0)

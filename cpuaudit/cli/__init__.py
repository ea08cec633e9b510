"""The `cpuaudit` command. Each subcommand imports the engine only when it runs, so that `--help` is quick."""

from __future__ import annotations

import atexit
import gc
import logging
import os
import signal
import sys
from typing import Any

import click

from cpuaudit import __version__
from cpuaudit.cli import (
    capacity,
    capture,
    check,
    collectd_plugin,
    explain,
    history,
    plan,
    report,
    scan,
    serve,
    usage,
    verbosity,
    who,
)
from cpuaudit.cli.output import INCOMPLETE, INTERRUPTED, complain, discard
from cpuaudit.errors import AuditError
from cpuaudit.text import hide_passwords


class _Main(click.Group):
    """The command group, which turns every failure into one line and an exit status."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        """Run the command. Click would turn a closed pipe into exit status 1, which here means a failing finding."""
        for name in ("SIGTERM", "SIGHUP"):
            if signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:  # so that `nohup` still works
                signal.signal(getattr(signal, name), signal.default_int_handler)
        try:
            return super().main(*arguments, **options)
        except SystemExit as stop:
            if isinstance(stop.__context__, BrokenPipeError):
                discard(sys.__stdout__ or sys.stdout)
                sys.exit(0)
            raise

    def invoke(self, ctx: click.Context) -> Any:
        """Run a subcommand.

        Only a failing finding may exit 1, which is also what Python and click use for anything unexpected.
        """
        gc.set_threshold(50_000)  # a scan builds many small objects and frees almost none
        atexit.register(gc.freeze)  # nor is there a point in collecting them on the way out
        sys.setswitchinterval(0.05)  # each thread that waits for the interpreter wakes this often, and a fleet has many
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # it quotes the argument that it did not expect
            if (safe := hide_passwords(error.format_message())) != error.format_message():
                raise click.UsageError(safe, error.ctx) from None
            raise
        except (click.exceptions.Exit, BrokenPipeError):
            raise
        except AuditError as error:
            complain(_without_typed_passwords(str(error)))
            sys.exit(error.exit_code)
        except (KeyboardInterrupt, click.Abort):
            complain("interrupted")
            sys.exit(INTERRUPTED)
        except Exception as error:
            logging.getLogger(__name__).debug("internal error", exc_info=True)
            if os.environ.get("CPUAUDIT_DEBUG"):
                sys.excepthook(type(error), error, error.__traceback__)
            complain(f"internal error, please report it with the output of -vv: {error!r}")
            sys.exit(INCOMPLETE)


def _without_typed_passwords(message: str) -> str:
    """Hide the password in any argument that a message quotes, such as a target that was taken for a file."""
    for argument in sys.argv[1:]:
        message = message.replace(argument, hide_passwords(argument))
    return message


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cpuaudit")
@verbosity.option
def main() -> None:
    """Find Kubernetes workloads that run on the wrong CPUs. A scan only reads.

    \b
    Start with:  cpuaudit scan --demo
                 cpuaudit scan sysadmin@controller-0

    \b
    Exit status: 0 pass, 1 fail, 2 wrong usage,
                 3 incomplete (nothing was proved), 130 interrupted.
    """


for _module in (scan, who, capture, report, check, history, plan, explain, collectd_plugin, serve, usage, capacity):
    main.add_command(verbosity.option(_module.command))

"""The `cpuaudit` command. Each subcommand imports the engine only when it runs, so that `--help` is quick."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from typing import Any

import click

from cpuaudit import __version__
from cpuaudit.cli import capacity, capture, check, collectd_plugin, explain, report, scan, usage
from cpuaudit.cli.output import INCOMPLETE, INTERRUPTED, complain
from cpuaudit.errors import AuditError


class _Main(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Only a failing finding may exit 1, which is also what Python and click use for anything unexpected."""
        gc.set_threshold(50_000)  # a scan builds many small objects and frees almost none
        atexit.register(gc.freeze)  # nor is there a point in collecting them on the way out
        try:
            return super().invoke(ctx)
        except (click.UsageError, click.exceptions.Exit):
            raise
        except AuditError as error:
            complain(str(error))
            sys.exit(error.exit_code)
        except (KeyboardInterrupt, click.Abort):
            complain("interrupted")
            sys.exit(INTERRUPTED)
        except Exception as error:
            if os.environ.get("CPUAUDIT_DEBUG"):
                sys.excepthook(type(error), error, error.__traceback__)
            complain(f"internal error, please report it with CPUAUDIT_DEBUG=1: {error!r}")
            sys.exit(INCOMPLETE)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cpuaudit")
def main() -> None:
    """Find Kubernetes workloads that run on the wrong CPUs. It only reads.

    \b
    Exit status: 0 pass, 1 a finding fails, 2 wrong usage,
                 3 incomplete (nothing was proved), 130 interrupted.
    """


for _module in (scan, capture, report, check, explain, collectd_plugin, usage, capacity):
    main.add_command(_module.command)

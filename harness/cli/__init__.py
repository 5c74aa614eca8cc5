"""The `harness` command. Each subcommand imports what it needs, so that --help stays fast."""

import logging
import os
import signal
import sys
from typing import Any

import click

from harness.cli import cluster, evaluate, generate, share, train
from harness.cli.terminal import printable
from harness.errors import HarnessError, Stopped


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HarnessError as error:
            if str(error):
                label = "" if isinstance(error, Stopped) else "Error: "
                click.echo(label + printable(str(error)), err=True)
            sys.exit(error.status)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="textgen-harness")
def main() -> None:
    """Train a model that writes one column of a table from the others."""
    log = logging.getLogger("harness")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING)
    log.propagate = False


for command in (
    train.init,
    train.train,
    train.prepare,
    train.recipes,
    generate.generate,
    generate.score,
    evaluate.evaluate,
    evaluate.report,
    share.export,
    share.serve,
    cluster.cluster,
):
    main.add_command(command)

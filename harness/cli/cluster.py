"""`harness cluster`. Each command imports what it needs, so that --help stays fast."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from harness.cluster.settings import Cluster


@click.group()
@click.option(
    "--name",
    default="textgen",
    envvar="HARNESS_CLUSTER",
    show_default=True,
    show_envvar=True,
    help="The cluster's name in Terraform.",
)
def cluster(name: str) -> None:
    """Train on an AWS cluster made by infra/."""


def _connect() -> "Cluster":
    from harness.cluster.aws import explained_errors
    from harness.cluster.settings import find_cluster

    context = click.get_current_context()
    assert context.parent
    context.with_resource(explained_errors())
    return find_cluster(context.parent.params["name"])


def _print(fields: Iterable[tuple[str, str]]) -> None:
    for label, value in fields:
        click.echo(f"{label:<9}{value}")


@cluster.command()
@click.argument("settings", nargs=-1, metavar="recipe=NAME [key=value]...")
@click.option(
    "--max-hours",
    type=click.FloatRange(0, 24 * 365, min_open=True),
    help="Save and stop after this long. Left out, the cluster's max_hours.",
)
def submit(settings: tuple[str, ...], max_hours: float | None) -> None:
    """Check a job, upload its code and data, and start the machines."""
    from harness.cluster.control import addresses
    from harness.cluster.submit import submit as submit_job
    from harness.recipe import load_recipe

    recipe = load_recipe(settings)
    _print(addresses(submit_job(_connect(), recipe, max_hours)))


@cluster.command()
def status() -> None:
    """Show the newest job, its machines and a link to its report."""
    from harness.cluster import control

    _print(control.status(_connect()))


@cluster.command()
@click.option("--follow", is_flag=True, help="Keep printing until the machines are gone.")
def logs(follow: bool) -> None:
    """Print what the newest job's machines have logged."""
    from harness.cluster.groups import Groups
    from harness.cluster.job import JobFolder
    from harness.cluster.logs import read_lines

    found = _connect()
    groups = Groups(found)
    for line in read_lines(
        found, JobFolder.current(found).id, lambda: follow and not groups.idle()
    ):
        click.echo(line)


@cluster.command()
def stop() -> None:
    """Save a checkpoint, then shut every machine down."""
    from harness.cluster import control

    found = _connect()
    if not control.stop(found):
        click.echo("A node did not stop in time. The checkpoint before stands.", err=True)
    _print(control.status(found))

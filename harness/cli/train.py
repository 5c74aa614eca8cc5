"""`harness init`, `harness train`, `harness prepare` and `harness recipes`."""

import os
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from harness.cli.evaluate import show
from harness.cli.terminal import printable
from harness.errors import UserError

if TYPE_CHECKING:
    from harness.config import Recipe

settings_argument: Callable = click.argument(
    "settings", nargs=-1, metavar="recipe=NAME [key=value]..."
)


@click.command()
@click.argument("file")
@click.option("--text", metavar="COLUMN", help="The column to write. Left out, the longest.")
@click.option("--encoding", default="utf-8", show_default=True, help="Becomes data.encoding.")
@click.option("--output", default="recipe.yaml", show_default=True, help="The recipe's file.")
def init(file: str, text: str | None, encoding: str, output: str) -> None:
    """Look at a table, and write a recipe for it."""
    from harness import storage
    from harness.data.survey import propose_recipe

    if storage.exists(output):
        raise UserError(f"{output} exists. Remove it, or give another --output.")
    recipe = propose_recipe(file, text, encoding)
    storage.write_bytes(output, recipe.encode())
    click.echo(printable(recipe))
    click.echo(f"Next: harness train {shlex.quote(f'recipe={output}')}", err=True)


@click.command()
@settings_argument
@click.option("--processes", type=click.IntRange(1), default=1, help="Local ranks to start.")
@click.option(
    "--restarts", type=click.IntRange(0), default=0, help="How often to resume after a rank dies."
)
def train(settings: tuple[str, ...], processes: int, restarts: int) -> None:
    """Prepare, train, evaluate and report. The same command resumes a run."""
    from harness import job
    from harness.training import launch

    launch.end_with_launcher()
    recipe = _load_on_every_rank(settings)
    if (processes > 1 or restarts) and not launch.is_launched():
        sys.exit(launch.launch(settings, processes, restarts))
    if result := job.run(recipe):
        show(result)


def _load_on_every_rank(settings: tuple[str, ...]) -> "Recipe":
    from harness.recipe import load_recipe

    try:
        return load_recipe(settings)
    except UserError:
        if os.environ.get("LOCAL_RANK", "0") == "0":
            raise
        raise UserError from None  # The first rank says it.


@click.command()
@settings_argument
def prepare(settings: tuple[str, ...]) -> None:
    """Clean, split and tokenise a table into data.shards, once for many runs."""
    from harness.data.prepare import prepare as write_shards
    from harness.data.prepare import summarise
    from harness.recipe import load_data_config

    data = load_data_config(settings)
    if not data.shards:
        raise UserError("data.shards is not set. Add data.shards=FOLDER, or an S3 URL.")
    click.echo(summarise(write_shards(data, data.shards).manifest))
    click.echo(f"Shards: {data.shards}")


@click.command()
@click.argument("name", required=False)
@click.argument("settings", nargs=-1, metavar="[key=value]...")
def recipes(name: str | None, settings: tuple[str, ...]) -> None:
    """List the recipes, or print one with every setting."""
    import yaml

    from harness.recipe import descriptions, load_recipe

    if name is None:
        for bundled, description in descriptions().items():
            click.echo(f"{bundled:<21}{description}")
        return
    recipe = load_recipe([f"recipe={name.removeprefix('recipe=')}", *settings])
    values = recipe.model_dump(mode="json", exclude={"run"})
    click.echo(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), nl=False)

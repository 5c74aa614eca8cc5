"""`harness generate` and `harness score`."""

import dataclasses
import itertools
import json
from collections import Counter
from typing import Any

import click

from harness.cli.terminal import printable
from harness.errors import UserError


@click.command()
@click.argument("run")
@click.argument("values", nargs=-1, metavar="[column=value]... [decode.key=value]...")
@click.option("--input", "table", metavar="FILE", help="Write for every row of this table.")
@click.option("--output", metavar="FILE", help="Write the rows and texts as .csv or .jsonl.")
@click.option("-n", "count", default=1, show_default=True, help="Texts for each prompt.")
@click.option("--seed", default=0, show_default=True, help="Another seed gives other samples.")
@click.option("--prefix", default="", help="Start every text with this.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each text.")
def generate(
    run: str,
    values: tuple[str, ...],
    table: str | None,
    output: str | None,
    count: int,
    seed: int,
    prefix: str,
    as_json: bool,
) -> None:
    """Write texts for one set of conditions, or for every row of a table."""
    from harness import bundle
    from harness.data.output import write_table
    from harness.data.source import read_prompts

    given, decode = _split(values)
    writer = bundle.load(run)
    prompts = (
        read_prompts(table, writer.recipe.data, writer.schema, given) if table else [(given, given)]
    )
    asked, kept = itertools.tee(prompts)
    texts = writer.stream((prompt for prompt, _ in asked), count, seed, prefix, decode)
    rows = zip(texts, (cells for _, cells in kept for _ in range(count)), strict=True)
    if output:
        write_table(output, (_with_text(cells, written.text) for written, cells in rows))
        return
    for i, (written, cells) in enumerate(rows):
        if as_json:
            fields = dataclasses.asdict(written) | ({"row": cells} if table else {})
            click.echo(json.dumps(fields, default=str))
        else:
            click.echo("\n" * (i > 0) + printable(written.text))


def _with_text(cells: dict[str, Any], text: str) -> dict[str, Any]:
    names = ("generated" + "_" * extra for extra in itertools.count())
    return cells | {next(name for name in names if name not in cells): text}


def _split(values: tuple[str, ...]) -> tuple[dict[str, str], dict[str, Any]]:
    """The conditions, and the decode settings."""
    from harness.recipe import parse_overrides

    settings = [value for value in values if value.startswith("decode.")]
    given = {}
    for value in values:
        column, equals, cell = value.partition("=")
        if not equals:
            raise UserError(f"{value!r} is not a condition. Write column=value, as in stars=5.")
        if value not in settings:
            given[column] = cell
    return given, parse_overrides(settings).get("decode", {})


@click.command()
@click.argument("run")
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
def score(run: str, file: str, as_json: bool) -> None:
    """How likely a table's texts are under their conditions."""
    from harness import bundle, hardware
    from harness.data.prepare import describe_counts

    hardware.keep_freed_memory()
    writer = bundle.load(run)
    counts: Counter[str] = Counter()
    found = writer.score(writer.read(file, counts))
    for line in describe_counts(+counts):
        click.echo(line, err=True)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(found)))
        return
    figure = f"perplexity {found.perplexity:.2f}"
    if found.bits_per_byte is not None:
        figure = f"{found.bits_per_byte:.4f} bits per byte"
    click.echo(f"Step {found.step:,}: {figure}, on {found.rows:,} rows of {found.bytes:,} bytes")

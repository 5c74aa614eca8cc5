"""`harness evaluate` and `harness report`."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from harness.cli.terminal import printable

if TYPE_CHECKING:
    from harness.evaluation.results import Result
    from harness.evaluation.tables import ScoreRow

_MARKS = {"good": ("ok", "green"), "bad": ("BAD", "red"), "unclear": ("?", "yellow")}


@click.command()
@click.argument("run")
@click.option("--follow", is_flag=True, help="Score each checkpoint until the run is over.")
@click.option("--data", metavar="FILE", help="Score on this table, not on the validation data.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each checkpoint.")
@click.option(
    "--linger",
    type=click.FloatRange(0),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long --follow waits for a stopped or failed run to be restarted.",
)
def evaluate(run: str, follow: bool, data: str | None, as_json: bool, linger: float) -> None:
    """Score a run's newest checkpoint, and write its report."""
    from harness import hardware, storage
    from harness.evaluation import worker

    hardware.keep_freed_memory()
    results = worker.follow(run, data, linger=linger) if follow else [worker.evaluate(run, data)]
    for result in results:
        if as_json:
            click.echo(json.dumps(result.model_dump() | {"link": storage.link(result.report)}))
        else:
            show(result, scores=True)


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--out", metavar="URL", help="Where a comparison goes. Left out, in the first run.")
def report(runs: tuple[str, ...], out: str | None) -> None:
    """Write one run's report, or compare several runs."""
    from harness import storage
    from harness.errors import UserError
    from harness.evaluation import worker
    from harness.evaluation.comparison import compare
    from harness.rundir import RunDir

    folders = list({folder.url: folder for folder in map(RunDir, runs)}.values())
    if out and len(folders) == 1:
        raise UserError(f"--out {out} is for comparing runs. Name a second run, or leave it out.")
    results = [worker.evaluate(folder.url) for folder in folders]
    if len(folders) == 1:
        show(results[0])
        return
    comparison = compare(folders, out)
    _print_scores(comparison.headings, comparison.scores)
    for warning in comparison.warnings:
        click.echo(f"Warning: {printable(warning)}")
    click.echo(f"Report: {storage.link(comparison.url)}")


def show(result: "Result", *, scores: bool = False) -> None:
    """Print the samples, the verdicts and the report's address."""
    from harness import storage
    from harness.evaluation.pages import is_picture
    from harness.evaluation.report import caveats
    from harness.evaluation.tables import score_rows

    click.secho(f"Step {result.step:,}\n", bold=True)
    for prompt in result.prompts:
        given = {column: value for column, value in prompt.conditions.items() if value}
        cells = [f"{c}={'(picture)' if is_picture(value) else value}" for c, value in given.items()]
        click.secho(printable("  ".join(cells) or "No condition"), bold=True)
        click.echo(printable(prompt.sample.text) + "\n")
    if scores:
        _print_scores(["Model", "People"], score_rows([result.model, result.human]))
    for name, signature in result.model.signatures.items():
        click.echo(f"{name} {getattr(result.model, name):.2f} {signature}")
    for verdict in result.verdicts:
        mark, colour = _MARKS[verdict.level]
        headline = click.style(f"{mark:>3} {printable(verdict.headline)}.", fg=colour, bold=True)
        click.echo(f"{headline} {verdict.detail}")
    for caveat in caveats(result):
        click.echo(caveat)
    click.echo(f"\nReport: {storage.link(result.report)}")


def _print_scores(headings: Sequence[str], rows: Sequence["ScoreRow"]) -> None:
    table = [["", *headings], *([row.label, *(value for value, _ in row.cells)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        click.echo(printable("  ".join(map(str.ljust, line, widths)).rstrip()))
    click.echo()

"""Several runs on one page."""

import json
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from harness import storage
from harness.evaluation.curves import comparison_charts
from harness.evaluation.history import History
from harness.evaluation.pages import write_page
from harness.evaluation.report import caveats, side_by_side
from harness.evaluation.results import Result
from harness.evaluation.tables import ScoreRow, score_rows
from harness.rundir import RunDir


@dataclass(frozen=True)
class Comparison:
    url: str
    headings: list[str]
    scores: list[ScoreRow]
    warnings: list[str]


def compare(runs: Sequence[RunDir], url: str | None = None) -> Comparison:
    """Write a page on runs that each have a result, by default in the first one's folder."""
    names = [posixpath.basename(run.url) for run in runs]
    if len(set(names)) < len(names):
        names = [run.url for run in runs]
    named = dict(zip(names, runs, strict=True))
    histories = {name: list(History(run).results().values()) for name, run in named.items()}
    newest = {name: results[-1] for name, results in histories.items()}
    first = newest[names[0]]
    comparison = Comparison(
        url=storage.absolute(url or runs[0].comparison_url),
        headings=[*newest, f"People ({names[0]})" if _other_data(newest) else "People"],
        scores=score_rows([*(result.model for result in newest.values()), first.human]),
        warnings=_other_data(newest)
        + [f"{name}: {caveat}" for name, result in newest.items() for caveat in caveats(result)],
    )
    write_page(
        comparison.url,
        "comparison.html",
        title=" against ".join(newest),
        warnings=comparison.warnings,
        results=newest,
        headings=comparison.headings,
        scores=comparison.scores,
        charts=comparison_charts(histories),
        prompts=side_by_side(newest.items()),
        settings=_differing_settings(list(named.values())),
    )
    return comparison


def _other_data(results: dict[str, Result]) -> list[str]:
    (first_name, first), *others = results.items()
    warnings = []
    for name, result in others:
        if result.data.fingerprint != first.data.fingerprint:
            warnings.append(
                f"The validation data of {name} and {first_name} differ, so their scores cannot "
                "be compared. Give both the same data.valid, cleaning and evaluate.max_bytes."
            )
        elif result.model.texts != first.model.texts:
            warnings.append(
                f"{name} was scored on {result.model.texts} texts and {first_name} on "
                f"{first.model.texts}. Self-BLEU and distinct n-grams change with that number."
            )
    return warnings


def _differing_settings(runs: Sequence[RunDir]) -> dict[str, list[str]]:
    recipes = [
        {
            f"{section}.{key}": value if isinstance(value, str) else json.dumps(value)
            for section, values in run.record()["recipe"].items()
            if isinstance(values, dict) and section != "run"
            for key, value in values.items()
        }
        for run in runs
    ]
    keys = sorted({key for recipe in recipes for key in recipe})
    table = {key: [recipe.get(key, "–") for recipe in recipes] for key in keys}
    return {key: values for key, values in table.items() if len(set(values)) > 1}

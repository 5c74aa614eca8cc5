"""One run's report."""

import posixpath
from collections.abc import Iterable
from statistics import median
from typing import Any

import numpy as np
import yaml

from harness.data.rows import Conditions
from harness.evaluation.curves import Metrics, logged, run_charts
from harness.evaluation.held_out import key_of
from harness.evaluation.history import History
from harness.evaluation.obedience import FEWEST_TEXTS, FOLLOWS_ABOVE
from harness.evaluation.pages import SYNTHETIC, write_page
from harness.evaluation.results import Prompt, Result
from harness.evaluation.tables import score_rows

MOST_CHECKPOINTS = 12
OVERFITTING = 1.02  # The held-out loss over its lowest value.


def publish(history: History) -> list[int]:
    """Write the report and the files beside it, and say which steps they cover."""
    run, results = history.run, list(history.results().values())
    record, metrics = run.record(), run.metrics()
    newest = results[-1] if results else None
    places = np.unique(np.linspace(0, len(results) - 1, MOST_CHECKPOINTS).round().astype(int))
    shown = [results[place] for place in reversed(places)] if results else []
    subtitle = [f"Recipe {record['recipe']['name']}", run.status()]
    if newest:
        subtitle.append(f"step {newest.step:,} scored on {history.file or 'the validation data'}")
    history.export(results)
    write_page(
        history.folder.report_url,
        "report.html",
        title=posixpath.basename(run.url),
        subtitle=" · ".join(filter(None, subtitle)),
        warnings=[*(caveats(newest) if newest else []), *_overfitting(metrics)],
        result=newest,
        follows_above=FOLLOWS_ABOVE,
        charts=run_charts(metrics, results),
        prompts=side_by_side((f"Step {result.step:,}", result) for result in shown),
        scores=score_rows([newest.model, newest.human]) if newest else [],
        facts=_facts(record, metrics, newest),
        recipe=yaml.safe_dump(record["recipe"], sort_keys=False, allow_unicode=True),
    )
    return [result.step for result in results]


def caveats(result: Result) -> list[str]:
    """What a reader must know before trusting the scores."""
    data, found = result.data, [SYNTHETIC] * result.synthetic
    if result.model.texts < FEWEST_TEXTS:
        found.append(f"The scores rest on few texts ({result.model.texts}), so they are rough.")
    if extra := result.model.extra_texts:
        found.append(f"The model wrote {extra} more texts for copying, repetition and length.")
    if data.rows_scored < data.rows:
        found.append(
            f"Likelihood was measured on {data.rows_scored:,} of {data.rows:,} held-out rows "
            "(evaluate.max_bytes)."
        )
    if data.training_rows_searched < data.training_rows:
        found.append(
            f"Copies were looked for in a sample of {data.training_rows_searched:,} of "
            f"{data.training_rows:,} training rows (evaluate.copy_bytes), so there may be more."
        )
    return found


def side_by_side(
    columns: Iterable[tuple[str, Result]],
) -> list[tuple[Conditions, list[tuple[str, Prompt]]]]:
    """Each prompt, with what every one of the headed results wrote for it."""
    rows: dict[object, tuple[Conditions, list[tuple[str, Prompt]]]] = {}
    for heading, result in columns:
        for prompt in result.prompts:
            row = rows.setdefault(key_of(prompt.conditions), (prompt.conditions, []))
            row[1].append((heading, prompt))
    return list(rows.values())


def _overfitting(metrics: Metrics) -> list[str]:
    losses = logged(metrics, "valid_loss")
    if not losses:
        return []
    step, lowest = min(losses, key=lambda point: point[1])
    if losses[-1][1] <= OVERFITTING * lowest:
        return []
    return [
        f"The held-out loss was lowest at step {step:,} ({lowest:.2f}) and has risen to "
        f"{losses[-1][1]:.2f}. Train for less time, or on more data."
    ]


def _facts(record: dict[str, Any], metrics: Metrics, result: Result | None) -> dict[str, str]:
    facts = {name.replace("_", " ").capitalize(): str(v) for name, v in record["hardware"].items()}
    if rates := [rate for _, rate in logged(metrics, "tokens_per_second")]:
        facts["Throughput"] = f"{median(rates):,.0f} tokens a second (median)"
    if result:
        data = result.data
        facts["Training data"] = f"{data.training_rows:,} rows"
        facts["Held-out data"] = f"{data.rows:,} rows; {data.bytes_scored:,} bytes scored"
        facts["BLEU5 pool"] = f"by {data.pool_column}" if data.pool_column else "all held-out text"
        facts["Scoring"] = f"{result.seconds:.1f} s a checkpoint"
    return facts

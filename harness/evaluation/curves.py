"""Which curves a report draws."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness.evaluation.charts import Chart, Line
from harness.evaluation.results import Result, Scores
from harness.evaluation.tables import MEASURES

Metrics = Sequence[dict[str, Any]]
_COSTS = ("bits_per_byte", "perplexity")
_CHARTED = (*_COSTS, "bleu", "bleu5", "copied", "repetition", "self_bleu")


def logged(metrics: Metrics, key: str) -> list[tuple[float, float]]:
    return [(row["step"], row[key]) for row in metrics if row.get(key) is not None]


def run_charts(metrics: Metrics, results: Sequence[Result]) -> list[Chart]:
    losses = [
        Line("training", logged(metrics, "loss")),
        Line("held-out", logged(metrics, "valid_loss"), 1),
    ]
    charts = [Chart("Loss, nats a token", losses)]
    human = _series([(result.step, result.human) for result in results], likelihood=False)
    for title, points in _series([(result.step, result.model) for result in results]).items():
        people = Line("people", human.get(title, []), None)
        charts.append(_score_chart(title, [Line("model", points), people]))
    return _drawable(charts)


def comparison_charts(runs: dict[str, list[Result]]) -> list[Chart]:
    """Losses are left out: a token is not the same thing in two runs."""
    lines: dict[str, list[Line]] = {}
    for colour, (name, results) in enumerate(runs.items()):
        for title, points in _series([(result.step, result.model) for result in results]).items():
            lines.setdefault(title, []).append(Line(name, points, colour))
    return _drawable([_score_chart(title, found) for title, found in lines.items()])


def _score_chart(title: str, lines: list[Line]) -> Chart:
    return Chart(title, lines, from_zero=title not in (MEASURES[name].label for name in _COSTS))


def _series(
    history: Sequence[tuple[int, Scores]], *, likelihood: bool = True
) -> dict[str, list[tuple[float, float]]]:
    """The likelihood test measures the model, so it has no curve for people."""
    series: dict[str, list[tuple[float, float]]] = {}
    for step, scores in history:
        values = {MEASURES[name].label: getattr(scores, name) for name in _CHARTED}
        values |= {
            f"Obedience: {c}": found.accuracy
            for c, found in scores.obedience.items()
            if likelihood or found.method == "judge"
        }
        for title, value in values.items():
            if value is not None:
                series.setdefault(title, []).append((step, value))
    return series


def _drawable(charts: list[Chart]) -> list[Chart]:
    """One point is no curve."""
    return [
        replace(chart, lines=[line for line in chart.lines if line.points])
        for chart in charts
        if any(len(line.points) > 1 for line in chart.lines)
    ]

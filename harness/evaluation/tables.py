"""The table of scores, as the pages and the terminal show it."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.evaluation.copying import SPAN_WORDS
from harness.evaluation.results import Interval, Scores


class Measure(NamedTuple):
    label: str
    meaning: str
    style: str


MEASURES = {
    "bits_per_byte": Measure("Bits per byte", "Cost of held-out text; lower is better", ".3f"),
    "perplexity": Measure("Perplexity", "Compares only runs with one tokenizer", ".1f"),
    "bleu": Measure("BLEU", "For people, one reference against the others", ".2f"),
    "chrf": Measure("chrF", "Characters shared with the references", ".2f"),
    "bleu5": Measure("Pooled BLEU5", "Phrases found in held-out text; rewards blandness", ".3f"),
    "precisions": Measure("Precisions", "Of 1 to 5 words", ".2f"),
    "pool_size": Measure("Pool", "Held-out texts that each text is matched against", ","),
    "copied": Measure("Copied words", f"In runs of {SPAN_WORDS} or more from training", ".1%"),
    "verbatim": Measure("Copied texts", "Equal to a training text", ".1%"),
    "repetition": Measure("Repetition", "4-grams repeated within a text", ".2%"),
    "self_bleu": Measure("Self-BLEU", "Likeness to the other texts", ".3f"),
    "distinct_1": Measure("Distinct words", "", ".1%"),
    "distinct_2": Measure("Distinct 2-grams", "", ".1%"),
    "distinct_3": Measure("Distinct 3-grams", "", ".1%"),
    "length": Measure("Length", "Words a text", ".1f"),
}


class ScoreRow(NamedTuple):
    label: str
    meaning: str
    cells: list[tuple[str, str]]  # a value and its interval


def score_rows(writers: Sequence[Scores]) -> list[ScoreRow]:
    """A row for each score that any of the writers has."""
    return [
        ScoreRow(measure.label, measure.meaning, [_cell(scores, name) for scores in writers])
        for name, measure in MEASURES.items()
        if any(getattr(scores, name) is not None for scores in writers)
    ] + _obedience_rows(writers)


def _cell(scores: Scores, name: str) -> tuple[str, str]:
    value, style = getattr(scores, name), MEASURES[name].style
    if value is None:
        return "–", ""
    if isinstance(value, list):
        return " ".join(format(part, style) for part in value), ""
    return format(value, style), _range(scores.intervals.get(name), style)


def _range(interval: Interval | None, style: str) -> str:
    return "–".join(format(end, style) for end in interval or ())


def _obedience_rows(writers: Sequence[Scores]) -> list[ScoreRow]:
    """The likelihood test is left out: it has no human counterpart."""
    rows: dict[str, ScoreRow] = {}

    def cells(label: str, meaning: str) -> list[tuple[str, str]]:
        return rows.setdefault(label, ScoreRow(label, meaning, [("–", "")] * len(writers))).cells

    for place, scores in enumerate(writers):
        for column, found in scores.obedience.items():
            if found.method == "judge" and found.texts:
                cell = f"{found.accuracy:.0%}", _range(found.accuracy_interval, ".0%")
                cells(f"Agrees with {column}", "As a judge reads it")[place] = cell
            if found.keywords_used is not None:
                cell = f"{found.keywords_used:.0%}", ""
                cells(f"Uses {column}", "Requested words that appear")[place] = cell
    return list(rows.values())

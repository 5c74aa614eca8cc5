"""Do a review writer's texts follow the stars and the kind of venue, without looping?

    python benchmarks/obedience.py RUN "" "guidance=1" "strategy=beam no_repeat=0"

Each quoted argument is a set of decode overrides. The prompts are the run's held-out businesses.
Tune with `--judge linear` on a run that splits its own training table, and confirm with the
outside judge on other businesses.
"""

import argparse
import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import harness
from harness import hardware
from harness.data.rows import Row
from harness.data.shards import Shards
from harness.evaluation import bleu, variety
from harness.evaluation.bootstrap import Estimate, mean, ratio
from harness.evaluation.copying import trace
from harness.evaluation.words import Ngrams
from harness.recipe import parse_overrides

OUTSIDE_JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
VENUES = {
    1: r"hotel|inn|suites?|motel|resort|lodge|marriott|hilton|hyatt",
    0: r"restaurant|grille?|pizza|pizzeria|caf[eé]|kitchen|bistro|bar|bbq|sushi|diner|deli|taco",
}
JUDGE_ROWS = 20_000

Judge = Callable[[Sequence[str]], np.ndarray]
"""Texts to the probability of the label 1."""


def venue(row: Row) -> int | None:
    name = (row.conditions["name"] or "").lower()
    found = [label for label, words in VENUES.items() if re.search(rf"\b({words})\b", name)]
    return found[0] if len(found) == 1 else None


def polarity(row: Row) -> int | None:
    return {"1": 0, "5": 1}.get(row.conditions["stars"] or "")


def linear_judge(rows: Sequence[Row], label: Callable[[Row], int | None]) -> Judge:
    texts, labels = zip(*((r.text, y) for r in rows if (y := label(r)) is not None), strict=True)
    model = LogisticRegression(C=10, class_weight="balanced", solver="liblinear")
    judge = make_pipeline(TfidfVectorizer(min_df=2, sublinear_tf=True), model).fit(texts, labels)
    return lambda texts: judge.predict_proba(texts)[:, 1]


def outside_judge() -> Judge:
    from transformers import pipeline

    dtype = hardware.DTYPES[hardware.choose_precision("auto", hardware.best_device())]
    classify = pipeline("text-classification", OUTSIDE_JUDGE, dtype=dtype)

    def judge(texts: Sequence[str]) -> np.ndarray:
        found = classify(list(texts), truncation=True)
        return np.array([f["score"] if f["label"] == "POSITIVE" else 1 - f["score"] for f in found])

    return judge


def agreement(rows: Sequence[Row], label: Callable[[Row], int | None], judge: Judge) -> Estimate:
    known = [row for row in rows if label(row) is not None]
    if not known:
        return Estimate(np.nan, np.nan, np.nan)
    said = judge([row.text for row in known]) > 0.5
    return mean(said == np.array([label(row) for row in known]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("settings", nargs="*", default=[""])
    parser.add_argument("--judge", choices=["outside", "linear"], default="outside")
    parser.add_argument("-n", type=int, default=2, help="texts for each name and rating")
    parser.add_argument("--order", action="store_true", help="also judge ratings 2, 3 and 4")
    parser.add_argument("--names", type=lambda s: s.split(","), help="use these, comma-separated")
    args = parser.parse_intermixed_args()

    writer = harness.load(args.run)
    shards = Shards(writer.folder.shards_url)
    training, held_out = list(shards.rows("train")), list(shards.rows("valid"))
    by_venue = linear_judge(training[:JUDGE_ROWS], venue)
    outside = args.judge == "outside"
    by_mood = outside_judge() if outside else linear_judge(training[:JUDGE_ROWS], polarity)
    names = args.names or sorted({row.conditions["name"] for row in held_out})

    def write(ratings: str, setting: str) -> list[Row]:
        decode = parse_overrides([f"decode.{item}" for item in setting.split()]).get("decode", {})
        prompts = [{"name": n, "stars": s} for n, s in itertools.product(names, ratings)]
        n = args.n if decode.get("strategy", "sample") == "sample" else 1
        return [Row(t.text, t.conditions) for t in writer.generate(prompts, n=n, **decode)]

    def show(label: str, rows: list[Row]) -> None:
        traced, _ = trace([row.text for row in rows], (row.text for row in training))
        ngrams = Ngrams([text.words for text in traced])
        figures = {
            "stars": agreement(rows, polarity, by_mood),
            "hotels": agreement([r for r in rows if venue(r) == 1], venue, by_venue),
            "restaurants": agreement([r for r in rows if venue(r) == 0], venue, by_venue),
            "repeats": variety.repetition(ngrams),
            "self-BLEU": bleu.self_bleu([text.words for text in traced]),
            "copied": ratio(np.array([text.copied.sum() for text in traced]), ngrams.lengths),
            "words": mean(ngrams.lengths),
        }
        cells = (f"{k} {f.value:.3f} ({f.low:.3f} to {f.high:.3f})" for k, f in figures.items())
        print(f"{label} | {len(rows)} texts | {' | '.join(cells)}", flush=True)

    polar = [row for row in held_out if polarity(row) is not None]
    show("people", polar[: 2 * args.n * len(names)])
    for setting in args.settings:
        show(setting or "default", write("15", setting))
    for stars in "12345" * args.order:
        positive = by_mood([row.text for row in write(stars, args.settings[0])])
        print(f"{stars} stars: judged positive {positive.mean():.3f}", flush=True)


if __name__ == "__main__":
    main()

"""Models with a known fault must be told from a sound one."""

import random
from pathlib import Path

import pytest

import harness
from harness.data.rows import Row
from harness.data.shards import Shards
from harness.evaluation.scoring import Scorer
from harness.evaluation.worker import evaluate
from harness.rundir import RunDir


def levels(result):
    return {verdict.topic: verdict.level for verdict in result.verdicts}


def test_a_sound_model_follows_its_conditions_and_is_not_flagged(honest_run):
    result = evaluate(honest_run)
    assert {found.verdict for found in result.model.obedience.values()} == {"follows"}
    assert [levels(result)[topic] for topic in ("copying", "looping", "variety")] == ["good"] * 3
    assert result.model.texts == result.human.texts == 200
    assert result.model.pool_size == result.human.pool_size
    # In a pool that held them, the human texts would score 1.
    assert result.human.precisions[4] < 0.01


def test_bits_per_byte_are_those_of_the_score_command(honest_run):
    writer, scores = harness.load(honest_run), evaluate(honest_run).model
    expected = writer.score(writer.read(writer.recipe.data.valid)).bits_per_byte
    assert scores.bits_per_byte == pytest.approx(expected, rel=1e-3)
    assert scores.intervals["bits_per_byte"][0] < expected < scores.intervals["bits_per_byte"][1]


def test_scoring_in_the_machines_fastest_precision_gives_the_same_figure(honest_run):
    writer = harness.load(honest_run)
    writer.recipe.train.precision = "auto"
    scores = Scorer(writer, Shards(RunDir(honest_run).shards_url)).score(writer)[0].model
    assert scores.bits_per_byte == pytest.approx(evaluate(honest_run).model.bits_per_byte, rel=2e-3)


def test_a_model_trained_on_shuffled_conditions_does_not_follow_them(workshop):
    rows = workshop.reviews(2000, seed=0)
    for column in ("stars", "name"):
        values = random.Random(column).sample([row[column] for row in rows], len(rows))
        rows = [row | {column: value} for row, value in zip(rows, values, strict=True)]
    result = evaluate(workshop.train("shuffled", rows=rows, valid=workshop.reviews(200, seed=1)))
    assert "follows" not in [found.verdict for found in result.model.obedience.values()]


def test_a_column_gets_no_credit_for_what_another_explains(workshop):
    def stars_go_with_the_name(rows):
        names = {"1": "ada", "3": "bob", "5": "cy"}
        return [row | {"name": names[row["stars"]]} for row in rows]

    # The model reads only the name; the judge, like the data, ties the mood to the stars.
    rows, valid = (stars_go_with_the_name(workshop.reviews(300, seed)) for seed in (0, 1))
    writer = harness.load(run := workshop.train("confounded", rows=rows, valid=valid))
    for method in ("generate", "nats"):
        setattr(writer, method, blind_to_stars(getattr(writer, method)))
    stars = Scorer(writer, Shards(RunDir(run).shards_url)).score(writer)[0].model.obedience["stars"]
    assert stars.lift[0] > 0.3
    assert (stars.verdict, stars.doubt) == ("unclear", "other columns")


def blind_to_stars(method):
    def hide(item):
        if isinstance(item, Row):
            return Row(item.text, hide(item.conditions))
        return item | {"stars": None}

    return lambda items, **options: method([hide(item) for item in items], **options)


def test_a_model_that_memorised_fifty_rows_is_flagged_as_copying(workshop):
    rows = workshop.reviews(50, seed=0)
    settings = ["train.steps=100", "data.valid=null"]  # That leaves a row or two held out.
    result = evaluate(workshop.train("memorised", *settings, rows=rows))
    assert result.model.texts + result.model.extra_texts == 50 > 5 > result.human.texts
    assert "Copies its training data" in Path(result.report).read_text(encoding="utf-8")
    assert levels(result)["copying"] == "bad"
    assert result.model.copied > 0.5 > 0.01 > result.human.copied
    assert result.most_copied[0].copied_spans == [(0, len(result.most_copied[0].text))]


def test_looping_text_is_flagged(workshop):
    # Greedy search in a bigram model must go round in circles if it may not stop.
    looping = [
        "model.family=ngram",
        "model.order=2",
        "decode.strategy=greedy",
        "decode.no_repeat=0",
    ]
    run = workshop.train("looping", *looping, "decode.min_tokens=60", "decode.max_tokens=60")
    found = levels(evaluate(run))
    assert (found["looping"], found["variety"]) == ("bad", "bad")


def test_an_untrained_model_is_not_called_good(workshop):
    result = evaluate(workshop.train("untrained", "train.steps=1", "evaluate.samples=40"))
    assert levels(result)["quality"] == "bad"

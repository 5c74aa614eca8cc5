"""Every shape of run gets a report."""

import json
import random
from pathlib import Path

import pytest
from PIL import Image

from harness.evaluation.worker import evaluate

COUNTED = "model.family=ngram"


def page(result):
    return Path(result.report).read_text(encoding="utf-8")


def test_no_conditions_and_two_validation_rows(workshop):
    valid = workshop.reviews(2, seed=1)
    result = evaluate(workshop.train("bare", COUNTED, "data.conditions={}", valid=valid))
    assert (result.model.obedience, result.model.texts, result.model.pool_size) == ({}, 2, 1)
    assert "few texts (2)" in page(result)


def test_a_lossy_model_has_a_perplexity_and_no_bits_per_byte(workshop):
    scores = evaluate(workshop.train("lossy", COUNTED, "data.clean=published")).model
    assert scores.bits_per_byte is None
    assert 1 < scores.perplexity < 100


def test_thousands_of_categories_are_tested_by_likelihood(workshop):
    rows = [row | {"stars": f"kind {n}"} for n, row in enumerate(workshop.reviews(2000, seed=0))]
    result = evaluate(workshop.train("many", COUNTED, rows=rows, valid=rows[:40]))
    assert result.model.obedience["stars"].method == "likelihood"
    assert result.model.pool_size == 39


def test_copied_chinese_is_marked(workshop):
    chance = random.Random(0)
    rows = [
        {"text": "".join(chr(0x4E00 + chance.randrange(500)) for _ in range(12))} for _ in range(40)
    ]
    settings = [COUNTED, "data.conditions={}", "data.tokenizer=chars", "data.vocab_size=900"]
    result = evaluate(
        workshop.train("chinese", *settings, "model.discount=0.01", rows=rows[:20], valid=rows[20:])
    )
    assert result.model.copied > 0.5 > result.human.copied
    assert f"<mark>{result.most_copied[0].text[:8]}" in page(result)


def test_numbers_keywords_and_images(workshop):
    for name, colour in [("ada", "red"), ("bob", "blue"), ("cy", "green"), ("dee", "black")]:
        Image.new("RGB", (16, 16), colour).save(workshop.folder / f"{name}.png")
    rows = [row | {"photo": f"{row['name']}.png"} for row in workshop.reviews(100, seed=0)]
    settings = [
        "data.conditions={stars: number, topic: keywords, photo: image}",
        "data.image_size=16",
    ]
    result = evaluate(
        workshop.train("mixed", *settings, "train.steps=2", rows=rows[:70], valid=rows[70:])
    )
    human = result.human.obedience
    assert [found.method for found in human.values()] == ["judge", "likelihood", "likelihood"]
    assert human["topic"].keywords_used == 1 > result.model.obedience["topic"].keywords_used
    assert '<img src="data:image/jpeg;base64,' in page(result)


def test_limits_on_the_data_are_kept_and_stated(workshop):
    limits = ["evaluate.max_bytes=1000", "evaluate.copy_bytes=5000", "evaluate.samples=5"]
    result = evaluate(workshop.train("limited", COUNTED, *limits))
    assert 900 < result.data.bytes_scored <= 1000
    assert f"a sample of {result.data.training_rows_searched} of 200 training rows" in page(result)


@pytest.mark.parametrize(
    ("prompt", "fits"), [("stars: 3", True), ("stars: 4", False), ("x: 1", False)]
)
def test_prompts_that_do_not_fit_give_way_to_held_out_conditions(workshop, prompt, fits):
    settings = [COUNTED, "evaluate.samples=20", f"evaluate.prompts=[{{name: Zed, {prompt}}}]"]
    names = [p.conditions["name"] for p in evaluate(workshop.train("prompts", *settings)).prompts]
    assert (len(names), "Zed" in names) == ((1, True) if fits else (3, False))


def test_a_test_table_gets_bleu_for_every_input_and_leaves_the_validation_results_alone(workshop):
    rows = [{"mr": mr, "text": f"{mr} is a place to eat {mr} food"} for mr in "abcdef"]
    settings = [COUNTED, "data.conditions={mr: category}", "decode.strategy=greedy"]
    settings += ["evaluate.references=true", "evaluate.samples=2", "model.category_share=0.9"]
    run = workshop.train("references", *settings, rows=rows * 5, valid=rows[:3])
    validation = evaluate(run)
    others = [row | {"text": "something else that someone wrote"} for row in rows]
    tested = evaluate(run, workshop.table("test", rows + others))
    assert (tested.model.inputs, tested.model.bleu) == (6, pytest.approx(100))
    assert tested.human.bleu == 0
    assert "nrefs:2" in page(tested)
    assert tested.report != validation.report
    assert [r["model"]["inputs"] for r in json.loads(Path(run, "results.json").read_text())] == [3]

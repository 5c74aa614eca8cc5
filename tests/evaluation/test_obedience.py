import random
import zlib
from functools import partial

import numpy as np
import pytest

from harness.data.rows import Row
from harness.evaluation.bootstrap import Estimate
from harness.evaluation.judge import Judge
from harness.evaluation.obedience import (
    JudgeTest,
    cross_check,
    decide,
    likelihood_test,
    with_keyword_use,
)

MOODS = {"1": "awful", "3": "fine", "5": "superb"}


def reviews(count, seed, weights=None):
    chance = random.Random(seed)
    stars = chance.choices(list(MOODS), weights, k=count)
    return [["the", "food", "was", MOODS[star], str(chance.randrange(50))] for star in stars], stars


@pytest.fixture(scope="module")
def judge():
    return Judge.train(*reviews(300, seed=0), numeric=False)


@pytest.mark.parametrize(
    ("lift", "texts", "attainable", "verdict"),
    [
        ((0.3, 0.06, 0.5), 200, 1, "follows"),
        ((0.3, 0.04, 0.5), 200, 1, "unclear"),
        ((1, 1, 1), 19, 1, "unclear"),
        ((0, -0.1, 0.1), 200, 1, "ignores"),
        ((0, -0.3, 0.3), 200, 1, "unclear"),
        ((0, -0.1, 0.1), 200, 0.15, "unclear"),
    ],
)
def test_a_verdict_comes_from_the_interval(lift, texts, attainable, verdict):
    assert decide(Estimate(*lift), texts, attainable) == verdict


def test_a_judge_tells_obedient_text_from_text_written_for_other_values(judge):
    human, asked = reviews(300, seed=1)
    test = JudgeTest(judge, human, asked)
    obedient = test.apply([[MOODS[star]] for star in asked])
    assert (obedient.verdict, obedient.accuracy, obedient.judge_accuracy) == ("follows", 1, 1)
    assert obedient.chance == pytest.approx(1 / 3, abs=0.02)
    assert test.apply(reviews(300, seed=2)[0]).verdict == "ignores"


def test_always_writing_the_commonest_category_earns_nothing(judge):
    human, asked = reviews(300, seed=1, weights=[1, 1, 18])
    found = JudgeTest(judge, human, asked).apply([["superb"]] * 300)
    assert found.accuracy == pytest.approx(found.chance)
    assert found.accuracy > 0.8
    assert found.verdict == "ignores"


def test_a_judge_that_fails_on_human_text_gives_no_verdict(judge):
    human, asked = reviews(300, seed=1)[0], reviews(300, seed=2)[1]
    found = JudgeTest(judge, human, asked).apply([[MOODS[star]] for star in asked])
    assert (found.accuracy, found.verdict) == (1, "unclear")
    for by_likelihood, verdict in [("follows", "unclear"), ("ignores", "ignores")]:
        alone = partial(found.model_copy, update={"verdict": by_likelihood})
        assert cross_check(found, alone).verdict == verdict


def test_a_near_miss_counts_only_where_the_categories_are_ordered():
    def lift(labels):
        asked = labels * 40
        texts = [[f"mood{place}"] for place in range(5)] * 40
        one_too_kind = [[f"mood{min(place + 1, 4)}"] for place in range(5)] * 40
        return JudgeTest(Judge.train(texts, asked, numeric=False), texts, asked).apply(one_too_kind)

    assert lift(["2", "4", "6", "8", "10"]).verdict == "follows"
    assert lift(list("abcde")).verdict == "ignores"


def test_rows_without_a_value_are_not_judged(judge):
    human, asked = reviews(60, seed=1)
    assert JudgeTest(judge, human, [None] * 30 + asked[30:]).apply(human).texts == 30
    assert JudgeTest(judge, human, [None] * 60).apply(human).verdict == "unclear"


def test_numbers_are_judged_in_ranges():
    prices = [str(float(price)) for price in range(100)]
    texts = [[f"band{price // 20}"] for price in range(100)]
    judge = Judge.train(texts, prices, numeric=True)
    assert judge.classes_of(["-4", "19", "20", "1e9"]).tolist() == [0, 0, 1, 4]
    assert JudgeTest(judge, texts, prices).apply(texts).accuracy == 1


@pytest.mark.parametrize("values", [["5"] * 100, [None] * 100, [str(n) for n in range(100)]])
def test_one_category_or_very_many_get_no_judge(values):
    assert Judge.train([["word"]] * 100, values, numeric=False) is None


@pytest.mark.parametrize(
    ("cost", "verdict"),
    [
        (lambda text, name: name not in text, "follows"),
        (lambda text, name: len(text), "ignores"),
        (lambda text, name: zlib.adler32(name.encode()) % 7, "ignores"),
        (lambda text, name: 0.01 * (name not in text), "ignores"),
    ],
    ids=["uses the name", "blind to it", "reacts at random", "barely leans"],
)
def test_the_likelihood_test(cost, verdict):
    rows = [Row(f"At place {n}.", {"name": f"place {n}."}) for n in range(300)]

    def nats(rows):
        return np.array([float(cost(row.text, row.conditions["name"])) for row in rows])

    assert likelihood_test(rows, "name", nats(rows), nats).verdict == verdict


def test_a_column_with_one_value_cannot_be_shuffled_and_keywords_are_still_counted():
    rows = [Row("text", {"words": "Sale shoes"})] * 30
    found = likelihood_test(rows, "words", np.zeros(30), nats=None)
    assert (found.verdict, found.texts) == ("unclear", 0)
    found = with_keyword_use(found, [["sale"], ["wholesale"], []], ["Sale shoes", "sale", None])
    assert (found.keywords_used, found.texts_with_keyword) == (1 / 3, 1 / 2)

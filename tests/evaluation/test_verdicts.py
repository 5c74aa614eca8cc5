import pytest

from harness.evaluation.results import Scores
from harness.evaluation.verdicts import verdicts

PEOPLE = {"phrases": 0.2, "copied": 0.02, "verbatim": 0.0, "repetition": 0.01, "self_bleu": 0.1}
BZIP2 = 2.2


def scores(texts=200, **changed):
    values = PEOPLE | changed
    return Scores.model_construct(
        **values,
        texts=texts,
        inputs=texts,
        length=50,
        chrf=50.0,
        obedience={},
        intervals={name: (0.9 * value, 1.1 * value) for name, value in values.items()},
    )


def levels(model, human=None):
    return {found.topic: found.level for found in verdicts(model, human or scores(), BZIP2)}


@pytest.mark.parametrize(
    ("phrases", "bits_per_byte", "level"),
    [
        (0.19, 1.6, "good"),
        (0.12, 1.9, "unclear"),
        (0.05, 1.9, "bad"),
        (0.12, 3.0, "bad"),
        (0.19, 3.0, "unclear"),
    ],
)
def test_quality_is_measured_against_people_and_a_compressor(phrases, bits_per_byte, level):
    assert levels(scores(phrases=phrases, bits_per_byte=bits_per_byte))["quality"] == level


@pytest.mark.parametrize(
    ("bleu", "people", "level"),
    [(36, {}, "good"), (20, {}, "unclear"), (5, {}, "bad"), (20, {"bleu": 21}, "good")],
)
def test_with_references_fluent_text_is_not_enough(bleu, people, level):
    assert levels(scores(bleu=bleu), scores(**people))["quality"] == level


@pytest.mark.parametrize(("bleu", "level"), [(65, "unclear"), (5, "bad")])
def test_formulaic_answers_are_a_fault_only_if_they_miss_the_references(bleu, level):
    found = levels(scores(bleu=bleu, copied=0.9, self_bleu=0.9))
    assert (found["copying"], found["variety"]) == (level, level)


def test_copying_is_not_blamed_on_the_model_where_people_copy_as_much():
    assert levels(scores(copied=0.9), scores(copied=0.9))["copying"] == "unclear"


@pytest.mark.parametrize("phrases", [0.0, 0.2])
def test_a_handful_of_texts_earns_neither_praise_nor_blame(phrases):
    assert set(levels(scores(3, phrases=phrases), scores(3)).values()) == {"unclear"}

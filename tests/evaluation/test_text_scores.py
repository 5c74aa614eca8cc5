import math
import random
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF

from harness.evaluation import bleu, variety
from harness.evaluation.bootstrap import mean
from harness.evaluation.copying import trace
from harness.evaluation.references import score_against_references
from harness.evaluation.words import Ngrams, split_words, word_spans

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
word_lists = st.lists(st.sampled_from("abc"), max_size=14)


def sacrebleu_of(texts, references):
    metric = BLEU(tokenize="none", smooth_method="none", max_ngram_order=5)
    streams = [[" ".join(words) for words in stream] for stream in zip(*references, strict=True)]
    return metric.corpus_score([" ".join(words) for words in texts], streams)


@seeded
@given(st.lists(word_lists, min_size=2, max_size=6), st.lists(word_lists, min_size=6, max_size=9))
def test_pooled_bleu5_is_sacrebleus_without_the_brevity_penalty(texts, pool):
    # One long shared phrase keeps the score off zero, where any two scorers agree.
    texts, pool = [*texts, list("abcabc")], [*pool, list("bbb"), list("abcabca")]
    counts = bleu.Pool(pool).match(texts, range(len(texts)))
    expected = sacrebleu_of(texts, [pool[:i] + pool[i + 1 :] for i in range(len(texts))])
    assert counts.sum(axis=0).tolist() == expected.counts + expected.totals
    assert bleu.bleu5(counts).value == pytest.approx(expected.score / 100 / expected.bp)


def test_the_published_precisions_give_the_published_bleu5():
    counts = np.array([[93, 77, 60, 40, 20, 100, 100, 100, 100, 100]])
    assert round(bleu.bleu5(counts).value, 2) == 0.51


def test_a_held_out_text_meets_neither_itself_nor_its_duplicate():
    twice = list("abcdefg")
    held_out = [twice, twice, list("hijklmn")]
    pools = bleu.CategoryPools(held_out, [None] * 3)
    assert not pools.match(held_out)[:, :5].any()
    assert pools.mean_size(3) == 1
    assert pools.match([[], [], twice])[2, :5].tolist() == [7, 6, 5, 4, 3]


def test_a_text_meets_its_own_category_unless_that_is_rare():
    held_out = [[word, str(i)] for i in range(12) for word in ("good", "bad")] + [["odd"]]
    pools = bleu.CategoryPools(held_out, [words[0] for words in held_out])
    matches = pools.match([["good"]] * 25)[:, 0]
    assert matches.tolist() == [1, 0] * 12 + [1]
    assert pools.mean_size(24) == 11


@pytest.mark.parametrize("text", ["one two three four five six", "too short"])
def test_self_bleu_is_one_for_equal_texts(text):
    assert bleu.self_bleu([text.split()] * 3).value == 1


def test_self_bleu_is_zero_for_unrelated_texts():
    assert bleu.self_bleu([list("abcdef"), list("ghijkl"), []]).value == 0


def test_repetition_counts_within_a_text_and_distinct_across_texts():
    ngrams = Ngrams([list("abcdabcd"), list("abcd"), []])
    assert variety.repetition(ngrams).value == pytest.approx(1 / 6)
    assert variety.distinct(ngrams, 1).value == pytest.approx(4 / 12)
    assert variety.distinct(ngrams, 2).value == pytest.approx(4 / 10)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't GO, it's 5_stars!", ["dont", "go", "its", "5", "stars"]),
        ("Don’t café", ["dont", "café"]),
        ("很好吃ok。", ["很", "好", "吃", "ok"]),
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
    ],
)
def test_words(text, words):
    assert split_words(text) == words


@seeded
@given(st.text("aZ9'’_ .\nÉ好…\u00a0"))
def test_the_fast_split_finds_the_words_that_are_marked(text):
    marked = [text[start:end].lower() for start, end in word_spans(text)]
    assert split_words(text) == [word.replace("'", "").replace("’", "") for word in marked]


def test_a_bootstrap_interval_has_the_width_that_theory_gives():
    values = np.random.default_rng(1).normal(size=400)
    estimate = mean(values)
    assert estimate.value == pytest.approx(values.mean())
    expected = 2 * 1.96 * values.std() / math.sqrt(400)
    assert estimate.high - estimate.low == pytest.approx(expected, rel=0.1)


def test_eight_words_are_a_copy_and_seven_are_not():
    training = ["one two three four five six seven eight", "nine ten"]
    eight = "Well: ONE two, three four five six seven eight! Yes."
    across_rows = "two three four five six seven eight nine ten"
    (copy, other, short, empty), searched = trace([eight, across_rows, "Nine ten.", ""], training)
    assert [eight[a:b] for a, b in copy.spans()] == ["ONE two, three four five six seven eight"]
    assert (copy.copied.sum(), copy.verbatim) == (8, False)
    assert other.spans() == empty.spans() == []
    assert (short.verbatim, short.spans()) == (True, [(0, 8)])
    assert searched == 2


def test_the_search_for_copies_needs_no_more_memory_for_a_larger_corpus():
    def peak(rows):
        chance = random.Random(0)
        corpus = (chance.randbytes(300).hex(" ", 3) for _ in range(rows))
        tracemalloc.start()
        trace(["a b c d e f g h i j"], corpus)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    assert peak(5000) < 1.2 * peak(1100)


def test_reference_scores_equal_sacrebleus_with_an_empty_output_and_1_to_45_references():
    outputs = ["The cat sat on the mat.", "", "A dog ran"]
    references = [
        ["the cat sat on the red mat."],
        ["Nothing was written here.", "Still nothing."],
        [f"A dog ran {n} miles to the park." for n in range(45)],
    ]
    scores = score_against_references(outputs, references, lowercase=True, tokenize="13a")
    # Repeating a reference changes neither score, so it is another way to fill the table.
    streams = [[texts[i % len(texts)] for texts in references] for i in range(45)]
    assert scores.bleu == BLEU(lowercase=True).corpus_score(outputs, streams).score > 0
    assert scores.chrf == CHRF(lowercase=True).corpus_score(outputs, streams).score
    assert {"nrefs:var", "case:lc", "tok:13a"} <= set(scores.signatures["bleu"].split("|"))
    assert scores.intervals["bleu"][0] < scores.bleu < scores.intervals["bleu"][1]

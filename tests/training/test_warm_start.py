"""Counts give a model its start."""

import time

import pytest

import harness
from harness.data.shards import Shards
from harness.recipe import load_recipe
from harness.training import automatic
from tests import tiny

UNTRAINED = ["train.steps=1", "train.warmup_steps=1000000"]
PAIRS, CONTEXTS = "train.counted_pairs=100000", "train.counted_contexts=100000"


@pytest.mark.parametrize("head", ["model.common_tokens=0", "model.common_tokens=4"])
def test_pairs_and_then_contexts_predict_before_any_training(tmp_path, head):
    # Only the word two places back says what follows "and".
    rows = [
        {"name": "Ada", "stars": "1", "text": f"{word} {dish} and {dish} then " * times}
        for word, dish in zip(tiny.FILLERS, tiny.DISHES, strict=False)
        for times in range(1, 60)
    ]
    tiny.table(tmp_path / "train.csv", rows)
    nothing, pairs, contexts = (
        tiny.held_out_bits(tiny.train(tmp_path, *UNTRAINED, head, *more, name=str(len(more))))
        for more in [[], [PAIRS], [PAIRS, CONTEXTS]]
    )
    assert pairs < nothing / 3
    assert contexts < 0.9 * pairs


def test_the_smallest_count_and_a_width_above_the_vocabulary_work(tmp_path):
    options = ["train.counted_pairs=1", "train.counted_contexts=1", "model.width=512"]
    assert tiny.held_out_bits(tiny.train(tmp_path, *UNTRAINED, *options)) < 4


def test_counting_is_part_of_the_budget(tmp_path, monkeypatch):
    now, stream = [0.0], Shards.stream

    def slow_stream(*arguments):
        now[0] += 100
        return stream(*arguments)

    monkeypatch.setattr(Shards, "stream", slow_stream)
    monkeypatch.setattr("time.perf_counter", lambda real=time.perf_counter: real() + now[0])
    assert harness.load(tiny.train(tmp_path, PAIRS, "train.minutes=1")).step == 1


@pytest.mark.parametrize("minutes", [0.01, 0.5, 2, 30])
def test_automatic_counts_leave_half_a_corpus_to_stream_and_no_context_to_training(minutes):
    corpus, recipe = 6_000_000, load_recipe(["recipe=transformer", f"train.minutes={minutes}"])
    chosen = automatic.choose(recipe, corpus).train
    assert 0 < chosen.counted_pairs <= corpus / 2
    assert chosen.counted_contexts <= max(corpus - minutes * automatic.NOMINAL_TOKENS_A_MINUTE, 0)
    assert (chosen.counted_contexts > 0) == (minutes < 30)

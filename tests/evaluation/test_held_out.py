from harness.config import EvaluateConfig
from harness.data.rows import Row
from harness.evaluation.held_out import HeldOut

ROWS = [Row(f"text {n:03}", {"input": str(n % 10)}) for n in range(100)]


def test_the_sample_and_fingerprint_depend_on_the_rows_and_not_their_order():
    config = EvaluateConfig(samples=7)
    forwards, backwards = HeldOut(ROWS, config), HeldOut(ROWS[::-1], config)
    assert forwards.sample == backwards.sample == forwards.pool[:7]
    assert forwards.fingerprint() == backwards.fingerprint()
    assert forwards.fingerprint() != HeldOut(ROWS[1:], config).fingerprint()


def test_max_bytes_limits_the_rows_scored_and_not_the_pool():
    held_out = HeldOut(ROWS, EvaluateConfig(max_bytes=83))
    assert (len(held_out.scored), len(held_out.pool)) == (10, 100)


def test_a_long_stream_is_compared_in_passages_and_cut_between_characters():
    held_out = HeldOut([Row("好 吃的 " * 2000, {})], EvaluateConfig(max_bytes=5))
    assert [row.text for row in held_out.scored] == ["好 "]
    assert [len(row.text) for row in held_out.sample] == [1000] * 10


def test_with_references_each_input_is_sampled_once():
    held_out = HeldOut(ROWS, EvaluateConfig(references=True))
    assert [len(group) for group in held_out.inputs] == [10] * 10
    assert held_out.sample == [group[0] for group in held_out.inputs]
    assert len(held_out.pool) == 100

import re

import pytest

import harness
from harness.data.rows import Row
from tests import tiny

PROMPT = {"name": "Ada soup", "stars": 5}
LONGER = {"name": "A much longer name for a place with pizza", "stars": "1"}
STRATEGIES = ["sample", "greedy", "beam"]


@pytest.fixture(scope="module", params=["transformer", "gru"])
def writer(request, trained):
    return harness.load(trained(request.param))


def texts(writer, prompts=PROMPT, **options):
    return [found.text for found in writer.generate(prompts, **options)]


def words(text):
    return re.findall(r"[a-z0-9]+", text.lower())


@pytest.mark.parametrize("guidance", [1, 3])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_prompt_gives_the_same_texts_beside_others(writer, strategy, guidance):
    options = {"n": 3, "seed": 7, "strategy": strategy, "guidance": guidance}
    alone = texts(writer, **options)
    assert texts(writer, [LONGER, PROMPT, {}], **options)[3:6] == alone
    assert texts(writer, [LONGER, PROMPT], batch_size=2, **options)[3:] == alone


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_n_texts_are_never_fewer_or_empty(writer, strategy):
    found = texts(writer, n=5, strategy=strategy, beam=2, temperature=5, candidates=2)
    assert len(found) == 5
    assert all(text.strip() for text in found)


def test_seeds_differ(writer):
    assert texts(writer, n=8, seed=1) != texts(writer, n=8, seed=2)


def test_the_log_prob_is_the_models_own_under_guidance(writer):
    found = writer.generate(PROMPT, strategy="beam", beam=20, guidance=3, length_penalty=0)[0]
    nats = writer.nats([Row(found.text, writer.check(PROMPT))])[0]
    assert found.log_prob == pytest.approx(-nats, abs=1e-3)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("prefix", ["superb so pizz", "superb ", " 寿司\n", "<END>"])
def test_every_text_starts_with_the_prefix(writer, strategy, prefix):
    assert all(t.startswith(prefix) for t in texts(writer, n=3, prefix=prefix, strategy=strategy))


def test_a_cut_word_is_finished_naturally(writer):
    found = texts(
        writer, {"name": "Cy pizza", "stars": 5}, prefix="superb so pizz", strategy="greedy"
    )
    assert found == ["superb so pizza"]


def test_lengths_are_kept(writer):
    assert {t.tokens for t in writer.generate(PROMPT, n=6, min_tokens=12, max_tokens=12)} == {12}


def test_blocking_stops_a_loop(writer):
    def repeats(**options):
        written = words(texts(writer, strategy="greedy", min_tokens=20, **options)[0])
        pairs = list(zip(written, written[1:], strict=False))  # noqa: RUF007
        return len(pairs) - len(set(pairs))

    assert repeats(no_repeat=0) > repeats(no_repeat=0, repetition_penalty=100)
    assert repeats(no_repeat=2) == 0


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_required_and_banned_words(writer, strategy):
    options = {"require": ["taco", "zebra"], "ban": "Superb,so", "max_tokens": 30, "guidance": 2}
    for text in texts(writer, n=6, strategy=strategy, **options):
        assert {"taco", "zebra"} <= set(words(text))
        assert not {"superb", "so"} & set(words(text))


def test_a_label_that_was_never_seen_is_refused_with_the_known_ones(writer):
    assert texts(writer, {"STARS": " 5.0"}, strategy="greedy")[0].startswith("superb")
    with pytest.raises(harness.UserError, match=r"stars=7 .* Known: 1, 3, 5"):
        writer.generate({"stars": 7})


@pytest.mark.parametrize("tokenizer", ["bpe", "chars", "words"])
def test_other_scripts_are_learned_and_written_whole(tmp_path, tokenizer):
    lines = {"1": "这家餐厅很差", "3": "مطعم جيد جدا", "5": "🍕👩‍🍳 wow"}
    rows = [{"stars": s, "text": f"{t} {i % 7}"} for i in range(60) for s, t in lines.items()]
    options = [f"data.tokenizer={tokenizer}", "data.conditions={stars: category}"]
    writer = harness.load(tiny.train(tmp_path, *options, "decode.max_tokens=40", rows=rows))
    written = texts(writer, [{"stars": stars} for stars in lines], strategy="greedy")
    assert [text[:-2] for text in written] == list(lines.values())
    assert "\ufffd" not in "".join(texts(writer, {}, n=30, temperature=9, top_p=1, max_tokens=5))


def test_the_unknown_token_is_never_written(tmp_path):
    rows = [row | {"text": f"{row['text']} rare{i}."} for i, row in enumerate(tiny.reviews())]
    options = ["data.clean=published", "data.tokenizer=words", "data.vocab_size=258"]
    run = tiny.train(tmp_path, *options, rows=rows)
    writer = harness.load(run)
    written = texts(writer, n=20)
    assert all(text[0].isupper() and "-" not in text for text in written)
    assert tiny.held_out_bits(run) is None


def test_the_adversary_is_trained_and_reranks(tmp_path):
    run = tiny.train(tmp_path, "train.steps=3")
    with pytest.raises(harness.UserError, match=r"train\.adversary_texts"):
        harness.load(run).generate(PROMPT, candidates=2, adversary=1)
    writer = harness.load(tiny.train(tmp_path, "train.steps=3", "train.adversary_texts=200"))
    real = {*tiny.MOODS.values(), *tiny.DISHES, *tiny.FILLERS}

    def real_words(**options):
        written = " ".join(texts(writer, n=40, **options)).split()
        return sum(word in real for word in written) / len(written)

    assert real_words(candidates=8, adversary=100) > real_words() + 0.05


def test_unlikelihood_makes_repeats_less_likely(tmp_path, trained):
    loop = [Row("superb so so so so soup", {"name": "Ada soup", "stars": "5"})]
    run = tiny.train(tmp_path, *tiny.SIZES["gru"], "train.unlikelihood=5")
    assert harness.load(run).nats(loop) > harness.load(trained("gru")).nats(loop) + 1

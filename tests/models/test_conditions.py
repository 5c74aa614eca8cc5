"""What every kind of condition must do."""

import itertools
import random

import pytest
import torch
from PIL import Image

import harness
from harness.conditioning import ENCODERS
from harness.data.rows import Row
from tests import tiny

WORDS = ["red", "green", "blue"]
CELLS = {
    "text": ["a hot fire", "grass", "the deep and open sea"],
    "category": ["a", "b", "c"],
    "number": ["-2.5", "10", "31"],
    "keywords": ["fire", "grass lawn", "sea sky water"],
    "image": [f"{word}.png" for word in WORDS],
}


def painted(folder, kinds):
    for word in WORDS:
        Image.new("RGB", (40, 30), word).save(folder / f"{word}.png")
    chance = random.Random(0)
    return [
        {"text": " ".join([WORDS[i % 3], *chance.choices(tiny.FILLERS, k=3)])}
        | {f"the_{kind}": CELLS[kind][i % 3] for kind in kinds}
        for i in range(300)
    ]


def train(folder, kinds, *more):
    mapping = ", ".join(f"the_{kind}: {kind}" for kind in kinds)
    options = [f"data.conditions={{{mapping}}}", "data.image_size=16", "train.steps=60", *more]
    return harness.load(tiny.train(folder, *options, rows=painted(folder, kinds)))


def first_words(writer, kinds):
    prompts = [{f"the_{kind}": CELLS[kind][i] for kind in kinds} for i in range(3)]
    return [found.text.split()[0] for found in writer.generate(prompts, strategy="greedy")]


@pytest.mark.parametrize("kind", ENCODERS)
def test_a_kind_is_learned_and_independent_of_batch_mates(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    writer = train(tmp_path, [kind], *tiny.SIZES["encoder"])
    assert first_words(writer, [kind]) == WORDS

    rows = [
        Row("red so so so", writer.check({f"the_{kind}": cell})) for cell in [*CELLS[kind], None]
    ]
    alone = [writer.nats([row])[0] for row in rows]
    assert writer.nats(rows) == pytest.approx(alone, abs=1e-3)
    assert alone[0] < min(alone[1:3])

    for row, whole in zip(rows, alone, strict=True):
        ids = [0, *writer.tokenizer.encode([row.text])[0], 0]
        text = torch.tensor(ids, device=writer.model.device).view(-1, 1, 1)
        with torch.no_grad():
            state = writer.model.start([row.conditions], 1)
            steps = [writer.model.step(a, state)[0, 0, b] for a, b in itertools.pairwise(text)]
        assert -sum(steps).item() == pytest.approx(whole, abs=1e-3)


@pytest.mark.parametrize("family", tiny.NEURAL)
def test_all_kinds_mix_in_every_decoder(tmp_path, monkeypatch, family):
    monkeypatch.chdir(tmp_path)
    assert first_words(train(tmp_path, CELLS, *tiny.SIZES[family]), CELLS) == WORDS


@pytest.mark.parametrize("vectors", ["learned", "word2vec"])
def test_drawn_keywords_are_written_and_can_be_subtracted(tmp_path, vectors):
    chance = random.Random(0)
    words = [*tiny.DISHES, *tiny.FILLERS, *WORDS]
    rows = [{"text": " ".join(chance.sample(words, 3))} for _ in range(600)]
    options = ["data.conditions={keywords: keywords}", f"data.keyword_vectors={vectors}"]
    run = tiny.train(tmp_path, *options, *tiny.SIZES["gru"], "train.steps=100", rows=rows)
    writer = harness.load(run)
    written = writer.generate({"keywords": "soup"}, n=20)
    assert sum("soup" in found.text for found in written) >= 16

    def pooled(keywords):
        model = writer.model
        features = model.features([{"keywords": keywords}])
        return model.conditioner(features, model.embedding, 1).pooled

    expected = pooled("soup") + pooled("red") - pooled("taco")
    torch.testing.assert_close(pooled("soup +red -taco"), expected)

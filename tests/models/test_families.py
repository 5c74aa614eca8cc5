"""What every family must do."""

import numpy as np
import pytest
import torch

import harness
from harness.data.batches import Piece
from harness.data.rows import Row
from harness.models import family_names
from harness.recipe import load_recipe
from tests import tiny

PROMPT = {"name": "Ada soup", "stars": "5"}
LONGER = {"name": "The very long name of a taco place", "stars": None}


@pytest.fixture(params=tiny.SIZES)
def writer(request, trained):
    with torch.inference_mode(False):
        writer = harness.load(trained(request.param))
    with torch.no_grad():
        yield writer


def tokens(writer, length, seed=0):
    drawn = np.random.default_rng(seed).integers(1, writer.tokenizer.size, length)
    drawn[2:4] = writer.tokenizer.encode(["Ada soup"])[0][-2:]  # Gives a pointer work to do.
    return np.array([0, *drawn])


def nats(writer, *pieces):
    return writer.model.nats(writer.model.batch(pieces))[0, : len(pieces[0])]


def test_every_family_is_covered(tmp_path):
    covered = {load_recipe(tiny.settings(tmp_path, *s)).model.family for s in tiny.SIZES.values()}
    assert covered == set(family_names()) - {"pretrained"}  # It has test_pretrained.py.


def test_steps_equal_the_forward_pass(writer):
    texts, prompts = [tokens(writer, 40, seed) for seed in range(4)], [PROMPT, LONGER]
    grid = torch.tensor(np.stack(texts), device=writer.model.device).view(2, 2, -1)
    state = writer.model.start(prompts, 2)
    stepped = [
        -writer.model.step(grid[..., i], state).gather(2, grid[..., i + 1, None]) for i in range(40)
    ]
    whole = [nats(writer, Piece(text, prompts[i // 2])) for i, text in enumerate(texts)]
    torch.testing.assert_close(
        torch.cat(stepped, 2).flatten(0, 1), torch.stack(whole), atol=5e-4, rtol=1e-4
    )


def test_probabilities_sum_to_one(writer):
    first = torch.zeros(1, 1, dtype=torch.long, device=writer.model.device)
    log_probs = writer.model.step(first, writer.model.start([PROMPT], 1))
    assert log_probs.exp().sum().item() == pytest.approx(1, abs=1e-4)


def test_no_look_ahead(writer):
    text = tokens(writer, 30)
    changed = np.concatenate([text[:16], tokens(writer, 15, seed=1)[1:]])
    before, after = (nats(writer, Piece(t, PROMPT)) for t in (text, changed))
    torch.testing.assert_close(before[:15], after[:15])
    assert not torch.allclose(before[15:], after[15:])


def test_padding_and_batch_mates_change_nothing(writer):
    piece, mate = Piece(tokens(writer, 9), PROMPT), Piece(tokens(writer, 50, seed=1), LONGER)
    torch.testing.assert_close(nats(writer, piece), nats(writer, piece, mate), atol=2e-4, rtol=1e-4)


def test_learns_a_conditioned_task(writer):
    prompts = [{"name": "Bob curry", "stars": stars} for stars in tiny.MOODS]
    written = writer.generate(prompts, strategy="greedy")
    assert [text.text.split()[0] for text in written] == list(tiny.MOODS.values())


def test_random_letters_cannot_be_predicted(writer):
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (5, 200))
    assert writer.score([Row("".join(row), PROMPT) for row in letters]).bits_per_byte >= 4.70


@pytest.mark.parametrize("family", tiny.NEURAL)
def test_learns_with_feedback_and_recomputation_in_bf16(tmp_path, family):
    options = ["train.feedback=0.2", "train.activation_checkpointing=true", "train.precision=bf16"]
    run = tiny.train(tmp_path, *tiny.SIZES[family], *options, "model.dropout=0.1", "train.steps=30")
    assert tiny.held_out_bits(run) < 0.8

"""What only a GPU does. `make test-gpu` runs these, and the other quick tests on the GPU too."""

import os

import numpy as np
import pytest
import torch

import harness
from harness.data.batches import Piece
from harness.models.base import Objective
from harness.rundir import RunDir
from harness.training.engines import DataParallel
from harness.training.ranks import Ranks
from harness.training.schedule import Rates
from tests import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU and --gpu")

PROMPTS = [{"name": row["name"], "stars": row["stars"]} for row in tiny.reviews(12)]


@pytest.mark.parametrize("zero", [0, 3])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("family", tiny.NEURAL)
def test_every_family_learns_in_16_bits(tmp_path, family, precision, zero):
    options = [f"train.precision={precision}", f"train.zero={zero}", "model.dropout=0.1"]
    run = tiny.train(tmp_path, *tiny.SIZES[family], *options)
    assert RunDir(run).record()["hardware"]["device"] == torch.cuda.get_device_name()
    assert 0 < RunDir(run).metrics()[-1]["utilisation"] < 1
    assert tiny.held_out_bits(run) < 0.8


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
@pytest.mark.parametrize("offload", [False, True])
@pytest.mark.parametrize("zero", [1, 2, 3])
def test_zero_agrees_with_plain_training(tmp_path, zero, offload, optimizer):
    options = ["train.steps=20", "train.micro_tokens=96", f"train.optimizer={optimizer}"]
    plain = tiny.train(tmp_path, *options, name="plain")
    sharded = tiny.train(tmp_path, *options, f"train.zero={zero}", f"train.offload={offload}")
    assert tiny.held_out_bits(sharded) == pytest.approx(tiny.held_out_bits(plain), abs=1e-4)


@pytest.mark.parametrize("family", ["transformer", "encoder", "wavenet"])
def test_compiling_changes_nothing(tmp_path, family):
    options = [*tiny.SIZES[family], "train.steps=20", "train.activation_checkpointing=true"]
    plain = tiny.train(tmp_path, *options, name="plain")
    compiled = tiny.train(tmp_path, *options, "train.compile=true")
    assert not tiny.same_weights(plain, compiled)  # Its kernels round differently.
    assert tiny.held_out_bits(compiled) == pytest.approx(tiny.held_out_bits(plain), abs=2e-3)


def test_a_run_moves_between_a_cpu_and_a_gpu(tmp_path):
    constant, on_cpu = "train.schedule=constant", os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    tiny.train(tmp_path, constant, "train.steps=7")
    command = ["train", *tiny.settings(tmp_path, constant, "train.steps=14")]
    assert tiny.command(*command, env=on_cpu).returncode == 0
    moved = tiny.train(tmp_path, constant, "train.steps=20")
    whole = tiny.train(tmp_path, constant, "train.steps=20", name="whole")
    assert tiny.held_out_bits(moved) == pytest.approx(tiny.held_out_bits(whole), abs=1e-3)


@pytest.mark.parametrize("family", tiny.NEURAL)
def test_the_host_never_waits_inside_a_step(trained, family):
    writer = harness.load(trained(family))
    config, model = writer.recipe.train, writer.model.train()
    engine = DataParallel(model, config, "bf16", Ranks(config))
    pieces = [Piece(np.arange(200), prompt) for prompt in PROMPTS * 2]
    before = model.nats(model.batch(pieces)).sum().item()
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(3):
            batches = [model.batch(pieces), model.batch(pieces)]
            engine.update(batches, 1e-4, Rates(1, 1), Objective(0.1, 0.1))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert model.nats(model.batch(pieces)).sum().item() < before


@pytest.mark.parametrize(
    "options",
    [{"guidance": 3}, {"strategy": "beam"}, {"min_tokens": 280, "max_tokens": 290}],
    ids=["guided", "beam", "long"],
)
@pytest.mark.parametrize("family", tiny.NEURAL)
def test_graphs_write_what_plain_steps_write(trained, monkeypatch, family, options):
    writer, replays, replay = harness.load(trained(family)), [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    replayed, count = writer.generate(PROMPTS, n=2, **options), len(replays)
    writer.model.decoder.replayable = False
    plain = writer.generate(PROMPTS, n=2, **options)
    assert 0 < count == len(replays)
    same = [(a, b) for a, b in zip(replayed, plain, strict=True) if a.text == b.text]
    assert len(same) >= len(plain) - 1  # Rounding may tip a draw.
    assert [a.log_prob for a, _ in same] == pytest.approx([b.log_prob for _, b in same], rel=1e-3)

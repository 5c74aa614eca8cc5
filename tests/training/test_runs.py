"""Resuming, refusing and failing, in one process."""

import errno
import math
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import torch

import harness
from harness import storage
from harness.config import TrainConfig
from harness.errors import HarnessError, Stopped, Superseded, UserError
from harness.rundir import Checkpoint, RunDir
from harness.training import engines
from harness.training.schedule import Schedule
from tests import tiny

EVERY = ["train.steps=20", "train.checkpoint_every=5"]


def steps(run):
    return [checkpoint.step for checkpoint in RunDir(run).checkpoints()]


def before_update(monkeypatch, step, action):
    """Call `action(engine)` once, in the given step."""
    update, calls = engines.DataParallel.update, []

    def watched(engine, *arguments):
        calls.append(None)
        if len(calls) == step:
            action(engine)
        return update(engine, *arguments)

    monkeypatch.setattr(engines.DataParallel, "update", watched)


@pytest.mark.parametrize("optimizer", ["muon", "adamw", "adam", "rmsprop"])
def test_a_save_cut_short_in_the_second_epoch_resumes_exactly(tmp_path, optimizer):
    options = [*EVERY, "model.dropout=0.2", f"train.optimizer={optimizer}"]
    whole = tiny.train(tmp_path, *options, name="whole")
    shutil.copytree(whole, tmp_path / "run")
    (max((tmp_path / "run/checkpoints").iterdir()) / "checkpoint.json").unlink()
    assert harness.load(tmp_path / "run").step == 15
    assert tiny.same_weights(whole, tiny.train(tmp_path, *options))
    assert [row["step"] for row in RunDir(tmp_path / "run").metrics()] == list(range(1, 21))


def test_a_run_is_extended_but_never_changed(tmp_path):
    run = tiny.train(tmp_path, "train.steps=4")
    assert steps(tiny.train(tmp_path, "train.steps=4")) == [4]
    assert steps(tiny.train(tmp_path, "train.steps=6")) == [4, 6]
    for setting in ("model.width=64", "train.seed=1", "data.vocab_size=300"):
        with pytest.raises(UserError, match=setting.split("=")[0]):
            tiny.train(tmp_path, setting)
    with pytest.raises(UserError, match="other data"):
        tiny.train(tmp_path, rows=tiny.reviews(seed=1))
    assert (steps(run), RunDir(run).status()) == ([4, 6], "finished")


@pytest.mark.parametrize("loss", ["token", "text"])
def test_accumulation_gives_the_update_of_one_big_batch(tmp_path, loss):
    rows = tiny.reviews(40) + [
        {"name": "a", "stars": "1", "text": f"{i}" + " so" * 299} for i in range(3)
    ]
    options = [
        "train.steps=3",
        "train.optimizer=adamw",
        "train.batch_tokens=2000",
        f"train.loss={loss}",
    ]
    big = tiny.train(tmp_path, *options, rows=rows, name="big")
    small = tiny.train(tmp_path, *options, "train.micro_tokens=16", name="small")
    norms = [[row["gradient_norm"] for row in RunDir(run).metrics()] for run in (big, small)]
    assert norms[0] == pytest.approx(norms[1], rel=1e-4)
    assert tiny.held_out_bits(big) == pytest.approx(tiny.held_out_bits(small), abs=1e-4)


def test_schedules_and_budgets():
    def schedule(**options):
        return Schedule(TrainConfig(warmup_steps=4, **options), 10, one_pass=False)

    root = schedule(steps=99, schedule="inverse_sqrt")
    assert [root.rate(step, 0) for step in (0, 3, 15)] == [0.25, 1, 0.5]
    assert schedule(steps=99).rate(50, 0.6) == pytest.approx(0.5)
    assert schedule(epochs=2).progress(5, 999) == schedule(minutes=1).progress(999, 15) == 0.25


@pytest.mark.parametrize(("precision", "cause"), [("fp32", "NaN"), ("fp16", "overflowing")])
def test_divergence_stops_the_run_and_keeps_the_good_checkpoint(
    tmp_path, monkeypatch, precision, cause
):
    def spoil(engine):
        engine.model.head.weight.register_hook(lambda gradient: gradient * math.inf)

    before_update(monkeypatch, 11, spoil)
    with pytest.raises(HarnessError, match=cause):
        tiny.train(tmp_path, "train.checkpoint_every=10", f"train.precision={precision}")
    assert all(tensor.isfinite().all() for tensor in tiny.weights(tmp_path / "run").values())
    assert RunDir(tmp_path / "run").status() == "failed"


def test_out_of_memory_names_the_setting(tmp_path, monkeypatch):
    before_update(monkeypatch, 1, lambda engine: torch.empty(1 << 55))
    with pytest.raises(UserError, match=r"train\.micro_tokens"):
        tiny.train(tmp_path)


def test_a_full_disk_leaves_older_checkpoints_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    run = tiny.train(tmp_path, "train.steps=5")
    before_update(monkeypatch, 1, lambda engine: monkeypatch.setattr(os, "fsync", full))
    with pytest.raises(HarnessError, match=f"No space left for {run}"):
        tiny.train(tmp_path, *EVERY)
    assert harness.load(run).step == 5
    assert not list(Path(run).rglob("*.partial"))


def test_an_older_job_stops_before_its_next_commit(tmp_path, monkeypatch):
    run = tiny.train(tmp_path, "train.steps=5")
    before_update(monkeypatch, 2, lambda engine: RunDir(run).claim())
    with pytest.raises(Superseded):
        tiny.train(tmp_path, *EVERY)
    assert (steps(run), RunDir(run).status()) == ([5], "running")


def test_pruning_keeps_the_newest_and_the_best_while_others_read(tmp_path):
    folder = RunDir(tmp_path)
    job = folder.claim()
    for step in range(1, 31):
        folder.commit(Checkpoint(step, 0, abs(step - 7), job), {"model": b"weights"}, [])
    errors = []

    def guarded(work):
        try:
            work()
        except Exception as error:
            errors.append(error)

    jobs = [lambda: folder.prune(2), folder.checkpoints] * 3
    threads = [threading.Thread(target=guarded, args=[work]) for work in jobs]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert (errors, steps(tmp_path)) == ([], [7, 29, 30])


def test_a_spot_notice_saves_and_stops(tmp_path):
    class Metadata(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.answer(200, b"token")

        def do_GET(self):
            known = self.headers["X-aws-ec2-metadata-token"] == "token"
            self.answer(200 if known else 401, b'{"action": "terminate"}')

        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Metadata) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        notice = f"train.spot_url=http://127.0.0.1:{server.server_port}"
        with pytest.raises(Stopped) as stop:
            tiny.train(tmp_path, notice, "train.steps=100000")
        server.shutdown()
    assert f"Saved at step {steps(tmp_path / 'run')[-1]}." in str(stop.value)


def test_metrics_reach_the_run_folder_and_a_tracker_on_s3(tmp_path, s3):
    run = RunDir(
        tiny.train(tmp_path, f"run.dir={s3}/run", "train.steps=3", "train.trackers=[tensorboard]")
    )
    wanted = {"loss", "learning_rate", "gradient_norm", "tokens_per_second", "data_wait"}
    assert wanted <= run.metrics()[-1].keys()
    (events,) = storage.glob(f"{run.trackers_url}/**/events*")
    assert b"gradient_norm" in storage.read_bytes(events)


def test_counting_is_refused_under_zero_before_anything_is_written(tmp_path):
    with pytest.raises(UserError, match="no optimizer"):
        tiny.train(tmp_path, "model.family=ngram", "train.zero=2")
    assert not (tmp_path / "run").exists()


def test_automatic_settings_suit_the_data_and_stay_as_first_chosen(tmp_path):
    (tmp_path / "auto.yaml").write_text(
        f"extends: {tiny.RECIPE}\ntrain: {{automatic: [model.dropout, model.hashed_rows]}}"
    )

    def chosen(name, *more):
        run = tiny.train(tmp_path, f"recipe={tmp_path / 'auto.yaml'}", *more, name=name)
        model = harness.load(run).recipe.model
        return model.dropout > 0, model.hashed_rows

    assert chosen("short", "train.steps=2") == chosen("short", "train.epochs=3") == (False, 256)
    assert chosen("long", "train.epochs=3") == (True, 0)
    assert chosen("set", "train.epochs=3", "model.dropout=0") == (False, 0)


def test_a_job_under_zero_leaves_no_launcher_settings_behind(tmp_path):
    with pytest.raises(UserError):
        tiny.train(tmp_path, "model.family=ngram", "train.zero=1")
    assert not {"RANK", "MASTER_PORT", "LOCAL_WORLD_SIZE"} & os.environ.keys()


@pytest.mark.slow
def test_one_process_runs_one_job_under_zero_after_another(tmp_path):
    linear = torch.nn.functional.linear
    runs = [tiny.train(tmp_path, "train.steps=3", f"train.zero={z}", name=str(z)) for z in (3, 1)]
    assert torch.nn.functional.linear is linear
    assert tiny.held_out_bits(runs[0]) == pytest.approx(tiny.held_out_bits(runs[1]), abs=1e-4)


def test_the_hashed_table_slows_down_only_over_several_passes(tmp_path):
    def learned(epochs, slowdown):
        options = [f"train.epochs={epochs}", f"train.hashed_slowdown={slowdown}"]
        run = tiny.train(tmp_path, *options, name=f"{epochs}-{slowdown}")
        return tiny.weights(run)["hashed.weight"].norm().item()

    assert learned(1, 3) == pytest.approx(learned(1, 0), rel=1e-3)
    assert learned(3, 3) < learned(3, 0) / 3

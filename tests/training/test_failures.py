"""Real processes, ended by real signals."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import harness
from harness.rundir import RunDir
from harness.training.launch import free_port
from tests import tiny

pytestmark = pytest.mark.slow

ACCELERATE = [sys.executable, "-m", "accelerate.commands.launch"]
SCRIPT = str(Path(harness.__file__).with_name("run.py"))
LONG = ["train.steps=400", "train.checkpoint_every=20"]


@contextmanager
def started(command, **options):
    process = psutil.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        kill(process)


def kill(process):
    with suppress(psutil.NoSuchProcess):
        for each in [*process.children(recursive=True), process]:
            each.kill()
    process.wait()


def wait_for_checkpoint(run, *processes):
    def saved():
        for process in processes:
            assert process.poll() is None, process.communicate()[1]
        return RunDir(run).checkpoints()

    tiny.until(saved)


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    options = [*LONG, "model.dropout=0.1"]
    command = [*tiny.HARNESS, "train", *tiny.settings(tmp_path, *options)]
    with started(command) as job:
        wait_for_checkpoint(tmp_path / "run", job)
    assert harness.load(tmp_path / "run").step < 400
    subprocess.run(command, check=True)
    assert tiny.command("train", *tiny.settings(tmp_path, *options, name="whole")).returncode == 0
    assert tiny.same_weights(tmp_path / "run", tmp_path / "whole")


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM to one rank"])
def test_all_ranks_save_at_one_step_and_exit_with_75(tmp_path, how):
    settings = tiny.settings(tmp_path, *LONG, "train.steps=100000")
    command = [*tiny.HARNESS, "train", "--processes", "2", *settings]
    with started(command, stderr=subprocess.PIPE, text=True) as job:
        wait_for_checkpoint(tmp_path / "run", job)
        if how == "Ctrl-C":
            os.killpg(job.pid, signal.SIGINT)
        else:
            job.children()[1].terminate()
        said = job.communicate(timeout=120)[1]
    assert job.returncode == 75
    assert said.count(f"Saved at step {harness.load(tmp_path / 'run').step}.") == 1
    assert "Traceback" not in said


@pytest.mark.parametrize(("restarts", "status"), [(0, 1), (1, 0)])
def test_a_dead_rank_ends_the_job_or_is_restarted(tmp_path, restarts, status):
    options = ["--processes", "2", "--restarts", str(restarts)]
    with started([*tiny.HARNESS, "train", *options, *tiny.settings(tmp_path, *LONG)]) as job:
        wait_for_checkpoint(tmp_path / "run", job)
        job.children()[1].kill()
        assert job.wait(180) == status
    assert (harness.load(tmp_path / "run").step == 400) == bool(restarts)


def test_two_nodes_lose_one_and_the_other_finishes(tmp_path, minio):
    options = [*LONG, "train.optimizer=adamw", "train.learning_rate=0.004"]
    run = f"{minio}/run"
    settings = tiny.settings(tmp_path, *options, f"run.dir={run}", f"data.shards={minio}/shards")
    cluster = [
        "--multi_gpu",
        "--num_machines=2",
        "--num_processes=2",
        "--main_process_ip=127.0.0.1",
    ]
    cluster.append(f"--main_process_port={free_port()}")

    def node(rank):
        (folder := tmp_path / f"node{rank}").mkdir()
        command = [
            *ACCELERATE,
            *cluster,
            f"--machine_rank={rank}",
            SCRIPT,
            *settings,
            "train.zero=2",
        ]
        return started(command, cwd=folder)

    with node(0) as first, node(1) as second:
        wait_for_checkpoint(run, first, second)
        kill(first)
        assert second.wait(180) != 0
    assert RunDir(run).record()["hardware"]["ranks"] == 2
    assert harness.load(run).step < 400
    subprocess.run([*ACCELERATE, SCRIPT, *settings], cwd=tmp_path / "node1", check=True)
    whole = tiny.held_out_bits(tiny.train(tmp_path, *options))
    print("Difference in bits per byte:", tiny.held_out_bits(run) - whole)
    assert tiny.held_out_bits(run) == pytest.approx(whole, abs=1e-3)

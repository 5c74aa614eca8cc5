import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from harness import storage
from harness.errors import UserError
from harness.evaluation import scoring
from harness.evaluation.worker import Worker, evaluate, follow
from harness.rundir import RunDir

THREE_CHECKPOINTS = ["train.steps=6", "train.checkpoint_every=2", "evaluate.samples=10"]


def test_a_worker_that_is_behind_takes_the_newest_first_and_builds_its_yardstick_once(
    workshop, monkeypatch
):
    run = workshop.train("run", *THREE_CHECKPOINTS)
    built, build = [], scoring.Yardstick
    monkeypatch.setattr(scoring, "Yardstick", lambda *given: built.append(1) or build(*given))
    assert [result.step for result in follow(run)] == [6, 4, 2]
    assert len(built) == 1
    assert [r["step"] for r in json.loads(Path(run, "results.json").read_text())] == [2, 4, 6]
    samples = [json.loads(line) for line in Path(run, "samples.jsonl").read_text().splitlines()]
    assert [sample["step"] for sample in samples] == [6] * 10

    Path(run, "report.html").unlink()  # As if killed between the last result and its report.
    assert list(follow(run)) == []
    assert "Step 4" in Path(run, "report.html").read_text(encoding="utf-8")


def test_a_checkpoint_pruned_under_the_worker_is_skipped(workshop):
    worker = Worker(workshop.train("run", *THREE_CHECKPOINTS))
    listed = worker.steps()
    worker.run.prune(keep=1)
    assert listed[0] not in worker.steps()
    assert worker.score(listed[0]) is None
    assert worker.history.results() == {}


def test_a_result_is_reused_until_the_decoding_changes(workshop):
    settings = ["model.family=ngram", "evaluate.samples=10"]
    first = evaluate(run := workshop.train("run", *settings))
    assert evaluate(run).seconds == first.seconds
    shorter = evaluate(workshop.train("run", *settings, "decode.max_tokens=2"))
    assert shorter.model.length <= 2 < first.model.length


def test_a_stopped_run_is_given_time_to_restart(workshop, monkeypatch):
    run = RunDir(workshop.train("run", *THREE_CHECKPOINTS, "train.steps=2"))
    run.set_status(run.claim(), "stopped")
    assert [result.step for result in follow(run.url, linger=0)] == [2]

    def restart(seconds):
        monkeypatch.undo()
        workshop.train("run", *THREE_CHECKPOINTS, "train.steps=4")

    monkeypatch.setattr(time, "sleep", restart)
    assert [result.step for result in follow(run.url, linger=60)] == [4]


def test_a_folder_without_a_run_is_a_users_mistake(tmp_path):
    with pytest.raises(UserError, match="no run at"):
        evaluate(str(tmp_path))


def harness_command(*arguments, cwd, **options):
    cwd.mkdir(exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(Path(storage.__file__).parents[1])}
    environment["OMP_NUM_THREADS"] = "1"
    command = [sys.executable, "-m", "harness", *arguments]
    return subprocess.Popen(command, cwd=cwd, env=environment, text=True, **options)


@pytest.mark.slow
def test_every_checkpoint_is_scored_once_through_minio_though_the_worker_is_killed_twice(
    workshop, minio, tmp_path
):
    run = RunDir(f"{minio}/run")
    folder, pipes = run.evaluations(), {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    processes = []

    def start_worker():
        arguments = ["evaluate", run.url, "--follow", "--json"]
        processes.append(harness_command(*arguments, cwd=tmp_path / "worker", **pipes))
        return processes[-1]

    def stored():
        return {step: storage.read_bytes(folder.result_url(step)) for step in folder.steps()}

    def wait_for(worker, words):
        assert any(words in line for line in worker.stderr), f"The worker never said {words!r}"

    try:
        worker = start_worker()
        wait_for(worker, "Following")
        settings = [*workshop.settings("run"), f"run.dir={run.url}", "evaluate.inline=false"]
        settings += ["train.steps=50", "train.checkpoint_every=10", "train.keep=5"]
        processes.append(trainer := harness_command("train", *settings, cwd=tmp_path / "trainer"))
        before = []
        for _ in range(2):
            wait_for(worker, "Scoring")
            wait_for(worker, "Scoring")  # One is stored, and the kill lands inside the next.
            worker.kill()
            worker.wait()
            before.append(stored())
            worker = start_worker()
        output, errors = worker.communicate(timeout=400)
        assert (worker.returncode, trainer.wait(timeout=60)) == (0, 0), errors
    finally:
        for process in processes:
            process.kill()
            process.communicate()

    assert sorted(stored()) == [c.step for c in run.checkpoints()] == [10, 20, 30, 40, 50]
    # A result holds the time that it took, so one scored again would differ.
    assert all(found and found.items() <= stored().items() for found in before)
    printed = [json.loads(line) for line in output.splitlines()]
    assert sorted([*before[1], *(result["step"] for result in printed)]) == sorted(stored())
    with urllib.request.urlopen(printed[-1]["link"]) as response:
        assert response.headers["Content-Type"] == "text/html; charset=utf-8"
        assert "finished" in response.read().decode()


def test_the_worker_outlasts_an_outage_longer_than_the_storages_patience(workshop, monkeypatch):
    run = workshop.train("run", "model.family=ngram", "evaluate.samples=10")
    write, refused = storage.write_bytes, set()

    def refuse_each_file_once(url, *arguments):
        if url not in refused:
            refused.add(url)
            raise storage.StorageError(f"{url} has not answered for too long.")
        write(url, *arguments)

    monkeypatch.setattr(storage, "write_bytes", refuse_each_file_once)
    list(follow(run, poll=0))
    assert RunDir(run).report_url in refused
    assert len(json.loads(Path(run, "results.json").read_text())) == 1
    assert "Model beside people" in Path(run, "report.html").read_text(encoding="utf-8")

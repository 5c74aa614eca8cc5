"""The real Terraform, commands, agents, ranks and worker, with moto standing in for AWS.

The tests share one cluster, and the last destroys it.
"""

import json
import os
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from harness import storage
from harness.cluster.groups import Groups
from harness.cluster.job import JobFolder
from harness.cluster.settings import find_cluster
from harness.rundir import RunDir
from tests.cluster.account import admin
from tests.cluster.machine import Machine
from tests.cluster.recording import MACHINE_KEY, OPERATOR_KEY, recorded_calls, refused

pytestmark = pytest.mark.slow

AWKWARD_NAME = '$(touch pwned); it\'s "${HOME}" `null`'
RECIPE = {
    "extends": "transformer",
    "data": {"path": "reviews.csv", "tokenizer": "chars"},
    "model": {"width": 32, "layers": 1, "hashed_rows": 0},
    "train": {
        "steps": 12,
        "batch_tokens": 256,
        "checkpoint_every": 4,
        "keep": 1,
        "precision": "fp32",
    },
    "decode": {"max_tokens": 10},
    "evaluate": {"samples": 4, "prompts": [{"name": AWKWARD_NAME, "stars": "3"}]},
}


class Rehearsal:
    def __init__(self, folder, cleanup):
        self.folder = folder
        self.cleanup = cleanup
        self.cluster = find_cluster("textgen")
        self.machines = []
        rows = [f"Cafe {i % 20},{i % 5 + 1},Visit {i} was worth {i % 5 + 1}.\n" for i in range(300)]
        (folder / "reviews.csv").write_text("name,stars,text\n" + "".join(rows))
        (folder / "tiny.yaml").write_text(json.dumps(RECIPE))

    def command(self, *arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "harness", "cluster", *arguments],
            cwd=self.folder,
            env=os.environ | {"AWS_ACCESS_KEY_ID": OPERATOR_KEY},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def submit(self, *settings):
        run_dir = f"run.dir=runs/{self.folder.name}"
        printed = self.command("submit", "recipe=tiny.yaml", run_dir, *settings)
        self.job = JobFolder.current(self.cluster)
        self.run = RunDir(self.job.job().run_dir)
        return printed

    def boot(self, name, role="node"):
        machine = Machine(role, self.folder / name, self.job)
        self.cleanup.callback(machine.close)
        self.machines.append(machine)
        return machine

    def wait_for(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline and self.job.ending() is None
            time.sleep(0.2)

    def wait_for_the_end(self, outcome):
        for machine in self.machines:
            machine.wait()
        assert self.job.ending().outcome == outcome
        assert Groups(self.cluster).idle()


@pytest.fixture
def rehearsal(account, tmp_path):
    with ExitStack() as cleanup:
        rehearsal = Rehearsal(tmp_path, cleanup)
        cleanup.callback(Groups(rehearsal.cluster).shut_down)
        yield rehearsal


def assert_calls_are_allowed(account, *expected_actions):
    operator = recorded_calls(account.recording, OPERATOR_KEY)
    machines = recorded_calls(account.recording, MACHINE_KEY)
    assert {action for action, _ in operator | machines} >= set(expected_actions)
    assert refused(operator, account.operator_policy()) == set()
    assert refused(machines, account.machine_policy()) == set()


def test_two_nodes_and_the_worker_finish_a_job(account, rehearsal):
    printed = rehearsal.submit()
    assert "2 x g6.xlarge (spot, 2 GPUs in all)" in printed
    rehearsal.boot("a")
    rehearsal.boot("b")
    rehearsal.boot("worker", role="worker")
    rehearsal.wait_for_the_end("finished")

    assert rehearsal.run.checkpoints()[-1].step == 12
    assert rehearsal.run.record()["recipe"]["evaluate"]["prompts"][0]["name"] == AWKWARD_NAME
    with urllib.request.urlopen(rehearsal.command("status").split()[-1]) as report:
        assert report.headers.get_content_type() == "text/html"
    logs = rehearsal.command("logs", "--follow")
    assert all(f" {machine} " in logs for machine in ["node-a", "node-b", "worker-worker"])
    assert_calls_are_allowed(
        account, "logs:PutLogEvents", "logs:FilterLogEvents", "s3:DeleteObject", "ssm:GetParameter"
    )
    # The check can fail: the machines do things that an operator may not.
    assert refused(recorded_calls(account.recording, MACHINE_KEY), account.operator_policy())


def test_the_host_gets_a_spot_notice_and_is_replaced(account, rehearsal):
    # A budget in time, so that no machine is fast enough to finish before the notice.
    rehearsal.submit("train.minutes=0.25")
    host, survivor = rehearsal.boot("a"), rehearsal.boot("b")
    rehearsal.wait_for(rehearsal.run.checkpoints)

    host.metadata.give_spot_notice()
    host.wait()
    saved = rehearsal.run.checkpoints()[-1].step
    rehearsal.wait_for(lambda: f"Saved at step {saved}." in host.output + survivor.output)
    assert Groups(rehearsal.cluster).nodes.size().wanted == 2

    replacement = rehearsal.boot("c")
    rehearsal.wait_for(lambda: "launching with b, c" in survivor.output)
    rehearsal.boot("worker", role="worker")
    rehearsal.wait_for_the_end("finished")
    assert f"Resuming at step {saved} " in survivor.output + replacement.output
    assert rehearsal.run.checkpoints()[-1].step > saved
    assert storage.exists(rehearsal.run.report_url)
    assert_calls_are_allowed(account, "autoscaling:PutScheduledUpdateGroupAction")


@pytest.fixture
def one_node(account, request):
    """Shrinks the cluster to one node, with as many ranks as the test's parameter."""
    ssm, name = admin("ssm"), "/textgen-harness/textgen"
    settings = ssm.get_parameter(Name=name)["Parameter"]["Value"]
    changed = json.dumps(json.loads(settings) | {"nodes": 1, "gpus_per_node": request.param})
    ssm.put_parameter(Name=name, Value=changed, Type="String", Overwrite=True)
    yield
    ssm.put_parameter(Name=name, Value=settings, Type="String", Overwrite=True)


@pytest.mark.parametrize("one_node", [2], indirect=True)
def test_stop_saves_first(account, one_node, rehearsal):
    local_shards = "data.shards=shards"
    rehearsal.submit("train.steps=1000000", local_shards)
    node = rehearsal.boot("a")
    rehearsal.wait_for(rehearsal.run.checkpoints)

    printed = rehearsal.command("stop")

    step = rehearsal.run.checkpoints()[-1].step
    assert f"step {step}" in printed and f"Saved at step {step}." in node.output
    rehearsal.wait_for_the_end("stopped")
    assert_calls_are_allowed(account, "autoscaling:SetDesiredCapacity")


@pytest.mark.parametrize("one_node", [1], indirect=True)
def test_a_job_that_keeps_failing_shuts_the_cluster_down(one_node, rehearsal):
    rehearsal.submit()
    for shard in storage.glob(f"{rehearsal.run.own_shards_url}/*.parquet"):
        storage.write_bytes(shard, b"damaged")
    node = rehearsal.boot("a")
    rehearsal.wait_for_the_end("failed")
    assert node.output.count("is corrupt") == 3


def test_submit_status_and_stop_then_destroy_keeps_the_runs(account, rehearsal):
    assert "for at most 2 hours" in rehearsal.submit("--max-hours=2")
    job = rehearsal.job.job()
    assert job.deadline - job.submitted == timedelta(hours=2)
    status = rehearsal.command("status")
    assert "waiting for nodes: 0 of 2" in status and "2 wanted, 2 up" in status
    assert "still has machines" in rehearsal.command("submit", "recipe=tiny.yaml", status=2)
    # No agent ever starts here, so AWS itself must be due to empty both groups.
    due = admin("autoscaling").describe_scheduled_actions()["ScheduledUpdateGroupActions"]
    latest = datetime.now(UTC) + timedelta(minutes=30)
    assert {
        action["AutoScalingGroupName"]
        for action in due
        if action["DesiredCapacity"] == 0 and action["StartTime"] <= latest
    } == {"textgen-nodes", "textgen-worker"}

    assert "0 wanted, 0 up" in rehearsal.command("stop")
    assert Groups(rehearsal.cluster).idle()
    assert_calls_are_allowed(account, "autoscaling:DescribeScalingActivities")

    stored = storage.glob(f"s3://{account.bucket}/runs/**")
    rehearsal.cleanup.pop_all()
    account.storage_applied.result()
    account.terraform(".", "destroy", "-auto-approve", "-no-color")
    assert admin("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"] == []
    assert stored and storage.glob(f"s3://{account.bucket}/runs/**") == stored
    blocks = admin("s3").get_public_access_block(Bucket=account.bucket)
    assert all(blocks["PublicAccessBlockConfiguration"].values())

import sys
from datetime import UTC, datetime, timedelta

import pytest
import s3fs

from harness.cluster.job import Job, JobFolder
from harness.cluster.settings import Cluster
from harness.training.launch import free_port
from tests.cluster import recording
from tests.cluster.account import Account
from tests.conftest import server


@pytest.fixture
def cluster(s3):
    """A cluster's description and its bucket, without Terraform."""
    bucket = s3.removeprefix("s3://")
    return Cluster(
        name="textgen",
        bucket=bucket,
        data_buckets=[],
        nodes=2,
        gpus_per_node=1,
        instance_type="g6.xlarge",
        worker_instance_type="m7i.large",
        purchase="spot",
        node_group="nodes",
        worker_group="worker",
        log_group=bucket,
        max_hours=1,
        idle_minutes=30,
    )


@pytest.fixture
def job_folder(cluster):
    folder, now = JobFolder(cluster, "job"), datetime.now(UTC)
    recipe = {"name": "tiny", "run": {"dir": f"{cluster.url}/runs/tiny"}}
    folder.publish(Job(id=folder.id, recipe=recipe, submitted=now, deadline=now + timedelta(1)))
    return folder


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    """A moto server of its own, since it records every request."""
    folder, port = tmp_path_factory.mktemp("account"), free_port()
    calls = folder / "calls.jsonl"
    command = [sys.executable, recording.__file__, str(port), calls]
    with server(command, port) as endpoint, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        s3fs.S3FileSystem.clear_instance_cache()
        account = Account(folder, calls)
        yield account
        account.storage_applied.result()
    s3fs.S3FileSystem.clear_instance_cache()

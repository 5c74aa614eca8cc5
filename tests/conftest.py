import functools
import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.training.launch import free_port

# Nothing in the tests may reach a real account, a metadata service or a usage counter.
for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
    os.environ.pop(name, None)
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
    CHECKPOINT_DISABLE="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    HF_HUB_DISABLE_TELEMETRY="1",
    OMP_NUM_THREADS="1",  # Tests run side by side.
    OMP_WAIT_POLICY="passive",
)

MINIO = Path(__file__).parents[1] / ".tools/bin/minio"


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="let the tests see this machine's GPUs")


def pytest_configure(config):
    if not config.getoption("--gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@contextmanager
def server(command, port, **env):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=os.environ | env, **quiet)
    try:
        while not listening(port):
            assert process.poll() is None, f"{command} did not start"
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def moto_endpoint():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with server(command, port) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def minio_endpoint(tmp_path_factory):
    assert MINIO.exists(), "Run scripts/install-tools first."
    port = free_port()
    with server(
        [MINIO, "server", tmp_path_factory.mktemp("minio"), "--address", f"127.0.0.1:{port}"],
        port,
        MINIO_ROOT_USER=os.environ["AWS_ACCESS_KEY_ID"],
        MINIO_ROOT_PASSWORD=os.environ["AWS_SECRET_ACCESS_KEY"],
        MINIO_UPDATE="off",
        MINIO_BROWSER="off",
        MINIO_CALLHOME_ENABLE="off",
    ) as endpoint:
        yield endpoint


@pytest.fixture
def use_endpoint(monkeypatch):
    import s3fs

    def use(endpoint):
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        s3fs.S3FileSystem.clear_instance_cache()

    yield use
    s3fs.S3FileSystem.clear_instance_cache()


def new_bucket(endpoint, use_endpoint):
    import boto3

    use_endpoint(endpoint)
    name = f"test-{uuid.uuid4().hex[:12]}"
    boto3.client("s3", endpoint_url=endpoint).create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def s3(moto_endpoint, use_endpoint):
    """An empty bucket on moto."""
    return new_bucket(moto_endpoint, use_endpoint)


@pytest.fixture
def minio(minio_endpoint, use_endpoint):
    """An empty bucket on MinIO."""
    return new_bucket(minio_endpoint, use_endpoint)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A tiny run of each family, trained when it is first asked for."""
    from tests import tiny

    @functools.cache
    def run(family="transformer"):
        return tiny.train(tmp_path_factory.mktemp(family), *tiny.SIZES[family])

    return run
